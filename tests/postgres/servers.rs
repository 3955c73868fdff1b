//! Servers that are down, standing by, or not what they should be.

use std::net::{SocketAddr, TcpListener};

use crate::misbehaving::describe_empty_catalog;
use crate::rig::{SERVER, TRUST, config, errors, wait_for_queued};
use crate::support::{Postgres, Proxy, free_port};
use crate::wire::*;

fn start(proxy: &Proxy) -> Wire {
    Wire::start(proxy.address("main"), &[("user", "postgres")])
}

fn connect(proxy: &Proxy) -> Wire {
    let mut client = start(proxy);
    assert_eq!(client.ready(), "R0 ZI");
    client
}

fn nowhere() -> SocketAddr {
    ([127, 0, 0, 1], free_port()).into()
}

/// A server that the test plays.
struct Mock(TcpListener);

impl Mock {
    fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    /// Also declines TLS, and reads the first packet.
    fn accept(&self) -> Wire {
        let mut wire = Wire::over(self.0.accept().unwrap().0);
        if wire.receive_packet() == SSL_REQUEST {
            wire.send(&[b"N"]).receive_packet();
        }
        wire
    }

    fn welcome(&self, report: &str) -> Wire {
        let mut wire = self.accept();
        wire.send(&[
            &auth(0, ""),
            &message(b'S', report),
            &message(b'K', "12345678"),
            &message(b'Z', "I"),
        ]);
        wire
    }

    /// A client that has been served once, so that the catalog is known, and its pool's connection.
    fn serve_one(&self, backend: &str) -> (Proxy, Wire, Wire) {
        let backend = format!("catalog_interval = '1h'\n{backend}");
        let proxy = Proxy::start(&config(&[self.address()], TRUST, &backend));
        let mut client = start(&proxy);
        let mut server = self.welcome("in_hot_standby\0on\0");
        assert_eq!(client.ready(), "R0 ZI");
        client.send(&[&query("")]);
        describe_empty_catalog(&mut server);
        answer_empty_query(&mut server);
        assert_eq!(client.ready(), "I ZI");
        (proxy, client, server)
    }
}

fn auth(kind: u32, data: &str) -> Vec<u8> {
    message(b'R', [&kind.to_be_bytes(), data.as_bytes()].concat())
}

fn answer_empty_query(server: &mut Wire) {
    assert_eq!(server.until('Q'), "Q");
    server.send(&[&message(b'I', ""), &message(b'Z', "I")]);
}

#[test]
fn clients_wait_out_a_restart_and_one_in_a_transaction_gets_an_error() {
    let mut server = Postgres::start();
    let proxy = Proxy::start(&config(&[server.address()], TRUST, "pool_size = 1"));
    let (mut busy, mut idle) = (connect(&proxy), connect(&proxy));
    busy.sql("begin");
    server.crash();
    assert_eq!(busy.ready(), "FATAL:08006 closed");
    idle.send(&[&query("select 1")]);
    wait_for_queued(&proxy, 1);
    let mut newcomer = connect(&proxy);
    server.restart();
    assert_eq!(idle.ready(), "T [1] C ZI");
    assert_eq!(newcomer.value("select 2"), "2");
}

#[test]
fn a_first_login_fails_at_once_with_the_cause() {
    for servers in [&[nowhere()][..], &[nowhere(), nowhere()]] {
        let proxy = Proxy::start(&config(servers, TRUST, ""));
        let mut client = start(&proxy);
        assert_eq!(client.ready(), "FATAL:57P03 closed");
        assert!(client.error[&'M'].contains("refused"), "{:?}", client.error);
        assert_eq!(errors(&proxy, "server_unavailable"), 1);
    }
}

#[test]
fn a_queue_timeout_names_the_last_dial_error() {
    let (_proxy, mut client, mut server) = Mock::new().serve_one("queue_timeout = '1s'");
    assert_eq!(server.send(&[&message(b'E', "SFATAL\0C57P01\0\0")]).ready(), "X closed");
    assert_eq!(client.sql(""), "ERROR:57P03 ZI");
    assert!(client.error[&'H'].contains("refused"), "{:?}", client.error);
}

#[test]
fn a_silent_server_meets_connect_timeout() {
    let mock = Mock::new();
    let proxy = Proxy::start(&config(&[mock.address()], TRUST, "connect_timeout = '100ms'"));
    assert_eq!(start(&proxy).ready(), "FATAL:57P03 closed");
}

