use super::*;
use crate::support::certificates::Identity;
use crate::support::postgres_wire::{message, startup};
use crate::support::{finish, psql};

/// Every password is `secret`. `pg_enc` has encrypted it with [`KEY`].
const PASSWORDS: &str = "ann:AESlu+QozurXirbqUwZLXLk8A==\ntrusted:TEXTsecret\nold:md57cb133e596658708079ed4cfaaf64462\n";

fn lone(lines: &str) -> String {
    format!("{}{lines}", nodes(&*SERVERS, &[1]))
}

/// For each user, the passwords with which it gets in.
fn admitted(running: &Running, users: &[&str]) -> String {
    let gets_in = |user, password| {
        let mut psql = psql(running.address, user, "postgres");
        finish(psql.env("PGPASSWORD", password).args(["-c", "select 1"])).status.success()
    };
    let verdicts =
        users.iter().map(|user| match (gets_in(user, "wrong"), gets_in(user, "secret")) {
            (true, _) => "any",
            (false, true) => "right",
            (false, false) => "none",
        });
    verdicts.collect::<Vec<_>>().join(" ")
}

#[test]
fn without_rules_a_client_is_challenged_if_the_server_challenges() {
    let setup = Setup::new(lone("allow_clear_text_frontend_auth = on"));
    for running in setup.with(&[("pool_passwd", PASSWORDS)]).both() {
        let verdicts = admitted(&running, &["trusted", "ann", "old", "unlisted"]);
        assert_eq!(verdicts, "any right right right", "{}", running.name());
        let kinds = ["ann", "old", "clear"].map(|it| running.start(&[("user", it)]).until('R'));
        assert_eq!(kinds, ["R10", "R5", "R3"], "{}", running.name());
    }
}

#[test]
fn each_method_of_the_rules_admits_the_same_clients() {
    for (rules, expected) in [
        (
            "host all ann elsewhere.invalid reject\nhost all ann localhost trust\nhost all trusted all md5\nhost all old all md5\n\
          host all unlisted all scram-sha-256\nhost all app all reject\n",
            "any right right none none",
        ),
        (
            "host all ann all scram-sha-256\nhost all all 127.0.0.1 255.0.0.0 password\n",
            "right right right right any",
        ),
    ] {
        let files = [("pool_passwd", PASSWORDS), ("pool_hba.conf", rules)];
        for running in Setup::new(lone("enable_pool_hba = on")).with(&files).both() {
            let verdicts = admitted(&running, &["ann", "trusted", "old", "unlisted", "app"]);
            assert_eq!(verdicts, expected, "{}", running.name());
        }
    }
}

#[test]
fn a_trusted_client_without_an_entry_does_not_get_in_on_the_password_of_another() {
    let rules = [("pool_hba.conf", "local all all password\nhost all all all trust\n")];
    let running = Setup::new(lone("enable_pool_hba = on")).with(&rules).stillwell();
    let mut psql = psql(running.address, "unlisted", "postgres");
    psql.env("PGPASSWORD", "secret").arg("-h").arg(running.home.path());
    assert_eq!(finish(psql.args(["-c", "select 1"])).success(), "1");
    assert_eq!(admitted(&running, &["unlisted", "app"]), "right any");
}

#[test]
fn the_monitor_logs_in_with_an_encrypted_or_a_listed_password() {
    for login in [
        "sr_check_user = 'watcher'\nsr_check_password = 'AESlu+QozurXirbqUwZLXLk8A=='",
        "sr_check_user = 'old'",
    ] {
        let setup = Setup::new(format!("{}{login}", nodes(&*SERVERS, &[1, 1])));
        setup.with(&[("pool_passwd", PASSWORDS)]).stillwell().wait_for_standbys(1);
    }
}

