//! An HTTP/2 client and an HTTP/1 server.

use std::io::Write;

use h2::Reason;

use crate::client::{Call, Client};
use crate::frames::{self, DATA, Frames, HEADERS, RESET, SETTINGS, WHOLE, block, frame};
use crate::scene::Scene;
use crate::support::wire::{GET, OK, Wire};

fn asked(scene: &Scene) -> (Call, Wire) {
    let call = Client::connect(scene.address()).ask("GET /");
    let mut server = scene.accept();
    server.expect(GET);
    (call, server)
}

#[test]
fn a_head_gets_its_host_and_one_cookie_and_loses_what_belongs_to_a_connection() {
    let scene = Scene::new("", "");
    let client = Client::connect(scene.address());
    let mut call = client.ask("GET /x?y|cookie: a=1|host: A|z: 1|cookie: b=2|te: trailers");
    let mut server = scene.accept();
    server.expect("GET /x?y HTTP/1.1|Host: a|z: 1|cookie: a=1; b=2|TE: trailers|Connection: TE||");
    server
        .send("HTTP/1.1 200 Fine|Connection: close, X|X: 1|Keep-Alive: timeout=5|Y: 2||to the end");
    server.half_close();
    assert_eq!(call.head(), "200|y: 2");
    assert_eq!(call.rest().unwrap(), "to the end");
}

#[test]
fn a_host_may_spell_out_the_usual_port_and_a_path_may_not_be_missing() {
    let scene = Scene::new("", "");
    let _call = Client::connect(scene.address()).ask("GET /|host: a:80");
    let mut server = scene.accept();
    server.expect(GET);

    let mut client = Frames::as_client(scene.client());
    client.send(HEADERS, WHOLE, 1, &block(&[frames::GET[0], frames::GET[1], ("host", "a")]));
    // The index of `:status: 400` in HPACK's static table.
    assert_eq!(client.expect(&[HEADERS]).payload[0], 0x80 | 12);
}

#[test]
fn a_stated_length_is_kept_and_any_other_body_goes_in_chunks() {
    let scene = Scene::new("", "");
    let client = Client::connect(scene.address());
    let mut call = client.open("POST /|content-length: 4");
    let mut server = scene.accept();
    server.expect("POST / HTTP/1.1|Host: a|Content-Length: 4||");
    call.send("ab");
    server.expect("ab");
    call.send("cd").end("");
    server.expect("cd").send(OK);
    assert_eq!(call.head(), "200|content-length: 2");
    assert_eq!(call.rest().unwrap(), "ok");

    let mut call = client.ask("POST /");
    server.expect("POST / HTTP/1.1|Host: a|Content-Length: 0||").send(OK);
    assert_eq!(call.success(), "ok");

    let mut call = client.open("POST /");
    server.expect("POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked||");
    server.send("HTTP/1.1 200 OK|Transfer-Encoding: chunked||");
    assert_eq!(call.head(), "200");
    call.send("ping");
    server.expect("4|ping|").send("4|pong|");
    assert_eq!(call.data(), Some(Ok("pong".into())));
    call.end("sum: 1");
    server.expect("0|sum: 1||").send("0|Sum: 2||");
    assert_eq!(call.rest().unwrap(), "|sum: 2");
}

#[test]
fn a_response_without_a_body_ends_with_its_head() {
    let scene = Scene::new("", "");
    let client = Client::connect(scene.address());
    for (method, response, head) in [
        ("HEAD", "200 OK|Content-Length: 9", "200|content-length: 9"),
        ("GET", "304 Not Modified|Content-Length: 9", "304|content-length: 9"),
        ("GET", "204 No Content", "204"),
        ("GET", "200 OK|Content-Length: 0", "200|content-length: 0"),
    ] {
        let mut call = client.ask(&format!("{method} /"));
        let mut server = scene.accept();
        server.message().unwrap();
        server.send(&format!("HTTP/1.1 {response}|Connection: close||"));
        assert_eq!((call.head().as_str(), call.has_ended()), (head, true));
    }
}

