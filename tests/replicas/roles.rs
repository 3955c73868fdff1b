//! Finding out which server is which, and following the primary.

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::rig::{self, Cluster, Front, WHICH};
use crate::support::certificates::{AUTHORITY, LOCALHOST};
use crate::support::{Postgres, Proxy, wait_until};
use crate::wire::{Wire, message, query};

const HELD: &str = "stillwell_postgres_writes_held";
const WAITERS: &str = "stillwell_pool_waiters";
const INSERT: &str = "insert into t values (1) returning current_setting('port')";
const ROUTED: &str = "route_reads = true";

fn pair() -> Cluster {
    Cluster::builder().standbys(1).start()
}

#[track_caller]
fn wait_for_state(front: &Front, server: &Postgres, state: &str) {
    let labels = [("server", &*server.address().to_string()), ("state", state)];
    front.wait_for_metric("stillwell_postgres_server_state", &labels, 1);
}

#[track_caller]
fn assert_served_by(client: &mut Wire, server: &Postgres) {
    let answer = client.ready();
    assert!(answer.contains(&format!("[{}]", server.port())), "{answer}: {:?}", client.error);
}

#[track_caller]
fn assert_times_out(client: &mut Wire, cause: &str) {
    let answer = client.ready();
    let error = format!("{:?}", client.error);
    assert!(answer.contains("57P03") && error.contains(cause), "{answer}: {error}");
}

/// As `ann`, whose password is asked for in the clear.
fn log_in_as_ann(front: &Front) -> Wire {
    let mut client = rig::start(front.address("main"), &[("user", "ann")]);
    client.send(&[&message(b'p', "secret\0")]);
    client
}

/// With `user` for the monitor, and otherwise as the rig has it.
fn monitor(user: &str) -> String {
    rig::MONITOR.replace("user = 'monitor'", user)
}

#[test]
fn work_and_logins_wait_in_the_queue_until_a_standby_is_promoted() {
    let mut cluster = Cluster::builder().standbys(1).sql("create role late login").start();
    let front = cluster.proxy("min_pool_size = 2");
    let mut client = front.connect();
    assert_eq!(front.write(&mut client, 1), 0);
    cluster[0].kill();
    front.wait_for_metric(HELD, &[], 1);
    client.send(&[&query(INSERT)]);
    let mut newcomer = rig::start(front.address("main"), &[("user", "late")]);
    front.wait_for_metric(WAITERS, &[], 2);

    cluster[1].promote();
    assert_served_by(&mut client, &cluster[1]);
    assert_eq!(newcomer.ready(), "R0 ZI");
    assert_eq!(front.metric("stillwell_postgres_primary_changes_total", &[]), 1);
    let warm = "select count(*) >= 2 from pg_stat_activity where usename = 'app'";
    wait_until("the warm minimum", || cluster[1].sql(warm) == "t");
}

#[test]
fn an_old_primary_gets_no_write_while_writable_and_reads_once_it_is_a_standby() {
    let mut cluster = pair();
    let front = cluster.proxy("route_reads = true\nqueue_timeout = '3s'");
    let (mut client, mut listener) = (front.connect(), front.connect());
    assert_eq!(front.write(&mut client, 1), 0);
    listener.sql("listen news");
    cluster[1].promote();
    wait_for_state(&front, &cluster[0], "superseded");
    assert_eq!(front.write(&mut client, 2), 1);
    let left = "select count(*) from pg_stat_activity where usename = 'app'";
    wait_until("its connections to close", || cluster[0].sql(left) == "0");

    cluster[1].stop();
    front.wait_for_metric(HELD, &[], 1);
    wait_for_state(&front, &cluster[1], "down");
    assert_times_out(client.send(&[&query(INSERT)]), "superseded");
    assert_eq!(cluster[0].sql("select count(*) from t"), "1");

    cluster[1].restart();
    cluster.rejoin(0, 1);
    front.wait_for_reads_on(&[0]);
    assert_eq!(front.write(&mut client, 3), 1);
}

#[test]
fn a_frozen_primary_gives_up_its_leases_and_their_budget_to_its_successor() {
    let mut cluster = pair();
    let front = cluster.proxy("max_connections = 1");
    let (mut stuck, mut waiting) = (front.connect(), front.connect());
    stuck.sql("begin; insert into t values (1)");
    cluster[0].freeze();
    stuck.send(&[&query("select 1")]);
    waiting.send(&[&query(INSERT)]);
    front.wait_for_metric(HELD, &[], 1);
    cluster[1].promote();
    assert_served_by(&mut waiting, &cluster[1]);
    assert!(stuck.ready().contains("40001"));
}

