//! Who gets into the console.

use super::{OPERATORS, console};
use crate::rig::{Rig, SERVER, TRUST, config};
use crate::support::{Postgres, Proxy, finish, psql};
use crate::wire::*;

const IN: &str = "R0 ZI";

fn start(proxy: &Proxy, user: &str) -> Wire {
    Wire::start(proxy.address("main"), &[("user", user), ("database", "pgbouncer")])
}

fn with_password(proxy: &Proxy, user: &str, password: &str) -> String {
    let mut wire = start(proxy, user);
    assert_eq!(wire.until('R'), "R3");
    wire.send(&[&message(b'p', format!("{password}\0"))]).ready()
}

#[test]
fn without_its_users_there_is_no_console_and_a_database_of_that_name_is_reached() {
    SERVER.sql("create database pgbouncer");
    let rig = Rig::single();
    assert_eq!(console(&rig.proxy, "app").value("select current_database()"), "pgbouncer");
}

#[test]
fn a_password_is_proved_before_a_user_is_told_whether_it_is_listed() {
    let listener = format!("auth = 'scram-sha-256'\nusers_file = 'users'\n{OPERATORS}");
    let users = "\"boss\" \"secret\"\n\"clerk\" \"secret\"\n";
    let proxy =
        Proxy::builder(&config(&[SERVER.address()], &listener, "")).file("users", users).start();
    let login = |user, password| {
        let mut command = psql(proxy.address("main"), user, "pgbouncer");
        finish(command.env("PGPASSWORD", password).args(["-c", "show version"]))
    };
    assert!(login("boss", "secret").success().contains("Stillwell"));
    assert!(login("boss", "guess").failure().contains("password authentication failed"));
    assert!(login("clerk", "guess").failure().contains("password authentication failed"));
    assert!(login("clerk", "secret").failure().contains("may not use the console"));
}

#[test]
fn a_server_checks_an_admins_password_and_its_last_word_holds_while_it_is_down() {
    let mut server = Postgres::builder().hba("host all boss 127.0.0.1/32 scram-sha-256").start();
    server.sql("create role boss login password 'old'");
    let listener = format!("auth_cache_ttl = '1ms'\nusers_file = 'users'\n{OPERATORS}");
    let proxy = Proxy::builder(&config(&[server.address()], &listener, ""));
    let proxy = proxy.file("users", "\"watcher\" \"own\"\n").start();
    assert_eq!(with_password(&proxy, "boss", "old"), IN);
    server.sql("alter role boss password 'new'");
    assert_eq!(with_password(&proxy, "boss", "new"), IN);
    assert_eq!(with_password(&proxy, "boss", "old"), "FATAL:28P01 closed");
    server.stop();
    assert_eq!(with_password(&proxy, "boss", "new"), IN);
    assert_eq!(with_password(&proxy, "boss", "old"), "FATAL:57P03 closed");
    assert_eq!(with_password(&proxy, "watcher", "own"), IN);
    assert_eq!(with_password(&proxy, "watcher", "guess"), "FATAL:28P01 closed");
}

#[test]
fn under_trust_an_admin_from_another_host_may_only_look() {
    let listener = format!("{TRUST}\n{OPERATORS}accept_proxy = ['127.0.0.1']");
    let proxy = Proxy::start(&config(&[SERVER.address()], &listener, ""));
    for (source, expected) in [("127.0.0.1", "C ZI"), ("192.0.2.7", "ERROR:42501 ZI")] {
        let mut wire = Wire::open(proxy.address("main"));
        let header = format!("PROXY TCP4 {source} 127.0.0.1 1111 5432\r\n");
        let hello = startup(3 << 16, &[("user", "boss"), ("database", "pgbouncer")]);
        assert_eq!(wire.send(&[header.as_bytes(), &hello]).ready(), IN);
        assert_eq!((&*wire.sql("show help"), &*wire.sql("resume")), ("C ZI", expected));
    }
}

#[test]
fn operators_get_in_at_max_clients_but_only_so_many() {
    let rig = Rig::new(&format!("{OPERATORS}max_clients = 1\nwhen_full = 'refuse'"), "");
    let _client = rig.connect();
    assert_eq!(start(&rig.proxy, "clerk").ready(), "FATAL:53300 closed");
    let mut admins: Vec<_> = (0..32).map(|_| console(&rig.proxy, "boss")).collect();
    assert_eq!(start(&rig.proxy, "boss").ready(), "FATAL:53300 closed");
    assert_eq!(admins[0].send(&[TERMINATE]).ready(), "closed");
    console(&rig.proxy, "boss");
}
