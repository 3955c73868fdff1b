//! What a client is sent.

use crate::scene::Scene;
use crate::support::wire::{GET, OK};

const CHUNKED: &str = "HTTP/1.1 200 OK|Transfer-Encoding: chunked||";

#[test]
fn a_doubtful_response_becomes_a_502_and_ends_its_connection() {
    let scene = Scene::new("", "");
    let responses = [
        "SSH-2.0-OpenSSH|",
        "HTTP/1.1 200 OK|Content-Length: 1|Content-Length: 2||ab",
        "HTTP/1.1 200 OK|Content-Length: -1||",
        "HTTP/1.1 200 OK|Content-Length: 5|Transfer-Encoding: chunked||0||",
        "HTTP/1.1 200 OK|Transfer-Encoding: gzip||",
        "HTTP/1.0 200 OK|Transfer-Encoding: chunked||0||",
        "HTTP/1.1 200 OK|Transfer-Encoding: chunked||zz|",
        "HTTP/1.1 204 None|A: b| folded||",
        "HTTP/1.1 204 None|A: b\nC: d||",
        "HTTP/1.1 101 Switching Protocols|Connection: Upgrade|Upgrade: chat||",
        &format!("HTTP/1.1 204 None|A: {}", "a".repeat(65_536 - 22)),
    ];
    for response in responses {
        let (mut client, mut server) = scene.relay(GET, response);
        client.expect_failure(502);
        server.expect_close();
    }
    assert_eq!(scene.failures("bad_response"), responses.len() as u64);
}

#[test]
fn endless_interim_responses_become_a_502() {
    let scene = Scene::new("", "");
    let interim = "HTTP/1.1 102 Processing||";
    scene.relay(GET, &interim.repeat(101)).0.expect(&interim.repeat(100)).expect_failure(502);
}

#[test]
fn half_a_head_becomes_a_502() {
    let scene = Scene::new("", "");
    let (mut client, _) = scene.relay(GET, "HTTP/1.1 200 OK|Content-");
    client.expect_failure(502);
    assert_eq!(scene.failures("incomplete_response"), 1);
}

#[test]
fn responses_without_a_body_leave_both_connections_in_step() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(GET, OK);
    client.expect(OK);
    for (request, response) in [
        ("HEAD / HTTP/1.1|Host: a||", "HTTP/1.1 200 OK|Content-Length: 5||"),
        ("HEAD / HTTP/1.1|Host: a||", "HTTP/1.1 404 Not Found||"),
        (GET, "HTTP/1.1 103 Early Hints|Link: </a>||HTTP/1.1 204 No Content||"),
        (GET, "HTTP/1.1 304 Not Modified|Content-Length: 5||"),
        (GET, OK),
    ] {
        client.send(request);
        server.expect(request).send(response);
        client.expect(response);
    }
    assert_eq!(["1xx", "2xx", "3xx", "4xx"].map(|class| scene.responses(class)), [0, 4, 1, 1]);
}

#[test]
fn an_old_servers_close_does_not_cost_the_client_its_connection() {
    let scene = Scene::new("", "");
    let (mut client, _) =
        scene.relay(GET, "HTTP/1.0 200 OK|Connection: x|X: 1|Keep-Alive: timeout=1||hi");
    client.expect(CHUNKED).expect("2|hi|0||").send(GET);
    let mut server = scene.accept();
    server.expect(GET).send("HTTP/1.0 200 OK|Content-Length: 2||ok").expect_close();
    client.expect(OK);
}

#[test]
fn trailers_reach_a_new_client_and_an_old_one_gets_plain_bytes() {
    let scene = Scene::new("", "");
    let response = "HTTP/1.1 200 OK|Trailer: Sum|Transfer-Encoding: chunked||2|hi|0|Sum: 1||";
    let (mut client, mut server) = scene.relay(GET, response);
    client.expect(response).send("GET / HTTP/1.0|Host: a|Connection: keep-alive||");
    server.expect(GET).send(response);
    client.expect("HTTP/1.1 200 OK|Connection: close||hi").expect_close();
}

#[test]
fn a_response_that_is_cut_short_never_gets_its_end() {
    let scene = Scene::new("", "");
    for beginning in ["HTTP/1.1 200 OK|Content-Length: 5||hi", &format!("{CHUNKED}2|hi|")] {
        let (mut client, _) = scene.relay(GET, beginning);
        client.expect(beginning).expect_close();
    }
    let (mut client, server) = scene.relay(GET, "HTTP/1.1 200 OK||hi");
    client.expect(CHUNKED).expect("2|hi|");
    server.reset();
    client.expect_close();
    assert_eq!(scene.failures("incomplete_response"), 3);

    let (mut client, mut server) = scene.relay(GET, CHUNKED);
    client.expect(CHUNKED);
    server.send("2|hi|0\n|");
    client.expect("2|hi|").expect_close();
}

#[test]
fn an_old_client_is_reset_when_a_close_would_look_like_the_end() {
    let scene = Scene::new("", "");
    let mut client = scene.client();
    client.send("GET / HTTP/1.0|Host: a||");
    scene.accept().expect(GET).send(&format!("{CHUNKED}2|hi|"));
    client.expect_reset();
}

#[test]
fn a_client_that_resets_frees_the_server_connection() {
    let scene = Scene::new("", "");
    let (client, mut server) = scene.relay(GET, "");
    client.reset();
    server.expect_close();
    scene.wait_for_failures("client_gone", 1);
}
