//! What the `pgbouncer` database shows, to people, drivers and exporters.

use super::{OPERATORS, card, console, pick, show};
use crate::rig::{Rig, SERVER, TRUST, config};
use crate::support::{Process, Proxy, curl, finish, free_port, program, psql, wait_for};
use crate::wire::*;

#[test]
fn pools_clients_and_servers_show_who_holds_what_and_who_waits() {
    let rig = Rig::new(OPERATORS, "pool_size = 1");
    let (mut holder, mut waiter, _idle) = (rig.hold(), rig.connect(), rig.connect());
    let process = holder.process();
    waiter.send(&[&query("select 1")]);
    card(&rig.proxy, &waiter, "waiting");
    let (console, database) = (&mut console(&rig.proxy, "watcher"), &rig.database);

    let columns = "database user cl_active cl_waiting sv_active sv_idle pool_mode";
    assert_eq!(pick(console, "pools", columns), [format!("{database} app 2 1 1 0 transaction")]);
    let columns = "name host port pool_size current_connections current_client_connections";
    let expected = format!("{database} 127.0.0.1 {} 1 1 3", SERVER.port());
    assert_eq!(pick(console, "databases", columns), [expected]);
    assert_eq!(pick(console, "users", "name current_client_connections"), ["app 3", "watcher 1"]);
    let states = ["app active idle_in_transaction", "app waiting waiting", "app active idle"];
    assert_eq!(pick(console, "clients", "user state activity")[..3], states);

    let (clients, servers) = (show(console, "clients"), show(console, "servers"));
    assert_eq!((&servers[0]["remote_pid"], &*servers[0]["state"]), (&process, "active"));
    assert_eq!(
        (&servers[0]["link"], &servers[0]["ptr"]),
        (&clients[0]["ptr"], &clients[0]["link"])
    );
    assert_eq!(
        clients[0]["port"],
        holder.socket.get_ref().local_addr().unwrap().port().to_string()
    );
    assert!(pick(console, "lists", "list items").contains(&"used_servers 1".to_owned()));
    let settings = pick(console, "config", "key value default");
    assert!(settings.contains(&"default_pool_size 1 20".to_owned()), "{settings:?}");
}

#[test]
fn statistics_count_clients_that_are_there_and_those_that_have_left() {
    let rig = Rig::new(OPERATORS, "");
    let (mut client, console) = (rig.connect(), &mut console(&rig.proxy, "watcher"));
    let requests = ["begin", "select pg_sleep(0.05)", "commit", "select 1"];
    requests.iter().for_each(|sql| drop(client.sql(sql)));
    let received: usize = requests.iter().map(|sql| query(sql).len()).sum();
    let expected = [format!("{} 2 4 {received} 2", rig.database)];
    let columns = "database xact_count query_count bytes_received server_assignment_count";
    assert_eq!(pick(console, "stats_totals", columns), expected);
    drop(client);
    rig.proxy.wait_for_metric("stillwell_listener_clients", &[("listener", "main")], 0);
    assert_eq!(pick(console, "stats_totals", columns), expected);

    let stats = &show(console, "stats")[0];
    let figure = |name: &str| stats[name].parse::<u64>().unwrap();
    assert!(
        (50_000..=figure("total_xact_time")).contains(&figure("total_query_time")),
        "{stats:?}"
    );
    assert_eq!(figure("avg_query_time"), figure("total_query_time") / 4);
    assert_eq!(show(console, "stats_averages")[0]["query_time"], stats["avg_query_time"]);
    assert!(figure("total_sent") > 0);
    assert!(pick(console, "totals", "name value").contains(&"total_query_count 4".to_owned()));
}

#[test]
fn strangers_add_no_rows_and_names_cannot_steer_a_terminal() {
    let rig = Rig::new(OPERATORS, "");
    let mut stranger = Wire::start(rig.address(), &[("user", "app"), ("database", "nowhere")]);
    assert_eq!(stranger.ready(), "FATAL:3D000 closed");
    let hello =
        [("user", "boss"), ("database", "pgbouncer"), ("application_name", "a\x1bc\u{202e}")];
    let console = &mut Wire::start(rig.address(), &hello);
    console.ready();
    assert_eq!(pick(console, "clients", "application_name"), ["a\\u{1b}c\\u{202e}"]);
    assert!(show(console, "stats").is_empty());
}

