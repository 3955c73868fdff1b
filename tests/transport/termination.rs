//! Ending clients' TLS.

use crate::rig::*;
use crate::support::certificates::{AUTHORITY, Identity, LOCALHOST, openssl};
use crate::support::wire::{GET, Puppet, Wire};
use crate::support::{Proxy, finish, program};

#[test]
fn alpn_offers_http2_unless_the_listener_declines_it() {
    let version = |proxy: &Proxy, wish: &str| {
        let mut curl = curl_to("localhost", proxy.address("front"));
        finish(curl.args([wish, "-w", " %{http_version}"])).success()
    };
    let proxy = https("");
    assert_eq!(version(&proxy, "--http2"), "ok 2");
    for wish in ["--http1.1", "--http1.0", "--no-alpn"] {
        assert!(version(&proxy, wish).starts_with("ok 1"), "{wish}");
    }
    let listener = format!("http2 = false\n[http.listener.front.tls]\n{}", LOCALHOST.keys());
    assert_eq!(version(&http(saying_ok(), &listener, ""), "--http2"), "ok 1.1");
}

fn for_names(name: &str, hosts: &str) -> Identity {
    AUTHORITY.issue(name, &format!("subjectAltName={hosts}"))
}

/// The common name of the certificate that a client is shown.
fn shown(proxy: &Proxy, arguments: &[&str]) -> String {
    let report = s_client(proxy.address("front"), arguments, LAST_GET).stdout;
    let subject = report.lines().find(|line| line.starts_with("subject=")).unwrap_or("=none");
    subject.rsplit('=').next().unwrap().trim().to_owned()
}

#[test]
fn a_certificate_is_chosen_by_exact_name_then_by_wildcard_then_as_the_first() {
    let wildcard = for_names("wildcard", "DNS:*.example.test");
    let exact = for_names("exact", "DNS:other.test,DNS:WWW.example.test");
    let by_common_name = AUTHORITY.issue("old.test", "keyUsage=digitalSignature");
    let proxy = https(&format!(
        "certificates = ['{}', {{ certificate_file = '{}', key_file = '{}' }}, '{}']",
        wildcard.bundle(&[]),
        exact.certificate,
        exact.key,
        by_common_name.bundle(&[]),
    ));
    for (name, expected) in [
        ("www.EXAMPLE.test", "exact"),
        ("other.test", "exact"),
        ("api.example.test", "wildcard"),
        ("old.test", "old.test"),
        ("a.b.example.test", "host"),
        ("example.test", "host"),
    ] {
        assert_eq!(shown(&proxy, &["-servername", name]), expected, "{name}");
    }
    assert_eq!(shown(&proxy, &["-noservername"]), "host");
}

#[test]
fn of_two_kinds_of_key_for_one_name_a_client_gets_one_that_it_supports() {
    let rsa = AUTHORITY.issue_with_rsa("rsa", "subjectAltName=DNS:a.test").bundle(&[]);
    let ecdsa = for_names("ecdsa", "DNS:a.test").bundle(&[]);
    let listener = format!("tls.certificates = ['{rsa}', '{ecdsa}']");
    let proxy = http(saying_ok(), &listener, "");
    for name in ["a.test", "unknown.test"] {
        let with = |more: &[&str]| shown(&proxy, &[&["-servername", name], more].concat());
        assert_eq!(with(&[]), "ecdsa");
        assert_eq!(with(&["-sigalgs", "rsa_pss_rsae_sha256"]), "rsa");
        assert_eq!(with(&["-tls1_2", "-cipher", "ECDHE-RSA-AES128-GCM-SHA256"]), "rsa");
    }
}

#[test]
fn one_file_may_hold_the_certificate_its_authorities_and_its_key() {
    let middle = AUTHORITY.issue("middle", "basicConstraints=critical,CA:true");
    let bundle = middle.issue("own", "subjectAltName=DNS:a.test").bundle(&[&middle]);
    let proxy = http(saying_ok(), &format!("tls.certificate_file = '{bundle}'"), "");
    assert_eq!(finish(&mut curl_to("a.test", proxy.address("front"))).success(), "ok");
}

#[test]
fn strict_sni_refuses_other_names_and_none() {
    let proxy = https("strict_sni = true");
    assert_eq!(shown(&proxy, &["-servername", "localhost"]), "host");
    assert_eq!(shown(&proxy, &["-servername", "other.test"]), "none");
    assert_eq!(shown(&proxy, &["-noservername"]), "none");
    handshakes(&proxy, "unknown_name", 2);
}

#[test]
fn a_client_below_min_version_is_refused() {
    let proxy = https("min_version = '1.3'");
    assert_eq!(shown(&proxy, &["-tls1_3"]), "host");
    assert_eq!(shown(&proxy, &["-tls1_2"]), "none");
    handshakes(&proxy, "incompatible", 1);
}

