//! Crowds of connections that need no login: cancel requests, and handshakes that never end.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;

use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore};

use crate::rig::{SERVER, log_in, postgres_config};
use crate::support::certificates::LOCALHOST;
use crate::support::origin::Origin;
use crate::support::postgres_wire::{SSL_REQUEST, Wire, packet, query};
use crate::support::{PATIENCE, Proxy, curl, finish, psql, wait_until};

const CANCEL_REQUEST: [u8; 4] = 80_877_102u32.to_be_bytes();
const CANCELS: &str = "stillwell_postgres_cancels_total";

#[test]
fn a_flood_of_cancels_takes_no_seat_and_only_one_of_them_is_at_the_server() {
    let (relay, held_cancels) = relay_that_holds_cancels();
    let backend = "connect_timeout = '2m'\ntls.mode = 'disable'";
    let config = postgres_config("max_clients = 2\nwhen_full = 'refuse'", backend);
    let proxy = Proxy::start(&config.replace(&SERVER.address().to_string(), &relay.to_string()));
    let mut client = log_in(&proxy, "greedy");
    client.send(&[&query("select pg_sleep(600), 'flood me'")]);
    let sleeping = "select count(*) from pg_stat_activity \
                    where wait_event = 'PgSleep' and query like '%flood me%'";
    wait_until("the query to run", || SERVER.sql(sleeping) == "1");
    let at_rest = proxy.descriptors();

    let cancel = |key: &[u8]| {
        let mut wire = Wire::open(proxy.address("main"));
        wire.send(&[&packet(&[&CANCEL_REQUEST, key].concat())]);
        wire
    };
    let mut crowd = vec![cancel(&client.key)];
    let (held, request) = held_cancels.recv_timeout(PATIENCE).unwrap();
    crowd.extend((0..100).flat_map(|_| [cancel(&client.key), cancel(&[0; 8])]));
    // One waits behind the one that is at the server.
    proxy.wait_for_metric(CANCELS, &[("outcome", "duplicate")], 99);
    proxy.wait_for_metric(CANCELS, &[("outcome", "unknown_key")], 100);
    assert_eq!(log_in(&proxy, "modest").value("select 1"), "1");
    assert!(held_cancels.try_recv().is_err());

    drop(held_cancels);
    assert_eq!(Wire::open(SERVER.address()).send(&[&request]).ready(), "closed");
    drop(held);
    assert_eq!(client.ready(), "T ERROR:57014 ZI");
    // The crowd has closed nothing. The one more is the modest user's server connection.
    wait_until("descriptors to be back at rest", || proxy.descriptors() <= at_rest + 1);
    crowd.iter_mut().for_each(|wire| assert_eq!(wire.ready(), "closed"));
}

/// Leads to [`SERVER`], but gives each cancel request to the test, with its connection.
fn relay_that_holds_cancels() -> (SocketAddr, mpsc::Receiver<(Wire, Vec<u8>)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (hold, held)) = (listener.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let mut wire = Wire::over(near.try_clone().unwrap());
            let first = packet(&wire.receive_packet());
            if first[4..].starts_with(&CANCEL_REQUEST) {
                let _ = hold.send((wire, first));
                continue;
            }
            let mut far = TcpStream::connect(SERVER.address()).unwrap();
            far.write_all(&first).unwrap();
            for ends in [[&near, &far], [&far, &near]] {
                let [mut from, mut to] = ends.map(|end| end.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (address, held)
}

#[test]
fn unfinished_handshakes_hold_up_no_other_and_go_with_their_clients() {
    let proxy = with_tls("10m");
    let is_served = || {
        let url = format!("https://{}/", proxy.address("web"));
        let status = finish(curl().args(["--insecure", "--write-out", "%{http_code}", &url]));
        assert_eq!(status.stdout, "200", "{}", status.stderr);
        let mut command = psql(proxy.address("main"), "modest", "postgres");
        let row = finish(command.env("PGSSLMODE", "require").args(["-c", "select 1"]));
        assert_eq!(row.stdout, "1\n", "{}", row.stderr);
    };
    // Each backend keeps one server connection.
    let at_rest = proxy.descriptors() + 2;
    let crowd = begin_handshakes(&proxy);
    wait_until("all to be accepted", || proxy.descriptors() + 2 >= at_rest + crowd.len());
    is_served();
    drop(crowd);
    wait_until("descriptors to be back at rest", || proxy.descriptors() <= at_rest);
}

#[test]
fn unfinished_handshakes_are_closed_at_their_timeout() {
    let proxy = with_tls("200ms");
    let (at_rest, crowd) = (proxy.descriptors(), begin_handshakes(&proxy));
    for mut socket in &crowd {
        let ending = io::copy(&mut socket, &mut io::sink()).map_err(|error| error.kind());
        assert!(matches!(ending, Ok(_) | Err(io::ErrorKind::ConnectionReset)), "{ending:?}");
    }
    wait_until("descriptors to be back at rest", || proxy.descriptors() <= at_rest);
}

/// Has `main` for PostgreSQL and `web` for HTTP, whose handshakes may take `timeout`.
fn with_tls(timeout: &str) -> Proxy {
    let keys = LOCALHOST.keys();
    Proxy::start(&format!(
        "{}[postgres.listener.main.tls]\n{keys}{}\
         [http.listener.web.tls]\n{keys}handshake_timeout = '{timeout}'\n",
        postgres_config(&format!("login_timeout = '{timeout}'"), ""),
        Origin::start().config("", ""),
    ))
}

/// On both listeners, clients that stop after a byte of their hello, after half, and after all of it.
fn begin_handshakes(proxy: &Proxy) -> Vec<TcpStream> {
    let config = ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth();
    let (name, mut hello) = ("localhost".try_into().unwrap(), Vec::new());
    ClientConnection::new(Arc::new(config), name).unwrap().write_tls(&mut hello).unwrap();
    let [web, main] = ["web", "main"].map(|listener| proxy.address(listener));
    let mut crowd = Vec::new();
    for length in [1, hello.len() / 2, hello.len()].repeat(20) {
        let (http, mut postgres) = (Wire::open(web), Wire::open(main));
        // Its answer is one byte. There is none if a short timeout has struck first.
        let _ = io::BufRead::fill_buf(&mut postgres.send(&[&packet(&SSL_REQUEST)]).socket);
        for mut socket in [http, postgres].map(|wire| wire.socket.into_inner()) {
            let _ = socket.write_all(&hello[..length]);
            crowd.push(socket);
        }
    }
    crowd
}
