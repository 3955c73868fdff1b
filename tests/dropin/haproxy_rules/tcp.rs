//! Rules in `mode tcp`.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::Twins;
use crate::support::program;
use crate::support::wire::Puppet;

#[test]
fn connections_are_refused_and_routed_by_their_source() {
    let twins = Twins::of(
        "frontend edge\n mode tcp\n bind ADDRESS
         stick-table type ip size 1k store conn_cnt
         tcp-request content accept if { src 127.0.0.2 127.0.0.3 127.0.0.4 }
         tcp-request content track-sc0 src
         tcp-request content reject if { sc0_conn_cnt gt 1 }
         http-request deny
         use_backend guarded if { src 127.0.0.3 127.0.0.4 }
         default_backend open
         backend open\n mode tcp\n server a SERVER_A
         backend guarded\n mode tcp\n tcp-request content reject if { src 127.0.0.4 }
         use-server b if { src 127.0.0.3 }\n server a SERVER_A\n server b SERVER_B weight 0",
        &[],
    );
    let sources = ["127.0.0.2", "127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5", "127.0.0.5"];
    assert_eq!(sources.map(|it| twins.ask(it, "GET /", "").fate()), ["a", "a", "b", "0", "a", "0"]);
}

#[test]
fn tls_is_routed_by_its_name_without_being_ended() {
    let servers = [Puppet::new(), Puppet::new(), Puppet::new()];
    let [mail, shop, other] = servers.each_ref().map(|server| server.address);
    let twins = Twins::of(
        &format!(
            "frontend edge\n mode tcp\n bind ADDRESS\n tcp-request inspect-delay 30s
             tcp-request content accept if {{ req_ssl_hello_type 1 }}
             tcp-request content reject unless {{ req.ssl_ver 3:3.4 }}
             use_backend mail if {{ req.ssl_sni -i Mail.example }}\n default_backend rest
             backend mail\n mode tcp\n server mail {mail}
             backend rest\n mode tcp\n use-server shop if {{ req_ssl_sni -m end .shop.example }}
             server shop {shop} weight 0\n server other {other}"
        ),
        &[],
    );
    for address in twins.addresses() {
        for (name, server) in ["mail.example", "a.shop.example", "x.example"].iter().zip(&servers) {
            let mut curl = program("curl", "curl");
            curl.args(["-s", "--connect-to", &format!("::{address}"), &format!("https://{name}/")]);
            let (mut curl, mut first) = (curl.spawn().unwrap(), [0]);
            server.accept().0.read_exact(&mut first).unwrap();
            assert_eq!(first, [0x16]);
            curl.wait().unwrap();
        }
    }
}

#[test]
fn protocols_are_told_apart_by_their_first_bytes() {
    let servers = [Puppet::new(), Puppet::new(), Puppet::new(), Puppet::new()];
    let [ssh, web, binary, other] = servers.each_ref().map(|server| server.address);
    let twins = Twins::of(
        &format!(
            "defaults\n mode tcp\n timeout connect 20s\n frontend edge\n bind ADDRESS
             tcp-request inspect-delay 30s\n tcp-request content accept if {{ req.len ge 7 }}
             use_backend ssh if {{ payload(0,7) -m bin 5353482d322e30 }}
             use_backend binary if {{ req.payload(1,2) -m bin 00ff }}
             use_backend web if HTTP\n default_backend other
             backend ssh\n server s {ssh}\n backend web\n server s {web}
             backend binary\n server s {binary}\n backend other\n server s {other}"
        ),
        &[],
    );
    let starts: [&[u8]; 4] =
        [b"SSH-2.0-x\r\n", b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", b"\x05\0\xffabcd", b"\x01unknown"];
    for address in twins.addresses() {
        for (start, server) in starts.iter().zip(&servers) {
            let (mut client, mut received) = (TcpStream::connect(address).unwrap(), start.to_vec());
            client.write_all(start).unwrap();
            server.accept().0.read_exact(&mut received).unwrap();
            assert_eq!(received, *start);
        }
    }
}
