//! The fuzz target for what we read of TLS ourselves, beside what rustls reads of the same bytes.

use rustls::pki_types::CertificateDer;
use rustls::server::{Acceptor, ParsedCertificate};

use super::certificate::{Certificate, end_point};
use super::der::Reader;
use super::revocation::{Revocations, next_update_of};
use super::{Hello, HelloScan, Subject};

const RECORD_HEADER: usize = 5;

/// Reads the input as a ClientHello, as a certificate and as a revocation list.
pub fn client_hello(input: &[u8]) {
    hello(input);
    if let Ok(certificate) = Certificate::parse(input) {
        look_into(&certificate, input);
    }
    Revocations::default().add(Reader(input));
    next_update_of(Reader(input));
}

/// Neither reads nor records make a difference, and a server would see the name that we route by.
fn hello(input: &[u8]) {
    let whole = HelloScan::default().scan(input);
    let mut scan = HelloScan::default();
    assert_eq!((0..=input.len()).find_map(|end| scan.scan(&input[..end])), whole);
    let Some(Hello::Tls(name)) = &whole else { return };
    if let Some(theirs) = name_for_rustls(input) {
        assert_eq!(name.as_deref(), Some(theirs.strip_suffix('.').unwrap_or(&theirs)));
    }
    let length = usize::from(u16::from_be_bytes([input[3], input[4]]));
    let (first, rest) = input[RECORD_HEADER..].split_at(length);
    if input.len() < 4096 {
        let records = first.iter().flat_map(|&byte| [0x16, 3, 1, 0, 1, byte]);
        let dribbled: Vec<_> = records.chain(rest.iter().copied()).collect();
        assert_eq!(HelloScan::default().scan(&dribbled), whole);
    }
}

fn name_for_rustls(mut input: &[u8]) -> Option<String> {
    let mut acceptor = Acceptor::default();
    while acceptor.read_tls(&mut input).ok()? > 0 {
        if let Some(accepted) = acceptor.accept().ok()? {
            return accepted.client_hello().server_name().map(str::to_ascii_lowercase);
        }
    }
    None
}

/// The key that we check signatures with is the one that webpki finds, and a name is safe to log.
fn look_into(certificate: &Certificate<'_>, der: &[u8]) {
    if let Ok(theirs) = ParsedCertificate::try_from(&CertificateDer::from(der)) {
        assert_eq!(&*theirs.subject_public_key_info(), certificate.key_info.whole);
    }
    for subject in [certificate.subject, certificate.issuer].into_iter().filter_map(Subject::parse)
    {
        assert!(subject.distinguished_name.bytes().all(|byte| matches!(byte, b' '..=b'~')));
        assert!(subject.common_name.is_none_or(|name| !name.contains('\0')));
    }
    let names = certificate.host_names();
    let is_listed = names.iter().any(|name| name == "a.example.com" || name == "*.example.com");
    assert!(is_listed || !certificate.is_for("a.example.com", true));
    assert!(!(certificate.is_unrestricted() && certificate.constrains_names()));
    certificate.is_for("127.0.0.1", true);
    certificate.dates();
    end_point(der);
}
