//! Checks over TLS, the PROXY protocol and HTTP/2.

use std::net::SocketAddr;

use crate::rig::{Site, first_result, get, start};
use crate::support::Peer;
use crate::support::certificates::{AUTHORITY, Identity, LOCALHOST};
use crate::support::wire::Puppet;

/// Answers for three services, as gRPC's own health service would.
const GRPC: &str = "require('http2').createServer().on('stream', (stream, head) => {
    let request = '';
    stream.on('error', () => {}).on('data', data => request += data).on('end', () => {
        const fields = { ':status': 200, 'content-type': 'application/grpc' };
        const status = { '': 1, shop: 1, tired: 2 }[request.slice(7)];
        if (head[':path'] != '/grpc.health.v1.Health/Check' || head.te != 'trailers' || !status)
            return stream.respond({ ...fields, 'grpc-status': 5 }, { endStream: true });
        stream.respond(fields, { waitForTrailers: true });
        stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': 0 }));
        stream.end(Buffer.from([0, 0, 0, 0, 2, 8, status]));
    });
}).listen(PORT, '127.0.0.1')";

fn nginx(options: &str, identity: &Identity) -> Peer {
    let Identity { certificate, key } = identity;
    Peer::nginx(&format!(
        "server {{ listen ADDRESS {options}; ssl_certificate {certificate}; \
         ssl_certificate_key {key}; return 200 $server_protocol; }}"
    ))
}

fn trust() -> String {
    format!("server_name = 'localhost'\nca_file = '{}'", AUTHORITY.certificate)
}

fn result(protocol: &str, server: SocketAddr, backend: &str, check: &str) -> String {
    first_result(&start(
        protocol,
        &[server],
        &format!("{backend}\n[.check]\ntimeout = '20s'\n{check}"),
    ))
}

#[test]
fn a_tls_check_verifies_the_certificate() {
    let check = format!("kind = 'tls'\n[.check.tls]\n{}", trust());
    assert_eq!(result("tcp", nginx("ssl", &LOCALHOST).address, "", &check), "up");
    let stranger = nginx("ssl", &Identity::self_signed("localhost"));
    assert!(result("tcp", stranger.address, "", &check).contains("TLS handshake"));
    assert!(result("tcp", nginx("", &LOCALHOST).address, "", &check).contains("TLS handshake"));
}

#[test]
fn on_the_traffic_port_a_check_goes_the_way_of_the_traffic() {
    let server = nginx("ssl http2 proxy_protocol", &LOCALHOST);
    for (protocol, expected) in [("auto", "HTTP/2"), ("http1", "HTTP/1.1")] {
        let backend = format!("send_proxy = 'v1'\nprotocol = '{protocol}'\n[.tls]\n{}", trust());
        let check = format!("expect = '{expected}'");
        assert_eq!(result("http", server.address, &backend, &check), "up");
    }
}

#[test]
fn on_another_port_a_check_is_plain_unless_it_asks_for_more() {
    let (server, plain) = (Puppet::new(), Site::new("a"));
    let backend = format!("send_proxy = 'v2'\n[.tls]\n{}", trust());
    let check = format!("port = {}", plain.address.port());
    assert_eq!(result("http", server.address, &backend, &check), "up");

    let secure = nginx("ssl proxy_protocol", &LOCALHOST);
    let check = format!("port = {}\nkind = 'https'\nsend_proxy = true", secure.address.port());
    assert_eq!(result("http", server.address, &backend, &check), "up");
}

#[test]
fn a_server_that_speaks_only_http2_is_checked_in_http2() {
    let server = nginx("http2", &LOCALHOST);
    let proxy = start("http", &[server.address], "protocol = 'http2'\n[.check]\ntimeout = '20s'");
    assert_eq!(get(&proxy), (200, "HTTP/2.0".into()));
    assert_eq!(result("tcp", server.address, "", "kind = 'http'\nprotocol = 'http2'"), "up");
    assert_ne!(result("tcp", server.address, "", "kind = 'http'"), "up");
}

#[test]
fn a_grpc_check_asks_the_health_service() {
    let server = Peer::node(GRPC);
    for (check, expected) in [
        ("kind = 'grpc'", "up"),
        ("service = 'shop'", "up"),
        ("service = 'tired'", "not serving"),
        ("service = 'unknown'", "gRPC status 5"),
    ] {
        let result = result("http", server.address, "protocol = 'http2'", check);
        assert!(result.contains(expected), "{check}: {result}");
    }
}