#[test]
fn clients_may_use_tls_once_it_is_on() {
    let own = Identity::self_signed("localhost");
    let [certificate, key] = [&own.certificate, &own.key].map(|it| fs::read_to_string(it).unwrap());
    let files = [("own.crt", &*certificate), ("own.key", &*key)];
    let lines = lone("ssl = on\nssl_cert = 'own.crt'\nssl_key = 'own.key'");
    for running in Setup::new(lines).with(&files).both() {
        let mut psql = psql(running.address, "app", "postgres");
        assert_eq!(
            finish(psql.env("PGSSLMODE", "require").args(["-c", "select 1"])).success(),
            "1"
        );
        running.connect(&[]);
    }
}

#[test]
fn a_revoked_certificate_is_refused() {
    let (own, authority) = (Identity::self_signed("localhost"), Identity::self_signed("authority"));
    let [good, revoked] = [(); 2].map(|()| authority.issue_to_client("app"));
    let [certificate, key, roots, list] =
        [&own.certificate, &own.key, &authority.certificate, &authority.revoke(&[&revoked])]
            .map(|it| fs::read_to_string(it).unwrap());
    let files = [("own.crt", &*certificate), ("own.key", &*key), ("ca", &*roots), ("crl", &*list)];
    let lines = "ssl = on\nssl_cert = 'own.crt'\nssl_key = 'own.key'\nssl_ca_cert = 'ca'
                 ssl_crl_file = 'crl'";
    for running in Setup::new(lone(lines)).with(&files).both() {
        let verdicts = [&good, &revoked].map(|client| {
            let mut psql = psql(running.address, "app", "postgres");
            psql.env("PGSSLCERT", &client.certificate).env("PGSSLKEY", &client.key);
            finish(psql.env("PGSSLMODE", "require").args(["-c", "select 1"])).status.success()
        });
        assert_eq!(verdicts, [true, false], "{}", running.name());
    }
}

#[test]
fn a_distant_client_without_tls_sends_its_password_only_if_the_server_or_the_listener_says_so() {
    const REFUSED: &str = "FATAL:28000 closed";
    for (keys, expected) in [
        ("", ["R0", REFUSED, REFUSED, REFUSED, REFUSED]),
        ("mirror_challenges = true", ["R0", "R10", "R5", "R3", REFUSED]),
        ("unencrypted_logins = 'cleartext'", ["R0", "R3", "R3", "R3", "R3"]),
    ] {
        let config = format!(
            "[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'passthrough'
             {keys}\nusers_format = 'pool_passwd'\nusers_file = 'users'
             users_key_file = 'key'\naccept_proxy = true\ntrusted_proxies = ['127.0.0.1']
             [postgres.backend.db]\nservers = '{}'",
            SERVERS[0].address()
        );
        let proxy = Proxy::builder(&config).file("users", PASSWORDS).file("key", KEY).start();
        let start = |user| {
            let mut wire = Wire::open(proxy.address("main"));
            wire.send(&[b"PROXY TCP4 203.0.113.7 192.0.2.1 1111 5432\r\n"]);
            wire.send(&[&startup(3 << 16, &[("user", user), ("database", "postgres")])]);
            wire
        };
        let users = ["trusted", "ann", "old", "clear", "unlisted"];
        assert_eq!(users.map(|it| start(it).until('R')), expected);
        if expected[2] == "R5" {
            let checks = || proxy.metric("stillwell_postgres_verifications_total", &[]);
            assert_eq!(answer_md5(start("old"), true), "R0 ZI");
            assert_eq!(answer_md5(start("old"), false), "FATAL:28P01 closed");
            let before = checks();
            assert_eq!(answer_md5(start("old"), true), "R0 ZI");
            assert_eq!(checks(), before, "the server's kind of challenge is remembered");
        }
    }
}

fn answer_md5(mut wire: Wire, is_right: bool) -> String {
    let salt = wire.receive().unwrap().1.split_off(4);
    let salt: String = salt.iter().map(|byte| format!("{byte:02x}")).collect();
    let hash = format!("md5('secret{}')::bytea", if is_right { "old" } else { "" });
    let answer = SERVERS[0].sql(&format!("select md5({hash} || decode('{salt}', 'hex'))"));
    wire.send(&[&message(b'p', format!("md5{answer}\0"))]).ready()
}
