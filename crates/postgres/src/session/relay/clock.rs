//! The timeouts of a client that holds a server connection.

use std::mem;
use std::task::Context;
use std::time::{Duration, Instant};

use stillwell_config::postgres::{self as config, Timeouts};
use stillwell_runtime::net::Deadline;

use super::{Cancel, Relay, sides};
use crate::failure::{Failure, Reason};
use crate::server::Pool;
use crate::session::connection::Connection;
use crate::session::conversation::{Break, Pause};
use crate::session::renewal;
use crate::session::replies::Serial;
use crate::visit;

/// How long the batches that a client sent before its goodbye may go on running.
const GRACE: Duration = Duration::from_secs(1);

const LOOK_EVERY: Duration = Duration::from_millis(500);

const TERMINATING: &str = "terminating connection due to";

#[derive(Clone, Copy, Default)]
pub(super) struct Ends {
    phase: Option<Instant>,
    transaction: Option<Instant>,
    /// The transactions that the client had completed when the phase began.
    completed: u64,
}

impl Relay<'_> {
    pub(super) fn start_grace(&mut self) {
        if !mem::replace(&mut self.leaving, true) {
            self.client.deadline.set_after(Instant::now(), GRACE);
            self.note_given_up();
        }
    }

    /// Stray bytes would otherwise keep the connection from the pool for good.
    #[inline]
    pub(super) fn watch_fragment(&mut self, context: &mut Context<'_>) -> Result<(), Break> {
        let is_awaited = self.conversation.has_fragment(&self.lease.state)
            && !self.conversation.downstream.has_output();
        if is_awaited { self.await_fragment(context) } else { Ok(()) }
    }

    #[cold]
    fn await_fragment(&mut self, context: &mut Context<'_>) -> Result<(), Break> {
        let start = || Box::new(self.pool.servers().errand_deadline());
        if self.fragment_due.get_or_insert_with(start).poll(context).is_pending() {
            return Ok(());
        }
        let what = "it did not finish a message within connect_timeout";
        Err(Break::ServerFault(Failure::server_protocol(what)))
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
        if is_needed(&self.listener.config, self.pool) {
            self.apply_timeouts(context, pause)
        } else {
            Ok(false)
        }
    }

    #[inline(never)]
    fn apply_timeouts(&mut self, context: &mut Context<'_>, pause: Pause) -> Result<bool, Break> {
        let awaited = (pause == Pause::NeedsBody).then(|| self.session.upstream.waiting().len());
        let phase = self.half_sent().unwrap_or_else(|| Phase::of(&self.lease.state, awaited));
        if self.phase.replace(phase) != Some(phase) {
            self.begin_phase(phase);
            self.conversation.on_cancel = None;
            // Otherwise a server that has finished would look as if it were still at work.
            self.conversation.flush(&mut sides(self.session, &mut self.lease));
            return Ok(true);
        }
        let is_watched = self.pool.ends_stale_sessions && matches!(phase, Phase::Idle(_));
        if is_watched && self.is_stale() {
            return Err(Break::ClientFault(visit::gone_stale()));
        }
        let (Ends { phase: phase_end, transaction, .. }, deadline) =
            (self.ends, &mut self.client.deadline);
        if deadline.poll(context).is_pending() {
            return Ok(false);
        }
        let now = Instant::now();
        if transaction.is_some_and(|end| end <= now) {
            let failure = timed_out(Reason::TransactionTimeout, TERMINATING, "transaction_timeout");
            return Err(Break::ClientFault(failure));
        }
        if is_watched && phase_end.is_none_or(|end| now < end) {
            self.set_deadline(now, is_watched);
            return Ok(true);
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

    /// A request that streams past is owed its reply from its first byte, but until its last it is
    /// the client that keeps the connection waiting. A `query_timeout` bounds all of that anyway.
    fn half_sent(&self) -> Option<Phase> {
        let (missing, replies) = (self.session.upstream.stalled_at()?, &self.lease.state.replies);
        let is_unbounded = timeouts(&self.listener.config, self.pool).query.is_none();
        (is_unbounded && !replies.is_copying_in())
            .then(|| Phase::InTransaction(replies.oldest_owed(), Some(missing)))
    }

    fn begin_phase(&mut self, phase: Phase) {
        let (timeouts, now) = (timeouts(&self.listener.config, self.pool), Instant::now());
        let is_idle = matches!(phase, Phase::Idle(_));
        let is_listening = is_idle && self.session.state.listening.is_active();
        let completed = self.session.visit.transactions();
        let begun = self.ends.transaction.filter(|_| self.ends.completed == completed);
        self.ends = Ends {
            phase: phase.timeout(timeouts).filter(|_| !is_listening).map(|it| now + it),
            transaction: timeouts
                .transaction
                .filter(|_| !is_idle)
                .map(|it| begun.unwrap_or(now + it)),
            completed,
        };
        self.set_deadline(now, is_idle && self.pool.ends_stale_sessions);
    }

    /// With `is_watched`, the client is woken from time to time to see if its connection is stale.
    fn set_deadline(&mut self, now: Instant, is_watched: bool) {
        let ends = [self.ends.phase, self.ends.transaction, is_watched.then(|| now + LOOK_EVERY)];
        match ends.into_iter().flatten().min() {
            Some(end) => self.client.deadline.set_after(end, Duration::ZERO),
            None => self.client.deadline.clear(),
        }
    }

    /// Only of a client that has nothing under way.
    fn is_stale(&self) -> bool {
        self.is_still()
            && self.session.is_silent()
            && !self.conversation.downstream.has_output()
            && (self.pool.has_disowned(&self.lease)
                || renewal::is_redirected(&self.client.card, self.pool))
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
    pub(in crate::session) fn start(
        self,
        config: &config::Listener,
        pool: &Pool,
        deadline: &mut Deadline,
    ) {
        match self.timeout(timeouts(config, pool)) {
            Some(timeout) => deadline.set_after(Instant::now(), timeout),
            None => deadline.clear(),
        }
    }

    #[inline]
    fn timeout(self, timeouts: Timeouts) -> Option<Duration> {
        match self {
            Self::Working(_) => timeouts.query,
            Self::InTransaction(..) => timeouts.idle_transaction,
            Self::Idle(_) => timeouts.idle_client,
        }
    }

    pub(in crate::session) fn failure(self) -> Failure {
        match self {
            Self::Working(_) => {
                timed_out(Reason::QueryTimeout, "canceling statement due to", "query_timeout")
            }
            Self::InTransaction(..) => {
                timed_out(Reason::IdleTransactionTimeout, TERMINATING, "idle_transaction_timeout")
            }
            Self::Idle(_) => {
                timed_out(Reason::IdleClientTimeout, TERMINATING, "idle_client_timeout")
            }
        }
    }
}

fn timed_out(reason: Reason, message: &str, key: &str) -> Failure {
    Failure::new(reason, format!("{message} {key}"))
        .with_hint(format!("The pooler's listener, or its table for this user, has the key {key}."))
}

#[inline]
fn timeouts(config: &config::Listener, pool: &Pool) -> Timeouts {
    let usual = config.timeouts();
    let Some(own) = &pool.timeouts else { return usual };
    Timeouts {
        query: own.query.or(usual.query),
        transaction: own.transaction.or(usual.transaction),
        idle_transaction: own.idle_transaction.or(usual.idle_transaction),
        idle_client: own.idle_client.or(usual.idle_client),
    }
}

#[inline]
fn is_needed(config: &config::Listener, pool: &Pool) -> bool {
    let Timeouts { query, transaction, idle_transaction, idle_client } = config.timeouts();
    query.or(transaction).or(idle_transaction).or(idle_client).is_some()
        || pool.timeouts.is_some()
        || pool.ends_stale_sessions
}
