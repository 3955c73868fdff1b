use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread;

use super::{Site, ask, on_both, who};
use crate::support::wire::Wire;
use crate::support::{Peer, Postgres, free_port, wait_for, wait_until};

/// Soon noticed, but not failed by a busy machine.
const BRISK: &str = "timeout check 20s\ndefault-server inter 200ms rise 1 fall 2";

fn wait_for_only(address: SocketAddr, name: char) {
    wait_until("one server to get all", || (0..4).all(|_| who(address, "/") == Some(name)));
}

/// A connection that `name` has answered.
fn session(address: SocketAddr, name: char) -> Wire {
    wait_for("a session", || {
        let mut wire = Wire::connect(address);
        ask(&mut wire, "/")?.1.starts_with(name).then_some(wire)
    })
}

#[test]
fn patronis_checks_follow_the_primary_and_end_its_sessions() {
    on_both(|start| {
        let [a, b, of_a, of_b] = ['a', 'b', '-', '-'].map(Site::new);
        of_b.answer(503);
        let address = start(&format!(
            "listen primary\n bind ADDRESS\n option httpchk\n http-check expect status 200\n{BRISK} \
             on-marked-down shutdown-sessions\n server a {} maxconn 100 check port {}\n \
             server b {} maxconn 100 check port {}",
            a.address,
            of_a.address.port(),
            b.address,
            of_b.address.port()
        ));
        wait_for_only(address, 'a');
        let mut old = session(address, 'a');
        of_a.answer(503);
        of_b.answer(200);
        wait_for_only(address, 'b');
        wait_until("the old primary's session to end", || ask(&mut old, "/").is_none());
        assert_eq!(of_a.heads()[0], "options / http/1.0||");
    });
}

#[test]
fn a_returning_server_ends_the_backups_sessions() {
    on_both(|start| {
        let [a, b, status] = ['a', 'b', '-'].map(Site::new);
        status.answer(500);
        let address = start(&format!(
            "listen app\n bind ADDRESS\n option httpchk\n{BRISK}\n server b {} backup\n \
             server a {} check addr 127.0.0.1 port {} on-marked-up shutdown-backup-sessions",
            b.address,
            a.address,
            status.address.port()
        ));
        let mut old = session(address, 'b');
        status.answer(200);
        wait_for_only(address, 'a');
        wait_until("the backup's session to end", || ask(&mut old, "/").is_none());
    });
}

#[test]
fn a_rejected_body_takes_a_server_out() {
    on_both(|start| {
        let [a, b] = ['a', 'b'].map(|name| Site::new(name).address);
        let address = start(&format!(
            "listen app\n bind ADDRESS\n mode http\n option httpchk GET /\n http-check expect ! rstring ^a\n\
             {BRISK} check\n server a {a}\n server b {b} inter 300ms"
        ));
        wait_for_only(address, 'b');
    });
}

/// Sends `greeting` to each client, and `reply` after whatever that sends. Gives its port.
fn parrot(greeting: &'static [u8], reply: &'static [u8]) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().map_while(Result::ok) {
            thread::spawn(move || {
                let _ = stream.write_all(greeting);
                while let Ok(1..) = stream.read(&mut [0; 512]) {
                    let _ = stream.write_all(reply);
                }
            });
        }
    });
    port
}

#[test]
fn each_protocols_check_tells_a_good_server_from_a_bad_one() {
    const GREETING: &[u8] = b"\x0a\0\0\0\x0a8.0\0\x01\x02\x03\x04\0";
    let (postgres, certificate) = (Postgres::start(), &crate::support::certificates::LOCALHOST);
    let secure =
        Peer::haproxy(&format!("frontend a\n bind ADDRESS ssl crt {}", certificate.bundle(&[])));
    let redis = "option tcp-check\ntcp-check send PING\\r\\n\ntcp-check expect string +PONG\n\
                 tcp-check send-binary 0a\ntcp-check expect rstring ^[+]PONG";
    let cases = [
        (
            "option pgsql-check user postgres",
            postgres.port(),
            parrot(b"", b"E\0\0\0\x0cSFATAL\0\0"),
        ),
        ("option redis-check", parrot(b"", b"+PONG\r\n"), parrot(b"", b"-LOADING\r\n")),
        (redis, parrot(b"", b"+PONG\r\n"), parrot(b"", b"-LOADING\r\n")),
        (
            "option mysql-check user probe",
            parrot(GREETING, b"\x07\0\0\x02\0\0\0\x02\0\0\0"),
            parrot(GREETING, b"\x07\0\0\x02\xff\x15\x04#280"),
        ),
        ("option smtpchk", parrot(b"220 hi\r\n", b"250 ok\r\n"), parrot(b"554 no\r\n", b"")),
        (
            "option ldap-check",
            parrot(b"", b"0\x0c\x02\x01\x01a\x07\x0a\x01\0\x04\0\x04\0"),
            parrot(b"", b"0\x0c\x02\x01\x01a\x07\x0a\x01\x31\x04\0\x04\0"),
        ),
        ("option ssl-hello-chk", secure.address.port(), parrot(b"", b"HTTP/1.1 400 X\r\n\r\n")),
    ];
    let [a, b] = ['a', 'b'].map(|name| Site::new(name).address);
    on_both(|start| {
        let addresses = cases.map(|_| SocketAddr::from(([127, 0, 0, 1], free_port())));
        let mut text = String::new();
        for ((lines, good, bad), address) in cases.iter().zip(addresses) {
            text += &format!(
                "listen {address}\n bind {address}\n{lines}\n default-server check inter 500ms rise 1\n \
                 server a {a} port {bad}\n server b {b} port {good}\n"
            );
        }
        start(&(text + "frontend last\n bind ADDRESS"));
        for ((lines, ..), address) in cases.iter().zip(addresses) {
            wait_until(lines, || (0..4).all(|_| who(address, "/") == Some('b')));
        }
    });
}
