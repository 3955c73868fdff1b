//! Budgets, the queue behind them, and clients that leave it.

use std::thread::sleep;
use std::time::Duration;

use crate::scene::{Scene, Setup};
use crate::support::wire::{GET, OK, POST, Wire};

const ONE_AT_A_TIME: &str = "max_connections = 1";

#[test]
fn each_budget_makes_the_second_request_wait_for_the_first() {
    for key in
        ["max_connections", "max_connections_per_server", "max_requests", "max_requests_per_server"]
    {
        let scene = Scene::new("", &format!("{key} = 1"));
        let (mut first, mut server) = scene.relay(GET, "");
        let mut second = scene.queue(POST);
        server.send(OK).expect(POST).send(OK);
        first.expect(OK);
        second.expect(OK);
        scene.expect_no_connection();
    }
}

#[test]
fn a_backends_budget_spans_its_servers_and_a_servers_does_not() {
    for key in ["max_connections", "max_requests"] {
        let scene = Scene::with_servers(2, &format!("{key} = 1\nqueue_timeout = \"1s\""));
        let _busy = scene.relay(GET, "");
        scene.client().send(GET).expect_failure(503);
        assert_eq!(scene.failures("queue_timeout"), 1);

        let scene = Scene::with_servers(2, &format!("{key}_per_server = 1"));
        let _both = [scene.relay(GET, ""), scene.relay(GET, "")];
    }
}

/// Lets `leave` act on a queued client, then shows that the server sees only the request behind it.
fn expect_to_leave_the_queue(reason: &str, leave: impl FnOnce(Wire)) {
    let scene = Scene::new("", ONE_AT_A_TIME);
    let (_first, mut server) = scene.relay(GET, "");
    leave(scene.queue(POST));
    scene.wait_for_failures(reason, 1);
    let _last = scene.queue(GET);
    server.send(OK).expect(GET);
}

#[test]
fn a_queued_client_that_resets_never_reaches_the_server() {
    expect_to_leave_the_queue("client_gone", Wire::reset);
}

#[test]
fn a_queued_client_that_gives_up_never_reaches_the_server() {
    expect_to_leave_the_queue("abandoned", |mut client| {
        sleep(Duration::from_millis(300));
        client.half_close().expect_failure(503);
    });
}

#[test]
fn a_queued_client_that_half_closes_with_the_end_of_its_request_is_served() {
    let scene = Scene::new("", ONE_AT_A_TIME);
    let (_first, mut server) = scene.relay(GET, "");
    let mut client = scene.queue(POST.trim_end_matches("hi"));
    sleep(Duration::from_millis(300));
    // Corked, the last bytes and the FIN travel in one segment however slow this thread is.
    rustix::net::sockopt::set_tcp_cork(client.socket(), true).unwrap();
    client.send("hi").half_close();
    sleep(Duration::from_millis(300));
    server.send(OK).expect(POST).send(OK);
    client.expect(OK).expect_close();
}

#[test]
fn past_max_clients_a_client_waits_for_a_seat() {
    let scene = Scene::new("max_clients = 1", "");
    let (mut first, mut server) = scene.relay(GET, OK);
    let mut second = scene.client();
    second.send(POST);
    first.expect(OK).send(GET);
    server.expect(GET).send("HTTP/1.1 200 OK|Connection: close|Content-Length: 2||ok");
    first.expect(OK).half_close();
    scene.accept().expect(POST).send(OK);
    second.expect(OK);
}

#[test]
fn past_max_clients_a_client_is_refused_at_once_or_at_admission_timeout() {
    for keys in ["when_full = \"refuse\"", "admission_timeout = \"200ms\""] {
        let scene = Scene::new(&format!("max_clients = 1\n{keys}"), "");
        let _seated = scene.relay(GET, OK);
        scene.client().send(POST).expect_failure(503);
        assert_eq!(scene.failures("too_many_clients"), 1);
    }
}

#[test]
fn idle_clients_make_room_when_descriptors_run_out() {
    let scene =
        Setup { descriptors: Some(128), listener_keys: "idle_timeout = \"1h\"", ..Setup::USUAL }
            .start()
            .numbered("");
    let mut clients = Vec::new();
    for _ in 0..200 {
        let mut client = scene.client();
        client.ask(GET);
        clients.push(client);
    }
    assert!(scene.proxy.metric("stillwell_listener_shed_clients_total", &[]) > 0);
    assert_eq!(scene.responses("2xx"), 200);
}
