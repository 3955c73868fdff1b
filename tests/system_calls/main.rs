//! The system calls that a worker makes for a request, as strace sees them.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

use std::collections::HashMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use support::origin::{Client, Origin};
use support::postgres_wire::{SYNC, Wire, bind, execute, parse, run};
use support::{Postgres, Proxy, program, stillwell, wait_for};

const REQUESTS: usize = 60;
/// One `recv` and one `send` for each hop, and the waits between them.
const WARM: &str = "recvfrom sendto wait recvfrom sendto wait";

#[test]
fn an_http_request() {
    let origin = Origin::start();
    let traced = Traced::start(&origin.config("", ""));
    (0..=REQUESTS).fold(Client::of(&traced.proxy), |client, _| client.served());
    assert_eq!(traced.usual_calls("GET /"), WARM);
}

#[test]
fn an_http_request_on_a_connection_of_its_own() {
    let origin = Origin::start();
    let traced = Traced::start(&origin.config("", ""));
    for _ in 0..=REQUESTS {
        let mut client = Client::of(&traced.proxy);
        let request = b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
        client.0.get_mut().write_all(request).unwrap();
        client.served_by();
        assert_eq!(client.head(), "");
    }
    // Whether the request is there by the first wait depends on timing.
    let calls = traced.usual_calls_but("GET /", "wait");
    assert_eq!(calls, "recvfrom sendto recvfrom sendto shutdown close accept4 epoll_ctl ppoll");
}

#[test]
fn a_long_body_is_not_copied_in_either_direction() {
    const LENGTH: usize = 8 << 20;
    let origin = TcpListener::bind("127.0.0.1:0").unwrap();
    let traced = Traced::start(&format!(
        "[http.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'\n\
         [http.backend.app]\nservers = ['{}']",
        origin.local_addr().unwrap()
    ));
    let body: Vec<_> = (0..LENGTH).map(|index| (index % 251) as u8).collect();
    thread::spawn(move || {
        let mut server = Client(std::io::BufReader::new(origin.accept().unwrap().0));
        let mut body = vec![0; LENGTH];
        server.head();
        server.0.read_exact(&mut body).unwrap();
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {LENGTH}\r\n\r\n");
        server.0.get_mut().write_all(&[head.as_bytes(), &body].concat()).unwrap();
    });
    let (mut client, mut received) = (Client::of(&traced.proxy), vec![0; LENGTH]);
    let head = format!("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: {LENGTH}\r\n\r\n");
    client.0.get_mut().write_all(&[head.as_bytes(), &body].concat()).unwrap();
    client.head();
    client.0.read_exact(&mut received).unwrap();
    assert!(received == body);

    let trace = traced.trace();
    let reads = trace.lines().filter(|line| line.starts_with("recvfrom"));
    let copied: usize = reads.filter_map(|it| it.rsplit_once("= ")?.1.parse::<usize>().ok()).sum();
    // Up to three reads of 32 KiB in each direction, and 64 KiB while the request waits for its dial.
    assert!((1..270_000).contains(&copied), "{copied} bytes were read");
}

#[test]
fn a_postgres_transaction_in_each_protocol() {
    let server = Postgres::start();
    let traced = Traced::start(&format!(
        "[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'trust'\n\
         [postgres.backend.db]\nservers = ['{}']",
        server.address()
    ));
    let mut client = Wire::start(traced.proxy.address("main"), &[("user", "postgres")]);
    client.ready();
    (0..=REQUESTS).for_each(|_| assert_eq!(client.value("select 'simple'"), "simple"));
    for _ in 0..=REQUESTS {
        assert!(client.send(&[&run("select 'extended'"), SYNC]).ready().contains("[extended]"));
    }
    client.send(&[&parse("named", "select 7"), SYNC]).ready();
    for _ in 0..=REQUESTS {
        assert!(client.send(&[&bind("named"), &execute(0), SYNC]).ready().contains("[7]"));
    }
    for request in ["select 'simple'", "select 'extended'", "named"] {
        assert_eq!(traced.usual_calls(request), WARM, "{request}");
    }
}

struct Traced {
    proxy: Proxy,
}

impl Traced {
    fn start(config: &str) -> Self {
        let builder = Proxy::builder(&format!("workers = 1\n{config}"));
        let mut command = program("strace", "strace");
        command.args(["--daemonize", "-ff", "-o"]).arg(builder.directory().join("trace"));
        command.arg(stillwell().get_program());
        Self { proxy: builder.command(command).start() }
    }

    /// The worker's.
    fn trace(&self) -> String {
        let threads = fs::read_dir(format!("/proc/{}/task", self.proxy.id())).unwrap().flatten();
        let is_worker = |it: &fs::DirEntry| {
            fs::read_to_string(it.path().join("comm")).is_ok_and(|name| name == "worker-0\n")
        };
        let id = threads.into_iter().find(is_worker).unwrap().file_name();
        fs::read_to_string(self.proxy.directory().join(format!("trace.{}", id.display()))).unwrap()
    }

    fn usual_calls(&self, request: &str) -> String {
        self.usual_calls_but(request, "")
    }

    /// The commonest list of calls from one read of `request` to the next. The first request dials,
    /// and a timer falls into some, but whatever is done for every request is in all.
    fn usual_calls_but(&self, request: &str, left_out: &str) -> String {
        let is_request = |line: &&str| line.starts_with("recvfrom") && line.contains(request);
        let trace = wait_for("every request to be in the trace", || {
            Some(self.trace()).filter(|it| it.lines().filter(is_request).count() > REQUESTS)
        });
        let lines: Vec<_> = trace.lines().collect();
        let mut counts = HashMap::<String, usize>::new();
        for calls in lines.chunk_by(|_, next| !is_request(next)) {
            let names = calls.iter().filter_map(|line| name_of(line)).filter(|it| *it != left_out);
            *counts.entry(names.collect::<Vec<_>>().join(" ")).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).unwrap().0
    }
}

/// The same on every architecture, and in a debug build, which checks each descriptor that it closes.
fn name_of(line: &str) -> Option<&str> {
    match line.split_once('(')?.0 {
        "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => Some("wait"),
        "poll" => Some("ppoll"),
        "fcntl" if line.contains("F_GETFD") => None,
        name => Some(name),
    }
}
