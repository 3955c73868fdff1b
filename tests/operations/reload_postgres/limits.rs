//! Limits that are raised, lowered and introduced.

use super::Shop;
use crate::wire::Wire;

/// Each allows that many connections.
fn limits(count: u32) -> [String; 6] {
    [
        format!("pool_size = {count}"),
        format!("max_connections = {count}"),
        format!("max_connections_per_server = {count}"),
        format!("[postgres.database.DATABASE]\npool_size = {count}"),
        format!("[postgres.database.DATABASE]\nmax_connections = {count}"),
        format!("[postgres.user.app]\nmax_connections = {count}"),
    ]
}

#[test]
fn a_raised_limit_serves_the_first_waiter_and_no_other() {
    for (low, high) in limits(1).into_iter().zip(limits(2)) {
        let shop = Shop::start(&low);
        let _holder = shop.hold();
        let (mut first, mut second) = (shop.queue("begin; select", 1), shop.queue("select 2", 2));
        shop.change("", &high);
        assert_eq!(first.ready(), "C T [] C ZT", "{high}");
        shop.wait_for_metric("stillwell_pool_waiters", &[], 1);
        assert_eq!(first.sql("commit"), "C ZI");
        assert_eq!(second.ready(), "T [2] C ZI");
        shop.wait_for_connections(2);
    }
}

#[test]
fn a_new_limit_counts_what_is_open_and_cuts_no_transaction() {
    for limit in limits(1) {
        let shop = Shop::start("");
        let [mut idle, mut first, mut second] = [(); 3].map(|()| shop.hold());
        assert_eq!(idle.sql("commit"), "C ZI");
        shop.change("", &limit);
        shop.wait_for_connections(2);
        let mut waiter = shop.queue("select 1", 1);
        assert_eq!(first.sql("commit"), "C ZI");
        shop.wait_for_connections(1);
        assert_eq!(shop.metric("stillwell_pool_waiters", &[]), 1, "{limit}");
        assert_eq!(second.sql("commit"), "C ZI");
        assert_eq!(waiter.ready(), "T [1] C ZI");
    }
}

#[test]
fn a_new_limit_on_clients_counts_those_that_are_there() {
    for table in ["database.DATABASE", "user.app"] {
        let shop = Shop::start("");
        let mut clients = [shop.connect(), shop.connect()];
        shop.change("", &format!("[postgres.{table}]\nmax_clients = 1"));
        let parameters = [("user", "app"), ("database", &shop.database)];
        let seen = Wire::start(shop.address("main"), &parameters).ready();
        assert!(seen.ends_with("FATAL:53300 closed"), "{seen}");
        clients.iter_mut().for_each(|client| assert_eq!(client.value("select 1"), "1"));
    }
}

#[test]
fn a_warm_minimum_and_an_idle_timeout_reach_a_pool_that_is_there() {
    let shop = Shop::start("");
    assert_eq!(shop.connect().value("select 1"), "1");
    shop.change("", "min_pool_size = 3");
    shop.wait_for_connections(3);
    shop.change("", "idle_timeout = '100ms'");
    shop.wait_for_connections(0);
}

#[test]
fn a_shorter_lifetime_reaches_connections_that_are_open() {
    let shop = Shop::start("");
    assert_eq!(shop.connect().value("select 1"), "1");
    shop.change("", "max_lifetime = '1s'");
    shop.wait_for_connections(0);
}
