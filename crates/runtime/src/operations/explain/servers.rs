//! Servers that take no work, and operators who have said that they shall not.

use std::time::Duration;

use stillwell_pool::Wait;

use super::facts::{DIAL_FAILURES, Facts};
use super::finding::{DiagnosisKind as Kind, Finding};
use super::queues::{has_long_wait, waiters};
use crate::operations::words::{listed, roughly};
use crate::operations::{Change, OverrideRow, PoolRow, ServerRow, Target};

pub(super) fn findings(facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<_> = facts.overrides.iter().filter_map(|it| held(facts, it)).collect();
    for servers in facts.servers.chunk_by(|a, b| a.place()[..2] == b.place()[..2]) {
        if !is_old_news(facts, servers) {
            findings.extend(unserved(facts, servers));
            findings.extend(servers.iter().filter_map(down));
            findings.extend(timing_out(facts, servers));
        }
    }
    findings.extend(facts.pools.iter().filter_map(|pool| failing(facts, pool)));
    findings.extend(facts.servers.iter().filter_map(|server| lagging(facts, server)));
    findings
}

/// Without a monitor only a client's dial tells that a PostgreSQL server is back. While no client
/// comes, the servers of a backend stay down in name, whatever has become of them.
fn is_old_news(facts: &Facts, servers: &[ServerRow]) -> bool {
    let Some(ServerRow { protocol: "postgres", backend, .. }) = servers.first() else {
        return false;
    };
    let own = [("backend", &**backend), ("protocol", "postgres")];
    servers.iter().all(|it| it.state == "down")
        && facts.snapshot.sum("stillwell_postgres_server_state", &own[..1]) == 0
        && facts.snapshot.sum("stillwell_pool_waiters", &own) == 0
        && facts.recent.sum(DIAL_FAILURES, &own) == 0
}

/// Ends a sentence with those who wait in the pools of `scope`.
fn queue(facts: &Facts, scope: &Target) -> String {
    let pools = facts.pools.iter().filter(|pool| scope.covers(pool.place()));
    let longest = pools.clone().filter_map(|pool| pool.longest_wait).max();
    let count = pools.map(|pool| pool.waiting).sum();
    longest.map(|longest| format!("; {}", waiters(count, longest.0))).unwrap_or_default()
}

fn held(facts: &Facts, row: &OverrideRow) -> Option<Finding> {
    let OverrideRow { target, by, since, in_effect: true, .. } = row else { return None };
    match row.change {
        Change::Paused => Some(Kind::Paused.of(
            target,
            format!("{target} was paused by {by} at {since}{}", queue(facts, target)),
            "`stillwell ctl resume` ends the pause; a client waits for queue_timeout at most",
        )),
        Change::Disabled if target.server.is_none() => Some(Kind::DatabaseDisabled.of(
            target,
            format!("{target} was disabled by {by} at {since}, and refuses new clients"),
            "`stillwell ctl enable --database` lets them in again",
        )),
        _ => None,
    }
}

/// `servers` are all of one backend's.
fn unserved(facts: &Facts, servers: &[ServerRow]) -> Option<Finding> {
    let backend = &Target::of_backend(servers.first()?.protocol, &servers[0].backend);
    let queue = || queue(facts, backend);
    if servers.iter().all(ServerRow::is_held_out) {
        return Some(Kind::NoServers.of(
            backend,
            format!("every server of {backend} is drained or disabled{}", queue()),
            "`stillwell ctl enable` brings one back",
        ));
    }
    let holds_writes = servers[0].protocol == "postgres"
        && facts
            .snapshot
            .sum("stillwell_postgres_writes_held", &[("backend", &servers[0].backend)])
            > 0;
    let is_in_lobby = |pool: &PoolRow| {
        pool.waiting_for == Some(Wait::NoServer)
            && has_long_wait(pool)
            && backend.covers(pool.place())
    };
    let has_primary = servers.iter().any(|it| it.role == Some("primary") && it.state == "ready");
    if !holds_writes && !facts.pools.iter().any(is_in_lobby) {
        let hindered = |it: &ServerRow| Some(format!("{} {}", it.server, it.hindrance()?));
        let mut causes = servers.iter().map(hindered).collect::<Option<Vec<_>>>()?;
        causes.dedup();
        Some(Kind::NoServers.of(
            backend,
            format!("no server of {backend} can take work: {}{}", listed(causes), queue()),
            "`stillwell ctl servers` tells why each is not used",
        ))
    } else if has_primary && !holds_writes {
        Some(Kind::NoServers.of(
            backend,
            format!("no server of {backend} has the role that its target asks for{}", queue()),
            "`stillwell ctl servers` tells why each is not used",
        ))
    } else {
        Some(Kind::NoPrimary.of(
            backend,
            format!("{backend} has no primary to use{}", queue()),
            "promote a standby or bring the primary back; `stillwell ctl servers` shows each one",
        ))
    }
}

