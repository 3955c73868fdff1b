//! Limits that change, and those who wait behind them.

use std::thread;
use std::time::Instant;

use super::Site;
use crate::support::farm::{HELD, Log, answer, get};
use crate::support::wait_until;
use crate::support::wire::GET;

const LIMITS: [&str; 4] =
    ["max_requests", "max_requests_per_server", "max_connections", "max_connections_per_server"];

#[test]
fn both_queues_keep_their_order() {
    for key in ["max_requests", "max_connections"] {
        let site = Site::http(&["a"], &format!("{key} = 1"));
        let _held = site.hold(HELD);
        let mut waiters = Vec::new();
        for number in 0..4 {
            waiters.push(site.queue(&get(&format!("/{number}"), "")));
            site.reload(&["a"], &format!("{key} = 1\nretries = {number}"));
            // The pool lets a waiter pass one that is only a few milliseconds older.
            let newest = Instant::now();
            wait_until("it to be older than the next", || newest.elapsed().as_millis() > 20);
        }
        assert_eq!((site.waiters(), site.requests()[0]), (4, 1));
        site.servers[0].release(1);
        waiters.iter_mut().for_each(|waiter| _ = answer(waiter));
        let heads = site.servers[0].log(|log| log.heads.clone());
        assert_eq!(heads[1..].iter().map(|head| &head[5..6]).collect::<String>(), "0123");
        assert_eq!(site.connections()[0], 1);
    }
}

#[test]
fn a_limit_is_exact_when_it_is_introduced_raised_lowered_and_lifted() {
    for key in LIMITS {
        let site = Site::http(&["a"], "");
        let server = &site.servers[0];
        let mut clients = Vec::from([(); 3].map(|()| site.hold(HELD)));
        // Gives the most that the server has had since the last call.
        let settle = |held: usize, waiting| {
            site.proxy.wait_for_metric("stillwell_pool_waiters", &[], waiting);
            wait_until("the server to be full", || site.held()[0] == held);
            server.log(|log| std::mem::replace(&mut log.most_held, held))
        };
        let finish = |count| {
            let total = |log: &mut Log| log.heads.len() - log.held;
            let before = server.log(total);
            server.release(count);
            wait_until("requests to end", || server.log(total) == before + count);
        };
        site.reload(&["a"], &format!("{key} = 3"));
        clients.extend([(); 6].map(|()| site.queue(HELD)));
        assert_eq!(settle(3, 6), 3, "{key}");
        site.reload(&["a"], &format!("{key} = 5"));
        assert_eq!(settle(5, 4), 5, "{key}");
        site.reload(&["a"], &format!("{key} = 2"));
        finish(3);
        settle(2, 4);
        finish(2);
        assert_eq!(settle(2, 2), 2, "{key}");
        if key.contains("connections") {
            site.wait_for_ended(0, 3);
            assert_eq!(site.connections()[0], 5);
        }
        site.reload(&["a"], "");
        assert_eq!(settle(4, 0), 4, "{key}");
        server.release(4);
        clients.iter_mut().for_each(|client| _ = answer(client));
    }
}

#[test]
fn one_limit_takes_over_from_another_without_a_gap() {
    let site = Site::http(&["a"], "max_requests = 2");
    let mut clients = Vec::from([(); 2].map(|()| site.hold(HELD)));
    clients.extend([(); 3].map(|()| site.queue(HELD)));
    let order = [1, 3, 0, 2, 3, 2].map(|index| LIMITS[index]);
    order.iter().for_each(|key| site.reload(&["a"], &format!("{key} = 2")));
    site.servers[0].release(5);
    clients.iter_mut().for_each(|client| _ = answer(client));
    assert_eq!((site.servers[0].log(|log| log.most_held), site.connections()[0]), (2, 2));
}

#[test]
fn a_new_limit_counts_the_tcp_connections_that_are_open() {
    for key in ["max_connections", "max_connections_per_server"] {
        let site = Site::start("tcp", &["a"], "");
        let [first, second] = [(); 2].map(|()| {
            let mut client = site.client();
            client.ask(GET);
            client
        });
        site.reload(&["a"], &format!("{key} = 1"));
        let mut waiter = site.queue(GET);
        drop(first);
        site.proxy.wait_for_metric("stillwell_server_in_flight", &[], 1);
        assert_eq!((site.waiters(), site.connections()[0]), (1, 2));
        drop(second);
        assert_eq!(answer(&mut waiter), "a");
    }
}

#[test]
fn a_new_method_knows_the_load_from_before() {
    let site = Site::http(&["a"], "");
    let _held = [(); 2].map(|()| site.hold(HELD));
    site.reload(&["a", "b"], "balance = 'least_connections'");
    let _more = [(); 2].map(|()| site.hold(HELD));
    assert_eq!(site.held(), [2, 2, 0]);
}

#[test]
fn a_limit_on_requests_holds_for_both_processes_of_an_upgrade() {
    for key in ["max_requests", "max_requests_per_server"] {
        let site = Site::http(&["a"], &format!("{key} = 3"));
        let mut clients = Vec::from([(); 2].map(|()| site.hold(HELD)));
        site.proxy.upgrade();
        thread::scope(|scope| {
            (0..6).for_each(|_| _ = scope.spawn(|| site.ask(HELD, 3)));
            wait_until("the free seat to be taken", || site.held()[0] >= 3);
            site.proxy.wait_for_metric("stillwell_pool_waiters", &[], 5);
            site.servers[0].release(20);
        });
        clients.iter_mut().for_each(|client| _ = answer(client));
        assert_eq!(site.servers[0].log(|log| log.most_held), 3);
        let _whole = [(); 3].map(|()| site.hold(HELD));
    }
}
