//! What is known of a backend's servers and members, and the plan that follows from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use stillwell_config::balance::{self, Balancing, ServerState};
use stillwell_config::{Secret, Server};
use stillwell_pool::balance::{self as choosing, Candidate, Method, Plan};

use super::history::{Chronicle, Downtime, History};
use super::limits::Limits;
use super::{Condition, Member};
use crate::operations::ServerOverride;

/// A slow start raises a weight in this many steps.
pub(super) const STEPS: u32 = 20;

pub(super) struct Book {
    /// In the order of the configuration.
    pub(super) servers: Vec<ServerRow>,
    /// By slot.
    pub(super) members: Vec<MemberRow>,
    /// The slots of those that belong to no server any more.
    pub(super) vacated: BTreeSet<usize>,
    pub(super) limits: Limits,
    /// By the servers' labels.
    pub(super) overrides: BTreeMap<String, ServerOverride>,
    pub(super) method: Method,
    pub(super) slow_start: Option<Duration>,
    /// Disguises the values of sticky cookies.
    pub(super) secret: Option<Secret>,
    pub(super) is_paused: bool,
    /// The configuration no longer has the backend.
    pub(super) is_withdrawn: bool,
    /// The times when no server took new clients.
    pub(super) downtime: Downtime,
    pub(super) chronicle: Option<Chronicle>,
}

pub(super) struct ServerRow {
    pub(super) config: Arc<Server>,
    /// This and the state are the operator's, or else as configured.
    pub(super) weight: u32,
    pub(super) state: ServerState,
    pub(super) is_checked: bool,
    /// Its first lookup has not ended.
    pub(super) is_unresolved: bool,
    /// It is one of those that the backend starts with, and has had no member yet.
    pub(super) is_founder: bool,
    /// Those of its present members.
    pub(super) slots: Vec<usize>,
    pub(super) tier: usize,
}

pub(super) struct MemberRow {
    pub(super) member: Arc<Member>,
    /// Its server's index, until it is withdrawn.
    pub(super) server: Option<usize>,
    pub(super) condition: Condition,
    /// Why it is in that condition.
    pub(super) cause: Option<String>,
    /// The standing that was last published, and since when it has held.
    pub(super) published: (Option<Standing>, SystemTime),
    /// How many leases one of its connections serves at once.
    pub(super) streams: u32,
    /// Of its limit on requests, while another process has the rest.
    pub(super) allowance: u32,
    /// What the pool was last told.
    pub(super) max_connections: Option<u32>,
    pub(super) is_in_service: bool,
    pub(super) history: History,
    ramp: Ramp,
}

#[derive(Clone, Copy, PartialEq)]
enum Ramp {
    /// At its full weight, or one of those that the backend starts with.
    Full,
    /// It takes no new clients, and will start slowly when it does.
    Due,
    Rising {
        since: Instant,
        step: u32,
    },
}

/// The `state` label of a member's metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Standing {
    Ready,
    Drain,
    Maintenance,
    Unchecked,
    Down,
}

impl MemberRow {
    pub(super) fn new(member: Arc<Member>, server: usize, is_founder: bool) -> Self {
        Self {
            condition: if member.began_unchecked { Condition::Unchecked } else { Condition::Up },
            member,
            server: Some(server),
            cause: None,
            published: (None, SystemTime::now()),
            streams: 1,
            allowance: 0,
            max_connections: None,
            is_in_service: false,
            history: History::default(),
            ramp: if is_founder { Ramp::Full } else { Ramp::Due },
        }
    }
}

impl Book {
    pub(super) fn new() -> Self {
        Self {
            servers: Vec::new(),
            members: Vec::new(),
            vacated: BTreeSet::new(),
            limits: Limits::default(),
            overrides: BTreeMap::new(),
            method: Method::RoundRobin,
            slow_start: None,
            secret: None,
            is_paused: false,
            is_withdrawn: false,
            downtime: Downtime::default(),
            chronicle: None,
        }
    }

