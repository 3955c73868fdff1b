//! Certificates that their authorities have withdrawn.
//!
//! webpki reads only lists of version 2, while `openssl ca` makes version 1 unless it numbers them,
//! and it never sees a certificate of version 1. A list comes from the operator, as the roots do, so
//! it is believed without its signature.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rustls::CertificateError;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateRevocationListDer, UnixTime};
use stillwell_config::tls::PemFile;

use super::SetupError;
use super::certificate::{Certificate, time};
use super::der::{GENERALIZED_TIME, INTEGER, Reader, SEQUENCE, UTC_TIME};

/// Serial numbers, by the name of their issuer.
#[derive(Debug, Default)]
pub(super) struct Revocations(HashMap<Vec<u8>, HashSet<Vec<u8>>>);

impl Revocations {
    pub(super) fn new(file: &PemFile) -> Result<Self, SetupError> {
        let mut all = Self::default();
        let is_sound = CertificateRevocationListDer::pem_slice_iter(file.text.expose().as_bytes())
            .all(|der| der.ok().and_then(|der| all.add(Reader(&der))).is_some());
        (is_sound && !all.0.is_empty())
            .then_some(all)
            .ok_or_else(|| SetupError::Revocations(file.path.clone()))
    }

    pub(super) fn add(&mut self, mut list: Reader<'_>) -> Option<()> {
        let mut fields = list.enter(SEQUENCE)?.enter(SEQUENCE)?;
        let (_version, _algorithm) = (fields.element(INTEGER), fields.element(SEQUENCE)?);
        let serials = self.0.entry(fields.content(SEQUENCE)?.to_vec()).or_default();
        while fields.element(UTC_TIME).or_else(|| fields.element(GENERALIZED_TIME)).is_some() {}
        let mut entries = fields.enter(SEQUENCE).unwrap_or(Reader(&[]));
        while !entries.is_empty() {
            serials.insert(entries.enter(SEQUENCE)?.content(INTEGER)?.to_vec());
        }
        let _extensions = fields.element(0xa0);
        fields.is_empty().then_some(())
    }

    /// As in OpenSSL, a client's own certificate fails if its issuer has no list.
    pub(super) fn check(&self, own: &Certificate<'_>) -> Result<(), CertificateError> {
        if !self.0.contains_key(own.issuer) {
            return Err(CertificateError::UnknownRevocationStatus);
        }
        if self.has(own) { Err(CertificateError::Revoked) } else { Ok(()) }
    }

    pub(super) fn has(&self, certificate: &Certificate<'_>) -> bool {
        self.0.get(certificate.issuer).is_some_and(|serials| serials.contains(certificate.serial))
    }
}

/// The earliest time, since 1970, by which the issuer of a list in `file` has promised another.
pub(super) fn next_update(file: &PemFile) -> Option<Duration> {
    let lists = CertificateRevocationListDer::pem_slice_iter(file.text.expose().as_bytes());
    let earliest = lists.flatten().filter_map(|der| next_update_of(Reader(&der))).min();
    earliest.map(|time| Duration::from_secs(time.as_secs()))
}

pub(super) fn next_update_of(mut list: Reader<'_>) -> Option<UnixTime> {
    let mut fields = list.enter(SEQUENCE)?.enter(SEQUENCE)?;
    let (_version, _algorithm) = (fields.element(INTEGER), fields.element(SEQUENCE)?);
    let (_issuer, _this_update) = (fields.element(SEQUENCE)?, fields.any()?);
    fields.any().and_then(time)
}
