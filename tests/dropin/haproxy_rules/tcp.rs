//! Rules in `mode tcp`.

use std::io::Read;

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
