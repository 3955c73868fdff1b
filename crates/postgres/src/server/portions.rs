//! A user's `max_total_connections`, which the backends of a scope divide among themselves.
//!
//! Each backend has a portion, which is a limit like any other to its pools. One is raised only by
//! room that another has given up and no longer uses, so together they never exceed the total.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use stillwell_runtime::Runtime;
use stillwell_runtime::pool::{GroupKind, Wait};

use super::changes::Task;
use super::{Servers, Tables};
use crate::lock;

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// While a client waits for its backend's portion.
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// Divides the totals of one scope, until it is dropped.
pub(crate) struct Divider {
    members: Vec<Weak<Servers>>,
    _task: Task,
}

/// What one backend has and wants for one user.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// It has a pool of that user.
    is_present: bool,
    portion: u32,
    /// With the connections that are opening.
    busy: u32,
    idle: u32,
    /// The connections that would be dialled, but for the portion.
    missing: u32,
    waiting_since: Option<Instant>,
}

impl Divider {
    /// `None` if no user has a total.
    pub(crate) fn start(
        runtime: &Runtime,
        tables: &Arc<Tables>,
        members: Vec<Weak<Servers>>,
    ) -> Option<Self> {
        let has_total = tables.users.values().any(|user| user.max_total_connections.is_some());
        let (tables, tended) = (Arc::clone(tables), members.clone());
        has_total.then(|| Self {
            _task: Task::spawn(runtime, move || tend(Arc::clone(&tables), tended.clone())),
            members,
        })
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = Arc<Servers>> {
        self.members.iter().filter_map(Weak::upgrade)
    }
}

async fn tend(tables: Arc<Tables>, members: Vec<Weak<Servers>>) {
    loop {
        let is_short = look(&tables, &Vec::from_iter(members.iter().filter_map(Weak::upgrade)));
        tokio::time::sleep(if is_short { LOOK_AGAIN } else { LOOK_EVERY }).await;
    }
}

/// Tells whether any client waits for a portion.
fn look(tables: &Tables, members: &[Arc<Servers>]) -> bool {
    let mut by_user = BTreeMap::new();
    for (place, servers) in members.iter().enumerate() {
        for (user, demand) in servers.demands() {
            by_user.entry(user).or_insert_with(|| vec![Demand::default(); members.len()])[place] =
                demand;
        }
    }
    let mut is_short = false;
    for (user, demands) in &by_user {
        let Some(total) = tables.total(user) else { continue };
        let mut claims: Vec<_> = members.iter().zip(demands.iter().copied()).collect();
        claims.sort_by_key(|(_, demand)| (demand.waiting_since.is_none(), demand.waiting_since));
        let (members, demands): (Vec<_>, Vec<_>) = claims.into_iter().unzip();
        is_short |= demands.iter().any(|demand| demand.missing > 0);
        let targets = divide(total, &demands);
        if targets.iter().ne(demands.iter().map(|demand| &demand.portion)) {
            move_towards(&targets, total, user, &members, &demands);
        }
    }
    is_short
}

/// Lowers portions at once, and raises the others as far as there is room yet.
fn move_towards(
    targets: &[u32],
    total: u32,
    user: &[u8],
    members: &[&Arc<Servers>],
    demands: &[Demand],
) {
    let lower = |place: usize| {
        let portion = targets[place].min(demands[place].portion);
        portion.max(members[place].set_portion(user, portion))
    };
    let held: Vec<_> = (0..members.len()).map(lower).collect();
    let mut free = total.saturating_sub(held.iter().sum());
    for (place, held) in held.into_iter().enumerate() {
        let portion = targets[place].min(held + free);
        if portion > demands[place].portion {
            free -= portion.saturating_sub(held);
            members[place].set_portion(user, portion);
        }
    }
}

/// The portions that `demands` should have. Those that have waited longest come first.
fn divide(total: u32, demands: &[Demand]) -> Vec<u32> {
    let mut targets = vec![0; demands.len()];
    let wishes: [fn(&Demand) -> u32; 3] = [
        |it| it.busy + it.missing,
        |it| it.busy + it.idle,
        |it| if it.is_present { u32::MAX } else { 0 },
    ];
    for wish in wishes {
        fill(&mut targets, total, &Vec::from_iter(demands.iter().map(wish)));
    }
    // Nobody knows which connection will come back first, so a starved backend gets whichever does.
    let is_starved = demands.iter().any(|it| it.missing > 0 && it.busy + it.idle == 0);
    if is_starved && demands.iter().map(|it| it.busy).sum::<u32>() >= total {
        for (target, demand) in targets.iter_mut().zip(demands).filter(|(_, it)| it.busy > 0) {
            *target = (*target).min(demand.busy - 1);
        }
    }
    targets
}

/// Raises `targets` in equal steps towards `wishes`, until they add up to `total`.
fn fill(targets: &mut [u32], total: u32, wishes: &[u32]) {
    loop {
        let mut free = total - targets.iter().sum::<u32>();
        let wanting = targets.iter().zip(wishes).filter(|(target, wish)| target < wish).count();
        if free == 0 || wanting == 0 {
            return;
        }
        let step = (free / wanting as u32).max(1);
        for (target, wish) in targets.iter_mut().zip(wishes) {
            let more = wish.saturating_sub(*target).min(step).min(free);
            (*target, free) = (*target + more, free - more);
        }
    }
}

impl Servers {
    /// By user.
    fn demands(&self) -> BTreeMap<Vec<u8>, Demand> {
        let known = |(user, &portion): (&Vec<u8>, _)| {
            (user.clone(), Demand { portion, ..Demand::default() })
        };
        let mut demands: BTreeMap<_, _> = lock(&self.stations).portions.iter().map(known).collect();
        for report in self.backend.reports() {
            let (user, census) = (&report.key.identity().account.names.user, report.census);
            let demand = demands.entry(user.clone()).or_default();
            let busy = (census.busy + census.opening) as u32;
            (demand.is_present, demand.busy) = (true, demand.busy + busy);
            demand.idle += census.idle as u32;
            if matches!(report.obstacle, Some((Wait::UserConnectionLimit, _))) {
                let room = report.limit.unwrap_or(u32::MAX).saturating_sub(busy);
                demand.missing += (census.waiting.saturating_sub(census.opening) as u32).min(room);
            }
            demand.waiting_since =
                demand.waiting_since.into_iter().chain(report.waiting_since).min();
        }
        demands
    }

