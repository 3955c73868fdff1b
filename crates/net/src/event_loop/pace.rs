//! Whether a worker lets events gather before it looks at them, and for how long.
//!
//! A worker that is partly busy is woken for nearly every event, which costs it and its waker more
//! than the event does. A short delay lets one wake-up serve several. It is taken only where tasks wait
//! much longer for their peers anyway, so that it adds little to any wait. While clients queue at a
//! limit, it must add as little to a lease.

use std::cell::Cell;
use std::mem;
use std::time::{Duration, Instant};

/// A delay is at most this part of the tasks' usual wait. An event meets half of it on average.
const SHARE_OF_WAIT: f32 = 1.0 / 3.0;
/// Beyond this, a delay serves only workers that share few processors, and takes a smaller part.
const BRIEF: Duration = Duration::from_micros(250);
const SHARE_OF_LONG_WAIT: f32 = 1.0 / 20.0;
/// A shorter delay costs more for its timer than it saves.
const SHORTEST: Duration = Duration::from_micros(100);
/// So does one in which fewer events are likely to come.
const FEWEST_EVENTS: f32 = 2.0;
/// The delay is judged anew after this many of it, or of a brief one.
const DELAYS_PER_PERIOD: u32 = 16;

thread_local! {
    static LEASES: Cell<Leases> = const { Cell::new(Leases::NONE) };
}

/// The leases that have ended in this period.
#[derive(Clone, Copy)]
struct Leases {
    count: f32,
    seconds: f32,
    /// A client has had to wait for one at a limit.
    are_scarce: bool,
}

impl Leases {
    const NONE: Self = Self { count: 0.0, seconds: 0.0, are_scarce: false };
}

/// Tells the calling worker of a lease that has ended, and whether its client had waited at a limit.
#[inline]
pub fn note_lease(length: Duration, was_scarce: bool) {
    let mut leases = LEASES.get();
    leases.count += 1.0;
    leases.seconds += length.as_secs_f32();
    leases.are_scarce |= was_scarce;
    LEASES.set(leases);
}

/// How long tasks have waited, each from one turn that ran it to the next.
pub(super) struct Waits {
    /// It can't overflow, however long nobody takes it.
    count: f32,
    /// The sum of their reciprocals. In a harmonic mean, a few hasty tasks outweigh many slow ones.
    haste: f32,
}

impl Waits {
    pub(super) const NONE: Self = Self { count: 0.0, haste: 0.0 };

    /// A task that runs again in the same turn has not waited for an event.
    #[inline]
    pub(super) fn note(&mut self, microseconds: u32) {
        if microseconds > 0 {
            self.count += 1.0;
            self.haste += 1.0 / microseconds as f32;
        }
    }
}

pub(super) struct Pace {
    judged: Instant,
    /// The last delay that a period has called for.
    last_advice: Duration,
    delay: Option<Duration>,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self { judged: now, last_advice: Duration::ZERO, delay: None }
    }

    /// For the end of the turn that began `now`. `take_waits` gives those since its last call.
    #[inline]
    pub(super) fn delay(
        &mut self,
        now: Instant,
        longest: Duration,
        take_waits: impl FnOnce() -> Waits,
    ) -> Option<Duration> {
        if longest.is_zero() {
            return None;
        }
        if now >= self.judged + DELAYS_PER_PERIOD * self.delay.unwrap_or_default().max(BRIEF) {
            let leases = LEASES.replace(Leases::NONE);
            let advice = judge(take_waits(), leases, now - self.judged, longest);
            // The first waits of a surge are its clients' idle times, so a long delay needs two periods.
            self.delay =
                advice.map(|it| it.min(mem::replace(&mut self.last_advice, it).max(BRIEF)));
            self.judged = now;
        }
        self.delay
    }
}

