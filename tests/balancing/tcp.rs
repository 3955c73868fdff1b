//! The same balancing for whole TCP connections.

use crate::support::farm::{Server, answer, tally};
use crate::support::wire::{GET, Wire};
use crate::support::{Proxy, free_port};

fn relay(servers: &str, keys: &str) -> Proxy {
    let [a, b] = ['a', 'b'].map(|name| Server::start(name).address.to_string());
    let servers = servers.replace('A', &a).replace('B', &b);
    Proxy::start(&format!(
        "workers = 4\n[tcp.listener.in]\naddress = \"127.0.0.1:0\"\nbackend = \"app\"\n\
         [tcp.backend.app]\nservers = [{servers}]\n{keys}\n"
    ))
}

fn connect(proxy: &Proxy) -> (String, Wire) {
    let mut client = Wire::connect(proxy.address("in"));
    (client.ask(GET), client)
}

#[test]
fn least_connections_counts_open_connections_and_passes_a_server_that_refuses() {
    let servers = format!("'127.0.0.1:{}', {{ address = 'A', weight = 2 }}, 'B'", free_port());
    let proxy = relay(&servers, "balance = \"least_connections\"");
    let (names, _clients): (String, Vec<_>) = (0..9).map(|_| connect(&proxy)).unzip();
    assert_eq!(tally(&names), "a6 b3");
}

#[test]
fn a_client_waits_for_the_first_connection_to_end() {
    for (key, limit) in [("max_connections_per_server", 1), ("max_connections", 2)] {
        let proxy = relay("'A', 'B'", &format!("balance = \"least_connections\"\n{key} = {limit}"));
        let (_staying, (name, leaving)) = (connect(&proxy), connect(&proxy));
        let mut waiter = Wire::connect(proxy.address("in"));
        waiter.send(GET);
        proxy.wait_for_metric("stillwell_pool_waiters", &[], 1);
        drop(leaving);
        assert_eq!(answer(&mut waiter), name);
    }
}
