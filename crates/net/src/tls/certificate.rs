//! The fields of an X.509 certificate, of any version.
//!
//! webpki reads only version 3, and shows neither the subject nor the signature's algorithm.
//! `openssl x509 -req` long made version 1 by default, so many databases still have one.

use std::net::IpAddr;
use std::time::Duration;

use aws_lc_rs::digest;
use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};

use super::der::{
    BOOLEAN, Element, GENERALIZED_TIME, INTEGER, OBJECT_ID, OCTET_STRING, Reader, SEQUENCE,
    UTC_TIME,
};
use super::{PROVIDER, Subject};

const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;
const PSS_HASH: u8 = 0xa0;
const DNS_NAME: u8 = 0x82;
const IP_ADDRESS: u8 = 0x87;

const KEY_ID: &[u8] = &[0x55, 0x1d, 14];
const ALTERNATIVE_NAMES: &[u8] = &[0x55, 0x1d, 17];
const BASIC_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 19];
const NAME_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 30];
const ISSUER_KEY_ID: &[u8] = &[0x55, 0x1d, 35];
const PKCS1: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1];
const ECDSA: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4];
const NIST_HASH: &[u8] = &[0x60, 0x86, 0x48, 1, 0x65, 3, 4, 2];

pub(super) struct Certificate<'a> {
    signed: &'a [u8],
    signature_algorithm: &'a [u8],
    signature: &'a [u8],
    pub(super) is_version_1: bool,
    pub(super) serial: &'a [u8],
    pub(super) issuer: &'a [u8],
    validity: Reader<'a>,
    pub(super) subject: &'a [u8],
    pub(super) key_info: Element<'a>,
    extensions: Reader<'a>,
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Result<Self, CertificateError> {
        Self::read(Reader(der)).ok_or(CertificateError::BadEncoding)
    }

    fn read(mut der: Reader<'a>) -> Option<Self> {
        let mut outer = der.enter(SEQUENCE)?;
        let signed = outer.element(SEQUENCE)?;
        let mut fields = Reader(signed.content);
        let is_version_1 = fields.element(VERSION).is_none();
        let serial = fields.content(INTEGER)?;
        let signature_algorithm = fields.content(SEQUENCE)?;
        let (issuer, validity) = (fields.content(SEQUENCE)?, fields.enter(SEQUENCE)?);
        let (subject, key_info) = (fields.content(SEQUENCE)?, fields.element(SEQUENCE)?);
        let mut extensions = Reader(&[]);
        while !is_version_1 && let Some(field) = fields.any() {
            if field.tag == EXTENSIONS {
                extensions = Reader(field.content).enter(SEQUENCE)?;
            }
        }
        let is_consistent = outer.content(SEQUENCE)? == signature_algorithm;
        let signature = outer.bits()?;
        (is_consistent && fields.is_empty() && outer.is_empty() && der.is_empty()).then_some(Self {
            signed: signed.whole,
            signature_algorithm,
            signature,
            is_version_1,
            serial,
            issuer,
            validity,
            subject,
            key_info,
            extensions,
        })
    }

    pub(super) fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        match self.dates().ok_or(CertificateError::BadEncoding)? {
            (first, _) if now < first => Err(CertificateError::NotValidYet),
            (_, last) if now > last => Err(CertificateError::Expired),
            _ => Ok(()),
        }
    }

    /// The first and the last moment at which it is valid.
    pub(super) fn dates(&self) -> Option<(UnixTime, UnixTime)> {
        let mut validity = self.validity;
        let mut next = || validity.any().and_then(time);
        Some((next()?, next()?))
    }

    /// `key_info` is the content of the issuer's SubjectPublicKeyInfo.
    pub(super) fn is_signed_by(&self, key_info: &[u8]) -> bool {
        PROVIDER.signature_verification_algorithms.all.iter().any(|algorithm| {
            *algorithm.signature_alg_id() == *self.signature_algorithm
                && verifies(*algorithm, key_info, self.signed, self.signature)
        })
    }

    /// Whether it has no extension that could limit what it is used for.
    pub(super) fn is_unrestricted(&self) -> bool {
        let mut extensions = self.extensions;
        while !extensions.is_empty() {
            let kind = extensions.enter(SEQUENCE).and_then(|mut it| it.content(OBJECT_ID));
            if !matches!(kind, Some(KEY_ID | ISSUER_KEY_ID | ALTERNATIVE_NAMES | BASIC_CONSTRAINTS))
            {
                return false;
            }
        }
        true
    }

    pub(super) fn constrains_names(&self) -> bool {
        self.extension(NAME_CONSTRAINTS).is_some()
    }

    /// By libpq's rules: the common name counts only if no alternative name is of the host's kind.
    pub(super) fn is_for(&self, host: &str, common_name_may_count: bool) -> bool {
        let address = host.parse().ok().map(|address| match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        });
        let matches = |pattern: &[u8]| match address {
            Some(_) => pattern.eq_ignore_ascii_case(host.as_bytes()),
            None => matches_host(pattern, host),
        };
        let own_kind = if address.is_some() { IP_ADDRESS } else { DNS_NAME };
        let (mut names, mut falls_back) = (self.alternative_names(), common_name_may_count);
        while let Some(Element { tag, content, .. }) = names.any() {
            match tag {
                DNS_NAME if matches(content) => return true,
                IP_ADDRESS if address.as_deref() == Some(content) => return true,
                _ => falls_back &= tag != own_kind,
            }
        }
        let common_name = Subject::parse(self.subject).and_then(|subject| subject.common_name);
        falls_back && names.is_empty() && common_name.is_some_and(|name| matches(name.as_bytes()))
    }

    /// Its alternative DNS names, or else its common name, in lower case.
    pub(super) fn host_names(&self) -> Vec<String> {
        let mut all = self.alternative_names();
        let mut names: Vec<_> = std::iter::from_fn(|| all.any())
            .filter(|name| name.tag == DNS_NAME)
            .map(|name| String::from_utf8_lossy(name.content).into_owned())
            .collect();
        if names.is_empty() {
            names.extend(Subject::parse(self.subject).and_then(|subject| subject.common_name));
        }
        names.iter().map(|name| name.to_ascii_lowercase()).collect()
    }

    fn alternative_names(&self) -> Reader<'a> {
        let names = self.extension(ALTERNATIVE_NAMES).and_then(|mut value| value.enter(SEQUENCE));
        names.unwrap_or(Reader(&[]))
    }

    fn extension(&self, wanted: &[u8]) -> Option<Reader<'a>> {
        let mut extensions = self.extensions;
        loop {
            let mut extension = extensions.enter(SEQUENCE)?;
            if extension.content(OBJECT_ID)? == wanted {
                extension.element(BOOLEAN);
                return extension.enter(OCTET_STRING);
            }
        }
    }

    /// The hash that the signature uses, but no weaker than SHA-224. Ed25519 has none.
    fn binding_hash(&self) -> Option<&'static digest::Algorithm> {
        let mut algorithm = Reader(self.signature_algorithm);
        let id = algorithm.content(OBJECT_ID)?;
        match (id.strip_prefix(PKCS1), id.strip_prefix(ECDSA)) {
            (Some([4 | 5 | 11]), _) | (_, Some([1] | [3, 2])) => Some(&digest::SHA256),
            (Some([12]), _) | (_, Some([3, 3])) => Some(&digest::SHA384),
            (Some([13]), _) | (_, Some([3, 4])) => Some(&digest::SHA512),
            (Some([14]), _) | (_, Some([3, 1])) => Some(&digest::SHA224),
            (Some([10]), _) => {
                let mut hash = algorithm.enter(SEQUENCE)?.enter(PSS_HASH)?.enter(SEQUENCE)?;
                match hash.content(OBJECT_ID)?.strip_prefix(NIST_HASH)? {
                    [1] => Some(&digest::SHA256),
                    [2] => Some(&digest::SHA384),
                    [3] => Some(&digest::SHA512),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

/// The `tls-server-end-point` channel binding of RFC 5929.
pub(super) fn end_point(der: &[u8]) -> Option<Box<[u8]>> {
    let hash = Certificate::parse(der).ok()?.binding_hash()?;
    Some(digest::digest(hash, der).as_ref().into())
}

/// `key_info` is the content of a SubjectPublicKeyInfo.
pub(super) fn verifies(
    algorithm: &dyn SignatureVerificationAlgorithm,
    key_info: &[u8],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let mut key_info = Reader(key_info);
    key_info.content(SEQUENCE) == Some(&algorithm.public_key_alg_id())
        && key_info
            .bits()
            .is_some_and(|key| algorithm.verify_signature(key, message, signature).is_ok())
}

/// A leading `*.` stands for one label.
fn matches_host(pattern: &[u8], host: &str) -> bool {
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain @ [_, ..]), Some((label, rest))) => {
            !label.is_empty() && domain.eq_ignore_ascii_case(rest.as_bytes())
        }
        _ => pattern.eq_ignore_ascii_case(host.as_bytes()),
    }
}