    /// Gives the connections that `user` has once no more than `portion` can be begun.
    fn set_portion(&self, user: &[u8], portion: u32) -> u32 {
        let mut stations = lock(&self.stations);
        match portion {
            0 => stations.portions.remove(user),
            _ => stations.portions.insert(user.to_vec(), portion),
        };
        let limit = stations.limit_of_user(&self.edition(), user);
        let group = self.backend.group(GroupKind::User, user, limit);
        self.backend.set_group_limit(&group, limit);
        self.backend.used_in(&group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each backend is given by its busy, idle and missing connections.
    fn divided<const N: usize>(total: u32, backends: [[u32; 3]; N]) -> Vec<u32> {
        let demand = |[busy, idle, missing]: [u32; 3]| Demand {
            is_present: true,
            busy,
            idle,
            missing,
            ..Demand::default()
        };
        divide(total, &backends.map(demand))
    }

    #[test]
    fn waiters_come_before_idle_connections_and_those_before_room_to_grow() {
        assert_eq!(divided(10, [[0, 0, 3], [1, 9, 0]]), [3, 7]);
        assert_eq!(divided(10, [[0, 0, 0], [1, 5, 0]]), [2, 8]);
    }

    #[test]
    fn backends_that_want_too_much_get_the_same() {
        assert_eq!(divided(9, [[1, 0, 50], [7, 0, 50], [1, 0, 0]]), [4, 4, 1]);
    }

    #[test]
    fn a_starved_backend_gets_the_first_connection_that_any_other_gives_back() {
        assert_eq!(divided(4, [[0, 0, 1], [1, 0, 5], [3, 0, 0]]), [1, 0, 1]);
    }
}
