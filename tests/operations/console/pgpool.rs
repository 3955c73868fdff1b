//! pgpool-II's views, on ordinary connections.

use super::{pick, show};
use crate::rig::{Rig, SERVER, unique};
use crate::wire::*;

#[test]
fn nodes_are_shown_in_every_state_of_a_session_and_no_server_is_asked() {
    let monitor = "monitor = { user = 'app', database = 'postgres' }";
    for backend in ["", "pool_mode = 'session'", monitor] {
        let rig = Rig::new("", backend);
        let (client, node) = (&mut rig.connect(), [format!("0 127.0.0.1 {} up", SERVER.port())]);
        for (before, status) in
            [("", "I"), ("select 1", "I"), ("begin read only", "T"), ("select 1", "T")]
        {
            client.sql(before);
            assert_eq!(pick(client, "POOL_NODES", "node_id hostname port status"), node);
            assert!(client.sql(" show pool_version").ends_with(&format!("C Z{status}")));
        }
        client.sql("select 1 / 0");
        assert_eq!(client.sql("show pool_nodes"), "ERROR:25P02 ZE");
        client.sql("rollback");
        assert_eq!(client.sql("show pool_other"), "ERROR:42704 ZI");
        assert_eq!(client.value("show transaction_isolation"), "read committed");
        if backend.contains("monitor") {
            assert_eq!(pick(client, "pool_nodes", "role replication_delay"), ["primary 0"]);
        }
    }
}

#[test]
fn a_view_needs_no_connection_also_as_the_unnamed_statement_and_keeps_its_place() {
    let rig = Rig::single();
    let (holder, mut client) = (rig.hold(), rig.connect());
    let version = client.value("show pool_version");
    client.send(&[&run("SHOW POOL_VERSION"), SYNC, &query("select 1")]);
    assert_eq!(client.ready(), format!("1 2 [{version}] C ZI"));
    drop(holder);
    assert_eq!(client.ready(), "T [1] C ZI");
}

#[test]
fn a_tenant_sees_its_own_names_and_a_stats_user_all() {
    let tenant = unique("tenant");
    SERVER.sql(&format!("create role {tenant} login"));
    let rig = Rig::new("stats_users = 'app'", "");
    let (observer, own) = (
        &mut rig.hold(),
        &mut Wire::start(rig.address(), &[("user", &tenant), ("database", "postgres")]),
    );
    own.ready();
    let (process, names) = (own.process(), format!("postgres {tenant}"));
    assert_eq!(pick(own, "pool_processes", "database username"), [&*names]);
    assert_eq!(
        pick(own, "pool_pools", "username pool_backendpid"),
        [format!("{tenant} {process}")]
    );
    assert!(show(own, "pool_status").iter().all(|row| row["value"] != "app"));
    assert_eq!(own.sql("show pools"), "ERROR:42704 ZI");

    let both = [format!("{} app", rig.database), names];
    assert_eq!(pick(observer, "pool_processes", "database username"), both);
    let mut connections = pick(observer, "pool_pools", "username pool_connected");
    connections.sort();
    assert_eq!(connections, ["app 1".to_owned(), format!("{tenant} 0")]);
}