#[test]
fn interim_responses_are_passed_on() {
    let scene = Scene::new("", "");
    let mut call =
        Client::connect(scene.address()).open("PUT /|expect: 100-continue|content-length: 2");
    let mut server = scene.accept();
    server.expect("PUT / HTTP/1.1|Host: a|expect: 100-continue|Content-Length: 2||");
    server.send("HTTP/1.1 103 Early Hints|Link: </a>||HTTP/1.1 100 Continue||");
    assert_eq!([call.interim(), call.interim()], ["103|link: </a>", "100"]);
    call.send("hi").end("");
    server.expect("hi").send(OK);
    assert_eq!(call.success(), "ok");
}

#[test]
fn a_cut_response_is_reset_and_the_connection_goes_on() {
    let scene = Scene::new("", "");
    let client = Client::connect(scene.address());
    for beginning in ["Content-Length: 9||half", "Transfer-Encoding: chunked||4|half|"] {
        let mut call = client.ask("GET /");
        let mut server = scene.accept();
        server.expect(GET).send(&format!("HTTP/1.1 200 OK|{beginning}"));
        assert!(call.head().starts_with("200"));
        drop(server);
        assert_eq!(call.rest(), Err(Some(Reason::INTERNAL_ERROR)));
    }
}

#[test]
fn a_cancelled_stream_frees_its_server_and_its_body_never_looks_whole() {
    let scene = Scene::new("", "");
    let (mut call, mut server) = asked(&scene);
    call.cancel();
    server.expect_close();

    let mut call = Client::connect(scene.address()).open("POST /");
    call.send("half");
    let mut server = scene.accept();
    server.expect("POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked||4|half|");
    call.cancel();
    server.expect_close();
    scene.wait_for_failures("client_gone", 2);
}

#[test]
fn a_body_that_differs_from_its_length_never_reaches_its_end() {
    let scene = Scene::new("", "");
    for rest in [&["c"][..], &["cd", "e"]] {
        let mut client = Frames::as_client(scene.client());
        let mut fields = frames::GET.to_vec();
        fields.push(("content-length", "4"));
        client.send(HEADERS, frames::END_HEADERS, 1, &block(&fields)).send(DATA, 0, 1, b"ab");
        let mut server = scene.accept();
        server.expect("GET / HTTP/1.1|Host: a|Content-Length: 4||ab");
        rest.iter().for_each(|data| _ = client.send(DATA, 0, 1, data.as_bytes()));
        client.send(DATA, frames::END_STREAM, 1, b"");
        assert_eq!(client.expect(&[RESET]).reason(), Reason::PROTOCOL_ERROR);
        let arrived = std::io::read_to_string(&mut server.0).unwrap();
        assert!(arrived.len() < 2, "{arrived}");
    }
}

#[test]
fn what_would_change_the_shape_of_an_http1_request_reaches_no_server() {
    let scene = Scene::new("", "");
    let mut client = Frames::as_client(scene.client());
    let changes = [
        (":method", "GET /x HTTP/1.1\r\nX:"),
        (":path", "/ HTTP/1.1\r\nX: y"),
        (":path", "http://b/"),
        (":authority", "a\r\nX: y"),
        (":authority", "user@a"),
        ("host", "b"),
        ("x", "1\r\nHost: b"),
        ("x", "1\0"),
        ("x: y", "z"),
        ("x\"", "z"),
        ("transfer-encoding", "chunked"),
        ("connection", "upgrade"),
        ("content-length", "5"),
        ("content-length", "+0"),
    ];
    for (stream, (name, value)) in (1..).step_by(2).zip(changes) {
        let mut fields = frames::GET.to_vec();
        match fields.iter_mut().find(|field| field.0 == name) {
            Some(field) => field.1 = value,
            None => fields.push((name, value)),
        }
        client.send(HEADERS, WHOLE, stream, &block(&fields));
        let verdict = client.expect(&[HEADERS, RESET, frames::GOAWAY]);
        match verdict.kind {
            // The index of `:status: 400` in HPACK's static table.
            HEADERS => assert_eq!(verdict.payload[0], 0x80 | 12, "{name}: {value}"),
            RESET => assert_eq!(verdict.reason(), Reason::PROTOCOL_ERROR, "{name}: {value}"),
            _ => client = Frames::as_client(scene.client()),
        }
    }
    scene.expect_no_connection();
}

