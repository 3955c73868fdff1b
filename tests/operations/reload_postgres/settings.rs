//! What clients that are logged in keep, and what they take up.

use super::{Shop, log_in};
use crate::rig::{SERVER, unique};
use crate::support::wait_until;
use crate::wire::{SYNC, bind, execute, parse};

#[test]
fn a_client_keeps_its_settings_statements_channels_and_pin() {
    let shop = Shop::start("");
    let (mut client, mut pinned) = (shop.connect(), shop.connect());
    assert_eq!(client.sql("set lock_timeout = 1234; listen news"), "C C ZI");
    let statement = parse("mine", "select current_setting('lock_timeout')");
    assert_eq!(client.send(&[&statement, SYNC]).ready(), "1 ZI");
    assert_eq!(pinned.sql("create temporary table own as select 7"), "C ZI");

    for backend in ["pool_size = 5", "pool_mode = 'session'", "pool_mode = 'statement'", ""] {
        shop.change("login_timeout = '50s'", backend);
        assert_eq!(client.send(&[&bind("mine"), &execute(0), SYNC]).ready(), "2 [1234ms] C ZI");
        assert_eq!(pinned.value("table own"), "7");
        assert_eq!(shop.connect().value("show lock_timeout"), "0");
        SERVER.sql_in(&shop.database, "notify news");
        assert_eq!(client.until('A'), "A", "{backend}");
    }
}

#[test]
fn a_timeout_reaches_a_client_that_is_logged_in() {
    let shop = Shop::start("");
    let (mut sleeper, mut idler) = (shop.connect(), shop.connect());
    shop.change("query_timeout = '100ms'", "");
    assert!(sleeper.sql("select pg_sleep(60)").ends_with("ERROR:57014 ZI"));
    shop.change("idle_client_timeout = '100ms'", "");
    assert_eq!(idler.ready(), "FATAL:57P05 closed");
}

#[test]
fn a_session_keeps_its_connection_when_the_mode_changes_and_new_clients_share() {
    let shop = Shop::start("pool_mode = 'session'\npool_size = 2");
    let mut old = shop.connect();
    assert_eq!(old.sql("set lock_timeout = 1234"), "C ZI");
    let process = old.process();
    shop.change("", "pool_size = 2");
    let mut new = [shop.connect(), shop.connect()];
    assert_eq!(new[0].process(), new[1].process());
    assert_eq!((old.process(), old.value("show lock_timeout")), (process, "1234ms".into()));
}

#[test]
fn a_database_that_leads_elsewhere_takes_its_clients_along_between_transactions() {
    let (shop, other) = (Shop::start("pool_size = 1"), unique("other"));
    SERVER.sql(&format!("create database {other}"));
    let (mut idle, mut holder) = (shop.connect(), shop.hold());
    let mut waiter = shop.queue("select current_database()", 1);
    shop.change("", &format!("pool_size = 1\n[postgres.database.DATABASE]\ndbname = '{other}'"));

    assert_eq!(waiter.ready(), format!("T [{other}] C ZI"));
    assert_eq!(idle.value("select current_database()"), other);
    assert_eq!(holder.value("select current_database()"), shop.database);
    assert_eq!(holder.sql("commit"), "C ZI");
    assert_eq!(holder.value("select current_database()"), other);
    shop.wait_for_connections(0);
}

#[test]
fn a_database_that_is_no_longer_allowed_sends_its_clients_away() {
    let shop = Shop::start("");
    let (mut allowed, mut refused) = (shop.connect(), log_in(&shop, "app", "postgres"));
    shop.change("other_databases = 'refuse'", "[postgres.database.DATABASE]");
    assert_eq!(refused.ready(), "FATAL:3D000 closed");
    assert_eq!(allowed.value("select 1"), "1");
}

#[test]
fn a_renamed_backend_takes_the_clients_and_the_old_one_leaves_nothing() {
    let shop = Shop::start("");
    let mut client = shop.connect();
    assert_eq!(client.sql("set lock_timeout = 1234"), "C ZI");
    let process = client.process();
    let renamed = super::text(&shop.database, "", "").replace("'db'", "'new'");
    shop.reload(&renamed.replace("backend.db", "backend.new"));
    assert_ne!(client.process(), process);
    assert_eq!(client.value("show lock_timeout"), "1234ms");
    shop.wait_for_connections(1);
    wait_until("its series to go", || !shop.metrics().text.contains("\"db\""));
}
