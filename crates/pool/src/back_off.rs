//! The pause after a failed dial.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_millis(20);
/// Short, because a client that arrives during a pause waits for it to end, and a server that is
/// back should be in use again within a second.
const LONGEST: Duration = Duration::from_secs(1);

/// After a failure, dials pause, and then go one at a time until one succeeds.
#[derive(Default)]
pub(crate) struct BackOff {
    pause: Duration,
    until: Option<Instant>,
}

impl BackOff {
    pub(crate) fn allows(&self, in_flight: u32, now: Instant) -> bool {
        self.until.is_none_or(|until| until <= now && in_flight == 0)
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.until.is_some()
    }

    /// Returns the end of the pause, if this failure starts one. Dials that fail together count once.
    pub(crate) fn fail(
        &mut self,
        now: Instant,
        grows: bool,
        random: &mut fastrand::Rng,
    ) -> Option<Instant> {
        if self.until.is_some_and(|until| now < until) {
            return None;
        }
        self.pause = if grows { (self.pause * 2).clamp(FIRST, LONGEST) } else { FIRST };
        self.until = Some(now + jittered(self.pause, random));
        self.until
    }
}

/// 80 to 100% of `span`.
fn jittered(span: Duration, random: &mut fastrand::Rng) -> Duration {
    span - (span / 5).mul_f64(random.f64())
}