/// Saves a session from `first`, and tells whether `second` takes it up.
pub(crate) fn resumes(proxy: &Proxy, [first, second]: [&str; 2], arguments: &[&str]) -> bool {
    let file = proxy.directory().join("session").display().to_string();
    let connect = |listener, option| {
        let arguments = [arguments, &[option, &file]].concat();
        s_client(proxy.address(listener), &arguments, LAST_GET).stdout
    };
    let _ = std::fs::remove_file(&file);
    assert!(connect(first, "-sess_out").contains("200 OK"));
    // A client that stays makes the other worker take the next.
    let _staying = Wire::connect(proxy.address(first));
    let report = connect(second, "-sess_in");
    report.contains("Reused, ") && report.contains("200 OK")
}

#[test]
fn sessions_are_resumed_in_both_versions_unless_that_is_off() {
    let (on, off) = (https(""), https("resumption = false"));
    for arguments in [&["-tls1_3"][..], &["-tls1_2"], &["-tls1_2", "-no_ticket"]] {
        assert!(resumes(&on, ["front"; 2], arguments), "{arguments:?}");
        assert!(!resumes(&off, ["front"; 2], arguments), "{arguments:?}");
    }
    handshakes(&on, "full", 3);
    handshakes(&on, "resumed", 3);
}

#[test]
fn plain_http_is_told_that_the_port_takes_https() {
    let proxy = https("");
    assert!(client(&proxy).send(GET).expect_failure(400).contains("takes only HTTPS"));
    handshakes(&proxy, "not_tls", 1);
}

#[test]
fn failed_handshakes_are_all_counted_and_few_are_logged() {
    let proxy = https("handshake_timeout = '300ms'");
    let unfinished = ["", "\x16\x03\x01"].map(|start| {
        let mut client = client(&proxy);
        client.send(start);
        client
    });
    unfinished.into_iter().for_each(|mut client| client.expect_close());
    handshakes(&proxy, "timed_out", 2);
    let proxy = https("");
    for _ in 0..30 {
        client(&proxy).send("\x16\x03\x01\x00\x04\x01\x00\x00\x00");
    }
    handshakes(&proxy, "malformed", 30);
    proxy.wait_for_log("TLS handshake failed");
    assert!(proxy.log().matches("TLS handshake failed").count() < 5, "{}", proxy.log());
}

#[test]
fn an_orderly_close_sends_close_notify() {
    let listener =
        format!("idle_timeout = '100ms'\n[http.listener.front.tls]\n{}", LOCALHOST.keys());
    let proxy = http(saying_ok(), &listener, "");
    for request in [LAST_GET, GET, "nonsense||"] {
        let report = s_client(proxy.address("front"), &["-msg"], request).stdout;
        let is_notice = |line: &str| line.starts_with("<<<") && line.contains("close_notify");
        assert!(report.lines().any(is_notice), "{report}");
    }
}

#[test]
fn a_tcp_listener_ends_tls_and_agrees_on_its_own_protocols() {
    let listener = format!("[tcp.listener.front.tls]\n{}alpn = ['mqtt', 'imap']", LOCALHOST.keys());
    let proxy = tcp(serving(|mut wire| _ = wire.expect("ping").send("pong")), &listener, "");
    let report = s_client(proxy.address("front"), &["-alpn", "imap,smtp"], "ping").success();
    assert!(report.contains("ALPN protocol: imap") && report.contains("pong"), "{report}");
    s_client(proxy.address("front"), &["-alpn", "smtp"], "ping").failure();
    handshakes(&proxy, "incompatible", 1);
}

#[test]
fn bulk_passes_through_tls_on_both_sides_of_a_relay_and_ends_in_good_order() {
    let echo = serving(|wire| _ = std::io::copy(&mut wire.socket(), &mut wire.socket()));
    let inner = tcp(echo, &format!("[tcp.listener.front.tls]\n{}", LOCALHOST.keys()), "");
    let backend = format!("[tcp.backend.back.tls]\n{}", AUTHORITY.as_ca());
    let outer = tcp(inner.address("front"), "", &backend);
    let mut client = client(&outer);
    let sent = client.flood(usize::MAX);
    let heard = std::io::copy(&mut client.half_close().0, &mut std::io::sink()).unwrap();
    assert_eq!(heard, sent as u64);
    [inner, outer].iter().for_each(|proxy| endings(proxy, "closed", 1));
}

#[test]
fn a_client_that_asks_to_renegotiate_is_told_no() {
    // It never speaks or closes, so no write can take the refusal along.
    let server = Puppet::new();
    let proxy = tcp(server.address, &format!("[tcp.listener.front.tls]\n{}", LOCALHOST.keys()), "");
    let mut shell = program("sh", "dash");
    // The command that `R` stands for is turned off by `-ign_eof`, so the input stays open instead.
    shell.args(["-c", r#"mkfifo "$0"; exec 3<>"$0"; echo R >&3; exec "$@" <&3"#]);
    shell.arg(proxy.directory().join("input")).arg(openssl().get_program());
    shell.args(["s_client", "-tls1_2", "-connect", &proxy.address("front").to_string()]);
    let complaint = finish(&mut shell).stderr;
    assert!(complaint.contains("no renegotiation"), "{complaint}");
}
