//! Cookies, and the other ways to a certain server.

use super::{Reply, Twins};
use crate::support::program;

/// Whatever goes to `b` has been sent there, and has not just had its turn.
fn farm(lines: &str) -> Twins {
    let servers = "server a SERVER_A cookie A\n server b SERVER_B cookie B backup";
    Twins::of(&format!("listen web\n bind ADDRESS\n {lines}\n {servers}"), &[])
}

/// The case and the order of a cookie's attributes mean nothing.
#[track_caller]
fn ask(twins: &Twins, start: &str, headers: &str) -> Reply {
    let [original, ours] = twins.both("127.0.0.1", start, headers).map(|mut reply| {
        for line in reply.lines.iter_mut().filter(|line| line.starts_with("set-cookie")) {
            let mut parts: Vec<_> = line.split("; ").map(str::to_owned).collect();
            parts[1..].iter_mut().for_each(|part| part.make_ascii_lowercase());
            parts[1..].sort();
            *line = parts.join("; ");
        }
        reply
    });
    assert_eq!(original, ours, "{start} {headers}");
    ours
}

#[test]
fn an_inserted_cookie_is_set_once_and_hidden_if_indirect() {
    let twins = farm(
        "cookie ID insert indirect nocache httponly secure domain .site.example attr SameSite=Lax",
    );
    let cacheable = "Reply-Header: ETag: \"1\"|";
    assert_eq!(ask(&twins, "GET /", cacheable).header("cache-control"), ["private"]);
    for _ in 0..2 {
        let reply = ask(&twins, "GET /", "Cookie: x=1; ID=A|Reply-Header: Set-Cookie: ID=own|");
        assert_eq!((reply.fate(), reply.sent("cookie")), ("a".into(), vec!["x=1"]));
    }
    assert_eq!(
        ask(&twins, "GET /", &format!("Cookie: ID=gone|{cacheable}")).header("set-cookie").len(),
        1
    );
}

#[test]
fn a_server_may_see_and_set_an_inserted_cookie() {
    let twins = farm("cookie ID insert preserve postonly");
    assert!(ask(&twins, "GET /", "").header("set-cookie").is_empty());
    assert_eq!(ask(&twins, "POST /", "Content-Length: 0|").header("set-cookie"), ["ID=A; path=/"]);
    let reply = ask(&twins, "GET /", "Cookie: ID=B|Reply-Header: Set-Cookie: ID=own|");
    assert_eq!((reply.sent("cookie"), reply.header("set-cookie")), (vec!["ID=B"], vec!["ID=own"]));
}

#[test]
fn an_applications_cookie_is_prefixed_rewritten_or_only_read() {
    for (mode, set, returned) in
        [("prefix", "A~own", "B~own"), ("rewrite", "A", "B"), ("", "own", "B")]
    {
        let twins = farm(&format!("cookie ID {mode}"));
        let reply = ask(&twins, "GET /", "Reply-Header: Set-Cookie: ID=own; path=/x|");
        assert_eq!(reply.header("set-cookie"), [format!("ID={set}; path=/x")]);
        for _ in 0..2 {
            assert_eq!(ask(&twins, "GET /", &format!("Cookie: ID={returned}|")).fate(), "b");
        }
    }
}

#[test]
fn an_address_keeps_its_server_unless_a_rule_names_another() {
    let twins = farm(
        "stick-table type ip size 1k expire 1h\n stick on src
         use-server off if { path /b }\n use-server b if { path /b }\n server off SERVER_A disabled",
    );
    let asked = [("127.0.0.2", "/"), ("127.0.0.3", "/b"), ("127.0.0.3", "/"), ("127.0.0.2", "/")];
    let fates = asked.map(|(source, path)| twins.ask(source, &format!("GET {path}"), "").fate());
    assert_eq!(fates, ["a", "b", "b", "a"]);
}

#[test]
fn all_clients_stay_with_one_server_if_they_stick_by_destination() {
    let twins =
        farm("stick-table type ip size 1 nopurge\n stick on dst\n use-server b if { path /b }");
    assert_eq!(twins.ask("127.0.0.2", "GET /b", "").fate(), "b");
    assert_eq!(twins.ask("127.0.0.3", "GET /", "").fate(), "b");
}

#[test]
fn a_cookie_that_servers_share_leads_to_the_one_that_is_up() {
    let twins = farm("cookie ID insert indirect\n server off SERVER_A cookie B disabled");
    assert_eq!(ask(&twins, "GET /", "Cookie: ID=B|").fate(), "b");
}

#[test]
fn each_program_takes_the_others_dated_cookie() {
    let twins =
        farm("cookie ID insert indirect maxidle 1h maxlife 8h\n use-server b if { path /b }");
    let fetch = |address, path, cookie: &str| {
        let mut curl = program("curl", "curl");
        curl.args(["-si", "-H", &format!("Cookie: {cookie}"), &format!("http://{address}{path}")]);
        String::from_utf8(curl.output().unwrap().stdout).unwrap()
    };
    for setter in twins.addresses() {
        let response = fetch(setter, "/b", "");
        let cookie = response[response.find("ID=").unwrap()..].split(';').next().unwrap();
        assert_eq!(cookie.split('|').map(str::len).collect::<Vec<_>>(), [4, 5, 5]);
        for address in twins.addresses() {
            assert!(fetch(address, "/", cookie).contains("erver: b"), "{cookie}");
            assert!(fetch(address, "/", "ID=B|AAAAB|AAAAB").contains("erver: a"));
        }
    }
}

#[test]
fn a_cookie_is_neither_followed_nor_set_where_persistence_is_ignored() {
    let twins = farm("cookie ID insert indirect\n ignore-persist if { path_end .css }");
    assert_eq!(ask(&twins, "GET /", "Cookie: ID=B|").fate(), "b");
    let reply = ask(&twins, "GET /x.css", "Cookie: ID=B; x=1|");
    assert_eq!((reply.fate(), reply.header("set-cookie")), ("a".into(), vec![]));
}
