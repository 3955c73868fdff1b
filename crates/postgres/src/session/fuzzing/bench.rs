//! Takes the place of `attend` and `relay`, and moves the bytes in the same order.

use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Break as Ends, Continue};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use stillwell_config::Address;
use stillwell_config::postgres::{Backend, PoolMode};
use stillwell_runtime::net::Buffer;

use super::place::Place;
use crate::catalog::Watches;
use crate::failure::{Failure, Reason, Severity};
use crate::fuzzing::{Cuts, Input};
use crate::server::{Profile, Site};
use crate::session::attempt::Attempt;
use crate::session::connection::Turn;
use crate::session::conversation::{Break, Conversation, Pause, Sides};
use crate::session::pins::Cause;
use crate::session::unserved::{self, Next, Skip, Skipped};
use crate::session::{Lore, State, Store, Terms, deferral, roaming};
use crate::settings::{Reports, Settings};
use crate::sql::Flags;
use crate::wire::{Lane, to_client};

/// The bits of the options, above the two that choose the mode.
const IS_WATCHED: u8 = 2;
const HAS_SETTINGS: u8 = 3;
const PIPELINES: u8 = 4;
const MEETS_FULL_POOLS: u8 = 5;
const PROBES_ALWAYS: u8 = 6;
const IS_ROUTED: u8 = 7;

/// Far more than any input takes that is making progress, for each of its bytes.
const STEPS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    /// Neither side has more to say.
    Silence,
    Fault,
}

pub(super) struct Bench<'a> {
    input: Input<'a>,
    cuts: Cuts,
    store: &'a Arc<Store>,
    lore: &'a Lore,
    unsent: &'a [u8],
    /// What is still to be done to the model's replies.
    mischief: VecDeque<Vec<u8>>,
    is_honest: bool,
    upstream: Lane,
    state: State,
    turns: u64,
    steps_left: usize,
    /// All that the client has been sent.
    replies: Vec<u8>,
}

impl<'a> Bench<'a> {
    /// Serves a client on two connections.
    pub(super) fn run(input: Input<'_>, requests: &[u8], mischief: Vec<Vec<u8>>) -> (End, Vec<u8>) {
        let settings = [(&b"timezone"[..], &b"UTC"[..]), (b"a.b", b"it's")];
        let settings: Settings = settings.into_iter().filter(|_| input.has(HAS_SETTINGS)).collect();
        let (store, lore) = (Store::new(&Backend::new(Vec::<Address>::new())), Lore::default());
        let mut bench = Bench {
            input,
            cuts: input.cuts,
            store: &store,
            lore: &lore,
            unsent: requests,
            is_honest: mischief.iter().all(Vec::is_empty),
            mischief: mischief.into(),
            upstream: Lane::default(),
            state: State::new(Profile { settings: Arc::new(settings), told: Reports::default() }),
            turns: 0,
            steps_left: STEPS * (input.text.len() + 8192),
            replies: Vec::new(),
        };
        let mut places = [Place::new(), Place::new()];
        loop {
            let choice = bench.cuts.below(2);
            if let Ends(end) = bench.attend(&mut places[choice]) {
                return (end, bench.replies);
            }
        }
    }

    fn attend(&mut self, place: &mut Place) -> ControlFlow<End> {
        loop {
            match unserved::next_request(&mut self.upstream) {
                Ok(Next::Request(_)) => break,
                Ok(Next::NeedsBytes) if self.read_client() => {}
                Ok(_) => return Ends(End::Silence),
                Err(_) => return Ends(End::Fault),
            }
        }
        self.turns += 1;
        if self.input.has(IS_ROUTED) {
            roaming::fuzzing::check_survey(self.upstream.waiting(), &self.state.statements);
        }
        if self.input.has(MEETS_FULL_POOLS) && self.cuts.below(3) == 0 {
            return self.do_without_server();
        }
        let is_stranger = place.connection.last_turn != Some(self.turn(1));
        place.begin(&self.state.profile.told, is_stranger && self.is_honest);
        let is_single = self.input.has(IS_ROUTED) && !self.terms().is_session();
        let mut attempt = Attempt { is_single, ..Attempt::default() };
        let attempt = self.input.has(IS_WATCHED).then_some(&mut attempt);
        let mut conversation =
            Conversation::open(self.terms(), attempt, is_stranger, &mut self.sides(place));
        let relayed = self.relay(&mut conversation, place);
        self.replies.extend(conversation.downstream.output());
        let end = match relayed {
            Ok(Continue(())) => {
                place.release(self.turn(0), self.is_honest);
                return Continue(());
            }
            Ok(Ends(())) => End::Silence,
            Err(Break::ClientFault(_)) => End::Fault,
            Err(Break::ServerFarewell) => return Ends(End::Fault),
            Err(cause) if self.is_honest => {
                panic!("a server that behaves has caused {cause:?}")
            }
            Err(_) => return Ends(End::Fault),
        };
        if self.is_honest && self.upstream.is_between_messages() && !self.upstream.has_output() {
            place.reclaim(&mut conversation, &mut self.state);
        }
        Ends(end)
    }

