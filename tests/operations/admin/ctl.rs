//! How `ctl` finds a proxy, and what it prints.

use std::fs;

use super::rig::{POSTGRES, after, api, has, origin, pooled, web};
use crate::support::postgres_wire::Wire;
use crate::support::{Directory, Proxy, curl, finish, stillwell};

#[test]
fn every_list_has_a_table_and_the_overview_has_them_together() {
    let proxy = Proxy::start(&pooled("pool_size = 7"));
    let mut holder = after(&proxy, "begin");
    let process = holder.process();
    for (list, heading, cell) in [
        ("status", "version", "serving"),
        ("listeners", "MAX_CLIENTS", &*proxy.address("main").to_string()),
        ("clients", "STATE_FOR", "idle_in_transaction"),
        ("pools", "SIZE", "shop"),
        ("connections", "PROCESS", &process),
        ("servers", "WEIGHT", &POSTGRES.address().to_string()),
    ] {
        let table = proxy.ctl(&[list]).success();
        let (first, rest) = table.split_once('\n').unwrap();
        has(first, heading);
        has(rest, cell);
    }
    let overview = api(&proxy, "overview");
    assert_eq!(overview["status"]["pid"], proxy.id());
    assert_eq!(overview["pools"][0]["size"], 7);
    assert_eq!(overview["holders"][0]["database"], "shop");
    assert_eq!(overview["clients"][0]["state"], "idle_in_transaction");
    assert!(overview["backends"][0]["leases"].as_u64() > Some(0), "{overview}");
}

#[test]
fn a_clients_text_neither_moves_the_cursor_nor_breaks_the_table() {
    let name = "x\x1b[2J\r\ny\u{9b}\u{202e}";
    POSTGRES.sql(&format!("create role \"{name}\" login"));
    let proxy = Proxy::start(&pooled(""));
    let mut client = Wire::start(proxy.address("main"), &[("user", name), ("database", "shop")]);
    client.ready();
    assert_eq!(client.sql("begin"), "C ZT");

    let table = proxy.ctl(&["clients"]).success();
    assert_eq!(table.lines().count(), 2, "{table}");
    has(&table, r"x\u{1b}[2J\r\ny\u{9b}\u{202e}");
    let blocked = proxy.ctl(&["pause", "--user", name, "--timeout", "10ms"]).failure();
    assert_eq!(blocked.lines().count(), 1, "{blocked}");
    proxy.wait_for_log("gave up pausing");
    for text in [blocked, proxy.ctl(&["pools", "--json"]).success(), proxy.log()] {
        assert!(!text.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    assert_eq!(proxy.rows("clients")[0]["user"], name);
}

#[test]
fn the_address_comes_from_a_flag_a_configuration_or_the_environment() {
    let proxy = Proxy::start(&web("app", &[origin("a")], "", ""));
    let (file, nowhere) =
        (proxy.directory().join("stillwell.toml"), proxy.directory().join("none"));
    let status = |variable: &std::path::Path| {
        let mut command = stillwell();
        command.args(["ctl", "status"]).env("STILLWELL_ADMIN", variable);
        command
    };
    let port = proxy.admin_address().port().to_string();
    has(&finish(&mut status(&proxy.directory().join("admin.sock"))).success(), "serving");
    has(&finish(status(&nowhere).arg("--config").arg(file)).success(), "serving");
    has(&finish(status(&nowhere).args(["--admin", &port])).success(), "serving");

    let lost = finish(&mut status(&nowhere));
    assert_eq!(lost.status.code(), Some(3));
    has(&lost.stderr, "[admin] table");
    let stranger = finish(status(&nowhere).args(["--admin", &proxy.address("app").to_string()]));
    has(&stranger.failure(), "no admin listener");
}

#[test]
fn over_a_port_a_command_takes_its_token_from_a_file_or_the_environment() {
    let admin = "[admin]\naddress = '127.0.0.1:0'\ntoken = 'sesame'";
    let proxy = Proxy::start(&(web("app", &[origin("a")], "", "") + admin));
    let denied = proxy.ctl(&["reload"]);
    assert_eq!(denied.status.code(), Some(5));
    has(&denied.stderr, "--token-file");

    finish(proxy.ctl_command(&["drain", "a"]).env("STILLWELL_ADMIN_TOKEN", "sesame")).success();
    let directory = Directory::new().unwrap();
    let file = directory.path().join("token");
    fs::write(&file, "sesame\n").unwrap();
    finish(proxy.ctl_command(&["enable", "a", "--token-file"]).arg(file)).success();
    has(&proxy.wait_for_log("enabled server a"), "token from 127.0.0.1:");
    assert!(!proxy.log().contains("sesame"));
}

#[test]
fn a_failed_reload_shows_the_files_diagnostics() {
    let proxy = Proxy::start(&web("app", &[origin("a")], "", ""));
    proxy.rewrite(&web("app", &[origin("a")], "", "resue = 'never'"));
    let failed = proxy.ctl(&["reload"]);
    assert_eq!(failed.status.code(), Some(1));
    has(&failed.stderr, "stillwell.toml:");
    has(&failed.stderr, "did you mean `reuse`?");
    assert!(
        !failed.stderr.contains("error: error") && !failed.stderr.contains(r"\n"),
        "{failed:?}"
    );
}

#[test]
fn ordinary_mistakes_are_answered_with_the_way_out() {
    let proxy = Proxy::start(&pooled("[postgres.database.shop]"));
    has(&proxy.ctl(&["pause", "shop"]).failure(), "no backend \"shop\" (that is a database)");
    has(&proxy.ctl(&["kill", "--backend", "db"]).failure(), "--all");
    assert_eq!(proxy.ctl(&["resume"]).success(), "nothing was paused");

    proxy.rewrite("nonsense");
    let file = proxy.directory().join("stillwell.toml");
    let failed = finish(stillwell().args(["ctl", "explain", "--config"]).arg(file)).failure();
    has(&failed, "stillwell.toml:");
    has(&failed, "give --admin");
}

#[test]
fn a_stop_with_a_target_is_refused_rather_than_ending_the_process() {
    let proxy = Proxy::start(&web("app", &[origin("a")], "", ""));
    let mut stop = curl();
    stop.arg("--unix-socket").arg(proxy.directory().join("admin.sock"));
    stop.args(["--json", r#"{"command": "stop", "target": {"server": "a"}}"#]);
    has(&finish(stop.arg("localhost/api/commands")).stdout, "unknown field `target`");
    assert_eq!(api(&proxy, "status")["phase"], "serving");
}
