//! The timeouts of a client that holds a server connection.

use std::mem;
use std::task::Context;
use std::time::{Duration, Instant};

use stillwell_config::postgres as config;
use stillwell_runtime::net::Deadline;

use super::{Cancel, Relay, sides};
use crate::failure::{Failure, Reason};
use crate::session::connection::Connection;
use crate::session::conversation::{Break, Pause};
use crate::session::replies::Serial;

/// How long the batches that a client sent before its goodbye may go on running.
const GRACE: Duration = Duration::from_secs(1);

impl Relay<'_> {
    pub(super) fn start_grace(&mut self) {
        if !mem::replace(&mut self.leaving, true) {
            self.client.deadline.set_after(Instant::now(), GRACE);
        }
    }

    /// Tells whether it has done anything.
    #[inline]
    pub(super) fn watch_clock(
        &mut self,
        context: &mut Context<'_>,
        pause: Pause,
    ) -> Result<bool, Break> {
        if self.leaving {
            let has_finished = pause == Pause::Leaving && !self.lease.state.replies.awaits_ready();
            let is_over = has_finished || self.client.deadline.poll(context).is_ready();
            return if is_over { Err(Break::ClientGone) } else { Ok(false) };
        }
        if is_needed(&self.listener.config) {
            self.apply_timeouts(context, pause)
        } else {
            Ok(false)
        }
    }

    #[inline(never)]
    fn apply_timeouts(&mut self, context: &mut Context<'_>, pause: Pause) -> Result<bool, Break> {
        let awaited = (pause == Pause::NeedsBody).then(|| self.session.upstream.waiting().len());
        let (phase, deadline) = (Phase::of(&self.lease.state, awaited), &mut self.client.deadline);
        if self.phase.replace(phase) != Some(phase) {
            let is_listening =
                matches!(phase, Phase::Idle(_)) && self.session.state.listening.is_active();
            if is_listening {
                deadline.clear();
            } else {
                phase.start(&self.listener.config, deadline);
            }
            self.conversation.on_cancel = None;
            // Otherwise a server that has finished would look as if it were still at work.
            self.conversation.flush(&mut sides(self.session, &mut self.lease));
            return Ok(true);
        }
        if deadline.poll(context).is_pending() {
            return Ok(false);
        }
        // A statement gets one cancel, and as long as any errand to act on it.
        if !matches!(phase, Phase::Working(_)) || self.conversation.on_cancel.is_some() {
            return Err(Break::ClientFault(phase.failure()));
        }
        deadline.set_after(Instant::now(), self.pool.servers().backend.config().connect_timeout);
        self.conversation.on_cancel = Some(phase.failure());
        if !matches!(self.cancel, Cancel::InFlight(_)) {
            self.start_cancel(context, None);
        }
        Ok(true)
    }
}

/// A timeout starts anew whenever this changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) enum Phase {
    /// On the request with this serial.
    Working(Serial),
    /// Before the request with this serial.
    InTransaction(Serial, Option<usize>),
    Idle(Serial),
}

impl Phase {
    /// `awaited` is how much has come of a request that the connection is held for.
    fn of(connection: &Connection, awaited: Option<usize>) -> Self {
        let serial = connection.replies.oldest_owed();
        if connection.replies.is_waiting() {
            Self::Working(serial)
        } else if connection.is_idle() && awaited.is_none() {
            Self::Idle(serial)
        } else {
            Self::InTransaction(serial, awaited)
        }
    }

    #[inline]
    pub(in crate::session) fn start(self, config: &config::Listener, deadline: &mut Deadline) {
        let timeout = match self {
            Self::Working(_) => config.query_timeout,
            Self::InTransaction(..) => config.idle_transaction_timeout,
            Self::Idle(_) => config.idle_client_timeout,
        };
        match timeout {
            Some(timeout) => deadline.set_after(Instant::now(), timeout),
            None => deadline.clear(),
        }
    }

    pub(in crate::session) fn failure(self) -> Failure {
        let (reason, message, key) = match self {
            Self::Working(_) => {
                (Reason::QueryTimeout, "canceling statement due to", "query_timeout")
            }
            Self::InTransaction(..) => (
                Reason::IdleTransactionTimeout,
                "terminating connection due to",
                "idle_transaction_timeout",
            ),
            Self::Idle(_) => {
                (Reason::IdleClientTimeout, "terminating connection due to", "idle_client_timeout")
            }
        };
        Failure::new(reason, format!("{message} {key}"))
            .with_hint(format!("The pooler's listener has the key {key}."))
    }
}

#[inline]
fn is_needed(config: &config::Listener) -> bool {
    config
        .query_timeout
        .or(config.idle_transaction_timeout)
        .or(config.idle_client_timeout)
        .is_some()
}
