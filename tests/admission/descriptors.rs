//! Running out of file descriptors.

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::origin::{Client, Origin};
use crate::support::{Directory, Proxy, wait_until};

const LIMIT: u32 = 80;
const PAUSES: &str = "stillwell_listener_accept_pauses_total";

#[test]
fn the_soft_limit_is_raised_to_the_hard_one() {
    let directory = Directory::new().unwrap();
    let file = directory.path().join("stillwell.toml");
    std::fs::write(&file, Origin::start().config("", "[admin]\naddress = '127.0.0.1:0'")).unwrap();
    let script = r#"ulimit -Sn 200 && ulimit -Hn 900 && exec "$0" run "$1""#;
    let proxy = Proxy::spawn(
        Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_stillwell")]).arg(&file),
    );
    assert_eq!(proxy.metric("stillwell_descriptor_limit", &[]), 900);
}

#[test]
fn idle_clients_make_way_for_new_ones() {
    let origin = Origin::start();
    let proxy = Proxy::builder(&origin.config("", "")).descriptor_limit(LIMIT).start();
    let _clients: Vec<_> = (0..LIMIT).map(|_| Client::of(&proxy).served()).collect();
    assert!(proxy.metric("stillwell_listener_shed_clients_total", &[]) > 0);
    assert_eq!(proxy.log().matches("out of file descriptors").count(), 1);
}

#[test]
fn idle_server_connections_make_way_for_clients() {
    let origin = Origin::start();
    let proxy = Proxy::builder(&origin.config("", "min_connections_per_server = 40"))
        .descriptor_limit(LIMIT)
        .start();
    proxy.wait_for_metric("stillwell_pool_connections", &[("state", "idle")], 40);
    let clients: Vec<_> = (0..35).map(|_| Client::of(&proxy).served()).collect();
    drop(clients);
    wait_until("the shedding to be counted", || {
        proxy.metric("stillwell_pool_closes_total", &[("reason", "shed")]) > 0
    });
}

#[test]
fn more_requests_than_descriptors_all_get_their_answer() {
    let origin = Origin::start();
    let proxy = Proxy::builder(&origin.config("", "")).descriptor_limit(LIMIT).start();
    let closed = origin.gate.write().unwrap();
    let clients: Vec<_> = (0..2 * LIMIT).map(|_| Client::of(&proxy).send()).collect();
    proxy.wait_for_log("out of file descriptors");
    drop(closed);
    for mut client in clients {
        client.served_by();
    }
}

#[test]
fn clients_that_cannot_be_shed_leave_the_rest_queued_without_a_busy_loop() {
    let origin = Origin::start();
    let started = Instant::now();
    let proxy = Proxy::builder(&origin.config("", "")).descriptor_limit(LIMIT).start();
    let halfway = |_| {
        let mut client = Client::of(&proxy);
        client.0.get_mut().write_all(b"GET / HTTP/1.1\r\n").unwrap();
        client
    };
    let mut clients: Vec<_> = (0..2 * LIMIT).map(halfway).collect();
    wait_until("accepting to pause a while", || proxy.metric(PAUSES, &[]) >= 20);
    assert!(proxy.metric("stillwell_listener_backlog_depth", &[]) > u64::from(LIMIT));
    // However slow the machine is, it can't have tried more often than once per pause.
    let pauses = proxy.metric(PAUSES, &[]);
    assert!(Duration::from_millis(10 * (pauses - 1)) <= started.elapsed(), "{pauses} pauses");

    clients[0].0.get_mut().write_all(b"Host: test\r\n\r\n").unwrap();
    assert_eq!(clients[0].served_by(), 0);
}
