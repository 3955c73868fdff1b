//! Servers to put behind a proxy, and ways to ask its admin listener.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::LazyLock;
use std::thread;

use serde_json::Value;

use crate::support::postgres_wire::{Wire, query};
use crate::support::{PATIENCE, Postgres, Proxy, wait_for};

pub(super) static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| {
    let postgres = Postgres::start();
    postgres.sql("create role app login");
    postgres.sql("create database shop owner app");
    postgres
});

/// The listener `main` and the backend `db`, with further keys.
pub(super) fn pooled(backend: &str) -> String {
    pooled_at(&[POSTGRES.address()], backend)
}

pub(super) fn pooled_at(servers: &[SocketAddr], backend: &str) -> String {
    let servers: Vec<_> = servers.iter().map(SocketAddr::to_string).collect();
    format!(
        "[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'trust'\n\
         [postgres.backend.db]\nservers = {servers:?}\n{backend}\n"
    )
}

#[track_caller]
pub(super) fn log_in(proxy: &Proxy, user: &str, database: &str) -> Wire {
    let mut wire = Wire::start(proxy.address("main"), &[("user", user), ("database", database)]);
    let seen = wire.ready();
    assert!(seen.ends_with("ZI"), "{seen} {:?}", wire.error);
    wire
}

/// A client of app@shop that has run `sql`.
#[track_caller]
pub(super) fn after(proxy: &Proxy, sql: &str) -> Wire {
    let mut wire = log_in(proxy, "app", "shop");
    assert!(!wire.sql(sql).contains("ERROR"), "{:?}", wire.error);
    wire
}

/// Sends a query, and reads nothing.
pub(super) fn ask(mut wire: Wire, sql: &str) -> Wire {
    wire.send(&[&query(sql)]);
    wire
}

pub(super) fn peer(wire: &Wire) -> String {
    wire.socket.get_ref().local_addr().unwrap().to_string()
}

/// An HTTP server that answers with `name`, but never a request for `/hang`.
pub(super) fn origin(name: &'static str) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let serve = move |mut stream: TcpStream| {
        stream.set_nodelay(true).unwrap();
        let lines = BufReader::new(stream.try_clone().unwrap()).lines();
        let mut hangs = false;
        for line in lines.map_while(Result::ok) {
            hangs |= line.starts_with("GET /hang");
            if line.is_empty() && !hangs {
                let _ = write!(
                    stream,
                    "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{name}",
                    name.len()
                );
            }
        }
    };
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(thread::spawn(move || serve(stream))));
    });
    address
}

/// A listener and a backend that are both called `name`, with servers `a`, `b` and so on.
pub(super) fn web(name: &str, servers: &[SocketAddr], listener: &str, backend: &str) -> String {
    let servers = servers.iter().zip('a'..);
    let servers =
        servers.map(|(address, name)| format!("{{ address = '{address}', name = '{name}' }},"));
    format!(
        "[http.listener.{name}]\naddress = '127.0.0.1:0'\nbackend = '{name}'\n{listener}\n\
         [http.backend.{name}]\nservers = [{}]\n{backend}\n",
        servers.collect::<String>()
    )
}

pub(super) fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Sends a request, and reads nothing.
pub(super) fn begin(address: SocketAddr, path: &str) -> TcpStream {
    let mut stream = connect(address);
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    stream
}

/// The status and the body.
#[track_caller]
pub(super) fn answer(mut stream: impl Read) -> (u16, String) {
    let mut response = Vec::new();
    // A server that leaves part of a request unread resets the connection behind its answer.
    let _ = stream.read_to_end(&mut response);
    let response = String::from_utf8(response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").expect("a response");
    (head[9..12].parse().unwrap(), body.to_owned())
}

#[track_caller]
pub(super) fn get(address: SocketAddr, path: &str) -> (u16, String) {
    answer(begin(address, path))
}

#[track_caller]
pub(super) fn api(proxy: &Proxy, route: &str) -> Value {
    serde_json::from_str(&get(proxy.admin_address(), &format!("/api/{route}")).1).unwrap()
}

/// Waits for a diagnosis of that kind whose message has all of `words`.
#[track_caller]
pub(super) fn diagnosis(proxy: &Proxy, kind: &str, words: &[&str]) -> Value {
    let mut last = Vec::new();
    wait_for(&format!("a diagnosis {kind} with {words:?}"), || {
        let all = api(proxy, "explain").as_array().unwrap().clone();
        let kinds: Vec<_> = all.iter().map(|it| it["kind"].clone()).collect();
        if std::mem::replace(&mut last, kinds) != last {
            eprintln!("{all:?}");
        }
        let has_words =
            |it: &Value| words.iter().all(|word| it["message"].as_str().unwrap().contains(word));
        all.into_iter().find(|it| it["kind"] == kind && has_words(it))
    })
}

#[track_caller]
pub(super) fn has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