#[test]
fn a_lost_connection_is_replayed_and_a_failure_ends_only_its_stream() {
    let scene = Scene::new("", "");
    let client = Client::connect(scene.address());
    let mut call = client.ask("GET /");
    let mut server = scene.accept();
    server.expect(GET).send(OK);
    call.success();
    let mut call = client.ask("GET /");
    server.expect(GET);
    drop(server);
    let mut server = scene.accept();
    server.expect(GET).send("nonsense||");
    assert!(call.head().starts_with("502|"));
    assert_eq!(call.rest().unwrap(), "502 Bad Gateway\nThe server's response was invalid.\n");

    let mut call = client.ask("GET /");
    scene.accept().expect(GET).send(OK);
    assert_eq!(call.success(), "ok");
}

#[test]
fn an_early_refusal_reaches_a_client_that_is_still_sending() {
    let scene = Scene::new("", "");
    let mut call = Client::connect(scene.address()).open("PUT /|content-length: 100");
    let mut server = scene.accept();
    server.expect("PUT / HTTP/1.1|Host: a|Content-Length: 100||");
    server.send("HTTP/1.1 413 Content Too Large|Content-Length: 2||no");
    assert_eq!((call.head(), call.rest()), ("413|content-length: 2".into(), Ok("no".into())));
    server.expect_close();
}

#[test]
fn a_client_that_is_still_sending_is_not_reset_together_with_its_answer() {
    let scene = Scene::new("[[http.listener.web.rule]]\ndeny = true", "");
    let mut client = Frames::as_client(scene.client());
    client.send(HEADERS, frames::END_HEADERS, 1, &block(&frames::GET));
    assert_eq!(client.expect(&[DATA]).flags, frames::END_STREAM);
    client.send(frames::PING, 0, 0, &[0; 8]);
    assert_eq!(client.expect(&[frames::PING, RESET]).kind, frames::PING);
    assert_eq!(client.expect(&[RESET]).reason(), Reason::NO_ERROR);
}

#[test]
fn a_connection_may_be_split_anywhere() {
    let scene = Scene::new("", "").numbered("");
    let bytes = [
        frames::PREFACE.replace('|', "\r\n").into_bytes(),
        frame(SETTINGS, 0, 0, &[]),
        frame(HEADERS, WHOLE, 1, &block(&frames::GET)),
    ]
    .concat();
    for place in 1..bytes.len() {
        let mut client = Frames(scene.client());
        client.0.socket().write_all(&bytes[..place]).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(2));
        client.0.socket().write_all(&bytes[place..]).unwrap();
        assert_eq!(client.expect(&[HEADERS]).payload[0], 0x80 | 8, "split at {place}");
    }
}

#[test]
fn a_listener_without_http2_refuses_the_preface() {
    let scene = Scene::new("http2 = false", "");
    scene.client().send(frames::PREFACE).expect_failure(505);
}

#[test]
fn a_configured_response_loses_what_belongs_to_an_http1_connection() {
    let page = r#"response = "HTTP/1.0 503 Later\r\nProxy-Connection: close\r\nX: y\r\n\r\nno""#;
    let scene = Scene::new(&format!("[[http.listener.web.rule]]\nrespond = {{ {page} }}"), "");
    let head = Client::connect(scene.address()).ask("GET /").head();
    assert!(head.starts_with("503|") && head.contains("|x: y"), "{head}");
}
