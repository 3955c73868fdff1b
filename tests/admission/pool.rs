//! The pool's decisions, carried out on real sockets.

use crate::support::certificates::LOCALHOST;
use crate::support::origin::{Client, Origin};
use crate::support::{Proxy, wait_until};

const CLOSES: &str = "stillwell_pool_closes_total";

#[test]
fn one_connection_serves_clients_on_every_worker() {
    let origin = Origin::start();
    let proxy = Proxy::start(&format!("workers = 4\n{}", origin.config("", "")));
    let mut clients = Vec::new();
    for _ in 0..4 {
        let mut client = Client::of(&proxy).send();
        assert_eq!(client.served_by(), 0);
        proxy.wait_for_metric("stillwell_pool_connections", &[("state", "idle")], 1);
        clients.push(client);
    }
    assert_eq!(proxy.metric("stillwell_pool_leases_total", &[("source", "sibling")]), 3);
    assert_eq!(proxy.metric("stillwell_pool_takeovers_total", &[]), 3);
}

#[test]
fn waiters_are_counted_by_what_stops_them_and_leave_when_their_time_is_up() {
    let origin = Origin::start();
    let proxy =
        Proxy::start(&origin.config("", "max_connections_per_server = 1\nqueue_timeout = '1s'"));
    let closed = origin.gate.write().unwrap();
    let mut first = Client::of(&proxy).send();
    proxy.wait_for_metric("stillwell_pool_connections", &[("state", "busy")], 1);

    assert!(Client::of(&proxy).send().head().starts_with("http/1.1 503"));
    assert_eq!(
        proxy.metric("stillwell_pool_waits_total", &[("reason", "server_connection_limit")]),
        1
    );
    assert_eq!(proxy.metric("stillwell_pool_wait_ends_total", &[("outcome", "timed_out")]), 1);
    drop(closed);
    first.served_by();
}

#[test]
fn connections_end_when_idle_or_old() {
    for (keys, reason) in
        [("idle_timeout = '100ms'", "idle_timeout"), ("max_lifetime = '100ms'", "max_lifetime")]
    {
        let origin = Origin::start();
        let proxy = Proxy::start(&origin.config("", keys));
        let client = Client::of(&proxy).served();
        proxy.wait_for_metric(CLOSES, &[("reason", reason)], 1);
        wait_until("the server to see the close", || origin.open_connections() == 0);
        assert_eq!(client.send().served_by(), 1);
    }
}

#[test]
fn the_warm_minimum_is_there_before_any_client_and_is_replaced_as_it_ages() {
    let origin = Origin::start();
    let proxy =
        Proxy::start(&origin.config("", "min_connections_per_server = 3\nmax_lifetime = '300ms'"));
    wait_until("a second generation", || {
        proxy.metric("stillwell_pool_dials_total", &[("reason", "warm_minimum")]) >= 6
    });
    wait_until("three connections at the server", || origin.open_connections() == 3);
}

#[test]
fn the_manual_lists_every_metric() {
    let config = format!(
        "dns.hosts_file = 'hosts'
         postgres.listener.a = {{ address = '127.0.0.1:0', backend = 'a' }}
         postgres.backend.a = {{ servers = ['db:1'], auth_user = 'finder' }}
         postgres.listener.d = {{ address = '127.0.0.1:0', backend = 'd' }}
         postgres.backend.d.servers = ['127.0.0.1:1', 'db:1']
         postgres.backend.d.monitor.user = 'watcher'
         postgres.backend.d.failover_command = 'true'
         http.listener.b = {{ address = '127.0.0.1:0', backend = 'b', request_id = true }}
         http.backend.b = {{ servers = ['127.0.0.1:1'], check = {{}} }}
         tcp.backend.c = {{ servers = ['127.0.0.1:1'] }}
         [tcp.listener.c]
         address = '127.0.0.1:0'
         accept_proxy = ['127.0.0.1']
         rule = [{{ backend = 'c' }}]
         [tcp.listener.c.tls]
         {}",
        LOCALHOST.keys()
    );
    let page = Proxy::builder(&config).file("hosts", "127.0.0.1 db\n").start().metrics().text;
    let mut served: Vec<_> =
        page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    served.sort_unstable();
    let manual = include_str!("../../docs/metrics.md");
    let mut listed: Vec<_> =
        manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    listed.retain(|name| name.starts_with("stillwell_"));
    listed.sort_unstable();
    assert_eq!(served, listed);
}