#[test]
fn the_extended_protocol_describes_suspends_and_recovers_from_errors() {
    let proxy = Proxy::start(&config(&[SERVER.address()], &format!("{TRUST}\n{OPERATORS}"), ""));
    let mut console = console(&proxy, "watcher");
    let describe = message(b'D', "Ss\0");
    assert_eq!(console.send(&[&parse("s", "show state"), &describe, SYNC]).ready(), "1 t T ZI");
    let seen = console.send(&[&bind("s"), &execute(2), &execute(0), SYNC]).ready();
    assert_eq!(seen, "2 [active|yes] [paused|no] s [suspended|no] C ZI");
    assert_eq!(
        console.send(&[&run("select 1"), &run("show state"), SYNC]).ready(),
        "ERROR:42601 ZI"
    );
    assert_eq!(console.send(&[&bind("t"), SYNC]).ready(), "ERROR:26000 ZI");
    assert_eq!(console.send(&[&message(b'B', "cut"), SYNC]).ready(), "ERROR:08P01 ZI");
    assert_eq!(console.send(&[&run("SET extra_float_digits = 3"), SYNC]).ready(), "1 2 C ZI");
    assert_eq!(console.sql("set pool_mode = session"), "ERROR:0A000 ZI");
    assert_eq!(console.sql("-- ping"), "I ZI");
}

#[tokio::test]
async fn a_driver_that_wants_binary_results_reads_numbers() {
    let rig = Rig::new(OPERATORS, "pool_size = 7");
    let _client = rig.hold();
    let target = format!("host=127.0.0.1 port={} user=boss dbname=pgbouncer", rig.address().port());
    let (client, connection) =
        tokio_postgres::connect(&target, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let row = client.query_one("SHOW DATABASES", &[]).await.unwrap();
    assert_eq!((row.get("name"), row.get("pool_size")), (&*rig.database, 7_i64));
}

#[test]
fn psql_gets_every_view_that_the_help_names() {
    let rig = Rig::new(OPERATORS, "");
    let _client = rig.hold();
    let help = finish(psql(rig.address(), "boss", "pgbouncer").args(["-c", "show help"])).stderr;
    let lists = help.lines().filter_map(|line| line.trim().strip_prefix("SHOW "));
    let views: Vec<_> = lists.flat_map(|list| list.split('|')).filter(|&it| it != "HELP").collect();
    assert_eq!(views.len(), 21, "{help}");
    let console = &mut console(&rig.proxy, "watcher");
    views.iter().for_each(|view| assert!(!show(console, view).is_empty(), "{view}"));
}

#[test]
fn debians_exporter_reads_the_console() {
    let rig = Rig::new(OPERATORS, "pool_size = 3");
    let (_holder, port) = (rig.hold(), free_port().to_string());
    let mut exporter = program("prometheus-pgbouncer-exporter", "prometheus-pgbouncer-exporter");
    exporter.args(["--host", "127.0.0.1", "--port", &port, "--pgbouncer-host", "127.0.0.1"]);
    exporter.args(["--pgbouncer-port", &rig.address().port().to_string()]);
    let mut exporter = Process::spawn(exporter.args(["--pgbouncer-user", "watcher"]));
    let metrics = wait_for("the exporter", || {
        assert!(exporter.status().is_none(), "{}", exporter.stderr());
        let scrape = finish(curl().arg(format!("http://127.0.0.1:{port}/metrics")));
        scrape.status.success().then_some(scrape.stdout)
    });
    let database = format!("database=\"{}\"", rig.database);
    for sample in [
        format!("pgbouncer_requests_total{{{database}}} 1.0"),
        format!("pgbouncer_active_clients{{{database},user=\"app\"}} 1.0"),
        format!("pgbouncer_pool_size{{{database}}} 3.0"),
        "pgbouncer_used_servers 1.0".to_owned(),
    ] {
        assert!(metrics.contains(&sample), "{sample} is not in\n{metrics}");
    }
}
