//! What a client must show, and the part of it that its connection shows already.

use stillwell_config::hba::{Attempt, Check, ClientCert, HbaFile, Method};
use stillwell_config::postgres as config;
use stillwell_config::tls::TlsMode;
use stillwell_runtime::net::{self, Peer, Stream};

use super::Names;
use crate::failure::{Failure, Reason};
use crate::replication::Kind;
use crate::wire::tag::authentication;

/// What is left to do for a client that its connection has not ruled out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Proof {
    None,
    /// Against a secret from the users file or a lookup.
    Secret(Exchange),
    /// A login to the server decides.
    Server,
    /// The same, but with no password if the server asks for none.
    Passthrough,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exchange {
    Scram,
    Md5,
    Cleartext,
}

impl Exchange {
    /// By the kind of a server's Authentication message. One that is unknown counts as the safest.
    pub(super) fn of(kind: u32) -> Self {
        match kind {
            authentication::CLEARTEXT => Self::Cleartext,
            authentication::MD5 => Self::Md5,
            _ => Self::Scram,
        }
    }
}

pub(super) struct Applicant<'a> {
    pub(super) config: &'a config::Listener,
    pub(super) stream: &'a Stream,
    pub(super) peer: Peer,
    pub(super) names: &'a Names,
    pub(super) replication: Option<Kind>,
}

impl Applicant<'_> {
    pub(super) async fn judge(&self) -> Result<Proof, Failure> {
        self.check_transport()?;
        let is_named = |file: &HbaFile| file.needs_host_name(self.attempt(None));
        let check = match self.peer.ip().filter(|_| self.config.hba.as_ref().is_some_and(is_named))
        {
            Some(address) => self.rule(Box::pin(net::host_name(address)).await.as_deref())?,
            None => self.rule(None)?,
        };
        let map = check.map.as_deref();
        if let Some(level) = check.certificate {
            self.check_certificate(level, map)?;
        }
        Ok(match check.method {
            Method::Reject => return Err(self.not_allowed("a rule forbids")),
            Method::Trust | Method::Password if self.is_left_to_server() => Proof::Passthrough,
            Method::Trust | Method::Cert => Proof::None,
            Method::Peer => Box::pin(self.check_system_user(map)).await.map(|()| Proof::None)?,
            Method::ScramSha256 => Proof::Secret(Exchange::Scram),
            Method::Md5 => Proof::Secret(Exchange::Md5),
            Method::Password => Proof::Secret(Exchange::Cleartext),
            Method::Server => Proof::Server,
            Method::Passthrough => Proof::Passthrough,
        })
    }

    fn is_left_to_server(&self) -> bool {
        let user = str::from_utf8(&self.names.user).ok();
        let entry = || self.config.users.as_ref()?.entries.get(user?);
        self.config.unlisted_users == config::UnlistedUsers::Passthrough && entry().is_none()
    }

    /// The listener's TLS mode, which holds whatever the method is.
    fn check_transport(&self) -> Result<(), Failure> {
        match self.config.tls.as_ref().map_or(TlsMode::Disable, |tls| tls.mode) {
            TlsMode::Disable | TlsMode::Allow | TlsMode::Prefer => Ok(()),
            _ if self.peer == Peer::Unix => Ok(()),
            _ if !self.stream.is_tls() => {
                Err(Failure::new(Reason::InsecureTransport, "this listener requires TLS")
                    .with_hint("Connect with sslmode=require or above."))
            }
            TlsMode::Require => Ok(()),
            TlsMode::VerifyCa => self.check_certificate(ClientCert::VerifyCa, None),
            TlsMode::VerifyFull => self.check_certificate(ClientCert::VerifyFull, None),
        }
    }

    fn rule(&self, host_name: Option<&str>) -> Result<Check, Failure> {
        if let Some(method) = self.config.auth.method() {
            return Ok(Check::of(method));
        }
        let rule = self.config.hba.as_ref().and_then(|file| file.rule_for(self.attempt(host_name)));
        rule.map(|rule| rule.check.clone()).ok_or_else(|| self.not_allowed("no rule allows"))
    }

    fn attempt<'a>(&'a self, host_name: Option<&'a str>) -> Attempt<'a> {
        Attempt {
            address: self.peer.ip(),
            host_name,
            is_tls: self.stream.is_tls(),
            database: self.database(),
            user: &self.names.user,
            interfaces: &|| net::interfaces().ok(),
        }
    }

    /// The handshake has verified any certificate that the stream has.
    fn check_certificate(&self, level: ClientCert, map: Option<&str>) -> Result<(), Failure> {
        let Some(subject) = self.stream.client_certificate() else {
            return Err(Failure::new(Reason::WrongIdentity, "a client certificate is required")
                .with_hint(
                    "Use TLS, with a certificate from an authority in the listener's ca_file.",
                ));
        };
        match level {
            ClientCert::VerifyCa => Ok(()),
            ClientCert::VerifyFull => self.check_identity("certificate", subject.common_name, map),
        }
    }

    async fn check_system_user(&self, map: Option<&str>) -> Result<(), Failure> {
        // Behind a proxy, the process at the other end is not the client.
        let is_direct = self.config.listening.proxies.header_senders().is_none();
        let name = match self.stream.peer_user_id().filter(|_| is_direct) {
            Some(id) => net::user_name(id).await,
            None => None,
        };
        self.check_identity("peer", name, map)
    }

    fn check_identity(
        &self,
        method: &str,
        identity: Option<String>,
        map: Option<&str>,
    ) -> Result<(), Failure> {
        let user = &self.names.user;
        let is_allowed = identity.as_ref().is_some_and(|identity| match map {
            Some(map) => {
                self.config.ident.as_ref().is_some_and(|file| file.allows(map, identity, user))
            }
            None => identity.as_bytes() == user,
        });
        if is_allowed {
            return Ok(());
        }
        let user = String::from_utf8_lossy(user);
        let message = format!("{method} authentication failed for user \"{user}\"");
        Err(Failure::new(Reason::WrongIdentity, message).with_hint(match identity {
            Some(identity) => {
                format!("The client is known as \"{identity}\", which may not be that user.")
            }
            None => "The client has no name to compare with the user's.".to_owned(),
        }))
    }

    fn database(&self) -> Option<&[u8]> {
        (self.replication != Some(Kind::Physical)).then_some(&self.names.database)
    }

    fn not_allowed(&self, verdict: &str) -> Failure {
        let user = String::from_utf8_lossy(&self.names.user);
        let goal = match self.database() {
            Some(database) => format!("database \"{}\"", String::from_utf8_lossy(database)),
            None => "replication".to_owned(),
        };
        let source = match self.peer {
            Peer::Unix => "a Unix socket".to_owned(),
            Peer::Ip(address) if self.stream.is_tls() => format!("{} with TLS", address.ip()),
            Peer::Ip(address) => format!("{} without TLS", address.ip()),
        };
        let message = format!("{verdict} user \"{user}\" to connect for {goal} from {source}");
        Failure::new(Reason::NotAllowed, message).with_hint("See the listener's hba_file.")
    }
}
