//! Passwords that Stillwell checks itself, and what it then shows the server.

use crate::rig::{SERVER, TRUST, config, errors, log_in, role};
use crate::support::{Finished, Proxy, finish, psql};
use crate::wire::*;

/// SASLprep changes it.
const PASSWORD: &str = "pass\u{2168}";

fn proxy(auth: &str, entries: &[(&str, &str)], backend: &str) -> Proxy {
    let lines: String =
        entries.iter().map(|(user, secret)| format!("\"{user}\" \"{secret}\"\n")).collect();
    let listener = format!("auth = '{auth}'\nusers_file = 'users.txt'");
    Proxy::builder(&config(&[SERVER.address()], &listener, backend))
        .file("users.txt", lines)
        .start()
}

fn stored(user: &str) -> String {
    SERVER.sql(&format!("select rolpassword from pg_authid where rolname = '{user}'"))
}

fn whoami(proxy: &Proxy, user: &str, password: &str) -> Finished {
    let mut command = psql(proxy.address("main"), user, "postgres");
    finish(command.env("PGPASSWORD", password).args(["-c", "select current_user"]))
}

#[test]
fn each_method_works_with_each_entry_and_server_that_it_can() {
    let [scram, md5, clear] = ["scram", "md5", "password"].map(|method| role(method, PASSWORD));
    let [verified, hashed] = ["scram", "md5"].map(|method| role(method, PASSWORD));
    let (verifier, hash) = (stored(&verified), stored(&hashed));
    let entries: [(&str, &str); 5] = [
        (&scram, PASSWORD),
        (&md5, PASSWORD),
        (&clear, PASSWORD),
        (&verified, &verifier),
        (&hashed, &hash),
    ];
    for auth in ["scram-sha-256", "md5", "password"] {
        let proxy = proxy(auth, &entries, "");
        for (user, _) in entries {
            let right = whoami(&proxy, user, PASSWORD);
            if auth == "scram-sha-256" && user == hashed {
                assert!(right.failure().contains("password authentication failed"));
            } else {
                assert_eq!(right.success(), user);
            }
            assert!(
                whoami(&proxy, user, "wrong").failure().contains("password authentication failed")
            );
        }
        assert!(![PASSWORD, &verifier, &hash].iter().any(|secret| proxy.log().contains(secret)));
    }
}

#[test]
fn a_password_is_normalized_just_where_the_server_does_that() {
    // Unassigned in Unicode 3.2 and deprecated, but not once normalized; Hebrew only once normalized;
    // and right to left to its end only until then.
    let passwords = ["pass\u{1f21a}", "pa\u{341}ss", "pass\u{2135}", "\u{5d0}\u{fb1d}"];
    let users = passwords.map(|password| role("scram", password));
    let entries: Vec<_> = users.iter().map(String::as_str).zip(passwords).collect();
    let proxy = proxy("scram-sha-256", &entries, "");
    for (user, password) in entries {
        assert_eq!(whoami(&proxy, user, password).success(), user);
    }
}

#[test]
fn an_unknown_user_looks_like_a_wrong_password() {
    let known = role("scram", "secret");
    for (auth, secret, first) in [
        ("scram-sha-256", "secret", "R10"),
        ("md5", "secret", "R5"),
        ("md5", &stored(&known), "R10"),
        ("password", "secret", "R3"),
    ] {
        let proxy = proxy(auth, &[(&known, secret)], "");
        let [wrong, unknown] = [&known, "app"].map(|user| {
            assert_eq!(Wire::start(proxy.address("main"), &[("user", user)]).until('R'), first);
            whoami(&proxy, user, "wrong").failure().replace(user, "USER")
        });
        assert_eq!(wrong, unknown);
        assert_eq!(errors(&proxy, "wrong_password"), 2);
    }
}

#[test]
fn neither_a_stored_secret_nor_an_empty_password_is_a_password() {
    let (verified, hashed) = (role("scram", "secret"), role("md5", "secret"));
    let (verifier, hash) = (stored(&verified), stored(&hashed));
    let entries: [(&str, &str); 3] = [(&verified, &verifier), (&hashed, &hash), ("app", "")];
    let proxy = proxy("password", &entries, "");
    for (user, secret) in entries {
        assert_eq!(log_in(&proxy, user, secret).1, "FATAL:28P01 closed");
    }
}

#[test]
fn nothing_else_stands_in_for_the_answer_to_a_challenge() {
    let proxy = proxy("scram-sha-256", &[("app", "secret")], "");
    for answer in [query("select 1"), message(b'p', "secret\0"), b"p\x7f\xff\xff\xff".to_vec()] {
        let mut client = Wire::start(proxy.address("main"), &[("user", "app")]);
        assert_eq!(client.send(&[&answer]).ready(), "R10 FATAL:08P01 closed");
    }
}

#[test]
fn a_trusted_client_uses_its_entry_and_else_the_backends_password() {
    let (listed, unlisted) = (role("scram", "own"), role("scram", "shared"));
    let proxy = proxy("trust", &[(&listed, "own")], "password = 'shared'");
    for user in [listed, unlisted] {
        assert_eq!(whoami(&proxy, &user, "").success(), user);
    }
}

#[test]
fn an_outdated_entry_on_another_listener_does_not_displace_a_password_that_the_server_accepted() {
    let user = role("scram", "new");
    let other = "[postgres.listener.other]\naddress = '127.0.0.1:0'\nbackend = 'db'\n\
                 auth = 'md5'\nusers_file = 'users.txt'";
    let proxy = Proxy::builder(&config(&[SERVER.address()], other, ""))
        .file("users.txt", format!(r#""{user}" "old""#))
        .start();
    // Neither login opens a pooled connection, so the query has to.
    let mut verified = log_in(&proxy, &user, "new").0;
    let mut outdated = psql(proxy.address("other"), &user, "postgres");
    finish(outdated.env("PGPASSWORD", "old").args(["-c", r"\q"])).success();
    assert_eq!(verified.value("select current_user"), user);
}

#[test]
fn with_no_credential_for_the_server_the_error_says_so() {
    let proxy = Proxy::start(&config(&[SERVER.address()], TRUST, ""));
    for method in ["scram", "md5", "password"] {
        assert!(
            whoami(&proxy, &role(method, "secret"), "").failure().contains("Stillwell has none")
        );
    }
    assert_eq!(errors(&proxy, "no_credential"), 3);
}

#[test]
fn a_scram_client_without_an_initial_response_is_asked_for_it() {
    let listener = "auth = 'scram-sha-256'\nusers_file = 'users'";
    let config = config(&[SERVER.address()], listener, "");
    let proxy = Proxy::builder(&config).file("users", r#""app" "secret""#).start();
    let mut client = Wire::start(proxy.address("main"), &[("user", "app")]);
    assert_eq!(client.until('R'), "R10");
    let mut challenge = |bytes: &[u8]| client.send(&[&message(b'p', bytes)]).receive().unwrap().1;
    assert_eq!(challenge(b"SCRAM-SHA-256\0\xff\xff\xff\xff"), b"\0\0\0\x0b");
    assert!(challenge(b"n,,n=,r=own").starts_with(b"\0\0\0\x0br=own"));
}
