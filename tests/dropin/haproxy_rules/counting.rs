//! Stick tables. Their periods are long, so that no count fades during a test.

use super::{Reply, Twins, connect_from};
use crate::support::wait_until;
use crate::support::wire::GET;

fn statuses<const N: usize>(twins: &Twins, source: &str, headers: [&str; N]) -> [u16; N] {
    headers.map(|headers| twins.ask(source, "GET /", headers).status)
}

#[test]
fn a_source_is_refused_from_the_same_request_on() {
    let twins = Twins::with_rules(
        "stick-table type ip size 100k expire 2h store http_req_rate(1h),bytes_in_rate(1h)
         http-request track-sc0 src unless { src 127.0.0.9 }
         http-request deny deny_status 429 if { sc_http_req_rate(0) gt 3 }
         http-request set-header X-Rate %[src_http_req_rate]",
    );
    assert_eq!(statuses(&twins, "127.0.0.2", [""; 5]), [200, 200, 200, 429, 429]);
    assert_eq!(twins.ask("127.0.0.3", "GET /", "").sent("x-rate"), ["1"]);
    assert_eq!(statuses(&twins, "127.0.0.9", [""; 5]), [200; 5]);
}

#[test]
fn a_tracked_connection_counts_itself_and_its_requests() {
    let twins = Twins::with_rules(
        "tcp-request connection accept if { src 127.0.0.9 }
         tcp-request connection reject if { src_conn_rate(abuse) ge 2 }
         tcp-request connection track-sc1 src table abuse
         http-request deny if { src_http_req_rate(abuse) ge 3 }
         backend abuse\n stick-table type ipv6 size 1k store conn_rate(1h) store http_req_rate(1h)",
    );
    for address in twins.addresses() {
        let mut client = connect_from("127.0.0.2", address);
        assert_eq!([(); 3].map(|()| Reply::to(GET, &mut client).status), [200, 200, 403]);
    }
    assert_eq!(statuses(&twins, "127.0.0.2", [""; 2]), [403, 0]);
    assert_eq!(statuses(&twins, "127.0.0.9", [""; 4]), [200; 4]);
}

#[test]
fn a_source_has_so_many_connections_at_once() {
    let twins = Twins::with_rules(
        "stick-table type ip size 1k expire 30s store conn_cur
         tcp-request connection reject if { src_conn_cur ge 2 }
         tcp-request connection track-sc0 src",
    );
    for address in twins.addresses() {
        let open = |source| {
            let mut client = connect_from(source, address);
            (Reply::to(GET, &mut client).status == 200).then_some(client)
        };
        let mut held = vec![open("127.0.0.2").unwrap(), open("127.0.0.2").unwrap()];
        assert!(open("127.0.0.2").is_none() && open("127.0.0.3").is_some());
        held.pop();
        wait_until("a closed connection to leave room", || open("127.0.0.2").is_some());
    }
}

#[test]
fn errors_get_a_client_flagged_by_a_key_of_its_own() {
    let twins = Twins::with_rules(
        "stick-table type string len 4 size 1k expire 1h store gpc0,http_err_rate(1h)
         http-request track-sc0 req.hdr(key)
         acl abuse sc0_http_err_rate ge 2
         acl flag sc0_inc_gpc0 gt 0
         http-request deny deny_status 410 if { sc0_get_gpc0 gt 0 }
         http-request deny if abuse flag
         http-request sc-inc-gpc0(0) if { hdr(trap) -m found }",
    );
    let (bad, good) = ("Key: abcd1|Reply-Status: 404|", "Key: abcd2|");
    let asked = [bad, good, bad, good, good, "Key: x|", "", "Key: x|Trap: 1|", "Key: x|"];
    assert_eq!(statuses(&twins, "127.0.0.1", asked), [404, 200, 404, 403, 410, 200, 200, 200, 410]);
}

#[test]
fn content_rules_count_each_request_as_a_connection_and_run_before_it_is_counted() {
    let twins = Twins::with_rules(
        "stick-table type ip size 1k store http_req_rate(1h),conn_rate(1h),conn_cur,gpc0
         tcp-request content track-sc0 src
         tcp-request content reject if { sc0_http_req_rate ge 3 }
         http-request deny if { src_inc_gpc0 }
         http-request set-header X-Counts %[sc0_conn_rate]/%[sc0_conn_cur]/%[sc0_http_req_rate]/%[sc0_get_gpc0]",
    );
    for address in twins.addresses() {
        let mut client = connect_from("127.0.0.2", address);
        let counts = [(); 4].map(|()| Reply::to(GET, &mut client).sent("x-counts").concat());
        assert_eq!(counts, ["1/1/1/1", "2/1/2/2", "3/1/3/3", ""], "{address}");
    }
}

