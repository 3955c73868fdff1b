//! Taking servers out for what their traffic shows.

use crate::rig::{BRISK, Site, checks, client, get, serving, start, wait_for_servers};
use crate::support::wire::POST;
use crate::support::{Proxy, free_port, wait_until};

fn failures_among(proxy: &Proxy, requests: usize) -> usize {
    (0..requests).filter(|_| get(proxy).0 != 200).count()
}

fn ejections(proxy: &Proxy, outcome: &str) -> u64 {
    proxy.metric("stillwell_health_ejections_total", &[("outcome", outcome)])
}

#[test]
fn listed_statuses_eject_a_server_but_only_in_a_row() {
    let (good, bad) = (Site::new("a"), Site::new("b"));
    let keys = "[.eject]\nfailures = 3\nstatuses = ['502-504']\nduration = '1h'";
    let proxy = start("http", &[good.address, bad.address], keys);
    for (status, failures) in [(503, 2), (200, 0), (503, 2), (500, 2)] {
        bad.answer(status);
        assert_eq!(failures_among(&proxy, 4), failures);
    }
    bad.answer(503);
    assert_eq!(failures_among(&proxy, 20), 3);
    assert_eq!(ejections(&proxy, "ejected"), 1);
    proxy.wait_for_log("server is ejected");
}

#[test]
fn a_server_that_drops_requests_is_ejected() {
    let (good, bad) = (Site::new("a"), Site::new("b"));
    bad.answer(0);
    let proxy = start("http", &[good.address, bad.address], "[.eject]\nduration = '1h'");
    let fails = || client(&proxy).send(POST).message().unwrap().0.starts_with("HTTP/1.1 502 ");
    assert_eq!((0..20).filter(|_| fails()).count(), 5);
}

#[test]
fn a_tcp_server_that_refuses_connections_is_ejected() {
    let (good, closed) = (Site::new("a"), ([127, 0, 0, 1], free_port()).into());
    let proxy = start("tcp", &[closed, good.address], "[.eject]\nfailures = 1\nduration = '1h'");
    assert_eq!(serving(&proxy), "a");
    wait_for_servers(&proxy, "ejected", 1);
}

#[test]
fn without_checks_a_server_returns_in_time_and_one_failure_ejects_it_again() {
    let (good, bad) = (Site::new("a"), Site::new("b"));
    bad.answer(500);
    let keys = "[.eject]\nfailures = 4\nstatuses = '5xx'\nduration = '50ms'";
    let proxy = start("http", &[good.address, bad.address], keys);
    let mut failures = 0;
    wait_until("three ejections", || {
        failures += failures_among(&proxy, 1);
        ejections(&proxy, "ejected") == 3
    });
    assert_eq!(failures, 4 + 1 + 1);
    bad.answer(200);
    wait_for_servers(&proxy, "up", 2);
    assert_eq!(serving(&proxy), "ab");
}

#[test]
fn with_checks_a_server_returns_only_when_one_passes() {
    let (good, bad) = (Site::new("a"), Site::new("b"));
    let keys = "[.check]\ninterval = '20ms'\ntimeout = '20s'\nfall = 1000000\n\
                [.eject]\nfailures = 1\nstatuses = 500\nduration = '1ms'";
    let proxy = start("http", &[good.address, bad.address], keys);
    wait_for_servers(&proxy, "up", 2);
    bad.answer(500).answer_checks(500);
    wait_until("a failed check", || checks(&proxy, "failed") > 0);
    assert_eq!(failures_among(&proxy, 2), 1);
    let before = checks(&proxy, "failed");
    wait_until("more checks", || checks(&proxy, "failed") > before + 2);
    assert_eq!(serving(&proxy), "a");
    bad.answer(200).answer_checks(200);
    wait_for_servers(&proxy, "up", 2);
    assert_eq!(serving(&proxy), "ab");
}

#[test]
fn the_last_server_standing_is_not_ejected() {
    let sites = ["a", "b", "c"].map(Site::new);
    sites.iter().for_each(|site| _ = site.answer(500));
    let keys = "[.eject]\nfailures = 2\nstatuses = 500\nduration = '1h'";
    let proxy = start("http", &sites.each_ref().map(|site| site.address), keys);
    assert!((0..20).all(|_| get(&proxy).0 == 500));
    assert_eq!(ejections(&proxy, "ejected"), 2);
    assert!(ejections(&proxy, "spared") > 0);
}

#[test]
fn an_ejected_server_is_called_back_when_the_others_go_down() {
    let (a, b) = (Site::new("a"), Site::new("b"));
    let keys =
        format!("[.check]\n{BRISK}\n[.eject]\nfailures = 1\nstatuses = 500\nduration = '1h'");
    let proxy = start("http", &[a.address, b.address], &keys);
    wait_for_servers(&proxy, "up", 2);
    b.answer(500);
    assert_eq!(failures_among(&proxy, 6), 1);
    b.answer(200);
    a.answer_checks(500);
    wait_for_servers(&proxy, "ejected", 0);
    assert_eq!(serving(&proxy), "b");
}
