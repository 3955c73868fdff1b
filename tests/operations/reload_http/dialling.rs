//! Keys that change how a connection is made, and so replace those that there are.

use super::{Site, with_backend};
use crate::support::certificates::{AUTHORITY, LOCALHOST};
use crate::support::farm::{HELD, answer};
use crate::support::wire::{GET, Wire};
use crate::support::{Peer, Proxy};

#[test]
fn a_proxy_header_names_even_a_client_that_was_waiting_before_there_was_one() {
    for protocol in ["http", "tcp"] {
        let site = Site::start(protocol, &["a"], "max_connections = 1");
        let (mut held, mut waiter) = (site.hold(HELD), site.queue(GET));
        site.reload(&["a"], "max_connections = 1\nsend_proxy = 'v1'");
        site.servers[0].release(1);
        answer(&mut held);
        drop(held);
        answer(&mut waiter);
        let ports =
            [waiter.socket().local_addr().unwrap(), site.proxy.address("web")].map(|it| it.port());
        let header = format!("PROXY TCP4 127.0.0.1 127.0.0.1 {} {}|GET / ", ports[0], ports[1]);
        let head = site.servers[0].log(|log| log.heads[1].clone());
        assert!(head.starts_with(&header), "{head}");

        site.reload(&["a"], "");
        site.ask(GET, 1);
        assert!(site.servers[0].log(|log| log.heads[2].starts_with("GET / ")));
    }
}

#[test]
fn other_socket_options_replace_a_connection_once_its_request_has_ended() {
    let site = Site::http(&["a"], "");
    let mut held = site.hold(HELD);
    site.reload(&["a"], "tcp_keepalive = '7s'");
    site.servers[0].release(1);
    assert_eq!(answer(&mut held), "a");
    site.wait_for_ended(0, 1);
}

#[test]
fn tls_and_the_protocol_change_and_http2_connections_outlast_all_else() {
    // It answers with the connection's number, its HTTP version and the name that was asked for.
    let server = Peer::node(&format!(
        "const read = require('fs').readFileSync, numbers = new Map();
         const options = {{ cert: read('{}'), key: read('{}'), allowHTTP1: true }};
         require('http2').createSecureServer(options, (request, response) => {{
           const {{ remotePort, servername }} = request.socket;
           if (!numbers.has(remotePort)) numbers.set(remotePort, numbers.size + 1);
           const text = `${{numbers.get(remotePort)}} ${{request.httpVersion}} ${{servername}}`;
           response.setHeader('Content-Length', text.length);
           response.end(text);
         }}).listen(PORT, '127.0.0.1');",
        LOCALHOST.certificate, LOCALHOST.key
    ));
    let config = |keys: &str, tls: &str| {
        let backend = format!("servers = ['{}']\n{keys}\n[http.backend.app.tls]\n", server.address);
        with_backend("http", &(backend + &AUTHORITY.as_ca() + tls))
    };
    let (right, wrong) = ("server_name = 'localhost'", "server_name = 'a.test'");
    let proxy = Proxy::start(&config("", wrong));
    Wire::connect(proxy.address("web")).send(GET).expect_failure(502);
    let mut client = Wire::connect(proxy.address("web"));
    for (keys, tls, expected) in [
        ("", right, "1 2.0 localhost"),
        ("max_requests = 5\nconnect_timeout = '40s'", right, "1 2.0 localhost"),
        ("max_streams = 7", right, "2 2.0 localhost"),
        ("protocol = 'http1'", right, "3 1.1 localhost"),
        ("protocol = 'http1'\nmax_dials = 3", right, "3 1.1 localhost"),
        ("protocol = 'http2'", &format!("{wrong}\nmode = 'verify-ca'"), "4 2.0 a.test"),
    ] {
        proxy.reload(&config(keys, tls));
        assert_eq!(client.ask(GET), expected, "{keys}");
    }
}
