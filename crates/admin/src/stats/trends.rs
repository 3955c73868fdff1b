//! Rates, peaks and averages. They come from looking once a second, so traffic pays nothing for them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use stillwell_runtime::{Figure, Totals};

use super::survey::Proxy;

/// An average is over about so many requests.
const WINDOW: f64 = 1024.0;
const TIMES: [Figure; 4] =
    [Figure::QueueTime, Figure::ConnectTime, Figure::ResponseTime, Figure::TotalTime];

/// A proxy's name, and which of its rows it is.
pub(super) type Subject = (String, String);

#[derive(Clone, Copy, Default)]
pub(super) struct Trend {
    pub(super) sessions: Rate,
    pub(super) requests: Rate,
    pub(super) most_sessions: u64,
    pub(super) longest_queue: u64,
    pub(super) last_session: Option<Instant>,
    /// In milliseconds, for each of [`TIMES`].
    pub(super) averages: [f64; 4],
    /// At the last look, how many had been timed and the sums.
    timed: (u64, [u64; 4]),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Rate {
    pub(super) peak: u64,
    total: u64,
    /// The total when this second began.
    mark: u64,
    last_second: u64,
}

impl Rate {
    pub(super) fn now(self) -> u64 {
        self.last_second.max(self.total.saturating_sub(self.mark))
    }

    fn note(&mut self, total: u64, is_new_second: bool) {
        self.total = total;
        if is_new_second {
            (self.last_second, self.mark) = (total.saturating_sub(self.mark), total);
        }
        self.peak = self.peak.max(self.now());
    }
}

/// The share of its workers' time that the process has left unused in the last second.
#[derive(Clone, Copy)]
pub(super) struct Idleness {
    pub(super) percent: u64,
    looked: Instant,
    used: Duration,
}

impl Idleness {
    pub(super) fn new() -> Self {
        let used = clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default();
        Self { percent: 100, looked: Instant::now(), used }
    }

    pub(super) fn note(&mut self, workers: usize) {
        let now = Self::new();
        let available = (now.looked - self.looked).as_micros() * workers as u128;
        let busy = (now.used.saturating_sub(self.used).as_micros() * 100).checked_div(available);
        *self = Self { percent: 100u64.saturating_sub(busy.unwrap_or(0) as u64), ..now };
    }
}

/// Brings `known` up to date, and gives each of `proxies` its own.
pub(super) fn note(
    known: &mut HashMap<Subject, Trend>,
    proxies: &mut [Proxy<'_>],
    is_new_second: bool,
) {
    let mut before = std::mem::take(known);
    for Proxy { name, front, back, .. } in proxies {
        let mut follow = |row: &str, sessions, totals: &Totals, (current, waiting): (u64, u64)| {
            let subject = ((*name).to_owned(), row.to_owned());
            let mut trend = before.remove(&subject).unwrap_or_default();
            trend.note(sessions, totals, is_new_second);
            trend.most_sessions = trend.most_sessions.max(current).max(sessions.min(1));
            trend.longest_queue = trend.longest_queue.max(waiting);
            *known.entry(subject).or_insert(trend)
        };
        if let Some(front) = front {
            front.trend = follow(" front", front.accepted, &front.totals, (front.clients, 0));
        }
        let Some(back) = back else { continue };
        let current = back.totals[Figure::Begun].saturating_sub(back.totals[Figure::Ended]);
        back.trend =
            follow(" back", back.totals[Figure::Begun], &back.totals, (current, back.waiting));
        for server in &mut back.servers {
            let (totals, current) = (&server.report.totals, server.report.row.in_flight);
            server.trend = follow(server.name(), totals[Figure::Begun], totals, (current, 0));
        }
    }
}

impl Trend {
    fn note(&mut self, sessions: u64, totals: &Totals, is_new_second: bool) {
        if sessions > self.sessions.total {
            self.last_session = Some(Instant::now());
        }
        self.sessions.note(sessions, is_new_second);
        self.requests.note(totals[Figure::Begun], is_new_second);
        let (count, sums) = (totals[Figure::Timed], TIMES.map(|figure| totals[figure]));
        let (earlier, earlier_sums) = std::mem::replace(&mut self.timed, (count, sums));
        let new = count.saturating_sub(earlier) as f64;
        let old = (earlier as f64).min(WINDOW - new).max(0.0);
        for index in (0..TIMES.len()).filter(|_| new > 0.0) {
            let added = sums[index].saturating_sub(earlier_sums[index]) as f64;
            self.averages[index] = (self.averages[index] * old + added) / (old + new);
        }
    }
}
