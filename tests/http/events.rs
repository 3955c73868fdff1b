//! Server-sent events and WebSockets.

use std::thread;
use std::time::Duration;

use crate::scene::{Scene, Setup};
use crate::support::wire::GET;
use crate::support::{Peer, finish, python};

const EVENTS: &str =
    "HTTP/1.1 200 OK|Content-Type: text/event-stream; charset=utf-8|Transfer-Encoding: chunked||";
const EVENT: &str = "9|data: 1\n\n|";
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/http/with_websockets.py");

#[test]
fn events_come_one_by_one_through_silences_that_would_end_another_body() {
    let scene = Scene::new("body_timeout = '100ms'", "");
    let (mut client, mut server) = scene.relay(GET, EVENTS);
    client.expect(EVENTS);
    for _ in 0..2 {
        thread::sleep(Duration::from_millis(300));
        server.send(EVENT);
        client.expect(EVENT);
    }
    server.send("0||");
    client.expect("0||").send(GET);
    server.expect(GET);
}

#[test]
fn a_silent_event_stream_ends_after_stream_timeout() {
    let scene = Scene::new("stream_timeout = '100ms'", "");
    let (mut client, mut server) = scene.relay(GET, EVENTS);
    client.expect(EVENTS).expect_close();
    server.expect_close();
    assert_eq!(scene.failures("response_timeout"), 1);
}

#[test]
fn a_client_that_closes_frees_the_server_of_a_silent_event_stream() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(GET, EVENTS);
    client.expect(EVENTS);
    drop(client);
    server.expect_close();
}

#[test]
fn a_client_that_half_closed_after_its_request_gets_its_events() {
    let scene = Scene::new("", "");
    let mut client = scene.client();
    client.send(GET).half_close();
    let mut server = scene.accept();
    server.expect(GET).send(EVENTS);
    client.expect(EVENTS);
    server.send(EVENT);
    client.expect(EVENT);
}

#[test]
fn a_websocket_carries_messages_pings_and_its_close_through_silences() {
    let server = Peer::start("PORT", |file, _| {
        let mut command = python();
        command.args([SCRIPT, "serve", file]);
        command
    });
    let (other_servers, listener_keys) = (&[server.address], "body_timeout = '100ms'");
    let scene = Setup { servers: 0, other_servers, listener_keys, ..Setup::USUAL }.start();
    let url = format!("ws://{}/", scene.address());
    assert_eq!(finish(python().args([SCRIPT, "talk", &url])).success(), "done");
}