#[test]
fn two_standbys_promoted_apart_hold_writes_until_one_is_stopped() {
    let mut cluster = Cluster::start();
    let front = cluster.proxy("queue_timeout = '2s'");
    let mut client = front.connect();
    cluster[0].kill();
    cluster[1].promote();
    wait_for_state(&front, &cluster[1], "primary");
    cluster[2].promote();
    wait_for_state(&front, &cluster[2], "contested");
    front.wait_for_log("are both primaries");
    assert_eq!(front.metric(HELD, &[]), 1);
    assert_times_out(client.send(&[&query(INSERT)]), "are both primaries");
    cluster[2].stop();
    front.wait_for_metric(HELD, &[], 0);
    assert_eq!(front.write(&mut client, 1), 1);
}

#[test]
fn a_stranger_in_the_list_gets_nothing() {
    let mut cluster = pair();
    cluster.servers.insert(0, Postgres::builder().unrelated().start());
    cluster[0].sql("create role app login superuser; create role monitor login");
    let front = cluster.proxy(ROUTED);
    assert_eq!(front.write(&mut front.connect(), 1), 1);
    wait_for_state(&front, &cluster[0], "stranger");

    let two = [0, 1].map(|server| cluster[server].address().to_string());
    let undecided = cluster.proxy(&format!("servers = {two:?}\nqueue_timeout = '200ms'"));
    undecided.wait_for_log("system identifiers differ");
    assert_times_out(&mut rig::start(undecided.address("main"), &[]), "system identifiers differ");
}

#[test]
fn a_monitor_with_a_wrong_password_is_no_outage_even_across_a_failover() {
    let builder = Cluster::builder().standbys(1).sql("alter role monitor password 'right'");
    let mut cluster = builder.hba("host all monitor 127.0.0.1/32 scram-sha-256").start();
    let sound = cluster.proxy("password = 'right'");
    sound.wait_for_metric("stillwell_postgres_server_monitored", &[], 2);

    let front = cluster.proxy(&monitor("user = 'monitor', password = 'wrong'"));
    let mut client = front.connect();
    assert_eq!(front.write(&mut client, 1), 0);
    front.wait_for_log("the monitor cannot log in");
    cluster[0].stop();
    front.wait_for_metric(HELD, &[], 1);
    cluster[1].promote();
    assert_eq!(front.write(&mut client, 2), 1);
}

#[test]
fn a_primary_that_has_no_room_for_the_monitor_stays_in_use() {
    let cluster = pair();
    let front = cluster.proxy("");
    let mut client = front.connect();
    let process = client.process();
    cluster[0].sql(
        "alter role monitor connection limit 0;
         select pg_terminate_backend(pid) from pg_stat_activity where usename = 'monitor'",
    );
    front.wait_for_log("too many connections");
    assert_eq!((client.process(), front.metric(HELD, &[])), (process, 0));
    assert!(!front.log().contains("is lost"));
}

#[test]
fn a_standby_beyond_max_lag_gets_no_reads_but_keeps_its_transactions() {
    let cluster = pair();
    let front = cluster.proxy("route_reads = true\nmax_lag = '1MB'");
    let mut reader = front.connect();
    reader.sql("begin read only");
    assert_eq!(front.reader(&mut reader), 1, "it is used from the first client on");
    cluster[1].pause_replay();
    cluster[0].sql("insert into t select generate_series(1, 30000)");
    wait_for_state(&front, &cluster[1], "lagging");
    assert!(front.metric("stillwell_postgres_server_lag_bytes", &[]) > 1 << 20);
    assert_eq!((front.reader(&mut front.connect()), front.reader(&mut reader)), (0, 1));
    cluster[1].resume_replay();
    front.wait_for_reads_on(&[1]);
}

#[test]
fn a_writer_returns_to_a_standby_whose_replay_ends_at_the_edge_of_a_segment() {
    let cluster = Cluster::builder().standbys(1).sql("create role plain login").start();
    let front = cluster.proxy(&format!("{ROUTED}\n{}", monitor("user = 'plain'")));
    let mut client = front.connect();
    // The server writes a record of its own now and then, which would prove nothing.
    wait_until("a read on the standby with nothing written since the switch", || {
        client.sql("select pg_switch_wal()");
        let is_at_edge =
            "select file_offset = 40 from pg_walfile_name_offset(pg_current_wal_insert_lsn())";
        wait_until("a read on the standby", || front.reader(&mut client) == 1);
        cluster[0].sql(is_at_edge) == "t"
    });
}

