//! A client as operators see it, from its startup packet to its end: its card, and its figures.
//!
//! A request writes only to memory that its own client has. The figures reach their database's
//! sums when the client is listed, and when it leaves.

mod access_log;
mod figures;
mod orders;
mod word;

use std::array;
use std::cell::{Cell, OnceCell};
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Instant;

pub(crate) use figures::{Figure, Figures, Statistics};
pub(crate) use orders::{KILL_GRACE, gone_stale, killed, left_behind};
use stillwell_runtime::net::prefetch;
use stillwell_runtime::operations::{ClientRow, Seconds};
use stillwell_runtime::{Activity, Card, Note};
use strum::EnumCount;

use self::access_log::Ending;
use self::figures::Sums;
use self::word::Word;
use crate::lock;
use crate::login::Names;
use crate::settings::Reports;

pub(crate) struct Visit {
    card: Rc<Card>,
    record: Rc<Record>,
}

/// Every idle client has one, so it stays small.
#[repr(C)]
struct Record {
    tally: Tally,
    /// The part of the figures that `sums` has, once the client has been listed.
    posted: OnceCell<Box<Cell<Figures>>>,
    /// Once it has logged in to a database of a backend.
    sums: OnceCell<Sums>,
    database: Word,
    user: Word,
    backend: Cell<Option<Word>>,
    application: Cell<Option<Word>>,
    process: Cell<Option<NonZeroU32>>,
    ending: Cell<Option<Ending>>,
    /// Some reload has made rules that its login would not have met.
    has_lapsed: Cell<bool>,
}

/// What every request writes.
struct Tally {
    figures: [Cell<u64>; Figure::COUNT],
    held_since: Cell<Instant>,
}

impl Visit {
    pub(crate) fn begin(card: &Rc<Card>, names: &Names) -> Self {
        let record = Rc::new(Record {
            tally: Tally { figures: Default::default(), held_since: card.connected().into() },
            posted: OnceCell::new(),
            sums: OnceCell::new(),
            database: Word::new(&names.database),
            user: Word::new(&names.user),
            backend: Cell::default(),
            application: Cell::default(),
            process: Cell::default(),
            ending: Cell::default(),
            has_lapsed: Cell::default(),
        });
        card.set_note(Rc::clone(&record) as _);
        Self { card: Rc::clone(card), record }
    }

    /// As the client asked for it.
    pub(crate) fn database(&self) -> &str {
        &self.record.database
    }

    pub(crate) fn user(&self) -> &str {
        &self.record.user
    }

    pub(crate) fn note_backend(&self, name: &str) {
        self.record.backend.set(Some(Word::new(name.as_bytes())));
    }

    /// It has logged in, and has that `process` id for cancelling.
    pub(crate) fn note_welcome(&self, process: u32, reports: &Reports) {
        self.record.process.set(NonZeroU32::new(process));
        self.note_reports(reports);
        self.card.rest(Instant::now());
    }

    /// Tells whether its login has held through every reload, given whether it does through this.
    pub(crate) fn note_reload(&self, holds: bool) -> bool {
        self.record.has_lapsed.update(|has_lapsed| has_lapsed || !holds);
        !self.record.has_lapsed.get()
    }

    pub(crate) fn count_in(&self, statistics: &Statistics) {
        self.record.sums.get_or_init(|| statistics.of(self.database()));
    }

    #[cold]
    pub(crate) fn note_reports(&self, reports: &Reports) {
        let name = reports.get(b"application_name").filter(|name| !name.is_empty());
        self.record.application.set(name.map(Word::new));
    }

    /// For writes that come after a system call.
    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch(&self.record.tally);
    }

    #[inline]
    pub(crate) fn add(&self, figure: Figure, amount: usize) {
        self.record.tally.figures[figure as usize].update(|sum| sum.wrapping_add(amount as u64));
    }

    #[inline]
    pub(crate) fn hold(&self, connection: u64, since: Instant) {
        self.account(since);
        self.add(Figure::Leases, 1);
        self.record.tally.held_since.set(since);
        self.card.hold(connection, since);
    }

    #[inline]
    pub(crate) fn rest(&self, since: Instant) {
        self.account(since);
        self.card.rest(since);
    }

    /// It keeps its server connection. The clock is read only if `activity` is a change.
    #[inline]
    pub(crate) fn turn_to(&self, activity: Activity) {
        if self.card.activity() != activity {
            self.change(activity, true);
        }
    }

    /// The same for a client that has none.
    #[inline]
    pub(crate) fn stand_at(&self, activity: Activity) {
        if self.card.activity() != activity {
            self.change(activity, false);
        }
    }

    /// Whatever it was doing, it no longer has a server connection.
    #[cold]
    pub(crate) fn let_go(&self) {
        self.rest(Instant::now());
    }

    #[inline(never)]
    fn change(&self, activity: Activity, keeps_connection: bool) {
        let now = Instant::now();
        if keeps_connection {
            self.account(now)
        } else {
            self.rest(now)
        }
        self.card.begin(activity, now);
    }

    /// Its present activity ends at `now`.
    #[inline]
    fn account(&self, now: Instant) {
        let figure = match self.card.activity() {
            Activity::Active => Figure::ActiveTime,
            Activity::IdleInTransaction => Figure::IdleInTransactionTime,
            Activity::Waiting => Figure::WaitTime,
            _ => return,
        };
        self.add(figure, now.saturating_duration_since(self.card.since()).as_micros() as usize);
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.account(Instant::now());
        self.record.post(self.record.posted.get().map_or(&Cell::default(), |posted| posted));
        self.log();
    }
}

impl Record {
    fn figures(&self) -> Figures {
        Figures(array::from_fn(|index| self.tally.figures[index].get()))
    }

    fn post(&self, posted: &Cell<Figures>) {
        let figures = self.figures();
        let news = figures.since(posted.replace(figures));
        if let Some(sums) = self.sums.get().filter(|_| news != Figures::default()) {
            let mut sums = lock(sums);
            *sums = sums.plus(news);
        }
    }
}

fn read(cell: &Cell<Option<Word>>) -> Option<String> {
    let word = cell.take();
    let text = word.as_deref().map(str::to_owned);
    cell.set(word);
    text
}

impl Note for Record {
    fn fill(&self, row: &mut ClientRow) {
        self.post(self.posted.get_or_init(Box::default));
        row.held_for = row.connection.map(|_| Seconds(self.tally.held_since.get().elapsed()));
        row.backend = read(&self.backend);
        row.database = Some(self.database.to_string());
        row.user = Some(self.user.to_string());
        row.application = read(&self.application);
        row.process = self.process.get().map(u32::from);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_operators_see_of_an_idle_client_is_small() {
        let sizes = [size_of::<Card>(), size_of::<Record>()];
        assert!(sizes[0] <= 120 && sizes[1] <= 136, "{sizes:?}");
    }
}
