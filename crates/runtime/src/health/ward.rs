//! The health of one backend's members, and the decisions that concern more than one of them.

use std::mem;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};
use stillwell_config::health::{Eject, Health, OnDown, OnUp, Schedule};
use stillwell_net::yield_now;
use tokio::sync::Notify;

use super::Finding;
use super::machine::{Machine, State, Verdict};
use super::stats::{self, CheckResult, Ejection, Stats};
use crate::Runtime;
use crate::balanced::{Condition, Member, Roster};
use crate::runtime::lock;

pub(super) struct Ward {
    pub(super) roster: Weak<Roster>,
    pub(super) config: ArcSwap<Health>,
    /// Every change of a member's state is made under this lock, which comes before a chart's and
    /// the roster's.
    round: Mutex<Round>,
    unread: Mutex<Vec<(Arc<Member>, Finding)>>,
    /// `None` while there are neither checks nor ejection.
    pub(super) stats: ArcSwapOption<Stats>,
}

#[derive(Default)]
pub(super) struct Round {
    /// The longest ejected first.
    ejected: Vec<Arc<Member>>,
    /// What traffic has yet to follow, with the causes.
    changes: Vec<(Arc<Member>, State, String)>,
}

/// What is kept about one member.
pub(super) struct Chart {
    pub(super) machine: Mutex<Machine>,
    /// Of its traffic, in a row.
    pub(super) failures: AtomicU32,
    /// Has its next check made at once.
    pub(super) recheck: Notify,
}

impl Ward {
    pub(super) fn new(runtime: &Runtime, roster: &Arc<Roster>) -> Arc<Self> {
        let (config, round, unread, stats) = Default::default();
        let ward = Arc::new(Self { roster: Arc::downgrade(roster), config, round, unread, stats });
        runtime.metrics().observe(&ward, stats::measure);
        ward
    }

    /// A new one agrees with the roster, and gets its real schedule before its first check.
    pub(super) fn chart(member: &Member) -> &Chart {
        let first = || Chart {
            machine: Mutex::new(Machine::new(member.began_unchecked.then(Schedule::default))),
            failures: AtomicU32::new(0),
            recheck: Notify::new(),
        };
        member.notes(first).expect("only its ward keeps notes on a member")
    }

    pub(super) fn members(&self) -> Vec<Arc<Member>> {
        let members = self.roster.upgrade().map(|roster| roster.members()).unwrap_or_default();
        members.into_iter().map(|(_, member)| member).collect()
    }

    pub(super) fn states(&self) -> Vec<State> {
        let _settled = lock(&self.round);
        self.members().iter().map(|member| Self::state(member)).collect()
    }

    /// To the member's next check, or `None` while it has had no result.
    pub(super) fn interval(&self, member: &Member) -> Option<Duration> {
        lock(&Self::chart(member).machine).interval()
    }

    /// Findings that arrive together are read together. A round that changes anything costs as much
    /// as the backend is large, and at the start or in an outage every member changes.
    pub(super) async fn note_check(&self, member: &Arc<Member>, finding: Finding) {
        lock(&self.unread).push((Arc::clone(member), finding));
        yield_now().await;
        let findings = mem::take(&mut *lock(&self.unread));
        let results: Vec<_> = self.decide(|round| {
            findings.iter().map(|(member, finding)| self.read(round, member, finding)).collect()
        });
        results.into_iter().for_each(|result| self.count(|stats| stats.checks.count(result)));
    }

    fn read(&self, round: &mut Round, member: &Arc<Member>, finding: &Finding) -> CheckResult {
        let (result, verdict, cause) = match finding {
            Finding::Pass => (CheckResult::Passed, Verdict::Pass, "its check passes"),
            Finding::Drain(cause) => (CheckResult::Drain, Verdict::Drain, &**cause),
            Finding::Fail(cause) => (CheckResult::Failed, Verdict::Fail, &**cause),
            Finding::TimedOut(cause) => (CheckResult::TimedOut, Verdict::Fail, &**cause),
            Finding::Inconclusive => return CheckResult::Inconclusive,
        };
        self.change(round, member, cause, |machine| machine.note_check(verdict, Instant::now()));
        result
    }

    /// Its checks have stopped, so it must pass one before it gets traffic again.
    pub(super) fn forget(&self, member: &Arc<Member>) {
        self.decide(|round| self.change(round, member, "it is in maintenance", Machine::reset));
    }