#[test]
fn with_positions_hidden_roles_work_and_writers_read_from_the_primary() {
    let revoke = "create role plain login; revoke execute on function pg_current_wal_insert_lsn, \
        pg_current_wal_flush_lsn, pg_last_wal_replay_lsn, pg_last_wal_receive_lsn from public";
    let cluster = Cluster::builder().standbys(1).sql(revoke).start();
    let front = cluster.proxy(&format!("{ROUTED}\n{}", monitor("user = 'plain'")));
    let (mut writer, mut reader) = (front.connect(), front.connect_with(&[("user", "plain")]));
    assert_eq!(front.write(&mut writer, 1), 0);
    cluster.catch_up();
    assert_eq!((front.reader(&mut writer), front.reader(&mut reader)), (0, 1));
    cluster[1].promote();
    wait_for_state(&front, &cluster[0], "superseded");
    assert_eq!(front.write(&mut writer, 2), 1);
    assert_eq!(front.log().matches("writers' reads use the primary").count(), 1);
}

#[test]
fn a_standby_that_lacks_a_role_costs_its_reads_nothing() {
    let cluster = pair();
    cluster[1].pause_replay();
    cluster[0].sql("create role late login");
    let front = cluster.proxy("route_reads = true\nmax_lag = 'off'\nread_your_writes = 'off'");
    let mut client = front.connect_with(&[("user", "late")]);
    assert!((0..20).all(|_| front.reader(&mut client) == 0));
    cluster[1].resume_replay();
    wait_until("a read on the standby", || front.reader(&mut client) == 1);
}

#[test]
fn a_password_is_checked_by_a_standby_while_there_is_no_primary() {
    let builder = Cluster::builder().standbys(1).sql("create role ann login password 'secret'");
    let mut cluster = builder.hba("host all ann 127.0.0.1/32 scram-sha-256").start();
    let config = cluster.config("", ROUTED).replace("'trust'", "'server'");
    let front = cluster.front(Proxy::start(&config));
    wait_for_state(&front, &cluster[1], "standby");
    cluster[0].stop();
    front.wait_for_metric(HELD, &[], 1);
    let mut client = rig::start(front.address("main"), &[("user", "ann")]);
    client.until('R');
    assert_eq!(client.send(&[&message(b'p', "secret\0")]).ready(), "R0 ZI");
    assert_eq!(front.reader(&mut client), 1);
}

#[test]
fn target_standby_uses_only_standbys_with_a_monitor_or_without() {
    let mut cluster = pair();
    let config = cluster.config("", "target = 'standby'");
    let unmonitored = cluster.front(Proxy::start(&config.replace(rig::MONITOR, "")));
    assert_eq!(unmonitored.reader(&mut unmonitored.connect()), 1);

    let front = cluster.front(Proxy::start(&config));
    let mut client = front.connect();
    assert_eq!(front.reader(&mut client), 1);
    cluster[1].stop();
    wait_for_state(&front, &cluster[1], "down");
    client.send(&[&query(WHICH)]);
    front.wait_for_metric(WAITERS, &[], 1);
    cluster[1].restart();
    assert_served_by(&mut client, &cluster[1]);
}

#[test]
fn a_new_connection_finds_a_promotion_that_the_monitor_has_not_seen() {
    let cluster = Cluster::builder().standbys(1).sql("create role late login").start();
    let front =
        cluster.proxy(&format!("{ROUTED}\nmonitor = {{ user = 'monitor', interval = '1h' }}"));
    wait_for_state(&front, &cluster[1], "standby");
    cluster[1].promote();
    assert_eq!(front.reader(&mut front.connect_with(&[("user", "late")])), 1);
    wait_for_state(&front, &cluster[1], "primary");
}

#[test]
fn a_replication_client_reaches_the_primary_and_ends_with_its_term() {
    let cluster = pair();
    let front = cluster.proxy("");
    let mut client = front.connect_with(&[("user", "postgres"), ("replication", "true")]);
    assert_eq!(client.value("SHOW port"), cluster[0].port().to_string());
    cluster[1].promote();
    assert_eq!(client.ready(), "closed");
}

