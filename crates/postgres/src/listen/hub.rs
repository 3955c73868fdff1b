//! A pool's shared connection, opened for its first listener.

use std::sync::{Arc, Mutex, Weak};

use stillwell_runtime::net::{Stream, spawn};

use super::board::Board;
use super::link;
use super::loss::Loss;
use super::member::Member;
use crate::failure::Failure;
use crate::server::{Pool, Servers};
use crate::wire::tag::server;
use crate::wire::{Channel, Message, to_server};

/// Under SQL_ASCII the server converts nothing, so no payload can fail to be sent. The timeouts may
/// be among a role's defaults, and not every version has them all.
const SET_UP: &str = "SET client_encoding = 'SQL_ASCII'; SET application_name = 'stillwell listen'; \
    SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings \
    WHERE name IN ('statement_timeout', 'lock_timeout', 'idle_session_timeout', 'transaction_timeout')";

#[derive(Default)]
pub(crate) struct Hub {
    /// Locked while a connection is opened, so that only one is.
    current: tokio::sync::Mutex<Weak<Exchange>>,
}

/// What one shared connection's link and members have in common.
pub(super) struct Exchange {
    pub(super) servers: Arc<Servers>,
    pub(super) server_encoding: Vec<u8>,
    /// The channel of its markers, which no application uses.
    pub(super) marker_channel: String,
    pub(super) board: Mutex<Board>,
}

impl Hub {
    pub(super) async fn join(&self, servers: &Arc<Servers>, pool: &Pool) -> Result<Member, Loss> {
        let join = async {
            let mut current = self.current.lock().await;
            loop {
                if let Some(member) = current.upgrade().and_then(Member::join) {
                    return Ok(member);
                }
                *current = open(servers, pool).await?;
            }
        };
        let joined = servers.errand_deadline().bound(join).await;
        joined
            .unwrap_or_else(|_| Err(Failure::unavailable("no answer within connect_timeout")))
            .map_err(|failure| Loss::subscription(&failure))
    }
}

/// The link keeps the exchange alive, and runs on the calling worker.
async fn open(servers: &Arc<Servers>, pool: &Pool) -> Result<Weak<Exchange>, Failure> {
    let mut apart = servers.log_in_apart(pool).await?;
    let marker_channel = format!("stillwell_{:032x}", rand::random::<u128>());
    set_up(&mut apart.stream, &marker_channel).await?;
    let exchange = Arc::new(Exchange {
        servers: Arc::clone(servers),
        server_encoding: apart.welcome.reports.get(b"server_encoding").unwrap_or_default().to_vec(),
        marker_channel,
        board: Mutex::default(),
    });
    let handle = Arc::downgrade(&exchange);
    spawn(link::run(exchange, apart));
    Ok(handle)
}

async fn set_up(stream: &mut Stream, marker_channel: &str) -> Result<(), Failure> {
    let mut channel = Channel::new(stream);
    to_server::query(&mut channel.outbox, format!("{SET_UP}; LISTEN {marker_channel}"));
    let mut is_ready = false;
    while !(is_ready && channel.inbox.is_empty()) {
        let Message { tag, body } = channel.receive().await.map_err(Failure::server_lost)?;
        match tag {
            server::READY => is_ready = true,
            server::ERROR => return Err(link::server_error(&body)),
            _ => {}
        }
    }
    Ok(())
}
