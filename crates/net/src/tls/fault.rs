//! Why TLS failed, in words for an operator and in kinds for a counter.

use std::io;

use rustls::{AlertDescription, CertificateError, Error, InvalidMessage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection ended or broke.
    Closed,
    /// The two ends have no version, cipher or application protocol in common.
    Incompatible,
    /// No certificate has the name that the client asked for.
    UnknownName,
    NoCertificate,
    BadCertificate,
    /// The peer sent an alert, most often because it doesn't trust our certificate.
    RefusedByPeer,
    Malformed,
}

impl Fault {
    pub fn of(error: &io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref::<Explained>()) {
            Some(explained) => explained.fault,
            None if error.kind() == io::ErrorKind::InvalidData => Self::Malformed,
            None => Self::Closed,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct Explained {
    fault: Fault,
    cause: String,
}

pub(super) fn refuses_certificate(error: &Error) -> bool {
    matches!(
        error,
        Error::AlertReceived(
            AlertDescription::BadCertificate
                | AlertDescription::CertificateExpired
                | AlertDescription::CertificateRequired
                | AlertDescription::CertificateRevoked
                | AlertDescription::CertificateUnknown
                | AlertDescription::UnknownCA
                | AlertDescription::UnsupportedCertificate
        )
    )
}

/// Puts the faults that an operator can mend in plain words.
pub(super) fn explain(error: Error) -> io::Error {
    use CertificateError::{
        Expired, ExpiredContext, NotValidForName, Revoked, UnknownIssuer, UnknownRevocationStatus,
    };
    let fault = match &error {
        Error::PeerIncompatible(_) | Error::NoApplicationProtocol => Fault::Incompatible,
        // rustls has no variant for a resolver that finds nothing.
        Error::General(text) if text.contains("no server certificate") => Fault::UnknownName,
        Error::NoCertificatesPresented => Fault::NoCertificate,
        Error::InvalidCertificate(_) => Fault::BadCertificate,
        Error::AlertReceived(_) => Fault::RefusedByPeer,
        _ => Fault::Malformed,
    };
    let plain_words = match &error {
        Error::InvalidCertificate(flaw) => match flaw {
            UnknownIssuer => Some("the certificate is not signed by a trusted authority"),
            NotValidForName => Some("the certificate is for another host"),
            Expired | ExpiredContext { .. } => Some("the certificate has expired"),
            Revoked => Some("the certificate has been revoked"),
            UnknownRevocationStatus => Some("crl_file has no list from the certificate's issuer"),
            _ => None,
        },
        Error::AlertReceived(AlertDescription::CertificateRequired) => {
            Some("the peer requires a client certificate")
        }
        Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            Some("the peer does not speak TLS")
        }
        _ if fault == Fault::UnknownName => Some("no certificate has the name that was asked for"),
        _ => None,
    };
    let cause = plain_words.map_or_else(|| error.to_string(), str::to_owned);
    io::Error::new(io::ErrorKind::InvalidData, Explained { fault, cause })
}
