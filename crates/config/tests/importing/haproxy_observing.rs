//! HAProxy's logs and statistics.

use proptest::prelude::*;
use stillwell_config::log::{Destination, Facility, Header, Severity};
use stillwell_config::stats::Level;

use crate::Sample;

const WEB: &str = "frontend web\n mode http\n bind :8080\n";

#[test]
fn a_file_with_only_a_stats_socket_is_a_configuration() {
    let text = "global\n\tlog /dev/log\tlocal0\r\n\tstats timeout 30s\n\
        \tstats socket /run/haproxy/admin.sock mode 660 level admin expose-fd listeners group 7\n\
        \tstats socket ipv4@127.0.0.1:9999\ndefaults\n\tlog global\n\toption httplog";
    let sockets = Sample::new(text).load().stats.sockets;
    assert_eq!((sockets[0].level, sockets[0].file.mode), (Level::Admin, 0o660));
    assert_eq!((sockets[1].level, sockets[1].timeout.as_secs()), (Level::Operator, 30));
}

#[test]
fn a_proxy_has_the_targets_of_its_defaults_and_its_own_until_no_log() {
    let config = Sample::new(
        "global\n log 127.0.0.1 len 2048 format rfc5424 auth2 notice crit\n log-tag edge\n\
         defaults\n log global\n\
         listen one\n bind :1\n log global\n log fd@2 format raw local7\n server a 10.0.0.1:1\n\
         listen two\n bind :2\n no log\n server a 10.0.0.1:1\n",
    )
    .load();
    let log = |name: &str| config.tcp.listener[name].reporting.traffic_log.clone();
    assert_eq!(
        (log("one").unwrap().sinks, log("two")),
        (vec!["syslog".into(), "stderr".into()], None)
    );
    assert!(log("one").unwrap().format.unwrap().is_connect());
    let (syslog, stderr) = (&config.log.sinks["syslog"], &config.log.sinks["stderr"]);
    assert_eq!(syslog.syslog_address.to_string(), "127.0.0.1:514");
    assert_eq!((syslog.header, syslog.facility), (Header::Rfc5424, Facility::Auth2));
    assert_eq!((syslog.level, syslog.ceiling), (Severity::Notice, Severity::Crit));
    assert_eq!((&stderr.destination, &*stderr.tag), (&Destination::Stderr, "edge"));
}

#[test]
fn the_last_format_counts_and_httplog_is_tcplog_in_tcp_mode() {
    let config = Sample::new(format!(
        "defaults\n log stdout local0\n option httplog\n{WEB} log-format \"${{HAPROXY_TCP_LOG_FMT}} %ID\"\n\
         listen db\n bind :1\n server a 10.0.0.1:1\n"
    ))
    .load();
    let formats =
        config.reportings().map(|it| it.2.traffic_log.clone().unwrap().format.unwrap().to_string());
    let formats: Vec<_> = formats.collect();
    assert!(formats[0].ends_with("%sq/%bq %ID") && formats[1] == "tcp", "{formats:?}");
}

#[test]
fn a_proxys_first_stats_line_replaces_those_of_its_defaults() {
    let config = Sample::new(format!(
        "defaults\n stats uri /all\n stats auth \"$USER:$WORD\"\n{WEB}\
         frontend own\n mode http\n bind :8081\n stats scope .\n stats refresh 5\n"
    ))
    .variable("USER", "me")
    .variable("WORD", "secret")
    .load();
    let [web, own] = ["web", "own"].map(|name| config.http.listener[name].policy.rules[0].clone());
    assert_eq!(
        (web.stats.unwrap().uri, web.basic_auth.unwrap().realm),
        ("/all".into(), "HAProxy Statistics".into())
    );
    let page = own.stats.unwrap();
    assert_eq!((page.uri, page.scope), ("/haproxy?stats".into(), vec!["own".to_owned()]));
    assert_eq!((page.refresh.unwrap().as_secs(), own.basic_auth), (5, None));
}

#[test]
fn every_fault_is_told_at_its_line() {
    Sample::new(format!(
        "global\n log ring@x local0\n log stdout local9\n stats socket /a level root\n stats socket /b ssl crt c\n\
         {WEB} log-format %[lua.x]\n stats auth secret\n stats admin\n http-request use-service lua.x\n"
    ))
    .expect_problems(&[
        (2, "no `ring` section"),
        (3, "facility"),
        (4, "operator"),
        (5, "Unix socket"),
        (9, "lua.x"),
        (10, "user:password"),
        (11, "condition"),
        (12, "lua.x"),
    ]);
}

#[test]
fn a_ring_below_its_use_has_a_sink_for_each_server() {
    let config = Sample::new(format!(
        "global\n log ring@far sample 1,3-4:5 local1\n{WEB} log global\n\
         ring far\n format rfc3164\n size 32764\n server a 10.0.0.1:6514\n server b /run/far.sock\n"
    ))
    .load();
    assert_eq!(config.log.sinks.len(), 2);
    for sink in config.log.sinks.values() {
        assert_eq!(
            (sink.syslog_stream, sink.header, sink.facility),
            (true, Header::Rfc3164, Facility::Local1)
        );
        let taken: Vec<_> = (0..6).filter(|&it| sink.sample.as_ref().unwrap().takes(it)).collect();
        assert_eq!(taken, [0, 2, 3, 5]);
    }
    Sample::new(format!(
        "{WEB} log stdout sample 1:0 local0\nring far\n server a 10.0.0.1:1 ssl\n"
    ))
    .expect_problems(&[(4, "sample"), (6, "`ssl`")]);
}

#[test]
fn a_template_of_one_address_has_its_numbered_servers() {
    let text = "listen app\n mode http\n bind :1\n cookie s insert\n server-template web 2-4 10.0.0.1:80 check disabled cookie c\n";
    let config = Sample::new(text).load();
    let names: Vec<_> =
        config.http.backend["app"].pooling.servers.iter().map(|it| it.label()).collect();
    assert_eq!(names, ["web2", "web3", "web4"]);
    Sample::new(text.replace("2-4", "4-2")).expect_problems(&[(5, "a range")]);
}

#[test]
fn a_tcp_log_shows_a_captured_server_name_and_nothing_that_needs_http_rules() {
    let text = "listen tls\n bind :1\n log stdout local0\n log-format %[capture.req.hdr(0)]\n\
        tcp-request content capture req.ssl_sni len 100\n server a 10.0.0.1:1\n";
    let log = Sample::new(text).load().tcp.listener["tls"].reporting.traffic_log.clone();
    assert_eq!(log.unwrap().format.unwrap().to_string(), "%[req.ssl_sni]");
    Sample::new(text.replace("capture.req.hdr(0)", "src,ipmask(24)"))
        .expect_problems(&[(4, "`mode tcp`")]);
}

proptest! {
    #[test]
    fn no_line_causes_a_panic(
        lines in r"((log|log-format|stats (socket|auth|uri|admin|http-request|show-desc)|capture cookie|http-request capture|declare capture request)( (global|len|id|9|format|fd@|local0|/a|é:|if|TRUE|auth|''|%\[|\$A)){0,4}\n){1,3}"
    ) {
        for section in ["global\n", WEB] {
            let _ = Sample::new(format!("{section}{lines}")).try_load();
        }
    }
}
