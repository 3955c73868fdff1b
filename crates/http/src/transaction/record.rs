//! What logs and statistics learn of a request.

use std::cell::RefCell;
use std::mem;
use std::net::IpAddr;
use std::time::Instant;

use stillwell_config::log::LineLevel;
use stillwell_runtime::log::Line;
use stillwell_runtime::{Card, Origin};

use super::{Caller, Transaction};
use crate::access::Trail;
use crate::exchange::{Download, Traffic};
use crate::failure::Failure;
use crate::listener::Listener;
use crate::report::{Account, Asked, Log, Notes, Reporter, Termination};
use crate::rules::Passage;
use crate::wire::{Request, Text, Version};

/// How many records a worker keeps for later requests.
const STOCK: usize = 256;

thread_local! {
    #[expect(clippy::vec_box, reason = "it is the boxes that are kept")]
    static SPARE: RefCell<Vec<Box<Record>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Record {
    pub(super) trail: Trail,
    pub(super) notes: Notes,
    forwarded_for: Option<IpAddr>,
    /// In the access log's word too. `None` while the request is under way.
    ending: Option<(&'static str, Termination)>,
    /// What [`Self::complete`] will say.
    pub(super) outcome: Termination,
    /// The traffic log has its line, or is to have none.
    is_logged: bool,
    /// An earlier request's, so that noting this one allocates nothing.
    room: Asked,
}

/// Hears of a server's response.
pub(crate) struct Witness<'a> {
    pub(super) record: &'a mut Record,
    pub(super) listener: &'a Listener,
    pub(super) origin: &'a Origin,
}

impl Record {
    #[inline(never)]
    pub(super) fn new(caller: &Caller<'_>, listener: &Listener) -> Box<Self> {
        let card = caller.badge.card;
        let (trail, mut notes) =
            (Reporter::begin(listener.reporter.as_deref(), card), Notes::default());
        if !caller.channel.is_http2() {
            notes.idle = trail.started.saturating_duration_since(card.since());
            if caller.is_first {
                notes.handshake = card.since().saturating_duration_since(card.connected());
            }
        }
        let (outcome, is_logged) = (Termination::NORMAL, false);
        let mut spare = SPARE.with_borrow_mut(Vec::pop);
        let room = spare.as_mut().map(|it| mem::take(&mut it.room)).unwrap_or_default();
        let record =
            Self { trail, notes, forwarded_for: None, ending: None, outcome, is_logged, room };
        let Some(mut spare) = spare else { return Box::new(record) };
        *spare = record;
        spare
    }

    pub(super) fn note_passage(
        &mut self,
        passage: &Passage<'_>,
        caller: &Origin,
        listener: &Listener,
    ) {
        let behind = passage.origin().source.filter(|&source| Some(source) != caller.source);
        self.forwarded_for = behind.map(|source| source.ip());
        if listener.access_log.is_some() || traffic_log(listener).is_some() {
            self.notes.request_id = passage.request_id().map(<[u8]>::to_vec);
        }
        self.notes.severity = passage.log_level.and_then(LineLevel::severity);
        self.is_logged = passage.log_level == Some(LineLevel::Silent);
        traffic_log(listener).inspect(|log| self.notes.note_variables(log, passage));
        passage.backend().inspect(|backend| self.trail.choose(backend.members.roster()));
    }

    /// The first ending that is told counts.
    pub(super) fn end(&mut self, ending: &'static str, termination: Termination) {
        self.ending.get_or_insert((ending, termination));
    }

    pub(super) fn complete(&mut self) {
        self.end("complete", self.outcome);
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        self.end(failure.into(), Termination::of_failure(failure, &self.trail));
    }

    fn account<'a>(&'a self, card: &'a Card, origin: &'a Origin, traffic: Traffic) -> Account<'a> {
        let termination = self.ending.map_or(Termination::NORMAL, |(_, termination)| termination);
        let Self { trail, notes, .. } = self;
        Account { card, origin, trail, notes, traffic, termination, now: Instant::now() }
    }

    fn write(&mut self, traffic: Traffic, with_query: bool, line: &mut Line) {
        if let Some(address) = self.forwarded_for {
            line.display("forwarded_for", address);
        }
        if let Some(id) = &self.notes.request_id {
            line.text("request_id", id);
        }
        if let Some(asked @ Asked { method, target, host, version }) = &self.notes.asked {
            line.text("method", method)
                .text("target", if with_query { target } else { asked.path() });
            line.text("version", version).text("host", host);
        }
        if let Some(status) = self.notes.status {
            line.number("status", status.into());
        }
        line.number("bytes_received", traffic.received).number("bytes_sent", traffic.sent);
        self.trail.write(line);
        if let Some(is_reused) = self.trail.is_reused() {
            line.flag("reused", is_reused);
        }
        line.text("ending", self.ending.map_or("", |(ending, _)| ending));
    }

    fn recycle(mut self: Box<Self>) {
        if let Some(asked) = self.notes.asked.take().filter(Asked::is_worth_keeping) {
            self.room = asked;
        }
        (self.trail, self.notes) = (Trail::ended(self.trail.started), Notes::default());
        let _ = SPARE.try_with(|spare| {
            if spare.borrow().len() < STOCK {
                spare.borrow_mut().push(self);
            }
        });
    }
}

