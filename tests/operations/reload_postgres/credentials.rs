//! Users and passwords that change.

use std::fs;

use crate::rig::{SERVER, TRUST, config, log_in, role};
use crate::support::{Proxy, wait_until};

#[test]
fn a_users_file_loads_by_itself_and_those_who_are_logged_in_stay() {
    let user = role("scram", "old");
    let entry = |password| format!("\"{user}\" \"{password}\"\n");
    let config = config(&[SERVER.address()], "auth = 'password'\nusers_file = 'users'", "");
    let proxy = Proxy::builder(&config).file("users", entry("old")).start();
    let (mut client, seen) = log_in(&proxy, &user, "old");
    assert_eq!(seen, "R0 ZI");
    let process = client.process();

    SERVER.sql(&format!("alter role {user} password 'new'"));
    fs::write(proxy.directory().join("users"), entry("new")).unwrap();
    wait_until("the new password to work", || log_in(&proxy, &user, "new").1 == "R0 ZI");
    assert_eq!(log_in(&proxy, &user, "old").1, "FATAL:28P01 closed");
    assert_eq!(client.process(), process);
    proxy.ctl(&["reconnect", "--wait"]).success();
    assert_ne!(client.process(), process);

    fs::write(proxy.directory().join("users"), "\"somebody\" \"else\"\n").unwrap();
    wait_until("the user to be gone", || log_in(&proxy, &user, "new").1 != "R0 ZI");
    assert_eq!(client.value("select 1"), "1");
}

#[test]
fn a_new_password_for_servers_is_used_for_the_next_connection() {
    for table in ["", "[postgres.database.postgres]\nuser = 'USER'"] {
        let user = role("scram", "old");
        let with = |password| {
            let backend = format!("{}\npassword = '{password}'", table.replace("USER", &user));
            config(&[SERVER.address()], TRUST, &backend)
        };
        let proxy = Proxy::start(&with("old"));
        let mut client = super::log_in(&proxy, &user, "postgres");
        let process = client.process();
        SERVER.sql(&format!("alter role {user} password 'new'"));
        proxy.reload(&with("new"));
        assert_eq!(client.process(), process, "{table}");
        proxy.ctl(&["reconnect", "--wait"]).success();
        assert_ne!(client.process(), process);
    }
}

#[test]
fn a_stricter_method_holds_for_the_next_login() {
    let user = role("scram", "secret");
    let proxy = Proxy::start(&config(&[SERVER.address()], TRUST, "password = 'secret'"));
    let mut client = super::log_in(&proxy, &user, "postgres");
    proxy.reload(&config(&[SERVER.address()], "", ""));
    assert_eq!(log_in(&proxy, &user, "guess").1, "FATAL:28P01 closed");
    assert_eq!(log_in(&proxy, &user, "secret").1, "R0 ZI");
    assert_eq!(client.value("select 1"), "1");
}
