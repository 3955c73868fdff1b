//! The kernel's queue, and the way from it to a worker.

use std::net::TcpStream;
use std::time::Duration;

use stillwell_runtime::net::backlog_limit;

use crate::support::origin::{Client, Origin};
use crate::support::{Proxy, Signal, wait_until};

#[test]
fn the_default_is_the_kernels_limit_and_asking_for_more_gets_a_warning() {
    let (origin, limit) = (Origin::start(), u64::from(backlog_limit().unwrap()));
    for (key, warns) in [(String::new(), false), (format!("backlog = {}", limit + 1), true)] {
        let proxy = Proxy::start(&origin.config(&key, ""));
        assert_eq!(proxy.metric("stillwell_listener_backlog_limit", &[]), limit);
        assert_eq!(proxy.log().contains("net.core.somaxconn"), warns, "{}", proxy.log());
    }
}

#[test]
fn overflows_are_counted_for_the_listener_that_had_them() {
    let origin = Origin::start();
    let other = "[http.listener.other]\naddress = '127.0.0.1:0'\nbackend = 'app'\n";
    let proxy = Proxy::start(&(origin.config("backlog = 2", "") + other));
    let address = proxy.address("web");

    proxy.signal(Signal::STOP);
    let mut queued = Vec::new();
    wait_until("the kernel's queue to fill", || {
        TcpStream::connect_timeout(&address, Duration::from_millis(500))
            .map(|stream| queued.push(stream))
            .is_err()
    });
    proxy.signal(Signal::CONT);

    let overflows = |listener| {
        proxy.metric("stillwell_listener_backlog_overflows_total", &[("listener", listener)])
    };
    assert!(overflows("web") > 0);
    assert_eq!(overflows("other"), 0);
    proxy.wait_for_metric("stillwell_listener_backlog_depth", &[], 0);
}

#[test]
fn a_surge_is_accepted_at_once_and_spread_evenly_while_the_pool_is_full() {
    let origin = Origin::start();
    let proxy = Proxy::start(&format!("workers = 4\n{}", origin.config("", "max_connections = 2")));
    let closed = origin.gate.write().unwrap();
    let clients: Vec<_> = (0..200).map(|_| Client::of(&proxy).send()).collect();

    proxy.wait_for_metric("stillwell_pool_waiters", &[], 198);
    assert_eq!(proxy.metric("stillwell_listener_backlog_depth", &[]), 0);
    for worker in ["0", "1", "2", "3"] {
        assert_eq!(proxy.metric("stillwell_worker_clients", &[("worker", worker)]), 50);
    }
    drop(closed);
    for mut client in clients {
        assert!(client.served_by() < 2);
    }
}
