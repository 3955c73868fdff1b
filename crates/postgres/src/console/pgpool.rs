//! pgpool-II's views, which any client may ask for. They show the client's own backend.

use std::collections::HashMap;

use stillwell_runtime::Activity;
use stillwell_runtime::operations::{ClientRow, ConnectionRow, ServerRow};
use strum::EnumString;

use super::layout::Layout;
use super::statement::{self, Statement};
use super::table::{Row, Value, host_and_port, row, time_ago, timestamp};
use super::{Asker, Console, Role};
use crate::PROTOCOL;
use crate::wire::tag::client;
use crate::wire::{Fields, Header};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "they are pgpool-II's names")]
pub(crate) enum View {
    PoolVersion,
    PoolStatus,
    PoolNodes,
    PoolBackendStats,
    PoolHealthCheckStats,
    PoolProcesses,
    PoolPools,
    PoolCache,
}

/// Looks at the first two letters of a short request, which is all that other queries pay.
#[inline]
pub(crate) fn may_be_asked(messages: &[u8]) -> bool {
    match *messages {
        [client::QUERY, 0, 0, 0, _, first, second, ..]
        | [client::PARSE, 0, 0, 0, _, 0, first, second, ..] => {
            [first | 0x20, second | 0x20] == *b"sh" || first <= b' '
        }
        _ => false,
    }
}

/// Whether `messages` begin with a Query for a view, or with a whole batch that runs one as the
/// unnamed statement and does nothing else.
#[inline(never)]
pub(crate) fn is_asked(mut messages: &[u8]) -> bool {
    let mut next = || {
        let Header { tag, length } = Header::parse(messages).ok()??;
        Some((tag, &messages.split_off(..Header::SIZE + length)?[Header::SIZE..]))
    };
    match next() {
        Some((client::QUERY, text)) => return is_view(text),
        Some((client::PARSE, [0, text @ ..])) if is_view(text) => {}
        _ => return false,
    }
    let mut executes = false;
    loop {
        match next() {
            Some((client::BIND, [0, 0, ..]) | (client::DESCRIBE, [_, 0]) | (client::FLUSH, _)) => {}
            Some((client::EXECUTE, [0, ..])) if !executes => executes = true,
            Some((client::SYNC, _)) => return executes,
            _ => return false,
        }
    }
}

fn is_view(body: &[u8]) -> bool {
    fn after<'a>(text: &'a [u8], word: &[u8]) -> Option<&'a [u8]> {
        let (start, rest) = text.trim_ascii_start().split_at_checked(word.len())?;
        start.eq_ignore_ascii_case(word).then_some(rest)
    }
    let text = Fields(body).text().unwrap_or_default();
    after(text, b"show").and_then(|rest| after(rest, b"pool_")).is_some()
        && matches!(
            Statement::parse_all(&String::from_utf8_lossy(text)).as_deref(),
            Ok([Statement::Show(statement::View::Pgpool(_))])
        )
}

