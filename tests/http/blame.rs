//! A client can't make a server that waits for it look faulty.

use crate::scene::Scene;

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
