//! HAProxy's rules. What they do is compared with HAProxy itself in the black-box tests.

use proptest::prelude::*;

use crate::sample::Sample;

/// `rules` begin on line 6, in a frontend whose default is the backend `a`. There is also `b`.
fn web(rules: &str) -> Sample {
    Sample::new(file("http", rules))
}

fn file(mode: &str, rules: &str) -> String {
    format!(
        "defaults\n mode {mode}\nfrontend web\n bind :8080\n default_backend a\n{rules}\n\
         backend a\n server a 127.0.0.1:1\nbackend b\n server b 127.0.0.1:2\n"
    )
}

/// It loads, and its conversion has each of `lines`.
#[track_caller]
fn expect_lines(sample: &Sample, lines: &[&str]) {
    sample.load();
    let toml = sample.convert();
    for line in lines {
        assert!(toml.lines().any(|known| known == *line), "expected {line} in\n{toml}");
    }
}

#[test]
fn common_acls_become_the_keys_that_a_person_would_write() {
    let sample =
        web("acl api path_beg /api\n acl api path_beg /v1\n acl site hdr(host) -i a.example
         use_backend b if api site
         http-request deny if !{ src 10.0.0.0/8 } METH_POST
         http-request set-header X-Real-IP %[src]\n http-request set-header X-Proto https");
    let lines = [
        r#"when = { all = [{ path_prefix = ["/api", "/v1"] }, { header = { Host = "a.example" }, ignore_case = true }] }"#,
        r#"when = { method = "POST", not = { source = "10.0.0.0/8" } }"#,
        r#"set_request_headers = { X-Real-IP = "{source}", X-Proto = "https" }"#,
        "verbatim = true",
    ];
    expect_lines(&sample, &lines);
}

#[test]
fn exceptions_need_no_jump_and_edits_share_a_rule() {
    let sample = web("http-request allow if { src 10.0.0.0/8 }\n http-request allow if METH_HEAD
         http-request deny\n redirect location /a\n compression algo gzip\n compression minsize-res 1k
         http-response del-header Server\n http-response set-header A 1\n http-response del-header B");
    let lines = [
        r#"when = { not = { any = [{ source = "10.0.0.0/8" }, { method = "HEAD" }] } }"#,
        r#"delete_response_headers = ["Server", "B"]"#,
    ];
    expect_lines(&sample, &lines);
    let config = sample.load();
    assert_eq!(config.http.listener["web"].policy.rules.len(), 3);
    assert_eq!(config.http.backend["a"].policy.rules[0].compress.as_ref().unwrap().min_size, 1024);
}

#[test]
fn rules_that_do_nothing_or_are_never_reached_are_left_out() {
    let sample = web(
        "tcp-request content accept if HTTP\n http-request deny if FALSE\n http-request allow if { path /a }
         http-request set-header Connection close\n http-response deny if { res.hdr_cnt(content-length) gt 1 }\n use_backend b\n use_backend a if TRUE",
    );
    let rules = &sample.load().http.listener["web"].policy.rules;
    assert_eq!(rules.iter().map(|it| it.backend.as_deref()).collect::<Vec<_>>(), [Some("b")]);
    assert!(sample.notices().iter().any(|it| it.starts_with("9: a rule for `Connection`")));
}

#[test]
fn the_spellings_of_version_1_keep_their_order() {
    let sample = web(r"reqadd X-Proto:\ https if { ssl_fc }
          reqidel ^X-Proto:.*
          rspadd Strict-Transport-Security:\ max-age=1
          rspidel ^Server:
          block if { path /x }");
    let rules = &sample.load().http.listener["web"].policy.rules;
    assert_eq!((rules.len(), rules[0].deny), (4, Some(403)));
    assert_eq!(rules[1].request_headers.delete, ["X-Proto"]);
    assert_eq!(rules[3].response_headers.delete, ["Server"]);
    assert!(rules[3].only_from_servers && !rules[3].response_headers.add.is_empty());
}

#[test]
fn every_problem_is_reported_once_at_its_own_line() {
    web(r"acl typo pth_beg /a
          use_backend b if typo
          acl late req.body -m found
          acl unused req.body -m found
          http-request deny if late
          http-request tarpit if late
          http-request deny if missing
          reqrep ^a b
          http-request set-heder a b
          http-request deny if { path_reg a(?!x) }
          http-request deny if { src one.example }
          http-request track-sc0 src
          http-request set-header A %[src
          http-request auth unless { http_auth(none) }
          http-response set-status 204
          use_backend c
          errorfile 503 DIR/none
          http-request set-header Content-Length 1")
    .expect_problems(&[
        (6, "unknown fetch `pth_beg`"),
        (8, "bodies are streamed"),
        (12, "unknown ACL `missing`"),
        (13, "replace-path"),
        (14, "did you mean `set-header`?"),
        (15, "look-around"),
        (16, "not an IP address"),
        (17, "with a `stick-table`"),
        (18, "is not closed"),
        (19, "no `userlist none`"),
        (20, "not supported"),
        (21, "unknown backend `c`"),
        (22, "cannot be read"),
        (23, "the proxy frames"),
    ]);
}

#[test]
fn what_tcp_mode_cannot_see_is_an_error_and_what_haproxy_ignores_a_notice() {
    let route = "use_backend b if { path /x }";
    let wait = "tcp-request inspect-delay 1s\n tcp-request content accept if WAIT_END";
    Sample::new(file("tcp", &format!("{route}\n{wait}"))).expect_problems(&[(6, "mode http")]);
    let ignored = "http-request deny\n option forwardfor\n errorfile 503 /none";
    let sample = Sample::new(file("tcp", &format!("{ignored}\n{route}")));
    assert!(sample.notices().iter().any(|it| it.starts_with("9: `path` has no value")));
    assert!(sample.load().tcp.listener["web"].policy.rules.is_empty());
    assert!(sample.notices().iter().any(|it| it.starts_with("6: this rule has no effect")));
}

#[test]
fn the_address_before_a_proxy_header_is_never_taken_for_the_clients() {
    let rule = |kind| {
        web(&format!("bind :81 accept-proxy\n tcp-request {kind} reject if {{ src 10.0.0.1 }}"))
    };
    rule("connection").expect_problems(&[(7, "tcp-request session")]);
    rule("session").load();
}

#[test]
fn conversion_needs_no_file_and_keeps_variables() {
    let sample = web(r#"errorfile 503 /none/503.http
           http-request deny if { src -f /none/list } || { src "${NETWORK}" }
           http-request set-header X-Zone "${ZONE}-%[path,map(/none/map)]"
           use_backend %[req.hdr(host),map(/none/hosts)]"#);
    let toml = sample.convert();
    for part in ["/none/503.http", "/none/list", "${NETWORK}", "${ZONE}-{path|map('/none/map')}"] {
        assert!(toml.contains(part), "{toml}");
    }
}

#[test]
fn a_mistake_in_a_file_that_a_rule_names_is_found_by_check() {
    web("http-request deny if { src -f DIR/list }\n errorfile 503 DIR/page")
        .file("list", "10.0.0.1\nnonsense\n")
        .file("page", "<html>")
        .expect_problems(&[(6, "entry 2 of"), (7, "status line")]);
}

#[test]
fn no_password_is_repeated_in_a_message() {
    let lines = "userlist u\n user a hunter2\n user b password hunter2\n\
                 listen l\n mode http\n bind :81\n http-request auth unless { http_auth(u) }";
    let problems = web(lines).try_load().unwrap_err();
    assert_eq!(problems.as_slice().len(), 2, "{problems}");
    assert!(!problems.to_string().contains("hunter2"), "{problems}");
}

#[test]
fn the_rules_of_named_defaults_come_first_and_keep_their_acls() {
    let config = Sample::new(
        "defaults base\n mode http\n acl x path /a\n http-request deny if x\n\
         listen web from base\n bind :80\n acl x path /b\n http-request tarpit if x\n server a 127.0.0.1:1\n",
    )
    .load();
    let rules = config.http.listener["web"].policy.rules.iter();
    let rules: Vec<_> = rules.map(|it| (it.when.message.path.exact.concat(), it.deny)).collect();
    assert_eq!(rules, [("/a".to_owned(), Some(403)), ("/b".to_owned(), Some(500))]);
}

#[rustfmt::skip]
const STARTS: &[&str] = &[
    "acl x", "http-request", "http-request deny if", "http-request allow if", "http-request set-header X", "http-request redirect",
    "http-request track-sc0", "http-request replace-path", "http-request return", "http-response set-header X", "http-response allow if",
    "tcp-request content accept if", "tcp-request session reject if", "tcp-request connection track-sc1", "use_backend", "use_backend b unless",
    "stick-table type ip size 1k store", "cookie", "reqidel", "http-error status 503", "compression", "unique-id-format", "monitor fail if",
];
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "x", "!x", "or", "{", "}", "if", "TRUE", "src", "{ src 10.0.0.1 }", "{ ssl_fc }", "{ path_beg /a }", "{ sc0_conn_cur gt 1 }", "path", "hdr(é)",
    "hdr(a,-1),field(0,)", "sc_conn_rate", "sc1_", "conn_cur", "gpc0_rate(0)", "-m", "-i", "int", "gt", "1-", "é-", "%", "%[", "%{", "%[src]", "%[path,regsub(a,\\1)]",
    "{a}", "{{", "(", "^a:", "\\0", "''", "location", "string", "status", "b", "table", "{ path_reg ^/(?!é)[ }", "{ path_reg \\Q{[[: }", "str(a)", "map_", "insert",
];

fn line() -> impl Strategy<Value = String> {
    let words = prop::collection::vec(prop::sample::select(WORDS), 0..4);
    (prop::sample::select(STARTS), words)
        .prop_map(|(start, words)| format!("{start} {}", words.join(" ")))
}

proptest! {
    #[test]
    fn no_rule_panics_and_those_that_load_convert_to_the_same(
        lines in prop::collection::vec(line(), 1..3),
        mode in prop::sample::select(&["http", "tcp"][..]),
    ) {
        let sample = Sample::new(file(mode, &format!("acl x dst_port 1\n{}", lines.join("\n"))));
        if sample.try_load().is_ok() {
            sample.load();
        }
    }
}
