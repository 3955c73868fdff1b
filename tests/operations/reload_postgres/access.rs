//! A reload gives no client what a login would be refused.

use super::log_in as log_in_trusted;
use crate::rig::{SERVER, TRUST, config, log_in, role};
use crate::support::{Postgres, Proxy, wait_until};
use crate::wire::{Wire, message, startup};

const CLOSED: &str = "FATAL:57P01 closed";
const AS_APP: &str = "[postgres.database.postgres]\nuser = 'app'";

fn file(listener: &str, rest: &str) -> String {
    config(&[SERVER.address()], listener, rest)
}

#[track_caller]
fn admitted(proxy: &Proxy, user: &str) -> Wire {
    let (client, seen) = log_in(proxy, user, "secret");
    assert_eq!(seen, "R0 ZI", "{:?}", client.error);
    client
}

#[test]
fn a_name_that_was_never_proved_does_not_become_a_role() {
    let user = role("scram", "secret");
    let proxy = Proxy::start(&file(TRUST, AS_APP));
    let mut pretender = log_in_trusted(&proxy, &user, "postgres");
    proxy.reload(&file("", AS_APP));
    assert_eq!(pretender.value("select current_user"), "app");
    let mut owner = admitted(&proxy, &user);

    proxy.reload(&file("", ""));
    assert_eq!(owner.value("select current_user"), user);
    assert_eq!(pretender.sql("select current_user"), CLOSED);
}

#[test]
fn a_user_who_was_removed_or_ruled_out_is_not_given_a_forced_user() {
    let users = [(); 3].map(|()| role("scram", "secret"));
    let [kept, removed, rejected] = &users;
    let entries = |users: &[&String]| -> String {
        users.iter().map(|user| format!("\"{user}\" \"secret\"\n")).collect()
    };
    let listener = |n| format!("auth = 'hba'\nhba_file = 'hba{n}'\nusers_file = 'users{n}'");
    let proxy = Proxy::builder(&file(&listener(1), ""))
        .file("users1", entries(&[kept, removed, rejected]))
        .file("users2", entries(&[kept, rejected]))
        .file("hba1", "host all all all password")
        .file("hba2", format!("host all {rejected} all reject\nhost all all all password"))
        .start();
    let [mut kept, mut removed, mut rejected] = users.each_ref().map(|it| admitted(&proxy, it));
    proxy.reload(&file(&listener(2), AS_APP));
    assert_eq!(kept.value("select current_user"), "app");
    assert_eq!(removed.sql("select current_user"), CLOSED);
    assert_eq!(rejected.sql("select current_user"), CLOSED);
}

#[test]
fn a_client_follows_to_another_backend_only_if_its_password_holds_there() {
    let hba = "host all app 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256";
    let other = Postgres::builder().hba(hba).start();
    other.sql("create role app login superuser");
    for (listener, lookup) in [("", ""), ("auth = 'password'", "auth_user = 'app'")] {
        let [same, namesake] = [(); 2].map(|()| role("scram", "secret"));
        other.sql(&format!("create role {same} login password 'secret'"));
        other.sql(&format!("create role {namesake} login password 'theirs'"));
        let with = |backend| {
            let rest = format!(
                "{lookup}\n[postgres.backend.other]\nservers = ['{}']\n{lookup}\n\
                 [postgres.database.postgres]\nbackend = '{backend}'",
                other.address()
            );
            file(listener, &rest)
        };
        let proxy = Proxy::start(&with("db"));
        let [mut follower, mut stranger] = [&same, &namesake].map(|user| admitted(&proxy, user));
        proxy.reload(&with("other"));
        assert_eq!(follower.value("select inet_server_port()"), other.port().to_string());
        let (mut owner, _) = log_in(&proxy, &namesake, "theirs");
        assert_eq!(owner.value("select current_user"), namesake);
        assert_eq!(stranger.sql("select current_user"), CLOSED, "{listener}");
    }
}

#[test]
fn the_console_goes_by_the_latest_rules_and_promotes_nobody_who_is_logged_in() {
    let proxy = Proxy::start(&file(&format!("{TRUST}\nstats_users = 'boss'"), ""));
    let mut early = Wire::open(proxy.address("main"));
    let mut watcher = log_in_trusted(&proxy, "boss", "pgbouncer");
    wait_until("both to be accepted", || proxy.rows("clients").len() == 2);
    proxy.reload(&file("auth = 'password'\nadmin_users = 'boss'", "auth_user = 'app'"));
    assert_eq!(watcher.sql("resume"), "ERROR:42501 ZI");

    early.send(&[&startup(3 << 16, &[("user", "boss"), ("database", "pgbouncer")])]);
    assert_eq!(early.until('R'), "R3");
    assert_eq!(early.send(&[&message(b'p', "guess\0")]).ready(), "FATAL:28P01 closed");
}
