//! Every wait ends. Each test shortens one timeout, so no other can be the one that fires.

use std::thread;
use std::time::{Duration, Instant};

use crate::scene::Scene;
use crate::support::wait_until;
use crate::support::wire::{GET, OK, PATIENCE, Wire};

#[test]
fn an_idle_client_is_closed_without_a_word() {
    let scene = Scene::new("idle_timeout = \"200ms\"", "");
    let (mut client, mut server) = scene.relay(GET, "");
    // The empty line that some clients send after a request is not the start of another.
    client.send("|");
    server.send(OK);
    client.expect(OK).expect_close();
    assert_eq!(scene.failures("head_timeout"), 0);
}

#[test]
fn a_client_that_never_speaks_is_closed_without_a_word() {
    let scene = Scene::new("head_timeout = \"200ms\"", "");
    scene.client().expect_close();
    assert_eq!(scene.failures("head_timeout"), 0);
}

#[test]
fn half_a_head_gets_a_408_also_on_a_later_request() {
    let scene = Scene::new("head_timeout = \"1s\"", "");
    scene.relay(GET, OK).0.expect(OK).send("GET / HT").expect_failure(408);
}

#[test]
fn dribbling_does_not_extend_the_heads_deadline() {
    let scene = Scene::new("head_timeout = \"1s\"", "");
    let (mut client, start) = (scene.client(), Instant::now());
    client.send("GET / HTTP/1.1|Host: a|A: ");
    while scene.failures("head_timeout") == 0 {
        assert!(start.elapsed() < PATIENCE);
        client.send("a");
        thread::sleep(Duration::from_millis(20));
    }
    client.expect_failure(408);
}

#[test]
fn a_stalled_body_gets_a_408() {
    let scene = Scene::new("body_timeout = \"200ms\"", "");
    let (mut client, mut server) = scene.relay("POST / HTTP/1.1|Host: a|Content-Length: 2||h", "");
    client.expect_failure(408);
    server.expect_close();
    assert_eq!(scene.failures("body_timeout"), 1);
}

#[test]
fn so_does_one_that_has_begun_a_long_body_without_waiting_for_its_100() {
    let scene = Scene::new("body_timeout = \"500ms\"", "");
    let head = "POST / HTTP/1.1|Host: a|Expect: 100-continue|Content-Length: 900000||";
    let (mut client, _server) = scene.relay(head, "");
    client.send("x").expect_failure(408);
}

#[test]
fn a_server_that_has_stopped_reading_learns_at_once_that_it_is_given_up() {
    let scene = Scene::new("", "response_timeout = \"500ms\"");
    let (mut client, server) =
        scene.relay("POST / HTTP/1.1|Host: a|Content-Length: 1000000000||", "");
    client.flood(64 << 20);
    // It reads nothing, so a close would never reach it.
    wait_until("the reset", || server.socket().take_error().unwrap().is_some());
    scene.wait_for_failures("response_timeout", 1);
}

#[test]
fn bodies_that_keep_moving_outlast_their_timeouts() {
    let scene = Scene::new("body_timeout = \"1s\"", "response_timeout = \"1s\"");
    let (mut client, mut server) = scene.relay("POST / HTTP/1.1|Host: a|Content-Length: 30||", "");
    let trickle = |from: &mut Wire, to: &mut Wire| {
        for _ in 0..30 {
            thread::sleep(Duration::from_millis(50));
            from.send("x");
            to.expect("x");
        }
    };
    trickle(&mut client, &mut server);
    server.send("HTTP/1.1 200 OK|Content-Length: 30||");
    trickle(&mut server, client.expect("HTTP/1.1 200 OK|Content-Length: 30||"));
}

#[test]
fn a_client_that_stops_reading_is_dropped() {
    let scene = Scene::new("body_timeout = \"200ms\"", "");
    let (mut client, mut server) = scene.relay(GET, "HTTP/1.1 200 OK||");
    server.flood(1 << 30);
    scene.wait_for_failures("send_timeout", 1);
    client.expect_reset();
}

#[test]
fn a_silent_server_means_504_and_no_replay() {
    let scene = Scene::new("", "response_timeout = \"200ms\"");
    for request in [GET, "PUT / HTTP/1.1|Host: a|Expect: 100-continue|Content-Length: 2||"] {
        let (mut client, mut server) = scene.relay(request, "");
        client.expect_failure(504);
        server.expect_close();
    }
    scene.expect_no_connection();
    assert_eq!(scene.failures("response_timeout"), 2);
}

#[test]
fn a_server_that_stalls_in_its_body_is_cut_off() {
    let scene = Scene::new("body_timeout = \"200ms\"", "");
    let beginning = "HTTP/1.1 200 OK|Content-Length: 2||o";
    let (mut client, _server) = scene.relay(GET, beginning);
    client.expect(beginning).expect_close();
    assert_eq!(scene.failures("response_timeout"), 1);
}

#[test]
fn response_timeout_ends_with_the_head() {
    let scene = Scene::new("", "response_timeout = \"1s\"");
    let beginning = "HTTP/1.1 200 OK|Content-Length: 2||o";
    let (mut client, mut server) = scene.relay(GET, beginning);
    client.expect(beginning);
    thread::sleep(Duration::from_millis(1200));
    server.send("k");
    client.expect("k");
}
