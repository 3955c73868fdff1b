//! Where names lead, and what connections start with.

use super::{SERVER, USERS, ini, new_database};
use crate::support::postgres_wire::Wire;
use crate::support::{Postgres, Proxy, free_port, wait_until};

const WHERE: &str = "select current_database(), current_user";

#[test]
fn a_name_leads_where_its_line_says_or_else_where_the_fallback_does() {
    ini("shop = SERVER dbname=DB", "").on_both(|pooler| {
        assert_eq!(pooler.client("app", "shop").value(WHERE), format!("{}|app", pooler.database));
        assert!(pooler.try_client("app", &pooler.database).is_none());
    });
    ini("shop = SERVER dbname=postgres\n* = SERVER user=other", "").on_both(|pooler| {
        assert_eq!(pooler.client("app", "shop").value(WHERE), "postgres|app");
        let name = &pooler.database;
        assert_eq!(pooler.client("app", name).value(WHERE), format!("{name}|other"));
    });
}

#[test]
fn a_lines_settings_hold_unless_the_client_has_its_own() {
    let databases =
        "shop = SERVER dbname=DB timezone=Asia/Tokyo datestyle=German client_encoding=LATIN1";
    ini(databases, "application_name_add_host = 1").on_both(|pooler| {
        let mut client = pooler.client("app", "shop");
        assert_eq!(client.parameters["client_encoding"], "LATIN1");
        client.sql("reset all");
        assert_eq!(client.value("show timezone"), "Asia/Tokyo");
        assert_eq!(client.value("show datestyle"), "German, DMY");
        let own = [
            ("user", "app"),
            ("database", "shop"),
            ("TimeZone", "UTC"),
            ("application_name", "till"),
        ];
        let mut client = Wire::start(pooler.address, &own);
        client.ready();
        assert_eq!(client.value("show timezone"), "UTC");
        let address = client.socket.get_ref().local_addr().unwrap();
        assert_eq!(client.value("show application_name"), format!("till - {address}"));
    });
}

#[test]
fn a_connect_query_runs_once_and_its_settings_hold_for_every_client() {
    let databases = "shop = SERVER dbname=DB connect_query='insert into dials default values; \
                     set work_mem = ''7MB''; set app.region = east'\n\
                     broken = SERVER dbname=DB connect_query='select 1/0'";
    ini(databases, "pool_mode = transaction\ndefault_pool_size = 1").on_both(|pooler| {
        SERVER.sql_in(&pooler.database, "set role app; create table dials ()");
        let state = "select current_setting('work_mem'), current_setting('app.region'), count(*) from dials";
        let mut clients = [(); 2].map(|()| pooler.client("app", "shop"));
        clients[0].sql("set timezone = 'Asia/Tokyo'");
        for turn in [1, 0, 1] {
            assert_eq!(clients[turn].value(state), "7MB|east|1");
        }
        assert_eq!(pooler.client("app", "broken").value("show work_mem"), "4MB");
    });
}

#[test]
fn a_reset_query_runs_when_a_session_ends() {
    ini("shop = SERVER dbname=DB", "server_reset_query = insert into resets default values")
        .on_both(|pooler| {
            SERVER.sql_in(&pooler.database, "set role app; create table resets ()");
            assert_eq!(pooler.ask(["app", ""], "shop", "select 1").unwrap(), "1");
            wait_until("the reset", || {
                SERVER.sql_in(&pooler.database, "select count(*) from resets") != "0"
            });
        });
}

#[test]
fn new_connections_go_to_the_hosts_of_a_list_in_turn() {
    let hba = "host all all 127.0.0.0/8 trust";
    let server =
        Postgres::builder().hba(hba).setting("listen_addresses", "127.0.0.1,127.0.0.2").start();
    let databases = format!(
        "shop = host=127.0.0.1,127.0.0.2 port={} dbname=postgres user=postgres",
        server.port()
    );
    ini(&databases, "default_pool_size = 4").on_both(|pooler| {
        let mut clients = [(); 4].map(|()| pooler.holder("app", "shop"));
        let mut hosts =
            clients.each_mut().map(|it| it.value("select right(host(inet_server_addr()), 1)"));
        hosts.sort();
        assert_eq!(hosts, ["1", "1", "2", "2"]);
        let mut beyond_the_size = pooler.waiter("app", "shop");
        drop(clients);
        assert_eq!(beyond_the_size.ready(), "T [1] C ZI");
    });
}

#[test]
fn state_follows_its_client_where_pgbouncer_leaks_it() {
    let file = ini("shop = SERVER dbname=DB", "pool_mode = transaction\ndefault_pool_size = 1");
    for (pooler, seen) in [(file.original(), "7MB"), (file.own(), "4MB")] {
        let [mut first, mut second] = [(); 2].map(|()| pooler.client("app", "shop"));
        first.sql("set work_mem = '7MB'");
        assert_eq!(second.value("show work_mem"), seen);
        assert_eq!(first.value("show work_mem"), "7MB");
    }
}

#[test]
fn two_files_in_one_process_keep_their_names_and_limits_apart() {
    let names = [new_database(), new_database()];
    let file = ini("shop = SERVER dbname=DB max_db_client_connections=1", "");
    let [one, two] =
        names.each_ref().map(|it| file.text(it).replace("PORT", &free_port().to_string()));
    let proxy =
        Proxy::builder("").file("users", USERS).foreign("1.ini", one).foreign("2.ini", two).start();
    let start =
        |listener| Wire::start(proxy.address(listener), &[("user", "app"), ("database", "shop")]);
    let mut clients = ["pgbouncer", "pgbouncer-2"].map(start);
    for (client, name) in clients.iter_mut().zip(names) {
        assert_eq!(client.ready(), "R0 ZI");
        assert_eq!(client.value("select current_database()"), name);
    }
    assert_eq!(start("pgbouncer-2").ready(), "FATAL:53300 closed");
}

#[test]
fn server_round_robin_takes_the_idle_connections_of_each_host_in_turn() {
    let hba = "host all all 127.0.0.0/8 trust";
    let server =
        Postgres::builder().hba(hba).setting("listen_addresses", "127.0.0.1,127.0.0.2").start();
    let databases = format!(
        "shop = host=127.0.0.1,127.0.0.2 port={} dbname=postgres user=postgres",
        server.port()
    );
    ini(&databases, "pool_mode = transaction\nserver_round_robin = 1").on_both(|pooler| {
        let mut clients = [(); 2].map(|()| pooler.holder("app", "shop"));
        clients.iter_mut().for_each(|client| _ = client.sql("commit"));
        let hosts = [(); 4].map(|()| clients[0].value("select inet_server_addr()"));
        assert!(hosts.windows(2).all(|pair| pair[0] != pair[1]), "{hosts:?}");
    });
}

#[test]
fn an_ignored_parameter_that_no_server_knows_keeps_nobody_out() {
    ini("shop = SERVER dbname=DB", "ignore_startup_parameters = colour").on_both(|pooler| {
        let start = |name| {
            Wire::start(pooler.address, &[("user", "app"), ("database", "shop"), (name, "red")])
        };
        let mut client = start("colour");
        assert!(client.ready().ends_with("ZI"));
        assert_eq!(client.value("select 1"), "1");
        assert!(start("shape").ready().ends_with("closed"));
    });
}
