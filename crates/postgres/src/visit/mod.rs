//! A client as operators see it, from its startup packet to its end: its card, and its figures.
//!
//! A request writes only to memory that its own client has. The figures reach their database's
//! sums when the client is listed, and when it leaves.

mod access_log;
mod figures;
mod orders;

use std::array;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Instant;

pub(crate) use figures::{Figure, Figures, Statistics};
pub(crate) use orders::{KILL_GRACE, killed};
use stillwell_runtime::net::prefetch;
use stillwell_runtime::operations::{ClientRow, Seconds};
use stillwell_runtime::{Activity, Card, Note};
use strum::EnumCount;

use self::access_log::Ending;
use self::figures::Sums;
use crate::lock;
use crate::login::Names;
use crate::settings::Reports;

pub(crate) struct Visit {
    card: Rc<Card>,
    record: Rc<Record>,
}

#[repr(C)]
struct Record {
    tally: Tally,
    /// The part of the figures that `sums` has.
    posted: Cell<Figures>,
    /// Once it has logged in to a database of a backend.
    sums: OnceCell<Sums>,
    database: Box<str>,
    user: Box<str>,
    backend: RefCell<Option<Box<str>>>,
    /// They hold its `application_name`.
    reports: RefCell<Option<Reports>>,
    process: Cell<Option<u32>>,
    ending: Cell<Option<Ending>>,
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
            posted: Cell::default(),
            sums: OnceCell::new(),
            database: String::from_utf8_lossy(&names.database).into(),
            user: String::from_utf8_lossy(&names.user).into(),
            backend: RefCell::default(),
            reports: RefCell::default(),
            process: Cell::default(),
            ending: Cell::default(),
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
        self.record.backend.replace(Some(name.into()));
    }

    /// It has logged in, and has that `process` id for cancelling.
    pub(crate) fn note_welcome(&self, process: u32, reports: &Reports) {
        self.record.process.set(Some(process));
        self.note_reports(reports);
        self.card.rest(Instant::now());
    }

    pub(crate) fn count_in(&self, statistics: &Statistics) {
        self.record.sums.get_or_init(|| statistics.of(self.database()));
    }

    #[cold]
    pub(crate) fn note_reports(&self, reports: &Reports) {
        self.record.reports.replace(Some(reports.clone()));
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
        self.record.post();
        self.log();
    }
}

impl Record {
    fn figures(&self) -> Figures {
        Figures(array::from_fn(|index| self.tally.figures[index].get()))
    }

    fn post(&self) {
        let figures = self.figures();
        let news = figures.since(self.posted.replace(figures));
        if let Some(sums) = self.sums.get().filter(|_| news != Figures::default()) {
            let mut sums = lock(sums);
            *sums = sums.plus(news);
        }
    }

    fn application(&self) -> Option<String> {
        let reports = self.reports.borrow();
        let name = reports.as_ref()?.get(b"application_name").filter(|name| !name.is_empty())?;
        Some(String::from_utf8_lossy(name).into_owned())
    }
}

impl Note for Record {
    fn fill(&self, row: &mut ClientRow) {
        self.post();
        row.held_for = row.connection.map(|_| Seconds(self.tally.held_since.get().elapsed()));
        row.backend = self.backend.borrow().as_deref().map(str::to_owned);
        row.database = Some(self.database.to_string());
        row.user = Some(self.user.to_string());
        row.application = self.application();
        row.process = self.process.get();
    }
}
