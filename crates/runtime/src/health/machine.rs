//! One server's health, whatever its protocol. Results and the time go in; it reads no clock.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use stillwell_config::health::{Eject, Schedule};
use strum::{IntoStaticStr, VariantArray};

use crate::operations::Seconds;

/// What one check has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Pass,
    /// The server works, and asks for no new clients.
    Drain,
    Fail,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, Serialize, Deserialize,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Unchecked,
    Up,
    Draining,
    Down,
    /// Its checks, if any, pass, but its traffic has failed.
    Ejected,
}

/// What one process tells the next of a server.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Summary {
    checked: State,
    /// What is left of its ejection.
    ejected_for: Option<Seconds>,
}

#[derive(Debug)]
pub(super) struct Machine {
    /// `None` for a server without checks.
    schedule: Option<Schedule>,
    /// What the checks alone say.
    checked: State,
    /// Results in a row that contradict `checked`.
    contradictions: u32,
    ejected_until: Option<Instant>,
    /// The length of the last ejection, and when it was due to end.
    last_ejection: Option<(Duration, Instant)>,
}

impl Machine {
    pub(super) fn new(schedule: Option<Schedule>) -> Self {
        let checked = if schedule.is_some() { State::Unchecked } else { State::Up };
        Self { schedule, checked, contradictions: 0, ejected_until: None, last_ejection: None }
    }

    pub(super) fn state(&self) -> State {
        if self.ejected_until.is_some() { State::Ejected } else { self.checked }
    }

    /// What checks have found holds under other checks. A server that gets its first stays in
    /// service meanwhile, but here too the first result decides.
    pub(super) fn reschedule(&mut self, schedule: Option<Schedule>) {
        match (std::mem::replace(&mut self.schedule, schedule), schedule) {
            (_, None) => (self.checked, self.contradictions) = (State::Up, 0),
            (None, Some(Schedule { fall, .. })) => self.contradictions = fall.saturating_sub(1),
            (Some(_), Some(_)) => {}
        }
    }

    /// It knows nothing again.
    pub(super) fn reset(&mut self) {
        *self = Self::new(self.schedule);
    }

    pub(super) fn summary(&self, now: Instant) -> Summary {
        let ejected_for = self.ejected_until.map(|it| Seconds(it.saturating_duration_since(now)));
        Summary { checked: self.checked, ejected_for }
    }

    /// A result of its own comes first.
    pub(super) fn adopt(&mut self, summary: Summary, eject: Option<&Eject>, now: Instant) {
        if self.checked == State::Unchecked && summary.checked != State::Ejected {
            self.checked = summary.checked;
        }
        if let Some((Seconds(left), eject)) = summary.ejected_for.zip(eject)
            && self.checked != State::Down
        {
            let until = now + left.min(eject.longest());
            (self.ejected_until, self.last_ejection) = (Some(until), Some((eject.duration, until)));
        }
    }

    /// The first result decides at once. So does one that starts or ends draining.
    pub(super) fn note_check(&mut self, verdict: Verdict, now: Instant) {
        let Some(Schedule { rise, fall, .. }) = self.schedule else { return };
        let (found, needed) = match (verdict, self.checked) {
            (Verdict::Fail, State::Up | State::Draining) => (State::Down, fall),
            (Verdict::Fail, _) => (State::Down, 1),
            (Verdict::Pass, State::Down) => (State::Up, rise),
            (Verdict::Pass, _) => (State::Up, 1),
            (Verdict::Drain, State::Down) => (State::Draining, rise),
            (Verdict::Drain, _) => (State::Draining, 1),
        };
        self.contradictions += 1;
        if self.contradictions >= needed {
            (self.checked, self.contradictions) = (found, 0);
        }
        // A server that goes down comes back by its checks alone: it has likely been restarted.
        let has_served_time = self.ejected_until.is_some_and(|until| until <= now);
        if self.checked == State::Down || has_served_time && verdict != Verdict::Fail {
            self.readmit();
        }
    }

    /// From the start of one check to the start of the next. `None` until there is a result.
    pub(super) fn interval(&self) -> Option<Duration> {
        let schedule = self.schedule?;
        let special = match self.checked {
            _ if self.contradictions > 0 => schedule.changing_interval,
            State::Unchecked => return None,
            State::Down => schedule.down_interval,
            _ => None,
        };
        Some(special.unwrap_or(schedule.interval))
    }

    /// Tells for how long: twice as long as the last time, unless that is long past.
    pub(super) fn eject(&mut self, eject: &Eject, now: Instant) -> Duration {
        let length = match self.last_ejection {
            Some((length, end)) if now < end + eject.longest() => (length * 2).min(eject.longest()),
            _ => eject.duration,
        };
        self.ejected_until = Some(now + length);
        self.last_ejection = Some((length, now + length));
        length
    }

    /// Time alone ends the ejection of a server that has no checks.
    pub(super) fn note_time(&mut self, now: Instant) {
        if self.schedule.is_none() && self.ejected_until.is_some_and(|until| until <= now) {
            self.readmit();
        }
    }

    pub(super) fn readmit(&mut self) {
        self.ejected_until = None;
    }
}

