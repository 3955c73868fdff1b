//! Where a rule stands, which decides what its words mean.

use super::actions::Rule;
use super::expression::Call;
use super::fetches::Fetched;
use super::logic::When;
use super::steps::Steps;
use super::tracking::{self, Track};
use super::{Shared, Stage, users};
use crate::import::draft::{Place, Table};
use crate::import::haproxy::proxy::{Mode, Proxy};
use crate::import::haproxy::syntax::Variables;
use crate::import::report::{Fault, Report};
use crate::policy::is_token;

/// The variable for the target as the client sent it.
pub(super) const FIRST_TARGET: &str = "first-target";

/// Whether [`FIRST_TARGET`] is set, since a rule asks for what another may have rewritten.
pub(super) fn keeps_first_target(proxies: &[&Proxy]) -> bool {
    let rewrites = |rule: &Rule| {
        let part = rule.action.name.split_once('-').map_or("", |(_, part)| part);
        ["path", "pathq", "query", "uri"].contains(&part)
    };
    proxies.iter().any(|it| it.rules.reads_first_target)
        && proxies.iter().flat_map(|it| &it.rules.rules).any(rewrites)
}

pub(super) struct Scope<'s> {
    pub(super) proxies: &'s [&'s Proxy],
    pub(super) keeps_first_target: bool,
    /// Some proxy asks for a captured header.
    pub(super) reads_captures: bool,
    pub(super) shared: &'s Shared,
    pub(super) variables: &'s Variables<'s>,
    pub(super) report: &'s mut Report,
    pub(super) proxy: &'s Proxy,
    /// Whether the rules run for its frontend, rather than its backend.
    pub(super) is_front: bool,
    pub(super) protocol: Mode,
    pub(super) ends_tls: bool,
    pub(super) accepts_proxy: bool,
    pub(super) stage: Stage,
    pub(super) place: Place,
    /// The condition of the rule at hand, which its action may change.
    pub(super) when: When,
    /// Of the rules so far.
    pub(super) tracks: Vec<Track>,
    /// Some rule so far looks at the target or makes a URL.
    pub(super) is_verbatim: bool,
    /// Some rule so far looks at TLS.
    pub(super) has_seen_tls: bool,
    /// `tcp-request session` rules are among the listener's `rule`s.
    pub(super) is_session_late: bool,
    pub(super) is_making_key: bool,
    /// HAProxy would have waited for a TCP client's first bytes.
    pub(super) has_waited: bool,
}

impl Scope<'_> {
    /// For a fetch that has no value where the rule stands.
    pub(super) fn never(&mut self, call: &Call) -> Fetched {
        let place = match self.protocol {
            Mode::Tcp => "such a rule in `mode tcp`",
            Mode::Http => "such a rule",
        };
        self.notice(format!("`{}` has no value in {place}, as in HAProxy", call.name));
        Ok(Vec::new())
    }

    pub(super) fn notice(&mut self, message: impl AsRef<str>) {
        self.report.notice(&self.place, message);
    }

    pub(super) fn sees_http(&self, call: &Call) -> Result<bool, Fault> {
        if self.sees_payload() {
            let what = format!("`{}` in `mode tcp`, after an `inspect-delay`,", call.name);
            return Err(Fault::unsupported(what, "use `mode http`"));
        }
        Ok(self.protocol == Mode::Http && !self.stage.is_before_content())
    }

    pub(super) fn sees_payload(&self) -> bool {
        self.protocol == Mode::Tcp && self.has_waited && !self.stage.is_before_content()
    }

    pub(super) fn sees_tls(&mut self) -> bool {
        let sees =
            self.stage != Stage::Connection && (self.ends_tls || self.protocol == Mode::Http);
        self.has_seen_tls |= sees;
        sees
    }

    /// Rules here only ever see the addresses that a PROXY header gives.
    pub(super) fn check_source(&self) -> Result<(), Fault> {
        if self.stage == Stage::Connection && self.accepts_proxy {
            let what = "an address in `tcp-request connection`, together with `accept-proxy`,";
            let instead = "use `tcp-request session` for the client's address, and `trusted_proxies` \
                           in the converted file for the sender's";
            return Err(Fault::unsupported(what, instead));
        }
        Ok(())
    }

    pub(super) fn variable<'n>(&self, name: &'n str) -> Result<&'n str, Fault> {
        match name.split_once('.') {
            Some(("txn" | "req", _))
                if self.protocol == Mode::Http
                    && !self.stage.is_before_content()
                    && is_token(name) =>
            {
                Ok(name)
            }
            _ => Err(Fault::unsupported(
                format!("the variable `{name}` here"),
                "only an HTTP request has variables: name them `txn.…` or `req.…`",
            )),
        }
    }

    /// The label that follows the rules of this stage.
    pub(super) fn end_of_stage(&self) -> String {
        let stage: &str = self.stage.into();
        match self.is_front || self.protocol == Mode::Http {
            true => format!("after-{stage}"),
            false => format!("after-{stage}-of-{}", self.proxy.name),
        }
    }

    /// The proxy's rules of these stages, as native ones.
    pub(super) fn steps(&mut self, stages: &[Stage]) -> Steps {
        let mut steps = Steps::default();
        for &stage in stages {
            let (proxy, mut lists) = (self.proxy, Vec::new());
            // What has not been let through by `allow`, where there is no skipping.
            let mut goes_on = When::Always;
            self.stage = stage;
            for rule in proxy.rules.rules.iter().filter(|rule| rule.stage == stage) {
                let Some((when, mut actions)) = self.translate(rule) else { continue };
                if actions.get("set_source").is_some() {
                    tracking::keep_keys(self, &mut steps);
                }
                if !stage.is_of_response() {
                    self.identify(&when, &mut lists, &mut steps);
                } else if actions.get("skip_to").is_some() {
                    goes_on = When::all([goes_on, !when]);
                    continue;
                } else if stage != Stage::AfterResponse {
                    actions.imply("only_from_servers", true);
                }
                steps.add(When::all([goes_on.clone(), when]), actions, &rule.place);
            }
            steps.label(self.end_of_stage());
        }
        steps
    }

    fn translate(&mut self, rule: &Rule) -> Option<(When, Table)> {
        self.place = rule.place.clone();
        if self.proxy.mode == Mode::Tcp && rule.stage.needs_http() {
            self.notice("this rule has no effect in `mode tcp`, as in HAProxy");
            return None;
        }
        self.when = rule.guard.as_ref().map_or(When::Always, |guard| guard.when(self));
        let outcome = (rule.apply)(rule, self);
        let actions = self.report.check(&rule.place, outcome)??;
        Some((std::mem::replace(&mut self.when, When::Always), actions))
    }

    /// Finds out who has logged in, if `when` asks about a list that is not among `lists` yet.
    fn identify(&self, when: &When, lists: &mut Vec<String>, steps: &mut Steps) {
        for leaf in when.leaves() {
            if let When::Login { list, .. } = leaf
                && !lists.contains(list)
                && let Some(rule) = users::identification(list, self, &self.place)
            {
                lists.push(list.clone());
                steps.add(When::Always, rule, &self.place);
            }
        }
    }
}
