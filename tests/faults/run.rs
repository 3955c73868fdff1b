//! What all parts of one run share, and its report.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use strum::{EnumIter, IntoEnumIterator};

use crate::invariants::Invariant;
use crate::ledger::Ledger;

pub(crate) const TICK: Duration = Duration::from_millis(50);
const RECENT: usize = 40;

/// A run goes on until it has seen [`Event::least`] of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub(crate) enum Event {
    Http1Answered,
    Http2Answered,
    TcpAnswered,
    WriteAcknowledged,
    ReadAnswered,
    StandbyRead,
    ClientCutSending,
    ClientCutReceiving,
    ServerCutSending,
    ServerCutReceiving,
    ClientDropped,
    ClientFrozen,
    QueryCancelled,
    QueryDeserted,
    OriginKilled,
    OriginFrozen,
    OriginSlowed,
    OriginReset,
    OriginMute,
    ConnectionSilenced,
    PrimaryKilled,
    StandbyKilled,
    PostgresFrozen,
    PostgresSlowed,
    PostgresReset,
    ProcessTerminated,
    FailoverAfterCrash,
    FailoverAfterSilence,
    Switchover,
    Reloaded,
    Paused,
    Reconnected,
    ClientsKilled,
}

impl Event {
    fn least(self) -> u64 {
        match self {
            Self::Http1Answered | Self::Http2Answered => 200,
            Self::TcpAnswered | Self::WriteAcknowledged | Self::ReadAnswered => 100,
            _ => 1,
        }
    }
}

pub(crate) struct Run {
    pub(crate) duration: Duration,
    pub(crate) posts: Ledger,
    pub(crate) writes: Ledger,
    seed: u64,
    chance: Mutex<Rng>,
    began: Instant,
    ticks: AtomicU32,
    longest_request: AtomicU32,
    is_over: AtomicBool,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    events: BTreeMap<Event, u64>,
    schedule: VecDeque<String>,
    /// The first few of each kind.
    breaches: BTreeMap<Invariant, Vec<String>>,
}

pub(crate) struct Report<'a>(&'a Run);

impl Run {
    pub(crate) fn new(seed: u64, duration: Duration) -> Arc<Self> {
        Arc::new(Self {
            duration,
            posts: Ledger::new("POST"),
            writes: Ledger::new("write"),
            seed,
            chance: Rng::with_seed(seed).into(),
            began: Instant::now(),
            ticks: 0.into(),
            longest_request: 0.into(),
            is_over: false.into(),
            notes: Mutex::default(),
        })
    }

    /// For one of the parts that are made in a fixed order.
    pub(crate) fn fork_chance(&self) -> Rng {
        self.chance.lock().unwrap().fork()
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Moves [`Self::clock`].
    pub(crate) async fn keep_time(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TICK).await;
            self.ticks.fetch_add(1, Relaxed);
        }
    }

    /// Time that leaves out what a busy machine has taken from the harness.
    pub(crate) fn clock(&self) -> Duration {
        TICK * self.ticks.load(Relaxed)
    }

    pub(crate) fn note_request_time(&self, time: Duration) {
        self.longest_request.fetch_max(time.as_millis() as u32, Relaxed);
    }

    pub(crate) fn count(&self, event: Event) {
        *self.notes.lock().unwrap().events.entry(event).or_default() += 1;
    }

    pub(crate) fn seen(&self, event: Event) -> u64 {
        self.notes.lock().unwrap().events.get(&event).copied().unwrap_or(0)
    }

    pub(crate) fn missing(&self) -> Vec<Event> {
        Event::iter().filter(|&event| self.seen(event) < event.least()).collect()
    }

    /// Adds a line to the schedule, which ends at the first breach.
    pub(crate) fn log(&self, what: impl Display) {
        let notes = &mut *self.notes.lock().unwrap();
        if notes.breaches.is_empty() {
            notes.schedule.push_back(format!("{:8.2?} {what}", self.elapsed()));
            notes.schedule.drain(..notes.schedule.len().saturating_sub(RECENT));
        }
    }

    pub(crate) fn breach(&self, invariant: Invariant, what: impl Display) {
        let notes = &mut *self.notes.lock().unwrap();
        let breaches = notes.breaches.entry(invariant).or_default();
        if breaches.len() < 4 {
            breaches.push(format!("{:8.2?} {what:.600}", self.elapsed(), what = what.to_string()));
        }
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.notes.lock().unwrap().breaches.is_empty()
    }

    /// Clients and faults stop after what they are doing.
    pub(crate) fn end(&self) {
        self.is_over.store(true, Relaxed);
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    pub(crate) fn report_on_drop(&self) -> Report<'_> {
        Report(self)
    }
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        let (run, notes) = (self.0, self.0.notes.lock().unwrap());
        let events: Vec<_> =
            notes.events.iter().map(|(event, count)| format!("{event:?} {count}")).collect();
        eprintln!("seed {}, {:.0?}: {}", run.seed, run.elapsed(), events.join(", "));
        eprintln!("the longest request took {} ms", run.longest_request.load(Relaxed));
        if thread::panicking() {
            eprintln!("--- the schedule, up to the first failure ---");
            notes.schedule.iter().for_each(|line| eprintln!("{line}"));
            for (invariant, breaches) in &notes.breaches {
                eprintln!("BROKEN: {invariant}\n{}", breaches.join("\n"));
            }
            eprintln!("to try it again: STILLWELL_SEEDS={}..{}", run.seed, run.seed + 1);
        }
    }
}

/// Below `2^bits`, with each order of magnitude as likely as the next.
pub(crate) fn any_size(chance: &mut Rng, bits: u32) -> usize {
    let bits = chance.u32(..=bits);
    chance.usize(..1 << bits)
}

pub(crate) fn milliseconds(chance: &mut Rng, most: u64) -> Duration {
    Duration::from_millis(chance.u64(..=most))
}
