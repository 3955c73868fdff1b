//! The connections beyond `pool_size` that a pool gets when its clients have waited too long.
//!
//! A pool's limit is raised by one at a time, and follows its connections down as they time out.
//! So the pool itself knows nothing of a reserve, and every limit stays exact.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::time::Duration;

use super::Servers;
use crate::lock;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// While a pool is growing.
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// Of the keys that share one `pool_size`.
#[derive(Default)]
struct Demand {
    size: u32,
    reserve: u32,
    open: usize,
    opening: usize,
    is_overdue: bool,
}

impl Demand {
    fn extra(&self) -> u32 {
        let wanted = self.open + self.opening.max(self.is_overdue.into());
        (wanted as u32).saturating_sub(self.size).min(self.reserve)
    }
}

impl Servers {
    pub(super) async fn tend_reserves(this: Weak<Self>) {
        while let Some(is_growing) = this.upgrade().map(|servers| servers.draw_on_reserves()) {
            tokio::time::sleep(if is_growing { LOOK_AGAIN } else { LOOK_EVERY }).await;
        }
    }

    /// Tells whether any pool's limit has changed.
    fn draw_on_reserves(&self) -> bool {
        let (mut stations, edition) = (lock(&self.stations), self.edition.load_full());
        let reports = self.backend.reports().into_iter().filter_map(|report| {
            Some((stations.pool_name(report.key.server(), report.key.identity())?, report))
        });
        let (reports, mut demands) = (reports.collect::<Vec<_>>(), BTreeMap::<_, Demand>::new());
        for (name, report) in &reports {
            let (demand, identity) = (demands.entry(name).or_default(), report.key.identity());
            (demand.size, demand.reserve) = (edition.size(identity), edition.reserve(identity));
            demand.open += report.census.busy + report.census.idle;
            demand.opening += report.census.opening;
            let waited = report.waiting_since.map(|since| since.elapsed());
            demand.is_overdue |= waited >= Some(edition.config.reserve_pool_timeout);
        }
        let given = demands.iter().filter(|(_, demand)| demand.extra() > 0);
        let given = given.map(|(&name, demand)| (name.clone(), demand.extra())).collect();
        let before = std::mem::replace(&mut stations.reserves, given);
        for (name, report) in &reports {
            if before.get(name) != stations.reserves.get(name) {
                self.limit(&stations, &edition, &report.key);
            }
        }
        before != stations.reserves
    }
}