    /// Goes on if the connection is to be released.
    fn relay(
        &mut self,
        conversation: &mut Conversation<'_>,
        place: &mut Place,
    ) -> Result<ControlFlow<()>, Break> {
        loop {
            self.steps_left = self.steps_left.checked_sub(1).expect("the relay makes progress");
            let pause = match self.upstream.waiting() {
                [] => Pause::NeedsBytes,
                _ => conversation.hear_client(&mut self.sides(place))?,
            };
            if place.connection.replies.needs_fence() {
                conversation.hear_server(&mut self.sides(place))?;
            }
            place.write(&mut self.upstream, &mut self.mischief);
            self.replies.extend(conversation.downstream.output());
            conversation.downstream.drop_output();
            if conversation.is_at_rest(&self.upstream, &place.connection) {
                let (connection, is_session) = (&mut place.connection, conversation.is_session());
                let has_resident = self.state.statements.has_resident();
                if connection.pins.has(Cause::LargeStatement) && !has_resident {
                    connection.traces.flags |= Flags::OPAQUE;
                }
                connection.pins.set(Cause::LargeStatement, has_resident);
                if conversation.needs_review(connection) {
                    place.review(&mut self.state, is_session);
                    conversation.resume(&mut self.sides(place))?;
                    continue;
                }
                if !is_session && connection.pins.is_empty() && pause != Pause::NeedsBody {
                    return Ok(Continue(()));
                }
            }
            let wants_bytes = matches!(pause, Pause::NeedsBytes | Pause::NeedsBody);
            let is_eager = self.input.has(PIPELINES) && self.cuts.below(4) != 0;
            if wants_bytes && (is_eager || !place.has_news()) && self.read_client() {
                continue;
            }
            if !place.has_news() && !place.speak_unasked(&mut self.mischief) {
                let is_owed = pause == Pause::NeedsReplies
                    || place.connection.replies.awaits_ready()
                        && self.upstream.is_between_messages();
                assert!(!(self.is_honest && is_owed), "each waits for the other");
                return Ok(Ends(()));
            }
            place.read(&mut conversation.downstream, &mut self.cuts);
            conversation.hear_server(&mut self.sides(place))?;
        }
    }

    fn do_without_server(&mut self) -> ControlFlow<End> {
        let (terms, watch) = (self.terms(), Watches::default().of(b""));
        if let Some(out) = deferral::defer(&terms, &watch, &mut self.state, &mut self.upstream) {
            self.replies.extend_from_slice(&out);
            return Continue(());
        }
        let (mut skip, mut out) = (Skip::First, Buffer::new());
        let report =
            |out: &mut _| Failure::new(Reason::QueueTimeout, "").write(Severity::Error, out);
        loop {
            match skip.advance(&mut self.upstream, &mut self.state.statements, &mut out, report) {
                Skipped::Wholly | Skipped::Followed => break,
                Skipped::Partly if self.read_client() => {}
                Skipped::Partly | Skipped::Never => return Ends(End::Fault),
            }
        }
        to_client::ready_and_idle(&mut out);
        self.replies.extend_from_slice(&out);
        Continue(())
    }

    /// Tells whether anything came.
    fn read_client(&mut self) -> bool {
        let piece;
        (piece, self.unsent) = self.unsent.split_at(self.cuts.piece(self.unsent.len()));
        self.upstream.inbox().extend_from_slice(piece);
        !piece.is_empty()
    }

    fn turn(&self, ago: u64) -> Turn {
        Turn { client: 0, number: self.turns - ago }
    }

    fn sides<'s>(&'s mut self, place: &'s mut Place) -> Sides<'s> {
        Sides {
            upstream: &mut self.upstream,
            state: &mut self.state,
            connection: &mut place.connection,
        }
    }

    fn terms(&self) -> Terms<'a> {
        static SITE: LazyLock<Site> = LazyLock::new(Site::default);
        Terms {
            mode: match self.input.options % 4 {
                1 => PoolMode::Session,
                2 => PoolMode::Statement,
                _ => PoolMode::Transaction,
            },
            probes_always: self.input.has(PROBES_ALWAYS),
            copies_per_connection: 2,
            repeated_lifetime: (self.input.options % 4 >= 2).then_some(Duration::MAX),
            bytes_per_client: if self.input.options % 4 == 3 { 1000 } else { 4 << 20 },
            screen: None,
            store: self.store,
            site: &SITE,
            lore: self.lore,
        }
    }
}
