//! The clients of HTTP and TCP through drains and reloads, and the logs. `|` stands for CR LF.

mod access_logs;
mod cards;
mod destinations;
mod draining;
mod renewal;

use std::fs;
use std::net::SocketAddr;

use serde_json::Value;

use crate::support::frames::{self, DATA, Frames, HEADERS, WHOLE, block};
use crate::support::wire::{GET, Puppet, Wire};
use crate::support::{Proxy, wait_for};

/// Answers every request itself.
const HELLO: &str = "rule = [{ respond = { body = 'hello' } }]";

/// A listener `front` before a backend `back`, whose one server the test plays.
struct Stage {
    proxy: Proxy,
    server: Puppet,
    protocol: &'static str,
    address: SocketAddr,
}

impl Stage {
    /// `keys` follow those of the listener, and may go on to other tables.
    fn new(protocol: &'static str, keys: &str) -> Self {
        Self::with_backend(protocol, keys, "")
    }

    fn with_backend(protocol: &'static str, keys: &str, backend: &str) -> Self {
        let server = Puppet::new();
        let proxy = Proxy::start(&config(protocol, server.address, keys, backend));
        Self { address: proxy.address("front"), proxy, server, protocol }
    }

    fn config(&self, keys: &str) -> String {
        config(self.protocol, self.server.address, keys, "")
    }

    #[track_caller]
    fn reload(&self, keys: &str) {
        self.proxy.reload(&self.config(keys));
    }

    fn client(&self) -> Wire {
        Wire::connect(self.address)
    }

    /// A new client, and the new server connection that its request has reached.
    #[track_caller]
    fn in_flight(&self) -> (Wire, Wire) {
        let mut client = self.client();
        client.send(GET);
        let mut server = self.server.accept();
        server.expect(GET);
        (client, server)
    }

    /// Gives the rows once these are the states of all clients, in the order of their arrival.
    #[track_caller]
    fn wait_for_states(&self, states: &[&str]) -> Vec<Value> {
        wait_for(&format!("clients to be {states:?}"), || {
            let mut rows = self.proxy.rows("clients");
            rows.sort_by_key(|row| row["id"].as_u64());
            rows.iter()
                .map(|row| row["state"].as_str().unwrap())
                .eq(states.iter().copied())
                .then_some(rows)
        })
    }

    /// The lines of a file beside the configuration, once it has at least `count`.
    #[track_caller]
    fn lines(&self, file: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{count} lines in {file}"), || {
            let text = fs::read_to_string(self.proxy.directory().join(file)).ok()?;
            let lines: Vec<_> = text.lines().map(str::to_owned).collect();
            (lines.len() >= count && text.ends_with('\n')).then_some(lines)
        })
    }

    #[track_caller]
    fn json_lines(&self, file: &str, count: usize) -> Vec<Value> {
        self.lines(file, count).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn config(protocol: &str, server: SocketAddr, keys: &str, backend: &str) -> String {
    format!(
        "[{protocol}.backend.back]\nservers = ['{server}']\n{backend}\n\
         [{protocol}.listener.front]\naddress = '127.0.0.1:0'\nbackend = 'back'\n{keys}\n"
    )
}

fn begin_stream(client: &mut Frames, stream: u32) {
    client.send(HEADERS, WHOLE, stream, &block(&frames::GET));
}

/// The body of the next response, which must be on `stream`.
#[track_caller]
fn body_of(client: &mut Frames, stream: u32) -> String {
    let frame = client.expect(&[DATA]);
    assert_eq!(frame.stream, stream);
    String::from_utf8(frame.payload).unwrap()
}
