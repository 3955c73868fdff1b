//! SHOW CLIENTS and SHOW SERVERS. `ptr` and `link` are ids, by which the two can be joined.

use std::collections::HashMap;

use stillwell_runtime::Activity;
use stillwell_runtime::operations::{ClientRow, ConnectionRow};

use crate::PROTOCOL;
use crate::console::Console;
use crate::console::table::{Row, Value, host_and_port, row, time_ago};

pub(super) const COLUMNS: &str = "type user database state addr #port local_addr #local_port \
    connect_time request_time #wait #wait_us #close_needed ptr link #remote_pid tls \
    application_name #id activity";

const ZONE: &str = " UTC";

/// As in PgBouncer, a client is `active` unless it waits. `activity` says more.
pub(super) fn client(client: &ClientRow) -> Row {
    let is_waiting = client.state == Activity::Waiting;
    let wait = if is_waiting { client.state_for.0 } else { Default::default() };
    let (host, port) = host_and_port(&client.peer);
    [
        row!["C", client.user.as_deref(), client.database.as_deref()],
        row![if is_waiting { "waiting" } else { "active" }, host, port, Value::Null, Value::Null],
        row![time_ago(client.connected_for.0, ZONE), time_ago(client.state_for.0, ZONE)],
        row![wait.as_secs(), wait.subsec_micros(), Value::Null, client.id.to_string()],
        row![client.connection.map(|id| id.to_string()), Value::Null, Value::Null],
        row![client.application.as_deref().unwrap_or_default(), client.id],
        row![<&str>::from(client.state)],
    ]
    .concat()
}

pub(super) fn servers(console: &Console, clients: &[ClientRow]) -> Vec<Row> {
    let holders: HashMap<_, _> =
        clients.iter().filter_map(|client| Some((client.connection?, client))).collect();
    let mut connections = console.operations.connections();
    connections.retain(|connection| connection.protocol == PROTOCOL);
    connections.sort_unstable_by_key(|connection| connection.id);
    connections.iter().map(|it| server(it, holders.get(&it.id).copied())).collect()
}

fn server(connection: &ConnectionRow, holder: Option<&ClientRow>) -> Row {
    let (host, port) = host_and_port(&connection.address);
    let request_time = holder.map(|client| time_ago(client.state_for.0, ZONE));
    [
        row!["S", connection.user.as_deref(), connection.database.as_deref()],
        row![
            if holder.is_some() { "active" } else { "idle" },
            host,
            port,
            Value::Null,
            Value::Null
        ],
        row![time_ago(connection.age.0, ZONE), request_time, 0, 0, Value::Null],
        row![connection.id.to_string(), holder.map(|client| client.id.to_string())],
        row![connection.process, if connection.tls { "TLS" } else { "" }],
        row![holder.and_then(|client| client.application.as_deref()), connection.id],
        row![holder.map(|client| <&str>::from(client.state))],
    ]
    .concat()
}
