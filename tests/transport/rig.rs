//! A proxy with one listener, `front`, and one backend, `back`; and their peers.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::thread;

use crate::support::certificates::{AUTHORITY, LOCALHOST, openssl};
use crate::support::wire::{OK, Wire};
use crate::support::{Finished, Peer, Proxy, curl, finish, program};

/// `listener` and `backend` are further lines for their tables.
pub(crate) fn config(
    protocol: &str,
    servers: &[SocketAddr],
    listener: &str,
    backend: &str,
) -> String {
    let servers: Vec<_> = servers.iter().map(ToString::to_string).collect();
    format!(
        "[{protocol}.listener.front]\naddress = '127.0.0.1:0'\nbackend = 'back'\n{listener}\n\
         [{protocol}.backend.back]\nservers = {servers:?}\n{backend}\n"
    )
}

pub(crate) fn http(server: SocketAddr, listener: &str, backend: &str) -> Proxy {
    Proxy::start(&config("http", &[server], listener, backend))
}

pub(crate) fn tcp(server: SocketAddr, listener: &str, backend: &str) -> Proxy {
    Proxy::start(&config("tcp", &[server], listener, backend))
}

/// An HTTPS listener that shows [`LOCALHOST`], before a server that says "ok".
pub(crate) fn https(tls: &str) -> Proxy {
    http(saying_ok(), &format!("[http.listener.front.tls]\n{}{tls}", LOCALHOST.keys()), "")
}

pub(crate) fn handshakes(proxy: &Proxy, outcome: &str, count: u64) {
    proxy.wait_for_metric(
        "stillwell_listener_tls_handshakes_total",
        &[("outcome", outcome)],
        count,
    );
}

pub(crate) fn endings(proxy: &Proxy, ending: &str, count: u64) {
    proxy.wait_for_metric("stillwell_tcp_connections_total", &[("ending", ending)], count);
}

pub(crate) fn client(proxy: &Proxy) -> Wire {
    Wire::connect(proxy.address("front"))
}

/// Runs `serve` for each connection, on a thread of its own.
pub(crate) fn serving(serve: impl Fn(Wire) + Copy + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().map_while(Result::ok) {
            thread::spawn(move || serve(Wire::new(socket)));
        }
    });
    address
}

pub(crate) fn saying_ok() -> SocketAddr {
    serving(|mut wire| while wire.message().is_some() && wire.try_send(OK).is_ok() {})
}

/// An nginx that shows [`LOCALHOST`], and answers with `text`. `listen` ends that directive.
pub(crate) fn nginx_with_tls(listen: &str, directives: &str, text: &str) -> Peer {
    Peer::nginx(&format!(
        "server {{ listen ADDRESS ssl {listen}; ssl_certificate {}; ssl_certificate_key {};\n\
         {directives} return 200 \"{text}\"; }}",
        LOCALHOST.certificate, LOCALHOST.key
    ))
}

/// Asks for `https://HOST/` at `address`, trusting [`AUTHORITY`].
pub(crate) fn curl_to(host: &str, address: SocketAddr) -> Command {
    let mut command = curl();
    command.args(["--cacert", &AUTHORITY.certificate, "--connect-to", &format!("::{address}")]);
    command.arg(format!("https://{host}/"));
    command
}

pub(crate) fn get(proxy: &Proxy) -> String {
    finish(curl().arg(format!("http://{}/", proxy.address("front")))).success()
}

/// OpenSSL's report of a connection on which it sends `text`, and reads to the end.
pub(crate) fn s_client(address: SocketAddr, arguments: &[&str], text: &str) -> Finished {
    let mut shell = program("sh", "dash");
    shell.args(["-c", r#"printf %s "$0" | "$@""#, &text.replace('|', "\r\n")]);
    shell.arg(openssl().get_program()).args(["s_client", "-ign_eof", "-connect"]);
    finish(shell.arg(address.to_string()).args(arguments))
}

pub(crate) const LAST_GET: &str = "GET / HTTP/1.1|Host: a|Connection: close||";
