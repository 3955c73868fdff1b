//! What HTTP's clients and servers can make grow, and the admin's sockets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;

use crate::rig::{MEMORY_CAP, Rig, numbered};
use crate::support::wire::{GET, OK, Wire};
use crate::support::{PATIENCE, wait_until};

const CHUNKED: &str = "POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked||";

/// `form` with its `*` drawn out so far that it has `size` bytes on the wire.
fn filled(form: &str, size: usize) -> String {
    form.replace('*', &"x".repeat(size + 1 - form.replace('|', "\r\n").len()))
}

/// The two ends of a request that has reached the puppet.
fn relay(rig: &Rig, server: &TcpListener, request: &str) -> (Wire, Wire) {
    let mut client = Wire::connect(rig.proxy.address("puppet"));
    client.send(request);
    let mut server = Wire::new(server.accept().unwrap().0);
    server.message().unwrap();
    (client, server)
}

#[test]
fn each_part_of_a_request_passes_at_its_limit_and_is_refused_by_name_beyond() {
    let rig = Rig::new("");
    let fields = |count| numbered(count, |number| format!("X{number}: y|"));
    let cases: [(&dyn Fn(usize) -> String, _, _, _); 5] = [
        (&|size| filled("GET / HTTP/1.1|Host: a|X: *||", size), 64 << 10, 431, "max_head_size"),
        (&|count| format!("GET / HTTP/1.1|Host: a|{}|", fields(count - 1)), 256, 431, "256"),
        (
            &|size| format!("GET / HTTP/1.1|Host: a|Connection: {}||", filled("*", size - 1)),
            1 << 10,
            431,
            "1 KiB",
        ),
        (&|size| format!("{CHUNKED}{}a|0||", filled("1;*|", size)), 4 << 10, 400, "4 KiB"),
        (&|size| format!("{CHUNKED}0|{}", filled("X: *||", size)), 16 << 10, 431, "16 KiB"),
    ];
    for (request, limit, status, words) in cases {
        assert_eq!(rig.web().ask(&request(limit)), "ok", "{words}");
        let body = rig.web().send(&request(limit + 1)).expect_failure(status);
        assert!(body.contains(words), "{body}");
    }
    let body = rig.web().send(&filled("GET /*", 65 << 10)).expect_failure(414);
    assert!(body.contains("max_head_size"), "{body}");
    rig.expect_service();
}

#[test]
fn a_large_head_is_served_however_its_last_bytes_are_cut() {
    let rig = Rig::new("");
    let (mut client, head) = (rig.web(), filled("GET / HTTP/1.1|Host: a|X: *", 10_000));
    for pieces in [["\r", "\n\r\n"], ["\r\n", "\r\n"], ["\r\n\r", "\n"]] {
        client.send(&head).send(pieces[0]);
        // This gives the proxy a reason to have read what it has.
        rig.expect_service();
        assert_eq!(client.ask(pieces[1]), "ok");
    }
}

#[test]
fn many_requests_that_claim_gigabytes_get_no_memory_for_it() {
    let rig = Rig::new("");
    let claims = [
        "POST / HTTP/1.1|Host: a|Content-Length: 4000000000||some".to_owned(),
        "POST / HTTP/1.1|Host: a|Content-Length: 9223372036854775807||some".to_owned(),
        format!("{CHUNKED}ffffffff|some"),
    ];
    let start = |request: &str| {
        let mut client = rig.web();
        client.send(request);
        client
    };
    let _held: Vec<_> = claims.iter().cycle().take(90).map(|it| start(it)).collect();
    let dials = || rig.proxy.metric("stillwell_pool_dials_total", &[("backend", "app")]);
    wait_until("all to be passed on", || dials() >= 90);

    let frames: Vec<_> = (0..30).map(|_| start("PRI * HTTP/2.0||SM||")).collect();
    for mut client in frames {
        let (settings, of_16_mib) =
            ([0, 0, 0, 4, 0, 0, 0, 0, 0], [255, 255, 255, 1, 4, 0, 0, 0, 1]);
        client.socket().write_all(&[settings, of_16_mib].concat()).unwrap();
        let mut answer = Vec::new();
        client.0.read_to_end(&mut answer).unwrap();
        assert!(answer.windows(4).any(|it| it == [0, 0, 8, 7]), "no GOAWAY in {answer:?}");
    }
    rig.expect_service();
}

