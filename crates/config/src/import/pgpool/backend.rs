//! The clustering mode, and the pool.

use std::time::Duration;

use super::nodes::{self, Node, Uses};
use super::settings::Settings;
use super::{commands, monitor, routing};
use crate::Config;
use crate::import::Job;
use crate::import::draft::Table;
use crate::import::report::{Fault, Report};

/// pgpool-II's `connect_timeout` covers less than Stillwell's, so it may be too short for that.
const SHORTEST_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// About when the kernel gives up on a connection.
pub(super) const KERNELS_PATIENCE: Duration = Duration::from_mins(2);

/// What `ABORT; DISCARD ALL` covers, by the statement's start.
const RESETS: [&str; 10] = [
    "abort",
    "rollback",
    "discard ",
    "reset ",
    "deallocate ",
    "close ",
    "unlisten ",
    "set session authorization default",
    "set role none",
    "select pg_advisory_unlock_all()",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Streaming,
    Raw,
}

/// `None` if the file has no node.
pub(super) fn table(settings: &Settings, job: &mut Job<'_>) -> Option<Table> {
    let mode = mode(settings, &mut job.report);
    let (mut table, mut nodes) = (Table::new(), nodes::read(settings, job));
    nodes.first()?;
    let has_standbys = mode == Mode::Streaming && nodes.len() > 1;
    let routes_reads = has_standbys
        && settings.flag("load_balance_mode").value
        && routing::add(settings, &mut nodes, &mut job.report, &mut table);
    let has_commands = commands::add(settings, &nodes, has_standbys, &mut job.report, &mut table);
    let is_checked = monitor::health_period(settings, &nodes).is_some();
    let rejoin = settings.flag("auto_failback");
    let detaches = has_standbys && !rejoin.value && monitor::fails_over(settings, &nodes);
    // In raw mode several servers may be unrelated, and a monitor would then trust none of them.
    if has_standbys || has_commands || is_checked && nodes.len() == 1 {
        let mut monitor = monitor::table(settings, &nodes, mode, job);
        if detaches {
            rejoin.put(&mut monitor, "rejoin");
        }
        table.imply("monitor", monitor);
    } else if is_checked {
        let message =
            "in raw mode without commands, a server is left when a connection to it fails";
        settings.time("health_check_period").notice(&mut job.report, message);
    }
    if has_standbys {
        let patience = settings.time("search_primary_node_timeout");
        patience.put(&mut table, "queue_timeout");
    } else if nodes.len() > 1 {
        table.imply("target", "any");
    }
    if !routes_reads {
        table.imply("pool_mode", "session");
    }
    let uses =
        Uses { weights: routes_reads, commands: has_commands, detaches, roles: has_standbys };
    table.put("servers", nodes::list(&nodes, uses));
    resets(settings, !routes_reads, &mut job.report, &mut table);
    pool(settings, &nodes, &mut table);
    tls(settings, table.table(&["tls"], None));
    Some(table)
}

fn mode(settings: &Settings, report: &mut Report) -> Mode {
    let name = match settings.place("backend_clustering_mode") {
        Some(_) => "backend_clustering_mode",
        None if settings.place("master_slave_mode").is_none() => return Mode::Streaming,
        None if settings.flag("master_slave_mode").value => "master_slave_sub_mode",
        None => return Mode::Raw,
    };
    let given = settings.text(name);
    match &*given.value.trim().to_ascii_lowercase() {
        "raw" => return Mode::Raw,
        "streaming_replication" | "stream" => {}
        other @ ("native_replication"
        | "snapshot_isolation"
        | "logical_replication"
        | "slony"
        | "logical") => {
            let instead = "use PostgreSQL's streaming replication, and say so with \
                           `backend_clustering_mode = 'streaming_replication'`";
            given.error(report, Fault::unsupported(format!("`{name} = '{other}'`"), instead));
        }
        _ => given.notice(report, &format!("`{name}` is no mode, so it is taken as `stream`")),
    }
    Mode::Streaming
}

/// Whatever else a list does must be done when a client leaves, and not outlast `DISCARD ALL`.
fn resets(settings: &Settings, is_of_sessions: bool, report: &mut Report, table: &mut Table) {
    let list = settings.text("reset_query_list");
    let begins = |statement: &str, starts: &[&str]| {
        let words = statement.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        starts.iter().any(|start| words.starts_with(start))
    };
    let statements = list.value.split(';').map(str::trim);
    let others: Vec<_> = statements.filter(|it| !it.is_empty() && !begins(it, &RESETS)).collect();
    if others.iter().any(|it| begins(it, &["set "])) {
        let instead = "give sessions their settings with `ALTER ROLE` or `ALTER DATABASE`";
        list.error(report, Fault::unsupported("a `SET` in `reset_query_list`", instead));
    } else if !others.is_empty() && !is_of_sessions {
        let what = "a `reset_query_list` that does more than `DISCARD ALL`, with load balancing,";
        list.error(report, Fault::unsupported(what, "have the application run the rest"));
    } else if !others.is_empty() {
        let query = others.join("; ");
        list.map(|_| query).put(table, "reset_query");
    }
}

fn pool(settings: &Settings, nodes: &[Node], table: &mut Table) {
    let children = settings.count("num_init_children").map(|it| it.min(Config::MAX_COUNT));
    let in_all = |each: u32| each.max(1).saturating_mul(children.value).min(Config::MAX_COUNT);
    settings.count("max_pool").map(in_all).put(table, "max_connections_per_server");
    children.put(table, "pool_size");
    let lives = ["connection_life_time", "child_life_time"].map(|name| settings.time(name).value);
    match settings.flag("connection_cache").value {
        true => table.imply("idle_timeout", lives.into_iter().flatten().min()),
        false => table.imply("idle_timeout", Duration::from_secs(1)),
    };
    let timeouts = nodes.iter().map(|node| settings.of_node(node.ids[0]).time("connect_timeout"));
    let timeouts = timeouts.map(|timeout| timeout.value.unwrap_or(KERNELS_PATIENCE));
    table.imply("connect_timeout", timeouts.fold(SHORTEST_CONNECT_TIMEOUT, Duration::max));
}

fn tls(settings: &Settings, tls: &mut Table) {
    let authority = settings.text("ssl_ca_cert");
    if !settings.flag("ssl").value {
        tls.imply("mode", "disable");
    } else if !authority.value.is_empty() {
        authority.put(tls, "ca_file");
    }
}
