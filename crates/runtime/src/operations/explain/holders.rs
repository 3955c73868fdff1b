//! Who has the connections of a limit that is full, and what they do with them.

use std::time::Duration;

use super::facts::Facts;
use super::finding::{DiagnosisKind as Kind, Finding};
use crate::Activity;
use crate::operations::words::{counted, roughly};
use crate::operations::{ClientRow, Target};

const LONG_HOLD: Duration = Duration::from_millis(500);
/// Every transaction is idle for a round trip between its statements. This is longer than that.
const LONG_IDLE: Duration = Duration::from_millis(10);

type Holder = (Target, ClientRow);

/// Blames the largest group of those who keep their connections, if they have half together. If
/// they have less the cause is load, but they are named all the same: they may have tipped it.
pub(super) fn finding(facts: &Facts, scope: &Target, key: &str, effect: &str) -> Finding {
    let subject = format!("{key} of {scope}");
    let holders: Vec<_> = facts.holders.iter().filter(|it| scope.covers(it.0.place())).collect();
    let groups = [Kind::LongQueries, Kind::PinnedClients, Kind::IdleInTransaction].map(|kind| {
        let group = holders.iter().copied().filter(|(_, client)| blame(client) == Some(kind));
        (kind, group.collect::<Vec<_>>())
    });
    let load = format!("{scope} gets more work than it has room for: {effect}");
    let make_room = format!("raise {key} if the servers can do more, or else add servers");
    let largest = groups.iter().max_by_key(|(_, group)| group.len());
    let Some((kind, group @ [(_, longest), ..])) = largest.map(|(kind, group)| (*kind, &group[..]))
    else {
        return Kind::Load.of(subject, load, make_room);
    };

    let (doing, advice) = words(kind, longest.protocol);
    let noun = if key.starts_with("max_requests") { "request" } else { "connection" };
    // A connection that is changing hands is busy, and has no holder.
    let busy = facts.pools.iter().filter(|it| scope.covers(it.place())).map(|it| it.busy).sum();
    let all = holders.len().max(busy);
    let share = format!("{} of {}", group.len(), counted(all, noun));
    let verb = if group.len() == 1 { "is" } else { "are" };
    let at = sole_server(facts, scope, group).map(|it| format!(" at server {it}"));
    let (at, time) = (at.unwrap_or_default(), roughly(longest.held_for.unwrap_or_default().0));
    let doing = format!("{verb} {doing}{at}, the longest for {time} from {}", longest.peer);
    let kill = format!("`stillwell ctl kill {}` ends the longest", longest.id);
    if 2 * groups.iter().map(|(_, group)| group.len()).sum::<usize>() >= all {
        let message = format!("{share} of {scope} {doing}; {effect}");
        kind.of(subject, message, format!("{advice}; {kill}"))
    } else {
        Kind::Load.of(subject, format!("{load}; {share} {doing}"), format!("{make_room}; {kill}"))
    }
}

fn blame(client: &ClientRow) -> Option<Kind> {
    let is_long = client.held_for.is_some_and(|held| held.0 >= LONG_HOLD);
    match client.state {
        Activity::Pinned => Some(Kind::PinnedClients),
        Activity::IdleInTransaction if is_long || client.state_for.0 >= LONG_IDLE => {
            Some(Kind::IdleInTransaction)
        }
        _ => is_long.then_some(Kind::LongQueries),
    }
}

/// One slow server among several soon has all of a limit that they share.
fn sole_server<'a>(facts: &Facts, scope: &Target, group: &[&'a Holder]) -> Option<&'a str> {
    let server = group.first()?.0.server.as_deref()?;
    let home = Target { database: None, user: None, ..scope.clone() };
    let has_others = facts.servers.iter().any(|it| home.covers(it.place()) && it.server != server);
    (has_others && group.iter().all(|it| it.0.server.as_deref() == Some(server))).then_some(server)
}

/// What such holders do, and what to do about them.
fn words(kind: Kind, protocol: &str) -> (&'static str, &'static str) {
    match (kind, protocol) {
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
            "look in pg_stat_activity for slow queries, locks, and clients that are slow to send \
             or to read, or set query_timeout",
        ),
        _ => (
            "busy with long requests or tunnels",
            "find out what takes so long, or raise the limit",
        ),
    }
}
