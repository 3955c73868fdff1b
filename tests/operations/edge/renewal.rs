//! Reloads that change a listener, as its clients see them.

use std::fs::File;

use super::{HELLO, Stage, begin_stream, body_of, config};
use crate::support::certificates::{AUTHORITY, Identity, LOCALHOST, openssl};
use crate::support::frames::{Frames, GOAWAY};
use crate::support::wire::{GET, OK, Wire};

fn status(client: &mut Wire, request: &str) -> u16 {
    client.send(request).message().unwrap().0[9..12].parse().unwrap()
}

#[test]
fn kept_clients_of_both_versions_follow_new_rules_from_their_next_request() {
    let stage = Stage::new("http", "");
    let (mut client, mut server) = stage.in_flight();
    let mut multiplexing = Frames::as_client(stage.client());
    begin_stream(&mut multiplexing, 1);
    let mut other_server = stage.server.accept();
    other_server.message().unwrap();

    stage.reload("rule = [{ respond.body = 'hello', when.source = '127.0.0.0/8' }]");
    begin_stream(&mut multiplexing, 3);
    assert_eq!(body_of(&mut multiplexing, 3), "hello");
    other_server.send(OK);
    assert_eq!(body_of(&mut multiplexing, 1), "ok");
    server.send(OK);
    assert_eq!(client.expect(OK).ask(GET), "hello");
}

#[test]
fn a_change_of_a_backends_rules_alone_reaches_a_kept_client() {
    let stage = Stage::with_backend("http", "", HELLO);
    let mut client = stage.client();
    assert_eq!(client.ask(GET), "hello");
    stage.proxy.reload(&config("http", stage.server.address, "", &HELLO.replace("hello", "bye")));
    assert_eq!(client.ask(GET), "bye");
}

#[test]
fn a_shorter_idle_timeout_holds_for_a_client_that_is_idle_already() {
    let stage = Stage::new("http", HELLO);
    let mut client = stage.client();
    client.ask(GET);
    stage.reload(&format!("idle_timeout = '50ms'\n{HELLO}"));
    client.expect_close();
}

#[test]
fn an_http2_client_is_sent_away_when_the_settings_of_its_handshake_change() {
    let stage = Stage::new("http", HELLO);
    let mut client = Frames::as_client(stage.client());
    begin_stream(&mut client, 1);
    body_of(&mut client, 1);
    stage.reload(&format!("max_streams = 7\n{HELLO}"));
    assert_eq!(client.expect(&[GOAWAY]).reason(), h2::Reason::NO_ERROR);
}

#[test]
fn a_rate_limit_keeps_its_count_until_it_is_changed_itself() {
    let rules = |before: &str, requests: u32| {
        let limit = format!("rate_limit = {{ requests = {requests}, per = '1h' }}");
        format!("rule = [{before}{{ {limit}, respond.body = 'hello' }}]")
    };
    let stage = Stage::new("http", &rules("", 1));
    let mut client = stage.client();
    assert_eq!(status(&mut client, GET), 200);
    stage.reload(&rules("{ when.path = '/x', deny = 403 }, ", 1));
    assert_eq!(status(&mut client, GET), 429);
    stage.reload(&rules("", 2));
    assert_eq!(status(&mut client, GET), 200);
}

#[test]
fn a_password_that_was_verified_stops_working_when_its_hash_changes() {
    const LOGIN: &str = "GET / HTTP/1.1|Host: a|Authorization: Basic YTpvbmU=||";
    let rules = |password: &str| {
        let hash = openssl().args(["passwd", "-5", "-salt", "salt", password]).output().unwrap();
        let hash = String::from_utf8(hash.stdout).unwrap();
        let users = format!("[{{ name = 'a', password_hash = '{}' }}]", hash.trim());
        format!("rule = [{{ basic_auth.users = {users}, respond.body = 'hello' }}]")
    };
    let stage = Stage::new("http", &rules("one"));
    let mut client = stage.client();
    assert_eq!(status(&mut client, LOGIN), 200);
    stage.reload(&format!("idle_timeout = '1m'\n{}", rules("one")));
    assert_eq!(status(&mut client, LOGIN), 200);
    stage.reload(&rules("two"));
    assert_eq!(status(&mut client, LOGIN), 401);
}

#[test]
fn tls_sessions_outlast_other_changes_and_a_new_certificate_is_shown() {
    let keys = |more: &str, identity: &Identity| {
        format!("{HELLO}\n{more}\n[http.listener.front.tls]\n{}", identity.keys())
    };
    let stage = Stage::new("http", &keys("", &LOCALHOST));
    let [request, session] = ["request", "session"].map(|name| stage.proxy.directory().join(name));
    std::fs::write(&request, "GET / HTTP/1.0\r\n\r\n").unwrap();
    let connect = |option: &str| {
        let mut client = openssl();
        client.args(["s_client", "-ign_eof", "-connect", &stage.address.to_string(), option]);
        let output = client.arg(&session).stdin(File::open(&request).unwrap()).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    assert!(connect("-sess_out").contains("hello"));
    stage.reload(&keys("idle_timeout = '1m'", &LOCALHOST));
    assert!(connect("-sess_in").contains("Reused, "));
    stage.reload(&keys("", &AUTHORITY.issue("renewed", "subjectAltName=DNS:localhost")));
    let report = connect("-sess_in");
    assert!(report.contains("New, ") && report.contains("renewed"), "{report}");
}

#[test]
fn a_plain_client_is_sent_away_when_its_listener_turns_to_tls() {
    let stage = Stage::new("http", HELLO);
    let mut client = stage.client();
    client.ask(GET);
    stage.reload(&format!("{HELLO}\n[http.listener.front.tls]\n{}", LOCALHOST.keys()));
    client.expect_close();
}

#[test]
fn a_tcp_relay_goes_on_while_new_clients_meet_new_rules() {
    let limit = "{ rate_limit = { connections = 1, per = '1h' } }";
    let stage = Stage::new("tcp", &format!("rule = [{limit}]"));
    let (mut client, mut server) = stage.in_flight();
    stage.reload(&format!("rule = [{limit}, {{ deny = true }}]"));
    stage.client().expect_close();
    stage.proxy.wait_for_metric(
        "stillwell_tcp_rule_outcomes_total",
        &[("outcome", "rate_limited")],
        1,
    );
    stage.reload("rule = [{ deny = true }]");
    stage.client().expect_close();
    stage.proxy.wait_for_metric("stillwell_tcp_rule_outcomes_total", &[("outcome", "denied")], 1);
    server.send(OK);
    client.expect(OK);
}
