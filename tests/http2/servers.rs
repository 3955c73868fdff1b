//! HTTP/2 servers, played frame by frame.

use h2::Reason;

use crate::client::Client;
use crate::frames::{
    self, DATA, END_HEADERS, END_STREAM, Frames, GOAWAY, HEADERS, RESET, WHOLE, block,
};
use crate::scene::{Scene, Setup};
use crate::support::wire::{GET, POST, Wire};

pub(crate) const HTTP2: &str = "protocol = 'http2'\n";
pub(crate) const CHUNKED_OK: &str = "HTTP/1.1 200 OK|Transfer-Encoding: chunked||2|ok|0||";

pub(crate) fn sent(scene: &Scene, request: &str) -> Wire {
    let mut client = scene.client();
    client.send(request);
    client
}

pub(crate) fn accept(scene: &Scene) -> Frames {
    Frames::as_server(scene.accept(), 100)
}

pub(crate) fn connections(scene: &Scene, state: &str, count: u64) {
    scene.proxy.wait_for_metric("stillwell_pool_connections", &[("state", state)], count);
}

#[test]
fn a_burst_from_every_worker_shares_one_connection() {
    let scene = Setup { workers: 4, backend_keys: HTTP2, ..Setup::USUAL }.start();
    let mut clients: Vec<_> = (0..50).map(|_| sent(&scene, GET)).collect();
    let mut server = accept(&scene);
    let streams: Vec<_> = (0..50).map(|_| server.expect(&[HEADERS]).stream).collect();
    streams.into_iter().for_each(|stream| _ = server.respond(stream, "ok"));
    clients.iter_mut().for_each(|client| _ = client.expect(CHUNKED_OK));
    scene.expect_no_connection();
}

#[test]
fn a_connection_carries_no_more_streams_than_either_side_allows() {
    for (keys, allowed) in [("max_streams = 2", 100), ("", 2)] {
        let scene = Scene::new("", &format!("{HTTP2}{keys}"));
        let _clients = [sent(&scene, GET), sent(&scene, GET)];
        let mut first = Frames::as_server(scene.accept(), allowed);
        assert_eq!([first.expect(&[HEADERS]).stream, first.expect(&[HEADERS]).stream], [1, 3]);
        let mut third = sent(&scene, GET);
        let mut second = accept(&scene);
        second.expect(&[HEADERS]);
        second.respond(1, "ok");
        third.expect(CHUNKED_OK);
    }
}

#[test]
fn a_post_is_sent_again_when_the_server_proves_that_it_never_ran() {
    let scene = Scene::new("", HTTP2);
    let mut client = sent(&scene, POST);
    let mut server = accept(&scene);
    assert_eq!(server.expect(&[DATA]).payload, b"hi");
    server.reset(1, Reason::REFUSED_STREAM);
    let again = server.expect(&[DATA]);
    assert_eq!((again.stream, again.flags, &again.payload[..]), (3, END_STREAM, &b"hi"[..]));
    server.go_away(1);
    let mut server = accept(&scene);
    assert_eq!(server.expect(&[DATA]).payload, b"hi");
    server.respond(1, "ok");
    client.expect(CHUNKED_OK);
    assert_eq!(scene.retries("refused"), 2);
}

#[test]
fn a_post_that_may_have_run_is_never_sent_again() {
    let endings: [fn(&mut Frames); 3] = [
        |server| _ = server.reset(3, Reason::INTERNAL_ERROR),
        |server| _ = server.go_away(3).0.half_close(),
        |server| _ = server.0.half_close(),
    ];
    for ending in endings {
        let scene = Scene::new("", HTTP2);
        let mut client = sent(&scene, GET);
        let mut server = accept(&scene);
        server.expect(&[HEADERS]);
        server.respond(1, "ok");
        client.expect(CHUNKED_OK).send(POST);
        server.expect(&[DATA]);
        ending(&mut server);
        client.expect_failure(502);
        assert_eq!(scene.proxy.metric("stillwell_http_retries_total", &[]), 0);
    }
}

#[test]
fn after_goaway_running_streams_finish_and_new_ones_use_another_connection() {
    let scene = Scene::new("", HTTP2);
    let mut running = sent(&scene, POST);
    let mut old = accept(&scene);
    old.expect(&[DATA]);
    old.go_away(1);
    let mut later = sent(&scene, POST);
    let mut new = accept(&scene);
    new.expect(&[DATA]);
    new.respond(1, "ok");
    later.expect(CHUNKED_OK);
    old.respond(1, "ok");
    running.expect(CHUNKED_OK);
    old.expect_close();
    connections(&scene, "busy", 0);
    connections(&scene, "idle", 1);
}

