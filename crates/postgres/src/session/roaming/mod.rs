//! A client of a backend that has a monitor. Each of its transactions may go to another server, and
//! it outlives any of them.
//!
//! A request is surveyed, a server is searched for, and one or more attempts are made. This file
//! has the steps before the first attempt.

mod attempts;
mod block;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
pub(super) mod lot;
mod search;
mod survey;

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use smallvec::SmallVec;
use stillwell_config::cluster::Target;
use stillwell_config::postgres::PoolMode;
use stillwell_config::routing::Scope;
use stillwell_runtime::Client;
use stillwell_runtime::net::{Buffer, recycled};

use self::block::Block;
use self::search::Search;
use self::survey::{End, Survey};
use super::attend::send;
use super::relay::Phase;
use super::{Session, refusal, startup};
use crate::cancel;
use crate::cluster::Cluster;
use crate::failure::Failure;
use crate::listener::Listener;
use crate::routing::{Control, Floor, Judge, Rerun, Route, Touch, Verdict};
use crate::server::Pool;
use crate::sql::Dialect;
use crate::visit::{self, Figure};
use crate::wire::tag::{FAILED, IDLE, OPEN};
use crate::wire::{Header, to_client};

/// What such a client keeps between its leases.
#[derive(Default)]
pub(super) struct Roaming {
    floor: Floor,
    block: Option<Block>,
}

impl Roaming {
    pub(super) fn is_in_block(&self) -> bool {
        self.block.is_some()
    }

    /// For a client that a reload moves from `old` to `new`. If its writes have not been kept track
    /// of as `new` needs, it is taken to have written just now.
    pub(super) fn renew(&mut self, old: &Pool, new: &Pool) {
        let ((_, before), (_, scope)) = (routing(old), routing(new));
        let is_tracked = before == scope && Arc::ptr_eq(old.servers(), new.servers());
        if is_tracked || scope == Scope::Off {
            return;
        }
        let mark = new.servers().cluster_even_if_dormant().mark();
        self.floor.note_write(mark, Instant::now());
        if scope == Scope::Pool {
            new.lore().floor.raise(mark);
        }
    }

    pub(super) fn status(&self) -> u8 {
        match self.block {
            None => IDLE,
            Some(Block::Begun(_)) => OPEN,
            Some(Block::Failed { .. }) => FAILED,
        }
    }
}

/// One request, until it has been answered or its lease has ended.
struct Request<'a> {
    listener: &'a Listener,
    pool: &'a Pool,
    cluster: &'a Cluster,
    client: &'a mut Client,
    session: &'a mut Session,
    roaming: &'a mut Roaming,
    /// Reads may borrow a standby, and all else goes to the primary.
    routes_reads: bool,
    scope: Scope,
}

/// What is known of the batch that a request begins.
struct Plan<'a> {
    search: Search<'a>,
    /// It is whole, and all of it is known. So it can be sent again to another standby.
    is_whole: bool,
    syncs_at_flush: bool,
    verdict: Verdict,
}

/// Breaks if the session is over.
pub(super) async fn attend(
    listener: &Listener,
    pool: &Pool,
    client: &mut Client,
    session: &mut Session,
    roaming: &mut Roaming,
) -> ControlFlow<()> {
    let (cluster, (routes_reads, scope)) =
        (pool.servers().cluster_even_if_dormant(), routing(pool));
    Request { listener, pool, cluster, client, session, roaming, routes_reads, scope }.run().await
}

/// Whether the reads of `pool` may borrow a standby, and whose writes they must see.
#[inline]
fn routing(pool: &Pool) -> (bool, Scope) {
    let routing = &pool.edition.config.routing;
    let routes_reads = routing.route_reads && pool.mode != PoolMode::Session;
    (routes_reads, if routes_reads { routing.read_your_writes } else { Scope::Off })
}

