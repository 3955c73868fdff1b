//! A reused connection dies: who is sent again, and how the others keep clear of it.
//!
//! The pauses here are the thing under test: they age a connection.

use std::thread::sleep;
use std::time::Duration;

use crate::scene::Scene;
use crate::support::wire::{GET, OK, POST, Wire};

fn put(length: usize) -> String {
    format!("PUT / HTTP/1.1|Host: a|Content-Length: {length}||{}", "x".repeat(length))
}

/// A client, and the pooled connection that served its first request. Its server promises a long
/// idle limit, so that on a slow machine every request may still take it.
fn warm(scene: &Scene) -> (Wire, Wire) {
    let (mut client, server) =
        scene.relay(GET, "HTTP/1.1 200 OK|Keep-Alive: timeout=600|Content-Length: 2||ok");
    client.expect(OK);
    (client, server)
}

/// Sends `request`, and lets `server` die once it has read it.
fn lose(request: &str, client: &mut Wire, mut server: Wire) {
    client.send(request);
    server.expect(request);
}

#[test]
fn idempotent_requests_up_to_64_kib_are_sent_again_on_a_new_connection() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = warm(&scene);
    let chunked = "PUT / HTTP/1.1|Host: a|Transfer-Encoding: chunked||2|hi|0||";
    for request in [GET, "DELETE / HTTP/1.1|Host: a||", chunked, &put(64 * 1024)] {
        lose(request, &mut client, server);
        server = scene.accept();
        server.expect(request).send(OK);
        client.expect(OK);
    }
    assert_eq!((scene.retries("connection_lost"), scene.failures("server_closed")), (4, 0));
}

#[test]
fn a_replay_may_begin_while_the_body_is_still_arriving() {
    let scene = Scene::new("", "");
    let (mut client, server) = warm(&scene);
    let request = put(10);
    let (first, rest) = request.split_at(request.len() - 5);
    lose(first, &mut client, server);
    let mut server = scene.accept();
    client.send(rest);
    server.expect(&request).send(OK);
    client.expect(OK);
}

#[test]
fn a_replay_skips_the_other_idle_connections_and_happens_once() {
    let scene = Scene::new("", "");
    let (mut other_client, mut other_server) = scene.relay(GET, "");
    let (mut client, mut server) = warm(&scene);
    client.send(GET);
    server.expect(GET);
    other_server.send(OK);
    other_client.expect(OK);
    drop(server);
    scene.accept().expect(GET);
    client.expect_failure(502);
    scene.expect_no_connection();
}

#[test]
fn other_requests_are_answered_and_never_sent_again() {
    for request in [POST, "PATCH / HTTP/1.1|Host: a||", &put(64 * 1024 + 1)] {
        let scene = Scene::new("", "");
        let (mut client, server) = warm(&scene);
        lose(request, &mut client, server);
        client.expect_failure(502);
        scene.expect_no_connection();
        assert_eq!(scene.failures("server_closed"), 1);
    }
}

#[test]
fn nothing_is_sent_again_after_the_first_byte_of_a_response() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = warm(&scene);
    client.send(GET);
    server.expect(GET).send("H").half_close();
    client.expect_failure(502);
    scene.expect_no_connection();
}

#[test]
fn nothing_is_sent_again_when_a_new_connection_dies() {
    let scene = Scene::new("", "");
    let (mut client, _) = scene.relay(GET, "");
    client.expect_failure(502);
    scene.expect_no_connection();
}

#[test]
fn the_other_modes_answer_instead_of_replaying() {
    for mode in ["never", "safe", "aggressive", "always"] {
        let scene = Scene::new("", &format!("reuse = \"{mode}\""));
        let (mut client, server) = warm(&scene);
        lose(GET, &mut client, server);
        client.expect_failure(502);
        scene.expect_no_connection();
    }
}

#[test]
fn while_the_limit_is_unknown_only_replayable_requests_take_a_connection_idle_for_over_a_second() {
    let scene = Scene::new("", "").numbered("");
    let mut client = scene.client();
    assert_eq!(client.ask(GET), "1");
    sleep(Duration::from_millis(1100));
    assert_eq!(client.ask(GET), "1");
    sleep(Duration::from_millis(1100));
    assert_eq!(client.ask(POST), "2");
}

#[test]
fn an_advertised_limit_narrows_or_widens_the_window() {
    for (limit, pause, connection) in [(1, 600, "2"), (600, 1100, "1")] {
        let scene = Scene::new("", "").numbered(&format!("Keep-Alive: timeout={limit}|"));
        let mut client = scene.client();
        assert_eq!(client.ask(POST), "1");
        sleep(Duration::from_millis(pause));
        assert_eq!(client.ask(POST), connection);
    }
}

#[test]
fn the_limit_is_learned_from_an_idle_close_and_grows_back() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = warm(&scene);
    let start = std::time::Instant::now();
    server.half_close().expect_close();
    let beyond_the_window = start.elapsed() + Duration::from_millis(300);

    client.send(POST);
    let mut aging = scene.accept();
    aging.expect(POST).send(OK);
    client.expect(OK);
    sleep(beyond_the_window);
    client.send(POST);
    let mut fresh = scene.accept();
    fresh.expect(POST).send("HTTP/1.1 200 OK|Connection: close|Content-Length: 2||ok");
    client.expect(OK);

    // A connection that is still good after a long pause shows that the close was no idle limit.
    sleep(beyond_the_window * 7);
    client.send(GET);
    aging.expect(GET).send(OK);
    client.expect(OK);
    sleep(beyond_the_window);
    client.send(POST);
    aging.expect(POST);
}
