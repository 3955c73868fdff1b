//! Servers that send what they must not, or leave unread what they must read.

use std::thread::sleep;
use std::time::Duration;

use crate::scene::Scene;
use crate::support::wire::{GET, OK, POST};

const HEAD: &str = "HEAD / HTTP/1.1|Host: a||";
const BODILESS: [(&str, &str); 3] = [
    (HEAD, "HTTP/1.1 200 OK|Content-Length: 4||"),
    (GET, "HTTP/1.1 304 Not Modified|Content-Length: 4||"),
    (GET, "HTTP/1.1 204 No Content||"),
];
const GET_WITH_BODY: &str = "GET / HTTP/1.1|Host: a|Content-Length: 2||hi";

#[test]
fn a_server_that_has_sent_a_forbidden_body_is_not_trusted_after_such_a_response_again() {
    for ((request, response), is_late) in BODILESS.into_iter().zip([false, true, true]) {
        let scene = Scene::new("", "");
        let (early, late) = if is_late { ("", "body") } else { ("body", "") };
        let (mut client, mut server) = scene.relay(request, &format!("{response}{early}"));
        client.expect(response);
        server.send(late).expect_close();

        let (mut client, mut server) = scene.relay(GET, OK);
        client.expect(OK).send(request);
        server.expect(request).send(response).expect_close();
        client.expect(response);
    }
}

#[test]
fn a_forbidden_body_that_crosses_the_next_request_costs_only_one_that_cannot_be_replayed() {
    let (request, response) = BODILESS[0];
    let lasting = response.replace("OK|", "OK|Keep-Alive: timeout=600|");
    for next in [GET, POST] {
        let scene = Scene::new("", "");
        let (mut client, mut server) = scene.relay(request, &lasting);
        client.expect(response);
        let mut other = scene.client();
        other.send(next);
        server.expect(next).send(&format!("body{OK}")).expect_close();
        if next == GET {
            scene.accept().expect(GET).send(OK).half_close().expect_close();
            other.expect(OK);
        } else {
            other.expect_failure(502);
            scene.expect_no_connection();
        }
        scene.relay(request, response).1.expect_close();
    }
}

#[test]
fn a_servers_farewell_to_an_idle_connection_is_not_taken_for_a_body() {
    let (scene, (request, response)) = (Scene::new("", ""), BODILESS[0]);
    let (mut client, mut server) = scene.relay(request, response);
    client.expect(response);
    server.send("HTTP/1.1 408 Request Timeout|Connection: close||").expect_close();
    let (mut client, mut server) = scene.relay(request, response);
    client.expect(response).send(GET);
    server.expect(GET);
}

#[test]
fn no_other_client_gets_a_connection_whose_server_may_take_a_body_for_a_request() {
    let too_large = "HTTP/1.1 413 Content Too Large|Content-Length: 0||";
    for (request, response) in [(GET_WITH_BODY, OK), (POST, too_large)] {
        let scene = Scene::new("", "");
        let (mut owner, mut server) = scene.relay(request, response);
        owner.expect(response);
        scene.relay(GET, OK).0.expect(OK);
        owner.send(GET);
        server.expect(GET).send(OK);
        owner.expect(OK);
        drop(owner);
        server.expect_close();
    }
}

/// The pause ages the connection.
#[test]
fn a_post_keeps_clear_of_the_idle_limit_on_a_private_connection_too() {
    let scene = Scene::new("", "");
    let brief = "HTTP/1.1 200 OK|Keep-Alive: timeout=0|Content-Length: 2||ok";
    let (mut client, mut server) = scene.relay(GET_WITH_BODY, brief);
    client.expect(OK);
    sleep(Duration::from_millis(10));
    client.send(POST);
    server.expect_close();
    scene.accept().expect(POST).send(OK);
    client.expect(OK);
}
