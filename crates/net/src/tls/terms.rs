//! What a handshake has agreed on, by the names that OpenSSL gives it.

use rustls::{CipherSuite, SupportedCipherSuite};

#[derive(Clone, Copy, Debug)]
pub struct Terms {
    suite: CipherSuite,
    is_latest: bool,
    pub is_resumed: bool,
}

impl Terms {
    pub(super) fn of(suite: SupportedCipherSuite, is_resumed: bool) -> Self {
        Self { suite: suite.suite(), is_latest: suite.tls13().is_some(), is_resumed }
    }

    pub fn version(self) -> &'static str {
        if self.is_latest { "TLSv1.3" } else { "TLSv1.2" }
    }

    pub fn cipher(self) -> &'static str {
        use CipherSuite::*;
        match self.suite {
            TLS13_AES_128_GCM_SHA256 => "TLS_AES_128_GCM_SHA256",
            TLS13_AES_256_GCM_SHA384 => "TLS_AES_256_GCM_SHA384",
            TLS13_CHACHA20_POLY1305_SHA256 => "TLS_CHACHA20_POLY1305_SHA256",
            TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 => "ECDHE-ECDSA-AES128-GCM-SHA256",
            TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 => "ECDHE-ECDSA-AES256-GCM-SHA384",
            TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256 => "ECDHE-ECDSA-CHACHA20-POLY1305",
            TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 => "ECDHE-RSA-AES128-GCM-SHA256",
            TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 => "ECDHE-RSA-AES256-GCM-SHA384",
            TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256 => "ECDHE-RSA-CHACHA20-POLY1305",
            other => other.as_str().unwrap_or("unknown"),
        }
    }
}
