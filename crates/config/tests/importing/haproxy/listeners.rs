use std::time::Duration;

use stillwell_config::Listening;
use stillwell_config::tls::Version;

use super::{expect_lines, listen, sample};
use crate::Sample;

const PEM: &str = "-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----\n";

fn addresses(listening: &Listening) -> String {
    listening.addresses.iter().map(|it| format!("{it} ")).collect()
}

#[test]
fn every_form_of_address_is_bound_once() {
    let lines = "bind *:80,ipv4@10.0.0.1:81-82\nbind 127.0.0.1:80\nbind :::80 v6only\nbind [::1]:83\n\
                 bind unix@/run/a.sock mode 660\nserver a a:1";
    let listeners = listen(lines).tcp.listener;
    assert_eq!(
        addresses(&listeners["app"].listening),
        "0.0.0.0:80 10.0.0.1:81 10.0.0.1:82 [::]:80 [::1]:83 "
    );
    let unix = &listeners["app-2"].listening;
    assert_eq!((addresses(unix).as_str(), unix.socket_file.mode), ("/run/a.sock ", 0o660));
}

#[test]
fn plain_and_secure_addresses_share_a_listener() {
    let config =
        sample("mode http\nbind :443 ssl crt DIR/a.pem\nserver a a:1").file("a.pem", PEM).load();
    let listener = &config.http.listener["app"];
    assert_eq!((config.http.listener.len(), listener.http2), (1, false));
    assert_eq!(listener.entrance.tls.as_ref().unwrap().ports, [443]);
}

#[test]
fn certificates_come_from_files_directories_and_lists() {
    let text = "global\n crt-base DIR\nlisten app\n bind :443 ssl crt b.crt crt all crt-list DIR/list\n server a a:1\n";
    let sample = Sample::new(text).file("b.crt", "").file("b.crt.key", PEM).file("c.pem", PEM);
    std::fs::create_dir(sample.path("all")).unwrap();
    let sample = ["all/2.pem", "all/1.pem", "all/1.pem.ocsp"]
        .iter()
        .fold(sample, |it, name| it.file(name, PEM));
    let config = sample.file("list", "# shop\r\nc.pem [alpn h2] Shop.example\r\n").load();
    let tls = config.tcp.listener["app"].entrance.tls.as_ref().unwrap();
    let found: Vec<_> = (tls.named_identities())
        .map(|(_, key, names)| {
            format!("{} {}", key.path.file_name().unwrap().display(), names.concat())
        })
        .collect();
    assert_eq!(found, ["b.crt.key ", "1.pem ", "2.pem ", "c.pem shop.example"]);
}

#[test]
fn a_conversion_needs_none_of_the_files() {
    let lines = "mode http\nbind :443 ssl crt /no/a.pem crt-list /no/list verify required ca-file /no/ca crl-file /no/crl\n\
                 server a a:1 ssl ca-file /no/ca crt /no/own.pem check";
    expect_lines(&sample(lines), &["certificates = [\"/no/a.pem\"]", "mode = \"verify-ca\""]);
    sample("bind :443 ssl crt /no/a.pem\nserver a a:1").expect_problems(&[(3, "cannot be read")]);
}

#[test]
fn openssls_lists_choose_among_the_ciphers() {
    let tls = |options: &str| {
        let lines = format!("bind :443 ssl crt DIR/a.pem {options}\nserver a a:1");
        sample(&lines).file("a.pem", PEM).load().tcp.listener["app-2"].entrance.tls.clone().unwrap()
    };
    let chosen = tls(
        "ciphersuites TLS_AES_128_GCM_SHA256 ciphers EECDH+aRSA:RC4:!CHACHA20:+AES256 no-tlsv13",
    );
    let names: Vec<_> = chosen.algorithms.ciphers.iter().map(ToString::to_string).collect();
    assert_eq!(
        names,
        ["TLS_AES_128_GCM_SHA256", "ECDHE-RSA-AES128-GCM-SHA256", "ECDHE-RSA-AES256-GCM-SHA384"]
    );
    assert_eq!(chosen.algorithms.max_version, Some(Version::Tls12));
    assert_eq!(tls("ssl-min-ver TLSv1.3 ciphers RC4").min_version, Version::Tls13);
    sample("bind :443 ssl crt a ciphers RC4\nserver a a:1")
        .expect_problems(&[(3, "ECDHE and AEAD")]);
}

