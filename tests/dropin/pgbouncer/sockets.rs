//! Addresses, peers and logs.

use std::fs;

use super::{SERVER, USERS, ini, new_database};
use crate::support::postgres_wire::{Wire, query};
use crate::support::{Proxy, free_port, wait_until};

#[test]
fn ipv6_loopback_beside_ipv4_is_no_obstacle_on_any_host() {
    ini("shop = SERVER dbname=DB", "listen_addr = 127.0.0.1, ::1").on_both(|pooler| {
        assert_eq!(pooler.client("app", "shop").value("select 1"), "1");
    });
}

#[test]
fn a_log_file_is_copied_to_standard_error() {
    let pooler = ini("shop = SERVER dbname=DB", "logfile = log").own();
    drop(pooler.client("app", "shop"));
    let line = pooler.proxy().wait_for_log("database=shop");
    let file = pooler.proxy().directory().join("log");
    wait_until("the file's line", || fs::read_to_string(&file).unwrap().contains(&line));
}

#[test]
fn peers_share_a_port_and_pass_cancel_requests_on() {
    let (database, port, own_ports) = (new_database(), free_port(), [free_port(), free_port()]);
    let start = |place: usize| {
        let settings = format!(
            "so_reuseport = 1\npeer_id = {}\n[peers]\n1 = host=127.0.0.1 port={}\n\
             2 = host=127.0.0.1 port={}",
            place + 1,
            own_ports[0],
            own_ports[1]
        );
        let text = ini("shop = SERVER dbname=DB", &settings).text(&database);
        let file = |port: u16| text.replace("PORT", &port.to_string());
        let builder = Proxy::builder("").file("users", USERS);
        builder.foreign("own.ini", file(own_ports[place])).foreign("shared.ini", file(port)).start()
    };
    let proxies = [0, 1].map(start);
    assert_eq!(proxies[0].address("pgbouncer-2"), proxies[1].address("pgbouncer-2"));
    let mut client =
        Wire::start(proxies[0].address("pgbouncer"), &[("user", "app"), ("database", "shop")]);
    client.ready();
    client.send(&[&query("select pg_sleep(600)")]);
    let running = format!(
        "select count(*) from pg_stat_activity where datname = '{database}' and wait_event = 'PgSleep'"
    );
    wait_until("the query", || SERVER.sql(&running) == "1");
    Wire::cancel(proxies[1].address("pgbouncer"), &client.key);
    assert!(client.ready().contains("ERROR:57014"));
}