#[test]
fn counts_survive_a_reload() {
    let twins = Twins::with_rules(
        "stick-table type ip size 1k store http_req_cnt\n http-request track-sc0 src",
    );
    twins.get("/", "");
    let file = std::fs::read_to_string(twins.proxy.directory().join("haproxy.cfg")).unwrap();
    let more = "track-sc0 src\n http-request set-header X-Count %[sc0_http_req_cnt]";
    twins.proxy.try_reload_foreign("haproxy.cfg", &file.replace("track-sc0 src", more)).unwrap();
    let reply = Reply::to(GET, &mut connect_from("127.0.0.1", twins.address));
    assert_eq!(reply.sent("x-count"), ["2"]);
}

#[test]
fn a_clients_strikes_are_cleared_by_a_good_request() {
    let twins = Twins::with_rules(
        "stick-table type ip size 1k store gpc0
         http-request allow if { hdr(good) -m found } { src_clr_gpc0 ge 0 }
         http-request deny if { src_inc_gpc0 gt 2 }",
    );
    let statuses = statuses(&twins, "127.0.0.1", ["", "", "", "Good: 1|", ""]);
    assert_eq!(statuses, [200, 200, 403, 200, 200]);
}

#[test]
fn a_request_stays_tracked_after_it_is_rewritten() {
    let twins = Twins::with_rules(
        "stick-table type string size 1k store http_req_rate(1h)
         http-request track-sc0 req.hdr(key) if { path_beg /api }
         http-request del-header Key
         http-request set-path /
         http-request deny if { sc0_http_req_rate gt 1 }",
    );
    twins.expect_fates(&[
        ("/api", "Key: 1|", "a"),
        ("/api", "Key: 1|", "403"),
        ("/api", "Key: 2|", "a"),
        ("/", "Key: 1|", "a"),
    ]);
}

#[test]
fn a_port_after_a_forwarded_address_makes_no_other_client() {
    let twins = Twins::with_rules(
        "stick-table type ip size 1k store http_req_rate(1h)
         http-request deny deny_status 404 if { hdr_ip(x-forwarded-for) 10.0.0.0/8 }
         http-request track-sc0 req.hdr_ip(x-forwarded-for)
         http-request deny if { sc0_http_req_rate gt 1 }",
    );
    let headers = [
        "X-Forwarded-For: 192.0.2.1:1|",
        "X-Forwarded-For: 192.0.2.1:2|",
        "X-Forwarded-For: 10.0.0.1:3|",
    ];
    assert_eq!(statuses(&twins, "127.0.0.1", headers), [200, 403, 404]);
}

#[test]
fn a_counter_stays_with_the_address_that_it_tracked_when_the_source_is_set() {
    for track in ["tcp-request connection track-sc0 src", "http-request track-sc0 src"] {
        let twins = Twins::with_rules(&format!(
            "stick-table type ip size 1k store http_req_rate(1h)
             {track}
             http-request set-src hdr(x-real) if {{ hdr(x-real) -m found }}
             http-request deny if {{ sc0_http_req_rate gt 2 }}"
        ));
        let headers = ["X-Real: 10.0.0.1|", "", "X-Real: 10.0.0.2|", ""];
        assert_eq!(statuses(&twins, "127.0.0.1", headers), [200, 200, 403, 403], "{track}");
    }
}

#[test]
fn responses_are_counted_against_their_source() {
    let twins = Twins::with_rules(
        "stick-table type ip size 1k store gpc0
         http-request track-sc0 src
         http-request deny if { sc0_get_gpc0 ge 2 }
         http-request deny deny_status 429 if { src_http_req_rate(misses) ge 2 }
         http-response sc-inc-gpc0(0) if { status 401 }
         http-response track-sc1 src table misses if { status 404 }
         backend misses
         stick-table type ip size 1k store http_req_rate(1h)",
    );
    let (wrong, missing) = ("Reply-Status: 401|", "Reply-Status: 404|");
    assert_eq!(statuses(&twins, "127.0.0.2", [wrong, "", wrong, ""]), [401, 200, 401, 403]);
    assert_eq!(statuses(&twins, "127.0.0.3", [missing, "", missing, ""]), [404, 200, 404, 429]);
}

#[test]
fn each_path_has_the_limit_that_a_map_gives_it() {
    let twins = Twins::with_files(
        "stick-table type binary len 20 size 1k store http_req_rate(1h)
         http-request track-sc0 base32+src
         http-request set-var(req.limit) path,map_beg(DIR/limits,9)
         http-request set-var(req.rate) base32+src,table_http_req_rate()
         http-request deny if { var(req.limit),sub(req.rate) lt 0 }",
        &[("limits", "/dear 1\n")],
    );
    twins.expect_fates(&[("/dear", "", "a"), ("/dear", "", "403"), ("/", "", "a"), ("/", "", "a")]);
}
