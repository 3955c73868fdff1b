//! One request's walk through the rules, and what they still owe its response.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;
use stillwell_runtime::Origin;

use super::edits::{self, Room};
use super::facts::{Facts, Visitor};
use super::render::Scope;
use super::rulebook::{Rule, Rulebook};
use super::{Outcome, Route, Rules, forwarded, path};
use crate::backend::Backend;
use crate::failure::Failure;
use crate::wire::{Answer, Body, Text};

pub(crate) struct Passage<'r> {
    rules: &'r Rules,
    visitor: Visitor<'r>,
    route: Option<&'r Route>,
    /// In the order in which they apply: the backend's rules, and then the listener's.
    due: SmallVec<[Due<'r>; 4]>,
    is_path_rewritten: bool,
}

/// A rule that has yet to change the response.
struct Due<'r> {
    rule: &'r Rule,
    /// As the rule found it.
    request: Option<Text>,
}

pub(crate) enum Decision<'r> {
    Forward(&'r Arc<Backend>),
    Answer(Answer<'r>),
}

/// What has ended a walk.
enum Ending<'r> {
    /// The rule at this index lets the request go on.
    Pass(usize),
    Answer(Outcome, Answer<'r>),
}

impl<'r> Passage<'r> {
    pub(crate) fn new(rules: &'r Rules, origin: &'r Origin) -> Self {
        let visitor = Visitor::new(origin);
        Self { rules, visitor, route: None, due: SmallVec::new(), is_path_rewritten: false }
    }

    /// The client's, even if a trusted proxy stands between.
    pub(crate) fn origin(&self) -> &Origin {
        &self.visitor.origin
    }

    /// `None` unless the listener gives requests one.
    pub(crate) fn request_id(&self) -> Option<&[u8]> {
        self.rules.request_id.as_ref().map(|_| self.visitor.id())
    }

    /// Leaves `head` as the server is to get it.
    pub(crate) async fn decide(&mut self, head: &mut Text) -> Result<Decision<'r>, Failure> {
        let (rules, room) = (self.rules, Room::around(head));
        let sent_path = (!rules.normalize_path).then(|| head.path().to_vec());
        forwarded::introduce(rules, &mut self.visitor, head);
        let route = match self.walk(&rules.book, head, room).await? {
            Some(Ending::Answer(outcome, answer)) => return Ok(self.answered(outcome, answer)),
            Some(Ending::Pass(index)) => rules.routes[index].as_ref(),
            None => None,
        };
        let route = route.or(rules.default_route.as_ref()).ok_or(Failure::NoBackend)?;
        self.route = Some(route);
        let of_listener = self.due.len();
        let ending = self.walk(&route.book, head, room).await;
        self.due.rotate_left(of_listener);
        if let Some(Ending::Answer(outcome, answer)) = ending? {
            return Ok(self.answered(outcome, answer));
        }
        if let Some(path) = sent_path.filter(|_| !self.is_path_rewritten) {
            head.set_path(&path);
        }
        rules.outcomes.count(Outcome::Passed);
        Ok(Decision::Forward(&route.backend))
    }

    fn answered(&self, outcome: Outcome, answer: Answer<'r>) -> Decision<'r> {
        self.rules.outcomes.count(outcome);
        Decision::Answer(match outcome {
            Outcome::Responded => answer,
            _ => self.with_error_page(answer),
        })
    }

    /// Rules that only change the response are looked at even after the end, and after a failure.
    async fn walk(
        &mut self,
        book: &'r Rulebook,
        head: &mut Text,
        room: Room,
    ) -> Result<Option<Ending<'r>>, Failure> {
        let mut ending = Ok(None);
        if book.needs_normal_path {
            ending = path::normalize(head).map(|()| None);
        }
        let mut rest = book.rules.iter().enumerate();
        loop {
            let (facts, has_ended) = (Facts::new(&self.visitor, head), !matches!(ending, Ok(None)));
            let applies = |(_, rule): &(_, &Rule)| {
                !(has_ended && rule.acts_on_request)
                    && (rule.awaits_response || rule.when.holds(&facts))
            };
            let Some((index, rule)) = rest.find(applies) else { return ending };
            if !rule.config.response_headers.is_empty() {
                self.due.push(Due { rule, request: rule.recalls_request.then(|| head.clone()) });
            }
            if rule.acts_on_request {
                ending = match self.admit(rule, head).await {
                    Ok(None) => self.act(index, rule, head, room),
                    refusal => refusal,
                };
            }
        }
    }

    async fn admit(&mut self, rule: &'r Rule, head: &Text) -> Result<Option<Ending<'r>>, Failure> {
        if let Some(limiter) = &rule.limiter
            && let Err(wait) = limiter.take(self.visitor.source(), Instant::now())
        {
            let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
            let answer = Answer::refusal(429).with("Retry-After", seconds.to_string().into_bytes());
            return Ok(Some(Ending::Answer(Outcome::RateLimited, answer)));
        }
        if let Some(gate) = &rule.gate {
            let Some(user) = gate.admit(head).await? else {
                let answer = Answer::refusal(401).with("WWW-Authenticate", gate.challenge());
                return Ok(Some(Ending::Answer(Outcome::Unauthorized, answer)));
            };
            self.visitor.user = user;
        }
        Ok(None)
    }

    fn act(
        &mut self,
        index: usize,
        rule: &'r Rule,
        head: &mut Text,
        room: Room,
    ) -> Result<Option<Ending<'r>>, Failure> {
        let config = &rule.config;
        if config.edits_request() {
            let before = head.clone();
            let facts = Facts::new(&self.visitor, &before);
            let scope = Scope::new(&facts, &rule.when);
            edits::of_request(&config.request_headers, &scope, room, head)?;
            self.is_path_rewritten |= edits::of_target(&config.target, &scope, room, head)?;
        }
        Ok(if let Some(status) = config.deny {
            Some(Ending::Answer(Outcome::Denied, Answer::refusal(status)))
        } else if let (Some(redirect), Some(location)) = (&config.redirect, &rule.location) {
            let facts = Facts::new(&self.visitor, head);
            let location = Scope::new(&facts, &rule.when).location(location)?;
            let answer = Answer::empty(redirect.status).with("Location", location);
            Some(Ending::Answer(Outcome::Redirected, answer))
        } else if let Some(respond) = &config.respond {
            let answer = Answer::empty(respond.status).showing(&respond.content);
            Some(Ending::Answer(Outcome::Responded, answer))
        } else {
            (config.backend.is_some() || config.allow).then_some(Ending::Pass(index))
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
        self.rules.request_id.is_some() || !self.due.is_empty()
    }

    /// Changes the head of a response, be it a server's or the proxy's own.
    pub(crate) fn amend(&self, response: &mut Text) {
        let room = Room::around(response);
        if let Some(name) = &self.rules.request_id {
            response.set(name, self.visitor.id());
        }
        for Due { rule, request } in &self.due {
            let before = rule.awaits_response.then(|| response.clone());
            let facts = Facts::of(&self.visitor, request.as_ref(), before.as_ref());
            if !rule.awaits_response || rule.when.holds(&facts) {
                let scope = Scope::new(&facts, &rule.when);
                edits::of_response(&rule.config.response_headers, &scope, room, response);
            }
        }
    }
}
