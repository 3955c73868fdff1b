//! PROXY headers, in and out.

use std::net::SocketAddr;

use crate::rig::*;
use crate::support::certificates::{AUTHORITY, LOCALHOST};
use crate::support::wire::{GET, OK, Puppet};
use crate::support::{Peer, Proxy, curl, finish};

const ACCEPT: &str = "accept_proxy = true\ntrusted_proxies = ['127.0.0.1']\n";
const HEADER: &str = "PROXY TCP4 192.0.2.1 192.0.2.2 1111 2222|";
const ADDRESSES: &str = "$proxy_protocol_addr $proxy_protocol_server_port";

fn headers(proxy: &Proxy, outcome: &str, count: u64) {
    proxy.wait_for_metric("stillwell_listener_proxy_headers_total", &[("outcome", outcome)], count);
}

fn nginx() -> Peer {
    Peer::nginx(&format!("server {{ listen ADDRESS proxy_protocol; return 200 '{ADDRESSES}'; }}"))
}

fn get_from(source: &str, address: SocketAddr) -> String {
    finish(curl().args(["--interface", source]).arg(format!("http://{address}/"))).success()
}

#[test]
fn the_client_of_haproxy_reaches_nginx_in_either_version_and_mode() {
    let nginx = nginx();
    for (protocol, taken, sent) in [
        ("http", "send-proxy", "v2"),
        ("http", "send-proxy-v2 proxy-v2-options crc32c", "v1"),
        ("tcp", "send-proxy", "v1"),
        ("tcp", "send-proxy-v2", "v2"),
    ] {
        let backend = format!("send_proxy = '{sent}'");
        let proxy = Proxy::start(&config(protocol, &[nginx.address], ACCEPT, &backend));
        let server = proxy.address("front");
        let haproxy =
            Peer::haproxy(&format!("listen it\n bind ADDRESS\n server it {server} {taken}"));
        let expected = format!("127.0.0.7 {}", haproxy.address.port());
        assert_eq!(get_from("127.0.0.7", haproxy.address), expected);
    }
}

#[test]
fn haproxy_is_told_of_an_ipv6_client_in_either_version() {
    let haproxy = Peer::haproxy(
        "frontend it\n mode http\n bind ADDRESS accept-proxy\n \
         http-request return status 200 content-type text/plain lf-string %[src]",
    );
    for version in ["v1", "v2"] {
        let proxy = http(haproxy.address, ACCEPT, &format!("send_proxy = '{version}'"));
        let header = "PROXY TCP6 2001:db8::1 2001:db8::2 1111 2222|";
        assert_eq!(client(&proxy).send(header).ask(GET), "2001:db8::1");
    }
}

#[test]
fn the_header_comes_before_tls_on_both_sides() {
    let nginx = nginx_with_tls("http2 proxy_protocol", "", "$proxy_protocol_addr $server_protocol");
    let listener =
        format!("accept_proxy = ['127.0.0.0/8']\n[http.listener.front.tls]\n{}", LOCALHOST.keys());
    let backend = format!("send_proxy = 'v2'\n[http.backend.back.tls]\n{}", AUTHORITY.as_ca());
    let proxy = http(nginx.address, &listener, &backend);
    let mut curl = curl_to("localhost", proxy.address("front"));
    curl.args(["--haproxy-protocol", "--interface", "127.0.0.8"]);
    assert_eq!(finish(&mut curl).success(), "127.0.0.8 HTTP/1.1");
    headers(&proxy, "proxied", 1);
}

#[test]
fn a_connection_that_has_named_one_client_serves_no_other() {
    let server = Puppet::new();
    let proxy = http(server.address, ACCEPT, "send_proxy = 'v1'");
    let mut pairs = [HEADER, &HEADER.replace(".1 ", ".9 ")].map(|header| {
        let mut client = client(&proxy);
        client.send(header).send(GET);
        let mut server = server.accept();
        server.expect(header).expect(GET).send(OK);
        client.expect(OK);
        (client, server)
    });
    for (client, server) in &mut pairs {
        client.send(GET);
        server.expect(GET).send(OK);
        client.expect(OK);
    }
    for (client, mut server) in pairs {
        drop(client);
        server.expect_close();
    }
}

