use crate::support::certificates::{AUTHORITY, Identity, LOCALHOST, openssl};
use crate::support::{Proxy, finish, free_port, program};

const GAUGE: &str = "stillwell_certificate_expiry_timestamp_seconds";
/// When [`Identity::expired`] ends.
const YEAR_2021: u64 = 1_609_459_200;

/// A date in a file, as OpenSSL reads it.
fn date(kind: &str, field: &str, file: &str) -> u64 {
    let line = finish(openssl().args([kind, "-noout", field, "-in", file])).success();
    let date = line.split_once('=').unwrap().1;
    finish(program("date", "coreutils").args(["+%s", "-d", date])).success().parse().unwrap()
}

fn end(identity: &Identity) -> u64 {
    date("x509", "-enddate", &identity.certificate)
}

fn web(tls: &str) -> String {
    format!(
        "[http.backend.app]\nservers = ['127.0.0.1:{}']\n\
         [http.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'\n{tls}",
        free_port()
    )
}

#[test]
fn every_file_of_listeners_and_backends_is_reported_with_the_date_that_openssl_reads() {
    let (client, list) = (AUTHORITY.issue_to_client("proxy"), AUTHORITY.revoke(&[]));
    let (own, shown, trust) = (LOCALHOST.keys(), client.keys(), AUTHORITY.as_ca());
    let proxy = Proxy::start(&web(&format!(
        "[http.listener.web.tls]\n{own}{trust}crl_file = '{list}'\n\
         [http.backend.app.tls]\n{shown}{trust}\
         [postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\n\
         [postgres.listener.main.tls]\n{own}\
         [postgres.backend.db]\nservers = ['127.0.0.1:{}']\n\
         [postgres.backend.db.tls]\nmode = 'verify-full'\n{shown}{trust}",
        free_port()
    )));
    let expected = [
        (("listener", "web"), "certificate", &LOCALHOST.certificate, end(&LOCALHOST)),
        (("listener", "web"), "ca", &AUTHORITY.certificate, end(&AUTHORITY)),
        (("listener", "web"), "crl", &list, date("crl", "-nextupdate", &list)),
        (("backend", "app"), "certificate", &client.certificate, end(&client)),
        (("backend", "app"), "ca", &AUTHORITY.certificate, end(&AUTHORITY)),
        (("listener", "main"), "certificate", &LOCALHOST.certificate, end(&LOCALHOST)),
        (("backend", "db"), "certificate", &client.certificate, end(&client)),
        (("backend", "db"), "ca", &AUTHORITY.certificate, end(&AUTHORITY)),
    ];
    let metrics = proxy.metrics();
    for (owner, kind, file, time) in expected {
        let labels = [owner, ("kind", kind), ("file", file)];
        assert_eq!(metrics.sum(GAUGE, &labels), time, "{labels:?}");
    }
    assert_eq!(metrics.text.lines().filter(|line| line.starts_with(GAUGE)).count(), expected.len());
}

#[test]
fn a_chain_ends_with_its_first_link_and_the_gauge_follows_reloads() {
    let chain = LOCALHOST.bundle(&[&Identity::self_signed("old").expired()]);
    let proxy =
        Proxy::start(&web(&format!("[http.listener.web.tls]\ncertificate_file = '{chain}'")));
    assert_eq!(proxy.metric(GAUGE, &[]), YEAR_2021);

    proxy.reload(&web(&format!("[http.listener.web.tls]\n{}", LOCALHOST.keys())));
    assert_eq!(proxy.metric(GAUGE, &[]), end(&LOCALHOST));

    proxy.reload(&web(""));
    assert!(!proxy.metrics().text.contains(GAUGE));
}
