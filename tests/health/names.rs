//! HTTP and TCP servers by name.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Instant;

use crate::name_server::{NameServer, Reply};
use crate::rig::{BRISK, Site, client, config, get, serving, wait_for_servers};
use crate::support::wire::{GET, OK, Puppet};
use crate::support::{Proxy, free_port, wait_until};

const NAME: &str = "app.example";

/// Sites `a`, `b` and `c`, on one port of three addresses.
struct Fleet {
    dns: NameServer,
    sites: [Site; 3],
    port: u16,
}

impl Fleet {
    fn new() -> Self {
        let port = free_port();
        let sites = [("a", "127.0.0.2"), ("b", "127.0.0.3"), ("c", "127.0.0.4")];
        Self { dns: NameServer::start(), sites: sites.map(|(n, ip)| Site::at(n, (ip, port))), port }
    }

    fn point(&self, name: &str, sites: &str) {
        let address = |site: u8| self.sites[usize::from(site - b'a')].address;
        self.dns.set(name, &sites.bytes().map(address).collect::<Vec<_>>());
    }

    fn proxy(&self, protocol: &str, name: &str, backend: &str, dns: &str) -> Proxy {
        let server = format!("'{name}:{}'", self.port);
        Proxy::start(&(config(protocol, server, backend) + &self.dns.table(dns)))
    }
}

fn lookups(proxy: &Proxy, outcome: &str) -> u64 {
    proxy.metric("stillwell_dns_lookups_total", &[("outcome", outcome)])
}

#[test]
fn each_address_is_a_server_and_a_withdrawn_one_loses_its_connections() {
    for (protocol, keys) in [("http", "idle_timeout = 'off'"), ("tcp", "")] {
        let fleet = Fleet::new();
        fleet.point(NAME, "ab");
        let proxy = fleet.proxy(protocol, NAME, keys, "");
        assert_eq!(serving(&proxy), "ab");
        fleet.point(NAME, "cb");
        wait_until("the new addresses", || serving(&proxy) == "bc");
        fleet.sites[0].wait_for_connections(0);
    }
}

#[test]
fn a_request_in_flight_at_a_withdrawn_address_is_finished() {
    let (dns, old) = (NameServer::start(), Puppet::new());
    let new = Site::at("new", ("127.0.0.2", old.address.port()));
    dns.set(NAME, &[old.address]);
    let server = format!("'{NAME}:{}'", old.address.port());
    let proxy = Proxy::start(&(config("http", server, "idle_timeout = 'off'") + &dns.table("")));
    let mut slow = client(&proxy);
    slow.send(GET);
    let mut server = old.accept();
    server.message().unwrap();
    dns.set(NAME, &[new.address]);
    proxy.wait_for_metric("stillwell_dns_lookups_total", &[("outcome", "changed")], 2);
    dns.wait_for_questions(NAME, 1);
    assert_eq!(serving(&proxy), "new");
    server.send(OK);
    assert_eq!(slow.message().unwrap().1, "ok");
    server.expect_close();
}

#[test]
fn a_new_address_gets_no_traffic_before_its_check() {
    let fleet = Fleet::new();
    fleet.point(NAME, "a");
    fleet.sites[1].answer_checks(503);
    let proxy = fleet.proxy("http", NAME, &format!("[.check]\n{BRISK}"), "");
    assert_eq!(serving(&proxy), "a");
    fleet.point(NAME, "abc");
    wait_until("the third site", || {
        let names = serving(&proxy);
        assert!(!names.contains('b'));
        names == "ac"
    });
    wait_for_servers(&proxy, "down", 1);
    fleet.point(NAME, "c");
    wait_for_servers(&proxy, "down", 0);
    wait_for_servers(&proxy, "up", 1);
}

#[test]
fn the_last_good_answer_is_kept_through_every_kind_of_outage() {
    let fleet = Fleet::new();
    fleet.point(NAME, "ab");
    let proxy = fleet.proxy("http", NAME, "reuse = 'never'", "timeout = '300ms'\nmax_ttl = '30ms'");
    wait_until("the first answer", || get(&proxy).0 == 200);
    for (reply, outcome) in [
        (Reply::Failure, "error"),
        (Reply::NoSuchName, "not_found"),
        (Reply::Silence, "timeout"),
        (Reply::Addresses(Vec::new(), 0), "not_found"),
    ] {
        let before = lookups(&proxy, outcome);
        fleet.dns.reply(NAME, reply);
        wait_until(outcome, || lookups(&proxy, outcome) > before);
        assert_eq!(serving(&proxy), "ab");
    }
    fleet.point(NAME, "c");
    wait_until("the new address", || serving(&proxy) == "c");
}

