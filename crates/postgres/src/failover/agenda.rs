//! Which commands are due, and which servers their placeholders stand for.

use std::collections::VecDeque;

use stillwell_config::failover::Node;
use strum::{IntoStaticStr, VariantArray};

use super::{Change, Event};

const MAX_WAITING: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Kind {
    Failover,
    FollowPrimary,
    Failback,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Job {
    pub(super) kind: Kind,
    pub(super) subject: usize,
    pub(super) new_main: Option<usize>,
    old_main: Option<usize>,
    old_primary: Option<usize>,
}

impl Job {
    pub(super) fn node(&self, node: Node) -> Option<usize> {
        match node {
            Node::Subject => Some(self.subject),
            Node::NewMain => self.new_main,
            Node::OldMain => self.old_main,
            Node::OldPrimary => self.old_primary,
        }
    }

    /// pgpool-II's scripts promote when the lost server was the primary, or when none was.
    fn may_promote(&self) -> bool {
        self.kind == Kind::Failover && self.old_primary.is_none_or(|old| old == self.subject)
    }

    /// Why it would do harm to run it, now that `event` has happened.
    fn objection(&self, event: &Event) -> Option<&'static str> {
        if self.may_promote() {
            return event.primary.map(|_| "there is a primary again");
        }
        let is_leader_gone = match event.change {
            Change::Lost(server) => self.new_main == Some(server),
            Change::Promoted(_) => true,
            Change::Returned(_) => false,
        };
        (self.kind == Kind::FollowPrimary && is_leader_gone)
            .then_some("the new primary is lost or replaced")
    }
}

pub(super) struct Agenda {
    servers: usize,
    /// Those for which there is a command.
    kinds: Vec<Kind>,
    waiting: VecDeque<Job>,
    /// Some server may be a primary, so nothing that promotes can begin, nor what comes after it.
    pub(super) holds_promotions: bool,
}

impl Agenda {
    pub(super) fn new(servers: usize, kinds: Vec<Kind>) -> Self {
        Self { servers, kinds, waiting: VecDeque::new(), holds_promotions: false }
    }

    /// `origins` has, for each server in the new list, its place in the old. Gives the jobs that have
    /// lost their command, or a server that they name.
    pub(super) fn reconfigure(&mut self, kinds: Vec<Kind>, origins: &[Option<usize>]) -> Vec<Job> {
        let moved = |server: usize| origins.iter().position(|&origin| origin == Some(server));
        let renumbered = |job: &Job| {
            let kept = |node: Option<usize>| node.map_or(Some(None), |it| moved(it).map(Some));
            // Without its old primary, the loss of a standby would read as a call to promote.
            let (subject, old_primary) = (moved(job.subject)?, kept(job.old_primary)?);
            let (new_main, old_main) = (kept(job.new_main)?, job.old_main.and_then(moved));
            kinds.contains(&job.kind).then_some(Job {
                subject,
                new_main,
                old_main,
                old_primary,
                ..*job
            })
        };
        let mut skipped = Vec::new();
        self.waiting.retain_mut(|job| {
            let kept = renumbered(job).map(|new| *job = new).is_some();
            skipped.extend((!kept).then_some(*job));
            kept
        });
        (self.servers, self.kinds) = (origins.len(), kinds);
        skipped
    }

    pub(super) fn has_next(&self) -> bool {
        self.waiting.front().is_some_and(|job| !(self.holds_promotions && job.may_promote()))
    }

    /// Gives the jobs that will now never be run, each with the reason.
    pub(super) fn hear(&mut self, event: Event) -> Vec<(Job, &'static str)> {
        let mut skipped = Vec::new();
        let mut is_still_due = |job: &Job| {
            job.objection(&event).inspect(|reason| skipped.push((*job, *reason))).is_none()
        };
        self.waiting.retain(&mut is_still_due);
        for job in self.jobs_for(&event) {
            if self.kinds.contains(&job.kind) && (!job.may_promote() || is_still_due(&job)) {
                self.waiting.push_back(job);
            }
        }
        for job in self.waiting.iter_mut().filter(|job| job.may_promote()) {
            job.new_main = event.standbys.first().copied();
        }
        while self.waiting.len() > MAX_WAITING {
            let oldest = self.waiting.iter().position(|job| !job.may_promote()).unwrap_or(0);
            skipped.extend(self.waiting.remove(oldest).map(|job| (job, "too many are waiting")));
        }
        skipped
    }

    pub(super) fn next(&mut self) -> Option<Job> {
        if self.has_next() { self.waiting.pop_front() } else { None }
    }

