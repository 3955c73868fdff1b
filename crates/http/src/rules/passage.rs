//! One request's walk through the rules, and what they still owe its response.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use stillwell_config::log::LineLevel;
use stillwell_config::policy::Counted;
use stillwell_config::stats::Page;
use stillwell_runtime::{Card, Origin};

use super::edits::{self, Room};
use super::facts::{Facts, Visitor};
use super::rulebook::{Rule, Rulebook};
use super::tally::Tracks;
use super::walk::Ending;
use super::{Outcome, Route, Rules, forwarded};
use crate::backend::Backend;
use crate::exchange::Compressor;
use crate::failure::Failure;
use crate::wire::{Answer, Body, Text};

pub(crate) struct Passage<'r> {
    rules: &'r Rules,
    pub(super) visitor: Visitor<'r>,
    route: Option<&'r Route>,
    /// In the order in which they apply: the backend's rules, and then the listener's.
    pub(super) due: SmallVec<[Due<'r>; 8]>,
    pub(super) is_path_rewritten: bool,
    pub(super) has_own_id: bool,
    pub(super) tracks: Tracks,
    connection_tracks: Option<Rc<RefCell<Tracks>>>,
    pub(crate) compressor: Option<Box<Compressor>>,
    /// The one that a rule prefers.
    pub(crate) server: Option<&'r str>,
    pub(crate) ignores_sticky: bool,
    /// How long a rule's answer is to be held back.
    pub(crate) delay: Option<Duration>,
    pub(crate) log_level: Option<LineLevel>,
    has_denied: bool,
}

/// A rule that has yet to change the response.
pub(super) struct Due<'r> {
    pub(super) rule: &'r Rule,
    /// As the rule found it.
    pub(super) request: Option<Text>,
}

