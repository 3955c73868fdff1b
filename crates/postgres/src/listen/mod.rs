//! LISTEN without a pooled connection.
//!
//! A client's LISTEN runs on its pooled connection, so the server decides whether it commits. Its
//! channels are then handed over to one connection that all listeners of the pool share.

mod board;
mod encoding;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod handover;
mod hub;
mod inbox;
mod link;
mod loss;
mod member;
mod shared;
mod unlistens;

use std::task::{Context, Poll, ready};

pub(crate) use hub::Hub;
pub(crate) use shared::Shared;
use stillwell_runtime::net::Buffer;

use self::loss::Loss;
use self::member::Member;
use crate::failure::Failure;
use crate::server::{Lease, Pool};
use crate::settings::Reports;
use crate::sql::Name;
use crate::wire::{Fields, to_client};

/// One client's subscriptions. After any error it may have missed a notification, and must be
/// disconnected.
#[derive(Default)]
pub(crate) struct Listening(Option<Box<Member>>);

impl Listening {
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.0.is_some()
    }

    /// For each of the client's command tags. `unlisten` is the channel of an UNLISTEN, if known.
    pub(crate) fn note_tag(&mut self, tag: &[u8], unlisten: Option<&Option<Name>>) {
        self.0.iter_mut().for_each(|member| member.note_tag(tag, unlisten));
    }

    /// For a client whose notifications are beyond `max_notification_backlog`.
    pub(crate) fn backlog_failure() -> Failure {
        loss::Loss::backlog().failure
    }

    pub(crate) fn note_error(&mut self) {
        self.0.iter_mut().for_each(|member| member.unlistens.note_error());
    }

    #[inline]
    pub(crate) fn note_idle(&mut self) {
        self.0.iter_mut().for_each(|member| member.unlistens.note_idle());
    }

    /// Whether a notification on the pooled connection also comes by the shared one.
    #[cold]
    pub(crate) fn covers(&self, body: &[u8]) -> bool {
        let member = self.0.as_ref().zip(Notification::parse(body));
        member.is_some_and(|(member, notification)| member.has(notification.channel))
    }

    /// Takes over the `channels` that an idle pooled connection listens to, and gives up those of
    /// committed UNLISTENs. Notifications that come meanwhile are appended to `out`.
    pub(crate) async fn settle(
        &mut self,
        pool: &Pool,
        lease: &mut Lease<'_>,
        channels: Vec<Name>,
        out: &mut Buffer,
    ) -> Result<(), Failure> {
        let servers = pool.servers();
        let settle = async {
            let member = match &mut self.0 {
                Some(member) => member,
                None if channels.is_empty() => return Ok(()),
                place => place.insert(Box::new(pool.listeners().join(servers, pool).await?)),
            };
            member.apply_unlistens(&channels)?;
            member.vet(&channels, encoding_of(&lease.state.reports))?;
            if !channels.is_empty() {
                handover::run(servers, lease, member, channels, out).await?;
            }
            self.0.take_if(|member| member.channels().is_empty());
            Ok(())
        };
        settle.await.map_err(|loss: Loss| servers.listening.report(&loss))
    }

    /// Follows a reload, after which the client has `pool`. Fails if that is of another database.
    pub(crate) fn renew(&self, pool: &Pool, is_same_database: bool) -> Result<(), Failure> {
        let Some(member) = &self.0 else { return Ok(()) };
        member.inbox.set_limit(pool.edition.config.max_notification_backlog);
        match is_same_database {
            true => Ok(()),
            false => Err(member.report(&Loss::connection("the database has moved"))),
        }
    }

    /// Returns once every notification that has been committed waits for the client.
    pub(crate) async fn catch_up(&self) -> Result<(), Failure> {
        let Some(member) = &self.0 else { return Ok(()) };
        member.catch_up().await.map_err(|loss| member.report(&loss))
    }

    /// Appends all that waits, for a client that has been told these reports.
    #[cold]
    pub(crate) fn deliver(&self, told: &Reports, out: &mut Buffer) -> Result<(), Failure> {
        let Some(member) = &self.0 else { return Ok(()) };
        member.deliver(encoding_of(told), usize::MAX, out).map_err(|loss| member.report(&loss))
    }

    /// Ready once something has been appended. For a client that is outside any transaction.
    #[inline]
    pub(crate) fn poll(
        &self,
        context: &mut Context<'_>,
        told: &Reports,
        out: &mut Buffer,
    ) -> Poll<Result<(), Failure>> {
        let Some(member) = &self.0 else { return Poll::Pending };
        let waits = ready!(member.inbox.poll_ready(context));
        let delivered = waits.and_then(|()| member.deliver(encoding_of(told), Buffer::BLOCK, out));
        Poll::Ready(delivered.map_err(|loss| member.report(&loss)))
    }

    /// For a client that can't be given notifications now.
    #[inline]
    pub(crate) fn poll_lost(&self, context: &mut Context<'_>) -> Poll<Failure> {
        let Some(member) = &self.0 else { return Poll::Pending };
        member.inbox.poll_lost(context).map(|loss| member.report(&loss))
    }
}

fn encoding_of(reports: &Reports) -> &[u8] {
    reports.get(b"client_encoding").unwrap_or_default()
}

/// The body of a NotificationResponse.
struct Notification<'a> {
    process: [u8; 4],
    channel: &'a [u8],
    payload: &'a [u8],
}

impl<'a> Notification<'a> {
    fn parse(body: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(body);
        let process = fields.array().ok()?;
        Some(Self { process, channel: fields.text().ok()?, payload: fields.text().ok()? })
    }

    fn write(&self, out: &mut Buffer) {
        to_client::notification(out, &[&self.process, self.channel, b"\0", self.payload, b"\0"]);
    }
}
