use std::time::Duration;

use stillwell_config::{Address, Secret, http, postgres};

use super::*;

fn address(text: &str) -> Address {
    text.parse().unwrap()
}

#[test]
fn a_minimal_file_has_the_models_defaults() {
    let mut expected = Config::default();
    let listener = postgres::Listener::new(vec![address("127.0.0.1:6432")], "db");
    expected.postgres.listener.insert("main".into(), listener);
    expected
        .postgres
        .backend
        .insert("db".into(), postgres::Backend::new([address("127.0.0.1:5432")]));
    assert_eq!(parse(POSTGRES).unwrap(), expected);
}

const VARIED: &str = r#"
    workers = "16"
    log.level = "debug"
    admin = { address = "localhost:9464" }

    [http.listener.web]
    address = ["*:80", "[::]:80", "unix:$${web}.sock", "127.0.0.1:0", "127.0.0.1:0"]
    backend = "app"
    max_clients = 1_000
    max_head_size = "2 MiB"
    tcp_keepalive = "off"

    [http.backend.app]
    servers = ["${DATABASE_HOST}:1", { address = "/run/app.sock" }]
    reuse = "aggressive"
    max_requests = "${SIZE}"
    idle_timeout = "off"
    queue_timeout = "1m 30s"
    connect_timeout = "1.5s"
"#;

#[test]
fn each_kind_of_value_reaches_its_field() {
    let config = parse(VARIED).unwrap();
    assert_eq!(config.workers.unwrap().get(), 16);
    assert_eq!(config.log.level, stillwell_config::LogLevel::Debug);
    assert_eq!(config.admin.unwrap().addresses, [address("localhost:9464")]);

    let listener = &config.http.listener["web"];
    assert_eq!(listener.listening.addresses[2], Address::Unix("/nowhere/${web}.sock".into()));
    assert_eq!(listener.listening.max_clients, 1000);
    assert_eq!(listener.listening.tcp.keepalive, None);
    assert_eq!(listener.max_head_size, 2 << 20);

    let mut expected = http::Backend::new([address("db.internal:1"), address("/run/app.sock")]);
    expected.reuse = http::Reuse::Aggressive;
    expected.max_requests = Some(7);
    expected.pooling.idle_timeout = None;
    expected.pooling.queue_timeout = Duration::from_secs(90);
    expected.pooling.connect_timeout = Duration::from_millis(1500);
    assert_eq!(config.http.backend["app"], expected);
}

#[test]
fn what_is_printed_loads_as_the_same_model() {
    let config = parse(format!("{VARIED}{POSTGRES}")).unwrap();
    assert_eq!(parse(config.to_toml()).unwrap(), config);
}

#[test]
fn a_password_may_be_inline_in_a_variable_or_in_a_file() {
    for line in
        [r#"password = "hunter2""#, r#"password = "${SECRET}""#, r#"password_file = "beside""#]
    {
        let config = parse_with(&format!("{POSTGRES}{line}"), "hunter2\r\n").unwrap();
        assert_eq!(config.postgres.backend["db"].password, Some(Secret::new("hunter2")));
    }
}

#[test]
fn passwords_in_the_clear_get_a_caution_only_off_loopback() {
    let file = format!("{POSTGRES_LISTENER}auth = 'password'\nusers_file = 'beside'");
    let cautions = |file: &str| parse_with(file, r#""app" "secret""#).unwrap().cautions().concat();
    assert_eq!(cautions(&file), "");
    assert!(cautions(&file.replace("127.0.0.1:6432", "*:6432")).contains("unencrypted"));
}

#[test]
fn every_example_loads() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples");
    let mut files: Vec<_> =
        fs::read_dir(examples).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    assert!(!files.is_empty());
    for file in files {
        parse_at(&file, fs::read(&file).unwrap()).unwrap_or_else(|problems| panic!("{problems}"));
    }
}

#[test]
fn the_manuals_example_loads() {
    let manual = include_str!("../../../../docs/configuration.md");
    let (_, rest) = manual.split_once("```toml").unwrap();
    parse(rest.split_once("```").unwrap().0).unwrap();
}

#[test]
fn a_timeout_for_something_that_never_happens_gets_a_warning() {
    let cautions = |keys: &str| {
        let listener = "[tcp.listener.a]\naddress = '127.0.0.1:1'\nbackend = 'a'";
        let file = format!("{listener}\n{keys}\n[tcp.backend.a]\nservers = ['127.0.0.1:2']");
        parse(file).unwrap().cautions().concat()
    };
    for (timeout, cause) in [
        ("hello_timeout", "rule = [{ when.sni = 'x', deny = true }]"),
        ("proxy_header_timeout", "accept_proxy = ['10.0.0.1']"),
    ] {
        assert!(cautions(&format!("{timeout} = '1s'")).contains(timeout));
        assert_eq!(cautions(&format!("{timeout} = '1s'\n{cause}")), "");
    }
}
