//! What a ward is told from outside: by its roster, by a reload and by an earlier process.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;
use serde_json::Value;
use stillwell_config::health::{Health, Schedule};

use super::machine::{Machine, State, Summary};
use super::stats::Stats;
use super::traffic;
use super::ward::Ward;
use crate::Runtime;
use crate::balanced::{Judge, Member, Outcome};
use crate::runtime::lock;

impl Judge for Ward {
    fn observe(&self, member: &Arc<Member>, outcome: Outcome) {
        if let Some(eject) = &self.config.load().eject {
            traffic::note(self, eject, member, outcome);
        }
    }

    /// Whoever has waited through the pause then waits for one more check, rather than fail.
    fn reconsider(&self) {
        let is_out = |it: &Arc<Member>| matches!(Self::state(it), State::Down | State::Ejected);
        let out: Vec<_> = self.members().into_iter().filter(is_out).collect();
        self.change_each(&out, "its backend is resumed", |_, machine| machine.reset());
        out.iter().for_each(|member| Self::chart(member).recheck.notify_one());
    }

    fn export(&self) -> Value {
        let members = self.members().into_iter().filter(|member| {
            let config = self.config.load();
            config.checks(&member.server()) || Self::state(member) == State::Ejected
        });
        let summary = |member: Arc<Member>| {
            (member.to_string(), lock(&Self::chart(&member).machine).summary(Instant::now()))
        };
        serde_json::to_value(members.map(summary).collect::<BTreeMap<_, _>>()).unwrap_or_default()
    }

    fn import(&self, verdicts: &Value) {
        let config = self.config.load_full();
        self.change_each(&self.members(), "the last process found it so", |member, machine| {
            if let Ok(summary) = Summary::deserialize(&verdicts[member.to_string()]) {
                machine.adopt(summary, config.eject.as_ref(), Instant::now());
            }
        });
    }
}

impl Ward {
    /// Members' checks change by [`Self::reschedule`].
    pub(super) fn reconfigure(&self, runtime: &Runtime, config: &Health) {
        self.config.store(Arc::new(config.clone()));
        if config.eject.is_none() {
            let cause = "its backend no longer ejects";
            self.change_each(&self.members(), cause, |_, machine| machine.readmit());
        }
        let roster = self.roster.upgrade().filter(|_| *config != Health::default());
        let stats = roster.map(|roster| Arc::new(Stats::new(runtime.metrics(), &roster.labels())));
        self.stats.store(stats);
    }

    /// `None` for a member that is not checked.
    pub(super) fn reschedule<'m>(
        &self,
        schedules: impl Iterator<Item = (&'m Arc<Member>, Option<Schedule>)>,
    ) {
        self.decide(|round| {
            for (member, schedule) in schedules {
                self.change(round, member, "it is no longer checked", |it| it.reschedule(schedule));
            }
        });
    }

    /// Its checks have stopped, and nobody is to wait for one that will not come.
    pub(super) fn withdraw(&self) {
        self.change_each(&self.members(), "its backend is removed", |_, machine| {
            if machine.state() == State::Unchecked {
                machine.reschedule(None);
            }
        });
        self.stats.store(None);
    }

    fn change_each(
        &self,
        members: &[Arc<Member>],
        cause: &str,
        change: impl Fn(&Member, &mut Machine),
    ) {
        self.decide(|round| {
            for member in members {
                self.change(round, member, cause, |machine| change(member, machine));
            }
        });
    }
}
