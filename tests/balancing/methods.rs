//! Who gets a request under each `balance`.

use crate::support::farm::{Farm, HELD, Server, answer, get, proxy, tally};
use crate::support::wire::{GET, Wire};
use crate::support::{Proxy, curl, finish};

#[test]
fn round_robin_follows_the_weights_smoothly() {
    let farm = Farm::start(1, &["weight = 3", "weight = 2", "", "weight = 0"], "");
    let names = farm.ask(GET, 60);
    assert!((0..54).all(|start| tally(&names[start..start + 6]) == "a3 b2 c1"), "{names}");
    assert!(!names.contains("aaa") && !names.contains("bb"), "{names}");
    let of_b = |name| farm.proxy.metric(name, &[("backend", "app"), ("server", "b")]);
    assert_eq!([of_b("stillwell_server_picks_total"), of_b("stillwell_server_weight")], [20, 2]);
}

#[test]
fn least_connections_counts_over_all_workers_by_weight() {
    let farm = Farm::start(4, &["weight = 3", "", ""], "balance = \"least_connections\"");
    let _clients = [(); 10].map(|()| farm.hold(HELD));
    assert_eq!(farm.held(), [6, 2, 2]);
    let in_flight = "stillwell_server_in_flight";
    assert_eq!(farm.proxy.metric(in_flight, &[("server", "a")]), 6);
    farm.servers[1].release(2);
    farm.proxy.wait_for_metric(in_flight, &[("server", "b")], 0);
    assert_eq!(farm.ask(GET, 5), "bbbbb");
}

#[test]
fn two_random_never_takes_the_busiest() {
    let farm = Farm::start(2, &["", "", ""], "balance = \"two_random\"");
    let _client = farm.hold(HELD);
    let busy = ('a'..).zip(farm.held()).find(|&(_, held)| held == 1).unwrap().0;
    let names = farm.ask(GET, 60);
    assert!(('a'..='c').all(|name| names.contains(name) == (name != busy)), "{busy}: {names}");
}

#[test]
fn first_fills_the_servers_in_order() {
    let farm =
        Farm::start(2, &["max_requests = 2", "max_connections = 1", ""], "balance = \"first\"");
    assert_eq!(farm.ask(GET, 3), "aaa");
    let mut clients = Vec::new();
    for held in [[1, 0, 0], [2, 0, 0], [2, 1, 0], [2, 1, 1], [2, 1, 2]] {
        clients.push(farm.hold(HELD));
        assert_eq!(farm.held(), held);
    }
}

fn owners(proxy: &Proxy, request: impl Fn(usize) -> String) -> String {
    let mut client = Wire::connect(proxy.address("web"));
    (0..90).map(|key| client.ask(&request(key))).collect()
}

#[test]
fn a_hash_is_the_same_in_every_process_and_moves_only_from_a_server_that_leaves() {
    let servers = ['a', 'b', 'c'].map(Server::start);
    let hashed = |order: &[usize]| {
        let listed: Vec<_> =
            order.iter().map(|&it| format!("\"{}\"", servers[it].address)).collect();
        let proxy = proxy(2, &listed, "balance = \"hash\"\nhash_by = \"uri\"");
        owners(&proxy, |key| get(&format!("/page?{key}"), ""))
    };
    let all = hashed(&[0, 1, 2]);
    assert!(('a'..='c').all(|name| all.contains(name)), "{all}");
    assert_eq!(hashed(&[2, 0, 1]), all);
    let without_b = hashed(&[0, 2]);
    assert!(all.chars().zip(without_b.chars()).all(|(was, is)| was == is || was == 'b'));
}

#[test]
fn a_path_hash_ignores_the_query_and_a_missing_header_takes_its_turn() {
    let by_path = Farm::start(1, &["", "", ""], "balance = \"hash\"\nhash_by = \"path\"");
    let paths = owners(&by_path.proxy, |key| get(&format!("/{key}"), ""));
    assert_eq!(owners(&by_path.proxy, |key| get(&format!("/{key}?{key}"), "")), paths);

    let by_header =
        Farm::start(1, &["", "", ""], "balance = \"hash\"\nhash_by = \"header:X-User\"");
    let users = owners(&by_header.proxy, |key| get("/", &format!("x-user: /{key}|")));
    // The same text under the same names, although the addresses differ. No release may change it.
    assert_eq!(users, paths);
    assert_eq!(&users[..20], "acbbacbcaaabbccbccca");
    assert_eq!(tally(&by_header.ask(GET, 6)), "a2 b2 c2");
}

#[test]
fn a_source_keeps_its_server_whatever_its_port() {
    let farm = Farm::start(2, &["", "", ""], "balance = \"hash\"");
    let url = format!("http://{}/", farm.proxy.address("web"));
    let names = (1..=12).map(|host| {
        let source = format!("127.0.0.{host}");
        let names =
            finish(curl().args(["--interface", &source, "-HConnection: close", &url, &url, &url]))
                .success();
        assert_eq!(names, names[..1].repeat(3));
        names
    });
    let names: String = names.collect();
    assert!(('a'..='c').all(|name| names.contains(name)), "{names}");
}

#[test]
fn a_hashed_request_waits_for_its_own_server() {
    let keys = "balance = \"hash\"\nmax_requests_per_server = 1";
    let farm = Farm::start(2, &["", ""], keys);
    let mut first = farm.hold(HELD);
    let mut second = farm.queue(GET);
    farm.servers.iter().for_each(|server| server.release(1));
    assert_eq!(answer(&mut first), answer(&mut second));
}
