//! Checks, ejection and names.

use super::{Site, with_backend};
use crate::name_server::{NameServer, Reply};
use crate::support::farm::{HELD, Server, answer};
use crate::support::wire::{GET, Puppet, Wire};
use crate::support::{Proxy, wait_until};

/// There is no second check within a test.
const RARE: &str = "check = { path = '/health', interval = '1h', timeout = '50s' }";

fn set_sick(server: &Server, is_sick: bool) {
    server.log(|log| log.is_sick = is_sick);
}

fn checks(site: &Site) -> Vec<usize> {
    site.servers.iter().map(|server| server.log(|log| log.checks)).collect()
}

/// `a` is down and `b` is up.
fn with_one_down() -> Site {
    let site = Site::http(&["a", "b"], "");
    set_sick(&site.servers[0], true);
    site.reload(&["a", "b"], RARE);
    site.wait_for_state("a", "down");
    wait_until("both checks", || checks(&site) == [1, 1, 0]);
    site
}

#[test]
fn a_verdict_and_the_time_of_the_next_check_outlast_other_changes() {
    let site = with_one_down();
    set_sick(&site.servers[0], false);
    site.reload(&["c", "b, weight = 2", "a"], &format!("max_requests = 9\n{RARE}"));
    site.wait_for_state("c", "ready");
    assert_eq!((site.shares(), checks(&site)), ("b8 c4".into(), vec![1, 1, 1]));
    let row = site.row("a");
    assert!(row["state"] == "down" && row["reason"].to_string().contains("500"), "{row}");
}

#[test]
fn a_changed_check_runs_at_once_and_a_removed_one_lets_the_server_back() {
    let site = with_one_down();
    set_sick(&site.servers[0], false);
    site.reload(&["a", "b"], &RARE.replace("interval", "rise = 1, interval"));
    site.wait_for_state("a", "ready");
    set_sick(&site.servers[1], true);
    site.reload(&["a", "b"], &RARE.replace("interval", "fall = 1, interval"));
    site.wait_for_state("b", "down");
    site.reload(&["a", "b, check = false"], RARE);
    assert_eq!(site.shares(), "a6 b6");
    site.reload(&["a", "b"], "");
    assert!(!site.proxy.metrics().text.contains("stillwell_health_servers{"));
}

#[test]
fn a_check_that_is_under_way_goes_on_and_so_does_the_wait_for_it() {
    let server = Puppet::new();
    let config =
        |keys| with_backend("http", &format!("servers = ['{}']\n{RARE}\n{keys}", server.address));
    let proxy = Proxy::start(&config(""));
    let (mut check, mut client) = (server.accept(), Wire::connect(proxy.address("web")));
    check.message();
    client.send(GET);
    proxy.wait_for_metric("stillwell_pool_waiters", &[], 1);
    proxy.reload(&config("max_requests = 5"));
    check.send("HTTP/1.1 200 OK|Content-Length: 0||");
    assert!(server.answer(200).starts_with("GET / "));
    assert_eq!(answer(&mut client), "");
}

#[test]
fn an_ejection_lasts_through_a_reload_and_an_upgrade_but_not_beyond_its_table() {
    let eject = "eject = { failures = 1, duration = '1h' }";
    let site = Site::http(&["a", "b"], "");
    site.reload(&["a", "b"], &format!("balance = 'first'\n{eject}"));
    site.servers[0].log(|log| log.drops = true);
    assert_eq!(site.ask(GET, 1), "b");
    site.servers[0].log(|log| log.drops = false);
    site.reload(&["a", "b"], eject);
    assert_eq!(site.shares(), "b12");
    site.proxy.upgrade();
    assert_eq!(site.shares(), "b12");
    site.reload(&["a", "b"], "");
    assert_eq!(site.shares(), "a6 b6");
}

#[test]
fn a_server_that_is_down_needs_all_its_passes_in_the_next_process_too() {
    let site = with_one_down();
    set_sick(&site.servers[0], false);
    site.proxy.upgrade();
    site.proxy.wait_for_metric("stillwell_health_checks_total", &[("result", "passed")], 2);
    assert_eq!(site.shares(), "b12");
}

#[test]
fn on_down_closes_once_it_is_set() {
    let site = Site::http(&["a", "b"], "balance = 'first'");
    let check =
        "check = { path = '/health', interval = '20ms', timeout = '50s', on_down = 'close' }";
    site.reload(&["a", "b"], &format!("balance = 'first'\n{check}"));
    let mut held = site.hold(HELD);
    site.servers[1].release(1);
    set_sick(&site.servers[0], true);
    assert_eq!(answer(&mut held), "b");
}

#[test]
fn a_name_keeps_its_addresses_until_other_name_servers_answer_and_is_dropped_with_its_server() {
    let (server, [old, new]) = (Server::start('a'), [(); 2].map(|()| NameServer::start()));
    let lasting = |address: &str| Reply::Addresses(vec![address.parse().unwrap()], 3600);
    old.reply("app.example", lasting("127.0.0.1"));
    new.reply("app.example", lasting("127.0.0.2"));
    let config = |host: &str, keys: &str, dns: &NameServer| {
        let backend = format!("servers = ['{host}:{}']\n{keys}", server.address.port());
        with_backend("http", &backend) + &dns.table("max_ttl = '1h'")
    };
    let proxy = Proxy::start(&config("app.example", "", &old));
    let mut client = Wire::connect(proxy.address("web"));
    client.ask(GET);
    let questions = old.questions("app.example");
    proxy.reload(&config("app.example", "retries = 1", &old));
    client.ask(GET);
    assert_eq!((old.questions("app.example"), server.log(|log| log.connections)), (questions, 1));

    proxy.reload(&config("app.example", "retries = 1", &new));
    let address = || proxy.rows("servers")[0]["address"].to_string();
    wait_until("the new address", || address().contains("127.0.0.2"));
    proxy.reload(&config("127.0.0.1", "", &new));
    assert_eq!(client.ask(GET), "a");
    wait_until("the name to go", || !proxy.metrics().text.contains("app.example"));
}
