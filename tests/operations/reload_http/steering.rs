//! What operators see of servers, and do to them.

use super::Site;
use crate::support::farm::{HELD, answer};
use crate::support::wire::GET;
use crate::support::{Process, wait_until};

#[test]
fn overrides_hold_over_reloads_until_they_are_reset() {
    let site = Site::http(&["a", "b", "c"], "");
    site.proxy.ctl(&["weight", "a", "3"]).success();
    site.proxy.ctl(&["disable", "c"]).success();
    site.reload(&["c", "b", "a, weight = 2"], "");
    assert_eq!(site.shares(), "a9 b3");
    let row = site.row("c");
    assert!(row["state"] == "maintenance" && row["reason"] == "set by an operator", "{row}");
    site.proxy.ctl(&["reset", "--all"]).success();
    assert_eq!(site.shares(), "a6 b3 c3");
}

#[test]
fn a_drain_waits_also_for_a_request_that_has_its_server_but_no_connection_yet() {
    let site = Site::http(&["a"], "max_connections = 1");
    let mut clients = [site.hold(HELD), site.queue(HELD)];
    let mut drain = Process::spawn(&mut site.proxy.ctl_command(&["drain", "a", "--wait"]));
    site.wait_for_state("a", "drain");
    for (client, in_flight) in clients.iter_mut().zip([2, 1]) {
        wait_until("the count", || site.row("a")["in_flight"] == in_flight);
        assert!(drain.status().is_none());
        site.servers[0].release(1);
        answer(client);
    }
    assert!(drain.wait().success());
}

#[test]
fn the_queue_names_the_limit_that_holds_it_now() {
    let site = Site::http(&["a"], "max_requests = 1");
    let _clients = [site.hold(HELD), site.queue(GET), site.queue(GET)];
    for (keys, name) in [
        ("max_requests = 1", "backend_lease_limit"),
        ("max_requests = 5\nmax_requests_per_server = 1", "server_lease_limit"),
        ("max_connections_per_server = 1", "server_connection_limit"),
    ] {
        site.reload(&["a"], keys);
        let row = site.proxy.rows("pools").into_iter().find(|row| row["server"].is_null()).unwrap();
        assert!(row["waiting"] == 2 && row["waiting_for"] == name && row["limit"] == 1, "{row}");
        assert!(row["longest_wait"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn clients_of_a_paused_backend_wait_even_while_its_servers_are_down() {
    for protocol in ["http", "tcp"] {
        let check = "check = { path = '/health', interval = '20ms', down_interval = '1h', timeout = '50s' }";
        let site = Site::start(protocol, &["a"], &format!("retries = 0\n{check}"));
        site.ask(GET, 1);
        site.proxy.ctl(&["pause", "app"]).success();
        let early = site.queue(GET);
        site.servers[0].log(|log| log.is_sick = true);
        site.wait_for_state("a", "down");
        let late = site.queue(GET);
        site.reload(&["a"], &format!("retries = 0\nmax_connections = 9\n{check}"));
        site.servers[0].log(|log| log.is_sick = false);
        assert_eq!((site.waiters(), site.requests()[0]), (2, 1));
        site.proxy.ctl(&["resume", "app"]).success();
        assert_eq!([early, late].each_mut().map(answer), ["a", "a"]);
    }
}
