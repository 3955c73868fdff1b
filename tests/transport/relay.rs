//! What a TCP connection's two ends see of each other.

use std::io::{Read, Write};
use std::{fs, thread};

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::rig::*;
use crate::support::wire::{Puppet, Wire};
use crate::support::{Proxy, wait_until};

fn pair(proxy: &Proxy, server: &Puppet) -> (Wire, Wire) {
    let (mut client, mut server) = (client(proxy), server.accept());
    server.send("hello");
    client.expect("hello");
    (client, server)
}

/// Two connections, of which the second has its ends swapped.
fn both_ways(proxy: &Proxy, server: &Puppet) -> [(Wire, Wire); 2] {
    let (one, other) = (pair(proxy, server), pair(proxy, server));
    [one, (other.1, other.0)]
}

#[test]
fn either_side_may_half_close_first() {
    let server = Puppet::new();
    let proxy = tcp(server.address, "", "");
    for (mut first, mut second) in both_ways(&proxy, &server) {
        first.send("last").half_close();
        second.expect("last").expect_close();
        second.send("reply").half_close();
        first.expect("reply").expect_close();
    }
    endings(&proxy, "closed", 2);
    let bytes = |way| proxy.metric("stillwell_tcp_bytes_total", &[("direction", way)]);
    assert_eq!((bytes("to_server"), bytes("to_client")), (9, 19));
}

#[test]
fn a_reset_is_passed_on_as_a_reset() {
    let server = Puppet::new();
    let proxy = tcp(server.address, "", "");
    for (first, mut second) in both_ways(&proxy, &server) {
        first.reset();
        second.expect_reset();
    }
    endings(&proxy, "client_reset", 1);
    endings(&proxy, "server_reset", 1);
}

#[test]
fn a_reset_in_the_middle_of_a_write_does_not_pass_for_a_close() {
    let server = Puppet::new();
    let proxy = tcp(server.address, "", "");
    for (deaf, mut talker) in both_ways(&proxy, &server) {
        talker.flood(usize::MAX);
        proxy.wait_for_muted(1);
        deaf.reset();
        talker.expect_reset();
    }
}

#[test]
fn an_end_that_half_closes_and_then_resets_frees_the_connection() {
    let server = Puppet::new();
    let proxy = tcp(server.address, "", "");
    let (mut client, mut server) = pair(&proxy, &server);
    client.half_close();
    server.expect_close();
    client.reset();
    endings(&proxy, "closed", 1);
}

#[test]
fn a_server_that_speaks_and_closes_at_once_is_heard_in_full() {
    let proxy = tcp(serving(|mut wire| _ = wire.send("the time is now")), "", "");
    for _ in 0..10 {
        for mut client in [(); 8].map(|()| client(&proxy)) {
            client.expect("the time is now").expect_close();
        }
    }
}

#[test]
fn silence_ends_a_connection_and_sooner_once_it_is_half_closed() {
    let server = Puppet::new();
    let proxy = tcp(server.address, "idle_timeout = '200ms'", "");
    let (mut silent, mut its_server) = (client(&proxy), server.accept());
    silent.expect_close();
    its_server.expect_close();
    endings(&proxy, "idle_timeout", 1);

    let proxy = tcp(server.address, "half_closed_timeout = '100ms'", "");
    let [(mut open, mut its_server), (mut ending, _kept)] = both_ways(&proxy, &server);
    ending.half_close().expect_close();
    open.send("still here");
    its_server.expect("still here");
}

fn pipes(proxy: &Proxy) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", proxy.id())).unwrap();
    let targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("pipe:")).count()
}

/// Sends 24 MB that depend on `seed` to an echo, and checks what comes back.
fn echo_bulk(mut wire: Wire, seed: usize) -> Wire {
    let block: Vec<_> = (0..1_000_003).map(|index| ((index + seed) % 251) as u8).collect();
    let mut socket = wire.socket().try_clone().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| (0..24).for_each(|_| socket.write_all(&block).unwrap()));
        let mut heard = vec![0; block.len()];
        for _ in 0..24 {
            wire.0.read_exact(&mut heard).unwrap();
            assert!(heard == block);
        }
    });
    wire
}

#[test]
fn bulk_passes_intact_over_more_connections_than_there_are_pipes() {
    let echo = serving(|wire| _ = std::io::copy(&mut wire.socket(), &mut wire.socket()));
    let proxy = Proxy::start(&format!("workers = 1\n{}", config("tcp", &[echo], "", "")));
    let at_rest = pipes(&proxy);
    let transfers: Vec<_> = (0..10)
        .map(|seed| (client(&proxy), seed))
        .map(|(wire, seed)| thread::spawn(move || echo_bulk(wire, seed)))
        .collect();
    let _idle: Vec<_> = transfers.into_iter().map(|transfer| transfer.join().unwrap()).collect();
    proxy.wait_for_metric("stillwell_tcp_bytes_total", &[], 2 * 10 * 24 * 1_000_003);
    wait_until("idle connections to hold no pipe", || pipes(&proxy) == at_rest);
}

#[test]
fn bytes_left_in_a_pipe_never_reach_another_connection() {
    let server = Puppet::new();
    let proxy = Proxy::start(&format!("workers = 1\n{}", config("tcp", &[server.address], "", "")));
    let at_rest = pipes(&proxy);
    // A flow that stalls just after a short read has its bytes in a buffer instead.
    wait_until("a flow to stall in a pipe", || {
        let (deaf, mut talker) = pair(&proxy, &server);
        talker.flood(usize::MAX);
        let has_pipe = pipes(&proxy) == at_rest + 2;
        deaf.reset();
        talker.expect_reset();
        has_pipe
    });
    let (client, echo) = pair(&proxy, &server);
    thread::spawn(move || std::io::copy(&mut echo.socket(), &mut echo.socket()));
    echo_bulk(client, 0);
}

#[test]
fn bulk_is_copied_when_no_descriptor_is_left_for_a_pipe() {
    let echo = serving(|wire| _ = std::io::copy(&mut wire.socket(), &mut wire.socket()));
    let proxy = tcp(echo, "", "");
    let mut client = client(&proxy);
    client.send("in").expect("in");
    let none = Rlimit { current: Some(3), maximum: Some(3) };
    prlimit(Pid::from_raw(proxy.id() as i32), Resource::Nofile, none).unwrap();
    echo_bulk(client, 0);
}
