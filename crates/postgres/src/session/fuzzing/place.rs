//! One server connection, and what must be true of it whenever it may go to another client.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use super::model::Model;
use crate::fuzzing::{Audit, Cuts, audit, split};
use crate::session::connection::Turn;
use crate::session::conversation::{Break, Conversation, Sides};
use crate::session::inventory::{self, Inventory};
use crate::session::probe::Findings;
use crate::session::statements::Slot;
use crate::session::{Connection, State};
use crate::settings::Reports;
use crate::wire::{CancelKey, Lane, framed};

pub(super) struct Place {
    pub(super) connection: Connection,
    model: Model,
    /// The bytes of this lease, each way.
    requests: Vec<u8>,
    replies: Vec<u8>,
    /// How many of the replies have been read.
    read: usize,
}

impl Place {
    pub(super) fn new() -> Self {
        let connection = Connection::new(CancelKey::default(), Reports::default());
        Self { connection, model: Model::new(), requests: Vec::new(), replies: Vec::new(), read: 0 }
    }

    /// Has the effect of a replay.
    pub(super) fn begin(&mut self, told: &Reports, had_stranger: bool) {
        self.connection.reports = told.clone();
        self.model.adopt(told);
        if had_stranger && self.connection.last_turn.is_some() {
            self.model.serve_stranger();
            self.connection.copies.has_unnamed = true;
        }
    }

    pub(super) fn write(&mut self, upstream: &mut Lane, mischief: &mut VecDeque<Vec<u8>>) {
        self.requests.extend(upstream.output());
        let answer = self.model.take(upstream.output());
        upstream.drop_output();
        for (tag, body) in split(&answer).0 {
            let mut step = mischief.pop_front().unwrap_or_default();
            while step.first().is_some_and(|&first| first != b'-') {
                self.replies.extend(step);
                step = mischief.pop_front().unwrap_or_default();
            }
            if step.is_empty() {
                self.replies.extend(framed(tag, body));
            }
        }
    }

    /// Tells whether there was any mischief left.
    pub(super) fn speak_unasked(&mut self, mischief: &mut VecDeque<Vec<u8>>) -> bool {
        mischief.pop_front().map(|step| self.replies.extend(step)).is_some()
    }

    pub(super) fn has_news(&self) -> bool {
        self.read < self.replies.len()
    }

    pub(super) fn read(&mut self, downstream: &mut Lane, cuts: &mut Cuts) {
        let unread = &self.replies[self.read..];
        let length = cuts.piece(unread.len());
        downstream.inbox().extend_from_slice(&unread[..length]);
        self.read += length;
    }

    pub(super) fn review(&mut self, state: &mut State, is_session: bool) {
        let (connection, mut findings) = (&mut self.connection, Findings::default());
        let question = inventory::question(state, connection, is_session);
        if question.statements && !connection.traces.is_discarded {
            findings.statements.extend(self.model.named_statements());
        }
        if !is_session {
            let (question, findings) = (&question, &findings);
            let mut inventory = Inventory { state, connection, question, findings };
            let lost = inventory.lost();
            inventory.record(&lost, 0);
        }
        connection.traces.settle();
        self.model.has_unseen_state = false;
    }

    /// Of a server that lies, only what it has said so far can be known.
    pub(super) fn release(&mut self, turn: Turn, is_honest: bool) {
        let (requests, heard) = (mem::take(&mut self.requests), mem::take(&mut self.read));
        let replies: Vec<u8> = self.replies.drain(..heard).collect();
        assert!(split(&requests).1.is_empty() && split(&replies).1.is_empty());
        let audit = audit(&requests, &replies);
        assert!(audit == Audit::Unknown || audit == Audit::Owed(Vec::new()), "released: {audit:?}");
        if is_honest {
            assert!(self.replies.is_empty() && self.model.is_at_rest());
            assert!(!self.model.has_unseen_state, "a setting is left for the next client");
            let made = self.model.named_statements().map(|(name, _)| name);
            let made: BTreeSet<_> = made.filter(|name| !Slot::is_reserved(name)).collect();
            assert_eq!(made, self.connection.copies.literals.keys().cloned().collect());
        }
        self.connection.traces.clear();
        self.connection.last_turn = Some(turn);
    }

    /// What a client has left unfinished is never committed.
    pub(super) fn reclaim(&mut self, conversation: &mut Conversation<'_>, state: &mut State) {
        let (upstream, commits, mut cuts) = (&mut Lane::default(), self.model.commits, Cuts::NONE);
        for _ in 0..16 {
            conversation.wind_down(&mut Sides {
                upstream,
                state,
                connection: &mut self.connection,
            });
            if conversation.is_at_rest(upstream, &self.connection) {
                assert!(!self.has_news() && self.model.is_at_rest());
                return assert_eq!(self.model.commits, commits);
            }
            self.write(upstream, &mut VecDeque::new());
            self.read(&mut conversation.downstream, &mut cuts);
            let sides = &mut Sides { upstream, state, connection: &mut self.connection };
            match conversation.hear_server(sides) {
                Ok(()) => {}
                Err(Break::ServerFarewell) => return,
                Err(cause) => panic!("a server that behaves has caused {cause:?}"),
            }
        }
        panic!("the connection does not come to rest");
    }
}
