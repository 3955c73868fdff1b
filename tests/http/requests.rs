//! What a server is sent, and what never reaches it.

use crate::scene::Scene;
use crate::support::wire::{GET, OK, POST};

#[test]
fn a_doubtful_request_is_answered_and_counted_and_reaches_no_server() {
    let post = |fields: &str| format!("POST / HTTP/1.1|Host: a|{fields}||0||");
    let chunked =
        |body: &str| format!("POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked||{body}");
    let cases = [
        (400, "bad_framing", post("Content-Length: 5|Content-Length: 6")),
        (400, "bad_framing", post("Content-Length: +5")),
        (400, "bad_framing", post("Content-Length: 99999999999999999999")),
        (400, "bad_framing", post("Content-Length: 5|Transfer-Encoding: chunked")),
        (400, "bad_framing", post("Transfer-Encoding: chunked, gzip")),
        (400, "bad_framing", "POST / HTTP/1.0|Transfer-Encoding: chunked||0||".into()),
        (501, "unknown_coding", post("Transfer-Encoding: gzip, chunked")),
        (400, "bad_host", "GET / HTTP/1.1||".into()),
        (400, "bad_host", post("Host: b")),
        (400, "bad_host", "GET / HTTP/1.1|Host: a/b||".into()),
        (400, "bad_target", "GET * HTTP/1.1|Host: a||".into()),
        (400, "bad_target", "GET http://user@a/ HTTP/1.1|Host: a||".into()),
        (501, "connect_method", "CONNECT a:443 HTTP/1.1|Host: a:443||".into()),
        (501, "trace_method", "TRACE / HTTP/1.1|Host: a|Max-Forwards: 0||".into()),
        (505, "unknown_version", "GET / HTTP/2.0|Host: a||".into()),
        (400, "bad_start_line", "\x16\x03\x01\x02\x00".into()),
        (400, "bad_header", post("A: b| folded")),
        (400, "bad_header", post("A: b\rC: d")),
        (400, "bad_header", post("A: b\0")),
        (400, "bad_header", post("Content-Length : 5")),
        (400, "bad_line_ending", post("A: b\nContent-Length: 5")),
        (400, "bad_chunk", chunked("0x1|a|0||")),
        (400, "bad_chunk", chunked("1;a\nb|a|0||")),
        (400, "bad_chunk", chunked("1|ab|0||")),
        (414, "target_too_long", format!("GET /{} HTTP/1.1|Host: a||", "a".repeat(70_000))),
        (431, "head_too_large", post(&format!("A: {}", "a".repeat(70_000)))),
        (431, "too_many_headers", post(&["A: b"; 300].join("|"))),
        (431, "trailers_too_large", chunked(&format!("0|A: {}||", "a".repeat(17_000)))),
    ];
    let scene = Scene::new("", "");
    for (status, reason, request) in cases {
        let before = scene.failures(reason);
        scene.client().send(&request).expect_failure(status);
        assert_eq!(scene.failures(reason), before + 1, "{request:.80?}");
    }
    scene.expect_no_connection();
    assert_eq!((scene.responses("4xx"), scene.responses("5xx")), (24, 4));
}

#[test]
fn options_with_no_forwards_left_is_answered_by_the_proxy() {
    let scene = Scene::new("", "");
    for rest in ["|", "Content-Length: 2||hi"] {
        let mut client = scene.client();
        assert_eq!(client.ask(&format!("OPTIONS * HTTP/1.1|Host: a|Max-Forwards: 0|{rest}")), "");
        client.expect_close();
    }
    scene.expect_no_connection();
    assert_eq!(scene.responses("2xx"), 2);

    let mut client = scene.client();
    client.send("OPTIONS * HTTP/1.1|Host: a|Max-Forwards: 1||");
    scene.accept().expect("OPTIONS * HTTP/1.1|Host: a|Max-Forwards: 0||").send(OK);
    client.expect(OK);
}

#[test]
fn a_refusal_outlives_the_body_that_is_still_being_sent() {
    let scene = Scene::new("", "");
    let body = "x".repeat(8 << 20);
    scene
        .client()
        .send(&format!("POST / HTTP/1.1|Content-Length: {}||{body}", body.len()))
        .expect_failure(400);
}

#[test]
fn the_refusal_of_a_head_request_has_no_body() {
    let scene = Scene::new("", "");
    let mut answer = String::new();
    std::io::Read::read_to_string(&mut scene.client().send("HEAD / HTTP/1.1||").0, &mut answer)
        .unwrap();
    assert!(answer.starts_with("HTTP/1.1 400 ") && answer.ends_with("\r\n\r\n"), "{answer}");
}

