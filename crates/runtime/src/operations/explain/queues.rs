//! Why clients wait for a server connection that the servers could give.

use std::collections::BTreeMap;
use std::time::Duration;

use stillwell_pool::Wait;

use super::facts::Facts;
use super::finding::{DiagnosisKind as Kind, Finding};
use crate::Activity;
use crate::operations::words::{counted, roughly};
use crate::operations::{ClientRow, PoolRow, Target};

/// Shorter waits are how a pool is meant to work.
const LONG_WAIT: Duration = Duration::from_millis(250);
const LONG_HOLD: Duration = Duration::from_millis(500);

/// All who wait for one thing, in whichever pools.
struct Queue<'a> {
    scope: Target,
    /// The setting that they wait for room under, if they do.
    key: Option<&'static str>,
    /// The pool of the longest wait.
    head: &'a PoolRow,
    waiting: usize,
}

pub(super) fn is_at_a_limit(pool: &PoolRow) -> bool {
    let is_limit =
        |wait| wait != Wait::DialLimit && scope(pool, wait).is_some_and(|it| it.1.is_some());
    has_long_wait(pool) && pool.waiting_for.is_some_and(is_limit)
}

pub(super) fn has_long_wait(pool: &PoolRow) -> bool {
    pool.longest_wait.is_some_and(|wait| wait.0 >= LONG_WAIT)
}

/// The longest waits come first.
pub(super) fn findings(facts: &Facts) -> Vec<Finding> {
    let mut queues = BTreeMap::new();
    for pool in &facts.pools {
        let Some((scope, key)) = pool.waiting_for.and_then(|wait| scope(pool, wait)) else {
            continue;
        };
        let queue = Queue { scope: scope.clone(), key, head: pool, waiting: 0 };
        let queue = queues.entry((scope, key)).or_insert(queue);
        queue.waiting += pool.waiting;
        if pool.longest_wait > queue.head.longest_wait {
            queue.head = pool;
        }
    }
    let mut queues: Vec<_> = queues.into_values().filter(|it| has_long_wait(it.head)).collect();
    queues.sort_by_key(|queue| std::cmp::Reverse(queue.head.longest_wait));
    queues.iter().filter_map(|queue| queue.finding(facts)).collect()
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
        let waiters = waiters(self.waiting, head.longest_wait?.0);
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
                self.shared(facts, effect).unwrap_or_else(|| self.full(facts, effect))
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

    /// Blames the largest group of those who keep their connections, if they have half together.
    fn full(&self, facts: &Facts, effect: &str) -> Finding {
        let (scope, key) = (&self.scope, self.key.unwrap_or_default());
        let subject = format!("{key} of {scope}");
        let holders = facts.holders.iter().filter(|(place, _)| scope.covers(place.place()));
        let holders: Vec<_> = holders.map(|(_, client)| client).collect();
        let groups =
            [Kind::LongQueries, Kind::PinnedClients, Kind::IdleInTransaction].map(|kind| {
                let group = holders.iter().copied().filter(|client| blame(client) == Some(kind));
                (kind, group.collect::<Vec<_>>())
            });
        let keeping: usize = groups.iter().map(|(_, group)| group.len()).sum();
        let largest = groups.iter().max_by_key(|(_, group)| group.len());
        let Some((kind, group @ [longest, ..])) = largest
            .map(|(kind, group)| (*kind, &group[..]))
            .filter(|_| 2 * keeping >= holders.len())
        else {
            let message = format!("more work comes for {scope} than it has room for: {effect}");
            let advice = format!("raise {key} if the servers can do more, or else add servers");
            return Kind::Load.of(subject, message, advice);
        };
        let (doing, advice) = match (kind, self.head.protocol) {
            (Kind::IdleInTransaction, _) => (
                "idle in a transaction",
                "have the application end its transactions sooner, or set idle_transaction_timeout",
            ),
            (Kind::PinnedClients, _) => (
                "pinned to a client between transactions",
                "session mode pins, and so do temporary tables, held cursors and session locks; \
                 stillwell_postgres_pins_total tells which",
            ),
            (_, "postgres") => (
                "busy with long queries or transactions",
                "look for slow queries and locks in pg_stat_activity, or set query_timeout",
            ),
            _ => (
                "busy with long requests or tunnels",
                "find out what takes so long, or raise the limit",
            ),
        };
        let noun = if key.starts_with("max_requests") { "request" } else { "connection" };
        let (share, all) = (group.len(), counted(holders.len(), noun));
        let (verb, time) =
            (if share == 1 { "is" } else { "are" }, longest.held_for.unwrap_or_default());
        let (time, peer, id) = (roughly(time.0), &longest.peer, longest.id);
        let message = format!(
            "{share} of {all} of {scope} {verb} {doing}, the longest for {time} from {peer}; {effect}"
        );
        kind.of(subject, message, format!("{advice}; `stillwell ctl kill {id}` ends the longest"))
    }
}

/// Every transaction is idle for a moment between its statements.
fn blame(client: &ClientRow) -> Option<Kind> {
    match client.state {
        Activity::Pinned => Some(Kind::PinnedClients),
        _ if client.held_for?.0 < LONG_HOLD => None,
        Activity::IdleInTransaction => Some(Kind::IdleInTransaction),
        _ => Some(Kind::LongQueries),
    }
}
