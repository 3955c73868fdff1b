//! A client that is logged in: idle, waiting for a server connection, or holding one.
//!
//! `attend`, `relay`, `review` and `errands` move the bytes. The rest decides, and does no I/O:
//! `conversation` takes each message in turn, `dispatch` says what goes out for a request, `replies`
//! matches the answers, and `outcome` records what they have changed. Where a monitor watches the
//! servers, `roaming` takes the place of `attend`.

mod assign;
mod attempt;
mod attend;
mod connection;
mod conversation;
mod deferral;
mod dispatch;
pub(crate) mod errands;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod inventory;
mod lore;
mod loss;
mod outcome;
mod outgoing;
mod pending;
mod pins;
mod probe;
mod reclaim;
mod refusal;
mod relay;
mod renewal;
mod replies;
mod report;
mod review;
mod roaming;
mod startup;
mod statements;
mod terms;
mod traces;
mod unserved;

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll};

pub(crate) use connection::Connection;
pub(crate) use lore::Lore;
pub(crate) use pins::Cause as PinCause;
pub(crate) use renewal::Footing;
pub(crate) use startup::{look_for_changes, vet_startup};
pub(crate) use statements::{Repeat, Store};
use stillwell_runtime::net::{Buffer, poll_share, recycled};
use stillwell_runtime::{Activity, Client, Order};

use self::relay::Phase;
use self::roaming::Roaming;
use self::statements::Statements;
use self::terms::Terms;
use self::unserved::Next;
use crate::cancel::{self, Registration};
use crate::console;
use crate::failure::Failure;
use crate::listen::Listening;
use crate::listener::Listener;
use crate::server::Profile;
use crate::settings::Settings;
use crate::visit::{self, Figure, Visit};
use crate::wire::Lane;
use crate::wire::tag::{FAILED, IDLE};

/// What a client keeps from one lease to the next. Every idle client has one, so it stays small.
pub(crate) struct Session {
    state: State,
    cancels: Registration,
    visit: Visit,
    /// From the client towards whichever server connection it has.
    upstream: Lane,
    /// How many leases it has had.
    turns: u64,
}

/// What a server would keep for the client, and follows it from connection to connection instead.
struct State {
    profile: Profile,
    /// Its startup values, and what it has set since.
    settings: Arc<Settings>,
    statements: Statements,
    listening: Listening,
}

/// Why a client without a server connection needs attention.
enum Event {
    /// A reload has replaced its listener.
    Renewed,
    Request,
    /// Boxed, since a client's task has room for the largest event.
    Notifications(Box<Buffer>),
    Failure(Failure),
    Gone,
}

#[expect(clippy::manual_async_fn, reason = "an async fn would hold its arguments twice")]
pub(crate) fn run(
    footing: &mut Footing,
    client: &mut Client,
    session: &mut Session,
) -> impl Future<Output = ()> {
    async move {
        let mut roaming = footing.pool.servers().cluster().is_some().then(Box::<Roaming>::default);
        loop {
            let is_in_block = roaming.as_deref().is_some_and(Roaming::is_in_block);
            phase(is_in_block).start(&footing.listener.config, &footing.pool, &mut client.deadline);
            session.visit.stand_at(if is_in_block {
                Activity::IdleInTransaction
            } else {
                Activity::Idle
            });
            let event = poll_fn(|context| session.poll_event(context, client, is_in_block)).await;
            let Footing { listener, pool, .. } = &*footing;
            let flow = match event {
                Event::Renewed => {
                    let flow = recycled(footing.renew(client, session, &mut roaming)).await;
                    session.visit.note_backend(footing.pool.servers().backend.name());
                    flow
                }
                Event::Request if session.asks_for_report(|| status(&roaming)) => {
                    let (via, status) = ((&**listener, &**pool), status(&roaming));
                    recycled(report::report(via, client, session, status, Buffer::new())).await
                }
                Event::Request => match &mut roaming {
                    None => recycled(attend::attend(listener, pool, client, session)).await,
                    Some(roaming) => {
                        recycled(roaming::attend(listener, pool, client, session, roaming)).await
                    }
                },
                Event::Notifications(bytes) => {
                    recycled(attend::notify(listener, client, session, *bytes)).await
                }
                Event::Failure(failure) => {
                    return recycled(session.dismiss(listener, client, failure)).await;
                }
                Event::Gone => ControlFlow::Break(()),
            };
            if flow.is_break() {
                return session.visit.note_end();
            }
        }
    }
}