/// A server that hangs may fill no limit and pass its checks. `servers` are all of one backend's.
fn timing_out(facts: &Facts, servers: &[ServerRow]) -> Option<Finding> {
    let ServerRow { protocol, backend, .. } = servers.first()?;
    let own = [("protocol", *protocol), ("backend", backend), ("reason", "server_timeout")];
    let count = Some(facts.recent.sum(super::facts::CLOSES, &own)).filter(|&count| count > 0)?;
    let (backend, count) = (
        Target::of_backend(protocol, backend),
        crate::operations::words::counted(count, "connection"),
    );
    Some(Kind::ServerTimeouts.of(
        &backend,
        format!("{backend} has just given up {count} whose server did not answer in time"),
        "`stillwell ctl servers` shows where requests pile up; a check or `eject` takes a hung \
         server out, and response_timeout allows for a slow one",
    ))
}

fn down(server: &ServerRow) -> Option<Finding> {
    (server.state == "down").then(|| {
        let mut name = Target::from(server.place()).to_string();
        if server.address != server.server && !server.address.is_empty() {
            name += &format!(" at {}", server.address);
        }
        let reason = server.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        let advice = "it gets work again when it recovers; `stillwell ctl disable` keeps it out";
        Kind::ServerDown.of(&name, format!("{name} is down{reason}"), advice)
    })
}

/// A pool keeps its last error until it dials again, which without clients may be never.
fn failing(facts: &Facts, pool: &PoolRow) -> Option<Finding> {
    let error = pool.last_error.as_ref()?;
    let failures = |reason| {
        let own = [("protocol", pool.protocol), ("backend", &pool.backend), ("reason", reason)];
        facts.recent.sum(DIAL_FAILURES, &own)
    };
    let is_recent = failures("unreachable") + failures("busy") + failures("rejected") > 0;
    let server = Target { database: None, user: None, ..pool.place().into() };
    let mut rows = facts.servers.iter().filter(|it| server.covers(it.place())).peekable();
    let is_told = rows.peek().is_some() && rows.all(|it| it.state == "down" || it.is_held_out());
    if is_told
        || !(is_recent || has_long_wait(pool) && failures("exhausted") + failures("no_port") == 0)
    {
        return None;
    }
    Some(if pool.is_refused {
        let scope = Target::from(pool.place());
        let advice = if failures("busy") > 0 {
            "if the server is out of connections, keep this backend's max_connections_per_server \
             below what it allows, or raise its own limit"
        } else {
            "the server's own log tells more"
        };
        Kind::LoginRefused.of(
            &scope,
            format!("new connections of {scope} are refused: {error}{}", queue(facts, &scope)),
            advice,
        )
    } else {
        Kind::ServerUnreachable.of(
            &server,
            format!("{server} cannot be reached: {error}{}", queue(facts, &server)),
            "check that it runs, its address, and the network to it",
        )
    })
}

fn lagging(facts: &Facts, server: &ServerRow) -> Option<Finding> {
    let lag = server.lag.map_or(Duration::ZERO, |lag| lag.0);
    let bytes = server.lag_bytes.filter(|&bytes| bytes > 0)?;
    let own = [("backend", &*server.backend), ("server", &server.server), ("state", "lagging")];
    (facts.snapshot.sum("stillwell_postgres_server_state", &own) > 0).then(|| {
        let (name, lag) = (Target::from(server.place()), roughly(lag));
        Kind::LaggingStandby.of(
            &name,
            format!(
                "{name} is {lag} and {bytes} bytes behind, beyond max_lag, so it gets no reads"
            ),
            "look for a long query that holds up its replay, and at its disk and network",
        )
    })
}