#[cfg(test)]
mod tests {
    use super::State::{Down, Draining, Ejected, Unchecked, Up};
    use super::Verdict::{Drain, Fail, Pass};
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn checked() -> Machine {
        Machine::new(Some(Schedule::default()))
    }

    fn states<const N: usize>(machine: &mut Machine, verdicts: [Verdict; N]) -> [State; N] {
        verdicts.map(|verdict| {
            machine.note_check(verdict, Instant::now());
            machine.state()
        })
    }

    #[test]
    fn the_first_result_decides_at_once() {
        assert_eq!((checked().state(), Machine::new(None).state()), (Unchecked, Up));
        let first = |verdict| states(&mut checked(), [verdict])[0];
        assert_eq!([Pass, Drain, Fail].map(first), [Up, Draining, Down]);
    }

    #[test]
    fn only_results_in_a_row_count() {
        let machine = &mut checked();
        assert_eq!(states(machine, [Pass, Fail, Fail, Pass, Fail, Fail]), [Up; 6]);
        assert_eq!(states(machine, [Fail, Pass, Fail, Pass]), [Down; 4]);
        assert_eq!(states(machine, [Pass, Fail, Fail, Fail]), [Up, Up, Up, Down]);
    }

    #[test]
    fn draining_starts_and_ends_at_once_but_is_no_short_cut_from_down() {
        let machine = &mut checked();
        assert_eq!(states(machine, [Pass, Drain, Pass, Drain]), [Up, Draining, Up, Draining]);
        assert_eq!(states(machine, [Fail, Fail, Fail]), [Draining, Draining, Down]);
        assert_eq!(states(machine, [Drain, Drain]), [Down, Draining]);
    }

    #[test]
    fn the_interval_follows_the_state() {
        let (changing_interval, down_interval) = (Some(SECOND), Some(9 * SECOND));
        let schedule = Schedule { changing_interval, down_interval, ..Schedule::default() };
        let mut machine = Machine::new(Some(schedule));
        let intervals = [Pass, Fail, Fail, Fail, Fail, Pass, Pass].map(|verdict| {
            machine.note_check(verdict, Instant::now());
            machine.interval().unwrap().as_secs()
        });
        assert_eq!(intervals, [2, 1, 1, 9, 9, 1, 2]);
    }

    #[test]
    fn ejections_double_up_to_a_limit_and_are_forgotten() {
        let (mut machine, mut now) = (Machine::new(None), Instant::now());
        let lengths = [0, 0, 0, 0, 99, 100].map(|rest| {
            now += rest * SECOND;
            let length = machine.eject(&Eject::default(), now);
            machine.note_time(now + length - SECOND);
            assert_eq!(machine.state(), Ejected);
            now += length;
            machine.note_time(now);
            assert_eq!(machine.state(), Up);
            length.as_secs()
        });
        assert_eq!(lengths, [10, 20, 40, 80, 100, 10]);
    }

    #[test]
    fn a_checked_server_returns_with_the_first_pass_after_its_time() {
        let (mut machine, start) = (checked(), Instant::now());
        machine.note_check(Pass, start);
        let end = start + machine.eject(&Eject::default(), start);
        machine.note_check(Pass, end - SECOND);
        machine.note_time(end);
        machine.note_check(Fail, end);
        assert_eq!(machine.state(), Ejected);
        machine.note_check(Pass, end);
        assert_eq!(machine.state(), Up);
    }

    #[test]
    fn a_verdict_outlasts_other_checks_but_not_their_removal() {
        let machine = &mut Machine::new(None);
        machine.reschedule(Some(Schedule::default()));
        assert_eq!((machine.state(), states(machine, [Fail])), (Up, [Down]));
        machine.reschedule(Some(Schedule { rise: 3, ..Schedule::default() }));
        assert_eq!(states(machine, [Pass, Pass]), [Down, Down]);
        machine.reschedule(None);
        assert_eq!(machine.state(), Up);
    }

    #[test]
    fn a_successor_believes_what_it_has_not_found_out_itself() {
        let (mut old, now, eject) = (checked(), Instant::now(), Eject::default());
        old.note_check(Fail, now);
        let (mut ignorant, mut informed) = (checked(), checked());
        informed.note_check(Pass, now);
        for machine in [&mut ignorant, &mut informed] {
            machine.adopt(old.summary(now), None, now);
        }
        assert_eq!((states(&mut ignorant, [Pass, Pass]), informed.state()), ([Down, Up], Up));

        let (mut old, mut new) = (Machine::new(None), Machine::new(None));
        let end = now + old.eject(&eject, now);
        new.adopt(old.summary(now + SECOND), Some(&eject), now + SECOND);
        let states = [end - SECOND, end].map(|now| {
            new.note_time(now);
            new.state()
        });
        assert_eq!(states, [Ejected, Up]);
    }

    #[test]
    fn going_down_ends_an_ejection() {
        let mut machine = checked();
        machine.note_check(Pass, Instant::now());
        machine.eject(&Eject::default(), Instant::now());
        let seen = states(&mut machine, [Fail, Fail, Fail, Pass, Pass]);
        assert_eq!(seen, [Ejected, Ejected, Down, Down, Up]);
    }
}
