//! Limits and timeouts.

use super::{Pooler, SERVER, ini};
use crate::support::postgres_wire::query;
use crate::support::{wait_for, wait_until};

fn connections(pooler: &Pooler) -> String {
    SERVER.sql(&format!(
        "select count(*) from pg_stat_activity where datname = '{}' and usename = 'app'",
        pooler.database
    ))
}

#[test]
fn a_client_beyond_max_client_conn_is_refused_but_not_an_admin() {
    ini("shop = SERVER dbname=DB", "max_client_conn = 2").on_both(|pooler| {
        let _clients = [(); 2].map(|()| pooler.client("app", "shop"));
        assert!(pooler.try_client("app", "shop").is_none());
        pooler.client("boss", "pgbouncer");
    });
}

#[test]
fn a_database_and_a_user_have_no_more_connections_than_all_are_allowed() {
    let databases = "one = SERVER dbname=DB\n* = SERVER";
    ini(databases, "max_db_connections = 1").on_both(|pooler| {
        let _holders = ["one", &pooler.database].map(|database| pooler.holder("app", database));
        pooler.waiter("app", &pooler.database);
    });
    ini(databases, "max_user_connections = 1").on_both(|pooler| {
        let _holders = ["app", "other"].map(|user| pooler.holder(user, "one"));
        pooler.waiter("app", "one");
    });
}

#[test]
fn the_reserve_serves_those_who_have_waited_and_then_goes() {
    let settings = "pool_mode = transaction\ndefault_pool_size = 1\nreserve_pool_size = 2\n\
                    reserve_pool_timeout = 0.1\nserver_idle_timeout = 0.3";
    ini("shop = SERVER dbname=DB", settings).on_both(|pooler| {
        let mut holders = [(); 3].map(|()| pooler.holder("app", "shop"));
        let mut last = pooler.waiter("app", "shop");
        wait_until("three connections", || connections(pooler) == "3");
        holders.iter_mut().for_each(|holder| _ = holder.sql("commit"));
        assert_eq!(last.ready(), "T [1] C ZI");
        wait_until("the connections to time out", || connections(pooler) == "0");
    });
}

#[test]
fn the_reserve_is_untouched_until_its_timeout_and_a_user_may_wait_less_than_others() {
    let settings = "default_pool_size = 1\nreserve_pool_size = 2\nreserve_pool_timeout = 600\n\
                    query_wait_timeout = 0\n[users]\napp = query_wait_timeout=0.5";
    let pooler = ini("shop = SERVER dbname=DB", settings).own();
    let _holder = wait_for("a connection in time", || {
        let mut client = pooler.try_client("app", "shop")?;
        (client.sql("begin") == "C ZT").then_some(client)
    });
    assert_eq!(pooler.client("app", "shop").sql("select 1"), "ERROR:53300 ZI");
}

#[test]
fn with_a_lifetime_of_zero_a_connection_is_used_once() {
    ini("shop = SERVER dbname=DB", "pool_mode = transaction\nserver_lifetime = 0").on_both(
        |pooler| {
            let mut client = pooler.client("app", "shop");
            let mut process = || client.value("select pg_backend_pid(), pg_sleep(0.002)");
            assert_ne!(process(), process());
        },
    );
}

#[test]
fn a_users_timeouts_take_the_place_of_the_files() {
    let settings = "[users]\napp = idle_transaction_timeout=0.05\nother = client_idle_timeout=0.05";
    let pooler = ini("shop = SERVER dbname=DB", settings).own();
    let mut bystander = pooler.client("app", "shop");
    assert_eq!(pooler.holder("app", "shop").ready(), "FATAL:25P03 closed");
    assert_eq!(pooler.client("other", "shop").ready(), "FATAL:57P05 closed");
    assert_eq!(bystander.value("select 1"), "1");
}

#[test]
fn a_transaction_that_keeps_busy_ends_at_its_timeout_and_short_ones_do_not_add_up() {
    let pooler = ini("shop = SERVER dbname=DB", "transaction_timeout = 1.5").own();
    let (mut long, mut short) = (pooler.holder("app", "shop"), pooler.client("app", "shop"));
    assert_eq!(short.value("select 1"), "1");
    wait_until("the timeout", || {
        assert_eq!(short.value("select 1"), "1");
        long.send(&[&query("select 1")]).ready().contains("FATAL:25P04")
    });
    assert_eq!(short.sql("select pg_sleep(600)"), "FATAL:25P04 closed");
}

#[test]
fn server_fast_close_ends_a_session_once_its_transaction_has() {
    ini("shop = SERVER dbname=DB", "server_fast_close = 1").on_both(|pooler| {
        let (mut busy, mut idle) = (pooler.holder("app", "shop"), pooler.client("app", "shop"));
        assert_eq!(idle.value("select 1"), "1");
        assert_eq!(pooler.client("boss", "pgbouncer").sql("reconnect"), "C ZI");
        assert!(idle.ready().ends_with("closed"));
        assert_eq!(busy.sql("commit"), "C ZI");
        assert!(busy.ready().ends_with("closed"));
    });
}

/// The same server under two names, which makes two backends.
fn two_hosts() -> String {
    let directory = SERVER.socket().parent().unwrap().display().to_string();
    format!("one = SERVER dbname=DB\ntwo = host={directory} port={} dbname=DB", SERVER.port())
}

#[test]
fn max_user_connections_counts_over_all_hosts() {
    let settings = "pool_mode = transaction\nmax_user_connections = 2\nserver_idle_timeout = 0.1";
    ini(&two_hosts(), settings).on_both(|pooler| {
        // While it stays, a login to its pool needs no server.
        let mut first = pooler.client("app", "two");
        assert_eq!(first.value("select 1"), "1");
        let mut holders = [(); 2].map(|()| pooler.holder("app", "one"));
        let mut waiter = pooler.waiter("app", "two");
        wait_until("two connections", || connections(pooler) == "2");
        holders[0].sql("commit");
        assert_eq!(waiter.ready(), "T [1] C ZI");
    });
}

#[test]
fn busy_hosts_take_turns_at_a_users_connections_and_never_have_more() {
    let pooler = ini(&two_hosts(), "pool_mode = transaction\nmax_user_connections = 3").own();
    let working = "select count(*) from pg_stat_activity, pg_sleep(0.002) \
                   where datname = current_database() and state = 'active'";
    let clients = ["one", "two"].repeat(4).into_iter().map(|name| pooler.client("app", name));
    std::thread::scope(|scope| {
        for mut client in clients.collect::<Vec<_>>() {
            scope.spawn(move || {
                (0..30).for_each(|_| assert!(client.value(working).parse::<u32>().unwrap() <= 3));
            });
        }
    });
}
