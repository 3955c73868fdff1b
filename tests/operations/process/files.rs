//! Certificates and secrets that change under a running process.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::{ANY_PORT, Origin, postgres_config, reloads};
use crate::support::certificates::{AUTHORITY, Identity};
use crate::support::{Postgres, Proxy, curl, finish, psql, stillwell, wait_until};

fn identity(name: &str) -> Identity {
    AUTHORITY.issue(name, "subjectAltName=IP:127.0.0.1")
}

/// As the kubelet does: the files are links through `..data`, which is replaced in one step.
fn mount(directory: &Path, version: &str, certificate: &Identity, key: &Identity) {
    fs::create_dir(directory.join(version)).unwrap();
    for (name, source) in [("tls.crt", &certificate.certificate), ("tls.key", &key.key)] {
        fs::copy(source, directory.join(version).join(name)).unwrap();
        let _ = symlink(format!("..data/{name}"), directory.join(name));
    }
    symlink(version, directory.join("..next")).unwrap();
    fs::rename(directory.join("..next"), directory.join("..data")).unwrap();
}

/// Whose certificate is shown, and the answer.
fn visit(proxy: &Proxy) -> (String, String) {
    let url = format!("https://{}/", proxy.address("web"));
    let visit = finish(curl().args(["--verbose", "--cacert", &AUTHORITY.certificate, &url]));
    let subject = visit.stderr.lines().find_map(|line| line.split_once("subject: CN="));
    (subject.unwrap().1.to_owned(), visit.success())
}

#[test]
fn a_swapped_certificate_loads_by_itself_and_a_mismatched_pair_keeps_the_old() {
    let tls = "[http.listener.web.tls]\ncertificate_file = 'tls.crt'\nkey_file = 'tls.key'";
    let config = |origin| Origin::start(origin).config(ANY_PORT) + tls;
    let [first, second, third] = ["first", "second", "third"].map(identity);
    let builder = Proxy::builder(&config("running"));
    mount(builder.directory(), "1", &first, &first);
    let proxy = builder.start();
    proxy.rewrite(&config("a draft"));

    mount(proxy.directory(), "2", &second, &second);
    proxy.wait_for_log("loaded changed files");
    assert_eq!(visit(&proxy), ("second".into(), "running".into()));

    mount(proxy.directory(), "3", &third, &second);
    let line = proxy.wait_for_log("cannot load changed files");
    assert!(line.contains("tls.key"), "{line}");
    assert_eq!(visit(&proxy).0, "second");
    assert_eq!(reloads(&proxy), ([1, 1], 0));

    fs::copy(&third.key, proxy.directory().join("tls.key")).unwrap();
    wait_until("the third certificate", || reloads(&proxy) == ([2, 1], 1));
    assert_eq!(visit(&proxy).0, "third");
}

#[test]
fn a_changed_users_file_loads_by_itself_with_or_without_a_configuration_file() {
    let server = Postgres::start();
    let config = postgres_config(server.address())
        .replace("auth = 'trust'", "auth = 'scram-sha-256'\nusers_file = 'users'");
    let by_file = Proxy::builder(&config).file("users", r#""postgres" "old""#).start();
    let users = by_file.directory().join("users");
    let mut command = stillwell();
    command.args(["postgres", &server.address().to_string(), "--listen", "0"]);
    let by_flags =
        Proxy::spawn(command.args(["--auth", "scram-sha-256", "--users-file"]).arg(&users));

    fs::write(users, r#""postgres" "new""#).unwrap();
    for proxy in [&by_file, &by_flags] {
        proxy.wait_for_log("loaded changed files");
        let is_admitted = |password| {
            let mut psql = psql(proxy.address("main"), "postgres", "postgres");
            finish(psql.env("PGPASSWORD", password).args(["-c", "select"])).status.success()
        };
        assert_eq!(["old", "new"].map(is_admitted), [false, true]);
    }
}
