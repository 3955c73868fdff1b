//! Servers' states and weights, reconnecting and killing.

use serde_json::{Value, json};

use super::rig::{after, begin, get, has, log_in, origin, peer, pooled, web};
use crate::support::postgres_wire::Wire;
use crate::support::{Process, Proxy, wait_for, wait_until};

/// How many of 12 requests the server `a` answers.
fn share_of_a(proxy: &Proxy) -> usize {
    (0..12).filter(|_| get(proxy.address("app"), "/") == (200, "a".to_owned())).count()
}

fn overrides(proxy: &Proxy) -> Value {
    proxy
        .rows("overrides")
        .iter()
        .map(|it| json!([it["kind"], it["server"], it["in_effect"]]))
        .collect()
}

#[test]
fn servers_are_disabled_enabled_reweighted_and_reset() {
    let servers = [origin("a"), origin("b")];
    let proxy = Proxy::start(&web("app", &servers, "", ""));
    let by_address = proxy.ctl(&["disable", &servers[0].to_string()]).success();
    assert_eq!(by_address, "disabled server a of backend app");
    assert_eq!(share_of_a(&proxy), 0);
    let uid = format!("uid {}", rustix::process::geteuid().as_raw());
    has(&proxy.wait_for_log("disabled server a"), &uid);
    assert_eq!(proxy.rows("overrides")[0]["by"], uid);
    has(&proxy.ctl(&["drain", "b"]).success(), "no server is left for backend app");

    proxy.ctl(&["enable", "a"]).success();
    proxy.ctl(&["enable", "b"]).success();
    assert_eq!(overrides(&proxy), json!([]));
    proxy.ctl(&["weight", "a", "3"]).success();
    assert!((8..=10).contains(&share_of_a(&proxy)));
    assert_eq!(
        proxy.ctl(&["reset", "--all"]).success(),
        "dropped 1 override of every http backend"
    );
    assert!((5..=7).contains(&share_of_a(&proxy)));
}

#[test]
fn a_server_that_the_file_keeps_out_is_enabled_by_an_override() {
    let config = web("app", &[origin("a"), origin("b")], "", "");
    let proxy = Proxy::start(&config.replace("name = 'a'", "name = 'a', state = 'maintenance'"));
    proxy.ctl(&["enable", "a"]).success();
    assert!(share_of_a(&proxy) > 0);
    assert_eq!(overrides(&proxy), json!([["enabled", "a", true]]));
    proxy.ctl(&["reset", "a"]).success();
    assert_eq!(share_of_a(&proxy), 0);
}

#[test]
fn an_override_outlasts_its_server_until_it_is_reset() {
    let servers = [origin("b"), origin("a")];
    let (one, both) = (web("app", &servers[..1], "", ""), web("app", &servers, "", ""));
    let proxy = Proxy::start(&both);
    proxy.ctl(&["disable", "b"]).success();
    proxy.reload(&one);
    assert_eq!(overrides(&proxy), json!([["disabled", "b", false]]));
    proxy.reload(&both);
    assert_eq!(share_of_a(&proxy), 0);
    proxy.reload(&one);
    proxy.ctl(&["reset", "b"]).success();
    assert_eq!(overrides(&proxy), json!([]));
}

#[test]
fn a_drain_waits_for_what_is_in_flight_and_names_it_at_its_deadline() {
    let proxy = Proxy::start(&web("app", &[origin("a")], "", ""));
    let request = begin(proxy.address("app"), "/hang");
    let client = wait_for("the request to reach its server", || {
        proxy.rows("connections").first()?["client"].as_u64()
    });
    let late = proxy.ctl(&["drain", "a", "--wait", "--timeout", "50ms"]);
    assert_eq!(late.status.code(), Some(4), "{late:?}");
    has(&late.stderr, &format!("client {client} from {}", request.local_addr().unwrap()));
    assert_eq!(proxy.rows("servers")[0]["state"], "drain");

    let mut drain = Process::spawn(&mut proxy.ctl_command(&["drain", "a", "--wait"]));
    proxy.ctl(&["kill", &client.to_string()]).success();
    assert!(drain.wait().success());
    has(&drain.stdout(), "drained server a of backend app");
}

#[test]
fn a_reconnect_replaces_connections_as_they_fall_idle() {
    let proxy = Proxy::start(&pooled(""));
    let mut holder = after(&proxy, "begin");
    let old = holder.process();
    let late = proxy.ctl(&["reconnect", "db", "--wait", "--timeout", "50ms"]);
    has(&late.failure(), &peer(&holder));
    assert_eq!(holder.process(), old);
    holder.sql("commit");
    has(&proxy.ctl(&["reconnect", "--wait"]).success(), "replaced");
    assert_ne!(holder.process(), old);
}

#[test]
fn the_client_behind_a_server_process_is_found_and_killed() {
    let proxy = Proxy::start(&pooled(""));
    let (mut holder, mut bystander) = (after(&proxy, "begin"), after(&proxy, "begin"));
    let process: u32 = holder.process().parse().unwrap();
    let row = proxy.rows("connections").into_iter().find(|it| it["process"] == process).unwrap();
    assert_eq!(row["peer"], peer(&holder));
    let id = row["client"].to_string();
    proxy.ctl(&["kill", &id]).success();
    has(&holder.ready(), "closed");
    assert_eq!(bystander.sql("commit"), "C ZI");
    wait_until("the client to be gone", || proxy.rows("clients").len() == 1);
    has(&proxy.ctl(&["kill", &id]).failure(), "there is no client");
}

#[test]
fn a_database_is_emptied_of_its_clients_and_closed_to_new_ones() {
    let proxy = Proxy::start(&pooled(""));
    let clients = [after(&proxy, "begin"), after(&proxy, "select 1")];
    let mut bystander = log_in(&proxy, "app", "postgres");
    proxy.ctl(&["disable", "--database", "shop"]).success();
    let killed = proxy.ctl(&["kill", "--all", "--database", "shop"]).success();
    assert_eq!(killed, "killed 2 clients of database shop");
    clients.into_iter().for_each(|mut client| has(&client.ready(), "closed"));
    let mut refused = Wire::start(proxy.address("main"), &[("user", "app"), ("database", "shop")]);
    has(&refused.ready(), "FATAL");
    assert_eq!(bystander.value("select 1"), "1");
    proxy.ctl(&["enable", "--database", "shop"]).success();
    after(&proxy, "select 1");
}

#[test]
fn a_target_that_names_nothing_is_refused_with_what_there_is() {
    let closed =
        pooled("[postgres.database.shop]").replace("auth", "other_databases = 'refuse'\nauth");
    let proxy = Proxy::start(&(closed + &web("db", &[origin("a"), origin("b")], "", "")));
    for (command, words) in [
        ("pause bd", r#"there is no backend "bd"; there are: db"#),
        ("pause db", "name one of them: http, postgres"),
        ("pause --database hops", r#"there is no database "hops"; there are: shop"#),
        ("drain c --protocol http", r#"there is no server "c"; there are: a, b"#),
        ("enable c --protocol http", r#"there is no server "c""#),
        ("resume --protocol tcp", "there are: http, postgres"),
    ] {
        let refused = proxy.ctl(&command.split(' ').collect::<Vec<_>>());
        assert_eq!(refused.status.code(), Some(1), "{refused:?}");
        has(&refused.stderr, words);
    }
    assert_eq!(overrides(&proxy), json!([]));
}
