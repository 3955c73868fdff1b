//! What a client's card says, and what killing it does.

use super::{SLEEP, TERMINATED, card};
use crate::rig::{Rig, errors};
use crate::wire::*;

const MONITOR: &str = "monitor = { user = 'app', database = 'postgres' }";

#[test]
fn a_card_follows_its_client_through_every_state() {
    for monitor in ["", MONITOR] {
        let rig = Rig::new("", &format!("pool_size = 1\n{monitor}"));
        let (mut client, mut other) =
            (rig.connect_with(&[("application_name", "a")]), rig.connect());
        let idle = card(&rig.proxy, &client, "idle");
        let names = ["backend", "database", "user", "application"].map(|name| idle[name].as_str());
        assert_eq!(names, ["db", &rig.database, "app", "a"].map(Some));
        assert!(idle["connection"].is_null());

        client.sql("begin");
        let begun = card(&rig.proxy, &client, "idle_in_transaction");
        other.send(&[&query(SLEEP)]);
        assert!(card(&rig.proxy, &other, "waiting")["connection"].is_null());
        client.sql("create temp table mine (); set application_name = 'b'; commit");
        let pinned = card(&rig.proxy, &client, "pinned");
        assert_eq!(
            (&pinned["connection"], pinned["application"].as_str()),
            (&begun["connection"], Some("b"))
        );
        let earlier = begun["held_for"].as_f64().unwrap();
        assert!(
            pinned["held_for"].as_f64().unwrap()
                > pinned["state_for"].as_f64().unwrap() + earlier / 2.0
        );

        client.sql("drop table mine");
        assert!(card(&rig.proxy, &client, "idle")["held_for"].is_null());
        assert_eq!(card(&rig.proxy, &other, "active")["connection"], begun["connection"]);
        rig.wait_for_sleepers(1);
        Wire::cancel(rig.address(), &other.key);
        card(&rig.proxy, &other, "idle");
    }
}

#[test]
fn a_killed_client_is_told_its_work_is_undone_and_its_connection_serves_the_next() {
    let rig = Rig::single();
    let [mut active, mut waiting, mut idle] = [(); 3].map(|()| rig.connect());
    let process = active.process();
    active.sql("begin; insert into t values (1)");
    active.send(&[&query(SLEEP)]);
    rig.wait_for_sleepers(1);
    waiting.send(&[&query("insert into t values (2)")]);
    for (client, state) in [(&mut waiting, "waiting"), (&mut idle, "idle"), (&mut active, "active")]
    {
        let id = card(&rig.proxy, client, state)["id"].to_string();
        rig.proxy.ctl(&["kill", &id]).success();
        assert_eq!(client.ready(), TERMINATED);
    }
    let mut next = rig.connect();
    assert_eq!((next.process(), &*next.value("select count(*) from t")), (process, "0"));
    assert_eq!(errors(&rig.proxy, "killed"), 3);
}

#[test]
fn a_replication_client_is_a_tunnel_that_can_be_killed() {
    let rig = Rig::single();
    let mut client = rig.connect_with(&[("replication", "database")]);
    let id = card(&rig.proxy, &client, "tunnel")["id"].to_string();
    rig.proxy.ctl(&["kill", &id]).success();
    assert_eq!(client.ready(), "closed");
}

#[test]
fn a_disabled_database_refuses_new_clients_and_keeps_those_that_it_has() {
    let rig = Rig::single();
    let mut client = rig.connect();
    rig.proxy.ctl(&["disable", "--database", &rig.database]).success();
    let mut late = rig.start(rig.address(), &[]);
    assert_eq!(late.ready(), "FATAL:55000 closed");
    assert!(late.error[&'M'].contains("is not currently accepting connections"));
    assert_eq!(client.value("select 1"), "1");
    rig.proxy.ctl(&["enable", "--database", &rig.database]).success();
    rig.connect();
}