#[test]
fn a_name_server_that_only_refers_to_others_is_passed_over() {
    let (fleet, lame) = (Fleet::new(), NameServer::start());
    fleet.point(NAME, "a");
    fleet.dns.reply("_http._tcp.example", Reply::Services(vec![(NAME, fleet.port)]));
    [NAME, "_http._tcp.example"].into_iter().for_each(|name| lame.reply(name, Reply::Referral));
    let dns =
        format!("[dns]\nnameservers = ['{}', '{}']\nsearch = []", lame.address, fleet.dns.address);
    for server in [format!("'{NAME}:{}'", fleet.port), "'_http._tcp.example'".to_owned()] {
        let proxy = Proxy::start(&(config("http", server, "") + &dns));
        assert_eq!(get(&proxy), (200, "a".into()));
    }
}

#[test]
fn a_name_that_is_missing_at_start_is_a_warning_and_is_tried_again() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy("http", "my_app", "", "");
    assert!(proxy.wait_for_log("cannot resolve a name").contains("WARN"));
    assert_eq!(get(&proxy).0, 503);
    fleet.point("my_app", "a");
    wait_until("the name", || get(&proxy) == (200, "a".into()));
}

#[test]
fn another_order_changes_nothing_and_a_ttl_of_zero_does_not_spin() {
    let (fleet, start) = (Fleet::new(), Instant::now());
    fleet.point(NAME, "ab");
    let proxy = fleet.proxy("http", NAME, "", "timeout = '20s'");
    assert_eq!(serving(&proxy), "ab");
    let dials = proxy.metric("stillwell_pool_dials_total", &[]);
    fleet.point(NAME, "ba");
    fleet.dns.wait_for_questions(NAME, 5);
    assert_eq!(serving(&proxy), "ab");
    assert_eq!(proxy.metric("stillwell_pool_dials_total", &[]), dials);
    assert_eq!(lookups(&proxy, "changed"), 1);
    assert!(lookups(&proxy, "unchanged") <= start.elapsed().as_millis() as u64 / 30);
}

#[test]
fn dials_make_no_lookup_while_the_ttl_lasts() {
    let fleet = Fleet::new();
    fleet.dns.reply(NAME, Reply::Addresses(vec![fleet.sites[0].address.ip()], 3600));
    let proxy = fleet.proxy("tcp", NAME, "", "max_ttl = '1h'\ntimeout = '20s'");
    assert_eq!(serving(&proxy), "a");
    assert_eq!(proxy.metric("stillwell_dns_lookups_total", &[]), 1);
}

#[test]
fn search_domains_are_tried_in_order_but_an_outage_does_not_move_on() {
    let fleet = Fleet::new();
    fleet.point("app.two.example", "a");
    fleet.point("app.three.example", "b");
    fleet.point("app", "c");
    let dns = "search = ['one.example', 'two.example', 'three.example']\nndots = 1";
    let proxy = fleet.proxy("http", "app", "", dns);
    assert_eq!(serving(&proxy), "a");
    assert_eq!(serving(&fleet.proxy("http", "app.", "", dns)), "c");
    fleet.dns.reply("app.two.example", Reply::Failure);
    wait_until("a failed lookup", || lookups(&proxy, "error") > 0);
    assert_eq!(serving(&proxy), "a");
}

#[test]
fn an_alias_is_followed_and_its_own_ttl_counts() {
    let fleet = Fleet::new();
    for (name, site) in [("blue.example", 0), ("green.example", 1)] {
        fleet.dns.reply(name, Reply::Addresses(vec![fleet.sites[site].address.ip()], 3600));
    }
    fleet.dns.reply(NAME, Reply::Alias("blue.example"));
    let proxy = fleet.proxy("http", NAME, "", "max_ttl = '1h'");
    assert_eq!(serving(&proxy), "a");
    fleet.dns.reply(NAME, Reply::Alias("green.example"));
    wait_until("the new address", || serving(&proxy) == "b");
}

#[test]
fn a_silent_name_server_is_passed_over() {
    let (fleet, silent) = (Fleet::new(), NameServer::start());
    silent.reply(NAME, Reply::Silence);
    fleet.point(NAME, "a");
    let servers = [silent.address, fleet.dns.address].map(|address| address.to_string());
    let dns = format!("[dns]\nnameservers = {servers:?}\nsearch = []\ntimeout = '300ms'");
    let proxy = Proxy::start(&(config("http", format!("'{NAME}:{}'", fleet.port), "") + &dns));
    wait_until("the name", || get(&proxy) == (200, "a".into()));
}

#[test]
fn a_name_with_both_families_gives_servers_of_the_preferred() {
    let fleet = Fleet::new();
    let six = Site::at("six", ("::1", fleet.port));
    fleet.dns.set(NAME, &[six.address, fleet.sites[0].address]);
    assert_eq!(serving(&fleet.proxy("http", NAME, "", "")), "a");
    assert_eq!(serving(&fleet.proxy("http", NAME, "", "prefer = 'ipv6'")), "six");
    fleet.dns.set(NAME, &[six.address]);
    assert_eq!(serving(&fleet.proxy("http", NAME, "", "")), "six");
}

