//! What the process needs descriptors for itself, when clients and pools want them all.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::rig::{SERVER, log_in, postgres_config, route};
use crate::support::origin::{Client, Origin};
use crate::support::postgres_wire::{Wire, query};
use crate::support::{Proxy, wait_until};

const CHECKS: &str = "stillwell_health_checks_total";

/// Until it is dropped, the proxy can open nothing at all.
struct Famine<'a>(&'a Proxy, Rlimit);

impl<'a> Famine<'a> {
    fn of(proxy: &'a Proxy) -> Self {
        let none = Rlimit { current: Some(3), ..getrlimit(Resource::Nofile) };
        Self(proxy, Self::limit(proxy, none))
    }

    fn limit(proxy: &Proxy, limit: Rlimit) -> Rlimit {
        prlimit(Some(Pid::from_raw(proxy.id() as i32).unwrap()), Resource::Nofile, limit).unwrap()
    }
}

impl Drop for Famine<'_> {
    fn drop(&mut self) {
        Self::limit(self.0, self.1);
    }
}

#[test]
fn a_backend_that_wants_every_descriptor_leaves_some_for_operators_checks_and_other_backends() {
    let (hung, sound) = (Origin::start(), Origin::start());
    let check = "check = { interval = '50ms', timeout = '1m' }";
    let config = hung.config("", "") + &route("http", "other", sound.address, ["", check]);
    let proxy = Proxy::builder(&config).descriptor_limit(100).start();
    let mut modest = Client::to(proxy.address("other"));
    let closed = hung.gate.write().unwrap();
    // It is not idle, and so is not closed for its descriptor.
    modest.0.get_mut().write_all(b"GET / HTTP/1.1\r\n").unwrap();
    proxy.wait_for_metric("stillwell_listener_clients", &[("state", "admitted")], 1);
    let crowd: Vec<_> = (0..100).map(|_| Client::of(&proxy).send()).collect();
    proxy.wait_for_log("Too many open files");

    let passed = proxy.metric(CHECKS, &[("result", "passed")]);
    wait_until("checks to go on", || proxy.metric(CHECKS, &[("result", "passed")]) > passed + 1);
    proxy.reload(&config);
    modest.0.get_mut().write_all(b"Host: a\r\n\r\n").unwrap();
    modest.served_by();

    drop(closed);
    crowd.into_iter().for_each(|mut client| _ = client.served_by());
}

#[test]
fn connections_that_say_nothing_make_way_for_postgres_clients() {
    let proxy = Proxy::builder(&postgres_config("", "")).descriptor_limit(100).start();
    let mut idle = log_in(&proxy, "modest");
    let _silent: Vec<_> =
        (0..100).map(|_| TcpStream::connect(proxy.address("main")).unwrap()).collect();
    assert_eq!(log_in(&proxy, "modest").value("select 1"), "1");
    assert!(proxy.metric("stillwell_listener_shed_clients_total", &[]) > 0);
    assert_eq!(idle.value("select 2"), "2");
}

#[test]
fn a_cancel_waits_for_a_descriptor() {
    let proxy = Proxy::start(&postgres_config("", "connect_timeout = '2m'"));
    let (mut client, mut canceller) = (log_in(&proxy, "modest"), Wire::open(proxy.address("main")));
    client.send(&[&query("select pg_sleep(600), 'cancel me'")]);
    let sleeping = "select count(*) from pg_stat_activity \
                    where wait_event = 'PgSleep' and query like '%cancel me%'";
    wait_until("the query to run", || SERVER.sql(sleeping) == "1");
    proxy.wait_for_metric("stillwell_listener_accepts_total", &[], 2);

    let famine = Famine::of(&proxy);
    canceller.send(&[&16u32.to_be_bytes(), &80_877_102u32.to_be_bytes(), &client.key]);
    proxy.wait_for_log("out of file descriptors");
    drop(famine);
    assert_eq!(client.ready(), "T ERROR:57014 ZI");
}

#[test]
fn with_no_descriptor_at_all_no_server_goes_down_and_a_changed_file_loads_later() {
    let origin = Origin::start();
    let monitor = "monitor = { user = 'postgres', database = 'postgres', interval = '20ms' }";
    let config = postgres_config("users_file = 'users'", monitor)
        + &origin.config("", "check = { interval = '20ms', fall = 1, timeout = '1m' }");
    let proxy = Proxy::builder(&config).file("users", r#""a" "old""#).start();
    let mut client = log_in(&proxy, "modest");
    Client::of(&proxy).served();

    let famine = Famine::of(&proxy);
    fs::write(proxy.directory().join("users"), r#""a" "newer""#).unwrap();
    assert!(proxy.wait_for_log("cannot load changed files").contains("Too many open files"));
    assert_eq!(client.value("select 1"), "1");
    drop(famine);
    proxy.wait_for_log("loaded changed files");
    assert!(proxy.metric(CHECKS, &[("result", "inconclusive")]) > 0);
    assert_eq!(proxy.metric("stillwell_health_transitions_total", &[("state", "down")]), 0);
    assert_eq!(proxy.metric("stillwell_config_last_reload_successful", &[]), 1);
}

#[test]
fn idle_connections_that_no_waiter_can_use_give_up_their_descriptors() {
    let origins = [(); 8].map(|()| Origin::start());
    let servers = origins.each_ref().map(|it| it.address.to_string());
    let config = format!(
        "[http.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'\n\
         [http.backend.app]\nservers = {servers:?}\nreuse = 'never'\nqueue_timeout = '20s'"
    );
    let proxy = Proxy::builder(&config).descriptor_limit(100).start();
    // Each comes to have a connection of its own to every server.
    let clients: Vec<_> = (0..12).map(|_| Client::of(&proxy).served()).collect();
    let ask_all = |client| origins.iter().fold(client, |client: Client, _| client.served());
    let _staying: Vec<_> = clients.into_iter().map(ask_all).collect();
    assert!(proxy.metric("stillwell_pool_closes_total", &[("reason", "shed")]) > 0);
}
