//! Many reloads in a row.

use std::fs;

use super::Shop;
use crate::rig::SERVER;
use crate::support::{Process, finish, pgbench, wait_until};

/// pgbench can't be asked to stop, so each client ends by an error once `over` has a row.
const SCRIPT: &str = "\\set id random(1, 100000)\n\
    begin;\nupdate pgbench_accounts set abalance = abalance + 1 where aid = :id;\nend;\n\
    select count(*) as over from over \\gset\n\
    \\if :over\nselect cast(concat('the end') as int);\n\\endif\n";

#[test]
fn a_hundred_reloads_under_load_fail_no_transaction_and_replace_no_connection() {
    let changes = [
        ("query_timeout = '50s'", "pool_size = 4\nqueue_timeout = '50s'"),
        ("max_clients = 100", "pool_size = 9\nmax_connections = 4"),
        ("admin_users = ['app']", "[postgres.database.DATABASE]\npool_size = 4\nmax_clients = 50"),
        ("", "catalog_interval = '1s'\n[postgres.user.app]\nmax_connections = 4"),
        ("idle_transaction_timeout = '50s'", "pool_size = 4\nmin_pool_size = 2"),
    ];
    let shop = Shop::start("pool_size = 4");
    finish(pgbench(SERVER.address(), "app", &shop.database).args(["-i", "-q"])).success();
    SERVER.sql_in(&shop.database, "create table over ()");
    let script = shop.directory().join("script");
    fs::write(&script, SCRIPT).unwrap();
    let start = |mode| {
        let mut command = pgbench(shop.address("main"), "app", &shop.database);
        Process::spawn(command.args(["-n", "-c4", "-T600", "-M", mode, "-f"]).arg(&script))
    };
    let mut loads = ["simple", "prepared"].map(start);
    let transactions = || shop.metric("stillwell_postgres_transactions_total", &[]);
    for (listener, backend) in changes.iter().cycle().take(100) {
        let before = transactions();
        wait_until("more transactions", || transactions() > before + 16);
        shop.change(listener, backend);
    }
    let metrics = shop.metrics();
    SERVER.sql_in(&shop.database, "insert into over default values");

    for load in &mut loads {
        load.wait();
        assert_eq!(load.stderr().matches("\"the end\"").count(), 4, "{}", load.stderr());
    }
    for name in ["stillwell_pool_closes_total", "stillwell_postgres_errors_total"] {
        assert_eq!(metrics.sum(name, &[]), 0, "{}", metrics.text);
    }
    assert!(metrics.sum("stillwell_pool_dials_total", &[]) <= 4, "{}", metrics.text);
}
