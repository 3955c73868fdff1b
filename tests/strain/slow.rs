//! Peers that stop sending, or stop reading.

use std::io::{self, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use crate::rig::{at_once, diagnosis, log_in, postgres_config, route};
use crate::support::frames::{self, Frames};
use crate::support::origin::{Client, Origin};
use crate::support::postgres_wire::{message, parse, query, run};
use crate::support::wire::{GET, Puppet, Wire};
use crate::support::{PATIENCE, Proxy, wait_until};

const BUSY: (&str, &[(&str, &str)]) = ("stillwell_pool_connections", &[("state", "busy")]);

#[test]
fn a_small_message_that_is_half_sent_takes_no_connection() {
    let proxy = Proxy::start(&postgres_config("", "pool_size = 1"));
    let (mut slow, whole) = (log_in(&proxy, "modest"), query("select 2"));
    slow.send(&[&whole[..9]]);
    assert_eq!(log_in(&proxy, "modest").value("select 1"), "1");
    assert_eq!(slow.send(&[&whole[9..]]).ready(), "T [2] C ZI");
}

#[test]
fn idle_transaction_timeout_ends_an_unsynced_batch_and_a_half_sent_message_of_any_size() {
    let listener = "idle_transaction_timeout = '100ms'";
    let proxy = Proxy::start(&postgres_config(listener, "pool_size = 1"));
    let beginning = |tag, length| message(tag, vec![b' '; length])[..20_000].to_vec();
    let mut bind = beginning(b'B', 100_000);
    bind[5..17].copy_from_slice(b"\0\0\0\0\0\x01\0\x01\x86\x94  ");
    let stalls = [
        run("select 1"),
        beginning(b'Q', 100_000),
        beginning(b'Q', 2 << 20),
        [parse("", "select $1::text"), bind].concat(),
    ];
    for stall in stalls {
        let seen = log_in(&proxy, "modest").send(&[&stall]).ready();
        assert!(seen.ends_with("FATAL:25P03 closed"), "{seen}");
    }
    assert_eq!(log_in(&proxy, "modest").value("select 1"), "1");
}

#[test]
fn a_result_that_is_not_read_stays_with_the_server_and_its_client_is_named() {
    let proxy = Proxy::start(&postgres_config("", "pool_size = 1"));
    let [mut slow, mut other] = [(); 2].map(|()| log_in(&proxy, "modest"));
    slow.send(&[&query("select repeat('x', 100000), generate_series(1, 1000000)")]);
    assert_eq!(slow.until('T'), "T");
    other.send(&[&query("select 1")]);
    let peer = slow.socket.get_ref().local_addr().unwrap().to_string();
    assert!(diagnosis(&proxy, "long_queries").contains(&peer));
    assert!(proxy.memory("RssAnon") < 64 << 10);
    drop(slow);
    assert_eq!(other.ready(), "T [1] C ZI");
}

#[test]
fn a_stream_with_no_window_gives_up_its_server_at_body_timeout() {
    let server = Puppet::new();
    let proxy = Proxy::start(&route("http", "web", server.address, ["body_timeout = '200ms'", ""]));
    let mut client = Frames::as_client(Wire::connect(proxy.address("web")));
    client.send(frames::SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
    client.send(frames::HEADERS, frames::WHOLE, 1, &frames::block(&frames::GET));
    let mut server = server.accept();
    server.expect(GET).send("HTTP/1.1 200 OK|Content-Length: 1000000||some");
    assert_eq!(client.expect(&[frames::RESET, frames::DATA]).kind, frames::RESET);
    proxy.wait_for_metric(BUSY.0, BUSY.1, 0);
    assert_eq!(proxy.metric("stillwell_http_failures_total", &[("reason", "send_timeout")]), 1);
}

#[test]
fn a_server_that_hangs_and_fills_no_limit_is_told_of_once_requests_time_out() {
    let server = Puppet::new();
    let proxy =
        Proxy::start(&route("http", "web", server.address, ["", "response_timeout = '50ms'"]));
    Wire::connect(proxy.address("web")).send(GET).expect_failure(504);
    assert!(diagnosis(&proxy, "server_timeouts").contains("backend web"));
}

#[test]
fn silent_connections_to_the_admin_listener_keep_out_no_operator() {
    let proxy = Proxy::start(&Origin::start().config("", ""));
    let _silent: Vec<_> =
        (0..200).map(|_| TcpStream::connect(proxy.admin_address()).unwrap()).collect();
    Client::of(&proxy).served();
    wait_until("a client to be counted", || proxy.metric("stillwell_pool_leases_total", &[]) == 1);
}

#[test]
fn clients_that_fill_a_statistics_socket_and_stall_give_up_their_places_at_its_timeout() {
    let socket = "[[stats.socket]]\naddress = 'unix:stats.sock'\ntimeout = '200ms'\n";
    let proxy = Proxy::start(&(Origin::start().config("", "") + socket));
    // Its answers are far more than a socket holds.
    let never_read = "help;".repeat(3000) + "\n";
    for stall in ["", "show ver", "prompt\n", &never_read] {
        let mut clients = Vec::new();
        at_once(&proxy, || {
            clients.extend([stall; 64].map(|text| tell_statistics(&proxy, text)));
            clients.push(tell_statistics(&proxy, "show cli level\n"));
        });
        let answer = io::read_to_string(clients.pop().unwrap()).unwrap();
        assert_eq!(answer, "operator\n\n", "behind {stall:.9?}");
    }
}

#[test]
fn silent_clients_of_a_statistics_socket_take_64_descriptors_and_hold_up_nothing_else() {
    let socket = "[[stats.socket]]\naddress = 'unix:stats.sock'\ntimeout = '10m'\n";
    let proxy = Proxy::start(&(Origin::start().config("", "") + socket));
    // The socket is being watched once it has answered.
    io::read_to_string(tell_statistics(&proxy, "show version\n")).unwrap();
    let (client, at_rest) = (Client::of(&proxy).served(), proxy.descriptors());
    let silent: Vec<_> = (0..200).map(|_| tell_statistics(&proxy, "")).collect();
    let operator = tell_statistics(&proxy, "show cli level\n");
    let _client = client.served();
    assert_eq!(proxy.metric("stillwell_pool_leases_total", &[]), 2);
    wait_until("64 to be accepted, and no more", || proxy.descriptors() == at_rest + 64);
    drop(silent);
    assert_eq!(io::read_to_string(operator).unwrap(), "operator\n\n");
    wait_until("descriptors to be back at rest", || proxy.descriptors() <= at_rest);
}

fn tell_statistics(proxy: &Proxy, text: &str) -> UnixStream {
    let mut socket = UnixStream::connect(proxy.directory().join("stats.sock")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(text.as_bytes()).unwrap();
    socket
}
