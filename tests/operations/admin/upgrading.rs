//! Overrides and waits across an upgrade.

use std::io::Write;

use super::rig::{after, answer, ask, connect, diagnosis, get, has, origin, pooled, web};
use crate::support::postgres_wire::Wire;
use crate::support::{Process, Proxy};

#[test]
fn overrides_pass_on_and_a_resume_reaches_the_queries_of_the_old_process() {
    let proxy = Proxy::start(&(pooled("") + &web("app", &[origin("a"), origin("b")], "", "")));
    let client = after(&proxy, "select 1");
    for command in ["pause db", "disable a", "weight b 9"] {
        proxy.ctl(&command.split(' ').collect::<Vec<_>>()).success();
    }
    let (before, mut client) = (proxy.rows("overrides"), ask(client, "select 1"));
    proxy.wait_for_metric("stillwell_pool_waiters", &[], 1);

    proxy.ctl(&["upgrade"]).success();
    has(&proxy.ctl(&["status"]).success(), &format!("draining pid {}, clients 1", proxy.id()));
    assert_eq!(proxy.rows("overrides"), before);
    assert!((0..4).all(|_| get(proxy.address("app"), "/").1 == "b"));
    proxy.ctl(&["resume", "db"]).success();
    assert_eq!(client.ready(), "T [1] C ZI");
}

#[test]
fn what_the_old_process_holds_blocks_a_pause_and_is_blamed_for_waits() {
    let proxy = Proxy::start(&pooled("pool_size = 1"));
    let mut holder = after(&proxy, "begin");
    let mut pause = Process::spawn(&mut proxy.ctl_command(&["pause", "--timeout", "2m"]));
    proxy.wait_for_log("pausing every");
    proxy.ctl(&["upgrade"]).success();
    assert!(!pause.wait().success());
    has(&pause.stderr(), "give the command again");
    assert_eq!(proxy.rows("overrides").len(), 0);

    let earlier = format!("earlier process {}", proxy.id());
    has(&proxy.ctl(&["pause", "--timeout", "50ms"]).failure(), &earlier);
    let mut waiter = Wire::start(proxy.address("main"), &[("user", "app"), ("database", "shop")]);
    diagnosis(&proxy, "earlier_process", &[&earlier, "pool_size is 1"]);
    holder.sql("commit");
    has(&waiter.ready(), "ZI");
    proxy.ctl(&["pause"]).success();
}

#[test]
fn a_probe_that_the_old_process_answers_finds_the_service_ready() {
    let proxy = Proxy::start(&pooled(""));
    let (_holder, mut probe) = (after(&proxy, "begin"), connect(proxy.admin_address()));
    write!(probe, "GET /readyz HTTP/1.1\r\nHost: localhost\r\n").unwrap();
    // Connections are accepted in order, so the probe's is the old process's by now.
    get(proxy.admin_address(), "/healthz");
    proxy.upgrade();
    write!(probe, "Connection: close\r\n\r\n").unwrap();
    assert_eq!(answer(probe), (200, "superseded\n".to_owned()));
}