/// Of a client that has no server connection.
fn status(roaming: &Option<Box<Roaming>>) -> u8 {
    roaming.as_deref().map_or(IDLE, Roaming::status)
}

/// Of a client that has no server connection.
#[inline]
fn phase(is_in_block: bool) -> Phase {
    if is_in_block { Phase::InTransaction(0, None) } else { Phase::Idle(0) }
}

impl Session {
    /// `inbox` holds whatever the client has sent beyond its login.
    pub(crate) fn new(
        profile: Profile,
        cancels: Registration,
        inbox: Buffer,
        visit: Visit,
    ) -> Self {
        visit.add(Figure::Received, inbox.len());
        Self { state: State::new(profile), cancels, visit, upstream: Lane::new(inbox), turns: 0 }
    }

    /// Ends the session with an error. It has no server connection.
    async fn dismiss(&self, listener: &Listener, client: &mut Client, failure: Failure) {
        self.visit.let_go();
        self.visit.note_ending(failure.reason());
        listener.dismiss(client, failure).await;
    }

    /// In a transaction that has failed, it is left to a server to refuse.
    #[inline]
    fn asks_for_report(&self, status: impl FnOnce() -> u8) -> bool {
        let messages = self.upstream.waiting();
        console::may_be_asked(messages) && console::is_asked(messages) && status() != FAILED
    }

    /// Whether no part of any request has come.
    fn is_silent(&self) -> bool {
        let upstream = &self.upstream;
        upstream.waiting().is_empty() && upstream.is_between_messages() && !upstream.is_discarding()
    }

    #[inline]
    fn poll_event(
        &mut self,
        context: &mut Context<'_>,
        client: &mut Client,
        is_in_block: bool,
    ) -> Poll<Event> {
        self.visit.prefetch();
        if client.card.has_orders() {
            if client.card.has(Order::Kill) {
                return Poll::Ready(Event::Failure(visit::killed()));
            } else if client.card.has(Order::Renew) && !is_in_block {
                return Poll::Ready(Event::Renewed);
            }
        }
        // Notifications, and requests that need no server, can follow each other without a read.
        std::task::ready!(poll_share(context));
        loop {
            match unserved::next_request(&mut self.upstream) {
                Ok(Next::Request(_)) => return Poll::Ready(Event::Request),
                Ok(Next::Leaving) => return Poll::Ready(Event::Gone),
                Ok(Next::NeedsBytes) => {}
                Err(failure) => return Poll::Ready(Event::Failure(failure)),
            }
            match client.stream.poll_read(context, self.upstream.inbox()) {
                Poll::Ready(Ok(count @ 1..)) => self.visit.add(Figure::Received, count),
                Poll::Ready(_) => return Poll::Ready(Event::Gone),
                Poll::Pending => break,
            }
        }
        self.upstream.inbox().compact();
        if let Some(request) = self.cancels.take_request() {
            request.answer(cancel::Outcome::Idle);
        }
        let (State { listening, profile, .. }, mut bytes) = (&self.state, Buffer::new());
        match listening.poll(context, &profile.told, &mut bytes) {
            Poll::Ready(Ok(())) => Poll::Ready(Event::Notifications(Box::new(bytes))),
            Poll::Ready(Err(failure)) => Poll::Ready(Event::Failure(failure)),
            Poll::Pending if client.card.has(Order::Leave) && !is_in_block && self.is_silent() => {
                self.visit.poll_leave(context, &mut client.deadline).map(Event::Failure)
            }
            // A client that listens is waiting, not idle.
            Poll::Pending if listening.is_active() && !is_in_block => Poll::Pending,
            Poll::Pending => {
                client.deadline.poll(context).map(|()| Event::Failure(phase(is_in_block).failure()))
            }
        }
    }
}

impl State {
    fn new(profile: Profile) -> Self {
        Self {
            settings: Arc::clone(&profile.settings),
            profile,
            statements: Statements::default(),
            listening: Listening::default(),
        }
    }
}