#[test]
fn timeouts_fall_back_as_haproxys_do() {
    let config = listen(
        "mode http\ntimeout client 10s\ntimeout server 20s\ntimeout connect 3s\nserver a a:1",
    );
    let (listener, backend) = (&config.http.listener["app"], &config.http.backend["app"]);
    let limits = [
        listener.head_timeout,
        listener.idle_timeout,
        listener.tunnel_timeout,
        listener.body_timeout,
    ];
    assert_eq!(limits.map(|it| it.as_secs()), [10, 10, 10, 20]);
    assert_eq!(
        [backend.response_timeout, backend.pooling.queue_timeout].map(|it| it.as_secs()),
        [20, 3]
    );
    let idle =
        |lines: &str| listen(&format!("{lines}\nserver a a:1")).tcp.listener["app"].idle_timeout;
    assert_eq!(idle("timeout client 0"), None);
    assert_eq!(
        idle("timeout client 1s\ntimeout tunnel 1h\ntimeout client-fin 2h"),
        Some(Duration::from_hours(1))
    );
}

#[test]
fn the_global_limit_holds_for_all_listeners_together() {
    let config =
        Sample::new("global\n maxconn 10\nlisten a :81\n maxconn 4\nlisten b :82\n").load();
    let limits = ["a", "b"].map(|name| config.tcp.listener[name].listening.max_clients);
    assert_eq!((config.max_http_tcp_clients, limits), (Some(10), [4, 10]));
}

#[test]
fn a_tcp_frontend_speaks_http_for_an_http_backend_but_not_the_reverse() {
    let text = |front, back| {
        format!(
            "frontend app :80\n mode {front}\n default_backend app\nbackend app\n mode {back}\n server a a:1\n"
        )
    };
    assert!(Sample::new(text("tcp", "http")).load().http.listener.contains_key("app"));
    Sample::new(text("http", "tcp")).expect_problems(&[(3, "in TCP mode")]);
}

#[test]
fn proxies_without_servers_and_disabled_ones_load() {
    let text = "frontend a :81\n default_backend none\nbackend none\nlisten off :82\n disabled\n server a a:1\n\
                defaults\n mode http\nfrontend b :83\nfrontend c :84\n default_backend empty\nbackend empty\n";
    let config = Sample::new(text).load();
    assert_eq!(
        (config.tcp.listener.len(), config.tcp.backend.len(), config.http.listener.len()),
        (1, 0, 2)
    );
}

#[test]
fn relative_paths_start_where_default_path_says() {
    let text =
        "global\n default-path config\nlisten app\n bind :443 ssl crt a.pem\n server a a:1\n";
    let sample = Sample::new(text).file("a.pem", PEM);
    let tls = sample.load().tcp.listener["app"].entrance.tls.clone().unwrap();
    assert_eq!(tls.certificates[0].certificate.path, sample.path("a.pem"));
}

#[test]
fn clients_beyond_maxconn_wait_for_as_long_as_it_takes() {
    expect_lines(&sample("maxconn 5\nserver a a:1"), &["admission_timeout = \"off\""]);
}

#[test]
fn an_address_may_be_narrower_than_anothers_but_not_the_same() {
    let text = |other| Sample::new(format!("listen a\n bind :80\nlisten b\n bind {other}\n"));
    for other in ["10.0.0.1:80", ":::80", ":::80 v6only"] {
        assert!(text(other).load().tcp.listener["a"].listening.reuse_port);
    }
    text("0.0.0.0:80").expect_problems(&[(4, "cannot listen")]);
    assert!(listen("bind :::81 v6only").tcp.listener["app-2"].listening.v6_only);
}
