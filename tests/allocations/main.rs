//! A warm request allocates nothing, in either protocol.
//!
//! The proxy runs in this process, with more clients than server connections and than workers, so
//! that requests also queue and take sockets over.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod counting;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use stillwell_config::{Config, Surroundings};
use stillwell_runtime::{Runtime, Wanted};
use support::{PATIENCE, Postgres};

const CLIENTS: usize = 4;
const REQUESTS_PER_ROUND: usize = 100;

#[test]
fn http_requests() {
    let origin = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut proxy = Warm::start(&format!(
        "[http.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'\n\
         [http.backend.app]\nservers = ['{}']\nmax_connections = 1",
        origin.local_addr().unwrap()
    ));
    thread::spawn(move || origin.incoming().flatten().for_each(answer_http));

    proxy.allocates_nothing(
        b"GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive\r\n\r\n",
        b"hello",
    );
    proxy.allocates_nothing(
        b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\nhi\n",
        b"hello",
    );
    proxy.allocates_nothing(b"GET /chunks HTTP/1.1\r\nHost: a\r\n\r\n", b"0\r\n\r\n");
}

#[test]
fn http_requests_with_a_traffic_log() {
    let origin = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut proxy = Warm::start(&format!(
        "[log.sink.none]\ndestination = '/dev/null'\nlevel = 'emerg'\n\
         [http.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'\ntraffic_log.sinks = 'none'\n\
         [http.backend.app]\nservers = ['{}']",
        origin.local_addr().unwrap()
    ));
    thread::spawn(move || {
        origin.incoming().flatten().for_each(|it| _ = thread::spawn(|| answer_http(it)));
    });

    proxy.allocates_nothing(b"GET /a?b HTTP/1.1\r\nHost: a\r\n\r\n", b"hello");
}

#[test]
fn http_requests_that_rules_route_count_and_give_headers() {
    let origin = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut proxy = Warm::start(&format!(
        r#"tally.rate = {{ of = "requests", per = "1s" }}
           [http.backend.app]
           servers = [{{ address = "{}", cookie = "a" }}]
           max_connections = 1
           sticky = {{ cookie = "id" }}
           rule = [{{ add_request_headers = {{ X-Client = "{{source}}:{{source_port}}" }} }}]
           [http.listener.web]
           address = "127.0.0.1:0"
           forwarded_headers = true
           [[http.listener.web.rule]]
           track = {{ rate = "{{source}}" }}
           set_request_headers = {{ X-Site = "{{header:Host}}", X-Name = "{{authority|lower}}" }}
           set_response_headers = {{ X-Frame-Options = "DENY" }}
           [[http.listener.web.rule]]
           when.compare = {{ value = "{{source|tally('rate')}}", by = "number", with = ">0" }}
           when.path_prefix = "/"
           backend = "app""#,
        origin.local_addr().unwrap()
    ));
    thread::spawn(move || origin.incoming().flatten().for_each(answer_http));

    proxy.allocates_nothing(b"GET / HTTP/1.1\r\nHost: a\r\nCookie: x=1; id=a\r\n\r\n", b"hello");
}

fn answer_http(stream: TcpStream) {
    let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
    while let Some(first) = lines.next() {
        lines.find(String::is_empty);
        if first.starts_with("POST") {
            lines.next();
        }
        let response: &[u8] = match first.contains("chunks") {
            true => b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
            false => b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
        };
        (&stream).write_all(response).unwrap();
    }
}