#[test]
fn a_host_with_both_families_is_reached_at_the_one_that_it_listens_on() {
    let check = format!("[.check]\n{BRISK}");
    for (protocol, keys) in [("tcp", ""), ("tcp", &*check), ("http", "idle_timeout = 'off'")] {
        let fleet = Fleet::new();
        let six = Site::at("six", ("::1", fleet.port));
        let deaf = SocketAddr::from(([127, 0, 0, 5], fleet.port));
        fleet.dns.set(NAME, &[deaf, six.address]);
        let proxy = fleet.proxy(protocol, NAME, keys, "");
        assert_eq!(serving(&proxy), "six");
        assert_eq!(proxy.metric("stillwell_server_state", &[]), 1);
        fleet.dns.set(NAME, &[deaf]);
        six.wait_for_connections(0);
    }
}

#[test]
fn a_silent_address_is_left_even_if_each_dial_gives_up_early() {
    let fleet = Fleet::new();
    let six = Site::at("six", ("::1", fleet.port));
    // The kernel drops handshakes once the backlog is full.
    let silent = TcpListener::bind(("127.0.0.5", fleet.port)).unwrap();
    let address = silent.local_addr().unwrap();
    rustix::net::listen(&silent, 0).unwrap();
    let _filler = TcpStream::connect(address).unwrap();
    fleet.dns.set(NAME, &[address, six.address]);
    let proxy = fleet.proxy("http", NAME, "connect_timeout = '500ms'", "");
    wait_until("the second family", || get(&proxy) == (200, "six".into()));
}

#[test]
fn localhost_is_one_server_on_either_family() {
    for ip in ["127.0.0.1", "::1"] {
        let site = Site::at("a", (ip, free_port()));
        let server = format!("'localhost:{}'", site.address.port());
        assert_eq!(serving(&Proxy::start(&config("http", &server, ""))), "a");
        let checked = Proxy::start(&config("tcp", &server, &format!("[.check]\n{BRISK}")));
        assert_eq!(serving(&checked), "a");
        assert_eq!(checked.metric("stillwell_health_servers", &[]), 1);
    }
}

#[test]
fn the_hosts_file_comes_first_and_is_read_again() {
    let fleet = Fleet::new();
    fleet.point("my_app", "c");
    let dns = fleet.dns.table("hosts_file = 'hosts'\nmax_ttl = '30ms'");
    let config = config("http", format!("'my_app:{}'", fleet.port), "") + &dns;
    let proxy = Proxy::builder(&config).file("hosts", "127.0.0.2 other My_App\n").start();
    assert_eq!(serving(&proxy), "a");
    let [new, hosts] = ["new", "hosts"].map(|name| proxy.directory().join(name));
    fs::write(&new, "127.0.0.3 my_app\n").and_then(|()| fs::rename(new, hosts)).unwrap();
    wait_until("the new address", || serving(&proxy) == "b");
    assert_eq!(fleet.dns.questions("my_app"), 0);
}

#[test]
fn a_long_answer_comes_over_tcp_and_is_bounded() {
    let fleet = Fleet::new();
    let address = |number: u16| SocketAddr::from(([127, 1, (number >> 8) as u8, number as u8], 0));
    fleet.dns.set(NAME, &(0..1100).map(address).collect::<Vec<_>>());
    let proxy = fleet.proxy("http", NAME, "", "timeout = '20s'");
    proxy.wait_for_metric("stillwell_dns_addresses", &[("name", NAME)], 1024);
}

#[test]
fn each_record_of_a_service_is_a_server_with_its_own_port() {
    let (dns, [a, b], service) =
        (NameServer::start(), ["a", "b"].map(Site::new), "_http._tcp.example");
    let list = |sites: &[&Site]| {
        Reply::Services(sites.iter().map(|it| (NAME, it.address.port())).collect())
    };
    dns.set(NAME, &[a.address]);
    dns.reply(service, list(&[&a, &b]));
    let proxy = Proxy::start(&(config("http", format!("'{service}'"), "") + &dns.table("")));
    assert_eq!(serving(&proxy), "ab");
    dns.reply(service, list(&[&b]));
    wait_until("a record to go", || serving(&proxy) == "b");
    dns.reply(service, Reply::Failure);
    wait_until("a lookup to fail", || lookups(&proxy, "error") > 0);
    assert_eq!(serving(&proxy), "b");
}

#[test]
fn a_name_server_may_have_a_name_and_only_so_many_addresses_are_used() {
    let fleet = Fleet::new();
    fleet.point(NAME, "abc");
    let server = format!("{{ address = '{NAME}:{}', max_addresses = 2 }}", fleet.port);
    let dns = fleet.dns.table("").replace("127.0.0.1", "localhost");
    assert_eq!(serving(&Proxy::start(&(config("tcp", server, "") + &dns))), "ab");
}
