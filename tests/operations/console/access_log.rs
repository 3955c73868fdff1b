//! PostgreSQL's lines in an access log.

use std::fs;

use serde_json::{Value, json};

use super::{TERMINATED, card};
use crate::rig::Rig;
use crate::support::wait_for;
use crate::wire::*;

/// Waits for the line with that `ending`, which must have these `fields`.
#[track_caller]
fn expect_line(rig: &Rig, ending: &str, fields: Value) -> Value {
    let line = wait_for(ending, || {
        let text = fs::read_to_string(rig.proxy.directory().join("access.log")).ok()?;
        let mut lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["ending"] == ending)
    });
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(&line[name], value, "{name} in {line}");
    }
    line
}

#[test]
fn each_session_and_each_failed_login_gets_a_line() {
    let rig = Rig::new("access_log = { destination = 'access.log', format = 'json' }", "");
    let mut client = rig.connect_with(&[("application_name", "till")]);
    let requests = [query("begin"), query("select pg_sleep(0.05)"), query("commit")];
    requests.iter().for_each(|request| drop(client.send(&[request]).ready()));
    drop(client);
    let expected = json!({
        "protocol": "postgres", "database": rig.database, "user": "app", "application": "till",
        "backend": "db", "logged_in": true, "transactions": 1, "queries": 3,
        "bytes_received": requests.concat().len(),
    });
    assert!(expect_line(&rig, "closed", expected)["query_time"].as_f64().unwrap() >= 0.05);

    let mut client = rig.hold();
    rig.proxy
        .ctl(&["kill", &card(&rig.proxy, &client, "idle_in_transaction")["id"].to_string()])
        .success();
    assert_eq!(client.ready(), TERMINATED);
    drop(client);
    expect_line(&rig, "killed", json!({ "transactions": 0, "queries": 1 }));

    Wire::start(rig.address(), &[("user", "no\nbody"), ("database", "postgres")]).ready();
    let expected = json!({ "user": "no\nbody", "logged_in": false, "queries": null });
    expect_line(&rig, "server_rejected", expected);
    Wire::open(rig.address()).send(&[&startup(2 << 16, &[])]).ready();
    expect_line(&rig, "unsupported", json!({ "user": null, "logged_in": false }));
}
