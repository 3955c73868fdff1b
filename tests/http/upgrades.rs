//! Tunnels after a 101 response.

use crate::scene::Scene;
use crate::support::wire::{GET, OK, Wire};

const UPGRADE: &str = "GET / HTTP/1.1|Host: a|Upgrade: chat|Connection: Upgrade||";
const SWITCH: &str = "HTTP/1.1 101 Switching Protocols|Upgrade: chat|Connection: Upgrade||";

fn tunnel(scene: &Scene) -> (Wire, Wire) {
    let (mut client, server) = scene.relay(UPGRADE, SWITCH);
    client.expect(SWITCH);
    (client, server)
}

#[test]
fn bytes_that_come_with_either_head_are_kept() {
    let scene = Scene::new("", "");
    let mut client = scene.client();
    client.send(&format!("{UPGRADE}early"));
    let mut server = scene.accept();
    server.expect(UPGRADE).send(&format!("{SWITCH}first")).expect("early").send("second");
    client.expect(SWITCH).expect("firstsecond").send("late");
    server.expect("late");
    assert_eq!(scene.responses("1xx"), 1);
}

#[test]
fn either_side_may_half_close_first() {
    let scene = Scene::new("", "");
    let ((client, server), (other_client, other_server)) = (tunnel(&scene), tunnel(&scene));
    for (mut first, mut second) in [(client, server), (other_server, other_client)] {
        first.send("last").half_close();
        second.expect("last").expect_close();
        second.send("reply").half_close();
        first.expect("reply").expect_close();
    }
}

#[test]
fn a_reset_is_passed_on_as_a_reset() {
    let scene = Scene::new("", "");
    let (mut client, server) = tunnel(&scene);
    server.reset();
    client.expect_reset();
}

#[test]
fn the_tunnel_begins_after_the_requests_body() {
    let scene = Scene::new("", "");
    let request =
        "POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked|Upgrade: chat|Connection: Upgrade||";
    let (mut client, mut server) = scene.relay(request, SWITCH);
    client.expect(SWITCH).send("2;x|hi|0||2;x|");
    server.expect("2|hi|0||2;x|");
}

#[test]
fn after_a_declined_upgrade_what_follows_is_still_checked() {
    let scene = Scene::new("", "");
    let mut client = scene.client();
    client.send(&format!("{UPGRADE}{GET}GET / HTTP/1.1||"));
    scene.accept().expect(UPGRADE).send(OK).expect(GET).send(OK);
    client.expect(OK).expect(OK).expect_failure(400);
}

#[test]
fn a_switch_to_another_protocol_than_the_one_offered_is_a_502() {
    let scene = Scene::new("", "");
    scene.relay(UPGRADE, &SWITCH.replace("chat", "h2c")).0.expect_failure(502);
}

#[test]
fn a_silent_tunnel_ends_at_tunnel_timeout() {
    let scene = Scene::new("tunnel_timeout = \"200ms\"", "");
    let (mut client, mut server) = tunnel(&scene);
    client.expect_close();
    server.expect_close();
}