pub(super) fn time(element: Element<'_>) -> Option<UnixTime> {
    let digits = element.content.strip_suffix(b"Z")?;
    let pair = |pair: &[u8]| str::from_utf8(pair).ok()?.parse::<u8>().ok().map(i64::from);
    let pairs: Vec<_> = digits.chunks(2).map(pair).collect::<Option<_>>()?;
    let (year, rest) = match (element.tag, &pairs[..]) {
        (UTC_TIME, [year @ ..50, rest @ ..]) => (2000 + year, rest),
        (UTC_TIME, [year, rest @ ..]) => (1900 + year, rest),
        (GENERALIZED_TIME, [century, year, rest @ ..]) => (100 * century + year, rest),
        _ => return None,
    };
    let &[month @ 1..=12, day, hour, minute, second] = rest else { return None };
    // In a year that starts in March the leap day comes last, and the months follow a formula.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    const FIRST_DAY_OF_1970: i64 = 719_469;
    let seconds = (((days - FIRST_DAY_OF_1970) * 24 + hour) * 60 + minute) * 60 + second;
    Some(UnixTime::since_unix_epoch(Duration::from_secs(seconds.try_into().unwrap_or(0))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn dates_are_read_in_both_forms() {
        for (tag, text, seconds) in [
            (UTC_TIME, "700101000000Z", Some(0)),
            (UTC_TIME, "240229123456Z", Some(1_709_210_096)),
            (GENERALIZED_TIME, "21000301000000Z", Some(4_107_542_400)),
            (UTC_TIME, "241301000000Z", None),
            (UTC_TIME, "2402291234Z", None),
        ] {
            let read = time(Element { tag, content: text.as_bytes(), whole: &[] });
            assert_eq!(read.map(|time| time.as_secs()), seconds, "{text}");
        }
    }

    #[test]
    fn a_wildcard_stands_for_exactly_one_label() {
        assert!(matches_host(b"*.Example.com", "db.example.COM"));
        for host in ["example.com", "a.db.example.com", ".example.com", "db.example.com.evil"] {
            assert!(!matches_host(b"*.example.com", host), "{host}");
        }
    }

    proptest! {
        #[test]
        fn a_few_bytes_are_no_certificate(bytes in prop::collection::vec(prop_oneof![Just(SEQUENCE), 0..4u8, any::<u8>()], 0..20)) {
            prop_assert!(Certificate::parse(&bytes).is_err());
        }
    }
}
