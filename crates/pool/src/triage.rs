//! Whom a queue serves next when its clients give up.
//!
//! In an overloaded queue the oldest waiter is the one about to leave, so order of arrival spends
//! all the work on answers that nobody reads. Once that is seen to happen, the newest goes first.
//! The oldest is still served as a *trial*, against a stake that comes back unless it gives up.
//! Stakes are earned by serving, which bounds the waste, and patient clients cost nothing.

use std::time::{Duration, Instant};

use strum::{IntoStaticStr, VariantArray};

/// A client that leaves after a shorter wait would have left without it.
const NOTABLE_WAIT: Duration = Duration::from_millis(20);
/// So would one that has been served for this many times its wait.
const LONG_SERVICE: u32 = 3;
/// A turn earns one, so one in this many may be wasted.
const STAKE: u32 = 50;
/// What can be saved up. It is the few wasted turns that change nothing.
const MOST_CREDIT: u32 = 3 * STAKE;
/// Until this many have left the queue, the waste may be that of clients that crash when they are
/// served, and a turn earns [`HOPEFUL_WAGE`].
const CONVINCING_DEPARTURES: u32 = 20;
const HOPEFUL_WAGE: u32 = 10;
/// Those who come this long after a client last gave up are served in order, until another does.
const LULL: Duration = Duration::from_millis(100);
/// What was seen is kept for at least this long after a client last gave up.
const SHORTEST_MEMORY: Duration = Duration::from_secs(1);

/// What overload has a queue see and do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Overload {
    /// A client gave up while it was served, after a long wait.
    Wasted,
    /// The newest waiter was served before the oldest.
    PassedOver,
    /// The oldest was served, although it may be about to give up.
    Trial,
    /// A client that may have left was put behind all the others.
    SetAside,
    /// A client gave up while it was served, although it had not waited here.
    WastedUnqueued,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pick {
    InOrder,
    Trial,
    Newest,
}

/// How a waiter came to be served. Its queue is told with this what became of it. It is small
/// enough for the padding of what carries it.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    hundredths: u16,
    pick: Pick,
    is_marked: bool,
}

impl Turn {
    /// For a client that was not kept waiting, but whose fate is of interest. No queue hears of it.
    pub const UNQUEUED: Self = Self { hundredths: 0, pick: Pick::InOrder, is_marked: false };

    pub fn is_unqueued(self) -> bool {
        self.pick == Pick::InOrder && self.hundredths == 0
    }

    pub fn waited(self) -> Duration {
        Duration::from_millis(10 * u64::from(self.hundredths))
    }

    /// Whoever leads clients through two queues in a row marks the turns of one, to tell them apart.
    pub fn marked(self) -> Self {
        Self { is_marked: true, ..self }
    }

    pub fn is_marked(self) -> bool {
        self.is_marked
    }

    /// `None` if it was given as it would have been without overload.
    pub fn reason(self) -> Option<Overload> {
        match self.pick {
            Pick::InOrder => None,
            Pick::Trial => Some(Overload::Trial),
            Pick::Newest => Some(Overload::PassedOver),
        }
    }

    /// Whether its queue has to hear that it was not wasted.
    pub fn is_trial(self) -> bool {
        self.pick == Pick::Trial
    }

    /// Whether the wait is to blame if its client gives up after being served for that long.
    pub fn is_wasted_after(self, served_for: Duration) -> bool {
        self.pick != Pick::Newest && served_for <= self.waited() * LONG_SERVICE
    }
}

pub(crate) struct Triage {
    is_on: bool,
    credit: u32,
    /// Those who have left the queue in this run of departures, which may be older than the first
    /// wasted turn: a crowd that comes together leaves together, while that turn is still served.
    departures: u32,
    last_departure: Option<Instant>,
    /// How long the clients whose turns were wasted had held out.
    patience: Duration,
    /// How long the last of them had waited. A trial after no longer a wait proves nothing: its
    /// client may have given up too, and the news not have come yet.
    fatal_wait: Duration,
    /// When a client last gave up. `None` until a turn is wasted.
    last_loss: Option<Instant>,
}

