//! Other servers, for a backend without a monitor.

use std::net::SocketAddr;
use std::sync::LazyLock;

use super::log_in;
use crate::rig::{SERVER, TRUST, config, wait_for_queued};
use crate::support::{Postgres, Proxy, free_port, wait_until};
use crate::wire::{Wire, query};

static OTHER: LazyLock<Postgres> = LazyLock::new(|| {
    let server = Postgres::start();
    server.sql("create role app login");
    server
});

const PORT: &str = "select inet_server_port()";

fn port(client: &mut Wire) -> u16 {
    client.value(PORT).parse().unwrap()
}

#[test]
fn a_replaced_server_finishes_its_transactions_and_its_waiters_move_on() {
    let proxy = Proxy::start(&config(&[SERVER.address()], TRUST, "pool_size = 1"));
    let [mut holder, mut waiter] = [(); 2].map(|()| log_in(&proxy, "app", "postgres"));
    assert_eq!(holder.sql("set lock_timeout = 1234"), "C ZI");
    assert_eq!(holder.sql("begin; select"), "C T [] C ZT");
    waiter.send(&[&query(PORT)]);
    wait_for_queued(&proxy, 1);

    proxy.reload(&config(&[OTHER.address()], TRUST, "pool_size = 1"));
    assert_eq!(waiter.ready(), format!("T [{}] C ZI", OTHER.port()));
    assert_eq!(port(&mut holder), SERVER.port());
    assert_eq!(holder.sql("commit"), "C ZI");
    assert_eq!(port(&mut holder), OTHER.port());
    assert_eq!(holder.value("show lock_timeout"), "1234ms");
    wait_until("one connection", || proxy.rows("connections").len() == 1);
}

#[test]
fn a_server_that_is_removed_and_put_back_still_counts_what_it_has() {
    let [first, second] =
        [&SERVER, &OTHER].map(|it| config(&[it.address()], TRUST, "pool_size = 1"));
    let proxy = Proxy::start(&first);
    let [mut holder, mut waiter] = [(); 2].map(|()| log_in(&proxy, "app", "postgres"));
    assert_eq!(holder.sql("begin; select"), "C T [] C ZT");
    proxy.reload(&second);
    proxy.reload(&first);
    waiter.send(&[&query(PORT)]);
    wait_for_queued(&proxy, 1);
    assert_eq!(holder.sql("commit"), "C ZI");
    assert_eq!(waiter.ready(), format!("T [{}] C ZI", SERVER.port()));
}

#[test]
fn a_client_that_waits_for_a_dead_server_gets_one_that_is_added() {
    let dead = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let proxy = Proxy::start(&config(&[SERVER.address()], TRUST, ""));
    let mut client = log_in(&proxy, "app", "postgres");
    proxy.reload(&config(&[dead], TRUST, ""));
    client.send(&[&query(PORT)]);
    wait_for_queued(&proxy, 1);
    proxy.reload(&config(&[dead, OTHER.address()], TRUST, ""));
    assert_eq!(client.ready(), format!("T [{}] C ZI", OTHER.port()));
}

#[test]
fn a_drained_server_is_left_for_the_next_and_with_none_clients_wait() {
    let servers = [SERVER.address(), OTHER.address()];
    let proxy = Proxy::start(&config(&servers, TRUST, ""));
    let [first, second] = servers.map(|address| address.to_string());
    let mut client = log_in(&proxy, "app", "postgres");
    assert_eq!(port(&mut client), SERVER.port());
    proxy.ctl(&["drain", &first, "--wait"]).success();
    assert_eq!(port(&mut client), OTHER.port());

    proxy.ctl(&["disable", &second]).success();
    proxy.reload(&config(&servers, TRUST, "pool_size = 3"));
    client.send(&[&query(PORT)]);
    wait_for_queued(&proxy, 1);
    proxy.ctl(&["enable", &first]).success();
    assert_eq!(client.ready(), format!("T [{}] C ZI", SERVER.port()));
}

#[test]
fn another_way_of_connecting_replaces_the_connections() {
    let proxy = Proxy::start(&config(&[SERVER.address()], TRUST, ""));
    let mut client = log_in(&proxy, "app", "postgres");
    let process = client.process();
    proxy.reload(&config(&[SERVER.address()], TRUST, "queue_timeout = '1m'"));
    assert_eq!(client.process(), process);
    proxy.reload(&config(&[SERVER.address()], TRUST, "tls.mode = 'disable'"));
    assert_ne!(client.process(), process);
}
