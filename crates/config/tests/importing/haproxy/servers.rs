use stillwell_config::balance::RetryOn;
use stillwell_config::http::{Protocol, Reuse};

use super::{expect_lines, http_backend, listen, sample, tcp_backend};
use crate::Sample;

#[test]
fn many_servers_that_are_always_reused_take_no_desk() {
    let servers: String =
        (1..=210).map(|port| format!("server s{port} 127.0.0.2:{port}\n")).collect();
    let text = format!(
        "global\n nbthread 16\n maxconn 9000\n tune.pool-low-fd-ratio 85\nlisten web\n mode http\n\
         bind 127.0.0.1:8000\n timeout connect 30s\n balance roundrobin\n http-reuse always\n{servers}"
    );
    let config = Sample::new(text).load();
    let backend = &config.http.backend["web"];
    assert_eq!((config.workers.unwrap().get(), config.max_http_tcp_clients), (16, None));
    assert_eq!(
        (backend.reuse, backend.replay_stale, backend.max_requests_per_server),
        (Reuse::Always, true, None)
    );
}

#[test]
fn the_defaults_are_haproxys() {
    let backend = http_backend("server a a:1\nserver b b:1 backup");
    assert_eq!((backend.reuse, backend.unreachable_status), (Reuse::Safe, 503));
    let balancing = backend.balancing;
    assert_eq!((balancing.retry_on, balancing.retry_budget), (vec![RetryOn::Unreachable], None));
    assert_eq!(balancing.use_backups.to_string(), "first");
}

#[test]
fn default_server_holds_for_the_servers_below_it() {
    let lines = "server a a:1\ndefault-server weight 5 maxconn 2 backup disabled\nserver b a:1\nserver b c:1 no-backup enabled";
    let servers = tcp_backend(lines).pooling.servers;
    let shown = servers.iter().map(|it| {
        format!("{} {} {:?} {} {}", it.label(), it.weight, it.max_connections, it.backup, it.state)
    });
    assert!(shown.eq([
        "a 1 None false ready",
        "b 5 Some(2) true maintenance",
        "b-2 5 Some(2) false ready"
    ]));
}

#[test]
fn each_method_has_its_counterpart() {
    for (words, expected) in [
        ("leastconn", "least_connections"),
        ("random(2)", "two_random"),
        ("source", "hash"),
        ("uri", "hash path"),
        ("uri whole", "hash uri"),
        ("uri depth 2", "hash path:2"),
        ("url_param id", "hash query:id"),
        ("hdr(Host)", "hash header:Host"),
        ("hash req.cook(id)", "hash cookie:id"),
    ] {
        let balancing =
            http_backend(&format!("balance uri\nbalance {words}\nserver a a:1")).balancing;
        let part = balancing.hash_by.map(|it| format!(" {it}")).unwrap_or_default();
        assert_eq!(format!("{}{part}", balancing.method), expected);
    }
}

#[test]
fn retrying_everything_lets_first_requests_reuse() {
    let backend = http_backend("retry-on all-retryable-errors 404\nserver a a:1");
    assert_eq!((backend.reuse, backend.balancing.retry_on.len()), (Reuse::Always, 4));
    assert!(backend.retry_statuses.iter().map(|it| *it.start()).eq([404, 500, 502, 503, 504]));
}

#[test]
fn the_pool_keywords_bound_the_pool() {
    let backend = http_backend("server a a:1 pool-max-conn 4 pool-purge-delay 9s max-reuse 2");
    assert_eq!(
        (backend.max_idle_per_server, backend.max_requests_per_connection),
        (Some(4), Some(3))
    );
    assert_eq!(backend.pooling.idle_timeout.unwrap().as_secs(), 27);
    assert_eq!(http_backend("server a a:1").pooling.idle_timeout.unwrap().as_secs(), 15);
    assert_eq!(http_backend("http-reuse always\nserver a a:1 pool-max-conn 0").reuse, Reuse::Never);
    assert_eq!(
        http_backend("http-reuse always\nserver a a:1 send-proxy pool-max-conn -1").reuse,
        Reuse::Auto
    );
}

#[test]
fn a_server_without_a_port_gets_its_clients() {
    assert_eq!(tcp_backend("server a a").pooling.servers[0].address.to_string(), "a:80");
    let tcp = listen("bind :81\nserver a a:+1000").tcp;
    for (listener, address) in [("app", "a:1080"), ("app-2", "a:1081")] {
        let backend = tcp.listener[listener].listening.backend.as_ref().unwrap();
        assert_eq!(tcp.backend[backend].pooling.servers[0].address.to_string(), address);
    }
}

#[test]
fn a_servers_socket_is_inside_the_chroot() {
    let config =
        Sample::new("global\n chroot /jail/\nlisten app :80\n server a /run/a.sock\n").load();
    assert_eq!(
        config.tcp.backend["app"].pooling.servers[0].address.to_string(),
        "/jail/run/a.sock"
    );
}

