//! As `pgbouncer` and as `pgpool`.

use std::fs;
use std::sync::LazyLock;

use super::Installation;
use crate::support::postgres_wire::{Wire, query};
use crate::support::{Postgres, Process, Signal, wait_until};

static SERVER: LazyLock<Postgres> = LazyLock::new(Postgres::start);

fn pgbouncer_ini(database: &str) -> String {
    format!(
        "[databases]\n{database} = host=127.0.0.1 port={} dbname=postgres\n[pgbouncer]\n\
         listen_addr = 127.0.0.1\nlisten_port = PORT\nunix_socket_dir = DIR\npidfile = DIR/pid\n\
         auth_type = trust\nauth_file = DIR/users\npool_mode = transaction\n",
        SERVER.port()
    )
}

fn pgbouncer() -> Installation {
    let pgbouncer = Installation::new("pgbouncer");
    pgbouncer.write("users", "\"postgres\" \"\"\n");
    pgbouncer.write("pgbouncer.ini", &pgbouncer_ini("postgres"));
    pgbouncer
}

fn pgpool_conf(more: &str) -> String {
    format!(
        "backend_clustering_mode = raw\nlisten_addresses = '127.0.0.1'\nport = PORT\n\
         socket_dir = 'DIR'\npid_file_name = 'DIR/pid'\npool_passwd = ''\n\
         backend_hostname0 = '127.0.0.1'\nbackend_port0 = {}\n{more}\n",
        SERVER.port()
    )
}

fn try_login(pooler: &Installation, database: &str) -> Option<Wire> {
    let mut client = Wire::start(pooler.address, &[("user", "postgres"), ("database", database)]);
    client.ready().ends_with("ZI").then_some(client)
}

fn login(pooler: &Installation) -> Wire {
    try_login(pooler, "postgres").unwrap()
}

#[test]
fn pgbouncer_goes_into_the_background_and_reloads_by_sighup() {
    let pgbouncer = pgbouncer();
    assert!(pgbouncer.run("--version").success().starts_with("PgBouncer 1."));
    assert!(pgbouncer.run("-d missing.ini").failure().contains("missing.ini"));
    assert_eq!(pgbouncer.run("-d -q pgbouncer.ini").stderr, "");
    assert_eq!(login(&pgbouncer).value("select 1"), "1");

    pgbouncer.write("pgbouncer.ini", &pgbouncer_ini("renamed"));
    pgbouncer.signal(pgbouncer.id(), Signal::HUP);
    wait_until("the reload", || try_login(&pgbouncer, "renamed").is_some());
    let id = pgbouncer.id();
    pgbouncer.signal(id, Signal::QUIT);
    pgbouncer.wait_for_end(id);
    assert!(!pgbouncer.path("pid").exists());
}

#[test]
fn pgbouncer_pauses_by_sigusr1_and_resumes_by_sigusr2() {
    let pgbouncer = pgbouncer();
    let (mut process, mut client) = (pgbouncer.spawn("pgbouncer.ini"), login(&pgbouncer));
    let before = client.process();
    process.signal(Signal::USR1);
    process.wait_for_line("paused every postgres backend");
    client.send(&[&query("select pg_backend_pid()")]);
    process.signal(Signal::USR2);
    let answer = client.ready();
    assert!(answer.starts_with("T [") && !answer.contains(&format!("[{before}]")), "{answer}");
    assert_eq!(pgbouncer.id(), process.id());
}

#[test]
fn pgbouncer_waits_for_transactions_until_a_second_signal_to_stop() {
    let pgbouncer = pgbouncer();
    let stopped_by = |signal| {
        let (process, mut client) = (pgbouncer.spawn("pgbouncer.ini"), login(&pgbouncer));
        client.sql("begin");
        process.signal(signal);
        wait_until("it to stop listening", || !pgbouncer.listens());
        (process, client)
    };
    for signal in [Signal::INT, Signal::TERM] {
        let (mut process, mut client) = stopped_by(signal);
        assert_eq!(client.sql("commit"), "C ZI");
        assert_eq!(client.ready(), "FATAL:57P01 closed");
        assert!(process.wait().success());
    }

    let (mut process, _client) = stopped_by(Signal::INT);
    process.signal(Signal::TERM);
    assert!(process.wait().success());
}

#[test]
fn pgbouncers_online_restart_takes_over_from_the_process_in_the_pid_file() {
    let pgbouncer = pgbouncer();
    pgbouncer.run("-R -d pgbouncer.ini").success();
    let (old, mut client) = (pgbouncer.id(), login(&pgbouncer));
    client.sql("begin");
    pgbouncer.run("-R -d pgbouncer.ini").success();
    assert_ne!(pgbouncer.id(), old);
    assert_eq!(client.sql("commit"), "C ZI");
    pgbouncer.wait_for_end(old);
    assert_eq!(login(&pgbouncer).value("select 1"), "1");
    assert!(pgbouncer.path(&format!(".s.PGSQL.{}", pgbouncer.address.port())).exists());
}

#[test]
fn pgpool_detaches_and_is_reloaded_and_stopped_by_its_own_commands() {
    let pgpool = Installation::new("pgpool");
    pgpool.write("pgpool.conf", &pgpool_conf(""));
    assert!(pgpool.run("-f pgpool.conf stop").failure().contains("pid file"));
    pgpool.run("-D -f pgpool.conf").success();
    let (id, mut client) = (pgpool.id(), login(&pgpool));

    pgpool.write("pool_hba.conf", "host all all 127.0.0.1/32 reject\n");
    pgpool.write("pgpool.conf", &pgpool_conf("enable_pool_hba = on"));
    pgpool.run("-f pgpool.conf reload").success();
    wait_until("the reload", || try_login(&pgpool, "postgres").is_none());

    // A fault elsewhere in the file must not keep anybody from stopping it.
    pgpool.write("pgpool.conf", &pgpool_conf("num_init_children = many"));
    let mut stop = Process::spawn(&mut pgpool.command("--config-file pgpool.conf stop"));
    wait_until("it to stop listening", || !pgpool.listens());
    assert_eq!((client.value("select 1"), stop.status()), ("1".into(), None));
    pgpool.run("-f pgpool.conf -m f stop").success();
    assert!(!pgpool.has_process(id) && stop.wait().success());
}

#[test]
fn pgpool_takes_its_hba_file_from_the_command_line() {
    let pgpool = Installation::new("pgpool");
    fs::create_dir(pgpool.path("etc")).unwrap();
    pgpool.write("etc/pgpool.conf", &pgpool_conf("enable_pool_hba = on"));
    pgpool.write("rules", "host postgres all 127.0.0.1/32 trust\n");
    let mut process = pgpool.spawn("-n -f etc/pgpool.conf -a rules");
    assert!(try_login(&pgpool, "postgres").is_some() && try_login(&pgpool, "template1").is_none());
    process.signal(Signal::INT);
    assert!(process.wait().success());
}
