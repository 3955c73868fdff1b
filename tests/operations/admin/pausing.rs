//! `ctl pause` and `ctl resume`.

use serde_json::json;

use super::rig::{POSTGRES, after, answer, ask, begin, has, log_in, origin, peer, pooled, web};
use crate::support::postgres_wire::Wire;
use crate::support::{Process, Proxy, wait_until};

const WAITERS: &str = "stillwell_pool_waiters";

fn begin_pause(proxy: &Proxy) -> Process {
    let before = proxy.log().matches("pausing backend db").count();
    let pause = Process::spawn(&mut proxy.ctl_command(&["pause", "db", "--timeout", "2m"]));
    wait_until("the pause to begin", || proxy.log().matches("pausing backend db").count() > before);
    pause
}

#[test]
fn a_pause_waits_for_transactions_closes_the_connections_and_holds_queries_until_resume() {
    let proxy = Proxy::start(&pooled(""));
    let (mut holder, other) = (after(&proxy, "begin"), log_in(&proxy, "app", "shop"));
    let process = holder.process();
    let mut pause = begin_pause(&proxy);
    let mut other = ask(other, "select 1");
    proxy.wait_for_metric(WAITERS, &[], 1);
    assert!(pause.status().is_none());

    assert_eq!(holder.sql("commit"), "C ZI");
    assert!(pause.wait().success(), "{}", pause.stderr());
    let open = format!("select count(*) from pg_stat_activity where pid = {process}");
    wait_until("the server to lose the connection", || POSTGRES.sql(&open) == "0");
    assert_eq!(proxy.metric(WAITERS, &[]), 1);

    assert_eq!(proxy.ctl(&["resume", "db"]).success(), "resumed backend db");
    assert_eq!(other.ready(), "T [1] C ZI");
    assert_eq!(proxy.ctl(&["resume", "db"]).success(), "backend db was not paused");
}

#[test]
fn at_its_deadline_a_pause_names_who_is_in_the_way_and_resumes() {
    let proxy = Proxy::start(&pooled(""));
    let holder = after(&proxy, "begin");
    let pause = proxy.ctl(&["pause", "--timeout", "100ms"]);
    assert_eq!(pause.status.code(), Some(4), "{pause:?}");
    has(&pause.stderr, &format!("from {} (app@shop, idle in a transaction for", peer(&holder)));
    assert_eq!(proxy.ctl(&["overrides"]).success(), "no overrides");
    after(&proxy, "select 1");
}

#[test]
fn a_pause_ends_when_the_last_caller_that_waits_for_it_goes_away() {
    let proxy = Proxy::start(&pooled(""));
    let (_holder, other) = (after(&proxy, "begin"), log_in(&proxy, "app", "shop"));
    let first = begin_pause(&proxy);
    let mut other = ask(other, "select 1");
    proxy.ctl(&["pause", "db", "--timeout", "10ms"]).failure();
    assert_eq!(proxy.rows("overrides").len(), 1);
    drop(first);
    assert_eq!(other.ready(), "T [1] C ZI");
    assert_eq!(proxy.rows("overrides").len(), 0);
}

#[test]
fn a_pause_that_is_resumed_meanwhile_fails() {
    let proxy = Proxy::start(&pooled(""));
    let _holder = after(&proxy, "begin");
    let mut pause = begin_pause(&proxy);
    proxy.ctl(&["resume"]).success();
    assert_eq!(pause.wait().code(), Some(1));
    has(&pause.stderr(), "was resumed before the pause took hold");
}

#[test]
fn a_paused_database_leaves_the_others_alone_and_stays_paused_through_a_reload() {
    let proxy = Proxy::start(&pooled(""));
    let (shop, mut other) = (after(&proxy, "select 1"), log_in(&proxy, "app", "postgres"));
    assert_eq!(other.sql("begin"), "C ZT");
    assert_eq!(proxy.ctl(&["pause", "--database", "shop"]).success(), "paused database shop");
    proxy.reload(&pooled("pool_size = 7"));
    let mut shop = ask(shop, "select 1");
    wait_until("the query to wait for the pause", || {
        proxy
            .rows("pools")
            .iter()
            .any(|it| it["database"] == "shop" && it["waiting_for"] == "paused")
    });
    assert_eq!(other.sql("commit; select 2"), "C T [2] C ZI");

    has(&proxy.ctl(&["resume", "db"]).failure(), "resume what was paused: database shop");
    proxy.ctl(&["resume", "--database", "shop"]).success();
    assert_eq!(shop.ready(), "T [1] C ZI");
}

#[test]
fn requests_to_a_paused_http_backend_wait() {
    let proxy = Proxy::start(&web("app", &[origin("a")], "", ""));
    proxy.ctl(&["pause", "app"]).success();
    let request = begin(proxy.address("app"), "/");
    proxy.wait_for_metric(WAITERS, &[], 1);
    let row = &proxy.rows("overrides")[0];
    assert_eq!(
        json!([row["kind"], row["backend"], row["in_effect"]]),
        json!(["paused", "app", true])
    );
    proxy.ctl(&["resume", "app"]).success();
    assert_eq!(answer(request), (200, "a".to_owned()));
}

#[test]
fn a_database_that_nobody_has_asked_for_yet_can_be_paused() {
    let proxy = Proxy::start(&pooled(""));
    let said = proxy.ctl(&["pause", "--database", "shop"]).success();
    assert_eq!(said, "paused database shop; it has no pool, so check the name");
    let mut client = Wire::start(proxy.address("main"), &[("user", "app"), ("database", "shop")]);
    wait_until("it to wait", || proxy.rows("clients").iter().any(|it| it["state"] == "waiting"));
    proxy.ctl(&["resume", "--database", "shop"]).success();
    assert_eq!(client.ready(), "R0 ZI");
}
