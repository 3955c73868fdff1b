//! PostgreSQL's clients as operators see them: cards, orders, cancels and the consoles.

mod access_log;
mod cancels;
mod cards;
mod commands;
mod leaving;
mod logins;
mod pgpool;
mod views;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Proxy, wait_for};
use crate::wire::{Wire, query};

const SLEEP: &str = "select pg_sleep(600)";
const TERMINATED: &str = "FATAL:57P01 closed";

/// The row of a client, once it is in that state.
#[track_caller]
fn card(proxy: &Proxy, client: &Wire, state: &str) -> Value {
    let process = u32::from_be_bytes(*client.key.first_chunk().unwrap());
    let is_it = |row: &Value| row["process"] == process && row["state"] == state;
    wait_for(&format!("a client to be {state}"), || proxy.rows("clients").into_iter().find(is_it))
}

const OPERATORS: &str = "admin_users = 'boss'\nstats_users = ['watcher', 'app']\n";

type Row = BTreeMap<String, String>;

/// Of a listener that asks for no password.
#[track_caller]
fn console(proxy: &Proxy, user: &str) -> Wire {
    let mut wire = Wire::start(proxy.address("main"), &[("user", user), ("database", "pgbouncer")]);
    assert_eq!(wire.ready(), "R0 ZI", "{:?}", wire.error);
    wire
}

/// NULL is an empty text.
#[track_caller]
fn show(wire: &mut Wire, view: &str) -> Vec<Row> {
    let (tag, description) = wire.send(&[&query(&format!("show {view};"))]).receive().unwrap();
    assert_eq!(tag, b'T', "{}", String::from_utf8_lossy(&description));
    let (mut names, mut rest) = (Vec::new(), &description[2..]);
    while let Some(end) = rest.iter().position(|&byte| byte == 0) {
        names.push(String::from_utf8_lossy(&rest[..end]).into_owned());
        rest = &rest[end + 19..];
    }
    let row = |text: &str| {
        let values: Vec<_> =
            text.split(']').next().unwrap().split('|').map(str::to_owned).collect();
        assert_eq!(values.len(), names.len(), "{view}: {text}");
        names.iter().cloned().zip(values).collect()
    };
    wire.ready().split('[').skip(1).map(row).collect()
}

/// Those columns of each row.
#[track_caller]
fn pick(wire: &mut Wire, view: &str, columns: &str) -> Vec<String> {
    let pick = |row: &Row| columns.split(' ').map(|name| &*row[name]).collect::<Vec<_>>().join(" ");
    show(wire, view).iter().map(pick).collect()
}