    pub(super) fn follow_overrides(&mut self) {
        for server in &mut self.servers {
            let ServerOverride { state, weight } =
                self.overrides.get(&server.config.label()).copied().unwrap_or_default();
            server.state = state.unwrap_or(server.config.state);
            server.weight = weight.unwrap_or(server.config.weight).min(Server::MAX_WEIGHT);
        }
    }

    /// `None` for a member that is withdrawn.
    pub(super) fn server_of(&self, slot: usize) -> Option<&ServerRow> {
        Some(&self.servers[self.members[slot].server?])
    }

    /// `None` for a member that is withdrawn.
    pub(super) fn standing(&self, slot: usize) -> Option<Standing> {
        Some(match (self.server_of(slot)?.state, self.members[slot].condition) {
            (ServerState::Maintenance, _) => Standing::Maintenance,
            (_, Condition::Down) => Standing::Down,
            (_, Condition::Unchecked) => Standing::Unchecked,
            (ServerState::Drain, _) | (_, Condition::Draining) => Standing::Drain,
            (ServerState::Ready, Condition::Up) => Standing::Ready,
        })
    }

    /// Brings slow starts up to `now`, and tells whether that changed anything.
    pub(super) fn advance(&mut self, now: Instant) -> bool {
        let mut has_changed = false;
        for slot in 0..self.members.len() {
            let ramp = match (self.standing(slot), self.members[slot].ramp, self.slow_start) {
                (Some(Standing::Ready), _, None) => Ramp::Full,
                (Some(Standing::Ready), Ramp::Due, _) => Ramp::Rising { since: now, step: 1 },
                (Some(Standing::Ready), Ramp::Rising { since, .. }, Some(span)) => {
                    let part = now.saturating_duration_since(since).div_duration_f64(span);
                    let step = 1 + (part.min(1.0) * f64::from(STEPS - 1)) as u32;
                    if step < STEPS { Ramp::Rising { since, step } } else { Ramp::Full }
                }
                (Some(Standing::Ready | Standing::Unchecked), ramp, _) => ramp,
                _ => Ramp::Due,
            };
            has_changed |= std::mem::replace(&mut self.members[slot].ramp, ramp) != ramp;
        }
        has_changed
    }

    pub(super) fn plan(&self) -> Plan {
        if self.is_paused {
            return Plan::paused();
        }
        let slots = self.servers.iter().flat_map(|server| &server.slots);
        let candidates: Vec<_> = slots.filter_map(|&slot| self.candidate(slot)).collect();
        let awaited = self.servers.iter().filter(|server| {
            server.is_unresolved && server.state == ServerState::Ready && server.weight > 0
        });
        Plan::new(self.method, &candidates, &awaited.map(|server| server.tier).collect::<Vec<_>>())
    }

    pub(super) fn seats(&self) -> choosing::Limits {
        let members = self.members.iter().map(|row| self.limits.of_member(row));
        choosing::Limits { backend: self.limits.of_backend(), members: members.collect() }
    }

    pub(super) fn candidate(&self, slot: usize) -> Option<Candidate> {
        let (row, server) = (&self.members[slot], self.server_of(slot)?);
        let step = match (self.standing(slot)?, row.ramp) {
            (Standing::Maintenance | Standing::Down, _) => return None,
            (Standing::Drain, _) => 0,
            _ if server.state == ServerState::Drain => 0,
            (_, Ramp::Rising { step, .. }) => step,
            (_, Ramp::Due) if self.slow_start.is_some() => 1,
            _ => STEPS,
        };
        let profile = row.member.profile.load();
        Some(Candidate {
            slot,
            weight: server.weight * step,
            tier: server.tier,
            is_pending: row.condition == Condition::Unchecked,
            identity: profile.identity,
            tokens: profile.tokens,
        })
    }
}

pub(super) fn method(balancing: &Balancing) -> Method {
    match balancing.method {
        balance::Method::RoundRobin => Method::RoundRobin,
        balance::Method::LeastConnections => Method::LeastConnections,
        balance::Method::TwoRandom => Method::TwoRandom,
        balance::Method::First => Method::First,
        balance::Method::Hash => Method::Hash,
    }
}