#[test]
fn tls_to_servers_verifies_what_haproxy_does() {
    let mode = |options: &str| {
        let sample = sample(&format!("mode http\nserver a a:1 ssl {options}")).file("ca", "");
        let backend = sample.load().http.backend["app"].clone();
        (backend.approach.tls.unwrap().mode.to_string(), backend.protocol)
    };
    assert_eq!(mode("verify none"), ("require".into(), Protocol::Http1));
    assert_eq!(mode("ca-file DIR/ca alpn h2"), ("verify-ca".into(), Protocol::Http2));
    assert_eq!(
        mode("ca-file DIR/ca sni str(b) alpn h2,http/1.1"),
        ("verify-full".into(), Protocol::Auto)
    );
    sample("server a a:1 ssl\nserver b b:1 ssl ca-file a\nserver c c:1 sni req.hdr(host)")
        .expect_problems(&[(3, "`verify none`"), (4, "differs"), (5, "str(NAME)")]);
}

#[test]
fn resolvers_count_once_a_server_uses_them() {
    let resolvers = "resolvers consul\n nameserver one 127.0.0.1:8600\n timeout resolve 3s";
    assert_eq!(listen(&format!("server a a:1\n{resolvers}")).dns.nameservers, None);
    let sample = sample(&format!(
        "server-template web 1-5 _web._tcp.service.consul resolvers consul\n{resolvers}"
    ));
    assert!(sample.load().tcp.backend["app"].pooling.servers[0].address.is_service());
    expect_lines(&sample, &["nameservers = [\"127.0.0.1:8600\"]", "max_ttl = \"3s\""]);
}

#[test]
fn names_without_resolvers_stay_with_the_system_and_a_name_server_may_have_a_name() {
    let lines = "server-template web 2-4 web:80 resolvers kube\nserver db DB.example:1\n\
                 resolvers kube\n nameserver one kube-dns.kube-system:53";
    let config = listen(lines);
    assert_eq!(config.dns.nameservers.unwrap()[0].to_string(), "kube-dns.kube-system:53");
    assert_eq!(config.dns.system_names.unwrap(), ["db.example"]);
    assert_eq!(config.tcp.backend["app"].pooling.servers[0].max_addresses, Some(3));
}

#[test]
fn servers_may_do_without_the_tls_or_the_header_of_the_others() {
    let backend = http_backend(
        "option httpchk\ndefault-server check\nserver a a:1\n\
         server b b:1 ssl verify none sni str(b)\nserver c c:1 send-proxy",
    );
    let ways = backend.pooling.servers.iter().map(|it| (it.takes_tls, it.takes_proxy_header));
    assert!(ways.eq([(false, false), (true, false), (false, true)]));
    sample("server a a:1 send-proxy\nserver b b:1 send-proxy-v2")
        .expect_problems(&[(4, "differs")]);
}

#[test]
fn a_source_is_one_address_for_the_whole_backend() {
    let source = |lines| tcp_backend(lines).pooling.tcp.source.map(|it| it.to_string());
    assert_eq!(source("source 10.0.0.1\nserver a a:1").unwrap(), "10.0.0.1");
    assert_eq!(source("source 10.0.0.1\nserver a a:1 source 0.0.0.0"), None);
    sample("source 0.0.0.0 usesrc clientip\nserver a a:1 source 10.0.0.1\nserver b b:1")
        .expect_problems(&[(3, "usesrc"), (5, "differs")]);
}

#[test]
fn minconn_raises_the_limit_and_maxqueue_matters_only_to_clients_with_a_server() {
    let limit = |options| {
        tcp_backend(&format!("server a a:1 {options}")).pooling.max_connections_per_server
    };
    let limits = ["minconn 5", "minconn 5 maxconn 2", "minconn 5 maxconn 9 maxqueue 1"].map(limit);
    assert_eq!(limits, [Some(5), Some(5), Some(9)]);
    sample("balance source\nserver a a:1 maxconn 1 maxqueue 1").expect_problems(&[(4, "maxqueue")]);
}

#[test]
fn slips_that_haproxy_lets_pass_do_no_harm() {
    let lines =
        "timeout connect 500ms;\noption httpchk OPTIONS/master\nserver a a:1/ check fall 5, rise 2";
    let expected = ["retry_pause = \"500ms\"", "path = \"/OPTIONS/master\"", "fall = 5"];
    expect_lines(&sample(lines), &expected);
}

#[test]
fn variables_stay_in_every_value() {
    let text = r#"global
 maxconn "${MANY}"
 nbthread "${UNSET-2}"
 pidfile "${PLACE}/a.pid"
resolvers dns
 nameserver one "${IP}:53"
listen app
 mode http
 bind "${IP}:${PORT}"
 bind *:$MANY
 timeout connect "${TIME}"
 timeout client "${MANY}s"
 timeout server "${UNSET-30s}"
 retries "$MANY"
 source "$IP"
 option httpchk GET "${PLACE}"
 server "$NAME" "${WHOLE}" check inter "$TIME" weight "$MANY" maxconn "$MANY" port "$PORT"
 server b ${NAME}:${PORT} check
 server-template c "$MANY" "c.${NAME}:1" resolvers dns check
"#;
    let values = [
        ("MANY", "7"),
        ("PLACE", "/run"),
        ("IP", "10.0.0.1"),
        ("PORT", "81"),
        ("TIME", "30s"),
        ("NAME", "web"),
        ("WHOLE", "app:80"),
    ];
    let sample =
        values.iter().fold(Sample::new(text), |it, (name, value)| it.variable(name, value));
    assert_eq!(sample.load().http.backend["app"].pooling.servers[0].label(), "web");
}
