//! When the certificates and revocation lists of a configuration run out.

use std::time::Duration;

use stillwell_config::Config;
use stillwell_config::tls::{PemFile, ServerTls, Termination};

use super::certificate::Certificate;
use super::{files, revocation};

/// One file, as one listener or backend uses it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// `protocol`, then `listener` or `backend`, then `kind` and `file`.
    pub labels: Vec<(&'static str, String)>,
    /// The earliest end in the file, since 1970: a chain lasts only as long as each of its links.
    pub time: Duration,
}

/// Leaves out a file that can't be parsed, and a revocation list that names no next update.
pub fn expiries(config: &Config) -> Vec<Expiry> {
    let Config { postgres, http, tcp, .. } = config;
    let mut all = Vec::new();
    let mut add = |protocol, (role, name): (_, &String), files: Files<'_>| {
        all.extend(files.expiries([("protocol", protocol), (role, name)]));
    };
    for (name, listener) in &postgres.listener {
        if let Some(tls) = listener.tls.as_ref().filter(|_| listener.offers_tls()) {
            let files = Files::of(Some(&tls.certificate), &tls.ca);
            add("postgres", ("listener", name), Files { crl: tls.crl.as_ref(), ..files });
        }
    }
    for (name, backend) in &postgres.backend {
        let tls = &backend.tls;
        add("postgres", ("backend", name), Files::of(tls.certificate.as_ref(), &tls.ca));
    }

    let web = http.listener.iter().map(|(name, it)| ("http", name, &it.entrance));
    let relays = tcp.listener.iter().map(|(name, it)| ("tcp", name, &it.entrance));
    for (protocol, name, entrance) in web.chain(relays) {
        if let Some(tls) = &entrance.tls {
            add(protocol, ("listener", name), Files::towards_clients(tls));
        }
    }
    let web = http.backend.iter().map(|(name, it)| ("http", name, &it.approach, &it.health));
    let relays = tcp.backend.iter().map(|(name, it)| ("tcp", name, &it.approach, &it.health));
    for (protocol, name, approach, health) in web.chain(relays) {
        let of_checks = health.check.as_ref().and_then(|check| check.tls.as_ref());
        for tls in approach.tls.iter().chain(of_checks) {
            add(protocol, ("backend", name), Files::towards_servers(tls));
        }
    }
    all
}

/// Those of one `tls` table.
struct Files<'a> {
    certificates: Vec<&'a PemFile>,
    ca: Option<&'a PemFile>,
    crl: Option<&'a PemFile>,
}

impl<'a> Files<'a> {
    fn towards_clients(tls: &'a Termination) -> Self {
        let certificates = tls.identities().map(|(certificate, _)| certificate).collect();
        Self { certificates, ca: tls.ca.as_ref(), crl: tls.crl.as_ref() }
    }

    fn towards_servers(tls: &'a ServerTls) -> Self {
        Self::of(tls.certificate.as_ref(), &tls.ca)
    }

    fn of(certificate: Option<&'a PemFile>, ca: &'a Option<PemFile>) -> Self {
        Self { certificates: certificate.into_iter().collect(), ca: ca.as_ref(), crl: None }
    }

    fn expiries(&self, owner: [(&'static str, &str); 2]) -> Vec<Expiry> {
        let own = self.certificates.iter().map(|file| ("certificate", *file, earliest_end(file)));
        let ca = self.ca.map(|file| ("ca", file, earliest_end(file)));
        let crl = self.crl.map(|file| ("crl", file, revocation::next_update(file)));
        let expiry = |(kind, file, time): (&str, &PemFile, Option<Duration>)| {
            let path = file.path.to_string_lossy();
            let labels = owner.into_iter().chain([("kind", kind), ("file", &path)]);
            let labels = labels.map(|(name, value)| (name, value.to_owned())).collect();
            Some(Expiry { labels, time: time? })
        };
        own.chain(ca).chain(crl).filter_map(expiry).collect()
    }
}

fn earliest_end(file: &PemFile) -> Option<Duration> {
    let chain = files::certificates(file).ok()?;
    let ends = chain.iter().filter_map(|der| Some(Certificate::parse(der).ok()?.dates()?.1));
    ends.min().map(|end| Duration::from_secs(end.as_secs()))
}
