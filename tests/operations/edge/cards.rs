//! What operators see of clients, and killing them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Stage, begin_stream, body_of};
use crate::support::frames::Frames;
use crate::support::wire::{GET, OK};

fn kill(stage: &Stage, row: &Value) {
    stage.proxy.ctl(&["kill", &row["id"].to_string()]).success();
}

fn server_connections(stage: &Stage) -> BTreeSet<Option<u64>> {
    stage.proxy.rows("connections").iter().map(|row| row["id"].as_u64()).collect()
}

#[test]
fn a_card_follows_its_client_through_the_queue_to_a_server_and_back() {
    let stage = Stage::with_backend("http", "", "max_connections = 1");
    let (mut first, mut server) = stage.in_flight();
    let mut second = stage.client();
    stage.wait_for_states(&["active", "opening"]);
    second.send(GET);
    let rows = stage.wait_for_states(&["active", "waiting"]);
    assert_eq!(server_connections(&stage), [rows[0]["connection"].as_u64()].into());
    assert!(rows[1]["connection"].is_null() && rows.iter().all(|row| row["backend"] == "back"));

    server.send(OK).expect(GET);
    first.expect(OK);
    let later = stage.wait_for_states(&["idle", "active"]);
    assert!(later[0]["connection"].is_null());
    assert_eq!(later[1]["connection"], rows[0]["connection"]);
}

#[test]
fn a_killed_client_frees_its_server_and_cannot_take_its_response_for_whole() {
    let stage = Stage::new("http", "access_log = { destination = 'access.log' }");
    let mut client = stage.client();
    client.send("GET / HTTP/1.0|Host: a||");
    let mut server = stage.server.accept();
    server.message().unwrap();
    server.send("HTTP/1.1 200 OK||half");
    client.message().unwrap();
    kill(&stage, &stage.wait_for_states(&["active"])[0]);
    client.expect_reset();
    server.expect_close();
    let line = &stage.lines("access.log", 1)[0];
    assert!(line.contains(" status=200 ") && line.ends_with(" ending=killed"), "{line}");
}

#[test]
fn an_http2_client_shows_every_connection_that_it_holds_and_a_kill_frees_them() {
    let stage = Stage::with_backend("http", "", "max_connections = 2");
    let mut client = Frames::as_client(stage.client());
    let mut servers = [1, 3].map(|stream| {
        begin_stream(&mut client, stream);
        let mut server = stage.server.accept();
        server.message().unwrap();
        server
    });
    begin_stream(&mut client, 5);
    let row = stage.wait_for_states(&["waiting"]).remove(0);
    assert!(row["streams"] == 3 && row["backend"] == "back", "{row}");
    let held = [row["connection"].as_u64(), row["other_connections"][0].as_u64()];
    assert_eq!(server_connections(&stage), held.into());

    servers[0].send(OK).message().unwrap();
    assert_eq!(body_of(&mut client, 1), "ok");
    stage.wait_for_states(&["active"]);
    kill(&stage, &row);
    client.expect_close();
    servers.iter_mut().for_each(|server| server.expect_close());
    stage.wait_for_states(&[]);
}

#[test]
fn killing_a_tunnel_resets_both_of_its_ends() {
    const SWITCH: &str = "Upgrade: websocket|Connection: Upgrade||";
    for protocol in ["http", "tcp"] {
        let stage = Stage::new(protocol, "");
        let mut client = stage.client();
        client.send(&format!("GET / HTTP/1.1|Host: a|{SWITCH}"));
        let mut server = stage.server.accept();
        server.message().unwrap();
        server.send(&format!("HTTP/1.1 101 Switching|{SWITCH}"));
        client.message().unwrap();
        let row = stage.wait_for_states(&["tunnel"]).remove(0);
        assert_eq!(server_connections(&stage), [row["connection"].as_u64()].into());
        assert_eq!(row["backend"], "back");
        kill(&stage, &row);
        client.expect_reset();
        server.expect_reset();
    }
}