impl<'a> Request<'a> {
    async fn run(mut self) -> ControlFlow<()> {
        if self.routes_reads && self.pool.watch.is_due() {
            recycled(startup::refresh_for_routing(self.pool, self.cluster)).await;
        }
        let is_of_standbys = self.pool.edition.config.target() == Target::Standby;
        let is_looked_at = self.routes_reads
            || is_of_standbys && self.pool.mode != PoolMode::Session
            || self.roaming.block.is_some();
        let survey = if is_looked_at { Some(self.gather().await?) } else { None };
        let first = survey.and_then(|survey| survey.verdict.first);
        if let Some(Block::Failed { untold: Some(failure), .. }) = &self.roaming.block
            && first != Some(Control::Rollback)
        {
            return recycled(self.fail(failure.clone(), first)).await;
        }
        if let Some(mut replies) = self.end_failed_block().or_else(|| self.defer_begin(survey?)) {
            return send(self.client, &mut replies).await;
        }
        let plan = self.plan(survey, is_of_standbys);
        self.make_attempts(plan).await
    }

    /// Waits for the rest of the batch, for as long as it may be a read. A server would send nothing
    /// before then either.
    async fn gather(&mut self) -> ControlFlow<(), Survey> {
        let first = self.survey();
        let (End::Missing(mut from), None) = (first.end, first.verdict.primary) else {
            return ControlFlow::Continue(first);
        };
        let phase = Phase::InTransaction(0, None);
        loop {
            phase.start(&self.listener.config, self.pool, &mut self.client.deadline);
            let (Client { stream, deadline, .. }, session) =
                (&mut *self.client, &mut *self.session);
            let read = poll_fn(|context| {
                if let Some(request) = session.cancels.take_request() {
                    request.answer(cancel::Outcome::Idle);
                }
                if session.visit.is_killed() {
                    return Poll::Ready(Err(visit::killed()));
                }
                stream.poll_read(context, session.upstream.inbox()).map(Ok)
            });
            match deadline.bound(read).await.unwrap_or_else(|_| Err(phase.failure())) {
                Ok(Ok(count @ 1..)) => self.session.visit.add(Figure::Received, count),
                Ok(_) => return ControlFlow::Break(()),
                Err(failure) => {
                    recycled(self.session.dismiss(self.listener, self.client, failure)).await;
                    return ControlFlow::Break(());
                }
            }
            match survey::end(self.session.upstream.waiting(), from) {
                End::Missing(whole) => from = whole,
                _ => return ControlFlow::Continue(self.survey()),
            }
        }
    }

    fn survey(&self) -> Survey {
        let (state, asker) = (&self.session.state, lot::asker(self.pool, self.session));
        let (rules, catalog) = (&self.pool.edition.rules, self.pool.watch.current());
        let is_read_only = self.roaming.block.as_ref().is_some_and(Block::is_read_only);
        let judge = Judge::new(rules, asker, &catalog, Dialect::of(asker.told), is_read_only);
        survey::survey(self.session.upstream.waiting(), &state.statements, judge)
    }

    /// There may be no server for a while, and an application rolls back before it reports an error.
    fn end_failed_block(&mut self) -> Option<Buffer> {
        let upstream = &mut self.session.upstream;
        let is_failed = matches!(self.roaming.block, Some(Block::Failed { .. }));
        if !(is_failed && survey::is_lone_end(upstream.waiting())) {
            return None;
        }
        let header = upstream.next().ok()??;
        self.roaming.block = None;
        self.listener.transactions.count();
        Some(self.answer(header, "ROLLBACK", IDLE))
    }

    /// Answers a read-only BEGIN, and keeps it for the server that the next statement goes to. Until
    /// a result has been seen, the transaction can then go anywhere.
    fn defer_begin(&mut self, survey: Survey) -> Option<Buffer> {
        let Session { upstream, state, .. } = &mut *self.session;
        let is_deferrable = (survey.end, survey.verdict.primary) == (End::Query, None)
            && self.pool.mode == PoolMode::Transaction
            && self.roaming.block.is_none()
            && !state.listening.is_active();
        let dialect = is_deferrable.then(|| Dialect::of(&state.profile.told))?;
        let tag = survey::plain_begin(upstream.waiting(), dialect)?;
        let header: Header = upstream.next().ok()??;
        self.roaming.block = Some(Block::Begun(upstream.body(header)?.to_vec()));
        Some(self.answer(header, tag, OPEN))
    }

