//! A change of primary under load.

mod load;
mod patroni;
mod paused;

use std::net::SocketAddr;
use std::time::Instant;

use self::load::{Load, connect};
use self::patroni::Patroni;
use crate::rig::{Cluster, WHICH, config};
use crate::support::{Proxy, wait_until};
use crate::wire::{SYNC, Wire, bind, execute, parse};

#[test]
fn clients_outlive_a_fast_shutdown_and_a_promotion() {
    by_hand("");
}

#[test]
fn clients_whose_reads_are_routed_outlive_a_fast_shutdown_and_a_promotion() {
    by_hand("route_reads = true");
}

#[test]
fn clients_outlive_switchovers_by_patroni() {
    let patroni = Patroni::start();
    for backend in ["", "route_reads = true"] {
        under_load(patroni.addresses(), backend, || patroni.switch_over());
    }
}

fn by_hand(backend: &str) {
    let mut cluster = Cluster::start();
    let servers = cluster.servers.iter().map(|server| server.address()).collect();
    under_load(servers, backend, || {
        cluster[0].stop();
        let gone = Instant::now();
        cluster[1].promote();
        cluster[2].follow(cluster[1].port());
        (gone, cluster[1].address())
    });
}

/// `switch_over` gives a moment at which the old primary had ended, and the new one's address.
fn under_load(
    servers: Vec<SocketAddr>,
    backend: &str,
    switch_over: impl FnOnce() -> (Instant, SocketAddr),
) {
    let proxy = Proxy::start(&config(servers, "", backend));
    let address = proxy.address("main");
    let ledger = "drop table if exists ledger; create table ledger (id int)";
    assert_eq!(connect(address).sql(ledger), "C C ZI");
    let mut idle: Vec<_> = (0..5).map(|number| idle_client(address, number)).collect();
    let (mut open, mut pinned) = (connect(address), connect(address));
    assert_eq!(open.sql("begin; insert into ledger values (-1)"), "C C ZT");
    assert_eq!(pinned.sql("create temporary table own (x int)"), "C ZI");
    if backend.contains("route_reads") {
        let primary = open.value(WHICH);
        wait_until("a read on a standby", || connect(address).value(WHICH) != primary);
    }

    let load = Load::start(address);
    load.wait_for_progress();
    let (gone, primary) = switch_over();
    load.wait_for_progress();
    let record = load.finish();
    eprintln!("with {backend:?}: {record}");
    record.check(Some(gone), &mut connect(primary));

    for (number, client) in idle.iter_mut().enumerate() {
        let seen = client.send(&[&bind("mine"), &execute(0), SYNC]).ready();
        assert_eq!(seen, format!("2 [{number}|1{number}1ms] C ZI"), "{:?}", client.error);
        let written = client.value("insert into ledger values (-2) returning inet_server_port()");
        assert_eq!(written, primary.port().to_string());
    }
    let seen = open.sql("insert into ledger values (-1)");
    assert_eq!(seen, "ERROR:40001 ZE", "{:?}", open.error);
    assert_eq!(open.sql("rollback"), "C ZI");
    assert_eq!(open.value("select count(*) from ledger where id = -1"), "0");
    assert!(pinned.ready().starts_with("FATAL:"), "{:?}", pinned.error);
}

/// Has a setting and a prepared statement that no other has.
fn idle_client(address: SocketAddr, number: usize) -> Wire {
    let mut client = connect(address);
    assert_eq!(client.sql(&format!("set lock_timeout = 1{number}1")), "C ZI");
    let sql = format!("select {number}, current_setting('lock_timeout')");
    assert_eq!(client.send(&[&parse("mine", &sql), SYNC]).ready(), "1 ZI");
    client
}
