//! PostgreSQL's clients as operators see them: cards, orders, cancels and the consoles.

mod cancels;
mod cards;
mod leaving;

use serde_json::Value;

use crate::support::{Proxy, wait_for};
use crate::wire::Wire;

const SLEEP: &str = "select pg_sleep(600)";
const TERMINATED: &str = "FATAL:57P01 closed";

/// The row of a client, once it is in that state.
#[track_caller]
fn card(proxy: &Proxy, client: &Wire, state: &str) -> Value {
    let process = u32::from_be_bytes(*client.key.first_chunk().unwrap());
    let is_it = |row: &Value| row["process"] == process && row["state"] == state;
    wait_for(&format!("a client to be {state}"), || proxy.rows("clients").into_iter().find(is_it))
}
