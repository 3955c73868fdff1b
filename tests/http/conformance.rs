//! What the RFCs ask of a gateway beyond parsing.

use rustix::process::Signal;

use crate::scene::Scene;
use crate::support::wire::{GET, OK};

#[test]
fn no_name_for_http_is_offered_as_an_upgrade() {
    let scene = Scene::new("", "");
    let (mut client, mut server) = scene.relay(GET, OK);
    for offer in ["h2c", "H2", "h2c-14", "HTTP/2.0", "chat, h2"] {
        client
            .expect(OK)
            .send(&format!("GET / HTTP/1.1|Host: a|Connection: upgrade|Upgrade: {offer}||"));
        server.expect(GET).send(OK);
    }
}

#[test]
fn an_old_client_does_not_take_the_proxys_death_for_the_end_of_a_body() {
    let scene = Scene::new("", "");
    let mut client = scene.client();
    client.send("GET / HTTP/1.0|Host: a||");
    let mut server = scene.accept();
    server.expect(GET).send("HTTP/1.1 200 OK||half");
    client.expect("HTTP/1.1 200 OK|Connection: close||half");
    scene.proxy.signal(Signal::KILL);
    client.expect_reset();
}

#[test]
fn the_statistics_page_asks_for_a_form_that_waits_for_100() {
    let scene = Scene::new("[[http.listener.web.rule]]\nstats = { uri = '/stats' }", "");
    let mut client = scene.client();
    client.send("POST /stats HTTP/1.1|Host: a|Expect: 100-continue|Content-Length: 3||");
    assert!(client.expect("HTTP/1.1 100 Continue||").send("a=b").message().is_some());
}

#[test]
fn a_body_is_not_compressed_against_its_digest_or_the_clients_wish() {
    let scene = Scene::new("[[http.listener.web.rule]]\ncompress = {}", "");
    let (mut client, mut server) = scene.relay(GET, OK);
    client.expect(OK);
    for (asked, answered, is_compressed) in [
        ("", "Content-Digest: sha-256=:YQ==:|", false),
        ("", "Content-MD5: YQ==|", false),
        ("Cache-Control: no-transform|", "", false),
        ("", "", true),
    ] {
        let request = format!("GET / HTTP/1.1|Host: a|Accept-Encoding: gzip|{asked}|");
        client.send(&request);
        server.expect(&request).send(&format!("HTTP/1.1 200 OK|{answered}Content-Length: 2||ok"));
        let (head, _) = client.message().unwrap();
        assert_eq!(head.contains("|Content-Encoding: gzip|"), is_compressed, "{head}");
    }
}

#[test]
fn a_client_that_likes_identity_best_gets_it() {
    let scene = Scene::new("[[http.listener.web.rule]]\ncompress = {}", "");
    let request = "GET / HTTP/1.1|Host: a|Accept-Encoding: gzip;q=0.5, identity||";
    let (mut client, mut server) = scene.relay(request, OK);
    let request = request.replace("q=0.5", "q=1");
    client.expect(OK).send(&request);
    server.expect(&request).send(OK);
    assert!(client.message().unwrap().0.contains("|Content-Encoding: gzip|"));
}

#[test]
fn a_304_does_not_undo_what_compression_has_changed() {
    let scene = Scene::new("[[http.listener.web.rule]]\ncompress = {}", "");
    let (mut client, mut server) = scene.relay(GET, OK);
    client.expect(OK);
    for (held, answered, passed_on) in [
        (r#"W/"1""#, r#"ETag: "1"|Accept-Ranges: bytes|Content-Length: 0"#, r#"ETag: W/"1""#),
        (r#"W/"2", "1""#, r#"ETag: "1""#, r#"ETag: "1""#),
        (r#"W/"1""#, "Vary: Origin", "Vary: Origin|Vary: Accept-Encoding"),
    ] {
        let request =
            format!("GET / HTTP/1.1|Host: a|Accept-Encoding: gzip|If-None-Match: {held}||");
        client.send(&request);
        server.expect(&request).send(&format!("HTTP/1.1 304 Same|{answered}||"));
        client.expect(&format!("HTTP/1.1 304 Same|{passed_on}||"));
    }
}

#[test]
fn the_manuals_rules_add_via_and_date() {
    let manual = include_str!("../../docs/http.md").split_once("## Conformance").unwrap().1;
    let rules = &manual[manual.find("[[http.listener.web.rule]]").unwrap()..];
    let rules = rules.split_once("\n[http.backend").unwrap().0;
    let scene = Scene::new(rules, "");
    let mut client = scene.client();
    client.send(GET).send(GET);
    let mut server = scene.accept();
    let via = "GET / HTTP/1.1|Host: a|Via: 1.1 stillwell||";
    server.expect(via).send(OK).expect(via).send("HTTP/1.1 204 None|Date: then||");
    assert!(client.message().unwrap().0.ends_with(" GMT||"));
    client.expect("HTTP/1.1 204 None|Date: then||");
}
