//! The keys of the `tls` tables.

use std::path::PathBuf;

use super::catalogue::schema::{self, Schema};
use super::certificate_forms::{Certificates, List};
use super::forms::{Choice, Form, Name, OneOrMore, OrUnset, Words, quote};
use super::health_keys::Port;
use super::keys::{Table, Visitor};
use super::node::{Context, Failure, Node};
use super::units::{Flag, Time};
use crate::Secret;
use crate::tls::{
    self, Algorithms, BackendTls, ListenerTls, PemFile, ServerTls, Termination, TlsMode,
};

pub(super) const SERVER_NAME: OrUnset<Words> = OrUnset(Words(tls::name_fault));

const PROTOCOLS: OneOrMore<Words> = OneOrMore(Words(|name| {
    let is_valid = (1..=255).contains(&name.len()) && !name.contains(',');
    (!is_valid).then_some("must name a protocol, or be a list such as [\"h2\", \"http/1.1\"]")
}));

impl Table for ListenerTls {
    fn blank() -> Self {
        let (mode, (min_version, algorithms)) = (TlsMode::default(), Default::default());
        let (certificate, key) = (no_file(), no_file());
        Self { mode, certificate, key, ca: None, crl: None, min_version, algorithms }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("mode", &mut self.mode, Choice::new());
        keys.required("certificate_file", &mut self.certificate, Pem);
        keys.required("key_file", &mut self.key, Pem);
        keys.key("ca_file", &mut self.ca, OrUnset(Pem));
        keys.key("crl_file", &mut self.crl, OrUnset(Pem));
        keys.key("min_version", &mut self.min_version, Choice::new());
        algorithms(&mut self.algorithms, keys);
    }
}

impl Table for BackendTls {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("mode", &mut self.mode, Choice::new());
        keys.key("ca_file", &mut self.ca, OrUnset(Pem));
        keys.key("certificate_file", &mut self.certificate, OrUnset(Pem));
        keys.key("key_file", &mut self.key, OrUnset(Pem));
        keys.key("server_name", &mut self.server_name, OrUnset(Name));
        keys.key("negotiation", &mut self.negotiation, Choice::new());
        keys.key("channel_binding", &mut self.channel_binding, Choice::new());
        keys.key("min_version", &mut self.min_version, Choice::new());
        algorithms(&mut self.algorithms, keys);
    }
}

impl Table for Termination {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("certificate_file", &mut self.certificate, OrUnset(Pem));
        keys.key("key_file", &mut self.key, OrUnset(Pem));
        keys.key("certificates", &mut self.certificates, Certificates);
        keys.key("certificate_lists", &mut self.certificate_lists, OneOrMore(List));
        keys.key("strict_sni", &mut self.strict_sni, Flag);
        keys.key("ca_file", &mut self.ca, OrUnset(Pem));
        keys.key("client_certificate", &mut self.client_certificate, OrUnset(Choice::new()));
        keys.key("crl_file", &mut self.crl, OrUnset(Pem));
        keys.key("min_version", &mut self.min_version, Choice::new());
        algorithms(&mut self.algorithms, keys);
        keys.key("resumption", &mut self.resumption, Flag);
        keys.key("tickets", &mut self.tickets, Flag);
        keys.key("handshake_timeout", &mut self.handshake_timeout, Time::POSITIVE);
    }
}

impl Table for ServerTls {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("mode", &mut self.mode, Choice::new());
        keys.key("ca_file", &mut self.ca, OrUnset(Pem));
        keys.key("server_name", &mut self.server_name, SERVER_NAME);
        keys.key("certificate_file", &mut self.certificate, OrUnset(Pem));
        keys.key("key_file", &mut self.key, OrUnset(Pem));
        keys.key("min_version", &mut self.min_version, Choice::new());
        algorithms(&mut self.algorithms, keys);
        keys.key("resumption", &mut self.resumption, Flag);
    }
}

fn algorithms(algorithms: &mut Algorithms, keys: &mut impl Visitor) {
    keys.key("max_version", &mut algorithms.max_version, OrUnset(Choice::new()));
    keys.key("ciphers", &mut algorithms.ciphers, OneOrMore(Choice::new()));
    keys.key("curves", &mut algorithms.curves, OneOrMore(Choice::new()));
}

/// The `tls` table of an HTTP listener, which may have plain ports too.
pub(super) struct UnderHttp(pub(super) Termination);

impl Table for UnderHttp {
    fn blank() -> Self {
        Self(Termination::blank())
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("ports", &mut self.0.ports, OneOrMore(Port));
        self.0.visit(keys);
    }
}

/// A `tls` table of the `[tcp]` section, which must be told the protocols that it carries.
pub(super) struct UnderTcp<T>(pub(super) T);

impl Table for UnderTcp<Termination> {
    fn blank() -> Self {
        Self(Termination::blank())
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        self.0.visit(keys);
        keys.key("alpn", &mut self.0.alpn, PROTOCOLS);
    }
}

impl Table for UnderTcp<ServerTls> {
    fn blank() -> Self {
        Self(ServerTls::blank())
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        self.0.visit(keys);
        keys.key("alpn", &mut self.0.alpn, PROTOCOLS);
    }
}

pub(super) fn no_file() -> PemFile {
    PemFile { path: PathBuf::new(), text: Secret::new("") }
}

/// The path of a PEM file, which is read at once.
pub(super) struct Pem;

impl Form for Pem {
    type Value = PemFile;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<PemFile, Failure> {
        // The error for a missing file repeats its name, which must not be a key.
        if node.string("", context).is_ok_and(|text| text.contains("-----BEGIN")) {
            return Err(node.problem("must be the path of a file, not its content").into());
        }
        let (path, text) = node.file(context)?;
        Ok(PemFile { path, text: Secret::new(text.content) })
    }

    fn write(&self, value: &PemFile) -> Option<String> {
        Some(quote(value.path.display()))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}
