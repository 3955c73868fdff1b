//! The keys that go to the kernel.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use crate::scene::Scene;
use crate::support::wire::{GET, OK, PATIENCE, Wire};
use crate::support::{Directory, Proxy, wait_for};

#[test]
fn both_sides_may_be_unix_sockets() {
    let directory = Directory::new().unwrap();
    let (front, back) = (directory.path().join("front"), directory.path().join("back"));
    let listener = UnixListener::bind(&back).unwrap();
    let _proxy = Proxy::start(&format!(
        "[http.listener.web]\naddress = {front:?}\nbackend = \"app\"\n[http.backend.app]\nservers = [{back:?}]\n"
    ));
    let mut client = UnixStream::connect(front).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();

    let (mut server, _) = listener.accept().unwrap();
    let mut request = *b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let expected = request;
    server.read_exact(&mut request).unwrap();
    assert_eq!(request, expected);
    server.write_all(b"HTTP/1.1 204 None\r\n\r\n").unwrap();
    assert_eq!(
        std::io::read_to_string(client).unwrap(),
        "HTTP/1.1 204 None\r\nConnection: close\r\n\r\n"
    );
}

#[test]
fn backlog_sets_the_kernels_queue() {
    let scene = Scene::new("backlog = 7", "");
    assert_eq!(scene.proxy.metric("stillwell_listener_backlog_limit", &[("listener", "web")]), 7);
}

/// In how many seconds the kernel will probe the proxy's end of this connection.
fn next_keepalive_probe(wire: &Wire) -> u64 {
    let ports = [wire.socket().peer_addr(), wire.socket().local_addr()]
        .map(|end| format!(":{:04X}", end.unwrap().port()));
    wait_for("a keepalive timer", || {
        fs::read_to_string("/proc/net/tcp").unwrap().lines().find_map(|line| {
            let columns: Vec<_> = line.split_whitespace().collect();
            let is_ours = columns[1].ends_with(&ports[0]) && columns[2].ends_with(&ports[1]);
            let ticks = columns[5].strip_prefix("02:").filter(|_| is_ours)?;
            Some(u64::from_str_radix(ticks, 16).unwrap() / 100)
        })
    })
}

#[test]
fn tcp_keepalive_is_set_for_each_side() {
    let scene = Scene::new("tcp_keepalive = \"10m\"", "tcp_keepalive = \"20m\"");
    let (mut client, server) = scene.relay(GET, OK);
    client.expect(OK);
    assert!((500..=600).contains(&next_keepalive_probe(&client)));
    assert!((1100..=1200).contains(&next_keepalive_probe(&server)));
}

#[test]
fn tcp_user_timeout_ends_a_peer_that_takes_no_data() {
    const LENGTH: usize = 1 << 30;
    let scene = Scene::new("tcp_user_timeout = \"1s\"\nbody_timeout = \"1h\"", "");
    let (_client, mut server) = scene.relay(GET, "HTTP/1.1 200 OK||");
    server.flood(LENGTH);
    scene.wait_for_failures("client_gone", 1);

    let scene = Scene::new("", "tcp_user_timeout = \"1s\"");
    let (mut client, _server) =
        scene.relay(&format!("POST / HTTP/1.1|Host: a|Content-Length: {LENGTH}||"), "");
    client.flood(LENGTH);
    client.expect_failure(502);
}
