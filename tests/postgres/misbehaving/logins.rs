//! Up to the first ReadyForQuery, and in a lookup.

use super::*;
use crate::transport::peers::authentication;

const UNAVAILABLE: &str = "FATAL:57P03 closed";

/// A replication client's login is made at once, whatever has become of earlier ones.
fn begin(play: &Play) -> (Wire, Wire) {
    let parameters = [("user", "app"), ("replication", "true")];
    (Wire::start(play.proxy.address("main"), &parameters), play.stage.accept_in_clear().0)
}

#[test]
fn a_welcome_that_is_cut_at_any_byte_lets_nobody_in() {
    let (play, answer) = (Play::new(TRUST, ""), welcome(&[1; 8]));
    for cut in 0..answer.len() {
        let (mut client, mut server) = begin(&play);
        server.send(&[&answer[..cut]]);
        drop(server);
        assert_eq!(client.ready(), UNAVAILABLE, "at {cut}");
    }
}

#[test]
fn a_welcome_out_of_order_lets_nobody_in() {
    let play = Play::new(TRUST, "password = 'secret'");
    let (accepted, asked) = (&authentication(0, "")[..], &authentication(3, "")[..]);
    let reports: Vec<_> = (0..1000).flat_map(|name| message(b'S', format!("{name}\0\0"))).collect();
    let cases: [(&[&[u8]], &str); 10] = [
        (&[READY], BROKEN),
        (&[asked, asked], BROKEN),
        (&[accepted, asked], BROKEN),
        (&[&authentication(5, "x")], BROKEN),
        (&[&authentication(10, "SCRAM-SHA-256\0\0"), accepted, READY], BROKEN),
        (&[accepted, &message(b'Z', "T")], BROKEN),
        (&[accepted, &message(b'Z', "")], BROKEN),
        (&[accepted, b"S\x7f\xff\xff\xff"], BROKEN),
        (&[accepted, &reports, READY], BROKEN),
        (&[accepted, READY, READY], UNAVAILABLE),
    ];
    for (index, (answer, expected)) in cases.into_iter().enumerate() {
        let (mut client, mut server) = begin(&play);
        server.send(answer);
        assert_eq!(client.ready(), expected, "case {index}");
        assert_dropped(server);
    }
}

#[test]
fn notices_and_reports_may_come_at_any_moment() {
    let play = Play::new(TRUST, "");
    let (mut client, mut server) = begin(&play);
    let report = message(b'S', "a\0b\0");
    server.send(&[NOTICE, &authentication(0, ""), NOTICE, READY, &report, NOTICE]);
    assert_eq!((&*client.ready(), &*client.parameters["a"]), (IN, "b"));
}

#[test]
fn the_version_may_be_lowered_after_authentication_too() {
    let play = Play::new(TRUST, "");
    for (minor, expected) in [(0, IN), (9, BROKEN)] {
        let (mut client, mut server) = begin(&play);
        let offer = message(b'v', [0, 3, 0, minor, 0, 0, 0, 0]);
        server.send(&[&authentication(0, ""), &offer, READY]);
        assert_eq!(client.ready(), expected);
    }
}

#[test]
fn an_iteration_count_out_of_bounds_is_refused_before_any_work() {
    let play = Play::new(TRUST, "password = 'secret'");
    for count in ["0", "-1", "1000001", "2147483647", "99999999999999999999"] {
        let (mut client, mut server) = begin(&play);
        let hello = server.send(&[&authentication(10, "SCRAM-SHA-256\0\0")]).receive().unwrap().1;
        let nonce = String::from_utf8_lossy(&hello).rsplit_once("r=").unwrap().1.to_owned();
        server.send(&[&authentication(11, &format!("r={nonce}+,s=AAAA,i={count}"))]);
        assert_eq!(client.ready(), BROKEN);
        assert!(client.error[&'M'].contains("iteration count"), "{:?}", client.error);
    }
}

#[test]
fn a_demand_for_oauth_is_named_in_the_error() {
    let play = Play::new(TRUST, "password = 'secret'");
    let (mut client, mut server) = begin(&play);
    assert_eq!(server.send(&[&authentication(10, "OAUTHBEARER\0\0")]).ready(), "closed");
    assert_eq!(client.ready(), "FATAL:28000 closed");
    assert!(client.error[&'M'].contains("OAUTHBEARER"), "{:?}", client.error);
}

#[test]
fn neither_silence_nor_endless_notices_at_any_step_outlast_connect_timeout() {
    let backend = "password = 'secret'\nconnect_timeout = '100ms'\ntls.mode = 'disable'";
    let steps = [
        Vec::new(),
        authentication(3, ""),
        authentication(10, "SCRAM-SHA-256\0\0"),
        authentication(0, ""),
        [&welcome(&[1; 8]), &NOTICE[..3]].concat(),
    ];
    let noises = steps.iter().map(|step| (&step[..], false)).chain([(&steps[3][..], true)]);
    for (step, has_notices) in noises {
        let play = Play::new(TRUST, backend);
        let mut client = play.start();
        // On a busy machine, the proxy may have given up before it has sent anything.
        let mut server = play.stage.accept_unread();
        let _ = server.socket.get_mut().write_all(step);
        match has_notices {
            true => flood(server, NOTICE).join().unwrap(),
            false => assert_dropped(server),
        }
        assert_eq!(client.ready(), UNAVAILABLE);
    }
}

/// The second statement tells whether the password has expired.
#[test]
fn half_an_answer_to_a_lookup_lets_nobody_in() {
    let play = Play::new("auth = 'password'", "auth_user = 'seeker'");
    let mut client = play.start();
    let mut server = play.admit();
    while server.receive().unwrap().0 != b'S' {}
    server.send(&[&message(b'D', b"\0\x02\0\0\0\x03app\0\0\0\x06secret"), DONE, READY]);
    assert_eq!(client.ready(), UNAVAILABLE);
    assert_dropped(server);
}
