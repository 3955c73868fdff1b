//! SHOW STATS and its kin. Times are in microseconds.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::View;
use crate::console::Console;
use crate::console::table::{Row, Value, row};
use crate::lock;
use crate::visit::{Figure, Figures};

/// `total_requests` is the name that `total_query_count` once had, and Debian's exporter reads.
pub(super) const STATS: &str = "database #total_xact_count #total_query_count #total_received \
    #total_sent #total_xact_time #total_query_time #total_wait_time #avg_xact_count \
    #avg_query_count #avg_recv #avg_sent #avg_xact_time #avg_query_time #avg_wait_time \
    #total_server_assignment_count #avg_server_assignment_count #total_requests";
pub(super) const HALF: &str = "database #xact_count #query_count #bytes_received #bytes_sent \
    #xact_time #query_time #wait_time #server_assignment_count";
const TOTALS: [&str; 8] = [
    "xact_count",
    "query_count",
    "client_bytes",
    "server_bytes",
    "xact_time",
    "query_time",
    "wait_time",
    "server_assignment_count",
];

/// Averages go back at least this far, once the process is that old.
const PERIOD: Duration = Duration::from_secs(60);

/// The two latest that were kept, the older first. They are taken only when somebody asks.
pub(in crate::console) struct Readings(Mutex<[Arc<Reading>; 2]>);

struct Reading {
    at: Instant,
    databases: BTreeMap<String, Figures>,
    all: Figures,
}

impl Readings {
    pub(in crate::console) fn new() -> Self {
        let (databases, all) = Default::default();
        let start = Arc::new(Reading { at: Instant::now(), databases, all });
        Self(Mutex::new([Arc::clone(&start), start]))
    }

    /// The one to compare `latest` with.
    fn before(&self, latest: &Arc<Reading>) -> Arc<Reading> {
        let kept = &mut *lock(&self.0);
        if latest.at.saturating_duration_since(kept[1].at) >= PERIOD {
            *kept = [Arc::clone(&kept[1]), Arc::clone(latest)];
        }
        Arc::clone(&kept[0])
    }
}

pub(super) async fn rows(view: View, console: &Console) -> Vec<Row> {
    // Listing the clients is what brings the sums up to date.
    console.clients().await;
    let (databases, all) = console.statistics.read();
    let now = Arc::new(Reading { at: Instant::now(), databases, all });
    let before = console.readings.before(&now);
    let period = now.at.saturating_duration_since(before.at);
    if view == View::Totals {
        let halves = [("total", totals(all)), ("avg", averages(all.since(before.all), period))];
        let rows = halves.into_iter().flat_map(|(kind, values)| {
            TOTALS
                .into_iter()
                .zip(values)
                .map(move |(name, value)| row![format!("{kind}_{name}"), value])
        });
        return rows.collect();
    }
    let row = |(name, &figures): (&String, &Figures)| {
        let earlier = before.databases.get(name).copied().unwrap_or_default();
        let (totals, averages) = (totals(figures), averages(figures.since(earlier), period));
        let values = match view {
            View::StatsTotals => totals.to_vec(),
            View::StatsAverages => averages.to_vec(),
            _ => [&totals[..7], &averages[..7], &[totals[7], averages[7], totals[1]]].concat(),
        };
        [name.as_str().into()].into_iter().chain(values.into_iter().map(Value::from)).collect()
    };
    now.databases.iter().map(row).collect()
}

/// In the order of [`TOTALS`].
fn totals(figures: Figures) -> [u64; 8] {
    use Figure::*;
    let (active, waiting) = (figures[ActiveTime], figures[WaitTime]);
    let in_transaction = active + figures[IdleInTransactionTime];
    let [transactions, queries, received, sent, leases] =
        [Transactions, Queries, Received, Sent, Leases].map(|figure| figures[figure]);
    [transactions, queries, received, sent, in_transaction, active, waiting, leases]
}

/// Counts are for each second, and times for each transaction, query or lease.
fn averages(figures: Figures, period: Duration) -> [u64; 8] {
    let [transactions, queries, received, sent, in_transaction, active, waiting, leases] =
        totals(figures);
    let rate = |count: u64| (count as f64 / period.as_secs_f64().max(1.0)).round() as u64;
    let mean = |time: u64, count: u64| time.checked_div(count).unwrap_or(0);
    [
        rate(transactions),
        rate(queries),
        rate(received),
        rate(sent),
        mean(in_transaction, transactions),
        mean(active, queries),
        mean(waiting, leases),
        rate(leases),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn averages_go_back_at_least_a_period_however_often_they_are_read() {
        let readings = Readings::new();
        let start = lock(&readings.0)[0].at;
        let compared = [10, 61, 62, 120, 121, 500].map(|seconds| {
            let (at, (databases, all)) = (start + Duration::from_secs(seconds), Default::default());
            (readings.before(&Arc::new(Reading { at, databases, all })).at - start).as_secs()
        });
        assert_eq!(compared, [0, 0, 0, 0, 61, 121]);
    }
}