#[inline(never)]
fn judge(waits: Waits, leases: Leases, period: Duration, longest: Duration) -> Option<Duration> {
    let Waits { mut count, haste } = waits;
    let part = |share: f32| Duration::from_micros((share * count / haste) as u64);
    let mut delay = part(SHARE_OF_WAIT).min(BRIEF).max(part(SHARE_OF_LONG_WAIT)).min(longest);
    // A connection that clients queue for lies idle during a delay, however long they wait anyway. So
    // the delay must be short beside a lease, and is worth it only if it gathers the ends of several.
    if leases.are_scarce {
        count = leases.count;
        delay =
            delay.min(Duration::from_micros((SHARE_OF_WAIT * 1e6 * leases.seconds / count) as u64));
    }
    let events = count * delay.div_duration_f32(period);
    (delay >= SHORTEST && events >= FEWEST_EVENTS).then_some(delay)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONGEST: Duration = Duration::from_millis(2);
    const PERIOD: Duration = Duration::from_millis(4);

    /// So many of each length.
    fn all_of(waits: &[(u32, u32)]) -> Waits {
        let mut all = Waits::NONE;
        waits.iter().for_each(|&(count, length)| (0..count).for_each(|_| all.note(length)));
        all
    }

    /// In microseconds, after periods with such waits.
    fn delay_after(waits: &[(u32, u32)]) -> Option<u128> {
        judge(all_of(waits), Leases::NONE, PERIOD, LONGEST).map(|it| it.as_micros())
    }

    /// Likewise, when many clients share so many connections, and each holds one for so long.
    fn delay_with(connections: u32, hold: u32, is_limit: bool) -> Option<u128> {
        let (start, count) = (Instant::now(), connections * PERIOD.as_micros() as u32 / hold);
        (0..count).for_each(|_| note_lease(Duration::from_micros(hold.into()), is_limit));
        let waits = || all_of(&[(count, hold), (4 * count, 50_000)]);
        Pace::new(start).delay(start + PERIOD, LONGEST, waits).map(|it| it.as_micros())
    }

    #[test]
    fn a_queue_for_connections_shortens_the_delay_and_ends_it_if_they_are_few() {
        assert_eq!(delay_with(32, 500, true), Some(166));
        assert_eq!(delay_with(32, 250, true), None);
        assert_eq!(delay_with(4, 500, true), None);
        assert_eq!(delay_with(4, 500, false), Some(250));
    }

    #[test]
    fn many_tasks_that_wait_long_are_delayed_by_a_part_of_that_up_to_the_limit() {
        assert_eq!(delay_after(&[(128, 512)]), Some(170));
        assert_eq!(delay_after(&[(128, 4096)]), Some(250));
        assert_eq!(delay_after(&[(128, 16_384)]), Some(819));
        assert_eq!(delay_after(&[(128, 50_000)]), Some(2000));
    }

    #[test]
    fn clients_that_answer_at_once_are_not_delayed_however_slow_their_server() {
        assert_eq!(delay_after(&[(100, 50), (100, 20_000)]), None);
    }

    #[test]
    fn one_hasty_task_ends_the_delay_for_all() {
        assert_eq!(delay_after(&[(100, 5000), (60, 100)]), None);
    }

    #[test]
    fn events_that_are_too_few_to_gather_are_not_delayed() {
        assert_eq!([delay_after(&[(30, 4096)]), delay_after(&[])], [None, None]);
    }

    #[test]
    fn a_surge_of_clients_that_were_idle_gets_a_long_delay_only_if_their_waits_stay_long() {
        let (start, slow) = (Instant::now(), || Waits { count: 1000.0, haste: 0.001 });
        let mut pace = Pace::new(start);
        assert_eq!(pace.delay(start + PERIOD, LONGEST, slow), Some(BRIEF));
        assert_eq!(pace.delay(start + PERIOD * 2, LONGEST, slow), Some(LONGEST));
    }

    #[test]
    fn a_delay_lasts_for_one_period_and_never_without_a_limit() {
        let (start, busy) = (Instant::now(), || Waits { count: 100.0, haste: 0.1 });
        let mut pace = Pace::new(start);
        assert_eq!(pace.delay(start + PERIOD, LONGEST, busy), Some(BRIEF));
        assert_eq!(pace.delay(start + PERIOD * 3 / 2, LONGEST, || Waits::NONE), Some(BRIEF));
        assert_eq!(pace.delay(start + PERIOD * 2, LONGEST, || Waits::NONE), None);
        assert_eq!(pace.delay(start + PERIOD * 3, Duration::ZERO, busy), None);
    }
}
