//! What logs and statistics learn of a connection.

use std::time::Instant;

use stillwell_runtime::log::Line;
use stillwell_runtime::{Card, Client, Origin};

use super::Ending;
use super::listener::Listener;
use crate::access::Trail;
use crate::exchange::Traffic;
use crate::report::{Account, Notes, Reporter, Termination};

pub(super) struct Record {
    pub(super) trail: Trail,
    pub(super) traffic: Traffic,
    pub(super) notes: Notes,
    /// What the client asked for by SNI.
    pub(super) server_name: Option<String>,
    /// Known only for a traffic log.
    origin: Origin,
    /// That log has its line.
    is_logged: bool,
}

impl Record {
    /// `None` without a log or statistics.
    pub(super) fn new(listener: &Listener, client: &Client) -> Option<Box<Self>> {
        let reporter = listener.reporter.as_deref();
        (reporter.is_some() || listener.config.listening.access_log.is_some()).then(|| {
            let (trail, (traffic, notes, origin)) =
                (Reporter::begin(reporter, &client.card), Default::default());
            let mut record =
                Self { trail, traffic, notes, server_name: None, origin, is_logged: false };
            record.note_origin(listener, client);
            Box::new(record)
        })
    }

    /// The client is past its handshake.
    pub(super) fn note_entry(&mut self, listener: &Listener, client: &Client) {
        let Some(reporter) = &listener.reporter else { return };
        reporter.connected(client);
        if client.stream.is_tls() {
            self.note_origin(listener, client);
        }
    }

    fn note_origin(&mut self, listener: &Listener, client: &Client) {
        if listener.reporter.as_ref().is_some_and(|it| it.log_of_ends().is_some()) {
            self.origin = client.origin();
        }
    }

    pub(super) fn note_server(&mut self, listener: &Listener, card: &Card) {
        self.origin.server_name.clone_from(&self.server_name);
        let account = self.account(card, Termination::NORMAL);
        self.is_logged = listener.reporter.as_ref().is_some_and(|it| it.answered(&account));
    }

    pub(super) fn end(&mut self, listener: &Listener, card: &Card, ending: Ending) {
        card.log_access("connection", |line| self.write(ending, line));
        let reporter = listener.reporter.as_deref();
        let account = self.account(card, Reporter::termination(reporter, ending, &self.trail));
        Reporter::end(reporter, &account, self.is_logged);
    }

    fn account<'a>(&'a self, card: &'a Card, termination: Termination) -> Account<'a> {
        let Self { trail, notes, origin, traffic, .. } = self;
        Account { card, origin, trail, notes, traffic: *traffic, termination, now: Instant::now() }
    }

    fn write(&mut self, ending: Ending, line: &mut Line) {
        if let Some(name) = &self.server_name {
            line.text("sni", name);
        }
        line.number("bytes_received", self.traffic.received);
        line.number("bytes_sent", self.traffic.sent);
        self.trail.write(line);
        line.text("ending", <&str>::from(ending));
    }
}
