//! The process as a whole: reloads, changed files, draining, upgrades and service managers.

mod draining;
mod files;
mod reloads;
mod service;
mod upgrades;

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::support::postgres_wire::Wire;
use crate::support::{Proxy, curl, finish};

/// An HTTP server that answers every request with its name.
struct Origin {
    address: SocketAddr,
    most_connections: Arc<AtomicUsize>,
}

impl Origin {
    fn start(name: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, most) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
        let origin = Self { address, most_connections: Arc::clone(&most) };
        thread::spawn(move || {
            let mut open = Vec::new();
            for stream in listener.incoming().flatten().map(Arc::new) {
                open.push(Arc::clone(&stream));
                open.retain(|stream| is_open(stream));
                most.fetch_max(open.len(), Ordering::Relaxed);
                thread::spawn(move || answer(&stream, name));
            }
        });
        origin
    }

    /// A listener `web` at `address`, which is TOML, and its backend, whose table is left open.
    fn config(&self, address: &str) -> String {
        web_config(address, self.address)
    }
}

/// Asks the kernel, since the connection's thread may not have run yet.
fn is_open(stream: &TcpStream) -> bool {
    poll(&mut [PollFd::new(stream, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(0)
}

fn answer(mut stream: &TcpStream, name: &str) {
    let response = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{name}", name.len());
    for _ in BufReader::new(stream).lines().map_while(Result::ok).filter(String::is_empty) {
        let _ = stream.write_all(response.as_bytes());
    }
}

const ANY_PORT: &str = "'127.0.0.1:0'";

fn web_config(address: &str, server: SocketAddr) -> String {
    format!(
        "[http.listener.web]\naddress = {address}\nbackend = 'app'\n\
         [http.backend.app]\nservers = ['{server}']\n"
    )
}

/// Its backend's table is left open.
fn postgres_config(server: SocketAddr) -> String {
    format!(
        "[postgres.listener.main]\naddress = {ANY_PORT}\nbackend = 'db'\nauth = 'trust'\n\
         [postgres.backend.db]\nservers = ['{server}']\n"
    )
}

#[track_caller]
fn get(address: SocketAddr) -> String {
    finish(curl().arg(address.to_string())).success()
}

#[track_caller]
fn log_in(proxy: &Proxy, user: &str) -> Wire {
    let mut wire = Wire::start(proxy.address("main"), &[("user", user), ("database", "postgres")]);
    assert_eq!(wire.ready(), "R0 ZI");
    wire
}

fn reloads(proxy: &Proxy) -> ([u64; 2], u64) {
    let metrics = proxy.metrics();
    let count = |outcome| metrics.sum("stillwell_reloads_total", &[("outcome", outcome)]);
    (["applied", "failed"].map(count), metrics.sum("stillwell_config_last_reload_successful", &[]))
}