#[test]
fn postgres_transactions() {
    const READY: &[u8] = b"Z\0\0\0\x05I";
    const SELECTED: &[u8] = b"SELECT 1\0Z\0\0\0\x05I";
    let server = Postgres::start();
    let start = |more: &str| {
        let mut proxy = Warm::start(&format!(
            "[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'trust'\n\
             [postgres.backend.db]\nservers = ['{}']\npool_size = 1\n{more}",
            server.address()
        ));
        let startup = message("", "\0\x03\0\0user\0postgres\0application_name\0counted\0\0");
        proxy.exchange(&startup, READY);
        proxy
    };
    let mut proxy = start("");

    proxy.allocates_nothing(&message("Q", "select 1\0"), SELECTED);
    let extended = [
        ("P", "\0select 1\0\0\0"),
        ("B", "\0\0\0\0\0\0\0\0"),
        ("D", "P\0"),
        ("E", "\0\0\0\0\0"),
        ("S", ""),
    ];
    let extended = extended.map(|(kind, body)| message(kind, body)).concat();
    proxy.allocates_nothing(&extended, SELECTED);
    start("prepare_repeated = true\nrepeated_lifetime = '1h'")
        .allocates_nothing(&extended, SELECTED);
    let prepare = [message("P", "s\0select 'x'\0\0\0"), message("S", "")];
    proxy.exchange(&prepare.concat(), READY);
    let prepared = [("B", "\0s\0\0\0\0\0\0\0"), ("E", "\0\0\0\0\0"), ("S", "")];
    proxy.allocates_nothing(&prepared.map(|(kind, body)| message(kind, body)).concat(), SELECTED);
    proxy.allocates_nothing(
        &message("Q", "begin; set local app.tenant = 1; select 1; commit\0"),
        &[b"COMMIT\0", READY].concat(),
    );
}

fn message(kind: &str, body: &str) -> Vec<u8> {
    [kind.as_bytes(), &(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat()
}

struct Warm {
    clients: Vec<TcpStream>,
    allocations: &'static AtomicU64,
    _runtime: Runtime,
}

impl Warm {
    fn start(config: &str) -> Self {
        let surroundings =
            Surroundings { file: "test.toml".as_ref(), variable: &|name| std::env::var(name) };
        let config = Config::parse(config.as_bytes(), surroundings).unwrap();
        let runtime = Runtime::start(NonZeroUsize::new(2).unwrap()).unwrap();
        let allocations = counting::count_workers(&runtime);
        let mut rollout = runtime.roll_out(&Wanted::by(&config)).unwrap();
        let mut deployments =
            <(stillwell_postgres::Deployment, stillwell_http::Deployment)>::default();
        deployments.0.apply(&mut rollout, &config.postgres).unwrap();
        deployments.1.apply(&mut rollout, &config).unwrap();
        drop(rollout.finish());
        let address = runtime.listeners().pop().unwrap().address.to_string();
        let clients: Vec<_> = (0..CLIENTS).map(|_| TcpStream::connect(&address).unwrap()).collect();
        clients.iter().for_each(|client| client.set_read_timeout(Some(PATIENCE)).unwrap());
        Self { clients, allocations, _runtime: runtime }
    }

    /// Stocks grow until they have seen their peak, and timers fire now and then. But whatever
    /// allocates per request, or per wait, leaves no round clean.
    #[track_caller]
    fn allocates_nothing(&mut self, request: &[u8], ending: &[u8]) {
        let mut rounds = Vec::new();
        while rounds.last() != Some(&0) {
            assert!(rounds.len() < 10, "allocations in each round: {rounds:?}");
            let before = self.allocations.load(Ordering::SeqCst);
            (0..REQUESTS_PER_ROUND).for_each(|_| self.exchange(request, ending));
            rounds.push(self.allocations.load(Ordering::SeqCst) - before);
        }
        assert!(
            self.allocations.load(Ordering::SeqCst) > 0,
            "not even the connections were counted"
        );
    }

    /// Every client sends `request`, and then reads until `ending`.
    fn exchange(&mut self, request: &[u8], ending: &[u8]) {
        self.clients.iter_mut().for_each(|client| client.write_all(request).unwrap());
        for client in &mut self.clients {
            let (mut response, mut block) = (Vec::new(), [0; 4096]);
            while !response.ends_with(ending) {
                let count = client.read(&mut block).unwrap_or(0);
                assert!(
                    count > 0,
                    "the answer ends early: {:?}",
                    String::from_utf8_lossy(&response)
                );
                response.extend_from_slice(&block[..count]);
            }
        }
    }
}
