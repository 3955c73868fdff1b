//! How a TCP client gets a server.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::Signal;

use crate::rig::*;
use crate::support::wire::{Puppet, Wire};
use crate::support::{Proxy, free_port, wait_until};

fn wait_for_queued(proxy: &Proxy, count: u64) {
    proxy.wait_for_metric("stillwell_pool_waiters", &[("backend", "back")], count);
}

/// A client that has got through, and its server.
fn occupy(proxy: &Proxy, server: &Puppet) -> (Wire, Wire) {
    let (mut client, mut server) = (client(proxy), server.accept());
    server.send("in");
    client.expect("in");
    (client, server)
}

/// The proxy finds all that `act` has done at once.
fn while_stopped<T>(proxy: &Proxy, act: impl FnOnce() -> T) -> T {
    proxy.signal(Signal::STOP);
    wait_until("every thread to stop", || {
        let mut threads = fs::read_dir(format!("/proc/{}/task", proxy.id())).unwrap().flatten();
        threads.all(|it| {
            fs::read_to_string(it.path().join("stat")).is_ok_and(|it| it.contains(") T "))
        })
    });
    let result = act();
    proxy.signal(Signal::CONT);
    result
}

#[test]
fn connections_are_spread_and_a_dead_server_costs_none() {
    let dead = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
    let servers = [serving(|mut it| _ = it.send("a")), dead, serving(|mut it| _ = it.send("b"))];
    let proxy = Proxy::start(&config("tcp", &servers, "", ""));
    let hear = |_| std::io::read_to_string(client(&proxy).0).unwrap();
    let heard: String = (0..12).map(hear).collect();
    assert!(heard.len() == 12 && heard.contains('a') && heard.contains('b'), "{heard}");
}

#[test]
fn without_a_server_the_client_is_closed() {
    let proxy = tcp((Ipv4Addr::LOCALHOST, free_port()).into(), "", "");
    assert_eq!(client(&proxy).message(), None);
    endings(&proxy, "unreachable", 1);
}

#[test]
fn a_client_that_sends_and_half_closes_while_it_waits_is_served() {
    for (listener, backend, gauge, labels) in [
        ("", "max_connections = 1", "stillwell_pool_waiters", ("backend", "back")),
        ("max_clients = 1", "", "stillwell_listener_clients", ("state", "waiting")),
    ] {
        let server = Puppet::new();
        let proxy = tcp(server.address, listener, backend);
        let holder = occupy(&proxy, &server);
        let mut waiter = client(&proxy);
        proxy.wait_for_metric(gauge, &[labels], 1);
        // Longer than an HTTP client may take to half-close.
        thread::sleep(Duration::from_millis(200));
        waiter.send("question").half_close();
        assert!(server.try_accept().is_none());
        proxy.wait_for_metric(gauge, &[labels], 1);
        drop(holder);
        let mut server = server.accept();
        server.expect("question").expect_close();
        server.send("answer");
        waiter.expect("answer");
    }
}

#[test]
fn a_waiter_that_has_gone_or_timed_out_is_never_served() {
    let server = Puppet::new();
    let proxy = tcp(server.address, "", "max_connections = 1");
    let _holder = occupy(&proxy, &server);
    let mut waiter = client(&proxy);
    waiter.send("question");
    wait_for_queued(&proxy, 1);
    // A reset that comes sooner is no sign of impatience.
    thread::sleep(Duration::from_millis(200));
    waiter.reset();
    endings(&proxy, "abandoned", 1);
    wait_for_queued(&proxy, 0);

    let proxy = tcp(server.address, "", "max_connections = 1\nqueue_timeout = '1s'");
    let _holder = occupy(&proxy, &server);
    assert_eq!(client(&proxy).message(), None);
    endings(&proxy, "queue_timeout", 1);
    assert!(server.try_accept().is_none());
}

#[test]
fn what_a_client_sends_just_before_it_resets_reaches_a_server() {
    let server = Puppet::new();
    let proxy = tcp(server.address, "", "");
    // Which of the dial and the reset is noticed first still varies.
    for _ in 0..10 {
        while_stopped(&proxy, || {
            let mut hasty = client(&proxy);
            hasty.send("last words");
            hasty.reset();
        });
        server.accept().expect("last words").expect_reset();
    }
    endings(&proxy, "client_reset", 10);
}

#[test]
fn a_surge_of_clients_leaves_a_descriptor_for_the_server_of_each() {
    let echo = serving(|wire| _ = std::io::copy(&mut wire.socket(), &mut wire.socket()));
    let text = format!("workers = 1\n{}", config("tcp", &[echo], "", ""));
    let proxy = Proxy::builder(&text).descriptor_limit(128).start();
    let mut clients: Vec<_> = while_stopped(&proxy, || (0..120).map(|_| client(&proxy)).collect());
    for client in &mut clients[..40] {
        client.send("at once").expect("at once");
    }
    for mut client in clients {
        client.send("in turn").expect("in turn");
    }
}
