//! This thread's timers, behind one timerfd, so that waiting for events needs no timeout or clock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::task::Waker;
use std::time::{Duration, Instant};

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::waker::Sleeper;

/// Timers that fall due within this of each other share a wake-up.
const RESOLUTION: Duration = Duration::from_millis(1);

pub(super) struct Alarm {
    timerfd: OwnedFd,
    /// It is moved only to an earlier time. Ringing for a timer that has gone costs less.
    set_for: Option<Instant>,
}

struct Timers {
    alarm: Option<Alarm>,
    pending: BTreeMap<(Instant, u64), Sleeper>,
    next_serial: u64,
}

thread_local! {
    static TIMERS: RefCell<Timers> =
        const { RefCell::new(Timers { alarm: None, pending: BTreeMap::new(), next_serial: 0 }) };
    /// Lets a timer tell whether it has fired without a search.
    static FIRED_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Alarm {
    pub(super) fn new(epoll: &OwnedFd, token: u64) -> io::Result<Self> {
        let timerfd = timerfd_create(
            TimerfdClockId::Monotonic,
            TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK,
        )?;
        epoll::add(epoll, &timerfd, EventData::new_u64(token), EventFlags::IN | EventFlags::ET)?;
        Ok(Self { timerfd, set_for: None })
    }

    fn ring_by(&mut self, at: Instant, now: Instant) {
        if self.set_for.is_some_and(|set_for| set_for <= at + RESOLUTION) {
            return;
        }
        let delay = at.saturating_duration_since(now).max(RESOLUTION);
        let it_value =
            Timespec::try_from(delay).unwrap_or(Timespec { tv_sec: i32::MAX.into(), tv_nsec: 0 });
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.timerfd, TimerfdTimerFlags::empty(), &once)
            .expect("the time and the timerfd are valid");
        self.set_for = Some(now + delay);
    }
}

pub(super) fn enter(alarm: Alarm) {
    TIMERS.with_borrow_mut(|timers| timers.alarm = Some(alarm));
}

pub(super) fn leave() {
    TIMERS.with_borrow_mut(|timers| timers.alarm = None);
}

#[cold]
pub(super) fn fire(now: Instant, foreign: &mut Vec<Waker>) {
    FIRED_UNTIL.set(Some(now));
    TIMERS.with_borrow_mut(|Timers { alarm, pending, .. }| {
        while let Some(due) = pending.first_entry().filter(|first| first.key().0 <= now) {
            due.remove().wake(foreign);
        }
        let Some(alarm) = alarm else { return };
        alarm.set_for = None;
        if let Some((&(next, _), _)) = pending.first_key_value() {
            alarm.ring_by(next, now);
        }
    });
}

/// Wakes a task once, unless it is dropped first.
#[derive(Debug)]
pub(crate) struct Timer {
    at: Instant,
    serial: u64,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Timer {
    /// `None` if `at` has passed.
    pub(crate) fn new(at: Instant, waker: &Waker) -> Option<Self> {
        let now = Instant::now();
        (now < at).then(|| {
            TIMERS.with_borrow_mut(|Timers { alarm, pending, next_serial }| {
                alarm.as_mut().expect("timers are set only on a worker").ring_by(at, now);
                *next_serial += 1;
                pending.insert((at, *next_serial), Sleeper::new(waker));
                Self { at, serial: *next_serial, stays_on_its_thread: PhantomData }
            })
        })
    }

    /// Whether it is still going to fire, and no later than `at`.
    #[inline]
    pub(crate) fn fires_by(&self, at: Instant) -> bool {
        self.at <= at && FIRED_UNTIL.get() < Some(self.at)
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        drop(TIMERS.try_with(|timers| timers.borrow_mut().pending.remove(&(self.at, self.serial))));
    }
}
