//! Clients that are told to leave.

use super::{HELLO, Stage, begin_stream, body_of};
use crate::support::frames::{self, Frames, GOAWAY, HEADERS, WHOLE, block};
use crate::support::wire::{GET, OK, Puppet, Wire};
use crate::support::{Process, Proxy, Signal, program, wait_until};

const LAST_OK: &str = "HTTP/1.1 200 OK|Content-Length: 2|Connection: close||ok";

/// An HTTP/2 client's GOAWAY proves that the one worker's clients have their orders.
fn drain(stage: &Stage) {
    let mut witness = Frames::as_client(stage.client());
    let [method, scheme, _, path] = frames::GET;
    witness.send(HEADERS, WHOLE, 1, &block(&[method, scheme, (":authority", "witness"), path]));
    body_of(&mut witness, 1);
    stage.proxy.signal(Signal::TERM);
    witness.expect(&[GOAWAY]);
}

/// With one worker, for [`drain`].
fn stage(keys: &str, backend: &str) -> Stage {
    let server = Puppet::new();
    let witness = "[[http.listener.front.rule]]\nwhen.host = 'witness'\nrespond.body = 'seen'";
    let config = super::config("http", server.address, &format!("{keys}\n{witness}"), backend);
    let proxy = Proxy::start(&format!("workers = 1\n{config}"));
    Stage { address: proxy.address("front"), proxy, server, protocol: "http" }
}

fn expect_last(mut client: Wire) {
    client.expect(LAST_OK).expect_close();
}

fn expect_exit(mut stage: Stage) {
    wait_until("the process to end", || !stage.proxy.is_running());
    assert!(!stage.proxy.log().contains("WARN"), "{}", stage.proxy.log());
}

#[test]
fn requests_in_flight_in_the_queue_and_not_yet_sent_are_served_and_then_closed() {
    let stage = stage("", "max_connections = 1");
    let (in_flight, mut server) = stage.in_flight();
    let (mut queued, mut silent) = (stage.client(), stage.client());
    queued.send(GET);
    stage.wait_for_states(&["active", "waiting", "opening"]);
    drain(&stage);
    server.send(OK).expect(GET).send(OK);
    [in_flight, queued].into_iter().for_each(expect_last);
    silent.send(GET);
    server.expect(GET).send(OK);
    expect_last(silent);
    expect_exit(stage);
}

#[test]
fn a_response_under_way_is_finished_and_the_next_request_is_the_last() {
    let stage = stage("", "");
    let (mut client, mut server) = stage.in_flight();
    server.send("HTTP/1.1 200 OK|Content-Length: 2||o");
    client.expect("HTTP/1.1 200 OK|Content-Length: 2||o");
    drain(&stage);
    client.send(GET);
    server.send("k").expect(GET).send(OK);
    client.expect("k");
    expect_last(client);
    expect_exit(stage);
}

#[test]
fn an_idle_client_may_still_ask_once_and_is_closed_if_it_does_not() {
    let stage = stage("[[http.listener.front.rule]]\nwhen.host = 'a'\nrespond.body = 'hello'", "");
    let (mut late, mut quiet) = (stage.client(), stage.client());
    assert_eq!([late.ask(GET), quiet.ask(GET)], ["hello"; 2]);
    drain(&stage);
    let (head, body) = late.send(GET).message().unwrap();
    assert!(head.contains("|Connection: close|") && body == "hello", "{head}");
    drop(late);
    quiet.expect_close();
    expect_exit(stage);
}

#[test]
fn http2_gets_two_goaways_and_streams_that_cross_the_first_are_served() {
    let stage = Stage::new("http", "");
    let mut client = Frames::as_client(stage.client());
    begin_stream(&mut client, 1);
    let mut first = stage.server.accept();
    stage.proxy.signal(Signal::TERM);
    assert_eq!(client.expect(&[GOAWAY]).payload, [0x7F, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0]);
    begin_stream(&mut client, 3);
    let mut second = stage.server.accept();
    assert_eq!(client.expect(&[GOAWAY]).payload, [0, 0, 0, 3, 0, 0, 0, 0]);
    for (server, stream) in [(&mut first, 1), (&mut second, 3)] {
        server.message().unwrap();
        server.send(OK);
        assert_eq!(body_of(&mut client, stream), "ok");
    }
    client.expect_close();
    drop(client);
    expect_exit(stage);
}

#[test]
fn a_client_that_waits_for_a_seat_is_still_served() {
    let stage = Stage::new("http", &format!("max_clients = 1\n{HELLO}"));
    let mut seated = stage.client();
    seated.ask(GET);
    let mut waiting = stage.client();
    waiting.send(GET);
    stage.wait_for_states(&["idle", "waiting_for_seat"]);
    stage.proxy.signal(Signal::TERM);
    seated.expect_close();
    assert_eq!(waiting.message().unwrap().1, "hello");
    waiting.expect_close();
}

#[test]
fn a_tcp_relay_runs_until_the_deadline_and_is_then_reset_and_logged() {
    let keys = "access_log = { destination = 'access.log' }\n[drain]\ntimeout = '3s'";
    let mut stage = Stage::new("tcp", keys);
    let (mut client, mut server) = stage.in_flight();
    stage.proxy.signal(Signal::TERM);
    stage.proxy.wait_for_log("draining");
    server.send("still");
    client.expect("still").expect_reset();
    wait_until("the process to end", || !stage.proxy.is_running());
    let line = &stage.lines("access.log", 1)[0];
    assert!(line.contains(" bytes_sent=5 ") && line.ends_with(" ending=killed"), "{line}");
}

/// Posts on kept connections, with pauses in which they are idle, until SIGINT. An error ends it.
const NODE_CLIENT: &str = "
    const http = require('http'), agent = new http.Agent({ keepAlive: true });
    let answers = 0, isOver = false;
    const ask = () => http.request(process.argv[1], { agent, method: 'POST' }, response => {
        answers += response.statusCode == 200;
        response.resume().on('end', () => isOver || setTimeout(ask, answers % 20));
    }).end();
    process.on('SIGINT', () => isOver = true).on('exit', () => console.log(answers));
    for (let count = 0; count < 8; count++) ask();";

#[test]
fn nodes_agent_meets_no_error_in_upgrades_and_each_request_has_one_whole_line() {
    let log = "access_log = { destination = 'access.log', format = 'json' }";
    let stage = Stage::new("http", &format!("{log}\n{HELLO}"));
    let url = format!("http://{}/", stage.address);
    let mut node = Process::spawn(program("node", "nodejs").args(["-e", NODE_CLIENT, &url]));
    let wait_for_traffic = || {
        wait_until("traffic", || stage.proxy.metric("stillwell_http_responses_total", &[]) > 50);
    };
    wait_for_traffic();
    for _ in 0..3 {
        stage.proxy.upgrade();
        wait_for_traffic();
    }
    node.signal(Signal::INT);
    assert!(node.wait().success(), "{}", node.stderr());
    let answers = node.stdout().trim().parse().unwrap();
    let lines = stage.json_lines("access.log", answers);
    assert!(lines.len() == answers && lines.iter().all(|line| line["ending"] == "complete"));
}
