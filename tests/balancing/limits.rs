//! Limits on servers and backends, and the queue behind them.

use std::thread;

use crate::support::farm::{Farm, HELD, answer, get};
use crate::support::wait_until;
use crate::support::wire::GET;

#[test]
fn waiters_go_in_order_to_whichever_server_has_room_first() {
    for key in ["max_requests_per_server", "max_connections_per_server"] {
        let farm = Farm::start(4, &["", "", ""], &format!("{key} = 1"));
        let _held = [(); 3].map(|()| farm.hold(HELD));
        let mut waiters = [0, 1, 2, 3].map(|number| farm.queue(&get(&format!("/{number}"), "")));
        farm.servers[1].release(1);
        assert_eq!(waiters.each_mut().map(answer), ["b"; 4]);
        let heads = farm.servers[1].log(|log| log.heads.clone());
        assert_eq!(heads[1..].iter().map(|head| &head[5..6]).collect::<String>(), "0123");
    }
}

#[test]
fn limits_are_exact_under_a_crowd_on_many_workers() {
    let servers = ["max_requests = 2", "max_connections = 3", ""];
    let farm = Farm::start(4, &servers, "max_requests_per_server = 4");
    thread::scope(|scope| {
        (0..24).for_each(|_| _ = scope.spawn(|| farm.ask(HELD, 10)));
        farm.proxy.wait_for_metric("stillwell_server_in_flight", &[], 9);
        wait_until("every server to be full", || farm.held() == [2, 3, 4]);
        farm.servers.iter().for_each(|server| server.release(240));
    });
    let most: Vec<_> = farm.servers.iter().map(|it| it.log(|log| log.most_held)).collect();
    assert_eq!((most, farm.requests().iter().sum()), (vec![2, 3, 4], 240));
    assert_eq!(farm.servers[1].log(|log| log.connections), 3);
}

#[test]
fn a_backends_limit_holds_although_its_servers_have_room() {
    let farm = Farm::start(4, &["", "", ""], "max_requests = 2\nmax_requests_per_server = 5");
    let _held = [(); 2].map(|()| farm.hold(HELD));
    let mut waiter = farm.queue(GET);
    let waits =
        farm.proxy.metric("stillwell_pool_waits_total", &[("reason", "backend_lease_limit")]);
    assert_eq!((waits, farm.requests().iter().sum()), (1, 2));
    farm.servers.iter().for_each(|server| server.release(1));
    assert_eq!(answer(&mut waiter).len(), 1);
}

#[test]
fn a_full_server_does_not_spill_to_a_backup_and_the_wait_has_a_deadline() {
    let farm = Farm::start(2, &["max_requests = 1", "backup = true"], "queue_timeout = \"1s\"");
    let mut held = farm.hold(HELD);
    assert!(farm.client().send(GET).expect_failure(503).contains("free in time"));
    farm.servers[0].release(1);
    assert_eq!([answer(&mut held), farm.ask(GET, 1)], ["a", "a"]);
}

#[test]
fn a_client_that_leaves_gives_up_its_seat_or_its_place() {
    let farm = Farm::start(2, &["max_requests = 1"], "");
    let held = farm.hold(HELD);
    farm.queue(GET).reset();
    farm.proxy.wait_for_metric("stillwell_pool_waiters", &[], 0);
    held.reset();
    assert_eq!((farm.ask(GET, 1), farm.requests()), ("a".into(), vec![2]));
}
