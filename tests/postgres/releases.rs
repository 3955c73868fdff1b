//! What later releases of PostgreSQL do otherwise. Each test holds for every release.

use crate::rig::{Rig, SERVER, TRUST, config};
use crate::support::Proxy;
use crate::transport::peers::{ask, listener_tls};
use crate::wire::*;

fn release() -> u32 {
    SERVER.sql("show server_version_num").parse::<u32>().unwrap() / 10_000
}

#[test]
fn a_long_search_path_is_reported_as_it_is_directly() {
    let path: Vec<_> = (0..1000).map(|number| format!("tenant_{number:040}")).collect();
    let seen = Rig::single().same_as_direct(|client| {
        let set = client.sql(&format!("set search_path = {}", path.join(", ")));
        let reported = client.parameters.get("search_path").map(String::len);
        vec![
            set,
            client.value("select length(current_setting('search_path'))"),
            format!("{reported:?}"),
        ]
    });
    assert!(seen.starts_with("C ZI 48998"), "{seen}");
}

/// Release 18 leaves the transaction open, says that it is idle, and fails the next statement.
#[test]
fn a_query_in_a_pipeline_leaves_nothing_to_the_next_client() {
    let rig = Rig::single();
    let (mut client, mut other) = (rig.connect(), rig.connect());
    client.send(&[&run("select 1"), &query("select 2"), SYNC]).ready();
    assert_eq!(client.ready(), "ZI");
    other.send(&[&query("select 3")]);
    drop(client);
    assert_eq!(other.ready(), "T [3] C ZI");
}

#[test]
fn a_query_commits_although_the_pooler_has_run_a_statement_before_it() {
    let rig = Rig::single();
    let (mut client, mut other) = (rig.connect(), rig.connect());
    client.sql("prepare add as insert into t values (1)");
    other.process();
    client.send(&[&message(b'C', "Snone\0"), &query("execute add")]);
    assert_eq!(client.ready(), "3 C ZI");
    assert_eq!(rig.sql("select count(*) from t"), "1");
}

#[test]
fn connect_query_keeps_what_a_login_has_set() {
    let rig = Rig::single();
    let enter = "set app.site = 'north'; set work_mem = '5MB'";
    let mut connect_query = enter;
    if release() >= 17 {
        rig.sql(&format!(
            "create function enter() returns event_trigger language plpgsql
             as $$ begin {enter}; raise notice 'welcome'; end $$;
             create event trigger enter on login execute function enter()"
        ));
        connect_query = "select 'app.site'";
    }
    let table = format!("[postgres.database.'*']\nconnect_query = \"{connect_query}\"");
    let proxy = Proxy::start(&config(&[SERVER.address()], TRUST, &table));
    let mut client = rig.start(proxy.address("main"), &[]);
    assert_eq!(client.ready(), "R0 ZI");
    for before in ["", "discard all"] {
        client.sql(before);
        let both = "select current_setting('app.site'), current_setting('work_mem')";
        assert_eq!(client.value(both), "north|5MB");
    }
}

#[test]
fn libpq_gets_in_with_the_newest_that_it_can_ask_for() {
    let newest = match release() {
        ..17 => "",
        17 => "sslnegotiation=direct",
        18.. => "sslnegotiation=direct min_protocol_version=3.2",
    };
    let listener = format!("{TRUST}{}", listener_tls(""));
    let proxy = Proxy::start(&config(&[SERVER.address()], &listener, ""));
    let parameters = format!("sslmode=require {newest}");
    assert_eq!(ask(proxy.address("main"), &parameters, "select 1").success(), "1");
}

#[test]
fn each_setting_that_only_a_login_can_make_is_taken_there() {
    let rig = Rig::new("", "");
    let names = SERVER.sql("select name from pg_settings where context like '%backend'");
    for name in names.lines().filter(|&name| name != "post_auth_delay") {
        let mut client = rig.connect_with(&[(name, "on")]);
        assert_eq!(client.value(&format!("show {name}")), "on");
    }
}