pub(crate) enum Decision<'r> {
    Forward(&'r Arc<Backend>),
    Answer(Answer<'r>),
    /// `None` for the metrics.
    Page(Option<&'r Page>),
}

impl<'r> Passage<'r> {
    pub(crate) fn new(rules: &'r Rules, origin: &'r Origin, card: &Card) -> Self {
        let connection_tracks = card.kept::<RefCell<Tracks>>();
        connection_tracks.as_ref().inspect(|tracks| tracks.borrow().count(Counted::Requests));
        Self { connection_tracks, ..Self::untracked(rules, origin) }
    }

    pub(super) fn untracked(rules: &'r Rules, origin: &'r Origin) -> Self {
        Self {
            rules,
            visitor: Visitor::new(origin, &rules.venue),
            route: None,
            due: SmallVec::new(),
            is_path_rewritten: false,
            has_own_id: false,
            tracks: Tracks::default(),
            connection_tracks: None,
            compressor: None,
            server: None,
            ignores_sticky: false,
            delay: None,
            log_level: None,
            has_denied: false,
        }
    }

    /// Of HTTP, such as `1.1`.
    pub(crate) fn set_version(&mut self, version: &'static str) {
        self.visitor.version = version;
    }

    /// The client's, even if a trusted proxy stands between.
    pub(crate) fn origin(&self) -> &Origin {
        &self.visitor.origin
    }

    /// `None` unless the listener or a rule gives requests one.
    pub(crate) fn request_id(&self) -> Option<&[u8]> {
        (self.rules.request_id.is_some() || self.has_own_id).then(|| self.visitor.id())
    }

    /// Leaves `head` as the server is to get it.
    pub(crate) async fn decide(&mut self, head: &mut Text) -> Result<Decision<'r>, Failure> {
        let (rules, room) = (self.rules, Room::around(head));
        let sent_path = (!rules.normalize_path).then(|| head.path().to_vec());
        forwarded::introduce(rules, &mut self.visitor, head);
        let route = match self.walk(&rules.book, head, room).await? {
            Some(Ending::Answer(outcome, answer)) => return Ok(self.answered(outcome, answer)),
            Some(Ending::Page(page)) => return Ok(self.served(page)),
            Some(Ending::Pass(index)) => self.route_of(index, head),
            None => None,
        };
        let route = route.or(rules.default_route.as_ref()).ok_or(Failure::NoBackend)?;
        (self.route, self.visitor.backend) = (Some(route), route.backend.members.roster().name());
        let of_listener = self.due.len();
        let ending = self.walk(&route.book, head, room).await;
        self.due.rotate_left(of_listener);
        match ending? {
            Some(Ending::Answer(outcome, answer)) => return Ok(self.answered(outcome, answer)),
            Some(Ending::Page(page)) => return Ok(self.served(page)),
            Some(Ending::Pass(_)) | None => {}
        }
        if let Some(path) = sent_path.filter(|_| !self.is_path_rewritten) {
            head.set_path(&path);
        }
        rules.outcomes.count(Outcome::Passed);
        Ok(Decision::Forward(&route.backend))
    }

    fn route_of(&self, index: usize, head: &Text) -> Option<&'r Route> {
        let (rule, mut routes) = (&self.rules.book.rules[index], self.rules.routes[index].iter());
        let Some(choice) = &rule.config.choose_backend else { return Some(&routes.next()?.1) };
        let wanted = rule.scope(&Facts::new(&self.visitor, head)).text(&choice.name);
        routes.find(|(name, _)| name.as_bytes() == wanted).map(|(_, route)| route)
    }

    /// Once the listener's rules have chosen one.
    pub(crate) fn backend(&self) -> Option<&'r Backend> {
        self.route.map(|route| &*route.backend)
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&[u8]> {
        self.visitor.variable(name)
    }

    pub(crate) fn has_denied(&self) -> bool {
        self.has_denied
    }

    fn served(&self, page: Option<&'r Page>) -> Decision<'r> {
        self.rules.outcomes.count(Outcome::Responded);
        Decision::Page(page)
    }

    fn answered(&mut self, outcome: Outcome, answer: Answer<'r>) -> Decision<'r> {
        self.has_denied = matches!(outcome, Outcome::Denied | Outcome::RateLimited);
        self.rules.outcomes.count(outcome);
        Decision::Answer(match outcome {
            Outcome::Responded => answer,
            _ => self.with_error_page(answer),
        })
    }

    /// Keeps what the rules have removed or vouched for from coming in after the body.
    pub(crate) fn guard_trailers(&self, body: &mut Body) {
        let forwarded = forwarded::HEADERS.into_iter().filter(|_| self.rules.forwarded_headers);
        let edited = self.books().flat_map(Rulebook::edited_headers);
        edited.for_each(|name| body.withhold_trailer(name));
        forwarded.for_each(|name| body.withhold_trailer(name));
        self.rules.request_id.iter().for_each(|name| body.withhold_trailer(name));
    }

    pub(crate) fn with_error_page(&self, answer: Answer<'r>) -> Answer<'r> {
        match self.books().find_map(|book| book.error_page(answer.status)) {
            Some(page) => answer.showing(page),
            None => answer,
        }
    }

    /// The backend's comes first, once one has been chosen.
    fn books(&self) -> impl Iterator<Item = &'r Rulebook> {
        self.route.map(|route| &*route.book).into_iter().chain([&self.rules.book])
    }

    pub(crate) fn amends(&self) -> bool {
        self.rules.request_id.is_some()
            || !self.due.is_empty()
            || !self.tracks.is_empty()
            || self.connection_tracks.is_some()
    }

    /// Changes the head of a response, be it from the member in `slot` or the proxy's own.
    pub(crate) fn amend(&self, response: &mut Text, slot: Option<usize>) {
        let error = error_of(response.status());
        if let Some(what) = error {
            self.tracks.count(what);
            self.connection_tracks.iter().for_each(|tracks| tracks.borrow().count(what));
        }
        let room = Room::around(response);
        if let Some(name) = &self.rules.request_id {
            response.set(name, self.visitor.id());
        }
        for Due { rule, request } in &self.due {
            if rule.config.only_from_servers && slot.is_none() {
                continue;
            }
            let before = rule.recalls_request.then(|| response.clone());
            let route = self.route.filter(|_| rule.recalls_request);
            let server = route.zip(slot).map(|(it, slot)| it.backend.members.roster().member(slot));
            let mut facts = Facts::of(&self.visitor, request.as_ref(), before.as_ref());
            facts.server = server.as_deref();
            if !rule.awaits_response || rule.when.holds(&facts) {
                let scope = rule.scope(&facts);
                edits::of_response(&rule.config.response_headers, &scope, room, response);
                rule.config.set_status.inspect(|&status| response.set_status(status));
                if rule.counts_responses {
                    let mut tracks = Tracks::default();
                    tracks.follow(&rule.config.tallying, &scope);
                    error.inspect(|&what| tracks.count(what));
                }
            }
        }
    }
}

fn error_of(status: u16) -> Option<Counted> {
    match status {
        400..=499 => Some(Counted::ClientErrors),
        // A client can cause these two at will.
        ..400 | 501 | 505 => None,
        _ => Some(Counted::ServerErrors),
    }
}
