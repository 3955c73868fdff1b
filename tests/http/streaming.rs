//! Bodies in motion: both ways at once, with back-pressure, and overtaken by their responses.

use std::io::{self, Read, Write};
use std::thread;

use crate::scene::Scene;
use crate::support::wire::{GET, OK};

const HUGE: usize = 1 << 30;
/// Far more than the sockets on the way can hold.
const SOCKET_BUFFERS: usize = 100 << 20;
const TOO_LARGE: &str = "HTTP/1.1 413 Content Too Large|Content-Length: 2||no";
const TOO_LARGE_AND_CLOSE: &str =
    "HTTP/1.1 413 Content Too Large|Content-Length: 2|Connection: close||no";
const EXPECTING: &str = "PUT / HTTP/1.1|Host: a|Expect: 100-continue|Content-Length: 2||";

fn upload(length: usize) -> String {
    format!("PUT / HTTP/1.1|Host: a|Content-Length: {length}||")
}

#[test]
fn each_chunk_is_passed_on_as_it_comes_in_both_directions() {
    let scene = Scene::new("", "");
    let response = "HTTP/1.1 200 OK|Transfer-Encoding: chunked||";
    let (mut client, mut server) =
        scene.relay("POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked||", response);
    client.expect(response);
    for piece in ["4|ping|", "6|hal", "ves|", "0||"] {
        client.send(piece);
        server.expect(piece).send(piece);
        client.expect(piece);
    }
    client.send(GET);
    server.expect(GET);
}

#[test]
fn a_large_body_is_echoed_intact_while_it_is_still_being_sent() {
    let body: Vec<u8> = (0..24 << 20).map(|index: u32| (index % 251) as u8).collect();
    let scene = Scene::new("", "");
    let response = format!("HTTP/1.1 200 OK|Content-Length: {}||", body.len());
    let (mut client, server) = scene.relay(&upload(body.len()), &response);
    client.expect(&response);
    let mut echoed = vec![0; body.len()];
    thread::scope(|scope| {
        scope.spawn(|| {
            io::copy(&mut server.socket().take(body.len() as u64), &mut server.socket()).unwrap()
        });
        scope.spawn(|| client.socket().write_all(&body).unwrap());
        client.socket().read_exact(&mut echoed).unwrap();
    });
    assert!(echoed == body);
}

#[test]
fn a_peer_that_does_not_read_holds_back_the_one_that_writes() {
    let scene = Scene::new("", "");
    let response = format!("HTTP/1.1 200 OK|Content-Length: {HUGE}||");
    let (mut client, mut server) = scene.relay(&upload(HUGE), &response);
    let (up, down) = (client.flood(HUGE), server.flood(HUGE));
    assert!(up < SOCKET_BUFFERS && down < SOCKET_BUFFERS, "{up} bytes up, {down} down");
    scene.proxy.wait_for_muted(2);
    client.expect(&response);
    for (wire, count) in
        [(server, up), (client, down)].iter_mut().map(|(wire, count)| (wire, *count as u64))
    {
        assert_eq!(io::copy(&mut (&mut wire.0).take(count), &mut io::sink()).unwrap(), count);
    }
}

#[test]
fn a_body_follows_the_servers_100() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(EXPECTING, "HTTP/1.1 100 Continue||");
    client.expect("HTTP/1.1 100 Continue||").send("hi");
    server.expect("hi").send(OK);
    client.expect(OK).send(GET);
    server.expect(GET);
}

#[test]
fn a_body_need_not_wait_for_a_100() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(EXPECTING, "");
    client.send("hi");
    server.expect("hi").send(OK);
    client.expect(OK);
}

#[test]
fn a_final_response_instead_of_a_100_ends_both_connections() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(EXPECTING, OK);
    client.expect("HTTP/1.1 200 OK|Content-Length: 2|Connection: close||ok").expect_close();
    server.expect_close();
}

