//! What access logs say.

use serde_json::{Value, json};

use super::{HELLO, Stage, begin_stream, body_of};
use crate::support::frames::Frames;
use crate::support::wire::{GET, OK, POST};

const JSON: &str = "access_log = { destination = 'access.log', format = 'json' }";

#[track_caller]
fn assert_has(line: &Value, fields: Value) {
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(&line[name], value, "{name} in {line}");
    }
}

#[test]
fn a_line_tells_a_requests_way_and_a_retry() {
    let stage = Stage::new("http", JSON);
    let mut client = stage.client();
    client.send(&POST[..POST.len() - 1]);
    let mut server = stage.server.accept();
    client.send(&format!("i{GET}"));
    server.expect(POST).send(OK).expect(GET);
    drop(server);
    stage.server.accept().expect(GET).send(OK);
    client.expect(OK).expect(OK);

    let (lines, size) =
        (stage.json_lines("access.log", 2), |text: &str| text.replace('|', "\r\n").len());
    let expected = json!({
        "message": "request", "protocol": "http", "listener": "front",
        "client": client.socket().local_addr().unwrap().to_string(),
        "method": "POST", "target": "/", "version": "HTTP/1.1", "host": "a", "status": 200,
        "bytes_received": size(POST), "bytes_sent": size(OK), "backend": "back",
        "server": stage.server.address.to_string(), "retries": 0, "reused": false,
        "ending": "complete",
    });
    assert_has(&lines[0], expected);
    assert_has(&lines[1], json!({ "method": "GET", "retries": 1, "bytes_received": size(GET) }));
    let [wait, service, total] =
        ["wait_time", "service_time", "total_time"].map(|name| lines[0][name].as_f64().unwrap());
    assert!(wait > 0.0 && service > 0.0 && wait + service <= total + 1e-6, "{}", lines[0]);
    assert!(lines[0]["time"].as_str().unwrap().ends_with('Z'));
}

#[test]
fn the_proxys_own_answers_are_logged_in_every_version() {
    let stage = Stage::new("http", &format!("{JSON}\n{HELLO}\nrequest_id = 'X-Id'"));
    let mut client = Frames::as_client(stage.client());
    begin_stream(&mut client, 1);
    body_of(&mut client, 1);
    let line = stage.json_lines("access.log", 1).remove(0);
    assert_has(&line, json!({ "version": "HTTP/2", "status": 200, "backend": null }));
    assert_eq!(line["request_id"].as_str().unwrap().len(), 36);

    stage.client().send("GET http://user:hunter2@a/ HTTP/1.1||").expect_failure(400);
    let line = stage.json_lines("access.log", 2).remove(1);
    assert_has(&line, json!({ "status": 400, "ending": "bad_target", "target": null }));
}

#[test]
fn a_refused_client_is_logged_with_what_it_asked_for() {
    let stage = Stage::new("http", &format!("{JSON}\nmax_clients = 1\nwhen_full = 'refuse'"));
    let _seated = stage.in_flight();
    stage.client().send(GET).expect_failure(503);
    let line = stage.json_lines("access.log", 1).remove(0);
    assert_has(&line, json!({ "status": 503, "ending": "too_many_clients", "target": "/" }));
}

#[test]
fn credentials_stay_out_and_query_strings_are_shown_only_on_request() {
    const SECRETS: &str =
        "GET /a?key=hunter2 HTTP/1.1|Host: a|Authorization: hunter2|Cookie: hunter2||";
    let stage = Stage::new("http", &format!("{JSON}\n{HELLO}"));
    let mut client = stage.client();
    client.ask(SECRETS);
    assert!(!stage.lines("access.log", 1)[0].contains("hunter2"));
    stage.reload(&format!("{JSON}\n{HELLO}\nlog_query_strings = true"));
    client.ask(SECRETS);
    assert_eq!(stage.json_lines("access.log", 2)[1]["target"], "/a?key=hunter2");
}

#[test]
fn a_clients_text_stays_one_value_in_both_formats() {
    const TARGET: &str = "/\"\\status=500\u{9b}2J\u{2028}\u{202e}";
    let stage = Stage::new("http", &format!("{JSON}\n{HELLO}"));
    let request = format!("GET {TARGET} HTTP/1.1|Host: a||");
    stage.client().ask(&request);
    assert!(stage.lines("access.log", 1)[0].is_ascii());
    assert_has(&stage.json_lines("access.log", 1)[0], json!({ "target": TARGET, "status": 200 }));

    stage.reload(&format!("access_log.destination = 'text.log'\n{HELLO}"));
    stage.client().ask(&request);
    let line = &stage.lines("text.log", 1)[0];
    assert!(line.is_ascii() && line.contains(&format!(" target={TARGET:?} version=")), "{line}");
}

#[test]
fn a_tcp_connection_gets_one_line_when_it_ends() {
    let stage = Stage::new("tcp", JSON);
    let mut client = stage.client();
    client.send("ping").half_close();
    stage.server.accept().expect("ping").send("pong!").expect_close();
    client.expect("pong!").expect_close();
    let expected = json!({
        "message": "connection", "protocol": "tcp", "bytes_received": 4, "bytes_sent": 5,
        "backend": "back", "server": stage.server.address.to_string(), "ending": "closed",
    });
    assert_has(&stage.json_lines("access.log", 1)[0], expected);
}
