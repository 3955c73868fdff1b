//! Keys that change how a request is treated, for clients that are connected already.

use super::Site;
use crate::support::farm::{HELD, get, tally};
use crate::support::wait_until;
use crate::support::wire::GET;

#[test]
fn timeouts_change() {
    let site = Site::http(&["a"], "");
    site.reload(&["a"], "response_timeout = '50ms'");
    site.client().send(HELD).expect_failure(504);
    site.reload(&["b"], "max_requests = 1\nqueue_timeout = '50ms'");
    let _held = site.hold(HELD);
    site.client().send(GET).expect_failure(503);
    site.reload(&["c"], "");
    site.ask(GET, 1);
    site.reload(&["c"], "idle_timeout = '50ms'");
    site.wait_for_ended(2, 1);
}

#[test]
fn retries_change_and_their_budget_remembers() {
    let keys = |more: &str| format!("balance = 'first'\n{more}");
    let site = Site::http(&["a", "b"], &keys("retries = 0"));
    site.servers[0].log(|log| log.drops = true);
    site.client().send(GET).expect_failure(502);
    site.reload(&["a", "b"], &keys("retry_on = ['unreachable']"));
    site.client().send(GET).expect_failure(502);
    site.reload(&["a", "b"], &keys(""));
    assert_eq!(site.ask(GET, 2), "bb");
    site.reload(&["a", "b"], &keys("retry_budget = '1%'\nmin_retry_budget = 2"));
    site.client().send(GET).expect_failure(502);
    assert_eq!(
        site.proxy.metric("stillwell_retries_denied_total", &[("reason", "retry_budget")]),
        1
    );
}

#[test]
fn reuse_and_the_warm_minimum_change() {
    let site = Site::http(&["a"], "");
    let ask_thrice = || (0..3).for_each(|_| _ = site.ask(GET, 1));
    ask_thrice();
    let before = site.connections()[0];
    site.reload(&["a"], "reuse = 'never'");
    ask_thrice();
    assert_eq!(site.connections()[0], before + 3);
    site.wait_for_ended(0, 3);
    site.reload(&["a"], "min_connections_per_server = 6");
    wait_until("the warm minimum", || site.connections()[0] == 3 + 6);
}

#[test]
fn hashing_and_cookies_begin_change_and_end() {
    let site = Site::http(&["a", "b"], "");
    let mut client = site.client();
    let mut shares =
        |headers: &str| tally(&(0..8).map(|_| client.ask(&get("/", headers))).collect::<String>());
    assert_eq!(shares(""), "a4 b4");
    site.reload(&["a", "b"], "balance = 'hash'");
    assert!(matches!(&*shares(""), "a8" | "b8"));
    site.reload(&["a", "b"], "balance = 'hash'\nhash_by = 'header:x'");
    assert_eq!(shares(""), "a4 b4");
    site.reload(&["a, cookie = 'one'", "b"], "sticky = { cookie = 'id' }");
    assert_eq!(shares("Cookie: id=one|"), "a8");
    site.reload(&["a", "b, cookie = 'one'"], "sticky = { cookie = 'id' }");
    assert_eq!(shares("Cookie: id=one|"), "b8");
    site.reload(&["a", "b"], "");
    assert_eq!(shares("Cookie: id=one|"), "a4 b4");
    assert_eq!(site.connections(), [1, 1, 0]);
}
