//! Backups, drain, maintenance and slow start.

use crate::support::farm::{Farm, HELD, answer, get, tally};
use crate::support::wait_until;
use crate::support::wire::{GET, POST};

const CHECKED: &str = "[http.backend.app.check]\npath = \"/health\"\ninterval = \"50ms\"\ntimeout = \"20s\"\nrise = 1\nfall = 1";

fn set_sick(farm: &Farm, server: usize, is_sick: bool) {
    farm.servers[server].log(|log| log.is_sick = is_sick);
    let (name, state) = (["a", "b", "c"][server], if is_sick { "down" } else { "ready" });
    farm.proxy.wait_for_metric("stillwell_server_state", &[("server", name), ("state", state)], 1);
}

#[test]
fn backups_serve_only_while_no_other_server_can() {
    let (backup, off) = ("backup = true", "state = \"maintenance\"");
    assert_eq!(Farm::start(1, &[backup, "", backup], "").ask(GET, 4), "bbbb");
    assert_eq!(Farm::start(1, &[off, backup, backup], "").ask(GET, 4), "bcbc");
    let first_only =
        Farm::start(1, &["!", "!backup = true", backup, backup], "use_backups = \"first\"");
    assert_eq!(first_only.ask(POST, 4), "cccc");
}

#[test]
fn a_backup_hands_back_when_a_server_returns() {
    let farm = Farm::start(2, &["", "backup = true"], CHECKED);
    assert_eq!(farm.ask(GET, 2), "aa");
    set_sick(&farm, 0, true);
    assert_eq!(farm.ask(GET, 2), "bb");
    set_sick(&farm, 0, false);
    assert_eq!(farm.ask(GET, 2), "aa");
}

#[test]
fn drain_and_weight_zero_take_only_their_own_clients_and_maintenance_none() {
    let servers = [
        "cookie = \"a\"",
        "cookie = \"b\", state = \"drain\"",
        "cookie = \"c\", weight = 0",
        "cookie = \"d\", state = \"maintenance\"",
    ];
    let farm =
        Farm::start(2, &servers, "sticky = { cookie = \"s\" }\nmin_connections_per_server = 1");
    assert_eq!(farm.ask(GET, 4), "aaaa");
    let names = ["b", "c", "d"].map(|name| farm.ask(&get("/", &format!("Cookie: s={name}|")), 1));
    assert_eq!(names, ["b", "c", "a"]);
    assert_eq!(
        farm.proxy.metric("stillwell_server_state", &[("server", "b"), ("state", "drain")]),
        1
    );
    assert_eq!(farm.servers[3].log(|log| log.connections), 0);
}

#[test]
fn with_no_server_in_service_the_answer_is_503_at_once() {
    let farm =
        Farm::start(1, &["state = \"drain\"", "state = \"maintenance\""], "queue_timeout = \"1h\"");
    assert!(farm.client().send(GET).expect_failure(503).contains("No server is in service"));
}

#[test]
fn those_who_wait_for_a_server_that_goes_down_move_on_at_once() {
    let keys = format!("queue_timeout = \"1h\"\nsticky = {{ cookie = \"s\" }}\n{CHECKED}");
    let farm = Farm::start(2, &["cookie = \"a\", max_requests = 1", "max_requests = 1"], &keys);
    let _held = farm.hold(&get("/held", "Cookie: s=a|"));
    let mut waiter = farm.queue(&get("/", "Cookie: s=a|"));
    set_sick(&farm, 0, true);
    assert_eq!(answer(&mut waiter), "b");

    let _held = farm.hold(HELD);
    let mut waiter = farm.queue(GET);
    set_sick(&farm, 1, true);
    waiter.expect_failure(503);
}

#[test]
fn a_server_that_returns_starts_slowly_but_none_does_at_the_start() {
    let returned = |slow_start| {
        let farm = Farm::start(1, &["", ""], &format!("slow_start = \"{slow_start}\"\n{CHECKED}"));
        farm.proxy.wait_for_metric("stillwell_server_state", &[("state", "ready")], 2);
        assert_eq!(tally(&farm.ask(GET, 20)), "a10 b10");
        set_sick(&farm, 1, true);
        set_sick(&farm, 1, false);
        farm
    };
    assert_eq!(tally(&returned("1h").ask(GET, 42)), "a40 b2");
    let farm = returned("500ms");
    wait_until("the full weight", || tally(&farm.ask(GET, 100)) == "a50 b50");
}
