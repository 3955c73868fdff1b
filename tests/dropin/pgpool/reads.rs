use std::collections::BTreeSet;

use super::*;
use crate::support::wait_until;

const WHICH: &str = "select current_setting('port')";

fn cluster(weights: &[u32], lines: &str) -> [Running; 2] {
    let both = Setup::new(format!("{}{lines}", nodes(&*SERVERS, weights))).both();
    both.iter().for_each(|running| running.wait_for_standbys(weights.len() as u64 - 1));
    both
}

/// The node that answers `sql`, whose first column is its port.
#[track_caller]
fn node(client: &mut Wire, sql: &str) -> usize {
    let row = client.value(sql);
    let port = row.split('|').next().unwrap();
    SERVERS.iter().position(|server| server.port().to_string() == port).unwrap()
}

/// Reads until each of `expected` has answered, and no other may.
#[track_caller]
fn expect_spread(running: &Running, expected: &[usize], mut read: impl FnMut() -> usize) {
    let (mut seen, mut count) = (BTreeSet::new(), 0);
    wait_until(&format!("{} to read from {expected:?}", running.name()), || {
        let node = read();
        assert!(expected.contains(&node), "{} reads from node {node}", running.name());
        seen.insert(node);
        count += 1;
        seen.len() == expected.len() && count >= 8
    });
}

#[test]
fn a_session_keeps_one_of_the_nodes_that_have_a_weight() {
    for running in cluster(&[1, 0, 1], "") {
        expect_spread(&running, &[0, 2], || {
            let mut client = running.connect(&[]);
            let nodes = [(); 12].map(|()| node(&mut client, WHICH));
            assert_eq!(nodes, [nodes[0]; 12], "{}", running.name());
            let rows = client.sql("show pool_nodes");
            let marked = rows.split('[').skip(1).position(|row| row.contains("|true|"));
            assert_eq!(marked, Some(nodes[0]), "{}: {rows}", running.name());
            nodes[0]
        });
    }
}

#[test]
fn statement_level_balancing_spreads_one_sessions_reads_by_weight() {
    let [original, ours] = cluster(&[1, 1, 2], "statement_level_load_balance = on");
    let mut client = original.connect(&[]);
    expect_spread(&original, &[0, 1, 2], || node(&mut client, WHICH));
    let (mut client, mut counts) = (ours.connect(&[]), [0; 3]);
    (0..200).for_each(|_| counts[node(&mut client, WHICH)] += 1);
    assert_eq!(counts.map(|count| (count + 25) / 50), [1, 1, 2], "{counts:?}");
}

#[test]
fn the_same_statements_stay_on_the_primary() {
    let patterns = r"primary_routing_query_pattern_list = 'never\;;.*\'urgent\'.*'";
    for (lines, cases) in [
        (
            format!("write_function_list = 'oth.*'\n{patterns}"),
            &[
                ("@, pure()", 1),
                ("@, other()", 0),
                ("@, undeclared(), random(), pg_is_in_recovery()", 1),
                ("/* a */ @", 0),
                ("@ /* a */", 1),
                ("@, 'urgent'", 0),
            ][..],
        ),
        (
            "read_only_function_list = 'pure,current_setting'\nallow_sql_comments = on".to_owned(),
            &[
                ("@, pure(), 1 in (1)", 1),
                ("@, other()", 0),
                ("@, upper('a')", 0),
                ("/* a */ @", 1),
            ],
        ),
    ] {
        for running in cluster(&[0, 1], &lines) {
            for &(sql, expected) in cases {
                let found = node(&mut running.connect(&[]), &sql.replace('@', WHICH));
                assert_eq!(found, expected, "{}: {sql}", running.name());
            }
        }
    }
}

#[test]
fn redirects_outrank_weights_and_an_application_outranks_a_database() {
    let lines = "database_redirect_preference_list = 'postgres:2'
                 app_name_redirect_preference_list = 'w.*:primary,r[0-9]:standby,half:2(0.5)'";
    for running in cluster(&[1, 1, 0], lines) {
        for (name, expected) in
            [("a", &[2][..]), ("Writer", &[0]), ("r1", &[1]), ("half", &[0, 1, 2])]
        {
            expect_spread(&running, expected, || {
                node(&mut running.connect(&[("application_name", name)]), WHICH)
            });
        }
    }
}

#[test]
fn a_session_can_be_kept_on_the_primary_once_it_has_written() {
    for running in cluster(&[0, 1], "disable_load_balance_on_write = 'always'") {
        let mut client = running.connect(&[]);
        assert_eq!(node(&mut client, WHICH), 1, "{}", running.name());
        client.sql("insert into t values (1)");
        SERVERS[1].catch_up_with(&SERVERS[0]);
        expect_spread(&running, &[0], || node(&mut client, WHICH));
    }
}

#[test]
fn without_balancing_reads_go_to_the_primary_wherever_it_is_listed() {
    let lines = nodes(&*SERVERS, &[1, 1]).replace("0 =", "9 =").replace("1 =", "0 =");
    let lines = lines.replace("9 =", "1 =") + "load_balance_mode = off";
    for running in Setup::new(lines).both() {
        assert_eq!(node(&mut running.connect(&[]), WHICH), 0, "{}", running.name());
    }
}

#[test]
fn a_node_that_is_always_the_primary_takes_the_writes_beside_another_primary() {
    let other = Postgres::builder().unrelated().start();
    other.sql("create role app login superuser");
    let lines = format!(
        "{}backend_hostname1 = '127.0.0.1'\nbackend_port1 = {}\nbackend_flag1 = 'ALWAYS_PRIMARY'
         load_balance_mode = off",
        nodes(std::slice::from_ref(&other), &[1]),
        SERVERS[0].port()
    );
    for running in Setup::new(lines).both() {
        let write = "insert into t values (1) returning current_setting('port')";
        assert_eq!(node(&mut running.connect(&[]), write), 0, "{}", running.name());
    }
}