#[test]
fn a_login_that_times_out_in_an_outage_is_told_why_but_no_address() {
    let mut cluster = pair();
    cluster[0].stop();
    for (listener, backend) in [("login_timeout = '1s'", ""), ("", "queue_timeout = '200ms'")] {
        let config = cluster.config(listener, backend).replace("'trust'", "'server'");
        let front = cluster.front(Proxy::start(&config));
        front.wait_for_log("there is no primary");
        let mut client = log_in_as_ann(&front);
        assert_times_out(&mut client, "there is no primary");
        assert!(!format!("{:?}", client.error).contains("127.0.0.1"), "{:?}", client.error);
    }
}

#[test]
fn a_lookup_waits_out_a_switchover_and_asks_the_new_primary() {
    let mut cluster = Cluster::builder().standbys(1).sql("create role ann login").start();
    cluster[0].sql("alter role ann password 'secret'");
    cluster.catch_up();
    let backend = "auth_user = 'app'\nauth_database = 'postgres'";
    let config = cluster.config("auth_cache_ttl = '1ms'", backend).replace("'trust'", "'password'");
    let front = cluster.front(Proxy::start(&config));
    assert_eq!(log_in_as_ann(&front).ready(), "R3 R0 ZI");
    cluster[0].stop();
    front.wait_for_metric(HELD, &[], 1);
    let mut client = log_in_as_ann(&front);
    front.wait_for_metric("stillwell_postgres_lookups_total", &[], 2);
    cluster[1].promote();
    assert_eq!(client.ready(), "R3 R0 ZI", "{:?}", client.error);
    assert_eq!(front.reader(&mut client), 1);
}

#[test]
fn target_any_moves_to_a_standby_and_stays_there() {
    let mut cluster = pair();
    let front = cluster.proxy("target = 'any'");
    let mut client = front.connect();
    assert_eq!(front.reader(&mut client), 0);
    cluster[0].stop();
    wait_for_state(&front, &cluster[0], "down");
    assert_eq!(front.reader(&mut client), 1);
    cluster[0].restart();
    wait_for_state(&front, &cluster[0], "primary");
    assert_eq!(front.reader(&mut client), 1);
}

#[test]
fn a_monitor_without_descriptors_loses_no_server() {
    let cluster = pair();
    let front = cluster.proxy("");
    let mut client = front.connect();
    // Idle connections are closed to make room.
    client.sql("begin");
    let process = client.process();
    let (proxy, usual) = (Pid::from_raw(front.id() as i32), getrlimit(Resource::Nofile));
    let before = prlimit(proxy, Resource::Nofile, Rlimit { current: Some(3), ..usual }).unwrap();
    cluster[0]
        .sql("select pg_terminate_backend(pid) from pg_stat_activity where usename = 'monitor'");
    front.wait_for_log("Too many open files");
    assert_eq!(client.process(), process);
    prlimit(proxy, Resource::Nofile, before).unwrap();
    front.wait_for_metric("stillwell_postgres_server_monitored", &[], 2);
    assert_eq!((client.sql("commit"), front.write(&mut client, 1)), ("C ZI".to_owned(), 0));
    assert!(!front.log().contains("the server does not answer"), "{}", front.log());
}

#[test]
fn a_crowd_that_waits_out_an_outage_is_served_once_each() {
    let mut cluster = pair();
    let front = cluster.proxy("pool_size = 4");
    let mut clients: Vec<_> = (0..500).map(|_| front.connect()).collect();
    cluster[0].stop();
    wait_for_state(&front, &cluster[0], "down");
    for client in &mut clients {
        client.send(&[&query(INSERT)]);
    }
    front.wait_for_metric(WAITERS, &[], 500);
    cluster[1].promote();
    clients.iter_mut().for_each(|client| assert_served_by(client, &cluster[1]));
    assert_eq!(cluster[1].sql("select count(*) from t"), "500");
}

#[test]
fn the_monitor_and_readers_reach_servers_by_tls_and_scram() {
    let cluster = Cluster::builder()
        .standbys(1)
        .hba("hostssl all monitor all scram-sha-256\nhostnossl all monitor,app all reject")
        .setting("ssl", "on")
        .setting("ssl_cert_file", &LOCALHOST.certificate)
        .setting("ssl_key_file", &LOCALHOST.key_for_postgres())
        .sql("alter role monitor password 'secret'")
        .start();
    let front = cluster.proxy(&format!(
        "{ROUTED}\n{}\n[postgres.backend.db.tls]\nmode = 'verify-ca'\nca_file = '{}'",
        monitor("user = 'monitor', password = 'secret'"),
        AUTHORITY.certificate
    ));
    let mut client = front.connect();
    assert_eq!(front.write(&mut client, 1), 0);
    wait_until("the writer to read on the standby", || front.reader(&mut client) == 1);
}
