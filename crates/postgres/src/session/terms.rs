//! What holds for the whole of a lease.

use std::sync::Arc;
use std::time::Duration;

use stillwell_config::postgres::PoolMode;

use super::Lore;
use super::statements::{Statements, Store};
use crate::failure::{Failure, Reason};
use crate::listener::Listener;
use crate::server::{Pool, Site};
use crate::sql::Flags;
use crate::wire::Header;
use crate::wire::tag::client;

pub(super) struct Terms<'a> {
    pub(super) mode: PoolMode,
    pub(super) probes_always: bool,
    pub(super) copies_per_connection: usize,
    /// `None` without `prepare_repeated`.
    pub(super) repeated_lifetime: Option<Duration>,
    pub(super) bytes_per_client: usize,
    /// `None` if the listener takes every request.
    pub(super) screen: Option<Screen>,
    pub(super) store: &'a Arc<Store>,
    pub(super) site: &'a Site,
    pub(super) lore: &'a Lore,
}

/// The requests that a listener takes.
#[derive(Clone, Copy)]
pub(super) struct Screen {
    takes_queries: bool,
    largest: u32,
}

impl Screen {
    #[cold]
    pub(super) fn pass(self, header: Header) -> Result<(), Failure> {
        let (message, key) = if header.tag == client::QUERY && !self.takes_queries {
            ("the simple query protocol is not allowed", "simple_queries")
        } else if Header::SIZE + header.length > self.largest as usize {
            ("the message is too large", "max_message_size")
        } else {
            return Ok(());
        };
        Err(Failure::new(Reason::ForbiddenMessage, message)
            .with_hint(format!("The pooler's listener has the key {key}.")))
    }
}

impl<'a> Terms<'a> {
    /// The traces that call for a review in session pooling.
    pub(super) const IN_SESSION: Flags =
        Flags::RESETS.union(Flags::CHANGES_CATALOG).union(Flags::CHANGES_DEFAULTS);
    /// And those that do in the other modes.
    pub(super) const IN_TRANSACTION: Flags = Self::IN_SESSION
        .union(Flags::SETS)
        .union(Flags::HOLDS)
        .union(Flags::OPAQUE)
        .union(Flags::COMPUTES_NAME)
        .union(Flags::LISTENS)
        .union(Flags::HIDES);

    #[inline]
    pub(super) fn new(listener: &Listener, pool: &'a Pool) -> Self {
        let servers = pool.servers();
        Self {
            mode: pool.mode,
            probes_always: pool.probes_always,
            copies_per_connection: pool.copies_per_connection as usize,
            repeated_lifetime: pool
                .prepares_repeated
                .then(|| pool.edition.config.repeated_lifetime),
            bytes_per_client: listener.config.max_prepared_bytes_per_client,
            screen: listener.screens_requests.then(|| Screen {
                takes_queries: listener.config.simple_queries,
                largest: listener.config.max_message_size.map_or(u32::MAX, |size| size as u32),
            }),
            store: &servers.statements,
            site: &pool.edition.site,
            lore: pool.lore(),
        }
    }

    #[inline]
    pub(super) fn is_session(&self) -> bool {
        self.mode == PoolMode::Session
    }

    /// The key of the bound that a client's statements would pass if they grew by `cost`.
    pub(super) fn exceeded(&self, statements: &Statements, cost: usize) -> Option<&'static str> {
        if statements.bytes() + cost > self.bytes_per_client {
            return Some("max_prepared_bytes_per_client");
        }
        (!self.store.has_room(cost)).then_some("max_prepared_bytes")
    }
}
