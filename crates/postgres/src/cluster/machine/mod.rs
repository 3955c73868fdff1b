//! Every decision about a backend's servers. Findings and the time go in; a view, the ends of
//! terms, events and log lines come out.

mod changes;
mod election;
mod losses;
mod member;
mod pace;
mod standbys;
#[cfg(test)]
mod tests;
mod verdicts;

use std::mem;
use std::time::Instant;

use stillwell_config::cluster::{self, Monitor, Target};
use stillwell_config::routing::Routing;
use stillwell_config::{Server, postgres as config};

use self::election::{Hold, Reign};
pub(super) use self::member::{Contact, Member, State};
pub(super) use self::pace::Demand;
use super::history::History;
use super::sight::Sight;
use super::{Place, Round, Standby, Term, View};
use crate::failover::Event;

/// How one look at a server ended.
#[derive(Debug)]
pub(super) enum Finding {
    /// With the round that it was, or 0.
    Seen(Sight, Round),
    /// Seen through a client's login, which counts only where the monitor is kept out.
    Witnessed(Sight),
    /// No sight, and the cause.
    Missed(Contact, String),
    /// This host lacked the means to look, which says nothing about the server.
    Unasked(String),
}

/// What is to be done about the findings since the last review, in this order.
#[derive(Default)]
pub(super) struct Outcome {
    /// Servers whose terms are over, each with the cause if its tethers are to be cut.
    pub(super) ended: Vec<(usize, Option<&'static str>)>,
    pub(super) view: View,
    pub(super) lines: Vec<Line>,
    pub(super) events: Vec<Event>,
}

/// For the log.
#[derive(Debug)]
pub(super) struct Line {
    pub(super) is_warning: bool,
    pub(super) server: Option<usize>,
    pub(super) text: String,
}

pub(super) struct Machine {
    pub(super) members: Vec<Member>,
    pub(super) primary_changes: u64,
    servers: Vec<Server>,
    monitor: Monitor,
    target: Target,
    max_lag: Option<cluster::Lag>,
    routing: Routing,
    /// Every server has been looked at once.
    has_started: bool,
    /// The system identifier of this cluster, and whether most of the list has shown it.
    system: Option<(i64, bool)>,
    highest_timeline: u32,
    /// That of the last primary, which may be gone.
    reign: Option<Reign>,
    primary: Result<usize, Hold>,
    destination: Option<usize>,
    history: History,
    /// The last round whose reading has come. It stays 0 where positions are hidden.
    latest: Round,
    terms: u64,
    /// The warnings that are given only once.
    warned: Vec<(Option<usize>, &'static str)>,
    outcome: Outcome,
}

impl Machine {
    pub(super) fn new(config: &config::Backend, monitor: &Monitor) -> Self {
        let member = |server: &Server| Member { label: server.label(), ..Member::default() };
        Self {
            members: config.pooling.servers.iter().map(member).collect(),
            primary_changes: 0,
            servers: config.pooling.servers.clone(),
            monitor: monitor.clone(),
            target: config.target(),
            max_lag: config.cluster.max_lag,
            routing: config.routing.clone(),
            has_started: false,
            system: None,
            highest_timeline: 0,
            reign: None,
            primary: Err(Hold::Starting),
            destination: None,
            history: History::default(),
            latest: 0,
            terms: 0,
            warned: Vec::new(),
            outcome: Outcome::default(),
        }
    }

    /// Takes in a look that `began` at that time. A [`Self::review`] must follow.
    pub(super) fn note(&mut self, server: usize, finding: Finding, began: Instant, now: Instant) {
        let member = &mut self.members[server];
        if !matches!(finding, Finding::Witnessed(_)) {
            member.rumoured.take_if(|since| *since <= began);
        }
        match finding {
            Finding::Seen(sight, round) => {
                (member.contact, member.round) = (Contact::Answering, round);
                (member.outage, member.is_overdue) = (None, false);
                self.see(server, sight, began, now);
            }
            Finding::Witnessed(sight) => {
                let is_news = member.seen.is_none_or(|(last, _)| last <= began);
                if member.contact == Contact::Refusing && is_news {
                    member.round = 0;
                    self.see(server, sight, began, now);
                } else if member.is_reachable() && member.is_standby() && !sight.is_standby {
                    (member.rumoured, member.is_suspected) = (Some(now), true);
                }
            }
            Finding::Unasked(_) if matches!(member.contact, Contact::Silent | Contact::Unready) => {
                member.is_overdue = false;
            }
            Finding::Unasked(cause) => self.miss(server, Contact::Refusing, cause, began, now),
            Finding::Missed(contact, cause) => self.miss(server, contact, cause, began, now),
        }
    }

