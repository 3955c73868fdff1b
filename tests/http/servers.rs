//! Several servers, some of them down, and the life of connections to them.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::net::{self, AddressFamily, SocketType};

use crate::scene::{Scene, Setup, serve_numbered};
use crate::support::wait_until;
use crate::support::wire::{GET, OK, POST, Wire};

/// A port of our own that refuses connections for as long as the socket is held.
fn refusing() -> (OwnedFd, SocketAddr) {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    net::bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let address = net::getsockname(&socket).unwrap().try_into().unwrap();
    (socket, address)
}

fn beside(other_servers: &[SocketAddr], servers: usize, backend_keys: &str) -> Scene {
    Setup { other_servers, servers, backend_keys, ..Setup::USUAL }.start()
}

#[test]
fn one_clients_requests_go_round_the_servers() {
    let scene = Scene::with_servers(3, "").numbered("");
    let mut client = scene.client();
    assert_eq!([(); 6].map(|()| client.ask(GET)), ["1", "2", "3", "1", "2", "3"]);
}

#[test]
fn a_server_that_refuses_is_skipped_whatever_the_method() {
    let ((_first, first), (_second, second)) = (refusing(), refusing());
    let scene = beside(&[first, second], 1, "").numbered("Keep-Alive: timeout=600|");
    let mut client = scene.client();
    assert_eq!([(); 6].map(|()| client.ask(POST)), ["1"; 6]);
    assert!(scene.retries("unreachable") >= 2);
}

#[test]
fn when_every_server_refuses_the_answer_does_not_wait_for_the_queue() {
    let ((first, first_address), (_second, second)) = (refusing(), refusing());
    let scene = beside(&[first_address, second], 0, "queue_timeout = \"1h\"");
    for _ in 0..3 {
        assert!(
            scene.client().send(POST).expect_failure(502).contains("No server could be reached")
        );
    }
    assert_eq!(scene.failures("unreachable"), 3);

    net::listen(&first, 8).unwrap();
    serve_numbered(vec![first.into()], "");
    wait_until("the server to be used again", || {
        scene.client().send(GET).message().unwrap().1 == "1"
    });
}

/// Fills the accept queue of a server that listens with a backlog of 0, so that dials get no answer.
fn swamp(address: SocketAddr) -> Vec<TcpStream> {
    let dial = || TcpStream::connect_timeout(&address, Duration::from_millis(200)).ok();
    std::iter::from_fn(dial).take(16).collect()
}

fn listening_without_backlog() -> (TcpListener, SocketAddr) {
    let (socket, address) = refusing();
    net::listen(&socket, 0).unwrap();
    (socket.into(), address)
}

#[test]
fn a_server_that_never_answers_a_dial_is_given_up_at_connect_timeout() {
    let (_server, address) = listening_without_backlog();
    let _queued = swamp(address);
    let scene = beside(&[address], 0, "connect_timeout = \"200ms\"\nqueue_timeout = \"1h\"");
    let start = Instant::now();
    scene.client().send(GET).expect_failure(502);
    assert!(start.elapsed() < Duration::from_secs(5), "the default connect_timeout was used");
}

#[test]
fn a_server_that_answers_no_dial_but_is_at_work_is_waited_for() {
    let (listener, address) = listening_without_backlog();
    let scene = beside(&[address], 0, "connect_timeout = \"1s\"");
    let (mut first, mut second) = (scene.client(), scene.client());
    first.send(GET);
    let mut server = Wire::new(listener.accept().unwrap().0);
    let _queued = swamp(address);
    second.send(POST);
    scene.proxy.wait_for_metric("stillwell_pool_waits_total", &[], 3);
    server.expect(GET).send(OK).expect(POST).send(OK);
    second.expect(OK);
}

#[test]
fn max_dials_holds_back_further_dials() {
    let (_server, address) = listening_without_backlog();
    let _queued = swamp(address);
    let scene = beside(&[address], 0, "max_dials = 2\nconnect_timeout = \"1m\"");
    let _clients = [(); 3].map(|()| scene.queue(GET));
    assert_eq!(scene.proxy.metric("stillwell_pool_waits_total", &[("reason", "dial_limit")]), 1);
}

#[test]
fn idle_timeout_and_max_lifetime_close_pooled_connections() {
    for key in ["idle_timeout", "max_lifetime"] {
        let scene = Scene::new("", &format!("{key} = \"200ms\""));
        let (mut client, mut server) = scene.relay(GET, OK);
        client.expect(OK);
        server.expect_close();
    }
}

#[test]
fn the_warm_minimum_is_dialled_before_any_request_and_again_after_a_close() {
    let scene = Scene::new("", "min_connections_per_server = 2").numbered("");
    wait_until("two connections", || scene.connections() == 2);
    let scene = Scene::new("", "min_connections_per_server = 1");
    drop(scene.accept());
    let (mut server, mut client) = (scene.accept(), scene.client());
    client.send(GET);
    server.expect(GET);
}
