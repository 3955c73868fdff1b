//! Running a request on the server that is found for it, and on another if the client need not know.

use std::ops::ControlFlow;
use std::pin::pin;
use std::time::Instant;

use stillwell_config::postgres::PoolMode;
use stillwell_config::routing::Scope;
use stillwell_runtime::net::{Buffer, recycled};
use stillwell_runtime::pool::CloseReason;

use super::block::Block;
use super::search::Found;
use super::{Plan, Request, survey, touch_after};
use crate::cluster::Term;
use crate::failure::{Failure, Reason, Severity};
use crate::routing::{Rerun, Route, Touch};
use crate::server::Lease;
use crate::session::attempt::Attempt;
use crate::session::attend::{self, Queued, send};
use crate::session::conversation::Break;
use crate::session::loss::{Fate, Loss};
use crate::session::relay::Relay;
use crate::session::{Session, errands, refusal};
use crate::sql::Dialect;
use crate::wire::tag::{FAILED, IDLE, OPEN};
use crate::wire::{Lane, to_client};

/// New connections that may end before they are ready, as when their server is going down.
const LOSSES_TOLERATED: u32 = 3;

/// How an attempt has ended.
enum Ending {
    /// With these replies still to be sent.
    Answered(Option<Buffer>),
    Rerun(Rerun),
    Lost(Loss, Failure, Buffer),
    /// And the session with it.
    BrokenOff,
}

impl<'a> Request<'a> {
    pub(super) async fn make_attempts(&mut self, mut plan: Plan<'a>) -> ControlFlow<()> {
        let mut is_first = true;
        loop {
            let Some(Found { lease, load }) = self.connect(&mut plan).await? else {
                return ControlFlow::Continue(());
            };
            if self.routes_reads && std::mem::take(&mut is_first) {
                self.pool.servers().routing.routes.count(plan.search.route);
            }
            let mut attempt = self.attempt(&plan, load.is_some());
            let copy = attempt.is_held.then(|| Buffer::from(self.session.upstream.waiting()));
            let standby = lease.state.tether.as_ref().filter(|it| it.is_standby).map(|it| it.term);
            let server = lease.key().server();
            let ending = self.relay(lease, &mut attempt).await;
            drop(load);
            match ending {
                Ending::Rerun(rerun) => self.rewind(&mut plan, copy.unwrap_or_default(), rerun),
                ending => {
                    self.raise_floor(attempt.touch, standby);
                    return self.conclude(ending, &attempt).await;
                }
            }
            plan.search.tried.push(server);
        }
    }

