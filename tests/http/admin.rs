//! The admin listener and the pages of statistics, as HTTP servers.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::support::wire::Wire;
use crate::support::{Proxy, wait_until};

const SITE: &str = "[http.backend.app]
servers = [{ address = 'unix:none.sock', state = 'maintenance' }]
[http.listener.web]
address = '127.0.0.1:0'
backend = 'app'
[[http.listener.web.rule]]
metrics = true";
const TOKEN: &str = "a-token-that-is-long-enough";
const LIST: &str = "GET /api/status HTTP/1.1\r\nHost: localhost\r\n\r\n";

#[test]
fn callers_that_do_not_read_their_lists_hold_up_no_other_socket() {
    let proxy =
        Proxy::start(&format!("{SITE}\n[admin]\naddress = ['127.0.0.1:0', 'unix:admin.sock']"));
    let ask = |times| {
        let mut caller = UnixStream::connect(proxy.directory().join("admin.sock")).unwrap();
        caller.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
        caller.write_all(LIST.repeat(times).as_bytes()).unwrap();
        caller
    };
    let _deaf: Vec<_> = (0..8).map(|_| ask(2000)).collect();
    wait_until("their socket to be held up", || ask(1).read(&mut [0]).is_err());
    let (head, _) = Wire::connect(proxy.admin_address()).send(LIST).message().unwrap();
    assert!(head.starts_with("HTTP/1.1 200 "), "{head}");
}

#[test]
fn the_exporter_takes_its_parameters_as_prometheus_sends_them() {
    let proxy = Proxy::start(SITE);
    let shows_server = |query: &str| {
        let request = format!("GET /metrics?{query} HTTP/1.1|Host: a||");
        Wire::connect(proxy.address("web")).ask(&request).contains("haproxy_server_status{")
    };
    assert!(shows_server("scope=%2A") && shows_server("scope=&scope=server"));
    assert!(!shows_server("scope=backend") && !shows_server("scope=server&scope="));
    assert!(shows_server("") && !shows_server("no-maint") && !shows_server("no-maint=empty"));
}

#[test]
fn a_command_in_broken_chunks_is_not_called_too_large() {
    let proxy =
        Proxy::start(&format!("{SITE}\n[admin]\naddress = '127.0.0.1:0'\ntoken = '{TOKEN}'"));
    let large = format!("4001|{}|0||", " ".repeat(0x4001));
    for (chunks, status) in [("x|", 400), (&large, 413)] {
        let request = format!(
            "POST /api/commands HTTP/1.1|Host: a|Authorization: Bearer {TOKEN}|\
             Content-Type: application/json|Transfer-Encoding: chunked||{chunks}"
        );
        let (head, _) = Wire::connect(proxy.admin_address()).send(&request).message().unwrap();
        assert!(head.starts_with(&format!("HTTP/1.1 {status} ")), "{head}");
    }
}
