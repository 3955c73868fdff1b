//! After a transaction that may have left state: asks the server, and makes that state follow the
//! client or pins it. The client is told that it is ready only afterwards.

use stillwell_runtime::net::Buffer;

use super::connection::{Applied, Connection};
use super::inventory::{self, Inventory};
use super::pins::Cause;
use super::probe::{Findings, Question};
use super::{State, assign, errands};
use crate::catalog;
use crate::failure::{Failure, Reason};
use crate::listen::Listening;
use crate::server::{Lease, Pool};
use crate::sql::Flags;
use crate::wire::tag::server;
use crate::wire::{Malformed, to_client};
use stillwell_config::postgres::PoolMode;

pub(super) struct Review<'a, 'l> {
    pub(super) pool: &'a Pool,
    pub(super) client: u64,
    pub(super) state: &'a mut State,
    pub(super) lease: &'a mut Lease<'l>,
    /// For the client's notifications.
    pub(super) out: &'a mut Buffer,
}

impl Review<'_, '_> {
    /// After an error the session can't go on.
    pub(super) async fn run(mut self) -> Result<(), Failure> {
        let (flags, is_session) =
            (self.lease.state.traces.flags, self.pool.mode == PoolMode::Session);
        announce(self.pool, &self.lease.state);
        let Connection { pins, catalog, .. } = &mut self.lease.state;
        pins.set(Cause::Hidden, pins.has(Cause::Hidden) || flags.contains(Flags::HIDES));
        *catalog = self.pool.watch.current();
        let question = inventory::question(self.state, &self.lease.state, is_session);
        let Some(findings) = self.probe(&question).await? else {
            let Connection { pins, traces, applied, .. } = &mut self.lease.state;
            pins.set(Cause::ProbeFailed, true);
            pins.set(
                Cause::UnknownSetting,
                pins.has(Cause::UnknownSetting) || traces.has_computed_name(),
            );
            (traces.flags, traces.doubts_statements) = (Flags::empty(), false);
            *applied = Applied::Unknown;
            return Ok(());
        };
        let (state, connection) = (&mut *self.state, &mut self.lease.state);
        let mut inventory =
            Inventory { state, connection, question: &question, findings: &findings };
        let lost = inventory.lost();
        if !is_session {
            inventory.record(&lost, self.client);
        }
        self.lease.state.pins.set(Cause::ProbeFailed, false);
        self.lease.state.traces.settle();
        if !lost.is_empty() {
            self.ask(&assign::all(&lost), |_| ()).await?;
        }
        let listening = &mut self.state.listening;
        if question.channels {
            listening.settle(self.pool, self.lease, findings.channels, self.out).await?;
        }
        if !is_session {
            listening.catch_up().await?;
        }
        // A function that the transaction has both made and called is known only to a new catalog,
        // which calls for another review. The reading would cost the session its unnamed statement.
        if flags.contains(Flags::CHANGES_CATALOG)
            && !is_session
            && !self.lease.state.tether.as_ref().is_some_and(|tether| tether.is_standby)
            && !self.state.statements.has_resident()
        {
            catalog::refresh(self.pool.servers(), &self.pool.watch, self.lease).await?;
        }
        Ok(())
    }

    /// `None` if it fails, and the connection is none the worse.
    async fn probe(&mut self, question: &Question) -> Result<Option<Findings>, Failure> {
        let (mut findings, mut heard) = (Findings::default(), Ok(()));
        if question.is_empty() || self.lease.state.traces.is_discarded {
            return Ok(Some(findings));
        }
        let hear = |row: &[u8]| heard = heard.and_then(|()| findings.hear_row(row));
        match (self.ask(&question.sql(), hear).await, heard) {
            (Ok(()), Ok(())) => Ok(Some(findings)),
            (Ok(()), Err(Malformed)) => Ok(None),
            (Err(failure), _)
                if self.lease.state.is_idle() && failure.reason() != Reason::ListenFailed =>
            {
                tracing::debug!(error = %failure, "could not ask what a session holds");
                Ok(None)
            }
            (Err(failure), _) => Err(failure),
        }
    }

    async fn ask(&mut self, sql: &str, mut hear_row: impl FnMut(&[u8])) -> Result<(), Failure> {
        let (listening, out) = (&self.state.listening, &mut *self.out);
        let limit = out.len().saturating_add(self.pool.edition.config.max_notification_backlog);
        let mut is_flooded = false;
        let hear = |tag, body: &[u8]| match tag {
            server::DATA_ROW => hear_row(body),
            server::NOTIFICATION if out.len() > limit => is_flooded = true,
            server::NOTIFICATION => pass_on(listening, body, out),
            _ => {}
        };
        let outcome = errands::run_aside(self.pool.servers(), self.lease, sql, hear).await;
        if is_flooded { Err(Listening::backlog_failure()) } else { outcome }
    }
}

fn pass_on(listening: &Listening, notification: &[u8], out: &mut Buffer) {
    if !listening.covers(notification) {
        to_client::notification(out, &[notification]);
    }
}

/// Tells the rest of Stillwell what a transaction may have changed for every client.
pub(super) fn announce(pool: &Pool, connection: &Connection) {
    let (servers, flags) = (pool.servers(), connection.traces.flags);
    if flags.contains(Flags::CHANGES_CATALOG) {
        pool.watch.invalidate();
        pool.edition.site.note_schema_change(&servers.statements);
    }
    if flags.contains(Flags::CHANGES_DEFAULTS) {
        servers.renew();
    }
}
