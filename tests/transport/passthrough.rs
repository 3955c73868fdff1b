//! Routing by SNI without ending TLS.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use crate::rig::*;
use crate::support::certificates::{LOCALHOST, openssl};
use crate::support::wire::Puppet;
use crate::support::{Directory, Peer, Process, Proxy, finish, stillwell};

/// `localhost` goes to `named`, `denied.test` nowhere, and the rest to `other`.
fn router(named: SocketAddr, other: SocketAddr, listener: &str) -> Proxy {
    let rules = "rule = [{ when.sni = 'localhost', backend = 'named' }, \
                         { when.sni = 'denied.test', deny = true }]";
    let backend = format!("[tcp.backend.named]\nservers = ['{named}']");
    tcp(other, &format!("{rules}\n{listener}"), &backend)
}

/// The one record that OpenSSL begins with, made large by ALPN.
fn hello(name: &str) -> Vec<u8> {
    let (server, protocols) = (Puppet::new(), vec!["p".repeat(200); 20].join(","));
    let mut command = openssl();
    command.args(["s_client", "-servername", name, "-alpn", &protocols, "-connect"]);
    let _client = Process::spawn(command.arg(server.address.to_string()));
    let (mut wire, mut record) = (server.accept(), vec![0; 5]);
    wire.0.read_exact(&mut record).unwrap();
    record.resize(5 + usize::from(u16::from_be_bytes([record[3], record[4]])), 0);
    wire.0.read_exact(&mut record[5..]).unwrap();
    record
}

#[test]
fn the_name_chooses_the_server_that_ends_the_clients_tls() {
    let (named, other) = (nginx_with_tls("", "", "named"), nginx_with_tls("", "", "other"));
    let proxy = router(named.address, other.address, "");
    let get = |host| finish(&mut curl_to(host, proxy.address("front")));
    assert_eq!(get("localhost").success(), "named");
    assert_eq!(get("127.0.0.1").success(), "other");
    get("denied.test").failure();
    endings(&proxy, "denied", 1);
}

#[test]
fn a_large_hello_in_many_records_and_segments_is_routed_and_passed_on_unchanged() {
    let (named, other, whole) = (Puppet::new(), Puppet::new(), hello("LocalHost"));
    let proxy = router(named.address, other.address, "hello_timeout = '20s'");
    let frame = |part: &[u8]| [&whole[..3], &(part.len() as u16).to_be_bytes(), part].concat();
    let records: Vec<_> = whole[5..].chunks(50).flat_map(frame).collect();
    let client = client(&proxy);
    for segment in records.chunks(333) {
        client.socket().write_all(segment).unwrap();
        thread::sleep(Duration::from_millis(2));
    }
    let mut heard = vec![0; records.len()];
    named.accept().0.read_exact(&mut heard).unwrap();
    assert!(heard == records && records.len() > 4000);
}

#[test]
fn other_protocols_and_silent_clients_go_to_the_default() {
    let (named, other) = (Puppet::new(), Puppet::new());
    let proxy = router(named.address, other.address, "hello_timeout = '1h'");
    let mut talker = client(&proxy);
    talker.send("SSH-2.0");
    other.accept().expect("SSH-2.0");

    let proxy = router(named.address, other.address, "hello_timeout = '100ms'");
    let mut silent = client(&proxy);
    other.accept().send("220 ready");
    silent.expect("220 ready");
}

#[test]
fn rules_that_do_not_look_at_tls_keep_no_server_from_speaking_first() {
    let rule = "hello_timeout = '1h'\nrule = [{ when.source = '192.0.2.0/24', deny = true }]";
    let proxy = tcp(serving(|mut wire| _ = wire.send("220 ready")), rule, "");
    client(&proxy).expect("220 ready");
}

#[test]
fn a_listener_that_ends_tls_routes_by_the_name_too() {
    let named = serving(|mut wire| _ = wire.expect("ping").send("from named"));
    let tls = format!("[tcp.listener.front.tls]\n{}", LOCALHOST.keys());
    let proxy = router(named, Puppet::new().address, &tls);
    let report = s_client(proxy.address("front"), &["-servername", "localhost"], "ping").success();
    assert!(report.contains("from named"), "{report}");
}

/// A TCP listener that passes some names on, and gives the rest to an HTTPS listener beside it.
fn chain(socket: &str, last_server: &str) -> String {
    format!(
        "[tcp.listener.front]\naddress = ['127.0.0.1:0', 'unix:{socket}.front']\n\
         rule = [{{ when.sni = 'localhost', backend = 'inner' }}]\n\
         [tcp.backend.inner]\nservers = ['unix:{socket}']\nsend_proxy = 'v2'\n\
         [http.listener.inner]\naddress = 'unix:{socket}'\nbackend = 'site'\n\
         accept_proxy = ['unix']\nforwarded_headers = true\n\
         [http.listener.inner.tls]\n{}\
         [http.backend.site]\nservers = ['{last_server}']\n",
        LOCALHOST.keys()
    )
}

#[test]
fn a_backend_may_lead_to_another_listener_but_not_in_a_circle() {
    let nginx = Peer::nginx("server { listen ADDRESS; return 200 $http_x_forwarded_for; }");
    let directory = Directory::new().unwrap();
    let socket = directory.path().join("inner").display().to_string();
    let proxy = Proxy::start(&chain(&socket, &nginx.address.to_string()));
    let front = proxy.addresses("front").iter().find_map(|it| it.parse().ok()).unwrap();
    assert_eq!(finish(&mut curl_to("localhost", front)).success(), "127.0.0.1");

    let file = directory.path().join("circle.toml");
    std::fs::write(&file, chain(&socket, &format!("unix:{socket}.front"))).unwrap();
    let complaint = finish(stillwell().arg("check").arg(file)).stderr;
    assert!(complaint.contains("is this proxy itself"), "{complaint}");
}
