use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use super::{Site, on_both, who};
use crate::support::certificates::LOCALHOST;
use crate::support::wire::{Puppet, Wire};
use crate::support::{Peer, Proxy, free_port, wait_until};

#[test]
fn an_only_server_is_dialled_again_until_it_is_back() {
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let text = format!(
        "listen app\n bind 127.0.0.1:0\n retries 100\n timeout connect 100ms\n server a {address}"
    );
    let proxy = Proxy::builder("").foreign("haproxy.cfg", text).start();
    let mut client = Wire::connect(proxy.address("app"));
    client.send("hi");
    proxy.wait_for_log("cannot connect");
    Wire::new(TcpListener::bind(address).unwrap().accept().unwrap().0).expect("hi");
}

#[test]
fn a_server_that_answers_no_dial_is_left_for_another_though_the_queue_is_impatient() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&silent, 0).unwrap();
    let (full, mut fillers) = (silent.local_addr().unwrap(), Vec::new());
    wait_until("the backlog is full", || {
        let filler = TcpStream::connect_timeout(&full, Duration::from_millis(200));
        filler.map(|it| fillers.push(it)).is_err()
    });
    on_both(|start| {
        let address = start(&format!(
            "listen app\n bind ADDRESS\n mode http\n balance first\n option redispatch 1\n \
             timeout connect 500ms\n timeout queue 50ms\n server a {full}\n server b {}",
            Site::new('b').address
        ));
        assert_eq!(who(address, "/"), Some('b'));
    });
}

#[test]
fn clients_pass_an_abstract_socket_and_leave_from_the_source_address() {
    on_both(|start| {
        let (server, name) = (Puppet::new(), format!("stillwell-{}", free_port()));
        let address = start(&format!(
            "listen inner\n bind abns@{name} accept-proxy\n source 127.0.0.9\n server a {}\n\
             listen outer\n bind ADDRESS\n server inner abns@{name} send-proxy-v2",
            server.address
        ));
        let mut client = Wire::connect(address);
        client.send("hi");
        let mut served = server.accept();
        assert_eq!(served.0.get_ref().peer_addr().unwrap().ip().to_string(), "127.0.0.9");
        served.expect("hi");
    });
}

#[test]
fn a_transparent_listener_starts_without_its_address() {
    let text = "listen app\n bind 192.0.2.77:0 transparent";
    let proxy = Proxy::builder("").foreign("haproxy.cfg", text).start();
    assert_eq!(proxy.address("app").ip().to_string(), "192.0.2.77");
}

#[test]
fn the_narrower_of_two_addresses_gets_its_clients() {
    on_both(|start| {
        let ([a, b], port) = (['a', 'b'].map(|name| Site::new(name).address), free_port());
        start(&format!(
            "listen wide\n bind *:{port}\n server a {a}\n\
             listen narrow\n bind 127.0.0.2:{port}\n bind ADDRESS\n server b {b}"
        ));
        let answers = [1, 2].map(|host| who(([127, 0, 0, host], port).into(), "/"));
        assert_eq!(answers, [Some('a'), Some('b')]);
    });
}

#[test]
fn each_server_of_a_backend_is_reached_and_checked_in_its_own_way() {
    let [a, b, c] = ['a', 'b', 'c'].map(|name| Site::new(name).address);
    let behind = |options: &str, site| {
        Peer::haproxy(&format!("listen a\n bind ADDRESS {options}\n server a {site}"))
    };
    let secure = behind(&format!("ssl crt {}", LOCALHOST.bundle(&[])), b);
    let told = behind("accept-proxy", c);
    on_both(|start| {
        let address = start(&format!(
            "listen app\n bind ADDRESS\n mode http\n option httpchk\n default-server check inter 20s\n \
             server a {a}\n server b {} ssl verify none\n server c {} send-proxy",
            secure.address, told.address
        ));
        let mut seen = std::collections::BTreeSet::new();
        wait_until("all three have answered", || {
            seen.insert(who(address, "/").unwrap());
            seen.len() == 3
        });
    });
}
