//! `SET`, `SHOW CONFIG` and `RELOAD`.

use std::collections::BTreeMap;
use std::fs;

use super::{Pooler, ini};
use crate::support::postgres_wire::{Wire, query};

/// The value of each setting, and whether it can be changed.
fn config(pooler: &Pooler) -> BTreeMap<String, (String, String)> {
    let rows = pooler.ask(["boss", ""], "pgbouncer", "show config").unwrap();
    let row = |row: &str| {
        let cells: Vec<_> = row.split('|').map(str::to_owned).collect();
        (cells[0].clone(), (cells[1].clone(), cells[3].clone()))
    };
    rows.lines().map(row).collect()
}

#[test]
fn show_config_has_every_setting_of_pgbouncers_with_the_same_value() {
    let file = ini("", "query_timeout = 1.50\npool_mode = Transaction\npkt_buf = 0x2000");
    let (original, own) = (config(&file.original()), config(&file.own()));
    // The first three are each process's own, and the rest have changed since 1.18.
    let excused = "conffile listen_port user client_tls_ciphers server_tls_ciphers server_tls_sslmode server_check_query";
    for (name, expected) in &original {
        let found = own.get(name).unwrap_or_else(|| panic!("{name} is missing"));
        assert!(
            found == expected || excused.split(' ').any(|it| it == name),
            "{name}: {found:?}, not {expected:?}"
        );
    }
}

#[test]
fn set_holds_until_a_reload() {
    ini("shop = SERVER dbname=DB", "pool_mode = transaction\ndefault_pool_size = 1").on_both(
        |pooler| {
            let (mut console, size) = (pooler.client("boss", "pgbouncer"), || {
                config(pooler)["default_pool_size"].0.clone()
            });
            let (_holder, mut waiter) =
                (pooler.holder("app", "shop"), pooler.client("app", "shop"));
            waiter.send(&[&query("select 1")]);
            let (tag, body) =
                console.send(&[&query("SET default_pool_size = 2;")]).receive().unwrap();
            assert_eq!(
                (tag, &*body, &*console.ready()),
                (b'C', &b"SET default_pool_size=2\0"[..], "ZI")
            );
            assert_eq!(waiter.ready(), "T [1] C ZI");
            assert_eq!(console.sql("set stats_users to 'app, other'"), "C ZI");
            assert!(
                pooler
                    .client("other", "pgbouncer")
                    .sql("set min_pool_size = 1")
                    .starts_with("ERROR")
            );
            for mistake in ["set colour = 1", "set default_pool_size = many"] {
                assert_eq!(console.sql(mistake), "ERROR:08P01 ZI");
                assert_eq!(console.error[&'M'], "SET failed");
            }
            assert_eq!(size(), "2");
            assert_eq!(console.sql("reload"), "C ZI");
            assert_eq!(size(), "1");
            assert!(pooler.try_client("other", "pgbouncer").is_none());
        },
    );
}

#[test]
fn set_refuses_a_fixed_setting_and_outlasts_a_changed_users_file() {
    let pooler = ini("shop = SERVER dbname=DB", "").own();
    let (mut console, directory) = (pooler.client("boss", "pgbouncer"), pooler.proxy().directory());
    assert_eq!(console.sql("set listen_port = 1"), "ERROR:08P01 ZI");
    assert!(console.error[&'D'].contains("cannot be changed"), "{:?}", console.error);
    fs::write(directory.join("pgbouncer.ini"), "half written").unwrap();
    assert_eq!(console.sql("set login_notify_message = 'mind the gap'"), "C ZI");
    fs::write(directory.join("users"), "\"postgres\" \"\"").unwrap();
    pooler.proxy().wait_for_log("loaded changed files");
    let mut client = Wire::start(pooler.address, &[("user", "postgres"), ("database", "shop")]);
    let mut messages = std::iter::from_fn(|| client.receive()).take_while(|(tag, _)| *tag != b'Z');
    assert!(
        messages
            .any(|(tag, body)| tag == b'N'
                && String::from_utf8_lossy(&body).contains("mind the gap"))
    );
}

#[test]
fn clients_follow_a_database_that_moves_during_a_pause() {
    let pooler = ini("shop = SERVER dbname=DB", "pool_mode = transaction").own();
    let (mut client, mut console) =
        (pooler.client("app", "shop"), pooler.client("boss", "pgbouncer"));
    let is_local = "select inet_server_addr() is null";
    assert_eq!(client.value(is_local), "f");
    assert_eq!(console.sql("pause shop"), "C ZI");
    client.send(&[&query(is_local)]);
    let (file, socket) = (pooler.proxy().directory().join("pgbouncer.ini"), super::SERVER.socket());
    let host = format!("host={}", socket.parent().unwrap().display());
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("host=127.0.0.1", &host)).unwrap();
    assert_eq!(console.sql("reload; resume shop"), "C C ZI");
    assert_eq!(client.ready(), "T [t] C ZI");
}