impl Witness<'_> {
    /// `input` may hold the head, as the server has sent it.
    #[cold]
    pub(crate) fn peek(&mut self, input: &[u8]) {
        traffic_log(self.listener).inspect(|log| self.record.notes.note_response(log, input));
    }

    #[cold]
    pub(crate) fn note_answer(&mut self, card: &Card, download: &Download) {
        let Self { record, listener, origin } = self;
        (record.trail.answered, record.notes.status) = (Some(Instant::now()), download.status());
        let traffic = Traffic { sent: download.output.len() as u64, ..download.traffic };
        let reporter = listener.reporter.as_ref();
        record.is_logged = record.is_logged
            || reporter.is_some_and(|it| it.answered(&record.account(card, origin, traffic)));
    }
}

pub(super) fn traffic_log(listener: &Listener) -> Option<&Log> {
    listener.reporter.as_ref()?.log_of_ends()
}

impl Transaction<'_> {
    /// Runs `note` only if there is a record, and keeps it out of the way of those without.
    #[inline]
    pub(super) fn record(&mut self, note: impl FnOnce(&mut Record)) {
        #[cold]
        #[inline(never)]
        fn aside(record: &mut Record, note: impl FnOnce(&mut Record)) {
            note(record);
        }
        if let Some(record) = &mut self.record {
            aside(record, note);
        }
    }

    #[inline]
    pub(super) fn record_head(&mut self, request: &Request, head: &Text) {
        let (is_http2, listener) = (self.caller.channel.is_http2(), self.listener);
        self.record(|Record { notes, room, .. }| {
            let version = match request.version {
                _ if is_http2 => "HTTP/2",
                Version::Http11 => "HTTP/1.1",
                Version::Http10 => "HTTP/1.0",
            };
            notes.head_read = Some(Instant::now());
            let log = traffic_log(listener).inspect(|log| notes.note_request(log, head));
            notes.asked = (log.is_some() || listener.access_log.is_some())
                .then(|| mem::take(room).refilled(head, version));
        });
    }

    /// The client has left, or been sent away, without a word. That is no matter for the access log.
    pub(crate) fn report_silence(&mut self, has_timed_out: bool) {
        let Some(mut record) = self.record.take() else { return };
        let failure = if has_timed_out { Failure::HeadTimeout } else { Failure::IncompleteRequest };
        record.fail(failure);
        record.notes.status = failure.status().map(|(status, _)| status);
        record.trail.started = self.caller.badge.card.since();
        record.notes.idle = Default::default();
        let account =
            record.account(self.caller.badge.card, self.caller.origin, Traffic::default());
        Reporter::end(self.listener.reporter.as_deref(), &account, false);
    }

    #[cold]
    fn log(&self, mut record: Box<Record>) {
        let (Caller { channel, badge, origin, input, .. }, listener) =
            (&self.caller, self.listener);
        let (card, mut traffic) = (badge.card, self.download.traffic);
        let cut = Termination::of_interruption(card, channel.is_http2(), &record.trail);
        record.end(card.interruption(), cut);
        record.notes.status = record.notes.status.or(self.download.status());
        if record.notes.head_read.is_some() {
            // That is the beginning of the next request.
            traffic.received = traffic.received.saturating_sub(input.len() as u64);
        }
        if let Some(log) = &listener.access_log {
            let with_query = listener.config.log_query_strings;
            log.write(card, "request", |line| record.write(traffic, with_query, line));
        }
        let account = record.account(card, origin, traffic);
        Reporter::end(listener.reporter.as_deref(), &account, record.is_logged);
        record.recycle();
    }
}

/// So a request is logged even if its task is dropped.
impl Drop for Transaction<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(record) = self.record.take() {
            self.log(record);
        }
    }
}
