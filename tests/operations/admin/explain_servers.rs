//! Diagnoses of servers that take no work.

use std::net::SocketAddr;

use super::rig::*;
use crate::support::postgres_wire::Wire;
use crate::support::{Postgres, Proxy, free_port, wait_until};

fn nowhere() -> SocketAddr {
    ([127, 0, 0, 1], free_port()).into()
}

#[test]
fn a_server_that_is_down_or_cannot_be_reached_is_named_with_the_error() {
    let checked = web("checked", &[origin("a"), nowhere()], "", "check = { kind = 'tcp' }");
    let config = checked + &web("blind", &[nowhere()], "", "") + &pooled_at(&[nowhere()], "");
    let proxy = Proxy::start(&config);
    let _request = begin(proxy.address("blind"), "/");
    let _login = Wire::start(proxy.address("main"), &[("user", "app")]);
    diagnosis(&proxy, "server_down", &["server b of backend checked", "refused"]);
    diagnosis(&proxy, "server_unreachable", &["server a of backend blind", "refused"]);
    wait_until("the PostgreSQL server to be named", || {
        api(&proxy, "explain").to_string().contains("of backend db")
    });
}

#[test]
fn a_server_that_refuses_a_pools_logins_is_quoted() {
    POSTGRES.sql("create role barred login");
    let proxy = Proxy::start(&pooled(""));
    let client = log_in(&proxy, "barred", "shop");
    POSTGRES.sql("alter role barred nologin");
    proxy.ctl(&["reconnect", "--wait"]).success();
    let _client = ask(client, "select 1");
    diagnosis(&proxy, "login_refused", &["barred@shop", "not permitted to log in"]);
}

#[test]
fn what_operators_have_stopped_is_told() {
    let proxy = Proxy::start(&(pooled("") + &web("app", &[origin("a"), origin("b")], "", "")));
    let client = after(&proxy, "select 1");
    for command in ["pause db", "disable --database shop", "drain a", "disable b"] {
        proxy.ctl(&command.split(' ').collect::<Vec<_>>()).success();
    }
    let _client = ask(client, "select 1");
    diagnosis(&proxy, "paused", &["backend db was paused by uid", "1 client has waited"]);
    diagnosis(&proxy, "database_disabled", &["database shop"]);
    diagnosis(&proxy, "no_servers", &["every server of backend app is drained or disabled"]);
}

#[test]
fn a_lagging_standby_and_then_a_lost_primary_are_told() {
    let mut primary = Postgres::builder().replicated().start();
    let standby = primary.standby();
    let keys = "monitor = { user = 'postgres', interval = '100ms' }\nmax_lag = '200ms'";
    let proxy = Proxy::start(&pooled_at(&[primary.address(), standby.address()], keys));
    let client = log_in(&proxy, "postgres", "postgres");
    proxy.wait_for_metric("stillwell_postgres_server_state", &[("state", "standby")], 1);
    standby.pause_replay();
    primary.sql("create table written ()");
    diagnosis(&proxy, "lagging_standby", &[&standby.address().to_string(), "beyond max_lag"]);

    primary.stop();
    proxy.wait_for_metric("stillwell_postgres_writes_held", &[], 1);
    let _client = ask(client, "select 1");
    diagnosis(&proxy, "no_primary", &["backend db has no primary", "1 client has waited"]);
}

#[test]
fn a_backend_whose_servers_are_out_for_different_reasons_is_told_until_one_returns() {
    let servers = [origin("a"), origin("b"), nowhere()];
    let proxy = Proxy::start(&web("app", &servers, "", "check = { kind = 'tcp' }"));
    diagnosis(&proxy, "server_down", &["server c"]);
    assert!(!proxy.ctl(&["drain", "a"]).success().contains("no server is left"));
    has(&proxy.ctl(&["weight", "b", "0"]).success(), "no server is left for backend app");
    diagnosis(&proxy, "no_servers", &["a is drained, b has weight 0, c is down"]);
    proxy.ctl(&["reset", "b"]).success();
    has(&proxy.wait_for_log("diagnosis ended"), "no_servers");
}

#[test]
fn a_server_without_room_is_quoted_with_the_key_that_keeps_within_it() {
    POSTGRES.sql("create role rationed login connection limit 1");
    let proxy = Proxy::start(&pooled(""));
    let [mut holder, waiter] = [(); 2].map(|()| log_in(&proxy, "rationed", "shop"));
    holder.sql("begin");
    let _waiter = ask(waiter, "select 1");
    let told = diagnosis(&proxy, "login_refused", &["too many connections"]);
    has(told["advice"].as_str().unwrap(), "max_connections_per_server");
}

#[test]
fn a_server_that_nothing_tries_any_more_is_not_said_to_be_down_for_ever() {
    let proxy = Proxy::start(&pooled_at(&[nowhere()], "queue_timeout = '1s'"));
    Wire::start(proxy.address("main"), &[("user", "app")]).ready();
    diagnosis(&proxy, "server_down", &["of backend db", "refused"]);
    proxy.wait_for_log("diagnosis ended");
    assert_eq!(proxy.ctl(&["explain"]).success(), "nothing limits the service now");
}
