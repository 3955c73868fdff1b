//! Servers and backends that come and go.

use super::{Site, config};
use crate::support::farm::{HELD, answer};
use crate::support::wait_until;
use crate::support::wire::GET;

#[test]
fn servers_keep_their_connections_and_counts_through_other_weights_ranks_names_and_order() {
    let site = Site::http(&["a", "b"], "");
    assert_eq!(site.shares(), "a6 b6");
    site.reload(&["c", "b", "a, weight = 2"], "");
    assert_eq!(site.shares(), "a6 b3 c3");
    site.reload(&["a, backup = true", "b, name = 'renamed'", "c, state = 'drain'"], "");
    assert_eq!(site.shares(), "b12");
    site.reload(&["c", "a", "b"], "balance = 'first'");
    assert_eq!(site.shares(), "c12");
    assert_eq!(site.proxy.metric("stillwell_pool_closes_total", &[]), 0);
    let picks = |name| site.proxy.metric("stillwell_server_picks_total", &[("server", name)]);
    assert_eq!(["a", "b", "c"].map(picks), [12, 21, 15]);
}

#[test]
fn a_removed_server_finishes_its_request_and_then_loses_its_connection() {
    let site = Site::http(&["a"], "");
    let mut held = site.hold(HELD);
    site.reload(&["b"], "");
    assert_eq!(site.shares(), "b12");
    assert!(!site.proxy.metrics().text.contains("server=\"a\""));
    let row = site.row("a");
    assert_eq!((row["state"].as_str(), row["in_flight"].as_u64()), (Some("drain"), Some(1)));
    site.servers[0].release(1);
    assert_eq!(answer(&mut held), "a");
    site.wait_for_ended(0, 1);
    wait_until("its row to go", || site.proxy.rows("servers").len() == 1);
}

#[test]
fn a_tcp_connection_outlasts_its_server_in_the_file() {
    let site = Site::start("tcp", &["a"], "");
    let mut old = site.client();
    assert_eq!(old.ask(GET), "a");
    site.reload(&["b"], "");
    assert_eq!([site.ask(GET, 1), old.ask(GET)], ["b", "a"]);
}

#[test]
fn an_added_server_starts_slowly_and_the_others_keep_their_weight() {
    let site = Site::http(&["a"], "");
    site.reload(&["a", "b"], "slow_start = '1h'");
    assert_eq!(site.ask(GET, 42).matches('b').count(), 2);
    site.reload(&["a", "b"], "");
    assert_eq!(site.shares(), "a6 b6");
}

/// The listener leads to a backend `next` instead of `app`.
fn elsewhere(site: &Site) -> String {
    config("http", &site.servers, &["b"], "").replace("app", "next")
}

#[test]
fn a_removed_backend_serves_its_queue_and_is_freed() {
    let site = Site::http(&["a"], "max_requests = 1\ncheck = { path = '/health' }");
    let mut clients = [site.hold(HELD), site.queue(GET)];
    site.proxy.reload(&elsewhere(&site));
    assert_eq!(site.ask(GET, 1), "b");
    site.servers[0].release(1);
    assert_eq!(clients.each_mut().map(answer), ["a", "a"]);
    assert_eq!(clients.each_mut().map(|client| client.ask(GET)), ["b", "b"]);
    wait_until("its series to go", || !site.proxy.metrics().text.contains("backend=\"app\""));
    site.wait_for_ended(0, site.connections()[0]);
}

#[test]
fn a_backend_or_a_server_that_returns_counts_what_it_still_has_in_flight() {
    let keys = "max_requests_per_server = 1";
    let site = Site::http(&["a"], keys);
    let mut held = site.hold(HELD);
    site.proxy.reload(&elsewhere(&site));
    site.reload(&["c"], keys);
    site.reload(&["a"], keys);
    let mut waiter = site.queue(GET);
    assert_eq!(site.requests(), [1, 0, 0]);
    site.servers[0].release(1);
    assert_eq!([answer(&mut held), answer(&mut waiter)], ["a", "a"]);
}

#[test]
fn a_backend_runs_only_while_a_listener_leads_to_it() {
    let site = Site::http(&["a"], "");
    let spare = format!("[http.backend.spare]\nservers = ['{}']", site.servers[2].address);
    site.reload(&["a"], &spare);
    assert_eq!(site.proxy.rows("servers").len(), 1);
    let both = config("http", &site.servers, &["a"], &spare);
    site.proxy.reload(&both.replace("backend = 'app'", "backend = 'spare'"));
    assert_eq!(site.ask(GET, 1), "c");
}
