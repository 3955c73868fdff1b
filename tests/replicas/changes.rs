//! Reloads and operators' commands for a backend with a monitor.

use crate::rig::{Cluster, MONITOR, config};
use crate::support::{Proxy, wait_until};
use crate::wire::query;

const ROUTED: &str = "route_reads = true";

#[test]
fn a_standby_is_added_and_removed_while_the_others_keep_their_connections() {
    let cluster = Cluster::start();
    let with =
        |servers: &[usize]| config(servers.iter().map(|&it| cluster[it].address()), "", ROUTED);
    let front = cluster.front(Proxy::start(&with(&[0, 1])));
    let mut client = front.connect();
    let on_primary = "select pg_backend_pid() from (select txid_current()) as writing";
    let monitor = || cluster[0].sql("select pid from pg_stat_activity where usename = 'monitor'");
    front.wait_for_reads_on(&[1]);
    let before = (client.value(on_primary), monitor());

    front.reload(&with(&[2, 1, 0]));
    front.wait_for_reads_on(&[1, 2]);
    front.reload(&with(&[0, 2]));
    assert!((0..20).all(|_| front.reader(&mut front.connect()) != 1));
    let ours = "select count(*) from pg_stat_activity where usename in ('app', 'monitor')";
    wait_until("its connections to close", || cluster[1].sql(ours) == "0");
    assert_eq!((client.value(on_primary), monitor()), before);
    assert_eq!(client.sql("begin read only"), "C ZT");
    let nodes = client.sql("show pool_nodes");
    let shows = |id, server: usize| {
        nodes.contains(&format!("[{id}|127.0.0.1|{}|up|", cluster[server].port()))
    };
    assert!(shows(0, 0) && shows(1, 2) && nodes.ends_with("ZT"), "{nodes}");
    assert_eq!(front.metric("stillwell_postgres_errors_total", &[]), 0);
}

#[test]
fn a_client_reads_what_it_wrote_before_a_reload() {
    let cluster = Cluster::builder().standbys(1).start();
    for before in ["", ROUTED] {
        let front = cluster.proxy(before);
        let mut client = front.connect();
        front.wait_for_metric("stillwell_postgres_server_state", &[("state", "standby")], 1);
        cluster[1].pause_replay();
        front.write(&mut client, 1);
        let written = cluster[0].sql("select count(*) from t");
        front.reload(&cluster.config("", &format!("{ROUTED}\npool_size = 5")));
        for _ in 0..20 {
            assert_eq!(client.value("select count(*) from t"), written, "{before}");
        }
        cluster[1].resume_replay();
        wait_until("a read on the standby", || front.reader(&mut client) == 1);
    }
}

#[test]
fn a_monitor_and_routing_are_turned_on_and_off_for_a_client_that_stays() {
    let cluster = Cluster::builder().standbys(1).start();
    let plain = cluster.config("", "").replace(MONITOR, "");
    let front = cluster.front(Proxy::start(&plain));
    let mut client = front.connect();
    assert_eq!(client.sql("set lock_timeout = 1234"), "C ZI");
    for _ in 0..2 {
        front.reload(&cluster.config("", ROUTED));
        wait_until("a read on the standby", || front.reader(&mut client) == 1);
        assert_eq!(front.write(&mut client, 1), 0);
        front.reload(&plain);
        assert_eq!((front.reader(&mut client), front.write(&mut client, 2)), (0, 0));
        assert_eq!(client.value("show lock_timeout"), "1234ms");
    }
}

#[test]
fn a_standby_gets_no_reads_while_it_is_drained_disabled_or_without_weight() {
    let cluster = Cluster::start();
    let (front, standby) = (cluster.proxy(ROUTED), cluster[1].address().to_string());
    for command in
        [&["drain", &standby, "--wait"][..], &["disable", &standby], &["weight", &standby, "0"]]
    {
        front.wait_for_reads_on(&[1, 2]);
        front.ctl(command).success();
        front.reload(&cluster.config("", &format!("{ROUTED}\npool_size = {}", command.len() + 5)));
        assert!((0..20).all(|_| front.reader(&mut front.connect()) != 1), "{command:?}");
        front.ctl(&["reset", &standby]).success();
    }
    front.wait_for_reads_on(&[1]);
}

#[test]
fn writes_wait_while_the_primary_is_disabled() {
    let cluster = Cluster::builder().standbys(1).start();
    let (front, primary) = (cluster.proxy(""), cluster[0].address().to_string());
    let mut client = front.connect();
    front.ctl(&["disable", &primary]).success();
    client.send(&[&query("insert into t values (1)")]);
    front.wait_for_metric("stillwell_pool_waiters", &[], 1);
    front.ctl(&["enable", &primary]).success();
    assert_eq!(client.ready(), "C ZI");
}
