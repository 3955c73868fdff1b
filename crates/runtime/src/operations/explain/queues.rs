//! Why clients wait for a server connection that the servers could give.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use stillwell_pool::Wait;

use super::facts::{Facts, WAIT_ENDS};
use super::finding::{DiagnosisKind as Kind, Finding};
use super::holders;
use crate::operations::words::{counted, roughly};
use crate::operations::{PoolRow, Target};

/// Shorter waits are how a pool is meant to work.
const LONG_WAIT: Duration = Duration::from_millis(250);

/// All who wait for one thing, in whichever pools.
struct Queue<'a> {
    scope: Target,
    /// The setting that they wait for room under, if they do.
    key: Option<&'static str>,
    /// The pool of the longest wait.
    head: &'a PoolRow,
    waiting: usize,
    /// Those whom a `queue_timeout` below [`LONG_WAIT`] has just failed.
    timed_out: u64,
}

pub(super) fn has_one_at_a_limit(facts: &Facts) -> bool {
    let is_at_a_limit =
        |queue: &Queue| queue.key.is_some() && queue.head.waiting_for != Some(Wait::DialLimit);
    stuck(facts).iter().any(is_at_a_limit)
}

pub(super) fn has_long_wait(pool: &PoolRow) -> bool {
    pool.longest_wait.is_some_and(|wait| wait.0 >= LONG_WAIT)
}

pub(super) fn findings(facts: &Facts) -> Vec<Finding> {
    stuck(facts).iter().filter_map(|queue| queue.finding(facts)).collect()
}

/// The queues whose waits are long or end in failure. The longest waits come first.
fn stuck(facts: &Facts) -> Vec<Queue<'_>> {
    let mut queues = BTreeMap::new();
    for pool in &facts.pools {
        let Some((scope, key)) = pool.waiting_for.and_then(|wait| scope(pool, wait)) else {
            continue;
        };
        let queue = Queue { scope: scope.clone(), key, head: pool, waiting: 0, timed_out: 0 };
        let queue = queues.entry((scope, key)).or_insert(queue);
        queue.waiting += pool.waiting;
        if pool.longest_wait > queue.head.longest_wait {
            queue.head = pool;
        }
    }
    let mut queues: Vec<_> = queues.into_values().collect();
    queues.sort_by_key(|queue| std::cmp::Reverse(queue.head.longest_wait));
    // Timeouts are counted by backend, so they are put down to its longest wait.
    let mut backends = BTreeSet::new();
    for queue in &mut queues {
        let PoolRow { protocol, backend, .. } = queue.head;
        if backends.insert((protocol, backend)) && !has_long_wait(queue.head) {
            let own = [("protocol", *protocol), ("backend", backend), ("outcome", "timed_out")];
            queue.timed_out = facts.latest.sum(WAIT_ENDS, &own);
        }
    }
    queues.retain(|queue| has_long_wait(queue.head) || queue.timed_out > 0);
    queues
}

/// What the limit behind `wait` is a limit of, and its key. `None` for what the servers explain.
fn scope(pool: &PoolRow, wait: Wait) -> Option<(Target, Option<&'static str>)> {
    let [protocol, backend, server, database, user] = pool.place();
    let ([server, database, user], key) = match wait {
        Wait::PoolConnectionLimit => ([server, database, user], Some("pool_size")),
        Wait::DatabaseConnectionLimit => ([None, database, None], Some("max_connections")),
        Wait::UserConnectionLimit => ([None, None, user], Some("max_connections")),
        Wait::ServerConnectionLimit => ([server, None, None], Some("max_connections_per_server")),
        Wait::BackendConnectionLimit => ([None; 3], Some("max_connections")),
        Wait::ServerLeaseLimit => ([server, None, None], Some("max_requests_per_server")),
        Wait::BackendLeaseLimit => ([None; 3], Some("max_requests")),
        Wait::DialLimit => ([server, None, None], Some("max_dials")),
        Wait::Connecting | Wait::FirstCheck => ([server, None, None], None),
        _ => return None,
    };
    Some((Target::from([protocol, backend, server, database, user]), key))
}

/// Such as `3 clients wait, the longest for 2.1 s`.
pub(super) fn waiters(count: usize, longest: Duration) -> String {
    match count {
        1 => format!("1 client has waited for {}", roughly(longest)),
        _ => format!("{count} clients wait, the longest for {}", roughly(longest)),
    }
}

impl Queue<'_> {
    fn finding(&self, facts: &Facts) -> Option<Finding> {
        let (scope, head) = (&self.scope, self.head);
        let mut waiters = waiters(self.waiting, head.longest_wait?.0);
        if self.timed_out > 0 {
            waiters += &format!("; {} failed at queue_timeout in the last second", self.timed_out);
        }
        let setting = self.key.map(|key| match head.limit {
            Some(limit) => format!("{key} is {limit}"),
            None => format!("{key} is reached"),
        });
        Some(match (head.waiting_for?, setting) {
            (Wait::DialLimit | Wait::Connecting, _) if head.last_error.is_some() => return None,
            (Wait::DialLimit, Some(setting)) => Kind::DialLimit.of(
                scope,
                format!("connections to {scope} open too slowly: {setting}, and {waiters}"),
                "find out why the server is slow to accept and log in, keep connections warm, \
                 or raise max_dials",
            ),
            (_, Some(setting)) => {
                let effect = &format!("{setting}, and {waiters}");
                let key = self.key?;
                self.shared(facts, effect)
                    .unwrap_or_else(|| holders::finding(facts, scope, key, effect))
            }
            (Wait::FirstCheck, None) => Kind::SlowConnect.of(
                scope,
                format!("the first check or name lookup for {scope} has not ended: {waiters}"),
                "check that the servers and the name server answer",
            ),
            (_, None) => Kind::SlowConnect.of(
                scope,
                format!("{scope} is slow to answer a new connection: {waiters}"),
                "check the server's load and the network to it",
            ),
        })
    }

    /// After an upgrade, what the old process holds is missing from each limit.
    fn shared(&self, facts: &Facts, effect: &str) -> Option<Finding> {
        let (scope, key) = (&self.scope, self.key?);
        let mut holdings = facts.holdings.iter().filter(|it| scope.covers(it.place()));
        let held: usize = holdings.clone().map(|holding| holding.connections).sum();
        let (pid, share) = (holdings.next()?.pid, counted(held, "connection"));
        (2 * held >= self.head.limit? as usize).then(|| {
            Kind::EarlierProcess.of(
                format!("{key} of {scope}"),
                format!("the earlier process {pid} still holds {share} of {scope}; {effect}"),
                format!("it lets go as its clients finish; `kill -INT {pid}` cuts them off"),
            )
        })
    }
}
