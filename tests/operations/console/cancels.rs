//! Cancel requests that reach another instance than their client's.

use std::io::Read;
use std::net::SocketAddr;

use super::{SLEEP, card};
use crate::name_server::NameServer;
use crate::peers::{ASK_FIRST, Stage, encrypted, listener_tls};
use crate::rig::{Rig, SERVER, TRUST, config};
use crate::support::{Proxy, free_port};
use crate::wire::*;

const CANCELLED: &str = "T ERROR:57014 ZI";
const HEADER: &[u8] = b"PROXY TCP4 127.0.0.1 127.0.0.1 1111 5432\r\n";

fn instance(address: SocketAddr, listener: &str, rest: &str) -> Proxy {
    let config = config(&[SERVER.address()], &format!("{TRUST}\n{listener}"), rest);
    Proxy::start(&config.replace("127.0.0.1:0", &address.to_string()))
}

fn addresses() -> [SocketAddr; 3] {
    let port = free_port();
    [2, 3, 4].map(|host| ([127, 0, 0, host], port).into())
}

fn peers(addresses: &[SocketAddr]) -> String {
    format!("peers = {:?}\n", addresses.iter().map(ToString::to_string).collect::<Vec<_>>())
}

fn cancels(proxy: &Proxy, outcome: &str) -> u64 {
    proxy.metric("stillwell_postgres_cancels_total", &[("outcome", outcome)])
}

fn request(key: &[u8]) -> Vec<u8> {
    packet(&[&80_877_102u32.to_be_bytes(), key].concat())
}

/// A client of that minor version, whose query is running. `rig` lends its database.
fn sleeper(rig: &Rig, address: SocketAddr, header: &[u8], minor: u32) -> Wire {
    let mut client = Wire::open(address);
    let hello = startup(3 << 16 | minor, &[("user", "app"), ("database", &rig.database)]);
    assert_eq!(client.send(&[header, &hello]).ready(), "R0 ZI");
    client.send(&[&query(SLEEP)]);
    rig.wait_for_sleepers(1);
    client
}

#[test]
fn any_of_three_instances_cancels_for_any_other_by_a_list_or_a_name() {
    let (rig, addresses, dns) = (Rig::single(), addresses(), NameServer::start());
    dns.set("poolers.example", &addresses);
    let by_name = format!("peers = 'poolers.example:{}'", addresses[0].port());
    let proxies = [
        instance(addresses[0], &peers(&addresses), ""),
        instance(addresses[1], &by_name, &dns.table("")),
        instance(addresses[2], &by_name, &dns.table("")),
    ];
    for (owner, &address) in addresses.iter().enumerate() {
        for (step, minor) in [(1, 0), (2, 2)] {
            let mut client = sleeper(&rig, address, b"", minor);
            Wire::cancel(addresses[(owner + step) % 3], &client.key);
            assert_eq!(cancels(&proxies[owner], "forwarded"), step as u64);
            assert_eq!(client.ready(), CANCELLED);
        }
    }
    assert_eq!(proxies.each_ref().map(|proxy| cancels(proxy, "peer")), [2; 3]);
}

#[test]
fn a_key_that_nobody_has_is_shown_to_each_instance_once() {
    let addresses = addresses();
    let [first, second, third] = addresses.map(|address| instance(address, &peers(&addresses), ""));
    Wire::cancel(addresses[0], &[7; 8]);
    let accepts =
        |proxy: &Proxy| proxy.metric("stillwell_listener_accepts_total", &[("listener", "main")]);
    assert_eq!([&first, &second, &third].map(accepts), [2, 1, 1]);
    assert_eq!([&first, &second, &third].map(|proxy| cancels(proxy, "not_here")), [1; 3]);
    assert_eq!(cancels(&first, "unknown_key"), 1);

    drop(third);
    Wire::cancel(addresses[0], &[7; 8]);
    assert_eq!(cancels(&first, "peer_failed"), 1);
}

#[test]
fn a_silent_peer_holds_up_no_cancel_that_another_takes_and_others_only_for_a_while() {
    let (rig, silent) = (Rig::single(), Stage::new());
    let entry = instance(addresses()[0], &peers(&[silent.address(), rig.address()]), "");
    let mut client = sleeper(&rig, rig.address(), b"", 0);
    Wire::cancel(entry.address("main"), &client.key);
    assert_eq!((&*client.ready(), cancels(&entry, "peer")), (CANCELLED, 1));
    Wire::cancel(entry.address("main"), &[7; 8]);
    assert_eq!(cancels(&entry, "peer_failed"), 1);
}

#[test]
fn peers_that_demand_tls_or_a_proxy_header_are_reached() {
    let (rig, [plain, proxied, secure]) = (Rig::single(), addresses());
    let _plain = instance(plain, &peers(&[proxied]), "");
    let accept = "accept_proxy = ['127.0.0.0/8']\n";
    let owner = instance(proxied, &format!("{accept}{}{}", peers(&[plain]), listener_tls("")), "");
    let _secure = instance(secure, &(peers(&[proxied]) + &listener_tls("mode = 'require'")), "");

    let mut client = sleeper(&rig, proxied, HEADER, 2);
    Wire::cancel(plain, &client.key);
    assert_eq!(client.ready(), CANCELLED);
    client.send(&[&query(SLEEP)]);
    rig.wait_for_sleepers(1);
    assert_eq!(encrypted(secure, ASK_FIRST).send(&[&request(&client.key)]).ready(), "closed");
    assert_eq!(client.ready(), CANCELLED);
    card(&owner, &client, "idle");

    let mut client = sleeper(&rig, plain, b"", 0);
    assert_eq!(Wire::open(proxied).send(&[HEADER, &request(&client.key)]).ready(), "closed");
    assert_eq!(client.ready(), CANCELLED);
}

#[test]
fn a_key_that_came_over_tls_is_offered_tls_and_its_sender_waits_for_the_peer() {
    let peer = Stage::new();
    let entry = instance(addresses()[0], &(peers(&[peer.address()]) + &listener_tls("")), "");
    let mut sender = encrypted(entry.address("main"), ASK_FIRST);
    sender.send(&[&request(&[7; 8])]);
    let (mut asked, packet) = peer.accept_in_clear();
    assert_eq!(packet[4..], [7; 8]);
    sender.socket.get_ref().set_nonblocking(true).unwrap();
    assert!(sender.socket.read(&mut [0]).is_err());
    sender.socket.get_ref().set_nonblocking(false).unwrap();
    asked.send(&[b"Y"]);
    assert_eq!((&*sender.ready(), cancels(&entry, "peer")), ("closed", 1));
}