    /// Takes the Query that is next, in place of a server.
    fn answer(&mut self, header: Header, tag: &str, status: u8) -> Buffer {
        self.session.upstream.discard(header);
        self.session.state.statements.close(b"");
        self.session.turns += 1;
        let mut replies = Buffer::new();
        to_client::command_complete(&mut replies, tag);
        to_client::ready(&mut replies, status);
        replies
    }

    fn plan(&mut self, survey: Option<Survey>, is_of_standbys: bool) -> Plan<'a> {
        let (block, lore) = (self.roaming.block.as_ref(), self.pool.lore());
        let mut verdict = survey.map(|survey| survey.verdict).unwrap_or_default();
        let read = survey.filter(|_| verdict.primary.is_none());
        let syncs_at_flush = self.routes_reads
            && block.is_none()
            && read.is_some_and(|read| read.end == End::Flush && read.only_prepares);
        let is_whole =
            syncs_at_flush || read.is_some_and(|read| matches!(read.end, End::Query | End::Sync));
        let refused = || lore.refusals.recall(|| self.fingerprint(), Instant::now());
        let stays_after_write = self.pool.edition.config.routing.stay_after_write;
        let route = match verdict.primary {
            _ if is_of_standbys => Route::Standby,
            Some(why) => why.into(),
            None if !self.routes_reads || block.is_some_and(|it| !it.is_read_only()) => {
                Route::Write
            }
            // In a read-only transaction, the rest of the batch belongs on this server in any case.
            None if !is_whole && !verdict.is_read_only => Route::Doubt,
            None if stays_after_write && self.roaming.floor.has_written() => Route::Rule,
            None => refused().map_or(Route::Standby, |rerun| {
                verdict.touch = touch_after(rerun, verdict.touch);
                Route::RefusedBefore
            }),
        };
        if !survey.is_some_and(|it| is_whole || matches!(it.end, End::Query | End::Sync)) {
            let unseen = if verdict.is_read_only { Touch::Reads } else { Touch::Writes };
            verdict.touch = verdict.touch.max(unseen);
        }
        // A notification may have told it of a commit.
        if self.scope != Scope::Off && self.session.state.listening.is_active() {
            self.roaming.floor.note_read(self.cluster.mark(), None);
        }
        let shared = if self.scope == Scope::Pool { lore.floor.get() } else { 0 };
        let (pool, cluster, tried) = (self.pool, self.cluster, SmallVec::new());
        let lot = (route == Route::Standby && pool.edition.rules.draws_lots)
            .then(|| lot::draw(pool, self.session, self.client.id, verdict.wants_standby));
        let search = Search { pool, cluster, route, shared, lot, tried };
        Plan { search, is_whole, syncs_at_flush, verdict }
    }

    fn fingerprint(&self) -> u64 {
        let Session { upstream, state, .. } = &*self.session;
        survey::fingerprint(upstream.waiting(), &state.statements, Dialect::of(&state.profile.told))
    }

    /// Fails the batch without a server, and with it the client's block, which `first` may end.
    async fn fail(&mut self, failure: Failure, first: Option<Control>) -> ControlFlow<()> {
        let block = self.roaming.block.take();
        let goes_on = matches!(first, None | Some(Control::Other));
        let status = if block.is_some() && goes_on { FAILED } else { IDLE };
        let (listener, client, session) = (self.listener, &mut *self.client, &mut *self.session);
        let is_told = refusal::fail_batch(listener, client, session, &failure, status).await?;
        self.roaming.block = block.filter(|_| goes_on).map(|block| Block::Failed {
            untold: (!is_told).then_some(failure),
            is_read_only: block.is_read_only(),
        });
        ControlFlow::Continue(())
    }
}

/// What a read must be taken to do, once a standby has refused it.
fn touch_after(rerun: Rerun, touch: Touch) -> Touch {
    if rerun == Rerun::Write { Touch::Writes } else { touch }
}
