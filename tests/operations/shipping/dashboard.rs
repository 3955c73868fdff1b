use std::io::Write;
use std::net::TcpStream;

use super::browser::Browser;
use crate::support::{
    Peer, Postgres, Process, Proxy, Signal, curl, finish, free_port, psql,
    stillwell_with_descriptors, wait_until,
};

const MARKUP: &str = "<img src=/x onerror=alert(1)>";

/// A backend with room for one request, whose server never answers.
fn one_at_a_time(server: &Peer) -> String {
    format!(
        "[http.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'\n\
         [http.backend.app]\nservers = [{{ address = '{}', name = 'slow', weight = 7 }}]\n\
         max_connections = 1\nqueue_timeout = '10m'\nresponse_timeout = '10m'\n",
        server.address
    )
}

fn silent_server() -> Peer {
    Peer::node("require('http').createServer(() => {}).listen(PORT, '127.0.0.1')")
}

fn request(proxy: &Proxy) -> TcpStream {
    let mut client = TcpStream::connect(proxy.address("web")).unwrap();
    client.write_all(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
    client
}

#[track_caller]
fn assert_kept_to(browser: &Browser, base: &str) {
    assert_eq!(browser.complaints(), [""; 0]);
    let requests = browser.requests();
    assert!(requests.contains(&format!("GET {base}api/overview")), "{requests:#?}");
    assert!(requests.iter().all(|it| it.starts_with(&format!("GET {base}"))), "{requests:#?}");
}

#[test]
fn it_follows_a_queue_and_an_override_and_says_when_the_proxy_is_silent() {
    let server = silent_server();
    let proxy = Proxy::start(&one_at_a_time(&server));
    let admin = proxy.admin_address();
    let browser = Browser::open(&format!("http://{admin}/"));
    browser.wait_for_text("#explain", "Nothing limits the service.");
    browser.wait_for_text("#stage-queue .headline", "0 waiting");

    let holder = request(&proxy);
    browser.wait_for_text("#holders", &holder.local_addr().unwrap().to_string());
    let mut waiters = vec![request(&proxy), request(&proxy), request(&proxy)];
    browser.wait_for_text("#stage-queue .headline", "3 waiting");
    browser.wait_for_text("#stage-pool .headline", "1 busy of 1");
    browser.wait_for_text("#clients", "4 clients 3 waiting 1 active");
    browser.wait_for_text("#servers", &format!("app slow{} ready – – 7 4", server.address));
    browser.wait_for_text("#diagnoses", "max_connections");
    browser.wait_for_text("#diagnoses code", "stillwell ctl kill");
    browser.wait_for_text("#pools", "max_connections = 1");
    let chart = "document.querySelector('#stage-queue .chart')";
    assert!(browser.evaluate(&format!("{chart}.ariaLabel")).to_string().contains("at most 3"));
    let height = browser.evaluate(&format!("{chart}.querySelector('.area').getBBox().height"));
    assert_eq!(height, 75, "3 of an axis of 4");

    browser.click("#freeze");
    waiters.push(request(&proxy));
    proxy.wait_for_metric("stillwell_pool_waiters", &[], 4);
    let polls = || browser.evaluate("performance.getEntriesByType('resource').length").as_u64();
    let before = polls().unwrap();
    wait_until("two more polls", || polls().unwrap() >= before + 2);
    assert_eq!(browser.text("#stage-queue .headline"), "3 waiting");
    browser.click("#freeze");
    browser.wait_for_text("#stage-queue .headline", "4 waiting");

    proxy.ctl(&["weight", "slow", "9"]).success();
    browser.wait_for_text("#overrides", "weight 9");

    browser.set_width(360);
    let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
    assert_eq!(browser.evaluate(overflow), 0);
    assert_kept_to(&browser, &format!("http://{admin}/"));

    proxy.signal(Signal::STOP);
    browser.wait_for_text("#silence", "Stillwell does not answer. What is below is from");
    proxy.signal(Signal::CONT);
    wait_until("the notice to go", || browser.text("#silence").is_empty());
}

#[test]
fn what_clients_call_themselves_stays_text_also_behind_a_path_prefix() {
    let (server, admin) = (Postgres::start(), free_port());
    let user = format!("{MARKUP}\u{202E}");
    server.sql(&format!("create role \"{user}\" login"));
    let proxy = Proxy::start(&format!(
        "[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'trust'\n\
         [postgres.backend.db]\nservers = ['{}']\n[admin]\naddress = '127.0.0.1:{admin}'",
        server.address()
    ));
    let mut client = psql(proxy.address("main"), &user, "postgres");
    client.env("PGAPPNAME", "</td><script>alert(2)</script>").args(["-c", "select pg_sleep(600)"]);
    let _client = Process::spawn(&mut client);
    let front = Peer::nginx(&format!(
        "server {{ listen ADDRESS; location /pool/ {{ proxy_pass http://127.0.0.1:{admin}/; }} }}"
    ));

    let base = format!("http://{}/pool/", front.address);
    let browser = Browser::open(&base);
    browser.wait_for_text("#holders", "</td><script>alert(2)</script>");
    for table in ["#holders", "#pools"] {
        browser.wait_for_text(table, &format!("{MARKUP}\\u{{202e}}@postgres"));
    }
    assert_eq!(browser.evaluate("document.querySelectorAll('main :is(img, script)').length"), 0);
    assert_kept_to(&browser, &base);

    let head = finish(curl().args(["--head", &base])).success();
    assert!(head.contains("default-src 'none'") && !head.contains("unsafe"), "{head}");
}

#[test]
fn the_demo_prints_an_address_that_shows_its_traffic_by_protocol() {
    let mut demo = Process::spawn(stillwell_with_descriptors(400).arg("demo"));
    let line = demo.wait_for_line("dashboard");
    let base = line.rsplit(' ').next().unwrap();
    let browser = Browser::open(base);
    browser.wait_for_text("#holders", "slow-report");
    browser.wait_for_text("#servers", "web-4");
    wait_until("a rate", || {
        browser.text("#stage-server .headline").starts_with(|first| matches!(first, '1'..='9'))
    });

    browser.set_width(1280);
    let is_cut =
        "[...document.querySelectorAll('.scroll')].some(it => it.scrollWidth > it.clientWidth)";
    assert_eq!(browser.evaluate(is_cut), false);

    browser.click("#protocols [value=http]");
    assert!(browser.text("#servers").contains("web-4"));
    assert!(!browser.text("#holders").contains("slow-report"));
    assert_kept_to(&browser, base);
    demo.signal(Signal::INT);
    assert!(demo.wait().success());
}

#[test]
fn a_stats_page_works_under_a_query_and_drains_a_server() {
    let server = silent_server();
    let page = "[[http.listener.web.rule]]\nstats = { uri = '/haproxy?stats', admin = true }\n";
    let proxy = Proxy::start(&(one_at_a_time(&server) + page));
    let base = format!("http://{}/haproxy?stats", proxy.address("web"));
    let browser = Browser::open(&base);
    browser.wait_for_text("#servers", "slow");
    browser.click("#servers button[value$=drain]");
    wait_until("the drain", || proxy.rows("servers")[0]["state"] == "drain");
    assert_eq!(browser.complaints(), [""; 0]);
    assert!(browser.requests().iter().all(|it| it.contains(&base)), "{:#?}", browser.requests());
}
