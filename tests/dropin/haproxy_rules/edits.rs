//! What servers are sent, and what becomes of their responses.

use super::Twins;

#[test]
fn headers_are_set_replaced_and_deleted_alike() {
    let twins = Twins::with_rules(
        r#"
        http-request set-header X-Who "%[src] by %f, %ci {as} 100%%"
        http-request set-header X-Tls %[ssl_fc]/%[ssl_fc,iif(https,http)]
        http-request set-header X-Copy %[req.hdr(x-list)]/%[req.fhdr(x-list)]/%[hdr(none)]
        http-request add-header X-List three
        http-request del-header X-Secret
        http-request replace-header Cookie id=(\d+) number=\1
        http-request replace-value X-Ports ^(.*):\d+$ \1
        http-request set-var(txn.site) req.hdr(host),regsub(^www\.,,i),upper
        http-request set-header X-Line %HM\ %HU\ %HP\ %HQ\ %{+X}ci\ %{+Q}[urlp(a),add(2)]\ %{+Q}HM\ %H
        http-request set-header X-Net %[src,ipmask(8)]-%[path,word(2,/),base64]
        http-response set-header X-Site %[var(txn.site)]\ %b/%s\ %ST
        http-request set-header X-Date %[hdr(x-time),http_date(60)]
        http-response del-header X-Powered-By
        http-response replace-header Location ^http://inner(.*) https://outer\1 if { status 300:399 }
        http-response allow if { res.hdr(x-done) -m found }
        http-response add-header X-More 1 unless { res.hdr(x-kind) raw } || { hdr(server) a }"#,
    );
    let headers = "Host: WWW.site.example|X-List: one, two|X-Time: 86400|X-Secret: 1|Cookie: a=b; id=12; c=d|\
                   X-Ports: a:1, b,c:2|Reply-Header: X-Powered-By: x|";
    let reply = twins.get("/p/q?a=1&a=2", headers);
    assert_eq!(reply.sent("cookie"), ["number=12"]);
    assert_eq!(reply.header("x-site"), ["SITE.EXAMPLE a/a 200"]);
    let moved = twins.get("/", "Reply-Status: 302|Reply-Header: Location: http://inner/x|");
    assert_eq!(moved.header("location"), ["https://outer/x"]);
    for line in ["X-Done: 1", "X-Kind: raw"] {
        assert!(twins.get("/", &format!("Reply-Header: {line}|")).header("x-more").is_empty());
    }
}

#[test]
fn targets_are_rewritten_alike() {
    let twins = Twins::with_rules(
        r#"
        http-request replace-path /api(/)?(.*) /\2 if { path_beg /api }
        http-request set-path /%[hdr(host)]%[path] if { path_beg /host }
        http-request set-path %[path,regsub(^/strip,)] if { path_beg /strip }
        http-request set-query %[query]&more=1 if { path /query }
        http-request set-uri /whole?x=%[urlp(y)] if { path /uri }
        http-request replace-pathq ^/both\?id=(.*) /item/\1
        http-request replace-uri ([^/:]*://[^/]*)?/old/(.*) \1/new/\2"#,
    );
    #[rustfmt::skip]
    let cases = [
        ("/api/a%2Fb//c?q", "/a%2Fb//c?q"), ("/api", "/"), ("/host?q", "/site.example/host?q"),
        ("/strip/a/../b", "/a/../b"), ("/query?a=%20", "/query?a=%20&more=1"), ("/uri?y=a/b", "/whole?x=a/b"),
        ("/both?id=7", "/item/7"), ("/old/a?b", "/new/a?b"), ("//as/./is", "//as/./is"),
    ];
    for (target, sent) in cases {
        assert_eq!(twins.get(target, "").sent_target(), sent);
    }
}

#[test]
fn the_client_is_named_once_and_only_where_that_is_asked_for() {
    let twins = Twins::of(
        "frontend web\n bind ADDRESS\n option forwardfor except 127.0.0.2\n default_backend a
         http-request set-src hdr(x-real) if { src 127.0.0.3 }
         use_backend b if { path /b }
         backend a\n option forwardfor\n http-request del-header X-Forwarded-For if { path /clean }
         server a SERVER_A
         backend b\n option forwardfor header X-Client\n option originalto\n server b SERVER_B",
        &[],
    );
    let claim = "X-Forwarded-For: 192.0.2.1|";
    assert_eq!(twins.get("/", claim).sent("x-forwarded-for"), ["192.0.2.1", "127.0.0.1"]);
    assert_eq!(twins.get("/clean", claim).sent("x-forwarded-for"), ["127.0.0.1"]);
    assert!(twins.ask("127.0.0.2", "GET /", "").sent("x-forwarded-for").is_empty());
    assert_eq!(
        twins.ask("127.0.0.3", "GET /b", "X-Real: 192.0.2.9|").sent("x-client"),
        ["192.0.2.9"]
    );
    assert!(Twins::with_rules("").get("/", "").sent("x-forwarded-for").is_empty());
}

#[test]
fn a_unique_id_has_the_same_shape_and_stays_the_same() {
    let twins = Twins::with_rules(
        r"unique-id-format %{+X}o\ %ci:%cp_%fi:%fp_%Ts_%rt:%pid
          unique-id-header X-Id
          http-response set-header X-Id %[unique-id]",
    );
    for reply in twins.both("127.0.0.1", "GET /", "") {
        assert_eq!(reply.sent("x-id"), reply.header("x-id"));
        let parts: Vec<_> = reply.sent("x-id")[0].split([':', '_']).collect();
        assert_eq!(parts[..6].iter().map(|it| it.len()).collect::<Vec<_>>(), [8, 4, 8, 4, 8, 4]);
        assert_eq!((parts[0], parts.len()), ("7F000001", 7));
    }
}

#[test]
fn a_captured_header_comes_back_in_the_response() {
    let twins = Twins::with_rules(
        "capture request header Origin len 12
         http-request capture path len 20
         http-request del-header Origin
         http-response add-header X-Allow %[capture.req.hdr(0)]%[capture.req.hdr(1)] if { capture.req.hdr(0) -m found }",
    );
    assert_eq!(
        twins.get("/p", "Origin: https://one.example|").header("x-allow"),
        ["https://one./p"]
    );
    assert!(twins.get("/p", "").header("x-allow").is_empty());
}

#[test]
fn a_status_is_changed_and_later_rules_see_that() {
    let twins = Twins::with_rules(
        "http-response set-status 404 if { status 403 }
         http-response set-header X-Missing 1 if { status 404 }",
    );
    let reply = twins.get("/", "Reply-Status: 403|");
    assert_eq!((reply.status, reply.header("x-missing")), (404, vec!["1"]));
    assert_eq!(twins.get("/", "").status, 200);
}

#[test]
fn a_colon_after_a_name_is_the_slip_that_it_is_in_haproxy() {
    let twins =
        Twins::with_rules("http-request set-header X-A: 1\n http-response del-header Server:");
    let reply = twins.get("/", "X-A: 0|");
    assert_eq!((reply.sent("x-a"), reply.fate()), (vec!["0", ": 1"], "a".into()));
}

#[test]
fn the_captured_target_is_the_one_that_the_client_sent() {
    let twins = Twins::with_rules(
        "http-request set-path /new
         http-request set-header X-Was %[capture.req.uri]
         http-response set-header X-Old 1 if { capture.req.uri -m beg /old }",
    );
    let reply = twins.get("/old?a", "");
    assert_eq!((reply.sent("x-was"), reply.header("x-old")), (vec!["/old?a"], vec!["1"]));
}
