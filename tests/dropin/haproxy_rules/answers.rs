//! What the proxy answers by itself.

use super::Twins;
use crate::support::free_port;

#[test]
fn redirects_lead_to_the_same_places() {
    let twins = Twins::with_rules(
        r"http-request redirect scheme https code 301 if { path /secure }
          http-request redirect prefix http://%[hdr(host),regsub(^www\.,)] code 307 if { path /bare }
          http-request redirect location https://other.example%[capture.req.uri] if { path /other }
          redirect prefix / drop-query append-slash code 308 if { path_beg /slash }
          redirect location /50%[x] set-cookie SEEN=1 if { path /set }
          redirect prefix /base clear-cookie SEEN= code 303 if { path /clear }
          http-response set-header X-Server 1
          http-after-response set-header X-Any 1",
    );
    for (target, location) in [
        ("/secure?a=b", "https://www.site.example:81/secure?a=b"),
        ("/bare?a", "http://site.example:81/bare?a"),
        ("/other?a=%20", "https://other.example/other?a=%20"),
        ("/slash?a", "/slash/"),
        ("/slash/", "/slash/"),
        ("/set", "/50%[x]"),
        ("/clear?a", "/base/clear?a"),
    ] {
        let reply = twins.get(target, "Host: www.site.example:81|");
        assert_eq!((reply.header("location"), reply.header("x-any")), (vec![location], vec!["1"]));
    }
}

#[test]
fn fixed_answers_refusals_and_closes_are_alike() {
    let twins = Twins::with_files(
        r#"timeout tarpit 1ms
           http-request return status 201 content-type text/plain lf-string "{\"ip\":\"%[src]\"}" hdr X-A %[path] hdr X-A 2 if { path /made }
           http-request return content-type text/x-robots file DIR/robots if { path /file }
           http-request return status 204 if { path /empty }
           http-request deny deny_status 404 if { path /lost }
           http-request tarpit if { path /slow }
           http-request reject if { path /close }
           tcp-request content reject if { src 127.0.0.2 }
           tcp-request connection reject if { src 127.0.0.3 }"#,
        &[("robots", "Disallow: /\n")],
    );
    assert_eq!(twins.get("/made", "").body, r#"{"ip":"127.0.0.1"}"#);
    twins.expect_fates(&[
        ("/file", "", "200"),
        ("/empty", "", "204"),
        ("/lost", "", "404"),
        ("/slow", "", "500"),
        ("/close", "", "0"),
    ]);
    assert_eq!(["127.0.0.2", "127.0.0.3"].map(|it| twins.ask(it, "GET /", "").status), [0, 0]);
}

#[test]
fn error_files_are_sent_whole_and_a_backends_come_first() {
    let files = [
        ("front", "HTTP/1.0 503 Later\nConnection: close\nContent-Length: 13\n\n<p>front</p>\n"),
        ("back", "HTTP/1.1 503 Later\r\nRetry-After: 9\r\nContent-Length: 4\r\n\r\nback"),
        ("hidden", "HTTP/1.1 404 Not Found\r\nX-Why: none\r\n\r\n"),
    ];
    let twins = Twins::of(
        &format!(
            "http-errors site\n errorfile 403 DIR/hidden
             frontend web\n bind ADDRESS\n errorfile 503 DIR/front\n errorfiles site
             errorloc303 429 https://wait.example/\n errorfile 410 /dev/null
             http-error status 405 content-type text/plain string no hdr Allow GET
             http-request deny if {{ path /403 }}\n http-request deny deny_status 429 if {{ path /429 }}
             http-request deny deny_status 410 if {{ path /410 }}
             http-request deny deny_status 405 if {{ path /405 }}
             use_backend down if {{ path /down }}\n use_backend empty if {{ path /empty }}
             backend down\n retries 0\n errorfile 503 DIR/back\n server gone 127.0.0.1:{}
             backend empty",
            free_port()
        ),
        &files,
    );
    let cases = [
        ("/", 503),
        ("/empty", 503),
        ("/down", 503),
        ("/403", 404),
        ("/429", 303),
        ("/410", 0),
        ("/405", 405),
    ];
    for (target, status) in cases {
        let [original, ours] = twins.both("127.0.0.1", &format!("GET {target}"), "");
        assert_eq!((&ours, ours.status), (&original, status), "{target}");
    }
}

#[test]
fn the_monitor_fails_when_a_backend_that_nothing_uses_has_no_server() {
    let twins = Twins::with_rules(
        "monitor-uri /up
         monitor fail if { nbsrv(spare) lt 1 } { hdr(strict) -m found }
         use_backend b if { srv_is_up(spare/off) } || !{ nbsrv(a) eq 1 }
         backend spare\n server off SERVER_B disabled",
    );
    let [original, ours] = twins.both("127.0.0.1", "GET /up", "");
    assert_eq!((ours.status, ours.body), (200, original.body));
    twins.expect_fates(&[("/up", "Strict: 1|", "503"), ("/up?x", "", "a"), ("/upper", "", "a")]);
}

#[test]
fn users_and_groups_get_in_alike() {
    let twins = Twins::with_rules(
        "acl known http_auth(staff)
         http-request auth realm Staff if { path /staff } !known
         http-request auth unless { http_auth_group(staff) chiefs } || !{ path /chiefs }
         http-request set-header X-User %[http_auth_user] if known
         use_backend b if known
         userlist staff
           group chiefs users ada
           user ada password $5$pepper$2pAgbGpQiykh.M/nsGW0.I7Vms31DG4rMmvJxdszg10
           user bob insecure-password plain",
    );
    let [ada, bob, wrong] = ["YWRhOnNlY3JldA==", "Ym9iOnBsYWlu", "Ym9iOnNlY3JldA=="]
        .map(|it| format!("Authorization: Basic {it}|"));
    #[rustfmt::skip]
    twins.expect_fates(&[
        ("/", "", "a"), ("/", &wrong, "a"), ("/", &bob, "b"), ("/staff", &wrong, "401"), ("/staff", &bob, "b"),
        ("/chiefs", &bob, "401"), ("/chiefs", &ada, "b"),
    ]);
    for (start, realm) in [("GET /staff", "Staff"), ("GET /chiefs", "web")] {
        for reply in twins.both("127.0.0.1", start, "") {
            assert_eq!(reply.header("www-authenticate"), [format!("Basic realm=\"{realm}\"")]);
        }
    }
}