#[test]
fn a_header_may_come_byte_by_byte_or_with_what_follows() {
    let server = Puppet::new();
    let proxy = tcp(server.address, ACCEPT, "send_proxy = 'v1'");
    let mut slow = client(&proxy);
    for letter in HEADER.replace('|', "\r\n").chars() {
        slow.send(&letter.to_string());
    }
    server.accept().expect(HEADER);
    client(&proxy).send(&format!("{HEADER}data")).half_close();
    server.accept().expect(HEADER).expect("data").expect_close();
}

#[test]
fn a_header_that_names_nobody_leaves_the_connections_own_addresses() {
    let nginx = nginx();
    let proxy = http(nginx.address, ACCEPT, "send_proxy = 'v2'");
    let long_local = format!("|\r\n\0|QUIT\n\x20\0\x04\0{:1024}", "");
    for header in ["PROXY UNKNOWN|", &long_local] {
        let expected = format!("127.0.0.1 {}", proxy.address("front").port());
        assert_eq!(client(&proxy).send(header).ask(GET), expected);
    }
    headers(&proxy, "local", 2);
}

#[test]
fn the_header_is_required_in_time_and_only_from_listed_proxies() {
    let server = Puppet::new();
    let proxy = http(server.address, ACCEPT, "");
    for start in [GET, "PROXY TCP4 nonsense|", &format!("PROXY {:200}", "")] {
        assert_eq!(client(&proxy).send(start).message(), None);
    }
    headers(&proxy, "invalid", 3);
    let mut curl = curl();
    curl.args(["--haproxy-protocol", "--interface", "127.0.0.2"]);
    finish(curl.arg(format!("http://{}/", proxy.address("front")))).failure();
    headers(&proxy, "untrusted", 1);
    let proxy = http(server.address, &format!("{ACCEPT}proxy_header_timeout = '100ms'"), "");
    assert_eq!(client(&proxy).send("PROXY TCP4").message(), None);
    headers(&proxy, "timed_out", 1);
    assert!(server.try_accept().is_none());
}

#[test]
fn a_listener_that_does_not_ask_for_the_header_does_not_believe_it() {
    let proxy = http(saying_ok(), "", "");
    client(&proxy).send(HEADER).send(GET).expect_failure(400);
}

#[test]
fn a_server_whose_tls_fails_after_the_header_is_logged_passed_over_and_ejected() {
    let (sound, broken) = (
        nginx_with_tls("proxy_protocol", "", "sound"),
        serving(|mut wire| _ = std::io::BufRead::read_line(&mut wire.0, &mut String::new())),
    );
    for protocol in ["http", "tcp"] {
        let backend = format!("send_proxy = 'v1'\neject.failures = 2\ntls.{}", AUTHORITY.as_ca());
        let proxy = Proxy::start(&config(protocol, &[broken, sound.address], "", &backend));
        (0..8).for_each(|_| assert_eq!(get(&proxy), "sound"));
        proxy.wait_for_log("cannot start TLS with 127.0.0.1");
        proxy.wait_for_log("server is ejected");
    }
}

#[test]
fn rules_and_forwarded_headers_go_by_the_headers_address() {
    let nginx = Peer::nginx("server { listen ADDRESS; return 200 $http_x_forwarded_for; }");
    let rule = "rule = [{ when.source = '192.0.2.9', deny = true }]";
    let proxy = http(nginx.address, &format!("{ACCEPT}forwarded_headers = true\n{rule}"), "");
    let forged = "GET / HTTP/1.1|Host: a|X-Forwarded-For: 198.51.100.1||";
    assert_eq!(client(&proxy).send(HEADER).ask(forged), "192.0.2.1");
    let (head, _) = client(&proxy).send(&HEADER.replace(".1 ", ".9 ")).send(GET).message().unwrap();
    assert!(head.starts_with("HTTP/1.1 403 "), "{head}");
}