    /// The member's traffic has failed too often in a row.
    pub(super) fn eject(&self, member: &Arc<Member>, eject: &Eject) {
        self.decide(|round| {
            // A reload may have ended ejection since the caller looked.
            let is_in_force = self.config.load().eject.is_some();
            if !is_in_force || Self::state(member) != State::Up || member.is_withdrawn() {
                return;
            } else if self.usable() <= eject.min_servers as usize {
                return self.count(|stats| stats.ejections.count(Ejection::Spared));
            }
            self.count(|stats| stats.ejections.count(Ejection::Ejected));
            self.change(round, member, "its traffic keeps failing", |machine| {
                machine.eject(eject, Instant::now());
            });
        });
    }

    /// Ends the ejections that have run their time, and those that the backend can't afford.
    pub(super) fn review(&self) {
        self.decide(|round| {
            round.ejected.retain(|member| !member.is_withdrawn());
            for member in round.ejected.clone() {
                self.change(round, &member, "its ejection has ended", |machine| {
                    machine.note_time(Instant::now());
                });
            }
            self.recall(round);
        });
    }

    /// Traffic follows all that `decide` changes at once, so no request finds the backend empty
    /// between one member's going and another's recall.
    pub(super) fn decide<T>(&self, decide: impl FnOnce(&mut Round) -> T) -> T {
        let round = &mut *lock(&self.round);
        let decided = decide(round);
        if !round.changes.is_empty()
            && let Some(roster) = self.roster.upgrade()
        {
            self.recall(round);
            roster.apply_conditions();
            for (member, state, cause) in mem::take(&mut round.changes) {
                self.announce(&roster, &member, state, &cause);
            }
        }
        decided
    }

    fn recall(&self, round: &mut Round) {
        let minimum =
            self.config.load().eject.as_ref().map_or(0, |eject| eject.min_servers as usize);
        while let Some(member) = round.ejected.first().cloned()
            && self.usable() < minimum
        {
            self.change(round, &member, "too few other servers are left", Machine::readmit);
        }
    }

    pub(super) fn change(
        &self,
        round: &mut Round,
        member: &Arc<Member>,
        cause: &str,
        change: impl FnOnce(&mut Machine),
    ) {
        let chart = Self::chart(member);
        let (before, after) = {
            let mut machine = lock(&chart.machine);
            let before = machine.state();
            change(&mut machine);
            (before, machine.state())
        };
        match (before, after) {
            _ if before == after => return,
            (_, State::Ejected) => round.ejected.push(Arc::clone(member)),
            (State::Ejected, _) => round.ejected.retain(|other| !Arc::ptr_eq(other, member)),
            _ => {}
        }
        // Back from an ejection, it is one failure from the next until something has gone well.
        let config = self.config.load();
        let on_trial = config.eject.as_ref().filter(|_| before == State::Ejected);
        chart.failures.store(on_trial.map_or(0, |eject| eject.failures - 1), Ordering::Relaxed);
        let condition = match after {
            State::Unchecked => Condition::Unchecked,
            State::Up => Condition::Up,
            State::Draining => Condition::Draining,
            State::Down | State::Ejected => Condition::Down,
        };
        member.set_condition(condition, cause);
        round.changes.push((Arc::clone(member), after, cause.to_owned()));
    }

    fn announce(&self, roster: &Roster, member: &Member, state: State, cause: &str) {
        let orders = self.config.load().check.as_ref().map(|check| (check.on_down, check.on_up));
        match (state, orders) {
            (State::Down, Some((OnDown::Close, _))) => member.cut_off(),
            (State::Up, Some((_, OnUp::CloseBackups))) if roster.is_in_front(member) => {
                let backups = self.members().into_iter().filter(|it| it.server().backup);
                backups.for_each(|backup| backup.cut_short());
            }
            _ => {}
        }
        self.count(|stats| stats.transitions.count(state));
        let (protocol, backend, address) = (roster.protocol(), roster.name(), member.address());
        let (server, name) = (member.server().label(), <&str>::from(state));
        if matches!(state, State::Down | State::Ejected) {
            tracing::warn!(%protocol, %backend, %server, %address, ?cause, "server is {name}");
        } else {
            tracing::info!(%protocol, %backend, %server, %address, ?cause, "server is {name}");
        }
    }

    fn count(&self, count: impl FnOnce(&Stats)) {
        self.stats.load().as_deref().inspect(|stats| count(stats));
    }

    pub(super) fn state(member: &Member) -> State {
        lock(&Self::chart(member).machine).state()
    }

    fn usable(&self) -> usize {
        self.roster.upgrade().map_or(0, |roster| roster.usable())
    }
}
