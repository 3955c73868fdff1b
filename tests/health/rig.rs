//! A proxy with one backend, and servers whose answers a test can change.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst};
use std::thread;

use crate::support::wire::{GET, Wire};
use crate::support::{Proxy, wait_until};

/// Soon noticed, but not failed by a busy machine.
pub(crate) const BRISK: &str = "interval = '20ms'\ntimeout = '20s'\nrise = 1\nfall = 1";

/// `keys` follow `servers` in the backend `app`, where `[.name]` begins one of its tables.
pub(crate) fn config(protocol: &str, servers: impl Display, keys: &str) -> String {
    let keys = keys.replace("[.", &format!("[{protocol}.backend.app."));
    format!(
        "workers = 1\n[{protocol}.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'app'\n\
         [{protocol}.backend.app]\nservers = [{servers}]\n{keys}\n"
    )
}

pub(crate) fn start(protocol: &str, servers: &[SocketAddr], keys: &str) -> Proxy {
    let servers: Vec<_> = servers.iter().map(|server| format!("'{server}'")).collect();
    Proxy::start(&config(protocol, servers.join(", "), keys))
}

pub(crate) fn client(proxy: &Proxy) -> Wire {
    Wire::connect(proxy.address("main"))
}

/// The status and the body.
#[track_caller]
pub(crate) fn get(proxy: &Proxy) -> (u16, String) {
    let (head, body) = client(proxy).send(GET).message().expect("no response");
    (head["HTTP/1.1 ".len()..][..3].parse().unwrap(), body)
}

/// The names of the sites that answer a dozen requests, none of which may fail.
#[track_caller]
pub(crate) fn serving(proxy: &Proxy) -> String {
    let names: BTreeSet<_> = (0..12).map(|_| client(proxy).ask(GET)).collect();
    names.into_iter().collect()
}

#[track_caller]
pub(crate) fn wait_for_servers(proxy: &Proxy, state: &str, count: u64) {
    proxy.wait_for_metric("stillwell_health_servers", &[("state", state)], count);
}

pub(crate) fn checks(proxy: &Proxy, result: &str) -> u64 {
    proxy.metric("stillwell_health_checks_total", &[("backend", "app"), ("result", result)])
}

/// Gives `up`, or else the log's line on why the backend's one server is down.
#[track_caller]
pub(crate) fn first_result(proxy: &Proxy) -> String {
    wait_for_servers(proxy, "unchecked", 0);
    match proxy.metric("stillwell_health_servers", &[("state", "up")]) {
        0 => proxy.wait_for_log("server is down"),
        _ => "up".to_owned(),
    }
}

/// An HTTP server that answers with its name. A status of 0 closes the connection instead.
pub(crate) struct Site {
    pub(crate) address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    check_status: AtomicU16,
    status: AtomicU16,
    connections: AtomicUsize,
}

impl Site {
    pub(crate) fn new(name: &'static str) -> Self {
        Self::at(name, "127.0.0.1:0")
    }

    pub(crate) fn at(name: &'static str, address: impl ToSocketAddrs) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let site = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        site.answer_checks(200).answer(200);
        let state = Arc::clone(&site.state);
        thread::spawn(move || {
            for wire in listener.incoming().map_while(Result::ok).map(Wire::new) {
                let state = Arc::clone(&state);
                thread::spawn(move || state.serve(name, wire));
            }
        });
        site
    }

    pub(crate) fn answer_checks(&self, status: u16) -> &Self {
        self.state.check_status.store(status, SeqCst);
        self
    }

    pub(crate) fn answer(&self, status: u16) -> &Self {
        self.state.status.store(status, SeqCst);
        self
    }

    #[track_caller]
    pub(crate) fn wait_for_connections(&self, count: usize) {
        wait_until("a site's connections", || self.state.connections.load(SeqCst) == count);
    }
}

impl State {
    fn serve(&self, name: &str, mut wire: Wire) {
        // The proxy is to close idle connections, not the test's own patience.
        wire.socket().set_read_timeout(None).unwrap();
        self.connections.fetch_add(1, SeqCst);
        while let Some((head, _)) = wire.message() {
            let is_check = head.contains("|User-Agent: stillwell-check|");
            let status = if is_check { &self.check_status } else { &self.status }.load(SeqCst);
            let response = format!("HTTP/1.1 {status} X|Content-Length: {}||{name}", name.len());
            if status == 0 || wire.try_send(&response).is_err() {
                break;
            }
        }
        self.connections.fetch_sub(1, SeqCst);
    }
}
