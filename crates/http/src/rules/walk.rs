//! A request's way through one rulebook.

use std::net::SocketAddr;
use std::time::Instant;

use stillwell_config::policy::{Place, address_in};
use stillwell_config::stats::Page;

use super::edits::{self, Room};
use super::facts::Facts;
use super::passage::Due;
use super::rulebook::{Rule, Rulebook};
use super::{Outcome, Passage, path};
use crate::exchange::Compressor;
use crate::failure::Failure;
use crate::wire::{Answer, Text};

/// What has ended a walk.
pub(super) enum Ending<'r> {
    /// The rule at this index lets the request go on.
    Pass(usize),
    Answer(Outcome, Answer<'r>),
    /// `None` for the metrics.
    Page(Option<&'r Page>),
}

impl<'r> Passage<'r> {
    /// Rules that only change the response are looked at even if they are skipped, after the end,
    /// and after a failure.
    pub(super) async fn walk(
        &mut self,
        book: &'r Rulebook,
        head: &mut Text,
        room: Room,
    ) -> Result<Option<Ending<'r>>, Failure> {
        let mut ending = Ok(None);
        if book.needs_normal_path {
            ending = path::normalize(head).map(|()| None);
        }
        let (mut rest, mut landing) = (book.rules.iter().enumerate(), 0);
        loop {
            let (facts, has_ended) = (Facts::new(&self.visitor, head), !matches!(ending, Ok(None)));
            let applies = |&(index, rule): &(_, &Rule)| {
                let is_at = |page: &Page| {
                    head.target().starts_with(page.uri.as_bytes())
                        && matches!(head.method(), b"GET" | b"HEAD" | b"POST")
                };
                !((has_ended || index < landing) && rule.acts_on_request)
                    && rule.config.stats.as_ref().is_none_or(is_at)
                    && (rule.awaits_response || rule.when.holds(&facts))
            };
            let Some((index, rule)) = rest.find(applies) else { return ending };
            if rule.acts_on_response {
                self.due.push(Due { rule, request: rule.recalls_request.then(|| head.clone()) });
            }
            if rule.acts_on_request {
                landing = rule.landing.unwrap_or_default();
                ending = match self.admit(rule, head).await {
                    Ok(None) => self.act(index, rule, head, room),
                    refusal => refusal,
                };
            }
        }
    }

    async fn admit(&mut self, rule: &'r Rule, head: &Text) -> Result<Option<Ending<'r>>, Failure> {
        if !rule.config.tallying.is_empty() && !rule.counts_responses {
            self.tracks
                .follow(&rule.config.tallying, &rule.scope(&Facts::new(&self.visitor, head)));
        }
        if let Some(limiter) = &rule.limiter
            && let Err(wait) = limiter.take(self.visitor.source(), Instant::now())
        {
            let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
            let answer = Answer::refusal(429).with("Retry-After", seconds.to_string().into_bytes());
            return Ok(Some(Ending::Answer(Outcome::RateLimited, answer)));
        }
        if let Some(gate) = &rule.gate {
            let variable = rule.config.basic_auth.as_ref().and_then(|it| it.variable.as_ref());
            match (gate.admit(head).await?, variable) {
                (Some(user), None) => self.visitor.user = user,
                (Some(user), Some(name)) => self.visitor.set_variable(name, user.into()),
                (None, Some(_)) => {}
                (None, None) => {
                    let answer = Answer::refusal(401).with("WWW-Authenticate", gate.challenge());
                    return Ok(Some(Ending::Answer(Outcome::Unauthorized, answer)));
                }
            }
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
        if config.takes_notes() {
            self.take_notes(rule, head);
        }
        if config.edits_request() {
            let before = head.clone();
            let facts = Facts::new(&self.visitor, &before);
            let scope = rule.scope(&facts);
            edits::of_request(&config.request_headers, &scope, room, head)?;
            self.is_path_rewritten |= edits::of_target(&config.target, &scope, room, head)?;
        }
        (self.delay, self.server) = (config.delay, config.server.as_deref());
        let facts = Facts::new(&self.visitor, head);
        Ok(if let Some(status) = config.deny {
            Some(Ending::Answer(Outcome::Denied, Answer::refusal(status)))
        } else if config.close {
            return Err(Failure::Rejected);
        } else if let (Some(redirect), Some(location)) = (&config.redirect, &rule.location) {
            let location = rule.scope(&facts).location(location)?;
            let answer = Answer::empty(redirect.status).with("Location", location);
            Some(Ending::Answer(Outcome::Redirected, answer))
        } else if let Some(respond) = &config.respond {
            let mut answer = Answer::empty(respond.status).showing(&respond.content);
            if let Some(body) = respond.content.template.as_ref() {
                answer = answer.with_body(rule.scope(&facts).text(body));
            }
            Some(Ending::Answer(Outcome::Responded, answer))
        } else if config.stats.is_some() || config.metrics {
            Some(Ending::Page(config.stats.as_ref()))
        } else {
            let passes =
                config.allow || config.server.is_some() || config.backends().next().is_some();
            passes.then_some(Ending::Pass(index))
        })
    }

    /// A value that is not known changes nothing.
    fn take_notes(&mut self, rule: &'r Rule, head: &Text) {
        let (config, facts) = (&rule.config, Facts::new(&self.visitor, head));
        let scope = rule.scope(&facts);
        let variables = config.set_variables.iter();
        let variables: Vec<_> = variables
            .filter_map(|(name, value)| Some((name, scope.last(value)?.to_vec())))
            .collect();
        let source = config.set_source.as_ref().and_then(|it| address_in(&scope.last(it)?));
        let id = config.set_request_id.as_ref().map(|id| scope.render(id, Place::Header).to_vec());
        variables.into_iter().for_each(|(name, value)| self.visitor.set_variable(name, value));
        if let Some(address) = source {
            let port = self.visitor.origin.source.map_or(0, |source| source.port());
            self.visitor.origin.to_mut().source = Some(SocketAddr::new(address, port));
        }
        self.log_level = config.log_level.or(self.log_level);
        if let Some(id) = id {
            (self.visitor.id, self.has_own_id) = (id.into(), true);
        }
        self.ignores_sticky |= config.ignore_sticky;
        // An HTTP/1.0 client knows no chunks.
        if let Some(compression) =
            rule.compression.as_ref().filter(|_| self.visitor.version != "1.0")
        {
            self.compressor = Compressor::for_request(compression, head);
        }
    }
}
