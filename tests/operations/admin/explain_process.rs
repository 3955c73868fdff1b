//! Diagnoses of listeners, and of the process itself.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use super::rig::*;
use crate::support::certificates::Identity;
use crate::support::postgres_wire::Wire;
use crate::support::{Proxy, Signal, wait_until};

/// An overflow from before the first look is not news, and that look is made within moments.
fn started(config: &str) -> Proxy {
    let proxy = Proxy::start(config);
    wait_until("the first look", || api(&proxy, "status")["uptime"].as_f64() > Some(0.5));
    proxy
}

#[test]
fn a_full_listener_is_told_whether_it_makes_clients_wait_or_refuses_them() {
    let server = origin("a");
    let listener =
        |name| web(name, &[server], &format!("max_clients = 1\nwhen_full = '{name}'"), "");
    let proxy = started(&(listener("wait") + &listener("refuse")));
    let _clients =
        ["wait", "wait", "refuse", "refuse"].map(|name| begin(proxy.address(name), "/hang"));
    diagnosis(&proxy, "max_clients", &["listener wait", "max_clients is 1", "1 client waiting"]);
    diagnosis(&proxy, "max_clients", &["listener refuse", "turned away 1 client"]);
}

#[test]
fn a_database_that_has_its_max_clients_is_told() {
    let proxy = started(&pooled("[postgres.database.shop]\nmax_clients = 1"));
    let _client = log_in(&proxy, "app", "shop");
    Wire::start(proxy.address("main"), &[("user", "app"), ("database", "shop")]).ready();
    diagnosis(&proxy, "max_clients", &["1 client at the max_clients of a database or a user"]);
}

#[test]
fn an_overflow_of_the_listen_queue_names_the_backlog() {
    let proxy = started(&web("app", &[origin("a")], "backlog = 2", ""));
    let (address, mut queued) = (proxy.address("app"), Vec::new());
    proxy.signal(Signal::STOP);
    wait_until("the kernel's queue to fill", || {
        let connected = TcpStream::connect_timeout(&address, Duration::from_millis(300));
        connected.map(|stream| queued.push(stream)).is_err()
    });
    proxy.signal(Signal::CONT);
    diagnosis(&proxy, "listen_overflow", &["has just overflowed", "backlog is 2"]);
}

#[test]
fn running_out_of_descriptors_names_the_limit() {
    let proxy = Proxy::builder(&web("app", &[origin("a")], "head_timeout = '2m'", ""))
        .descriptor_limit(80)
        .start();
    let halfway = |_| {
        let mut stream = connect(proxy.address("app"));
        stream.write_all(b"GET / HTTP/1.1\r\n").unwrap();
        stream
    };
    let _clients: Vec<_> = (0..100).map(halfway).collect();
    diagnosis(&proxy, "descriptors", &["limit of 80", "new clients wait"]);
}

#[test]
fn a_failed_reload_an_expired_certificate_and_a_full_log_are_told() {
    let identity = Identity::self_signed("localhost").expired();
    let keys = format!("[http.listener.secure.tls]\n{}", identity.keys());
    let config = web("secure", &[origin("a")], &keys, "")
        + &web("app", &[origin("a")], "access_log = { destination = '/dev/full' }", "");
    let proxy = started(&config);
    let long = format!("/{}", "x".repeat(60_000));
    wait_until("a line to be dropped", || {
        (0..20).for_each(|_| _ = get(proxy.address("app"), &long));
        proxy.metric("stillwell_log_dropped_lines_total", &[]) > 0
    });
    proxy.try_reload("nonsense").unwrap_err();
    diagnosis(&proxy, "reload_failed", &["the last reload failed"]);
    diagnosis(&proxy, "certificate_expiring", &["expired"]);
    diagnosis(&proxy, "log_dropped", &["log http.app has just dropped"]);
}
