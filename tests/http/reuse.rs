//! Who gets which server connection.

use crate::scene::Scene;
use crate::support::wire::{GET, OK, POST, Wire};

const LOGIN: &str = "GET / HTTP/1.1|Host: a|Authorization: NTLM YQ==||";

fn numbered(mode: &str) -> Scene {
    Scene::new("", &format!("reuse = \"{mode}\"")).numbered("Keep-Alive: timeout=600|")
}

/// The connections that serve the first request of each of `count` new clients.
fn first_requests(scene: &Scene, count: usize) -> Vec<String> {
    (0..count).map(|_| scene.client().ask(GET)).collect()
}

#[test]
fn auto_and_always_give_one_connection_to_everyone() {
    for mode in ["auto", "always"] {
        let scene = numbered(mode);
        assert_eq!(first_requests(&scene, 5), ["1"; 5]);
        assert_eq!(scene.client().ask("POST / HTTP/1.1|Host: a|Connection: close||"), "1");
        assert_eq!(scene.client().ask(POST), "1");
    }
}

#[test]
fn safe_dials_for_every_first_request_and_shares_after_it() {
    let scene = numbered("safe");
    let (mut one, mut two) = (scene.client(), scene.client());
    assert_eq!([one.ask(GET), one.ask(GET), two.ask(GET)], ["1", "1", "2"]);
    assert_eq!(first_requests(&scene, 2), ["3", "4"]);
    for _ in 0..5 {
        assert!(one.ask(GET).parse::<u32>().unwrap() <= 4);
    }
}

#[test]
fn aggressive_gives_a_first_request_only_a_connection_that_has_been_reused() {
    let scene = numbered("aggressive");
    let mut client = scene.client();
    assert_eq!([client.ask(GET), scene.client().ask(GET)], ["1", "2"]);
    let proven = client.ask(GET);
    assert_eq!(scene.client().ask(GET), proven);
}

#[test]
fn safe_connections_go_first_to_requests_that_cannot_be_repeated() {
    for (mode, request) in [("auto", POST), ("always", GET)] {
        let scene = Scene::with_servers(1, &format!("reuse = \"{mode}\""));
        let (mut other_client, mut idle) = scene.relay(GET, "");
        let (mut client, mut safe) =
            scene.relay(GET, "HTTP/1.1 200 OK|Keep-Alive: timeout=600|Content-Length: 2||ok");
        client.expect(OK).send(GET);
        safe.expect(GET).send(OK);
        client.expect(OK);
        idle.send(OK);
        other_client.expect(OK);
        let mut newcomer = scene.client();
        newcomer.send(request);
        safe.expect(request);
    }
}

#[test]
fn never_keeps_a_connection_for_its_client_and_closes_it_when_the_client_goes() {
    let scene = Scene::new("", "reuse = \"never\"");
    let mut pairs = [(); 2].map(|()| scene.relay(GET, OK));
    for (client, server) in &mut pairs {
        client.expect(OK).send(POST);
        server.expect(POST).send(OK);
        client.expect(OK);
    }
    for (client, mut server) in pairs {
        drop(client);
        server.expect_close();
    }
}

#[test]
fn never_keeps_one_connection_to_each_server() {
    let scene = Scene::with_servers(2, "reuse = \"never\"").numbered("");
    let mut client = scene.client();
    assert_eq!([(); 6].map(|()| client.ask(GET)), ["1", "2", "1", "2", "1", "2"]);
    assert_eq!(scene.client().ask(GET), "3");
}

#[test]
fn stray_bytes_end_a_connection_whenever_they_come() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(GET, &format!("{OK}{OK}"));
    server.expect_close();
    client.expect(OK).send(GET);
    let mut server = scene.accept();
    server.expect(GET).send(OK);
    client.expect(OK);
    server.send("HTTP/1.1 408 Request Timeout||").expect_close();
    client.send(GET);
    scene.accept().expect(GET).send(OK);
    client.expect(OK);
}

fn expect_private(scene: &Scene, mut owner: Wire, mut server: Wire) {
    let (mut other, _shared) = scene.relay(GET, OK);
    other.expect(OK);
    for request in [GET, POST] {
        owner.send(request);
        server.expect(request).send(OK);
        owner.expect(OK);
    }
    drop(owner);
    server.expect_close();
}

#[test]
fn credentials_for_a_connection_make_it_private() {
    for credentials in [
        "Authorization: NTLM YQ==",
        "authorization: negotiate YQ==",
        "Proxy-Authorization: NTLM YQ==",
        "Authorization: Kerberos YQ==",
        "Authorization: CredSSP YQ==",
    ] {
        let scene = Scene::new("", "");
        let (mut client, server) =
            scene.relay(&format!("GET / HTTP/1.1|Host: a|{credentials}||"), OK);
        client.expect(OK);
        expect_private(&scene, client, server);
    }
}

#[test]
fn a_challenge_for_a_connection_makes_it_private() {
    for challenge in
        ["401 Who|WWW-Authenticate: Basic realm=a, Negotiate", "407 Who|Proxy-Authenticate: NTLM"]
    {
        let scene = Scene::new("", "reuse = \"always\"");
        let response = format!("HTTP/1.1 {challenge}|Content-Length: 0||");
        let (mut client, server) = scene.relay(GET, &response);
        client.expect(&response);
        expect_private(&scene, client, server);
    }
}

#[test]
fn a_client_with_a_private_connection_leaves_the_round_robin() {
    let scene = Scene::with_servers(3, "").numbered("");
    let mut owner = scene.client();
    assert_eq!([LOGIN, GET, GET, POST].map(|request| owner.ask(request)), ["1"; 4]);
    assert!(!first_requests(&scene, 6).contains(&"1".to_owned()));
}
