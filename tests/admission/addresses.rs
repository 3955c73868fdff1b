//! Kinds of address, and the options that their sockets get.

use std::io::BufReader;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::RwLock;
use std::{fs, thread};

use crate::support::origin::{Client, Origin, answer};
use crate::support::{Directory, Proxy, Signal, wait_until};

#[test]
fn one_listener_serves_ipv4_ipv6_a_name_and_a_unix_socket() {
    let origin = Origin::start();
    let addresses = "address = ['127.0.0.2:0', '[::1]:0', 'localhost:0', 'unix:web.sock']";
    let mut proxy = Proxy::start(&origin.config(addresses, ""));
    let bound: Vec<SocketAddr> =
        proxy.addresses("web").iter().flat_map(|address| address.parse()).collect();
    assert!(bound.len() >= 3, "{bound:?}");
    for address in bound {
        Client::to(address).served();
    }
    let path = proxy.directory().join("web.sock");
    Client(BufReader::new(UnixStream::connect(&path).unwrap())).served();
    assert!(proxy.stop(Signal::TERM).success());
    assert!(!path.exists());
}

#[test]
fn a_unix_socket_has_the_mode_and_group_that_its_listener_names() {
    let (origin, own) = (Origin::start(), rustix::process::getegid().as_raw());
    let group = if rustix::process::geteuid().is_root() { 4711 } else { own };
    let keys = |mode, group: &str| {
        let keys = format!("socket_mode = '{mode}'\nsocket_group = '{group}'");
        origin.config(&format!("address = 'unix:web.sock'\n{keys}"), "")
    };
    let proxy = Proxy::start(&keys("0660", &group.to_string()));
    let file = || fs::metadata(proxy.directory().join("web.sock")).unwrap();
    assert_eq!((file().mode() & 0o777, file().gid()), (0o660, group));
    proxy.reload(&keys("0600", &own.to_string()));
    assert_eq!((file().mode() & 0o777, file().gid()), (0o600, own));
    let refusal = proxy.try_reload(&keys("0666", "no-such")).unwrap_err();
    assert!(refusal.contains("there is no group"), "{refusal}");
}

#[test]
fn the_ipv6_wildcard_takes_ipv4_clients_too() {
    let origin = Origin::start();
    let proxy = Proxy::start(&origin.config("address = '[::]:0'", ""));
    let port = proxy.address("web").port();
    Client::to((Ipv6Addr::LOCALHOST, port).into()).served();
    Client::to((Ipv4Addr::LOCALHOST, port).into()).served();
}

#[test]
fn servers_are_reached_by_name_and_by_unix_socket() {
    let (origin, directory) = (Origin::start(), Directory::new().unwrap());
    let path = directory.path().join("origin.sock");
    let unix = UnixListener::bind(&path).unwrap();
    thread::spawn(move || answer(unix.accept().unwrap().0, 77, &RwLock::default()));
    let servers = format!("localhost:{}', '{}", origin.address.port(), path.display());
    let proxy = Proxy::start(&origin.config("", "").replace(&origin.address.to_string(), &servers));

    let mut client = Client::of(&proxy).send();
    let mut numbers = [client.served_by(), client.send().served_by()];
    numbers.sort_unstable();
    assert_eq!(numbers, [0, 77]);
}

#[test]
fn keepalive_runs_on_both_sides_unless_it_is_turned_off() {
    for (keys, expected) in [("", true), ("tcp_keepalive = 'off'", false)] {
        let origin = Origin::start();
        let proxy = Proxy::start(&origin.config(keys, keys));
        let _client = Client::of(&proxy).served();
        wait_until("the timers of both sockets", || {
            let timers = [timer(1, proxy.address("web").port()), timer(2, origin.address.port())];
            timers == [Some(if expected { KEEPALIVE_TIMER } else { NO_TIMER }); 2]
        });
    }
}

const NO_TIMER: u8 = 0;
const KEEPALIVE_TIMER: u8 = 2;

/// The kind of timer on the established socket whose local (1) or remote (2) port is `port`.
fn timer(column: usize, port: u16) -> Option<u8> {
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let row = rows.find(|row| row[column] == format!("0100007F:{port:04X}") && row[3] == "01")?;
    row[5][..2].parse().ok()
}
