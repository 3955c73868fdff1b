//! Servers that break the protocol. Each test plays one.

mod cancels;
mod logins;
mod replies;

use std::io::{Read, Write};
use std::thread::{self, JoinHandle};

use crate::rig::{TRUST, config};
use crate::support::Proxy;
use crate::transport::peers::{IN, Stage, welcome};
use crate::wire::*;

const BROKEN: &str = "FATAL:08P01 closed";
const READY: &[u8] = b"Z\0\0\0\x05I";
const DONE: &[u8] = b"C\0\0\0\x07OK\0";
const NOTICE: &[u8] = b"N\0\0\0\x0dSNOTICE\0\0";

/// A pool of one connection, so that a client that isn't served shows a leak.
struct Play {
    stage: Stage,
    proxy: Proxy,
}

impl Play {
    fn new(listener: &str, backend: &str) -> Self {
        let stage = Stage::new();
        let backend = format!("pool_size = 1\ncatalog_interval = '1h'\n{backend}");
        let proxy = Proxy::start(&config(&[stage.address()], listener, &backend));
        Self { stage, proxy }
    }

    /// With the catalog known, no connection open, and that many clients logged in. They come first,
    /// since a login may have the catalog read again on a connection that is idle.
    fn with_clients(count: usize, listener: &str, backend: &str) -> (Self, Vec<Wire>) {
        let play = Self::new(&format!("{TRUST}\nauth_cache_ttl = '1h'\n{listener}"), backend);
        let mut first = play.start();
        let mut server = play.admit();
        assert_eq!(first.ready(), IN);
        first.send(&[&query("")]);
        describe_empty_catalog(&mut server);
        server.until('Q');
        let mut clients: Vec<_> = (0..count).map(|_| play.start()).collect();
        clients.iter_mut().for_each(|client| assert_eq!(client.ready(), IN));
        drop(server);
        assert_eq!(first.ready(), "FATAL:08006 closed");
        (play, clients)
    }

    fn start(&self) -> Wire {
        Wire::start(self.proxy.address("main"), &[("user", "app")])
    }

    fn admit(&self) -> Wire {
        let mut server = self.stage.accept_in_clear().0;
        server.send(&[&welcome(&[1; 8])]);
        server
    }

    /// Has `client` send a Query, and gives the new connection that it has come on.
    fn ask(&self, client: &mut Wire) -> Wire {
        client.send(&[&query("select 1")]);
        let mut server = self.admit();
        assert_eq!(server.until('Q'), "Q");
        server
    }

    /// The last connection must have left the pool, and made room.
    fn serves(&self, client: &mut Wire) {
        self.ask(client).send(&[DONE, READY]);
        assert_eq!(client.ready(), "C ZI");
    }
}

/// The last statement of the batch is COMMIT, and the one before it asks for the server's version
/// and four values that are null.
pub(crate) fn describe_empty_catalog(server: &mut Wire) {
    let mut statements = 0;
    loop {
        match server.receive().unwrap().0 {
            b'E' => statements += 1,
            b'S' => break,
            _ => {}
        }
    }
    let row = [&b"\0\x05\0\0\0\x06150000"[..], &[0xff; 16]].concat();
    server.send(&[&DONE.repeat(statements - 2), &message(b'D', row), DONE, DONE, READY]);
}

/// Sends `bytes` over and over, until the proxy closes the connection.
fn flood(mut server: Wire, bytes: &[u8]) -> JoinHandle<()> {
    let bytes = bytes.repeat(100);
    thread::spawn(move || while server.socket.get_mut().write_all(&bytes).is_ok() {})
}

#[track_caller]
fn assert_dropped(mut server: Wire) {
    let end = server.socket.read_to_end(&mut Vec::new());
    assert!(end.is_ok() || end.is_err_and(|it| it.kind() == std::io::ErrorKind::ConnectionReset));
}
