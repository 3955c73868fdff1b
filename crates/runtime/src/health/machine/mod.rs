//! One server's health, whatever its protocol. Results and the time go in; it reads no clock.

#[cfg(test)]
mod tests;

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

    /// A result of its own counts as having come after those of the `summary`, if that says down, and
    /// otherwise stands.
    pub(super) fn adopt(&mut self, summary: Summary, eject: Option<&Eject>, now: Instant) {
        match (self.checked, summary.checked) {
            _ if self.schedule.is_none() => {}
            (State::Unchecked, State::Up | State::Draining | State::Down) => {
                self.checked = summary.checked;
            }
            (own @ (State::Up | State::Draining), State::Down) => {
                (self.checked, self.contradictions) = (State::Down, 0);
                self.note_check(if own == State::Up { Verdict::Pass } else { Verdict::Drain }, now);
            }
            _ => {}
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