#[test]
fn a_client_that_leaves_cancels_its_stream_and_leaves_the_connection_open() {
    let scene = Scene::new("", HTTP2);
    let client = sent(&scene, GET);
    let mut server = accept(&scene);
    server.expect(&[HEADERS]);
    client.reset();
    assert_eq!(server.expect(&[RESET]).reason(), Reason::CANCEL);
    let mut client = sent(&scene, GET);
    assert_eq!(server.expect(&[HEADERS]).stream, 3);
    server.respond(3, "ok");
    client.expect(CHUNKED_OK);
}

#[test]
fn a_reset_never_passes_for_the_end_of_a_body() {
    let scene = Scene::new("", HTTP2);
    let mut client = sent(&scene, GET);
    let mut server = accept(&scene);
    server.expect(&[HEADERS]);
    server.send(HEADERS, END_HEADERS, 1, &block(&[(":status", "200")])).send(DATA, 0, 1, b"half");
    client.expect("HTTP/1.1 200 OK|Transfer-Encoding: chunked||4|half|");
    server.reset(1, Reason::NO_ERROR);
    client.expect_close();
    assert_eq!(scene.failures("incomplete_response"), 1);
}

#[test]
fn lengths_and_trailers_reach_either_kind_of_client() {
    let scene = Scene::new("", HTTP2);
    let mut client = sent(&scene, GET);
    let mut server = accept(&scene);
    let sized = [(":status", "200"), ("content-length", "2")];
    server.expect(&[HEADERS]);
    server.send(HEADERS, END_HEADERS, 1, &block(&sized)).send(DATA, END_STREAM, 1, b"ok");
    client.expect("HTTP/1.1 200 OK|Content-Length: 2||ok").send(GET);

    let mut with_trailers = |stream| {
        server.expect(&[HEADERS]);
        server.send(
            HEADERS,
            END_HEADERS,
            stream,
            &block(&[sized[0], sized[1], ("trailer", "sum")]),
        );
        server.send(DATA, 0, stream, b"ok").send(HEADERS, WHOLE, stream, &block(&[("sum", "1")]));
    };
    with_trailers(3);
    client.expect("HTTP/1.1 200 OK|trailer: sum|Transfer-Encoding: chunked||2|ok|0|sum: 1||");
    let mut call = Client::connect(scene.address()).ask("GET /");
    with_trailers(5);
    assert_eq!(call.success(), "ok|sum: 1");
}

#[test]
fn a_large_head_that_ends_its_stream_does_so_for_the_client_too() {
    let scene = Scene::new("", HTTP2);
    let mut client = Frames::as_client(scene.client());
    client.send(HEADERS, WHOLE, 1, &block(&frames::GET));
    let mut server = accept(&scene);
    server.expect(&[HEADERS]);
    let details = block(&[("grpc-status-details-bin", &*"a".repeat(100)); 100]);
    server.send(HEADERS, END_STREAM, 1, &[block(&[(":status", "200")]), details.clone()].concat());
    server.send(frames::CONTINUATION, END_HEADERS, 1, &details);
    assert_eq!(client.expect(&[HEADERS]).flags & END_STREAM, END_STREAM);
}

#[test]
fn an_idle_connection_is_closed_with_goaway_and_one_that_the_server_closes_is_forgotten() {
    for keys in ["idle_timeout = '100ms'", ""] {
        let scene = Scene::new("", &format!("{HTTP2}{keys}\nmax_connections = 1"));
        for _ in 0..2 {
            let mut client = sent(&scene, POST);
            let mut server = accept(&scene);
            server.expect(&[DATA]);
            server.respond(1, "ok");
            client.expect(CHUNKED_OK);
            if !keys.is_empty() {
                assert_eq!(server.expect(&[GOAWAY]).reason(), Reason::NO_ERROR);
            }
            drop(server);
            connections(&scene, "busy", 0);
            connections(&scene, "idle", 0);
        }
    }
}

#[test]
fn a_server_that_speaks_only_http1_is_named_in_the_log() {
    let scene = Scene::new("", &format!("{HTTP2}retries = 0"));
    let mut client = sent(&scene, GET);
    let mut server = scene.accept();
    server.send("HTTP/1.1 400 Bad Request|Content-Length: 0||");
    client.expect_failure(502);
    scene.proxy.wait_for_log("does not speak HTTP/2");
}

#[test]
fn an_upgrade_takes_an_http1_connection() {
    let upgrade = "GET / HTTP/1.1|Host: a|Upgrade: chat|Connection: Upgrade||";
    let switch = "HTTP/1.1 101 Switching Protocols|Upgrade: chat|Connection: Upgrade||";
    let scene = Scene::new("", HTTP2);
    let (mut client, _server) = scene.relay(upgrade, switch);
    client.expect(switch);
}

#[test]
fn a_target_that_is_too_long_for_a_stream_gets_414() {
    let scene = Scene::new("", HTTP2);
    // It is within max_head_size until it is escaped.
    let mut client = sent(&scene, &format!("GET /{} HTTP/1.1|Host: a||", "<".repeat(30_000)));
    let _server = accept(&scene);
    client.expect_failure(414);
}
