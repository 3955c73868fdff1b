//! Proxies with one worker, so that every client shares it, and peers that never stop.

use std::env;
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::{fs, thread};

use crate::support::postgres_wire::Wire;
use crate::support::{Postgres, Proxy, Signal, finish, wait_for, wait_until};

/// `guarded` has the password `right`, and users that don't exist are asked for one too.
pub(crate) static SERVER: LazyLock<Postgres> = LazyLock::new(|| {
    let hba = "local all all trust\nhost all postgres,greedy,modest 127.0.0.1/32 trust\n\
               host all all 127.0.0.1/32 password";
    let server = Postgres::builder().hba(hba).start();
    server.sql("create user greedy; create user modest; create user guarded password 'right'");
    server
});

pub(crate) fn postgres_config(listener: &str, backend: &str) -> String {
    let auth = if listener.contains("auth =") { "" } else { "auth = 'trust'" };
    format!(
        "workers = 1\n[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\n\
         {auth}\n{listener}\n[postgres.backend.db]\nservers = ['{}']\n{backend}\n",
        SERVER.address()
    )
}

/// A listener and a backend, both called `name`.
pub(crate) fn route(protocol: &str, name: &str, server: SocketAddr, keys: [&str; 2]) -> String {
    let [listener, backend] = keys;
    format!(
        "[{protocol}.listener.{name}]\naddress = '127.0.0.1:0'\nbackend = '{name}'\n{listener}\n\
         [{protocol}.backend.{name}]\nservers = ['{server}']\n{backend}\n"
    )
}

#[track_caller]
pub(crate) fn log_in(proxy: &Proxy, user: &str) -> Wire {
    let mut wire = Wire::start(proxy.address("main"), &[("user", user), ("database", "postgres")]);
    assert_eq!(wire.ready(), "R0 ZI");
    wire
}

/// Waits for a diagnosis, and gives its message.
#[track_caller]
pub(crate) fn diagnosis(proxy: &Proxy, kind: &str) -> String {
    wait_for(kind, || {
        let line = proxy.log().lines().find(|it| it.contains(&format!("kind={kind}")))?.to_owned();
        proxy.rows("explain").iter().any(|row| row["kind"] == kind).then_some(line)
    })
}

/// The proxy finds all that `send` has sent at one look.
pub(crate) fn at_once(proxy: &Proxy, send: impl FnOnce()) {
    proxy.signal(Signal::STOP);
    wait_until("every thread to stop", || {
        let mut threads = fs::read_dir(format!("/proc/{}/task", proxy.id())).unwrap().flatten();
        threads.all(|it| {
            fs::read_to_string(it.path().join("stat")).is_ok_and(|it| it.contains(") T "))
        })
    });
    send();
    proxy.signal(Signal::CONT);
}

/// Gives the index of the first line of `access.log` that has `text`.
#[track_caller]
pub(crate) fn place_in_access_log(proxy: &Proxy, text: &str) -> usize {
    wait_for(text, || {
        let log = fs::read_to_string(proxy.directory().join("access.log")).ok()?;
        log.lines().position(|line| line.contains(text))
    })
}

/// Runs the calling test again as a process of its own, which `command` starts given the test
/// binary. Tells whether this is that process.
#[track_caller]
pub(crate) fn is_apart(test: &str, command: impl FnOnce(&str) -> Command) -> bool {
    const MARK: &str = "STILLWELL_TEST_APART";
    if env::var(MARK).is_ok_and(|name| name == test) {
        return true;
    }
    let mut command = command(env::current_exe().unwrap().to_str().unwrap());
    command.env(MARK, test).args(["--exact", test, "--test-threads=1", "--nocapture"]);
    let output = finish(&mut command);
    assert!(output.stdout.contains("1 passed"), "{}{}", output.stdout, output.stderr);
    false
}

/// Sends the same bytes again and again, and discards what comes back, until it is dropped.
pub(crate) struct Flood {
    socket: TcpStream,
    moved: Arc<AtomicUsize>,
}

impl Flood {
    /// With an empty `unit` it only reads.
    pub(crate) fn start(socket: &TcpStream, unit: &[u8]) -> Self {
        let [socket, mut writer, reader] = [(); 3].map(|()| socket.try_clone().unwrap());
        let (block, moved) = (unit.repeat(1 + 16_384 / unit.len().max(1)), Arc::default());
        let (mut sent, mut received) = (Tally(Arc::clone(&moved)), Tally(Arc::clone(&moved)));
        thread::spawn(move || io::copy(&mut &reader, &mut received));
        thread::spawn(move || {
            while !block.is_empty() && writer.write_all(&block).is_ok() {
                sent.write_all(&block).unwrap();
            }
        });
        Self { socket, moved }
    }

    pub(crate) fn wait_for(&self, bytes: usize) {
        wait_until("a flood to get going", || self.moved.load(SeqCst) >= bytes);
    }
}

impl Drop for Flood {
    fn drop(&mut self) {
        // What the kernel still holds is thrown away, rather than worked through.
        let _ = rustix::net::sockopt::set_socket_linger(&self.socket, Some(Default::default()));
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

struct Tally(Arc<AtomicUsize>);

impl Write for Tally {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.fetch_add(bytes.len(), SeqCst);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
