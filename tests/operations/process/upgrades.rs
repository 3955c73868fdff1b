//! A new process takes over.

use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::{ANY_PORT, Origin, get, log_in, postgres_config, web_config};
use crate::support::postgres_wire::{Wire, query};
use crate::support::wire::{self, Puppet};
use crate::support::{
    Directory, Postgres, Process, Proxy, Signal, curl, finish, program, stillwell, wait_until,
};

const WAITERS: &str = "stillwell_pool_waiters";

fn wait_for_end(proxy: &Proxy, process: u32) {
    wait_until("an old process to end", || !proxy.has_process(process));
}

/// Connects anew for each transaction, as `pgbench -C` does, and tells how many it has made.
fn transact(proxy: &Proxy, is_over: &AtomicBool) -> usize {
    let address = proxy.address("main");
    let transaction = |_: &()| {
        let mut client = Wire::start(address, &[("user", "app"), ("database", "postgres")]);
        assert_eq!(client.ready(), "R0 ZI");
        let replies =
            ["begin", "insert into done default values", "commit"].map(|it| client.sql(it));
        assert_eq!(replies, ["C ZT", "C ZT", "C ZI"]);
    };
    std::iter::repeat(())
        .take_while(|()| !is_over.load(Ordering::Relaxed))
        .inspect(transaction)
        .count()
}

#[test]
fn ten_upgrades_under_load_refuse_nobody_cut_nothing_and_exceed_no_budget() {
    let (server, origin, slow) = (Postgres::start(), Origin::start("hello"), Puppet::new());
    server.sql(
        "create role app login connection limit 4; create table done (); grant all on done to app",
    );
    let config = format!(
        "{}pool_size = 4\n{}max_connections = 5\n{}",
        postgres_config(server.address()),
        origin.config(ANY_PORT),
        web_config(ANY_PORT, slow.address).replace("web", "files").replace("app", "files"),
    );
    let proxy = Proxy::start(&config);
    let mut long = log_in(&proxy, "app");
    assert_eq!(long.sql("begin; insert into done default values"), "C C ZT");
    let mut download = wire::Wire::connect(proxy.address("files"));
    download.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
    let mut source = slow.accept();
    source.message();
    source.send("HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n");

    let url = format!("http://{}/", proxy.address("web"));
    let arguments = ["-t1", "-c16", "-d600s", "--timeout", "60s", &url];
    let mut wrk = Process::spawn(program("wrk", "wrk").args(arguments));
    let is_over = AtomicBool::new(false);
    let transactions: usize = thread::scope(|scope| {
        let clients = [(); 6].map(|()| scope.spawn(|| transact(&proxy, &is_over)));
        let upgrades = scope.spawn(|| {
            for digit in 0..10 {
                proxy.upgrade();
                source.send(&digit.to_string());
                for protocol in ["http", "postgres"] {
                    let leases =
                        || proxy.metric("stillwell_pool_leases_total", &[("protocol", protocol)]);
                    wait_until("traffic in the new process", || leases() > 20);
                }
            }
        });
        let upgraded = upgrades.join();
        is_over.store(true, Ordering::Relaxed);
        upgraded.unwrap();
        clients.map(|client| client.join().unwrap()).iter().sum()
    });
    wrk.signal(Signal::INT);
    wrk.wait();

    let report = wrk.stdout();
    assert!(report.contains("requests in"), "{report}");
    assert!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "{report}");
    assert_eq!(download.message().unwrap().1, "0123456789");
    assert_eq!(long.sql("commit"), "C ZI");
    assert_eq!(long.ready(), "FATAL:57P01 closed");
    assert_eq!(server.sql("select count(*) from done"), (transactions + 1).to_string());
    assert!(!server.log().contains("too many connections"), "{}", server.log());
    assert!(origin.most_connections.load(Ordering::Relaxed) <= 5);
    drop(download);
    let earlier = [vec![proxy.id()], proxy.successors()[..9].to_vec()].concat();
    earlier.into_iter().for_each(|process| wait_for_end(&proxy, process));
}

