//! PgBouncer's commands.

use super::{OPERATORS, SLEEP, TERMINATED, card, console, pick, show};
use crate::rig::{Rig, SERVER, TRUST, config};
use crate::support::{Proxy, wait_until};
use crate::wire::*;

const DONE: &str = "C ZI";

#[test]
fn a_pause_waits_for_transactions_and_holds_queries_until_it_is_resumed() {
    let rig = Rig::new(OPERATORS, "");
    let (mut holder, mut client) = (rig.hold(), rig.connect());
    let [mut admin, mut watcher] = ["boss", "watcher"].map(|user| console(&rig.proxy, user));
    admin.send(&[&query(&format!("PAUSE {}", rig.database))]);
    wait_until("the pause", || pick(&mut watcher, "databases", "paused") == ["1"]);
    client.send(&[&query("select 1")]);
    card(&rig.proxy, &client, "waiting");
    let mut login = rig.start(rig.address(), &[]);
    wait_until("the login", || pick(&mut watcher, "pools", "cl_waiting") == ["2"]);
    card(&rig.proxy, &admin, "active");
    holder.sql("commit");
    assert_eq!(admin.ready(), DONE);
    assert!(rig.proxy.rows("overrides")[0]["by"].as_str().unwrap().contains("boss"));
    assert_eq!(admin.sql("RESUME"), DONE);
    assert_eq!((&*client.ready(), &*login.ready()), ("T [1] C ZI", "R0 ZI"));
}

#[test]
fn cancelling_a_pause_that_has_not_taken_hold_undoes_it() {
    let rig = Rig::new(OPERATORS, "");
    let _holder = rig.hold();
    let [mut admin, mut watcher] = ["boss", "watcher"].map(|user| console(&rig.proxy, user));
    let mut is_paused = || pick(&mut watcher, "state", "key value")[1] == "paused yes";
    admin.send(&[&query("pause")]);
    wait_until("the pause", &mut is_paused);
    Wire::cancel(rig.address(), &admin.key);
    assert_eq!(admin.ready(), "ERROR:57014 ZI");
    wait_until("its end", || !is_paused());
}

#[test]
fn commands_take_a_database_by_the_name_that_clients_use() {
    let rig = Rig::single();
    let tables = format!("[postgres.database.Shop]\ndbname = '{}'", rig.database);
    let proxy =
        Proxy::start(&config(&[SERVER.address()], &format!("{TRUST}\n{OPERATORS}"), &tables));
    let start = || Wire::start(proxy.address("main"), &[("user", "app"), ("database", "Shop")]);
    let mut admin = console(&proxy, "boss");
    assert_eq!(admin.sql("pause Shop; resume Shop"), "C C ZI", "{:?}", admin.error);
    let mut client = start();
    client.ready();
    let before = client.process();
    assert_eq!(pick(&mut admin, "pools", "database cl_active sv_idle"), ["Shop 1 1"]);
    assert_eq!(admin.sql("reconnect Shop; wait_close Shop"), "C C ZI");
    assert_ne!(client.process(), before);

    assert_eq!(admin.sql("disable \"Shop\""), DONE);
    assert_eq!(pick(&mut admin, "databases", "name disabled"), ["Shop 1"]);
    assert_eq!(start().ready(), "FATAL:55000 closed");
    assert_eq!(admin.sql("enable Shop"), DONE);

    client.send(&[&query(SLEEP)]);
    rig.wait_for_sleepers(1);
    assert_eq!(admin.sql("kill Shop"), DONE, "{:?}", admin.error);
    assert_eq!(client.ready(), TERMINATED);
    rig.wait_for_processes("true", 0);
    assert_eq!(pick(&mut admin, "databases", "paused current_connections"), ["1 0"]);
    assert_eq!(admin.sql("resume Shop"), DONE);
    assert_eq!(start().ready(), "R0 ZI");
    assert_eq!([admin.sql("pause unused"), admin.sql("resume unused")], ["C ZI"; 2]);
}

/// CVE-2026-6667.
#[test]
fn only_an_admin_changes_anything() {
    let rig = Rig::new(OPERATORS, "");
    let mut client = rig.connect();
    let [mut admin, mut watcher] = ["boss", "watcher"].map(|user| console(&rig.proxy, user));
    let kill = format!("kill_client {}", show(&mut watcher, "clients")[0]["id"]);
    let commands = ["pause", "resume", "reconnect", "wait_close", "disable x", "enable x", "kill"];
    for command in commands.into_iter().chain(["reload", "shutdown", &kill]) {
        assert_eq!(watcher.sql(command), "ERROR:42501 ZI", "{command}");
        assert_eq!(watcher.send(&[&run(command), SYNC]).ready(), "1 2 ERROR:42501 ZI");
    }
    assert_eq!(client.value("select 1"), "1");
    assert_eq!(admin.sql(&kill), DONE);
    assert_eq!(client.ready(), TERMINATED);
    assert_eq!(admin.sql(&kill.replace(' ', " 99")), "ERROR:22023 ZI");
}

#[test]
fn reload_tells_why_it_fails_takes_rights_away_at_once_and_shutdown_drains() {
    let file = |users: &str| config(&[SERVER.address()], &format!("{TRUST}\n{users}"), "");
    let mut proxy = Proxy::start(&file(OPERATORS));
    let [mut admin, mut watcher] = ["boss", "watcher"].map(|user| console(&proxy, user));
    proxy.rewrite(&file("admin_user = 'boss'"));
    assert_eq!(admin.sql("reload"), "ERROR:55000 ZI");
    assert!(admin.error[&'M'].contains("admin_user"), "{:?}", admin.error);

    proxy.rewrite(&file("admin_users = 'boss'"));
    assert_eq!(admin.sql("reload"), DONE);
    assert_eq!(show(&mut admin, "clients").len(), 2);
    assert_eq!(watcher.sql("show pools"), "FATAL:28000 closed");
    assert_eq!(admin.sql("shutdown wait_for_clients"), DONE);
    assert_eq!(admin.ready(), TERMINATED);
    drop((admin, watcher));
    wait_until("the end", || !proxy.is_running());
}

#[test]
fn a_paused_database_is_listed_after_its_pool_has_been_forgotten() {
    let rig = Rig::new(OPERATORS, "idle_timeout = '100ms'");
    let (client, mut admin) = (rig.connect(), console(&rig.proxy, "boss"));
    assert_eq!(admin.sql(&format!("pause {}", rig.database)), DONE);
    drop(client);
    rig.proxy.wait_for_metric("stillwell_postgres_pools", &[], 0);
    wait_until("no pool", || show(&mut admin, "pools").is_empty());
    assert_eq!(pick(&mut admin, "databases", "name paused"), [format!("{} 1", rig.database)]);
    assert_eq!(admin.sql(&format!("resume {}", rig.database)), DONE);
    assert!(show(&mut admin, "databases").is_empty());
}
