//! A client can't make a server that waits for it look faulty.

use std::thread;
use std::time::Duration;

use crate::scene::Scene;
use crate::support::wait_until;
use crate::support::wire::GET;

const HALF: &str = "POST / HTTP/1.1|Host: a|Content-Length: 2||o";
const ECHO: &str = "HTTP/1.1 200 OK|Content-Length: 2||o";

#[test]
fn a_client_that_stalls_an_echo_is_the_one_that_has_timed_out() {
    let scene = Scene::new("body_timeout = '1s'", "");
    let (mut client, _server) = scene.relay(HALF, ECHO);
    client.expect(ECHO).expect_close();
    assert_eq!((scene.failures("body_timeout"), scene.failures("response_timeout")), (1, 0));
}

#[test]
fn a_response_that_ends_with_its_unfinished_request_is_not_the_servers_failure() {
    let scene = Scene::with_servers(2, "[http.backend.app.eject]\nfailures = 1");
    let (mut client, mut server) = scene.relay(HALF, ECHO);
    client.expect(ECHO).half_close();
    server.expect_close();
    drop(server);
    client.expect_close();
    assert_eq!(scene.failures("incomplete_request"), 1);
    assert!(scene.proxy.rows("servers").iter().all(|row| !row.to_string().contains("\"ejected\"")));
}

#[test]
fn a_server_that_was_never_asked_for_a_100_does_not_owe_one() {
    let scene = Scene::new("body_timeout = '200ms'", "response_timeout = '200ms'");
    let mut client = scene.client();
    client
        .send("PUT / HTTP/1.1|Host: a|Connection: expect|Expect: 100-continue|Content-Length: 2||");
    let mut server = scene.accept();
    server.expect("PUT / HTTP/1.1|Host: a|Content-Length: 2||");
    client.expect_failure(408);
}

#[test]
fn a_client_that_breaks_off_a_response_has_not_given_up_waiting() {
    const BEGUN: &str = "HTTP/1.1 200 OK|Content-Length: 9||half";
    let scene = Scene::new("", "");
    let _crowd: Vec<_> = (0..8).map(|_| scene.relay(GET, "")).collect();
    let mut gone = 0;
    let mut count_after_leaving = |response: &str| {
        let (mut client, _server) = scene.relay(GET, response);
        client.expect(response);
        // One that leaves sooner is never counted.
        thread::sleep(Duration::from_millis(30));
        client.reset();
        gone += 1;
        scene.wait_for_failures("client_gone", gone);
        scene.proxy.metric("stillwell_pool_overload_total", &[("reason", "wasted_unqueued")])
    };
    wait_until("clients to be watched", || count_after_leaving("") > 0);
    assert_eq!([count_after_leaving(BEGUN), count_after_leaving("")], [1, 2]);
}