#[test]
fn the_only_connection_passes_to_the_new_process_when_the_old_has_done_with_it() {
    let server = Postgres::start();
    let proxy = Proxy::start(&(postgres_config(server.address()) + "pool_size = 1"));
    let mut old = log_in(&proxy, "postgres");
    assert_eq!(old.sql("begin"), "C ZT");
    let (second, _) = (proxy.upgrade(), proxy.upgrade());
    wait_for_end(&proxy, second);

    let mut new = Wire::start(proxy.address("main"), &[("user", "postgres")]);
    proxy.wait_for_metric(WAITERS, &[], 1);
    assert_eq!(proxy.metric("stillwell_pool_dials_total", &[]), 0);
    assert_eq!(old.sql("commit"), "C ZI");
    assert_eq!(new.ready(), "R0 ZI");
    assert_eq!(new.value("select 1"), "1");
}

#[test]
fn a_client_of_the_old_process_gets_a_connection_back_from_the_new() {
    let origin = Origin::start("hello");
    let proxy = Proxy::start(&(origin.config(ANY_PORT) + "max_connections = 1"));
    let mut old = wire::Wire::connect(proxy.address("web"));
    old.send("GET / HTTP/1.1\r\n");
    proxy.wait_for_metric("stillwell_worker_clients", &[], 1);
    proxy.upgrade();
    assert_eq!(get(proxy.address("web")), "hello");
    assert_eq!(old.send("Host: a\r\n\r\n").message().unwrap().1, "hello");
    assert_eq!(get(proxy.address("web")), "hello");
    assert_eq!(origin.most_connections.load(Ordering::Relaxed), 1);
}

#[test]
fn a_cancel_reaches_a_query_two_processes_back() {
    let server = Postgres::start();
    let proxy = Proxy::start(&postgres_config(server.address()));
    let mut client = log_in(&proxy, "postgres");
    client.send(&[&query("select pg_sleep(600)")]);
    let sleepers = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    wait_until("the query to run", || server.sql(sleepers) == "1");
    let (second, _) = (proxy.upgrade(), proxy.upgrade());
    wait_for_end(&proxy, second);
    Wire::cancel(proxy.address("main"), &client.key);
    assert_eq!(client.ready(), "T ERROR:57014 ZI");
}

#[test]
fn the_old_process_carries_on_if_the_new_one_cannot_start() {
    let directory = Directory::new().unwrap();
    let [link, script] = ["current", "broken"].map(|name| directory.path().join(name));
    let install = |program: &std::path::Path| {
        let _ = fs::remove_file(&link);
        symlink(program, &link).unwrap();
    };
    fs::write(&script, "#!/bin/sh\nexit 7\n").unwrap();
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    let origin = Origin::start("hello");
    let config = format!("pid_file = 'pid'\n{}", origin.config(&format!("[{ANY_PORT}, 'unix:a']")));
    install(stillwell().get_program().as_ref());
    let proxy = Proxy::builder(&config).command(Command::new(&link)).start();
    let pid_file = || fs::read_to_string(proxy.directory().join("pid")).unwrap();
    let over_the_socket = || {
        finish(curl().arg("--unix-socket").arg(proxy.directory().join("a")).arg("localhost"))
            .success()
    };
    let expect_failure = |reason| {
        let line = proxy.try_upgrade().unwrap_err();
        assert!(line.contains(reason), "{line}");
        assert_eq!([get(proxy.address("web")), over_the_socket()], ["hello"; 2]);
        assert_eq!(pid_file(), format!("{}\n", proxy.id()));
    };

    proxy.rewrite(&format!("{config}reuze = 'never'"));
    expect_failure("did you mean `reuse`");
    proxy.rewrite(&format!("workers = 1\n{config}"));
    install(&script);
    expect_failure("exit status: 7");
    install("/missing".as_ref());
    expect_failure("No such file");
    assert_eq!(proxy.metric("stillwell_upgrades_total", &[("outcome", "failed")]), 3);

    install(stillwell().get_program().as_ref());
    let new = proxy.upgrade();
    wait_for_end(&proxy, proxy.id());
    assert_eq!((over_the_socket(), pid_file()), ("hello".to_owned(), format!("{new}\n")));
    assert!(!proxy.metrics().text.contains("worker=\"1\""));
    proxy.signal(Signal::TERM);
    wait_for_end(&proxy, new);
    assert!(!proxy.directory().join("a").exists());
}

