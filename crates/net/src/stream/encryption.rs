//! What a stream's TLS has agreed on, and how it has ended.

use super::Stream;
use crate::tls::{Subject, Witness};

impl Stream {
    pub fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Whether TLS has taken up an earlier session.
    pub fn is_resumed(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_resumed())
    }

    /// What TLS has agreed on.
    pub fn tls_terms(&self) -> Option<crate::tls::Terms> {
        self.tls.as_ref()?.terms()
    }

    /// Whom a client's certificate names. A certificate that can't be verified fails the handshake.
    pub fn client_certificate(&self) -> Option<Subject> {
        self.tls.as_ref()?.client_certificate()
    }

    /// What a client asked for by SNI, in lower case.
    pub fn server_name(&self) -> Option<&str> {
        self.tls.as_ref()?.server_name()
    }

    /// The `tls-server-end-point` channel binding, if the server's certificate defines one.
    pub fn server_end_point(&self) -> Option<&[u8]> {
        self.tls.as_ref()?.end_point.as_deref()
    }

    /// What the handshake agreed on by ALPN.
    pub fn application_protocol(&self) -> Option<&[u8]> {
        self.tls.as_ref()?.protocol()
    }

    /// Whatever ends our output, the peer is not told by TLS that it has had everything.
    pub fn withhold_close_notify(&mut self) {
        if let Some(tls) = &mut self.tls {
            // The peer may well answer that with an alert, which is then no news.
            (tls.is_aborted, tls.witness) = (true, None);
        }
    }

    /// Has `witness` told if TLS fails from now on, whoever is reading then.
    pub fn report_tls_failure_to(&mut self, witness: Witness) {
        if let Some(tls) = &mut self.tls {
            tls.witness = Some(witness);
        }
    }

    /// Whether TLS's input has ended without a `close_notify`, so that some of it may be missing.
    pub fn was_cut(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.was_cut)
    }

    /// Whether a read has failed because the server does not accept our certificate, or the lack of
    /// one. In TLS 1.3 it says so only after our handshake has ended, but before it reads any data.
    pub fn was_refused(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.was_refused())
    }
}