impl Default for Triage {
    fn default() -> Self {
        let (is_on, departures, last_departure, patience, fatal_wait, last_loss) =
            Default::default();
        let credit = MOST_CREDIT;
        Self { is_on, credit, departures, last_departure, patience, fatal_wait, last_loss }
    }
}

impl Triage {
    pub(crate) fn is_on(&self, now: Instant) -> bool {
        self.is_on && !self.has_lapsed(now)
    }

    /// Whom to serve, of two waiters who came at those times.
    pub(crate) fn pick(&self, now: Instant, oldest: Instant, newest: Instant) -> Pick {
        let [longest, shortest] = [oldest, newest].map(|it| now.saturating_duration_since(it));
        let is_at_risk = (NOTABLE_WAIT..self.patience * 2).contains(&longest)
            && self.last_loss.is_some_and(|at| oldest <= at + LULL);
        match () {
            () if !self.is_on(now) || !is_at_risk || shortest * 4 >= longest * 3 => Pick::InOrder,
            () if self.credit >= STAKE => Pick::Trial,
            () => Pick::Newest,
        }
    }

    /// The waiter who came at `since` is served. `None` if its fate can teach nothing.
    pub(crate) fn grant(
        &mut self,
        now: Instant,
        pick: Pick,
        since: Instant,
        is_last: bool,
    ) -> Option<Turn> {
        self.forget_if_lapsed(now);
        if pick == Pick::Trial {
            self.credit = self.credit.saturating_sub(STAKE);
        }
        self.earn(if self.is_hopeful() { HOPEFUL_WAGE } else { 1 });
        self.is_on &= !is_last;
        let waited = now.saturating_duration_since(since);
        let hundredths = waited.as_millis().div_ceil(10).try_into().unwrap_or(u16::MAX);
        let turn = Turn { hundredths, pick, is_marked: false };
        (pick != Pick::InOrder || waited >= NOTABLE_WAIT).then_some(turn)
    }

    /// `turn` has ended, and was not wasted.
    pub(crate) fn note_unwasted(&mut self, turn: Turn) {
        if turn.is_trial() && (self.is_hopeful() || turn.waited() > self.fatal_wait) {
            self.earn(STAKE);
        }
    }

    /// See [`Turn::is_wasted_after`].
    pub(crate) fn note_wasted(&mut self, now: Instant, turn: Turn, served_for: Duration) {
        self.forget_if_lapsed(now);
        self.patience = (turn.waited() + served_for).max(self.patience * 7 / 8);
        (self.fatal_wait, self.last_loss) = (turn.waited(), Some(now));
        if !self.is_on && !turn.is_trial() {
            match self.credit.checked_sub(STAKE) {
                Some(left) => self.credit = left,
                None => {
                    self.departures = self.recent_departures(now);
                    (self.is_on, self.credit) = (true, STAKE);
                }
            }
        }
    }

    /// A waiter has left unserved.
    pub(crate) fn note_departure(&mut self, now: Instant) {
        self.departures = self.recent_departures(now).saturating_add(1);
        self.last_departure = Some(now);
        if !self.has_lapsed(now) {
            self.last_loss = Some(now);
        }
    }

    fn recent_departures(&self, now: Instant) -> u32 {
        if self.is_on(now) || self.remembers(now, self.last_departure) {
            self.departures
        } else {
            0
        }
    }

    fn earn(&mut self, credit: u32) {
        self.credit = MOST_CREDIT.min(self.credit + credit);
    }

    fn is_hopeful(&self) -> bool {
        self.is_on && self.departures < CONVINCING_DEPARTURES
    }

    fn forget_if_lapsed(&mut self, now: Instant) {
        if self.has_lapsed(now) {
            let Self { departures, last_departure, .. } = *self;
            *self = Self { departures, last_departure, ..Self::default() };
        }
    }

    fn has_lapsed(&self, now: Instant) -> bool {
        !self.remembers(now, self.last_loss)
    }

    fn remembers(&self, now: Instant, event: Option<Instant>) -> bool {
        event.is_some_and(|at| now < at + SHORTEST_MEMORY.max(self.patience * 2))
    }
}
