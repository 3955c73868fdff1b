//! Another server after a failure, and the budget for that.

use std::thread;

use crate::support::farm::{Farm, HELD, answer, proxy};
use crate::support::wire::{GET, POST};
use crate::support::{Peer, Signal, finish, program, wait_until};

fn denied(farm: &Farm, reason: &str) -> u64 {
    farm.proxy.metric("stillwell_retries_denied_total", &[("backend", "app"), ("reason", reason)])
}

fn dropping(servers: usize, broken: usize, keys: &str) -> Farm {
    let farm = Farm::start(1, &vec![""; servers], keys);
    farm.servers[..broken].iter().for_each(|server| server.log(|log| log.drops = true));
    farm
}

#[test]
fn killing_one_of_three_servers_under_wrk_costs_no_get() {
    let servers = [(); 3].map(|()| Peer::nginx("server { listen ADDRESS; return 200 hi; }"));
    let proxy = proxy(2, &servers.each_ref().map(|it| format!("\"{}\"", it.address)), "");
    let (url, victim) =
        (format!("http://{}/", proxy.address("web")), servers[1].address.to_string());
    let report = thread::scope(|scope| {
        let arguments = ["-t2", "-c128", "-d4s", "--timeout", "30s", &url];
        let wrk = scope.spawn(move || finish(program("wrk", "wrk").args(arguments)).success());
        let picks = || proxy.metric("stillwell_server_picks_total", &[("server", &victim)]);
        wait_until("the server to be at work", || picks() > 100);
        servers[1].process.signal(Signal::KILL);
        wrk.join().unwrap()
    });
    assert!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "{report}");
    assert_eq!(proxy.metric("stillwell_http_responses_total", &[("class", "5xx")]), 0);
    assert!(proxy.metric("stillwell_http_retries_total", &[]) > 0, "{report}");
}

#[test]
fn all_that_a_server_has_in_flight_when_it_dies_costs_one_retry() {
    let keys = "balance = \"first\"\nretry_budget = \"0%\"\nmin_retry_budget = 1";
    let farm = Farm::start(2, &["", ""], keys);
    let mut clients: Vec<_> = (0..20).map(|_| farm.hold(HELD)).collect();
    farm.servers[0].log(|log| log.drops = true);
    farm.servers.iter().for_each(|server| server.release(20));
    assert_eq!(clients.iter_mut().map(answer).collect::<String>(), "b".repeat(20));
    assert_eq!(denied(&farm, "retry_budget"), 0);
}

#[test]
fn a_server_that_refuses_every_dial_does_not_drain_the_budget() {
    let farm = Farm::start(1, &["!", ""], "retry_budget = \"0%\"\nmin_retry_budget = 2");
    wait_until("several dials", || {
        assert_eq!(farm.ask(GET, 2), "bb");
        farm.proxy.metric("stillwell_pool_dial_failures_total", &[]) > 3
    });
}

#[test]
fn a_get_that_loses_a_new_connection_goes_to_another_server_and_a_post_does_not() {
    let farm = dropping(2, 1, "");
    assert_eq!((farm.ask(GET, 2), farm.requests()), ("bb".into(), vec![1, 2]));
    farm.client().send(POST).expect_failure(502);
    assert_eq!(farm.requests(), [2, 2]);
}

#[test]
fn a_request_tries_each_server_once_and_no_more_than_retries_allows() {
    for (keys, attempts, denials) in [
        ("retries = 9", 5, 0),
        ("", 4, 1),
        ("retries = 0", 1, 1),
        ("retry_on = \"unreachable\"", 1, 0),
    ] {
        let farm = dropping(5, 5, keys);
        farm.client().send(GET).expect_failure(502);
        assert_eq!(farm.requests().iter().filter(|&&count| count == 1).count(), attempts, "{keys}");
        assert_eq!(denied(&farm, "retries"), denials, "{keys}");
    }
    Farm::start(1, &["!", ""], "retry_on = []").client().send(GET).expect_failure(502);
}

#[test]
fn an_outage_is_amplified_by_no_more_than_the_budget() {
    let farm = dropping(3, 3, "retry_budget = \"10%\"\nmin_retry_budget = 4");
    (0..200).for_each(|_| _ = farm.client().send(GET).expect_failure(502));
    let attempts: usize = farm.requests().iter().sum();
    // Each further window that a slow machine takes brings its minimum.
    assert!((215..=232).contains(&attempts), "{attempts}");
    assert!(denied(&farm, "retry_budget") > 180);
}

#[test]
fn an_empty_budget_stops_a_move_but_not_the_replay_on_a_stale_connection() {
    let empty = "retry_budget = \"0%\"\nmin_retry_budget = 0";
    let farm = Farm::start(1, &["!", ""], empty);
    farm.client().send(GET).expect_failure(502);
    assert_eq!(denied(&farm, "retry_budget"), 1);

    let farm = Farm::start(1, &["", ""], empty);
    assert_eq!(farm.ask(GET, 2), "ab");
    farm.servers[0].log(|log| log.drops = true);
    assert_eq!((farm.ask(GET, 1), denied(&farm, "retry_budget")), ("b".into(), 0));
}

#[test]
fn a_silent_server_is_left_for_another_only_if_asked() {
    let farm =
        Farm::start(1, &["", ""], "response_timeout = \"1s\"\nretry_on = [\"response_timeout\"]");
    farm.servers[1].release(1);
    assert_eq!(farm.ask(HELD, 1), "b");
    let farm = Farm::start(1, &["", ""], "response_timeout = \"200ms\"");
    farm.client().send(HELD).expect_failure(504);
    assert_eq!(farm.requests()[1], 0);
}