    /// The look that is under way has taken long. A [`Self::review`] must follow.
    pub(super) fn note_overdue(&mut self, server: usize) {
        // A slow refusal of the monitor says nothing about the server.
        let member = &mut self.members[server];
        member.is_overdue = member.contact == Contact::Answering;
    }

    fn see(&mut self, server: usize, sight: Sight, began: Instant, now: Instant) {
        if let Some(old) = self.members[server].sight.as_ref().filter(|it| !it.agrees_with(&sight))
        {
            let is_promoted =
                old.is_standby && Sight { is_standby: true, ..sight.clone() }.agrees_with(old);
            self.end_term(server, (!is_promoted).then_some("the server has restarted"));
            self.suspect_all();
        } else if sight.is_standby
            && sight.replayed.is_some()
            && sight.replayed < self.members[server].replayed()
        {
            self.end_term(server, None);
        }
        let is_standby = sight.is_standby;
        self.members[server].see(sight, began, now);
        let member = &self.members[server];
        if is_standby && member.term.is_none() && !self.is_stranger(member) {
            self.begin_term(server);
            self.members[server].progress.joining_since = self.has_started.then_some(now);
            // It needs a reading to catch up with.
            self.suspect_all();
        }
    }

    fn miss(
        &mut self,
        server: usize,
        contact: Contact,
        cause: String,
        began: Instant,
        now: Instant,
    ) {
        let member = &mut self.members[server];
        let before = mem::replace(&mut member.contact, contact);
        (member.cause, member.is_overdue) = (cause, false);
        match contact {
            Contact::Silent => member.fail(&self.monitor, began, now),
            _ => member.outage = None,
        }
        // A standby may have restarted unseen, and then be behind where it was.
        let has_gap = before == Contact::Answering || contact != Contact::Refusing;
        if member.is_standby() && has_gap || contact == Contact::Unready {
            self.end_term(server, None);
        }
        if before != contact {
            self.report_contact(server);
            self.suspect_all();
        }
    }

    /// Draws the conclusions from all that has been noted.
    pub(super) fn review(&mut self, now: Instant) -> Outcome {
        let (primary, before) = (self.elect(), self.reign.map(|reign| reign.server));
        if let Ok(server) = primary {
            self.install(server, now);
        }
        self.report_hold(primary);
        self.primary = primary;
        (0..self.members.len()).for_each(|server| self.assess(server));
        self.announce(before);
        self.has_started = self.primary != Err(Hold::Starting);
        Outcome { view: self.view(), ..mem::take(&mut self.outcome) }
    }

    /// Whether there is no primary to write to, though the backend's `target` needs one.
    pub(super) fn holds_writes(&self) -> bool {
        self.primary.is_err() && self.target == Target::Primary
    }

    fn view(&mut self) -> View {
        let offers = self.members.iter().filter_map(|member| member.offer);
        let standbys: Vec<_> =
            offers.filter(|it| self.takes_reads(it) && self.is_wanted(it.server)).collect();
        let primary = self.primary.ok().filter(|&server| self.is_wanted(server));
        let is_fit = |&server: &usize| {
            self.target != Target::Standby && primary == Some(server)
                || self.target != Target::Primary && standbys.iter().any(|it| it.server == server)
        };
        let mut candidates = self.destination.into_iter().chain(0..self.members.len());
        let chosen = candidates.find(is_fit);
        self.destination = chosen.or(self.destination);
        let destination =
            chosen.and_then(|server| Some(Place { server, term: self.members[server].term? }));
        let is_unwatched = |&server: &usize| self.members[server].contact == Contact::Refusing;
        let reader = primary.filter(|_| self.routing.read_from_primary);
        View {
            primary,
            primary_weight: reader.map_or(0, |server| self.servers[server].weight),
            standbys,
            destination,
            obstacle: destination.is_none().then(|| self.obstacle()),
            unwatched: (0..self.members.len()).filter(is_unwatched).collect(),
            is_watched: self.members.iter().any(|member| member.contact == Contact::Answering),
            is_dormant: false,
        }
    }

    fn takes_reads(&self, standby: &Standby) -> bool {
        let label = &self.members[standby.server].label;
        standby.weight > 0 || self.routing.rules.iter().any(|it| it.server.as_ref() == Some(label))
    }

    fn begin_term(&mut self, server: usize) {
        self.terms += 1;
        let member = &mut self.members[server];
        (member.term, member.is_cut) = (Some(Term(self.terms)), false);
        member.progress = Default::default();
    }

    /// With a `cause`, its tethers are cut, also those of earlier terms.
    fn end_term(&mut self, server: usize, cause: Option<&'static str>) {
        let member = &mut self.members[server];
        let cause = cause.filter(|_| !mem::replace(&mut member.is_cut, true));
        if member.term.take().is_some() || cause.is_some() {
            self.outcome.ended.push((server, cause));
        }
    }
}
