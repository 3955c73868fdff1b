//! What one HTTP/2 client can cost.

use h2::Reason;

use crate::client::Client;
use crate::frames::{self, CONTINUATION, Frames, GOAWAY, HEADERS, PING, RESET, WHOLE, block};
use crate::scene::Scene;
use crate::support::wire::{GET, OK};

const HUGE: usize = 1 << 30;

#[test]
fn streams_beyond_max_streams_are_refused() {
    let scene = Scene::new("max_streams = 2", "");
    let mut client = Frames::as_client(scene.client());
    for stream in [1, 3, 5] {
        client.send(HEADERS, WHOLE, stream, &block(&frames::GET));
    }
    let refusal = client.expect(&[RESET]);
    assert_eq!((refusal.stream, refusal.reason()), (5, Reason::REFUSED_STREAM));
    for mut server in [scene.accept(), scene.accept()] {
        server.expect(GET);
    }
}

#[test]
fn a_client_that_resets_streams_as_fast_as_it_can_is_cut_off() {
    let scene = Scene::new("", "").numbered("");
    let mut client = Frames::as_client(scene.client());
    let mut streams = (1..).step_by(2);
    // Each batch is acknowledged, so that no limit on what is unread can be what ends this.
    let verdict = (0..2000).find_map(|_| {
        let batch = streams.by_ref().take(50).flat_map(|stream| {
            let request = frames::frame(HEADERS, WHOLE, stream, &block(&frames::GET));
            [request, frames::frame(RESET, 0, stream, &[0, 0, 0, 8])].concat()
        });
        let _ = std::io::Write::write_all(&mut client.0.socket(), &batch.collect::<Vec<_>>());
        Some(client.send(PING, 0, 0, &[0; 8]).expect(&[PING, GOAWAY]))
            .filter(|it| it.kind == GOAWAY)
    });
    assert_eq!(verdict.unwrap().reason(), Reason::ENHANCE_YOUR_CALM);
    client.expect_close();
    assert_eq!(scene.failures("too_many_resets"), 1);
    assert!(Client::connect(scene.address()).ask("GET /").head().starts_with("200"));
}

#[test]
fn a_head_that_is_too_large_gets_431_and_one_that_never_ends_is_cut_off() {
    let scene = Scene::new("max_head_size = '4KiB'", "");
    let mut call = Client::connect(scene.address()).ask(&format!("GET /|x: {}", "y".repeat(5000)));
    assert_eq!(call.head(), "431");

    let mut client = Frames::as_client(scene.client());
    client.send(HEADERS, 0, 1, &block(&frames::GET));
    (0..1000).for_each(|_| _ = client.send(CONTINUATION, 0, 1, &block(&[("x", "y")])));
    assert_eq!(client.expect(&[GOAWAY]).reason(), Reason::ENHANCE_YOUR_CALM);
    scene.wait_for_failures("bad_frames", 1);
    scene.expect_no_connection();
}

#[test]
fn a_stream_that_is_not_read_holds_back_its_server_and_no_other_stream() {
    let scene = Scene::new("", "");
    let client = Client::connect(scene.address());
    let _unread = client.ask("GET /");
    let mut server = scene.accept();
    server.expect(GET).send(&format!("HTTP/1.1 200 OK|Content-Length: {HUGE}||"));
    assert!(server.flood(HUGE) < 50 << 20);

    let mut call = client.ask("GET /");
    scene.accept().expect(GET).send(OK);
    assert_eq!(call.success(), "ok");
}

#[test]
fn uploads_that_wait_in_the_queue_do_not_starve_the_one_that_runs() {
    let scene = Scene::new("", "max_requests = 1").numbered("");
    let (client, body) = (Client::connect(scene.address()), "x".repeat(1 << 20));
    let head = format!("POST /|content-length: {}", body.len());
    let mut calls: Vec<_> = (0..40).map(|_| client.open(&head)).collect();
    calls.iter_mut().rev().for_each(|call| _ = call.send(&body).end(""));
    calls.iter_mut().for_each(|call| assert_eq!(call.success(), "1"));
}

#[test]
fn a_stream_that_waits_may_fill_its_window_with_small_messages() {
    let scene = Scene::new("max_streams = 1", "max_requests = 1");
    let _running = scene.relay(GET, "");
    let mut client = Frames::as_client(scene.client());
    client.send(HEADERS, frames::END_HEADERS, 1, &block(&frames::GET));
    client.send(PING, 0, 0, &[0; 8]).expect(&[PING]);
    let messages = frames::frame(frames::DATA, 0, 1, b"\0\0\0\0\x01x").repeat(40_000);
    let _ = std::io::Write::write_all(&mut client.0.socket(), &messages);
    assert_eq!(client.send(PING, 0, 0, &[0; 8]).expect(&[PING, GOAWAY]).kind, PING);
}

#[test]
fn a_stream_that_stands_still_times_out() {
    let scene = Scene::new("body_timeout = '200ms'", "");
    let mut call = Client::connect(scene.address()).open("POST /");
    assert!(call.head().starts_with("408|"));
}

#[test]
fn an_idle_connection_is_sent_goaway_but_not_one_with_a_request() {
    let scene = Scene::new("idle_timeout = '300ms'", "");
    let mut busy = Client::connect(scene.address()).ask("GET /");
    let mut server = scene.accept();
    let mut idle = Frames::as_client(scene.client());
    assert_eq!(idle.expect(&[GOAWAY]).reason(), Reason::NO_ERROR);
    idle.expect_close();
    server.expect(GET).send(OK);
    assert_eq!(busy.success(), "ok");
}

#[test]
fn a_client_beyond_max_clients_is_told_so_in_http2() {
    let scene = Scene::new("max_clients = 1\nwhen_full = 'refuse'", "");
    let (_seated, _server) = scene.relay(GET, "");
    let head = Client::connect(scene.address()).ask("GET /").head();
    assert!(head.starts_with("503|") && head.contains("|retry-after: 1"), "{head}");
}

#[test]
fn no_header_reaches_the_log_at_any_level() {
    let scene = Scene::new("", "[log]\nlevel = 'trace'");
    let mut call = Client::connect(scene.address()).ask("GET /hunter2|x-key: hunter2");
    let mut server = scene.accept();
    // What a server says before it is asked costs only its connection.
    server.message();
    server.send("nonsense||");
    assert!(call.head().starts_with("502|"));
    scene.proxy.wait_for_log("a request failed");
    assert!(!scene.proxy.log().contains("hunter2"));
}
