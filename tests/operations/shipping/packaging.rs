use std::fs;
use std::process::Command;

use serde_json::Value;

use super::in_repository;
use crate::support::{
    Directory, Postgres, Process, Proxy, Signal, finish, program, psql, stillwell, wait_until,
};

/// A packaged file, for the binary under test and with `directory` as its /run/stillwell and
/// /etc/stillwell.
fn relocated(file: &str, directory: &Directory) -> String {
    let (binary, directory) = (stillwell(), directory.path().display().to_string());
    let text = fs::read_to_string(in_repository("packaging").join(file)).unwrap();
    let text = text.replace("/usr/bin/stillwell", binary.get_program().to_str().unwrap());
    text.replace("/run/stillwell", &directory).replace("/etc/stillwell", &directory)
}

#[test]
fn systemd_finds_no_fault_in_the_units_and_little_exposure() {
    let directory = Directory::new().unwrap();
    let units = ["stillwell.service", "stillwell.socket"].map(|name| {
        let path = directory.path().join(name);
        fs::write(&path, relocated(&format!("systemd/{name}"), &directory)).unwrap();
        path
    });
    let analyze = || program("systemd-analyze", "systemd");
    let verdict = finish(analyze().args(["verify", "--man=no"]).args(&units));
    assert!(verdict.status.success() && !verdict.stderr.contains("stillwell."), "{verdict:?}");
    finish(analyze().args(["security", "--offline=yes", "--threshold=20"]).arg(&units[0]))
        .success();
}

#[test]
fn the_units_commands_run_reload_and_drain_the_packaged_configuration() {
    let directory = Directory::new().unwrap();
    let server = Postgres::builder().hba("host all all 127.0.0.1/32 scram-sha-256").start();
    server.sql("alter role postgres password 'secret'");
    let unit = relocated("systemd/stillwell.service", &directory).replace("$$", "$");
    let command = |key: &str| {
        let line = unit.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        let words = shlex::split(line.trim_start_matches('-')).unwrap();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command
    };
    let config = relocated("stillwell.toml", &directory);
    let config = config.replace("127.0.0.1:5432", &server.address().to_string());
    let file = directory.path().join("stillwell.toml");
    fs::write(&file, &config).unwrap();
    let mut proxy = Proxy::spawn(&mut command("ExecStart="));

    // With no port, it can't be in another program's way.
    assert!(proxy.addresses("main").iter().all(|address| address.starts_with('/')));
    let mut client = psql(server.address(), "postgres", "postgres");
    client.env("PGHOST", directory.path()).env("PGPORT", "6432").env("PGPASSWORD", "secret");
    let _client = Process::spawn(client.args(["-c", "select pg_sleep(600)"]));
    let of_sleepers = "from pg_stat_activity where wait_event = 'PgSleep'";
    wait_until("the query", || server.sql(&format!("select count(*) {of_sleepers}")) == "1");

    finish(&mut command("ExecReload=")).success();
    fs::write(&file, config.replace("pool_size", "pool_sise")).unwrap();
    assert!(finish(&mut command("ExecReload=")).failure().contains("pool_sise"));

    proxy.signal(Signal::TERM);
    proxy.wait_for_log("draining");
    assert_eq!(server.sql(&format!("select count(*) {of_sleepers}")), "1");
    server.sql(&format!("select pg_cancel_backend(pid) {of_sleepers}"));
    wait_until("the proxy to end", || !proxy.is_running());
}

#[test]
fn only_one_package_has_a_binary_so_that_cargo_install_needs_no_name() {
    let mut binaries = Vec::new();
    for manifest in ["Cargo.toml", "tests/drivers/sqlx/Cargo.toml"] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline", "--manifest-path"]);
        let metadata = finish(cargo.arg(in_repository(manifest))).success();
        let metadata: Value = serde_json::from_str(&metadata).unwrap();
        // Cargo does not search hidden directories.
        let is_found = |it: &&Value| !it["manifest_path"].as_str().unwrap().contains("/.package/");
        let packages = metadata["packages"].as_array().unwrap().iter().filter(is_found);
        let targets = packages.flat_map(|package| package["targets"].as_array().unwrap());
        binaries.extend(targets.filter(|it| it["kind"][0] == "bin").map(|it| it["name"].clone()));
    }
    assert_eq!(binaries, ["stillwell"]);
}

#[test]
fn the_workspace_loads_from_what_a_container_build_is_given() {
    let context = Directory::new().unwrap();
    let rules = fs::read_to_string(in_repository(".dockerignore")).unwrap();
    for kept in rules.lines().filter_map(|rule| rule.strip_prefix('!')) {
        let top = kept.split('/').next().unwrap();
        finish(Command::new("cp").arg("-r").arg(in_repository(top)).arg(context.path())).success();
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline"]);
    assert!(finish(cargo.current_dir(context.path())).success().contains("stillwell-net"));
}
