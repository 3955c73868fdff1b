//! When checks run, and what their results do to traffic.

use crate::rig::{
    BRISK, Site, checks, client, config, first_result, get, serving, start, wait_for_servers,
};
use crate::support::wire::{GET, OK, Puppet};
use crate::support::{Proxy, free_port, wait_until};

fn checked_by(status_port: &Puppet, server: std::net::SocketAddr, keys: &str) -> Proxy {
    let port = status_port.address.port();
    start("http", &[server], &format!("[.check]\nport = {port}\ntimeout = '60s'\n{keys}"))
}

#[test]
fn the_first_check_runs_at_once_and_requests_wait_for_it() {
    let (site, status_port) = (Site::new("a"), Puppet::new());
    let proxy = checked_by(&status_port, site.address, "interval = '1h'\nrise = 5");
    let mut early = client(&proxy);
    early.send(GET);
    proxy.wait_for_metric("stillwell_listener_clients", &[("state", "admitted")], 1);
    wait_for_servers(&proxy, "unchecked", 1);
    assert_eq!(proxy.metric("stillwell_pool_dials_total", &[]), 0);
    assert_eq!(
        status_port.answer(204),
        format!(
            "GET / HTTP/1.1|Host: {}|User-Agent: stillwell-check|Connection: close||",
            status_port.address
        )
    );
    assert_eq!(early.message().unwrap().1, "a");
}

#[test]
fn a_server_that_fails_its_first_check_never_gets_a_request() {
    let (good, bad) = (Site::new("a"), Site::new("b"));
    bad.answer_checks(503);
    let proxy = start("http", &[bad.address, good.address], "[.check]\nfall = 9\ntimeout = '20s'");
    assert_eq!(serving(&proxy), "a");
    assert!(proxy.wait_for_log("server is down").contains("status 503"));
}

#[test]
fn it_takes_fall_failures_and_rise_passes_in_a_row() {
    let (site, status_port) = (Site::new("a"), Puppet::new());
    let proxy = checked_by(&status_port, site.address, "interval = '1ms'\nrise = 2\nfall = 3");
    let mut done = 0;
    let statuses = [200, 500, 500, 200, 500, 500, 500, 200, 500, 200, 200].map(|status| {
        status_port.answer(status);
        done += 1;
        proxy.wait_for_metric("stillwell_health_checks_total", &[], done);
        get(&proxy).0
    });
    assert_eq!(statuses, [200, 200, 200, 200, 200, 200, 503, 503, 503, 503, 200]);
    assert_eq!((checks(&proxy, "passed"), checks(&proxy, "failed")), (5, 6));
    let transitions = |to| proxy.metric("stillwell_health_transitions_total", &[("state", to)]);
    assert_eq!((transitions("up"), transitions("down")), (2, 1));
    assert_eq!(proxy.log().matches("server is down").count(), 1);
}

#[test]
fn a_server_that_is_down_or_changing_is_checked_at_other_intervals() {
    let (site, status_port) = (Site::new("a"), Puppet::new());
    let keys = "interval = '1h'\ndown_interval = '5ms'\nchanging_interval = '5ms'\nrise = 3";
    let proxy = checked_by(&status_port, site.address, keys);
    for status in [500, 500, 200, 200, 200] {
        status_port.answer(status);
    }
    wait_for_servers(&proxy, "up", 1);
}

#[test]
fn the_request_is_as_configured_and_the_body_is_searched() {
    let keys = "method = 'POST'\npath = '/ready?deep=1'\nhost = 'shop.example'\nbody = 'hi'\n\
                headers = { X-Token = 'secret', User-Agent = 'mine' }\n\
                expect_status = [401, '200-201']\nexpect_regex = 'lag=[0-9]$'";
    for (response, expected) in [
        ("401 X|Transfer-Encoding: chunked||3|lag|2|=7|0||", "up"),
        ("200 X|Content-Length: 6||lag=70", "the body lacks"),
        ("202 X|Content-Length: 5||lag=7", "status 202"),
    ] {
        let server = Puppet::new();
        let proxy = checked_by(&server, server.address, keys);
        let mut check = server.accept();
        check.expect(
            "POST /ready?deep=1 HTTP/1.1|Host: shop.example|X-Token: secret|User-Agent: mine|\
             Connection: close|Content-Length: 2||hi",
        );
        check.send(&format!("HTTP/1.1 {response}"));
        assert!(first_result(&proxy).contains(expected), "{response}");
    }
}