#[test]
fn each_part_of_a_response_passes_at_its_limit_and_is_a_502_beyond() {
    let (rig, server) = Rig::with_puppet("", MEMORY_CAP);
    let head = "HTTP/1.1 200 OK|Content-Length: 0|";
    let cases: [(&dyn Fn(usize) -> String, _); 3] = [
        (&|size| filled(&format!("{head}X: *||"), size), 64 << 10),
        (&|count| format!("{head}{}|", numbered(count - 1, |it| format!("X{it}: y|"))), 256),
        (&|count| "HTTP/1.1 103 Early Hints||".repeat(count) + OK, 100),
    ];
    for (response, limit) in cases {
        for (size, status) in [(limit, " 200 "), (limit + 1, " 502 ")] {
            let (mut client, mut server) = relay(&rig, &server, GET);
            let _ = server.try_send(&response(size));
            let mut heads = std::iter::from_fn(|| client.message()).map(|(head, _)| head);
            let last = heads.find(|head| !head.starts_with("HTTP/1.1 103 ")).unwrap();
            assert!(last[..13].ends_with(status), "{size}: {}", &last[..13]);
        }
    }
    rig.expect_service();
}

#[test]
fn many_responses_that_claim_gigabytes_get_no_memory_for_it() {
    let (rig, server) = Rig::with_puppet("", MEMORY_CAP);
    let claims = ["Content-Length: 4000000000||some", "Transfer-Encoding: chunked||ffffffff|some"];
    let start = |claim: &&str| {
        let ((mut client, mut server), response) =
            (relay(&rig, &server, GET), format!("HTTP/1.1 200 OK|{claim}"));
        server.send(&response);
        client.expect(&response);
        (client, server)
    };
    let _held: Vec<_> = claims.iter().cycle().take(60).map(start).collect();
    rig.expect_service();
}

#[test]
fn beyond_1024_compressions_at_once_a_response_goes_as_it_is() {
    let (rig, server) = Rig::with_puppet("rule = [{ compress = {} }]", 2 * MEMORY_CAP);
    let start = || {
        let request = "GET / HTTP/1.1|Host: a|Accept-Encoding: gzip||";
        let (mut client, mut server) = relay(&rig, &server, request);
        server.send("HTTP/1.1 200 OK|Transfer-Encoding: chunked||");
        (client.message().unwrap().0.contains("|Content-Encoding: gzip|"), client, server)
    };
    let mut held: Vec<_> = (0..1025).map(|_| start()).collect();
    assert_eq!(held.iter().position(|(is_compressed, ..)| !is_compressed), Some(1024));
    rig.expect_service();
    held[0].2.send("0||");
    wait_until("its room to be used again", || start().0);
}

#[test]
fn the_admin_sockets_refuse_what_is_over_16_kib() {
    let rig = Rig::new("[[stats.socket]]\naddress = 'unix:stats.sock'");
    let first_line = |socket: &str, request: &str| {
        let mut socket = UnixStream::connect(rig.proxy.directory().join(socket)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let _ = socket.write_all(request.replace('|', "\r\n").as_bytes());
        BufReader::new(socket).lines().next().unwrap().unwrap()
    };
    let command = |size: usize| {
        let head = "POST /api/commands HTTP/1.1|Host: localhost|Content-Type: application/json|";
        format!("{head}Content-Length: {size}||{}", " ".repeat(size.min(20 << 10)))
    };
    let get = |size| filled("GET /healthz HTTP/1.1|Host: localhost|X: *||", size);
    for (request, status) in
        [(command(16 << 10), 400), (command(4 << 30), 413), (get(16_000), 200), (get(40_000), 431)]
    {
        let line = first_line("admin.sock", &request);
        assert!(line.starts_with(&format!("HTTP/1.1 {status} ")), "{line}");
    }
    assert_eq!(first_line("stats.sock", &filled("*\n", 17 << 10)), "A line has at most 16 KiB.");
    rig.expect_service();
}
