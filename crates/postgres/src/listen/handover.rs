//! Moves a client's new channels from its pooled connection to the shared one.
//!
//! For a moment both listen. A server sends notifications to every connection in the order of their
//! commits, so one of Stillwell's own, the marker, cuts both streams at the same point: the client
//! gets the pooled connection's up to it, and the shared connection's after it.

use std::collections::HashSet;

use stillwell_runtime::net::Buffer;

use super::Notification;
use super::loss::Loss;
use super::member::Member;
use crate::failure::Failure;
use crate::server::{Lease, Servers};
use crate::session::errands;
use crate::sql::Name;
use crate::wire::tag::server;
use crate::wire::to_server;

pub(super) async fn run(
    servers: &Servers,
    lease: &mut Lease<'_>,
    member: &mut Member,
    mut channels: Vec<Name>,
    out: &mut Buffer,
) -> Result<(), Loss> {
    channels.retain(|channel| !member.has(channel));
    if channels.is_empty() {
        return ask(servers, lease, "UNLISTEN *", |_| ()).await;
    }
    let marker = format!("{:032x}", rand::random::<u128>());
    let marked = member.subscribe(channels.clone(), marker.as_bytes()).await?;
    let marker_channel = &member.exchange.marker_channel;
    let mut cut = Cut {
        channels: channels.into_iter().collect(),
        marker: (marker_channel.as_bytes(), marker.as_bytes()),
        room: Some(servers.edition().config.max_notification_backlog),
        is_reached: false,
    };
    // In two transactions: a server drops what it has not yet sent when an UNLISTEN commits.
    let mark = format!("LISTEN {marker_channel}; NOTIFY {marker_channel}, '{marker}'");
    for sql in [&mark, "UNLISTEN *"] {
        ask(servers, lease, sql, |body| cut.hear(body, out)).await?;
    }
    cut.finish()?;
    // This also proves that both connections are to the same server.
    member.wait_for(marked).await
}

/// The connection still has the client's settings, of which a short timeout must not apply.
async fn ask(
    servers: &Servers,
    lease: &mut Lease<'_>,
    sql: &str,
    mut hear: impl FnMut(&[u8]),
) -> Result<(), Loss> {
    let mut request = Buffer::new();
    let sql = format!("SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; {sql}");
    to_server::query(&mut request, &sql);
    let hear = |tag, body: &[u8]| {
        if tag == server::NOTIFICATION {
            hear(body);
        }
    };
    errands::run(servers, lease, request, hear).await.map_err(|why| Loss::subscription(&why))
}

/// Picks the pooled connection's share of the notifications.
struct Cut<'a> {
    channels: HashSet<Name>,
    /// Its channel and payload.
    marker: (&'a [u8], &'a [u8]),
    /// How many more bytes the client may be given. `None` once there have been too many.
    room: Option<usize>,
    is_reached: bool,
}

impl Cut<'_> {
    fn hear(&mut self, body: &[u8], out: &mut Buffer) {
        let Some(notification) = Notification::parse(body) else { return };
        self.is_reached |= (notification.channel, notification.payload) == self.marker;
        if !self.is_reached && self.channels.contains(notification.channel) {
            self.room = self.room.and_then(|room| room.checked_sub(body.len()));
            if self.room.is_some() {
                notification.write(out);
            }
        }
    }

    fn finish(self) -> Result<(), Loss> {
        self.room.ok_or_else(Loss::backlog)?;
        self.is_reached.then_some(()).ok_or_else(|| {
            Loss::subscription(&Failure::server_protocol("it kept back a notification"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::listen::loss::Cause;
    use crate::wire::framed;

    fn cut(room: usize, heard: &[&str]) -> (Vec<u8>, Result<(), Cause>) {
        let mut cut = Cut {
            channels: [b"new".to_vec()].into(),
            marker: (b"mark", b"mine"),
            room: Some(room),
            is_reached: false,
        };
        let mut out = Buffer::new();
        heard.iter().for_each(|text| cut.hear(format!("1234{text}\0").as_bytes(), &mut out));
        (out.to_vec(), cut.finish().map_err(|loss| loss.cause))
    }

    #[test]
    fn only_new_channels_are_passed_on_and_only_up_to_the_clients_own_marker() {
        let heard = ["old\0a", "mark\0other", "new\0b", "mark\0mine", "new\0c"];
        assert_eq!(cut(100, &heard), (framed(b'A', b"1234new\0b\0"), Ok(())));
    }

    #[test]
    fn a_flood_or_a_missing_marker_is_a_loss() {
        assert_eq!(cut(15, &["new\0a", "new\0b", "mark\0mine"]).1, Err(Cause::Backlog));
        assert_eq!(cut(15, &["new\0a"]).1, Err(Cause::SubscribeFailed));
    }
}