    /// A connection that is ready for the request, or `None` if that has been answered without one.
    async fn connect(&mut self, plan: &mut Plan<'a>) -> ControlFlow<(), Option<Found<'a>>> {
        let mut losses = 0;
        loop {
            let queued = {
                let (client, roaming) = (&mut *self.client, &mut *self.roaming);
                let search = pin!(plan.search.run(&mut roaming.floor, &mut client.deadline));
                let deferral = roaming.block.is_none().then_some((self.listener, self.pool));
                attend::queue(search, &mut client.stream, self.session, deferral).await
            };
            let mut found = match queued {
                Queued::Served(found) => found,
                Queued::Answered(mut replies) => {
                    return send(self.client, &mut replies).await.map_continue(|()| None);
                }
                Queued::Failed(failure) if refusal::spares_session(&failure) => {
                    let failed = recycled(self.fail(failure, plan.verdict.first)).await;
                    return failed.map_continue(|()| None);
                }
                Queued::Failed(failure) => return self.dismiss(failure).await,
                Queued::Gone => return ControlFlow::Break(()),
            };
            self.session.visit.hold(found.lease.connection_id(), found.lease.since());
            let is_picked = found.load.is_some();
            let Err(failure) = self.prepare(&mut found.lease, is_picked).await else {
                return ControlFlow::Continue(Some(found));
            };
            let (lease, settings) = (found.lease, &self.session.state.settings);
            let is_lost = failure.reason() == Reason::ServerLost;
            let may_pass = lease.is_reused() && !errands::is_own_fault(&failure, settings);
            let server = lease.key().server();
            lease.close(CloseReason::ResetFailed);
            if is_lost {
                self.cluster.suspect(server);
            }
            match may_pass {
                true => {}
                // A standby may lack the client's role or schema as yet.
                false if is_picked => plan.search.tried.push(server),
                false if is_lost && losses < LOSSES_TOLERATED => losses += 1,
                false => return self.dismiss(failure).await,
            }
        }
    }

    async fn prepare(&self, lease: &mut Lease<'_>, is_picked: bool) -> Result<(), Failure> {
        let (pool, settings, client) = (self.pool, &self.session.state.settings, self.client.id);
        // A standby's catalog may be older than the one that is known.
        let refreshes = pool.watch.is_due() && !(is_picked && self.routes_reads);
        if refreshes || !attend::is_prepared(pool, lease, settings, client) {
            recycled(attend::prepare(pool, lease, settings, client, refreshes)).await?;
        }
        match &self.roaming.block {
            Some(block) => recycled(block.enter(pool.servers(), lease)).await,
            None => Ok(()),
        }
    }

    fn attempt(&self, plan: &Plan<'_>, is_picked: bool) -> Attempt {
        let is_borrowed = is_picked && self.routes_reads;
        // A read on the primary may be a write in disguise, so it is never sent again.
        let is_held = is_picked && plan.is_whole;
        let Session { upstream, state, .. } = &*self.session;
        Attempt {
            lone_begin: survey::lone_begin(upstream.waiting(), Dialect::of(&state.profile.told))
                .filter(|_| self.roaming.block.is_none()),
            is_borrowed,
            is_single: is_borrowed || is_held || plan.syncs_at_flush,
            syncs_at_flush: plan.syncs_at_flush,
            is_held,
            touch: plan.verdict.touch,
            is_read_only: plan.verdict.is_read_only,
            shares_writes: self.scope == Scope::Pool && !is_borrowed,
            ..Attempt::default()
        }
    }

    async fn relay(&mut self, lease: Lease<'_>, attempt: &mut Attempt) -> Ending {
        let (listener, server) = (self.listener, lease.key().server());
        let mut relay =
            Relay::new(listener, self.pool, self.client, self.session, lease, Some(attempt));
        let cause = match relay.run().await {
            Ok(()) => return Ending::Answered(relay.release()),
            Err(Break::Refused(rerun)) => {
                recycled(relay.withdraw()).await;
                return Ending::Rerun(rerun);
            }
            Err(cause) => cause,
        };
        if let Break::ServerFault(failure) = &cause
            && failure.reason() == Reason::ServerLost
            && !relay.is_leaving()
        {
            self.cluster.suspect(server);
            if let Some(rerun) = relay.rerun() {
                relay.abandon();
                return Ending::Rerun(rerun);
            }
            let loss = relay.loss();
            if loss.can_go_on {
                return Ending::Lost(loss, failure.clone(), relay.abandon());
            }
        }
        recycled(attend::break_off(listener, relay, cause)).await;
        Ending::BrokenOff
    }

    /// Makes the session as it was before the attempt, whose requests are in `copy`.
    fn rewind(&mut self, plan: &mut Plan<'_>, copy: Buffer, rerun: Rerun) {
        survey::undo(&copy, &mut self.session.state.statements);
        self.session.upstream = Lane::new(copy);
        self.pool.servers().routing.reruns.count(rerun);
        if rerun != Rerun::Lost {
            self.pool.lore().refusals.remember(self.fingerprint(), rerun, Instant::now());
            plan.search.route = Route::RefusedBefore;
            plan.verdict.touch = touch_after(rerun, plan.verdict.touch);
        }
    }

    fn raise_floor(&mut self, touch: Touch, standby: Option<Term>) {
        let floor = &mut self.roaming.floor;
        match (touch, standby) {
            _ if self.scope == Scope::Off => {}
            (Touch::Nothing, _) => {}
            (Touch::Writes, None) => floor.note_write(self.cluster.mark(), Instant::now()),
            _ if self.scope == Scope::WritesOnly => {}
            _ => floor.note_read(self.cluster.mark(), standby),
        }
    }

    async fn conclude(&mut self, ending: Ending, attempt: &Attempt) -> ControlFlow<()> {
        self.roaming.block = None;
        match ending {
            Ending::Answered(Some(mut replies)) => send(self.client, &mut replies).await?,
            Ending::Answered(None) | Ending::Rerun(_) => {}
            Ending::Lost(loss, cause, replies) => {
                return recycled(self.outlive(loss, cause, replies, attempt)).await;
            }
            Ending::BrokenOff => return ControlFlow::Break(()),
        }
        if attempt.syncs_at_flush && attempt.has_failed {
            return recycled(refusal::skip_rest(self.client, self.session, IDLE)).await;
        }
        ControlFlow::Continue(())
    }

    /// Fails what the lost connection had not answered. `replies` are those that it had.
    async fn outlive(
        &mut self,
        mut loss: Loss,
        cause: Failure,
        mut replies: Buffer,
        attempt: &Attempt,
    ) -> ControlFlow<()> {
        // After a BEGIN that failed, a script would go on and commit each of its statements.
        let is_alone = (attempt.batches, loss.unanswered, loss.is_mid_batch) == (0, 1, false);
        if let Some(tag) = attempt
            .lone_begin
            .filter(|_| is_alone && replies.is_empty() && self.pool.mode == PoolMode::Transaction)
        {
            to_client::command_complete(&mut replies, tag);
            to_client::ready(&mut replies, OPEN);
            (loss.unanswered, loss.status) = (0, FAILED);
        }
        let (failure, is_waiting) = (loss.error(&cause), loss.unanswered > 0 || loss.is_mid_batch);
        if loss.fate != Fate::None && is_waiting {
            self.listener.note(self.client, &failure);
        }
        for _ in 0..loss.unanswered {
            failure.write(Severity::Error, &mut replies);
            to_client::ready(&mut replies, loss.status);
        }
        if loss.is_mid_batch {
            failure.write(Severity::Error, &mut replies);
        }
        self.session.state.listening.note_error();
        self.session.state.listening.note_idle();
        self.roaming.block = (loss.status == FAILED).then(|| Block::Failed {
            untold: (!is_waiting).then_some(failure),
            is_read_only: attempt.is_borrowed,
        });
        send(self.client, &mut replies).await?;
        if loss.is_mid_batch {
            return refusal::skip_rest(self.client, self.session, loss.status).await;
        }
        ControlFlow::Continue(())
    }

    async fn dismiss<T>(&mut self, failure: Failure) -> ControlFlow<(), T> {
        recycled(self.session.dismiss(self.listener, self.client, failure)).await;
        ControlFlow::Break(())
    }
}
