//! Clients that prove who they are.

use crate::rig::*;
use crate::support::certificates::{AUTHORITY, Identity, LOCALHOST};
use crate::support::{Peer, Proxy, finish};
use crate::termination::resumes;

/// `bundle` is the file of the client's certificate and key.
fn is_served(proxy: &Proxy, bundle: Option<String>) -> bool {
    let mut curl = curl_to("localhost", proxy.address("front"));
    finish(curl.args(bundle.iter().flat_map(|file| ["--cert", file]))).stdout == "ok"
}

#[test]
fn with_a_ca_file_a_certificate_is_required_unless_it_is_optional() {
    let (own, foreign) = (AUTHORITY.issue_to_client("alice"), Identity::self_signed("alice"));
    for (keys, serves_anybody) in [("", false), ("client_certificate = 'optional'", true)] {
        let proxy = https(&(AUTHORITY.as_ca() + keys));
        assert!(is_served(&proxy, Some(own.bundle(&[]))));
        assert!(!is_served(&proxy, Some(foreign.bundle(&[]))));
        assert_eq!(is_served(&proxy, None), serves_anybody);
        handshakes(&proxy, "bad_certificate", 1);
        handshakes(&proxy, "no_certificate", (!serves_anybody).into());
    }
}

#[test]
fn a_revoked_certificate_or_authority_is_refused() {
    let middle = |name| AUTHORITY.issue(name, "basicConstraints=critical,CA:true");
    let (sound, revoked, unlisted) = (middle("sound"), middle("revoked"), middle("unlisted"));
    let (alice, bob) = (AUTHORITY.issue_to_client("alice"), AUTHORITY.issue_to_client("bob"));
    let old = Identity::version_1("old", Some(&AUTHORITY));
    let lists = [AUTHORITY.revoke(&[&bob, &old, &revoked]), sound.revoke(&[]), revoked.revoke(&[])];
    let lists = lists.map(|file| std::fs::read_to_string(file).unwrap()).concat();
    let listener = format!(
        "[http.listener.front.tls]\n{}{}crl_file = 'lists'",
        LOCALHOST.keys(),
        AUTHORITY.as_ca()
    );
    let proxy = Proxy::builder(&config("http", &[saying_ok()], &listener, ""));
    let proxy = proxy.file("lists", lists).start();
    let under = |authority: &Identity| authority.issue_to_client("carol").bundle(&[authority]);
    for bundle in [alice.bundle(&[]), under(&sound)] {
        assert!(is_served(&proxy, Some(bundle)));
    }
    for bundle in [bob.bundle(&[]), old.bundle(&[]), under(&revoked), under(&unlisted)] {
        assert!(!is_served(&proxy, Some(bundle)));
    }
    handshakes(&proxy, "bad_certificate", 4);
    proxy.wait_for_log("the certificate has been revoked");
}

#[test]
fn a_session_from_an_open_listener_does_not_open_a_guarded_one() {
    let proxy = https(&format!(
        "[http.listener.guarded]\naddress = '127.0.0.1:0'\nbackend = 'back'\n\
         [http.listener.guarded.tls]\n{}{}",
        LOCALHOST.keys(),
        AUTHORITY.as_ca()
    ));
    for version in ["-tls1_2", "-tls1_3"] {
        assert!(!resumes(&proxy, ["front", "guarded"], &[version]));
    }
    handshakes(&proxy, "no_certificate", 2);
}

#[test]
fn a_resumed_client_keeps_its_subject() {
    let server = Peer::nginx("server { listen ADDRESS; return 200 '[$http_x_subject]'; }");
    let listener = format!(
        "rule = [{{ set_request_headers.X-Subject = '{{client_subject}}' }}]\n\
         [http.listener.front.tls]\n{}{}",
        LOCALHOST.keys(),
        AUTHORITY.as_ca()
    );
    let proxy = http(server.address, &listener, "");
    let own = AUTHORITY.issue_to_client("alice").bundle(&[]);
    let session = proxy.directory().join("session").display().to_string();
    for version in ["-tls1_2", "-tls1_3"] {
        for arguments in
            [&[version, "-cert", &own, "-sess_out", &session][..], &[version, "-sess_in", &session]]
        {
            let report = s_client(proxy.address("front"), arguments, LAST_GET).success();
            assert!(report.contains("[CN=alice]"), "{report}");
        }
    }
    handshakes(&proxy, "resumed", 2);
}

#[test]
fn an_authority_in_the_ca_file_falls_with_one_above_it() {
    const IS_AUTHORITY: &str = "basicConstraints=critical,CA:true";
    let revoked = AUTHORITY.issue("revoked", IS_AUTHORITY);
    let below = revoked.issue("below", IS_AUTHORITY);
    let joined = |files: &[&String]| -> String {
        files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect()
    };
    let listener = format!(
        "[http.listener.front.tls]\n{}ca_file = 'cas'\ncrl_file = 'lists'",
        LOCALHOST.keys()
    );
    let proxy = Proxy::builder(&config("http", &[saying_ok()], &listener, ""))
        .file("cas", joined(&[&below.certificate, &revoked.certificate, &AUTHORITY.certificate]))
        .file("lists", joined(&[&AUTHORITY.revoke(&[&revoked]), &below.revoke(&[])]))
        .start();
    assert!(is_served(&proxy, Some(AUTHORITY.issue_to_client("alice").bundle(&[]))));
    assert!(!is_served(&proxy, Some(below.issue_to_client("bob").bundle(&[]))));
}

/// `openssl req -x509 -CA` makes such a one by default.
#[test]
fn a_certificate_that_calls_itself_an_authority_is_taken_from_a_trusted_one() {
    const IS_AUTHORITY: &str = "basicConstraints=critical,CA:true";
    let own = AUTHORITY.issue("localhost", IS_AUTHORITY);
    let inner = format!("[http.listener.front.tls]\n{}{}", own.keys(), AUTHORITY.as_ca());
    let inner = http(saying_ok(), &inner, "");
    let outer = format!(
        "[http.backend.back.tls]\nserver_name = 'localhost'\n{}{}",
        own.keys(),
        AUTHORITY.as_ca()
    );
    assert_eq!(get(&http(inner.address("front"), "", &outer)), "ok");

    let impostor = Identity::self_signed("root").issue("alice", IS_AUTHORITY);
    let for_servers = AUTHORITY.issue("alice", "extendedKeyUsage=serverAuth");
    let proxy = https(&AUTHORITY.as_ca());
    for identity in [impostor, for_servers] {
        assert!(!is_served(&proxy, Some(identity.bundle(&[]))));
    }
}

#[test]
fn a_revocation_list_that_is_past_its_next_update_is_warned_of() {
    let with = |list| https(&format!("{}crl_file = '{list}'", AUTHORITY.as_ca()));
    with(AUTHORITY.stale_list()).wait_for_log("a revocation list is past its next update");
    assert!(!with(AUTHORITY.revoke(&[])).log().contains("next update"));
}
