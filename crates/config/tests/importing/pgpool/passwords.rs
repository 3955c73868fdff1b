use super::*;

/// What `pg_enc` makes of `secret`, and of `correct horse battery`, with the key `sesame`.
const SHORT: &str = "AESlu+QozurXirbqUwZLXLk8A==";
const LONG: &str = "AESM28R9Hn+PwT9tm+dqKvB9vbI8RpqWLEtKuhqfzErxMQ=";
const HASH: &str = "md5900150983cd24fb0d6963f7d28e17f72";

fn with_key(sample: Sample, key: &str) -> Sample {
    let home = sample.path("");
    sample.file(".pgpoolkey", key).variable("HOME", home.to_str().unwrap())
}

fn problems(sample: &Sample) -> String {
    sample.try_load().unwrap_err().to_string()
}

#[test]
fn every_kind_of_entry_is_read() {
    let entries = format!(
        "\u{FEFF}# users\r\nann:{SHORT} \r\nann:TEXTlater\r\n\r\nbob:{LONG}\r\ncy:{HASH}\t\r\n\
         d\\:e:TEXTa\\:b\r\nflo:bare\r\ngus:SCRAM-SHA-256$1:a$b:c"
    );
    let sample = with_key(with_nodes("").file("pool_passwd", entries), "sesame\r\n");
    let users = listener(&sample).users.unwrap().entries;
    let users: Vec<_> = users.iter().map(|(user, it)| format!("{user}={}", it.expose())).collect();
    let expected = format!(
        "ann=secret,bob=correct horse battery,cy={HASH},d:e=a:b,flo=bare,gus=SCRAM-SHA-256$1:a$b:c"
    );
    assert_eq!(users.join(","), expected);
}

#[test]
fn the_monitors_password_is_given_in_any_form_or_else_listed() {
    for (given, meant) in [(SHORT, "secret"), ("TEXTAES", "AES"), (HASH, HASH), ("", "listed")] {
        let lines = format!("sr_check_user = 'ann'\nsr_check_password = '{given}'");
        let sample = with_nodes(&lines).file("pool_passwd", "ann:TEXTlisted").file("key", "sesame");
        let key = sample.path("key");
        let sample = sample.variable("PGPOOLKEYFILE", key.to_str().unwrap());
        let config = sample.load();
        let monitor = config.postgres.backend["pgpool"].cluster.monitor.as_ref().unwrap();
        assert_eq!(monitor.secret().unwrap().expose(), meant);
        assert!(!config.to_toml().contains(&format!("{meant:?}")));
    }
}

#[test]
fn a_wrong_key_or_a_doubtful_entry_is_named_without_its_text() {
    let entries = format!("ann:{SHORT}\nbob:{LONG}\ncy:hunter2 \nhunter2\ndee:hunter2:x");
    let sample = with_key(with_nodes("").file("pool_passwd", entries), "other");
    sample.expect_problems(&[(1, "this key"), (3, "a blank"), (4, "no colon"), (5, "`\\:`")]);
    assert!(!problems(&sample).contains("hunter2"));
    assert!(problems(&sample.variable("PGPOOLKEYFILE", "/absent")).contains("\"/absent\" cannot"));
}

#[test]
fn rules_that_need_passwords_load_without_any() {
    for lines in ["enable_pool_hba = on", "enable_pool_hba = on\npool_passwd = ''"] {
        let sample = with_nodes(lines).file("pool_hba.conf", "host all all all md5");
        assert!(listener(&sample).users.unwrap().entries.is_empty());
    }
}