#[test]
fn an_old_process_is_given_the_upgrade_timeout() {
    let server = Postgres::start();
    let drain = "[drain]\ntimeout = '1h'\nupgrade_timeout = '100ms'";
    let proxy = Proxy::start(&(postgres_config(server.address()) + drain));
    let mut client = log_in(&proxy, "postgres");
    assert_eq!(client.sql("begin"), "C ZT");
    proxy.upgrade();
    assert_eq!(client.ready(), "FATAL:57P01 closed");
    wait_for_end(&proxy, proxy.id());
}

/// With a request of which the head has not ended.
fn unfinished_client(proxy: &Proxy) -> wire::Wire {
    let mut client = wire::Wire::connect(proxy.address("web"));
    client.send("GET / HTTP/1.1\r\n");
    proxy.wait_for_metric("stillwell_worker_clients", &[], 1);
    client
}

#[test]
fn earlier_processes_stop_with_the_newest() {
    for (signal, timeout) in [(Signal::TERM, "100ms"), (Signal::INT, "1h")] {
        let config = Origin::start("").config(&format!("{ANY_PORT}\nhead_timeout = '1h'"));
        let proxy = Proxy::start(&format!("{config}[drain]\ntimeout = '{timeout}'"));
        let _client = unfinished_client(&proxy);
        let new = proxy.upgrade();
        proxy.signal(signal);
        wait_for_end(&proxy, new);
        wait_for_end(&proxy, proxy.id());
    }
}

#[test]
fn a_stop_waits_for_the_clients_of_earlier_processes() {
    let proxy = Proxy::start(&Origin::start("hello").config(ANY_PORT));
    let mut client = unfinished_client(&proxy);
    let new = proxy.upgrade();
    proxy.signal(Signal::TERM);
    wait_until("the port to close", || TcpStream::connect(proxy.address("web")).is_err());
    let status = proxy.ctl(&["status"]).success();
    assert!(status.contains(&format!("draining pid {}", proxy.id())), "{status}");
    assert_eq!(client.send("Host: a\r\n\r\n").message().unwrap().1, "hello");
    drop(client);
    wait_for_end(&proxy, new);
}

#[test]
fn the_old_process_reports_a_crash_of_the_new_and_finishes_its_clients() {
    let proxy = Proxy::start(&(Origin::start("hello").config(ANY_PORT) + "max_connections = 1"));
    let mut client = unfinished_client(&proxy);
    proxy.upgrade();
    proxy.signal(Signal::KILL);
    proxy.wait_for_log("the process that took over is gone");
    assert_eq!(client.send("Host: a\r\n\r\n").message().unwrap().1, "hello");
}

#[test]
fn while_the_new_process_hangs_a_reload_is_refused_and_a_stop_is_obeyed() {
    let directory = Directory::new().unwrap();
    let [link, script] = ["current", "hanging"].map(|name| directory.path().join(name));
    fs::write(&script, "#!/bin/sh\nexec sleep 600\n").unwrap();
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    symlink(stillwell().get_program(), &link).unwrap();
    let config = Origin::start("").config(ANY_PORT);
    let mut proxy = Proxy::builder(&config).command(Command::new(&link)).start();
    fs::rename(&script, &link).unwrap();
    proxy.signal(Signal::USR2);
    proxy.wait_for_log("upgrading");
    assert!(proxy.ctl(&["reload"]).failure().contains("an upgrade is under way"));
    proxy.ctl(&["stop"]).success();
    assert!(proxy.wait_for_log("cannot upgrade").contains("told to stop"));
    wait_until("the end", || !proxy.is_running());
}

#[test]
fn with_no_file_it_keeps_the_port_that_it_chose() {
    let origin = Origin::start("hello");
    let proxy = Proxy::spawn(stillwell().args(["http", &origin.address.to_string()]));
    proxy.upgrade();
    wait_for_end(&proxy, proxy.id());
    let addresses = proxy.addresses("main");
    assert_eq!(addresses, [&*addresses[0]; 2]);
    assert_eq!(get(proxy.address("main")), "hello");
}