#[test]
fn a_silent_server_times_out_and_an_endless_body_is_not_read() {
    let silent = Puppet::new();
    let proxy = start("http", &[silent.address], "[.check]\ntimeout = '50ms'");
    assert!(first_result(&proxy).contains("timed out waiting for"));
    assert!(checks(&proxy, "timed_out") > 0);

    let endless = Puppet::new();
    let proxy = checked_by(&endless, endless.address, "expect = 'ready'");
    let mut check = endless.accept();
    assert!(check.send("HTTP/1.1 200 OK||").flood(1 << 30) < 64 << 20);
    assert!(first_result(&proxy).contains("the body lacks"));
}

#[test]
fn a_drain_status_stops_new_clients_and_cuts_nobody_off() {
    let (a, b) = (Site::new("a"), Site::new("b"));
    b.answer_checks(500);
    let keys = format!("[.check]\n{BRISK}\ndrain_status = 404\non_down = 'close'");
    let proxy = start("tcp", &[a.address, b.address], &keys);
    let mut staying = client(&proxy);
    assert_eq!(staying.ask(GET), "a");
    a.answer_checks(404);
    b.answer_checks(200);
    wait_for_servers(&proxy, "draining", 1);
    wait_for_servers(&proxy, "up", 1);
    assert_eq!((serving(&proxy), staying.ask(GET)), ("b".into(), "a".into()));
}

#[test]
fn a_request_in_flight_outlives_its_server_going_down_unless_told_to_close() {
    for (on_down, expected) in [("keep", "HTTP/1.1 200 "), ("close", "HTTP/1.1 50")] {
        let (server, status_port) = (Puppet::new(), Puppet::new());
        let keys = format!("interval = '1ms'\nfall = 1\non_down = '{on_down}'");
        let proxy = checked_by(&status_port, server.address, &keys);
        status_port.answer(200);
        let mut waiting = client(&proxy);
        waiting.send(GET);
        let mut serving = server.accept();
        serving.message().unwrap();
        status_port.answer(500);
        wait_for_servers(&proxy, "down", 1);
        if on_down == "keep" {
            serving.send(OK);
        }
        waiting.expect(expected);
    }
}

#[test]
fn a_server_can_have_its_own_port_or_no_check() {
    let (sites, status_port) = (["a", "b", "c"].map(Site::new), Site::new("status"));
    let [a, b, c] = sites.each_ref().map(|site| site.address);
    let servers = format!(
        "'{a}', {{ address = '{b}', check_port = {} }}, {{ address = '{c}', check = false }}",
        status_port.address.port()
    );
    let keys = format!("[.check]\n{BRISK}\nport = {}", free_port());
    let proxy = Proxy::start(&config("http", servers, &keys));
    wait_for_servers(&proxy, "unchecked", 0);
    assert_eq!(serving(&proxy), "bc");
}

#[test]
fn a_server_in_maintenance_is_not_checked() {
    let (site, resting) = (Site::new("a"), Site::new("b"));
    resting.answer_checks(500);
    let servers =
        format!("'{}', {{ address = '{}', state = 'maintenance' }}", site.address, resting.address);
    let proxy = Proxy::start(&config("http", servers, &format!("[.check]\n{BRISK}")));
    wait_until("some checks", || checks(&proxy, "passed") > 3);
    assert_eq!((checks(&proxy, "failed"), serving(&proxy)), (0, "a".into()));
}

#[test]
fn checks_go_on_while_the_budget_is_full() {
    let site = Site::new("a");
    let keys = format!("max_connections = 1\n[.check]\n{BRISK}\npath = '/'");
    let proxy = start("tcp", &[site.address], &keys);
    let mut holder = client(&proxy);
    holder.ask(GET);
    let before = checks(&proxy, "passed");
    wait_until("more checks", || checks(&proxy, "passed") > before + 2);
    assert_eq!(proxy.metric("stillwell_pool_dials_total", &[]), 1);
}