#[test]
fn an_early_refusal_reaches_a_client_that_reads_only_after_sending_everything() {
    let scene = Scene::new("", "");
    let (mut client, _server) = scene.relay(&upload(16 << 20), TOO_LARGE);
    client.send(&"x".repeat(16 << 20)).expect(TOO_LARGE_AND_CLOSE).expect_close();
}

#[test]
fn an_early_refusal_survives_the_servers_reset() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(&upload(HUGE), "");
    client.flood(HUGE);
    server.send(TOO_LARGE);
    server.reset();
    client.expect(TOO_LARGE_AND_CLOSE).expect_close();
}

#[test]
fn after_an_early_success_the_body_is_finished_and_the_server_connection_is_not_trusted() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(&upload(4), OK);
    client.expect(OK).send(&format!("body{GET}"));
    server.expect("body").expect_close();
    scene.accept().expect(GET);
}

#[test]
fn a_client_that_stops_sending_still_gets_the_rest_of_an_early_response() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(&upload(4), TOO_LARGE.trim_end_matches("no"));
    client.expect(TOO_LARGE_AND_CLOSE.trim_end_matches("no")).half_close();
    server.expect_close();
    server.send("no");
    client.expect("no").expect_close();
}

#[test]
fn a_long_body_ends_at_its_length_and_what_follows_reaches_no_client() {
    let scene = Scene::new("", "");
    let (head, body) = ("HTTP/1.1 200 OK|Content-Length: 300000||", "x".repeat(300_000));
    let (mut client, mut server) = scene.relay(GET, head);
    client.expect(head);
    thread::scope(|scope| {
        scope.spawn(|| server.try_send(&format!("{body}HTTP/1.1 418 Stray|Content-Length: 0||")));
        client.expect(&body);
    });
    scene.proxy.wait_for_metric("stillwell_pool_closes_total", &[("reason", "stray_bytes")], 1);
    client.send(GET);
    scene.accept().expect(GET).send(OK);
    client.expect(OK);
}

#[test]
fn a_long_body_that_is_cut_arrives_as_far_as_it_came() {
    let scene = Scene::new("", "");
    let (head, part) = ("HTTP/1.1 200 OK|Content-Length: 900000||", "x".repeat(300_000));
    let (mut client, mut server) = scene.relay(GET, head);
    client.expect(head);
    thread::scope(|scope| {
        scope.spawn(|| _ = server.send(&part).half_close());
        client.expect(&part).expect_close();
    });
    scene.wait_for_failures("incomplete_response", 1);
}

#[test]
fn a_long_upload_ends_at_its_length_and_what_follows_is_the_next_request() {
    let scene = Scene::new("", "");
    let body = "x".repeat(300_000);
    let (mut client, mut server) = scene.relay(&upload(body.len()), "");
    thread::scope(|scope| {
        scope.spawn(|| {
            _ = client.send(&format!("{body}GET / HTTP/1.1|Host: a|Connection: x|X: y||"))
        });
        server.expect(&body).send(OK).expect(GET).send(OK);
    });
    client.expect(OK).expect(OK);
}

#[test]
fn a_long_upload_that_is_cut_is_blamed_on_its_client() {
    let scene = Scene::new("", "");
    let part = "x".repeat(300_000);
    for is_reset in [false, true] {
        let (mut client, mut server) = scene.relay(&upload(900_000), "");
        thread::scope(|scope| {
            scope.spawn(|| _ = client.send(&part));
            server.expect(&part);
        });
        if is_reset {
            client.reset();
        } else {
            client.half_close().expect_failure(400);
        }
        server.expect_close();
    }
    scene.wait_for_failures("incomplete_request", 1);
    scene.wait_for_failures("client_gone", 1);
}

#[test]
fn an_upload_that_is_kept_for_a_replay_is_sent_again_whole() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(GET, OK);
    let body: String = (0..64 << 10).map(|index| char::from(b'a' + (index % 23) as u8)).collect();
    client.expect(OK).send(&upload(body.len()));
    server.expect(&upload(body.len()));
    client.send(&body);
    server.expect(&body);
    drop(server);
    scene.accept().expect(&upload(body.len())).expect(&body).send(OK);
    client.expect(OK);
}