#[test]
fn a_request_that_stops_halfway_is_answered() {
    let scene = Scene::new("", "");
    scene.client().send("GET / HTTP/1.1|Ho").half_close().expect_failure(400);
    scene.client().send(&POST[..POST.len() - 1]).half_close().expect_failure(400);
    assert_eq!(scene.failures("incomplete_request"), 2);
}

#[test]
fn max_head_size_is_exact() {
    let scene = Scene::new("max_head_size = \"2KiB\"", "");
    let request = |padding: usize| format!("GET / HTTP/1.1|Host: a|A: {}||", "a".repeat(padding));
    scene.relay(&request(2048 - 32), OK).0.expect(OK);
    scene.client().send(&request(2048 - 31)).expect_failure(431);
}

#[test]
fn requests_are_rewritten_for_the_next_hop_and_gain_nothing_else() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(GET, OK);
    client.expect(OK);
    for (sent, seen) in [
        ("||GET /a HTTP/1.1|host:a|X: é||", "GET /a HTTP/1.1|host:a|X: é||"),
        ("GET http://b:1?c HTTP/1.1|Host: a||", "GET /?c HTTP/1.1|Host: b:1||"),
        ("OPTIONS * HTTP/1.1|Host: a||", "OPTIONS * HTTP/1.1|Host: a||"),
        (
            "GET / HTTP/1.1|X: 1|Host: a|Connection: x|Keep-Alive: 1|Proxy-Connection: y|Upgrade: z|TE: gzip||",
            GET,
        ),
        ("POST / HTTP/1.1|Host: a|Connection: host, content-length|Content-Length: 2, 2||hi", POST),
        (
            "GET / HTTP/1.1|Host: a|TE: gzip, trailers||",
            "GET / HTTP/1.1|Host: a|TE: trailers|Connection: TE||",
        ),
        (
            "PUT / HTTP/1.1|Host: a|Transfer-Encoding: chunked|Trailer: Sum||02;a=b|hi|0|Sum: 1|Content-Length: 9||",
            "PUT / HTTP/1.1|Host: a|Trailer: Sum|Transfer-Encoding: chunked||2|hi|0|Sum: 1||",
        ),
    ] {
        client.send(sent);
        server.expect(seen).send(OK);
        client.expect(OK);
    }
}

#[test]
fn a_bad_chunk_late_in_a_body_leaves_the_server_with_an_unfinished_request() {
    let scene = Scene::new("", "");
    let (mut client, mut server) =
        scene.relay("POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked||2|hi|", "");
    client.send(&format!("0\n|{GET}")).expect_failure(400);
    server.expect_close();
}

#[test]
fn an_old_client_without_a_host_is_served_and_may_keep_its_connection() {
    let scene = Scene::new("", "");
    let (mut client, seen) =
        (scene.client(), format!("GET / HTTP/1.1|Host: {}||", scene.address()));
    client.send("GET / HTTP/1.0|Connection: keep-alive||");
    let mut server = scene.accept();
    server.expect(&seen).send(&format!("HTTP/1.1 103 Early Hints||{OK}"));
    client
        .expect("HTTP/1.1 200 OK|Content-Length: 2|Connection: keep-alive||ok")
        .send("GET / HTTP/1.0||");
    server.expect(&seen).send(OK);
    client.expect("HTTP/1.1 200 OK|Content-Length: 2|Connection: close||ok").expect_close();
}

#[test]
fn pipelined_requests_are_answered_in_order_up_to_the_first_bad_one() {
    let scene = Scene::new("", "");
    let mut client = scene.client();
    client.send(&format!("{GET}{POST}|{GET}nonsense||{GET}"));
    let mut server = scene.accept();
    for (number, request) in [GET, POST, GET].into_iter().enumerate() {
        server.expect(request).send(&format!("HTTP/1.1 200 OK|Content-Length: 1||{number}"));
    }
    for number in 0..3 {
        client.expect(&format!("HTTP/1.1 200 OK|Content-Length: 1||{number}"));
    }
    client.expect_failure(400);
}

#[test]
fn a_client_that_half_closes_gets_all_its_responses() {
    let scene = Scene::new("", "");
    let mut client = scene.client();
    client.send(&format!("{POST}{GET}")).half_close();
    scene.accept().expect(POST).send(OK).expect(GET).send(OK);
    client.expect(OK).expect(OK).expect_close();
}
