//! Who may read the admin listener, and who may give it commands.

use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;

use super::rig::{answer, connect, has, origin, web};
use crate::support::{Directory, Proxy, finish, stillwell};

const BEARER: &str = "Authorization: Bearer sesame|";
/// The user is `any`.
const BASIC: &str = "Authorization: Basic YW55OnNlc2FtZQ==|";
const JSON: &str = "Content-Type: application/json|";
const DRAIN: &str = r#"{"command": "drain", "target": {"server": "a"}}"#;

fn config(admin: &str) -> String {
    format!("{}[admin]\n{admin}", web("app", &[origin("a")], "", ""))
}

/// In `fields`, `|` ends a line. With a `body`, it is a POST.
fn status(proxy: &Proxy, path: &str, fields: &str, body: &str) -> u16 {
    let mut stream = connect(SocketAddr::from(([127, 0, 0, 1], proxy.admin_address().port())));
    let method = if body.is_empty() { "GET" } else { "POST" };
    let host = if fields.contains("Host:") { "" } else { "Host: localhost:1|" };
    let head = format!("{method} {path} HTTP/1.0|{host}{fields}Content-Length: {}||", body.len());
    stream.write_all((head.replace('|', "\r\n") + body).as_bytes()).unwrap();
    answer(stream).0
}

fn command(proxy: &Proxy, fields: &str) -> u16 {
    status(proxy, "/api/commands", fields, DRAIN)
}

#[test]
fn loopback_alone_may_read_but_change_nothing() {
    let proxy = Proxy::start(&config("address = '127.0.0.1:0'"));
    assert_eq!(status(&proxy, "/api/clients", "", ""), 200);
    assert_eq!(command(&proxy, JSON), 403);
    assert_eq!(command(&proxy, &format!("{JSON}{BEARER}")), 403);
    has(
        &proxy.ctl(&["drain", "a"]).failure(),
        "add a socket's path to `address`, or set `token_file`",
    );
    assert_eq!(proxy.rows("overrides").len(), 0);
}

#[test]
fn a_page_of_another_origin_neither_reads_nor_commands_even_with_the_token() {
    let proxy = Proxy::start(&config("address = '127.0.0.1:0'\ntoken = 'sesame'"));
    for page in [
        "Origin: http://other.example|",
        "Origin: http://localhost:2|",
        "Origin: null|",
        "Sec-Fetch-Site: cross-site|",
        "Sec-Fetch-Site: same-site|",
    ] {
        assert_eq!(command(&proxy, &format!("{JSON}{BASIC}{page}")), 403, "{page}");
        assert_eq!(status(&proxy, "/api/clients", &format!("{BASIC}{page}"), ""), 403, "{page}");
    }
    assert_eq!(command(&proxy, &format!("{BASIC}Content-Type: text/plain|")), 415);
    assert_eq!(status(&proxy, "/", "Sec-Fetch-Site: cross-site|", ""), 200);
    assert_eq!(proxy.rows("overrides").len(), 0);
    assert_eq!(command(&proxy, &format!("{JSON}{BASIC}Origin: http://localhost:1|")), 200);
}

#[test]
fn a_name_that_is_pointed_at_loopback_does_not_read_the_api() {
    let proxy = Proxy::start(&config("address = '127.0.0.1:0'"));
    for (host, expected) in [
        ("rebound.example", 403),
        ("127.0.0.1.example:80", 403),
        ("[::1]:80", 200),
        ("LOCALHOST", 200),
    ] {
        let fields = format!("Host: {host}|Sec-Fetch-Site: same-origin|");
        assert_eq!(status(&proxy, "/api/clients", &fields, ""), expected, "{host}");
        assert_eq!(status(&proxy, "/metrics", &fields, ""), 200, "{host}");
    }
}

#[test]
fn off_loopback_all_but_the_probes_needs_the_token() {
    let proxy = Proxy::start(&config("address = '0.0.0.0:0'\ntoken = 'sesame'"));
    for path in ["/", "/metrics", "/api/status"] {
        for wrong in ["", "Authorization: Bearer sesam|", "Authorization: Basic c2VzYW1lOg==|"] {
            assert_eq!(status(&proxy, path, wrong, ""), 401, "{path} {wrong}");
        }
        for right in [BEARER, BASIC] {
            assert_eq!(status(&proxy, path, &format!("Host: proxy.example|{right}"), ""), 200);
        }
    }
    assert_eq!([status(&proxy, "/healthz", "", ""), status(&proxy, "/readyz", "", "")], [200, 200]);
    assert_eq!([command(&proxy, JSON), command(&proxy, &format!("{JSON}{BEARER}"))], [401, 200]);
}

#[test]
fn a_table_that_would_be_open_or_useless_neither_passes_nor_starts() {
    let directory = Directory::new().unwrap();
    let file = directory.path().join("stillwell.toml");
    for (admin, words) in [
        ("address = ['127.0.0.1:0', '0.0.0.0:0']", "has no token"),
        ("address = []", "needs an address"),
        ("address = '127.0.0.1:0'\ntoken = 'two words'", "without spaces"),
        ("address = 'unix:a'\nsocket_mode = 660", "octal permissions in quotes"),
    ] {
        fs::write(&file, config(admin)).unwrap();
        for verb in ["check", "run"] {
            let problem = finish(stillwell().arg(verb).arg(&file)).failure();
            has(&problem, words);
            assert!(!problem.contains("two words"), "{problem}");
        }
    }
}

#[test]
fn a_reload_changes_the_token_the_mode_and_the_addresses() {
    let both = "address = ['127.0.0.1:0', 'unix:admin.sock']";
    let proxy = Proxy::start(&config(&format!("{both}\ntoken = 'sesame'")));
    let socket = proxy.directory().join("admin.sock");
    let mode = || fs::metadata(&socket).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o660);

    proxy.reload(&config(&format!("{both}\ntoken = 'another'\nsocket_mode = '0600'")));
    assert_eq!(mode(), 0o600);
    assert_eq!(command(&proxy, &format!("{JSON}{BEARER}")), 401);
    assert_eq!(command(&proxy, &format!("{JSON}Authorization: bearer another|")), 200);

    // The socket that carries this command is closed by it.
    proxy.rewrite(&config("address = '127.0.0.1:0'"));
    proxy.ctl(&["reload"]).success();
    crate::support::wait_until("the socket to go", || !socket.exists());
    assert_eq!(status(&proxy, "/healthz", "", ""), 200);
}

#[test]
fn a_command_that_is_malformed_or_too_long_is_refused() {
    let proxy = Proxy::start(&config("address = '127.0.0.1:0'\ntoken = 'sesame'"));
    for (body, expected) in [
        ("{", 400),
        (r#"{"command": "explode"}"#, 400),
        (r#"{"command": "resume", "target": {"backnd": "app"}}"#, 400),
        (r#"{"command": "pause", "target": {}, "timeout": -1}"#, 400),
        (r#"{"command": "weight", "target": {"server": "a"}, "weight": 257}"#, 400),
        (r#"{"command": "drain", "target": {}}"#, 400),
        (r#"{"command": "pause", "target": {}, "timeout": 1e19}"#, 200),
        (&" ".repeat(20_000), 413),
    ] {
        assert_eq!(
            status(&proxy, "/api/commands", &format!("{JSON}{BEARER}"), body),
            expected,
            "{body}"
        );
    }
    assert_eq!(status(&proxy, "/healthz", &format!("X: {}|", "x".repeat(40_000)), ""), 431);
}