impl View {
    /// As in pgpool-II, all are text.
    pub(super) fn columns(self) -> &'static str {
        match self {
            Self::PoolVersion => "pool_version",
            Self::PoolStatus => "item value description",
            Self::PoolNodes => {
                "node_id hostname port status pg_status lb_weight role pg_role select_cnt \
                 load_balance_node replication_delay replication_state replication_sync_state \
                 last_status_change"
            }
            Self::PoolBackendStats => {
                "node_id hostname port status role select_cnt insert_cnt update_cnt delete_cnt \
                 ddl_cnt other_cnt panic_cnt fatal_cnt error_cnt"
            }
            Self::PoolHealthCheckStats => {
                "node_id hostname port status role last_status_change total_count success_count \
                 fail_count skip_count retry_count average_retry_count max_retry_count \
                 max_duration min_duration average_duration last_health_check \
                 last_successful_health_check last_skip_health_check last_failed_health_check"
            }
            Self::PoolProcesses => {
                "pool_pid start_time client_connection_count database username \
                 backend_connection_time pool_counter status"
            }
            Self::PoolPools => {
                "pool_pid start_time client_connection_count pool_id backend_id database username \
                 backend_connection_time client_connection_time client_disconnection_time \
                 client_idle_duration majorversion minorversion pool_counter pool_backendpid \
                 pool_connected status load_balance_node client_host client_port statement"
            }
            Self::PoolCache => {
                "num_cache_hits num_selects cache_hit_ratio num_hash_entries used_hash_entries \
                 num_cache_entries used_cache_entries_size free_cache_entries_size \
                 fragment_cache_entries_size"
            }
        }
    }

    pub(super) async fn rows(self, console: &Console, layout: &Layout, asker: &Asker) -> Vec<Row> {
        match self {
            // The exporter takes the first number for the version whose views it may ask for.
            Self::PoolVersion => {
                vec![row![concat!("4.3.0 (Stillwell ", env!("CARGO_PKG_VERSION"), ")")]]
            }
            Self::PoolStatus => (layout.settings(&asker.listener, &asker.backend).into_iter())
                .filter(|it| !it.key.is_empty())
                .filter(|it| asker.role != Role::Tenant || !it.key.ends_with("_users"))
                .map(|it| row![it.key, it.value, format!("Stillwell's key {}", it.key)])
                .collect(),
            Self::PoolNodes | Self::PoolBackendStats | Self::PoolHealthCheckStats => {
                let servers = console.servers(&asker.backend);
                let weights = servers.iter().map(|server| f64::from(server.weight)).sum::<f64>();
                let row = |(place, server)| {
                    let id = node_id(layout, asker, place);
                    self.node(id, server, weights, asker.server == Some(place))
                };
                servers.iter().enumerate().map(row).collect()
            }
            Self::PoolProcesses => clients(console, asker).await.iter().map(process).collect(),
            Self::PoolPools => connections(console, layout, asker).await,
            // There is no cache.
            Self::PoolCache => vec![row![0, Value::Null, 0, 0, 0, 0, 0, 0, 0]],
        }
    }

    /// Statements are not counted by kind, so `select_cnt` has all of a server's leases.
    fn node(self, id: usize, server: &ServerRow, weights: f64, is_in_use: bool) -> Row {
        let (host, port) = host_and_port(&server.address);
        let (status, own_status) = match server.state {
            "ready" => ("up", server.role.map(|_| "up")),
            "unchecked" => ("waiting", None),
            "down" => ("down", Some("down")),
            _ => ("down", None),
        };
        let (role, changed) = (server.role, server.changed.map(|time| timestamp(time, "")));
        let rest = match self {
            Self::PoolBackendStats => row![role, server.uses],
            Self::PoolHealthCheckStats => row![role, changed],
            _ => {
                let share = format!("{:.6}", f64::from(server.weight) / weights.max(1.0));
                let delay = server.lag_bytes.or((role == Some("primary")).then_some(0));
                [
                    row![own_status, share, role, role, server.uses, is_in_use.to_string()],
                    row![delay, Value::Null, Value::Null, changed],
                ]
                .concat()
            }
        };
        [row![id, host, port, status], rest].concat()
    }
}

fn node_id(layout: &Layout, asker: &Asker, place: usize) -> usize {
    let backend = layout.0.backend.get(&asker.backend);
    backend.and_then(|it| it.pooling.servers.get(place)).map_or(place, |it| it.number(place))
}

async fn clients(console: &Console, asker: &Asker) -> Vec<ClientRow> {
    let (mut clients, _) = console.clients().await;
    clients.retain(|client| {
        let is_own = client.database.as_ref() == Some(&asker.database)
            && client.user.as_ref() == Some(&asker.user);
        client.backend.as_ref() == Some(&asker.backend) && (is_own || asker.role != Role::Tenant)
    });
    clients
}

/// A client stands for a child process.
fn process(client: &ClientRow) -> Row {
    [
        row![client.id, time_ago(client.connected_for.0, ""), Value::Null],
        row![client.database.as_deref(), client.user.as_deref(), Value::Null, Value::Null],
        row![status(client)],
    ]
    .concat()
}

fn status(client: &ClientRow) -> &'static str {
    match client.state {
        Activity::Idle | Activity::Pinned => "Idle",
        Activity::IdleInTransaction => "Idle in transaction",
        _ => "Execute command",
    }
}

/// One row for each server connection. They all belong to this one process.
async fn connections(console: &Console, layout: &Layout, asker: &Asker) -> Vec<Row> {
    let (clients, servers) = (clients(console, asker).await, console.servers(&asker.backend));
    let holders: HashMap<_, _> =
        clients.iter().filter_map(|client| Some((client.connection?, client))).collect();
    let table = layout.0.tables_of_backend(&asker.backend).database(&asker.database);
    let user = table.and_then(|table| table.user.as_ref()).unwrap_or(&asker.user);
    let is_shown = |it: &&ConnectionRow| {
        let is_own =
            it.database.as_ref() == Some(&asker.database) && it.user.as_ref() == Some(user);
        it.protocol == PROTOCOL
            && it.backend == asker.backend
            && (is_own || asker.role != Role::Tenant)
    };
    let row = |it: &ConnectionRow| {
        let holder = holders.get(&it.id).copied();
        let node = servers.iter().position(|server| server.server == it.server);
        let node = node.map(|place| node_id(layout, asker, place));
        let (host, port) = holder.map(|client| host_and_port(&client.peer)).unzip();
        [
            row![std::process::id(), Value::Null, Value::Null, it.id, node],
            row![it.database.as_deref(), it.user.as_deref(), time_ago(it.age.0, "")],
            row![holder.map(|client| time_ago(client.connected_for.0, ""))],
            vec![Value::Null; 5],
            row![it.process, holder.is_some(), holder.map_or("Wait for connection", status)],
            row![Value::Null, host, port.flatten()],
        ]
        .concat()
    };
    console.operations.connections().iter().filter(is_shown).map(row).collect()
}
