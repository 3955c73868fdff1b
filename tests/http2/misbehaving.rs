//! HTTP/2 servers that fall silent, change their terms or break the rules.

use h2::Reason;

use crate::frames::{
    DATA, END_HEADERS, END_STREAM, GOAWAY, HEADERS, PING, PRIORITY, RESET, SETTINGS, WHOLE, block,
};
use crate::scene::Scene;
use crate::servers::{CHUNKED_OK, HTTP2, accept, connections, sent};
use crate::support::wire::{GET, OK, POST};

#[test]
fn a_connection_that_answers_no_ping_after_a_request_was_given_up_is_replaced() {
    let scene = Scene::new("", HTTP2);
    let client = sent(&scene, GET);
    let mut dead = accept(&scene);
    dead.expect(&[HEADERS]);
    let other = sent(&scene, GET);
    dead.expect(&[HEADERS]);
    client.reset();
    scene.wait_for_failures("client_gone", 1);
    // Last words that were on their way prove nothing for long.
    dead.send(SETTINGS, 0, 0, &[]);
    other.reset();
    scene.proxy.wait_for_metric("stillwell_pool_closes_total", &[("reason", "not_reusable")], 1);
    let mut client = sent(&scene, POST);
    let mut fresh = accept(&scene);
    fresh.expect(&[DATA]);
    fresh.respond(1, "ok");
    client.expect(CHUNKED_OK);
}

#[test]
fn a_server_is_not_pinged_twice_without_having_answered_a_request() {
    let scene = Scene::new("", HTTP2);
    let client = sent(&scene, GET);
    let mut server = accept(&scene);
    server.expect(&[HEADERS]);
    client.reset();
    server.expect(&[PING]);
    let client = sent(&scene, GET);
    server.expect(&[HEADERS]);
    client.reset();
    // The pause outlasts the wait for the ping's answer.
    std::thread::sleep(std::time::Duration::from_millis(2200));
    let _client = sent(&scene, GET);
    assert_eq!(server.expect(&[HEADERS, PING, GOAWAY]).kind, HEADERS);
}

#[test]
fn a_request_does_not_wait_behind_a_limit_that_the_server_has_lowered() {
    for allowed in [0, 1] {
        let scene = Scene::with_servers(1, HTTP2);
        let mut running = sent(&scene, GET);
        let mut first = accept(&scene);
        first.expect(&[HEADERS]);
        first.send(SETTINGS, 0, 0, &[0, 3, 0, 0, 0, allowed]);
        first.send(HEADERS, END_HEADERS, 1, &block(&[(":status", "200")]));
        running.expect("HTTP/1.1 200 OK|Transfer-Encoding: chunked||");
        let mut later = sent(&scene, POST);
        let mut second = accept(&scene);
        second.expect(&[DATA]);
        second.respond(1, "ok");
        later.expect(CHUNKED_OK);
        first.send(DATA, END_STREAM, 1, b"ok");
        running.expect("2|ok|0||");
        connections(&scene, "busy", 0);
    }
}

#[test]
fn thousands_of_errors_on_other_streams_do_not_end_a_request() {
    let scene = Scene::new("", HTTP2);
    let mut client = sent(&scene, POST);
    let mut server = accept(&scene);
    server.expect(&[DATA]);
    for stream in (2..4000u32).step_by(2) {
        // No stream may depend on itself.
        server.send(PRIORITY, 0, stream, &[&stream.to_be_bytes()[..], &[0]].concat());
    }
    server.respond(1, "ok");
    client.expect(CHUNKED_OK);
}

#[test]
fn a_server_that_requires_http1_gets_a_replayable_request_that_way() {
    let scene = Scene::new("", HTTP2);
    let mut client = sent(&scene, GET);
    let mut server = accept(&scene);
    server.expect(&[HEADERS]);
    server.reset(1, Reason::HTTP_1_1_REQUIRED);
    let mut plain = scene.accept();
    plain.expect(GET).send(OK);
    client.expect(OK).send(POST);
    server.expect(&[DATA]);
    server.reset(3, Reason::HTTP_1_1_REQUIRED);
    client.expect_failure(502);
}

#[test]
fn a_response_that_breaks_its_own_framing_is_invalid_and_never_whole() {
    let scene = Scene::new("", HTTP2);
    let mut client = sent(&scene, GET);
    let mut server = accept(&scene);
    server.expect(&[HEADERS]);
    server.send(HEADERS, END_HEADERS, 1, &block(&[(":status", "204")])).send(DATA, 0, 1, b"body");
    client.expect_failure(502);

    let sized = block(&[(":status", "200"), ("content-length", "4")]);
    let endings = [
        (DATA, END_STREAM, b"c".to_vec()),
        (DATA, END_STREAM, b"cde".to_vec()),
        (HEADERS, WHOLE, block(&[("sum", "1")])),
    ];
    for (kind, flags, payload) in endings {
        let mut client = sent(&scene, GET);
        let stream = server.expect(&[HEADERS]).stream;
        server.send(HEADERS, END_HEADERS, stream, &sized).send(DATA, 0, stream, b"ab");
        client.expect("HTTP/1.1 200 OK|Content-Length: 4||ab");
        server.send(kind, flags, stream, &payload);
        client.expect_close();
    }
    assert_eq!(scene.failures("bad_response"), 4);
}

#[test]
fn interim_responses_are_bounded_even_while_the_client_does_not_read() {
    let scene = Scene::new("max_head_size = '1MiB'", HTTP2);
    let _deaf = sent(&scene, GET);
    let mut server = accept(&scene);
    server.expect(&[HEADERS]);
    // A field of 1,150 bytes enters the table, and each 0xbe repeats it.
    let field = [&b"\x40\x01x\x7f\xff\x07"[..], &[b'y'; 1150], &[0xbe; 200]].concat();
    let hints = [block(&[(":status", "103")]), field].concat();
    (0..101).for_each(|_| _ = server.send(HEADERS, END_HEADERS, 1, &hints));
    assert_eq!(server.expect(&[RESET]).reason(), Reason::CANCEL);
    scene.wait_for_failures("bad_response", 1);
}
