use stillwell_config::health::{Check, Kind};

use super::{expect_lines, sample, tcp_backend};
use crate::Sample;

#[track_caller]
fn check(lines: &str) -> Check {
    tcp_backend(lines).health.check.unwrap()
}

#[test]
fn what_servers_share_goes_into_the_check_and_the_rest_stays_theirs() {
    let lines = "option httpchk\nhttp-check expect status 200\ntimeout check 5s\n\
                 default-server inter 3s fall 3 on-marked-down shutdown-sessions maxconn 100\n\
                 server a a:5432 check port 8008\nserver b b:5432 check port 8009 rise 5\nserver c c:5432";
    sample(lines).load();
    expect_lines(
        &sample(lines),
        &[
            "{ address = \"a:5432\", name = \"a\", check_port = 8008 },",
            "{ address = \"b:5432\", name = \"b\", check_port = 8009, check_rise = 5 },",
            "{ address = \"c:5432\", name = \"c\", check = false },",
            "max_connections_per_server = 100",
            "interval = \"3s\"",
            "timeout = \"5s\"",
            "on_down = \"close\"",
            "http_1_0 = true",
            "method = \"OPTIONS\"",
            "expect_status = 200",
        ],
    );
}

#[test]
fn no_server_is_checked_unless_it_says_so() {
    assert_eq!(tcp_backend("option httpchk\nserver a a:1 inter 1s port 2").health.check, None);
}

#[test]
fn headers_may_hide_behind_the_version() {
    let request = check(
        "option httpchk HEAD /up HTTP/1.1\\r\\nHost:\\ www\\r\\nX-Key:\\ k\nserver a a:1 check",
    )
    .request;
    assert_eq!((request.host.as_deref(), request.path.as_deref()), (Some("www"), Some("/up")));
    assert_eq!((request.headers[0].0.as_str(), request.is_http_1_0), ("X-Key", false));
}

#[test]
fn expectations_of_the_status_add_up() {
    let statuses =
        |rules: &str| check(&format!("option httpchk\n{rules}\nserver a a:1 check")).expect_status;
    assert_eq!(
        statuses("http-check expect ! rstatus ^5\nhttp-check expect !status 404"),
        [200..=403, 405..=499]
    );
    assert_eq!(statuses("http-check expect status 200-204,401"), [200..=204, 401..=401]);
    assert_eq!(statuses("http-check expect string ok"), [200..=599]);
}

#[test]
fn a_backends_own_rules_replace_those_of_its_defaults() {
    let text = "defaults\n option httpchk GET /all\n http-check expect status 404\n\
                listen a :81\n server a a:1 check\nlisten b :82\n option httpchk /own\n server a a:1 check\n";
    let backends = Sample::new(text).load().tcp.backend;
    let [a, b] = ["a", "b"].map(|name| backends[name].health.check.clone().unwrap());
    assert_eq!((a.request.path.as_deref(), a.expect_status), (Some("/all"), vec![404..=404]));
    assert_eq!((b.request.method.as_deref(), b.expect_status), (Some("OPTIONS"), vec![]));
}

#[test]
fn a_check_has_tls_where_haproxys_would() {
    let kind = |rule: &str, options: &str| {
        check(&format!("option httpchk\n{rule}\nserver a a:1 check verify none {options}"))
            .kind
            .unwrap()
    };
    assert_eq!(
        [kind("", "ssl"), kind("", "check-ssl port 2"), kind("http-check connect ssl port 2", "")],
        [Kind::Https; 3]
    );
    assert_eq!([kind("", ""), kind("", "ssl port 2")], [Kind::Http; 2]);
}

#[test]
fn a_tracking_server_is_checked_as_the_tracked_one_is() {
    let backend = tcp_backend(
        "server a 10.0.0.1:1 track web/w\nbackend web\n option httpchk /up\n server w 10.0.0.2:2 check",
    );
    let check = backend.health.check.unwrap();
    assert_eq!((check.port, check.request.path.as_deref()), (Some(2), Some("/up")));
    assert_eq!(backend.pooling.servers[0].check.ip, "10.0.0.2".parse().ok());
}

#[test]
fn what_one_exchange_cannot_do_is_an_error() {
    let lines = "option tcp-check\ntcp-check connect port 1\ntcp-check connect port 2\n\
                 tcp-check expect rbinary 00\ntcp-check send AUTH secret\nserver a a:1 check agent-check";
    sample(lines).expect_problems(&[
        (5, "second connection"),
        (6, "rbinary"),
        (7, "before each space"),
        (8, "404"),
    ]);
}
