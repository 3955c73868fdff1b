//! Servers that say who they are, and a proxy in front of them.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use super::wire::Wire;
use super::{Proxy, free_port, wait_until};

/// A request that its server answers only once the test has released that server.
pub(crate) const HELD: &str = "GET /held HTTP/1.1|Host: a||";

pub(crate) fn get(target: &str, headers: &str) -> String {
    format!("GET {target} HTTP/1.1|Host: a|{headers}|")
}

/// Answers with its name, and with a header for each `X-Reply` of the request.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    shared: Arc<(Mutex<Log>, Condvar)>,
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) heads: Vec<String>,
    pub(crate) held: usize,
    pub(crate) most_held: usize,
    pub(crate) connections: usize,
    /// Connections that have ended, other than by the answer to a check.
    pub(crate) ended: usize,
    pub(crate) checks: usize,
    /// How many more held requests it may answer.
    releases: usize,
    /// It reads each request, and closes without an answer.
    pub(crate) drops: bool,
    /// It answers its health checks with a 500.
    pub(crate) is_sick: bool,
}

impl Server {
    pub(crate) fn start(name: char) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = Arc::clone(&server.shared);
        thread::spawn(move || {
            for wire in listener.incoming().map_while(Result::ok).map(Wire::new) {
                let shared = Arc::clone(&shared);
                thread::spawn(move || {
                    if serve(name, wire, &shared.0, &shared.1).is_none() {
                        shared.0.lock().unwrap().ended += 1;
                    }
                });
            }
        });
        server
    }

    pub(crate) fn log<R>(&self, visit: impl FnOnce(&mut Log) -> R) -> R {
        visit(&mut self.shared.0.lock().unwrap())
    }

    pub(crate) fn release(&self, count: usize) {
        self.log(|log| log.releases += count);
        self.shared.1.notify_all();
    }
}

fn serve(name: char, mut wire: Wire, log: &Mutex<Log>, released: &Condvar) -> Option<()> {
    log.lock().unwrap().connections += 1;
    loop {
        let (head, _) = wire.message()?;
        let mut log = log.lock().unwrap();
        if head.contains(" /health ") {
            log.checks += 1;
            let status = if log.is_sick { 500 } else { 200 };
            return wire.try_send(&format!("HTTP/1.1 {status} X|Content-Length: 0||")).ok();
        }
        log.heads.push(head.clone());
        if head.contains(" /held") && !log.drops {
            log.held += 1;
            log.most_held = log.most_held.max(log.held);
            log = released.wait_while(log, |log| log.releases == 0).unwrap();
            (log.held, log.releases) = (log.held - 1, log.releases - 1);
        }
        if log.drops {
            return None;
        }
        drop(log);
        let replies = head.split('|').filter_map(|line| line.strip_prefix("X-Reply: "));
        let headers: String = replies.map(|line| format!("{line}|")).collect();
        wire.try_send(&format!("HTTP/1.1 200 OK|{headers}Content-Length: 1||{name}")).ok()?;
    }
}

pub(crate) struct Farm {
    pub(crate) proxy: Proxy,
    pub(crate) servers: Vec<Server>,
}

impl Farm {
    /// Servers `a`, `b` and so on, each with its keys. One whose keys begin with `!` refuses connections.
    pub(crate) fn start(workers: usize, servers: &[&str], backend_keys: &str) -> Self {
        let started: Vec<_> = ('a'..).take(servers.len()).map(Server::start).collect();
        let tables = ('a'..).zip(servers).zip(&started).map(|((name, keys), server)| {
            let (address, keys) = match keys.strip_prefix('!') {
                Some(keys) => (format!("127.0.0.1:{}", free_port()), keys),
                None => (server.address.to_string(), *keys),
            };
            let comma = if keys.is_empty() { "" } else { "," };
            format!("{{ address = \"{address}\", name = \"{name}\"{comma} {keys} }}")
        });
        Self { proxy: proxy(workers, &tables.collect::<Vec<_>>(), backend_keys), servers: started }
    }

    pub(crate) fn client(&self) -> Wire {
        Wire::connect(self.proxy.address("web"))
    }

    /// The names of the servers that answer `count` requests of one client.
    pub(crate) fn ask(&self, request: &str, count: usize) -> String {
        let mut client = self.client();
        (0..count).map(|_| client.ask(request)).collect()
    }

    /// A new client whose `request` has reached a server, which holds it.
    pub(crate) fn hold(&self, request: &str) -> Wire {
        let (before, mut client) = (self.held().iter().sum::<usize>(), self.client());
        client.send(request);
        wait_until("a server to hold the request", || self.held().iter().sum::<usize>() > before);
        client
    }

    /// A new client whose `request` is in the queue.
    pub(crate) fn queue(&self, request: &str) -> Wire {
        let (before, mut client) =
            (self.proxy.metric("stillwell_pool_waiters", &[]), self.client());
        client.send(request);
        self.proxy.wait_for_metric("stillwell_pool_waiters", &[], before + 1);
        client
    }

    pub(crate) fn held(&self) -> Vec<usize> {
        self.servers.iter().map(|server| server.log(|log| log.held)).collect()
    }

    pub(crate) fn requests(&self) -> Vec<usize> {
        self.servers.iter().map(|server| server.log(|log| log.heads.len())).collect()
    }
}

/// `servers` are TOML values.
pub(crate) fn proxy(workers: usize, servers: &[String], backend_keys: &str) -> Proxy {
    Proxy::start(&format!(
        "workers = {workers}\n[http.listener.web]\naddress = \"127.0.0.1:0\"\nbackend = \"app\"\n\
         [http.backend.app]\nservers = [{}]\n{backend_keys}\n",
        servers.join(", ")
    ))
}

/// As in `a2 b1`.
pub(crate) fn tally(names: &str) -> String {
    let mut counts = BTreeMap::<char, usize>::new();
    names.chars().for_each(|name| *counts.entry(name).or_default() += 1);
    counts.iter().map(|(name, count)| format!("{name}{count}")).collect::<Vec<_>>().join(" ")
}

/// The name of the server that answers what `client` has sent.
pub(crate) fn answer(client: &mut Wire) -> String {
    client.message().unwrap().1
}
