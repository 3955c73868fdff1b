//! Running out of ephemeral ports, in a network namespace that has only this test's own sockets.

use std::net::TcpStream;
use std::{env, fs};

use crate::rig::{diagnosis, is_apart, route};
use crate::support::origin::{Client, Origin};
use crate::support::wire::{GET, Wire};
use crate::support::{Proxy, program, wait_until};

const OUTER: &str = "STILLWELL_TEST_OUTER_NETWORK";
const RANGE: &str = "/proc/sys/net/ipv4/ip_local_port_range";

fn is_in_own_network(test: &str) -> bool {
    let network = fs::read_link("/proc/self/ns/net").unwrap();
    let is_apart = is_apart(test, |binary| {
        let mut unshare = program("unshare", "util-linux");
        unshare.env(OUTER, &network).args(["--map-root-user", "--net", "/bin/sh", "-c"]);
        unshare.arg(r#""$0" link set lo up && exec "$@""#);
        unshare.arg(program("ip", "iproute2").get_program()).arg(binary);
        unshare
    });
    assert!(!is_apart || env::var_os(OUTER).is_some_and(|outer| outer != network));
    is_apart
}

#[test]
fn requests_take_turns_at_the_open_connections_and_the_server_is_not_blamed() {
    if !is_in_own_network(
        "ports::requests_take_turns_at_the_open_connections_and_the_server_is_not_blamed",
    ) {
        return;
    }
    let origin = Origin::start();
    let keys = "check = { kind = 'tcp', interval = '50ms', fall = 1, timeout = '1m' }";
    let proxy = Proxy::start(&origin.config("", keys));
    let clients: Vec<_> = (0..8).map(|_| Client::of(&proxy).served()).collect();

    let (usual, taken) = (fs::read(RANGE).unwrap(), TcpStream::connect(origin.address).unwrap());
    let port = taken.local_addr().unwrap().port();
    fs::write(RANGE, format!("{port} {port}")).unwrap();
    let closed = origin.gate.write().unwrap();
    let mut clients: Vec<_> = clients.into_iter().map(Client::send).collect();
    assert!(proxy.wait_for_log("cannot connect").contains("out of ephemeral ports"));
    diagnosis(&proxy, "ports");
    drop(closed);
    clients.iter_mut().for_each(|client| _ = client.served_by());

    fs::write(RANGE, usual).unwrap();
    let failures =
        |reason| proxy.metric("stillwell_pool_dial_failures_total", &[("reason", reason)]);
    assert!(failures("no_port") > 0 && failures("unreachable") == 0);
    assert!(!["is down", "descriptors"].iter().any(|it| proxy.log().contains(it)));
    let _closed = origin.gate.write().unwrap();
    let _clients: Vec<_> = clients.into_iter().map(Client::send).collect();
    wait_until("dials to work again", || {
        proxy.metric("stillwell_pool_connections", &[("state", "busy")]) == 8
    });
}

#[test]
fn a_family_that_the_host_lacks_is_not_taken_for_a_lack_of_ports() {
    if !is_in_own_network("ports::a_family_that_the_host_lacks_is_not_taken_for_a_lack_of_ports") {
        return;
    }
    // A kernel without IPv6 has no such file, and no need of it.
    let _ = fs::write("/proc/sys/net/ipv6/conf/lo/disable_ipv6", "1");
    let proxy = Proxy::start(&route("http", "web", "[::1]:1".parse().unwrap(), ["", ""]));
    Wire::connect(proxy.address("web")).send(GET).expect_failure(502);
    assert!(!proxy.wait_for_log("cannot connect").contains("ports"));
}