    /// To pgpool-II, the main node is the first in the list that is up, whatever its role.
    fn jobs_for(&self, event: &Event) -> Vec<Job> {
        let old_primary = event.old_primary;
        let old_main = event.were_up.first().copied();
        let new_main = event.standbys.iter().copied().chain(event.primary).min();
        let job = |kind, subject| Job { kind, subject, new_main, old_main, old_primary };
        match event.change {
            Change::Lost(server) => vec![job(Kind::Failover, server)],
            Change::Returned(server) => vec![job(Kind::Failback, server)],
            // Whoever replaces a primary that is up also decides who follows.
            Change::Promoted(_) if old_primary.is_some_and(|old| event.were_up.contains(&old)) => {
                Vec::new()
            }
            Change::Promoted(primary) => {
                let mut others: Vec<_> = (0..self.servers).filter(|&id| id != primary).collect();
                // A command for a server that is down may take until its timeout.
                others.sort_by_key(|server| !event.standbys.contains(server));
                let (new_main, old_main) =
                    (Some(primary), old_main.into_iter().chain(old_primary).min());
                let follow =
                    |server| Job { new_main, old_main, ..job(Kind::FollowPrimary, server) };
                others.into_iter().map(follow).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Change::{Lost, Promoted, Returned};
    use super::*;

    fn agenda() -> Agenda {
        Agenda::new(3, Kind::VARIANTS.to_vec())
    }

    fn event(
        change: Change,
        (old_primary, were_up): (usize, &[usize]),
        (primary, standbys): (Option<usize>, &[usize]),
    ) -> Event {
        let (were_up, standbys) = (were_up.to_vec(), standbys.to_vec());
        Event { change, old_primary: Some(old_primary), were_up, primary, standbys }
    }

    /// Each job as its kind, then `%d`, `%m`, `%M` and `%P`.
    fn due(agenda: &mut Agenda) -> Vec<String> {
        let show = |job: Job| {
            let nodes = [Node::Subject, Node::NewMain, Node::OldMain, Node::OldPrimary];
            let ids = nodes.map(|node| job.node(node).map_or("-".into(), |id| id.to_string()));
            format!("{} {}", job.kind.name(), ids.concat())
        };
        std::iter::from_fn(|| agenda.next()).map(show).collect()
    }

    fn primary_is_lost() -> Event {
        event(Lost(0), (0, &[0, 1, 2]), (None, &[2, 1]))
    }

    #[test]
    fn the_furthest_standby_is_promoted_and_those_that_answer_follow_first() {
        let mut agenda = agenda();
        agenda.hear(primary_is_lost());
        assert_eq!(due(&mut agenda), ["failover 0200"]);
        agenda.hear(event(Promoted(2), (0, &[1, 2]), (Some(2), &[1])));
        agenda.hear(event(Returned(0), (2, &[1, 2]), (Some(2), &[1, 0])));
        assert_eq!(
            due(&mut agenda),
            ["follow_primary 1200", "follow_primary 0200", "failback 0012"]
        );
    }

    #[test]
    fn a_waiting_promotion_is_dropped_once_there_is_a_primary() {
        for (change, primary) in [(Returned(0), 0), (Promoted(1), 1)] {
            let mut agenda = agenda();
            agenda.hear(primary_is_lost());
            assert_eq!(agenda.hear(event(change, (0, &[1, 2]), (Some(primary), &[2]))).len(), 1);
            assert!(due(&mut agenda).iter().all(|job| !job.starts_with("failover")));
        }
    }

    #[test]
    fn a_promotion_waits_while_a_server_may_be_a_primary() {
        let mut agenda = agenda();
        agenda.hear(primary_is_lost());
        agenda.holds_promotions = true;
        assert!(due(&mut agenda).is_empty());
        agenda.holds_promotions = false;
        assert_eq!(due(&mut agenda), ["failover 0200"]);
    }

    #[test]
    fn a_standby_lost_after_the_primary_is_no_candidate_and_calls_for_no_second_promotion() {
        let mut agenda = agenda();
        agenda.hear(primary_is_lost());
        agenda.hear(event(Lost(2), (0, &[1, 2]), (None, &[1])));
        assert_eq!(due(&mut agenda), ["failover 0100", "failover 2110"]);
    }

    #[test]
    fn nobody_is_told_to_follow_a_lost_primary_or_in_place_of_one_that_is_up() {
        let mut agenda = agenda();
        agenda.hear(event(Promoted(1), (0, &[0, 1, 2]), (Some(1), &[2])));
        assert!(due(&mut agenda).is_empty());
        agenda.hear(event(Promoted(2), (1, &[0, 2]), (Some(2), &[0])));
        assert_eq!(agenda.hear(event(Lost(2), (2, &[0, 2]), (None, &[0]))).len(), 2);
        assert_eq!(due(&mut agenda), ["failover 2002"]);
    }

    #[test]
    fn a_waiting_job_follows_its_servers_through_a_reload_or_is_dropped_with_one() {
        let mut agenda = agenda();
        agenda.hear(primary_is_lost());
        agenda.hear(event(Lost(1), (0, &[1, 2]), (None, &[2])));
        let skipped = agenda.reconfigure(Kind::VARIANTS.to_vec(), &[Some(2), None, Some(0)]);
        assert_eq!((skipped.len(), due(&mut agenda)), (1, vec!["failover 2022".to_owned()]));
    }

    #[test]
    fn a_flapping_standby_fills_no_memory_and_pushes_out_no_promotion() {
        let mut agenda = agenda();
        agenda.hear(primary_is_lost());
        for _ in 0..MAX_WAITING {
            agenda.hear(event(Lost(1), (0, &[1, 2]), (None, &[2])));
            agenda.hear(event(Returned(1), (0, &[2]), (None, &[2, 1])));
        }
        let due = due(&mut agenda);
        assert_eq!((due.len(), due[0].as_str()), (MAX_WAITING, "failover 0200"));
    }
}