#[test]
fn max_dials_bounds_the_logins_in_flight() {
    let mock = Mock::new();
    let proxy = Proxy::start(&config(&[mock.address()], TRUST, "max_dials = 1"));
    let clients = ["a", "b"].map(|user| Wire::start(proxy.address("main"), &[("user", user)]));
    wait_for_queued(&proxy, 2);
    assert_eq!(proxy.metric("stillwell_pool_dials_total", &[]), 1);
    let _servers = [mock.welcome("a\0b\0"), mock.welcome("a\0b\0")];
    assert_eq!(clients.map(|mut client| client.ready()), ["R0 ZI", "R0 ZI"]);
}

#[test]
fn a_first_login_does_not_wait_for_a_server_with_no_room() {
    let mock = Mock::new();
    let proxy = Proxy::start(&config(&[mock.address()], TRUST, ""));
    let mut client = start(&proxy);
    mock.accept().send(&[&message(b'E', "SFATAL\0C53300\0Mno room\0\0")]);
    assert_eq!(client.ready(), "FATAL:53300 closed");
    assert_eq!(client.error[&'M'], "no room");
}

#[test]
fn the_first_server_that_is_up_and_no_standby_is_used() {
    let standby = Mock::new();
    let proxy = Proxy::start(&config(&[nowhere(), standby.address(), SERVER.address()], TRUST, ""));
    let mut client = start(&proxy);
    let _passed_over = standby.welcome("in_hot_standby\0on\0");
    assert_eq!(client.ready(), "R0 ZI");
    assert_eq!(client.value("select inet_server_port()"), SERVER.port().to_string());
}

#[test]
fn clients_move_on_when_their_server_stops() {
    let mut first = Postgres::start();
    let proxy = Proxy::start(&config(&[first.address(), SERVER.address()], TRUST, ""));
    let mut client = connect(&proxy);
    assert_eq!(client.value("select inet_server_port()"), first.port().to_string());
    first.stop();
    assert_eq!(client.value("select inet_server_port()"), SERVER.port().to_string());
}

#[test]
fn notices_and_reports_on_an_idle_connection_are_harmless() {
    let (_proxy, mut client, mut server) = Mock::new().serve_one("");
    server.send(&[&message(b'N', "SNOTICE\0\0"), &message(b'S', "in_hot_standby\0off\0")]);
    client.send(&[&query("")]);
    answer_empty_query(&mut server);
    assert_eq!(client.ready(), "I ZI");
    assert_eq!(client.parameters["in_hot_standby"], "off");
}

#[test]
fn a_connection_is_held_until_the_server_has_closed_the_cancel_request() {
    let mock = Mock::new();
    let (proxy, mut client, mut server) = mock.serve_one("pool_size = 1");
    client.send(&[&query("")]);
    server.until('Q');
    // Any earlier, its login might have the catalog read again on the idle connection.
    let mut next = connect(&proxy);
    let mut request = Wire::open(proxy.address("main"));
    request.send(&[&packet(&[&80_877_102u32.to_be_bytes(), &client.key[..]].concat())]);
    let forwarded = mock.accept();
    server.send(&[&message(b'I', ""), &message(b'Z', "I")]);
    assert_eq!(client.ready(), "I ZI");
    next.send(&[&query("")]);
    wait_for_queued(&proxy, 1);
    drop(forwarded);
    assert_eq!(request.ready(), "closed");
    answer_empty_query(&mut server);
    assert_eq!(next.ready(), "I ZI");
}

#[test]
fn a_reply_that_nothing_asked_for_is_an_error() {
    let (proxy, mut client, mut server) = Mock::new().serve_one("");
    client.send(&[&query("")]);
    server.until('Q');
    server.send(&[&message(b'1', "")]);
    assert_eq!(client.ready(), "FATAL:08P01 closed");
    assert_eq!(errors(&proxy, "server_protocol"), 1);
}

#[test]
fn a_server_that_cannot_prove_it_knows_the_password_is_refused() {
    let wrong_signature = auth(12, &format!("v={}=", "A".repeat(43)));
    for last in [&[][..], &wrong_signature] {
        let mock = Mock::new();
        let proxy = Proxy::start(&config(&[mock.address()], TRUST, "password = 'secret'"));
        let mut client = start(&proxy);
        let mut server = mock.accept();
        let hello = server.send(&[&auth(10, "SCRAM-SHA-256\0\0")]).receive().unwrap().1;
        let nonce = String::from_utf8_lossy(&hello).rsplit_once("r=").unwrap().1.to_owned();
        server.send(&[&auth(11, &format!("r={nonce}+,s=AAAA,i=1"))]).until('p');
        server.send(&[last, &auth(0, ""), &message(b'Z', "I")]);
        assert_eq!(client.ready(), "FATAL:08P01 closed");
    }
}
