//! Diagnoses of full pools and budgets.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::rig::*;
use crate::support::postgres_wire::Wire;
use crate::support::{Proxy, wait_until};

/// Runs `sql` on `clients` connections, over and over, for as long as `watch` takes.
fn under_load(proxy: &Proxy, clients: usize, sql: &str, watch: impl FnOnce()) {
    let wires = (0..clients).map(|_| log_in(proxy, "app", "shop")).collect();
    repeating(wires, |wire| assert!(wire.sql(sql).ends_with("C ZI")), watch);
}

fn repeating(wires: Vec<Wire>, step: impl Fn(&mut Wire) + Copy + Send, watch: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(is_over);
        for mut wire in wires {
            scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    step(&mut wire);
                }
            });
        }
        watch();
    });
}

#[test]
fn clients_idle_in_a_transaction_are_named_and_the_diagnosis_is_logged_once_at_each_end() {
    let proxy = Proxy::start(&pooled("pool_size = 2"));
    let waiter = log_in(&proxy, "app", "shop");
    let mut holders = [after(&proxy, "begin"), after(&proxy, "begin")];
    let mut waiter = ask(waiter, "select 1");
    let from = format!("from {};", peer(&holders[0]));
    let words =
        ["2 of 2 connections of app@shop", "idle in a transaction", &from, "pool_size is 2"];
    diagnosis(&proxy, "idle_in_transaction", &words);
    has(&proxy.ctl(&["explain"]).success(), "help: have the application end its transactions");
    assert_eq!(proxy.metric("stillwell_diagnoses", &[("kind", "idle_in_transaction")]), 1);

    holders[0].sql("commit");
    waiter.ready();
    has(&proxy.wait_for_log("diagnosis ended"), "idle_in_transaction");
    assert_eq!(proxy.log().matches("diagnosis began").count(), 1);
    assert_eq!(proxy.ctl(&["explain"]).success(), "nothing limits the service now");
}

#[test]
fn pinned_clients_and_long_queries_are_blamed_at_a_databases_and_a_users_limit() {
    let limits = "[postgres.database.shop]\nmax_connections = 1\n[postgres.user.postgres]\nmax_connections = 1";
    let proxy = Proxy::start(&pooled(limits));
    let waiters = [log_in(&proxy, "app", "shop"), log_in(&proxy, "postgres", "postgres")];
    let pinned = after(&proxy, "create temporary table kept ()");
    let mut slow = log_in(&proxy, "postgres", "postgres");
    slow.sql("begin");
    let slow = ask(slow, "select pg_sleep(120)");
    let _waiters = waiters.map(|waiter| ask(waiter, "select 1"));
    let limit = "max_connections is 1";
    diagnosis(&proxy, "pinned_clients", &["of database shop", &peer(&pinned), limit]);
    diagnosis(&proxy, "long_queries", &["of user postgres", &peer(&slow), limit]);
}

#[test]
fn many_short_queries_are_plain_load() {
    let proxy = Proxy::start(&pooled("pool_size = 1"));
    under_load(&proxy, 30, "select pg_sleep(0.02)", || {
        diagnosis(
            &proxy,
            "load",
            &["app@shop", "gets more work", "pool_size is 1", "clients wait"],
        );
    });
}

#[test]
fn a_few_idle_transactions_are_named_beside_the_load() {
    let proxy = Proxy::start(&pooled("pool_size = 3"));
    let idler = after(&proxy, "begin");
    under_load(&proxy, 60, "select pg_sleep(0.02)", || {
        let words = ["1 of 3 connections is idle in a transaction", &peer(&idler)];
        has(diagnosis(&proxy, "load", &words)["advice"].as_str().unwrap(), "ctl kill");
    });
}

#[test]
fn a_queue_timeout_that_keeps_waits_short_does_not_hide_the_limit() {
    let proxy = Proxy::start(&pooled("pool_size = 1\nqueue_timeout = '100ms'"));
    let waiters = [(); 4].map(|()| log_in(&proxy, "app", "shop"));
    let _holder = after(&proxy, "begin");
    let wait = |wire: &mut Wire| _ = wire.sql("select 1");
    repeating(waiters.into(), wait, || {
        diagnosis(&proxy, "idle_in_transaction", &["pool_size is 1", "failed at queue_timeout"]);
    });
}

#[test]
fn transactions_that_are_short_but_mostly_idle_are_not_taken_for_load() {
    let proxy = Proxy::start(&pooled("pool_size = 2"));
    let dawdle = |wire: &mut Wire| {
        wire.sql("begin");
        thread::sleep(Duration::from_millis(150));
        wire.sql("commit");
    };
    repeating((0..10).map(|_| log_in(&proxy, "app", "shop")).collect(), dawdle, || {
        diagnosis(&proxy, "idle_in_transaction", &["pool_size is 2"]);
    });
}

#[test]
fn the_one_server_that_has_all_of_a_backends_limit_is_named() {
    let keys = "balance = 'first'\nmax_requests = 2\nqueue_timeout = '2m'";
    let proxy = Proxy::start(&web("app", &[origin("a"), origin("b")], "", keys));
    let _requests = [(); 3].map(|()| begin(proxy.address("app"), "/hang"));
    diagnosis(&proxy, "long_queries", &["2 of 2 requests of backend app", "at server a,"]);
}

#[test]
fn a_busy_pool_with_short_waits_gets_no_diagnosis() {
    let proxy = Proxy::start(&pooled("pool_size = 4"));
    let uptime = || api(&proxy, "status")["uptime"].as_f64().unwrap();
    under_load(&proxy, 6, "select pg_sleep(0.005)", || {
        let began = uptime();
        wait_until("several looks", || uptime() > began + 3.5);
    });
    assert!(proxy.metric("stillwell_pool_waits_total", &[("reason", "pool_connection_limit")]) > 0);
    assert!(!proxy.log().contains("diagnosis"));
}

#[test]
fn each_limit_of_an_http_backend_is_named_with_its_value() {
    let keys = [
        "max_connections",
        "max_connections_per_server",
        "max_requests",
        "max_requests_per_server",
    ];
    let server = origin("a");
    let backends =
        keys.map(|key| web(key, &[server], "", &format!("{key} = 2\nqueue_timeout = '2m'")));
    let proxy = Proxy::start(&backends.concat());
    let _requests = keys.map(|key| [(); 3].map(|()| begin(proxy.address(key), "/hang")));
    for key in keys {
        let words =
            ["2 of 2", &format!("backend {key} are"), &format!("; {key} is 2, and 1 client")];
        diagnosis(&proxy, "long_queries", &words);
    }
}

#[test]
fn a_server_that_is_slow_to_connect_shows_as_that_or_as_the_dial_limit() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (server, patient) =
        (silent.local_addr().unwrap(), "tls = { mode = 'require' }\nconnect_timeout = '2m'");
    let limited = web("limited", &[server], "", &format!("{patient}\nmax_dials = 1"));
    let proxy = Proxy::start(&(limited + &web("slow", &[server], "", patient)));
    let _requests = ["limited", "limited", "slow"].map(|name| begin(proxy.address(name), "/"));
    diagnosis(&proxy, "dial_limit", &["backend limited", "max_dials is 1"]);
    diagnosis(&proxy, "slow_connect", &["server a of backend slow"]);
}
