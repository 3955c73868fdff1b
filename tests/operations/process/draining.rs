//! The order of things after SIGTERM.

use std::net::TcpStream;

use super::{ANY_PORT, Origin, get, log_in, postgres_config};
use crate::support::postgres_wire::query;
use crate::support::{Postgres, Proxy, Signal, curl, finish, wait_until};

fn status(proxy: &Proxy, path: &str) -> String {
    let url = format!("{}{path}", proxy.admin_address());
    finish(curl().args(["--output", "/dev/null", "--write-out", "%{http_code}", &url])).success()
}

#[test]
fn during_the_delay_it_is_not_ready_but_serves_and_sigint_ends_that() {
    let config = Origin::start("hello").config(ANY_PORT);
    let mut proxy = Proxy::start(&format!("{config}[drain]\ndelay = '1h'"));
    assert_eq!(status(&proxy, "/readyz"), "200");
    proxy.signal(Signal::TERM);
    proxy.wait_for_log("draining");
    proxy.signal(Signal::TERM);
    assert_eq!([status(&proxy, "/readyz"), status(&proxy, "/healthz")], ["503", "200"]);
    assert_eq!(get(proxy.address("web")), "hello");
    assert_eq!(proxy.stop(Signal::INT).code(), Some(0));
}

#[test]
fn new_clients_are_refused_and_the_process_ends_with_its_last_transaction() {
    let server = Postgres::start();
    let mut proxy = Proxy::start(&(postgres_config(server.address()) + "[drain]\ntimeout = '1h'"));
    let mut client = log_in(&proxy, "postgres");
    assert_eq!(client.sql("begin; create table kept ()"), "C C ZT");
    proxy.signal(Signal::TERM);
    wait_until("the port to close", || TcpStream::connect(proxy.address("main")).is_err());
    assert_eq!(client.sql("commit"), "C ZI");
    assert_eq!(client.ready(), "FATAL:57P01 closed");
    wait_until("the end", || !proxy.is_running());
    assert_eq!(server.sql("select count(*) from kept"), "0");
}

#[test]
fn a_query_that_outlasts_the_timeout_is_cancelled_and_its_client_is_told() {
    let server = Postgres::start();
    let config = postgres_config(server.address()) + "[drain]\ntimeout = '100ms'";
    let mut proxy = Proxy::start(&config);
    let mut client = log_in(&proxy, "postgres");
    client.send(&[&query("select pg_sleep(600)")]);
    let sleepers =
        || server.sql("select count(*) from pg_stat_activity where wait_event = 'PgSleep'");
    wait_until("the query to run", || sleepers() == "1");
    assert_eq!(proxy.stop(Signal::TERM).code(), Some(0));
    assert!(client.ready().ends_with("FATAL:57P01 closed"));
    wait_until("the query to end", || sleepers() == "0");
    assert!(proxy.wait_for_log("the time for draining is over").contains("clients=1"));
}
