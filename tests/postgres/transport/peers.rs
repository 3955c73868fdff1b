//! Clients and servers for tests of TLS and of logins.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::thread;

use crate::support::certificates::{AUTHORITY, Identity, LOCALHOST, openssl};
use crate::support::{Finished, Postgres, finish, psql};
use crate::wire::{SSL_REQUEST, Wire, message};

pub(crate) const IN: &str = "R0 ZI";
pub(crate) const WRONG: &str = "FATAL:28P01 closed";
pub(crate) const REFUSED: &str = "FATAL:28000 closed";

/// A table to put at the end of a listener's lines.
pub(crate) fn listener_tls(lines: &str) -> String {
    format!("\n[postgres.listener.main.tls]\n{}{lines}\n", LOCALHOST.keys())
}

pub(crate) fn backend_tls(lines: &str) -> String {
    format!("\n[postgres.backend.db.tls]\n{lines}\n")
}

/// It shows `identity`, and trusts clients' certificates from [`AUTHORITY`].
pub(crate) fn server_with_tls(identity: &Identity, hba: &str) -> Postgres {
    Postgres::builder()
        .hba(hba)
        .setting("ssl", "on")
        .setting("ssl_cert_file", &identity.certificate)
        .setting("ssl_key_file", &identity.key_for_postgres())
        .setting("ssl_ca_file", &AUTHORITY.certificate)
        .start()
}

/// Runs `sql` with psql. `parameters` are libpq's, and may name another user or database.
pub(crate) fn ask(address: SocketAddr, parameters: &str, sql: &str) -> Finished {
    let mut command = psql(address, "app", "postgres");
    // No file of the user's own may stand in for one that a test leaves out.
    let none = "sslrootcert=/nonexistent sslcert=/nonexistent passfile=/nonexistent";
    finish(command.args(["-d", &format!("{none} {parameters}"), "-c", sql]))
}

pub(crate) fn whoami(address: SocketAddr, parameters: &str) -> Finished {
    ask(address, parameters, "select current_user")
}

/// Asserts that a login has failed, and for which reason.
#[track_caller]
pub(crate) fn refused(login: Finished, cause: &str) {
    let error = login.failure();
    assert!(error.contains(cause), "{error}");
}

pub(crate) const ASK_FIRST: &[&str] = &["-starttls", "postgres"];
pub(crate) const DIRECT: &[&str] = &["-alpn", "postgresql"];

/// A connection that OpenSSL encrypts on its way. That process ends when either side closes.
pub(crate) fn encrypted(address: SocketAddr, arguments: &[&str]) -> Wire {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let far = OwnedFd::from(listener.accept().unwrap().0);
    let mut command = openssl();
    command.args(["s_client", "-quiet", "-no_ign_eof", "-nocommands", "-connect"]);
    command.arg(address.to_string()).args(arguments).stderr(Stdio::null());
    let mut child = command.stdin(far.try_clone().unwrap()).stdout(far).spawn().unwrap();
    thread::spawn(move || child.wait());
    Wire::over(near)
}

/// A server that the test plays, from the first byte.
pub(crate) struct Stage(TcpListener);

impl Stage {
    pub(crate) fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub(crate) fn accept_unread(&self) -> Wire {
        Wire::over(self.0.accept().unwrap().0)
    }

    /// Also gives the first packet.
    pub(crate) fn accept(&self) -> (Wire, Vec<u8>) {
        let mut wire = self.accept_unread();
        let packet = wire.receive_packet();
        (wire, packet)
    }

    /// Declines TLS, and gives the startup packet.
    pub(crate) fn accept_in_clear(&self) -> (Wire, Vec<u8>) {
        let (mut wire, request) = self.accept();
        assert_eq!(request, SSL_REQUEST);
        let packet = wire.send(&[b"N"]).receive_packet();
        (wire, packet)
    }
}

pub(crate) fn authentication(kind: u32, data: &str) -> Vec<u8> {
    message(b'R', [&kind.to_be_bytes(), data.as_bytes()].concat())
}

/// All that a server says to let a client in.
pub(crate) fn welcome(cancel_key: &[u8]) -> Vec<u8> {
    [authentication(0, ""), message(b'K', cancel_key), message(b'Z', "I")].concat()
}
