//! Logging in to a server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use stillwell_config::tls::ChannelBinding;

use super::Names;
use super::credential::Credential;
use super::scram::{self, Binding, Prover, Purpose};
use crate::failure::{Failure, Reason};
use crate::settings::Reports;
use crate::wire::tag::{IDLE, authentication, server};
use crate::wire::{
    CancelKey, Channel, ChannelError, Conduit, Fields, Malformed, Message, Version, cut_name,
    to_server,
};

/// A `CONNECTION LIMIT` is reached, or only the server's reserved connections are left.
const TOO_MANY: &str = "53300";

/// What a server tells a client that it has let in.
pub(crate) struct Welcome {
    pub(crate) cancel_key: CancelKey,
    pub(crate) reports: Reports,
}

impl Welcome {
    /// Servers report it from version 14.
    pub(crate) fn is_standby(&self) -> Option<bool> {
        self.reports.get(b"in_hot_standby").map(|value| value == b"on")
    }
}

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) names: &'a Names,
    /// For the startup packet, beside the names.
    pub(super) parameters: &'a [(&'a [u8], &'a [u8])],
    /// The first that can answer the server's challenge is used.
    pub(super) credentials: &'a [Arc<Credential>],
    /// The login is to check a password, so it fails if the server asks for none.
    pub(super) must_challenge: bool,
    /// Set if the server takes the password and the role, and only then finds that it has no room.
    pub(super) lacks_only_room: Option<&'a AtomicBool>,
    /// Set to the kind of the server's challenge, if it gives one.
    pub(super) demand: Option<&'a AtomicU32>,
}

impl<'a> Request<'a> {
    pub(super) fn new(names: &'a Names, credentials: &'a [Arc<Credential>]) -> Self {
        let (lacks_only_room, demand) = (None, None);
        Self { names, parameters: &[], credentials, must_challenge: false, lacks_only_room, demand }
    }

    pub(super) fn is_replication(&self) -> bool {
        self.parameters.iter().any(|(name, _)| *name == b"replication")
    }
}

/// The kind and the data of an Authentication message.
type Challenge = (u32, Vec<u8>);

pub(super) struct ServerLogin<'a, S> {
    channel: Channel<'a, S>,
    request: &'a Request<'a>,
    binding: ChannelBinding,
}

impl<'a, S: Conduit> ServerLogin<'a, S> {
    pub(super) fn new(
        stream: &'a mut S,
        request: &'a Request<'a>,
        binding: ChannelBinding,
    ) -> Self {
        Self { channel: Channel::new(stream), request, binding }
    }

    /// Sends the startup packet, and goes as far as the first Authentication message.
    pub(super) async fn start(&mut self, version: Version) -> Result<Challenge, Failure> {
        let Request { names, parameters, .. } = self.request;
        let own = [(&b"user"[..], &*names.user), (b"database", &names.database)];
        let parameters = own.into_iter().chain(parameters.iter().copied());
        to_server::startup(&mut self.channel.outbox, version, parameters);
        let mut message = self.receive().await?;
        if message.tag == server::NEGOTIATE_VERSION {
            check_version(&message.body, version)?;
            message = self.receive().await?;
        }
        challenge(&message)
    }

    /// Goes on to the first ReadyForQuery.
    pub(super) async fn finish(mut self, challenge: Challenge) -> Result<Welcome, Failure> {
        if challenge.0 != authentication::OK {
            self.request.demand.inspect(|kind| kind.store(challenge.0, Ordering::Relaxed));
            self.answer(challenge).await?;
            self.expect(authentication::OK).await?;
        } else if self.binding == ChannelBinding::Require {
            return Err(unbound());
        } else if self.request.must_challenge {
            // Whatever else the server goes on to say is not for a client that has proved nothing.
            if self.hear_welcome().await.is_ok() {
                self.channel.outbox.extend_from_slice(to_server::TERMINATE);
                let _ = self.channel.flush().await;
            }
            return Err(unchallenged());
        }
        let welcome = self.hear_welcome().await;
        if let Some(flag) = self.request.lacks_only_room {
            let is_full = welcome.as_ref().is_err_and(|failure| failure.sqlstate() == TOO_MANY);
            flag.store(is_full, Ordering::Relaxed);
        }
        welcome
    }

    async fn answer(&mut self, (kind, data): Challenge) -> Result<(), Failure> {
        let Request { names, credentials, .. } = self.request;
        let mut credentials = credentials.iter();
        let offers = |wanted| data.split(|&byte| byte == 0).any(|name| name == wanted);
        let end_point = self.channel.stream.server_end_point().map(<[u8]>::to_vec);
        let end_point = end_point.filter(|_| self.binding != ChannelBinding::Disable);
        match kind {
            authentication::SASL
                if offers(scram::BOUND_MECHANISM)
                    && let Some(end_point) = &end_point =>
            {
                self.scram(Binding::To(end_point)).await?;
            }
            _ if self.binding == ChannelBinding::Require => return Err(unbound()),
            authentication::CLEARTEXT => {
                let password = credentials.find_map(|credential| credential.cleartext());
                let password =
                    password.ok_or_else(|| self.no_credential("a cleartext password"))?;
                to_server::password(&mut self.channel.outbox, password);
            }
            authentication::MD5 => {
                let hash = credentials.find_map(|credential| credential.md5(&names.user));
                let hash = hash.ok_or_else(|| self.no_credential("an md5 password"))?;
                let answer = hash.salted(Fields(&data).array()?);
                to_server::password(&mut self.channel.outbox, answer.as_bytes());
            }
            authentication::SASL if offers(scram::MECHANISM) => {
                self.scram(end_point.map_or(Binding::None, |_| Binding::Unoffered)).await?;
            }
            _ => return Err(unsupported(kind, &data)),
        }
        Ok(())
    }

    async fn hear_welcome(&mut self) -> Result<Welcome, Failure> {
        let mut welcome = Welcome { cancel_key: CancelKey::default(), reports: Reports::default() };
        loop {
            let Message { tag, body } = self.receive().await?;
            match tag {
                server::PARAMETER_STATUS => welcome.reports.hear(&body)?,
                server::BACKEND_KEY_DATA => {
                    welcome.cancel_key = CancelKey::parse(Fields(&body))?;
                    welcome.cancel_key.is_encrypted = self.channel.stream.is_tls();
                    welcome.cancel_key.issuer = self.channel.stream.peer_address().map(Box::new);
                }
                // The protocol allows it this late too.
                server::NEGOTIATE_VERSION => check_version(&body, Version::LATEST)?,
                server::READY if *body == [IDLE] => break,
                _ => return Err(unexpected(tag)),
            }
        }
        // Reading on to the end of what has arrived leaves no half of a message behind.
        while !self.channel.inbox.is_empty() {
            match self.channel.receive().await {
                Ok(Message { tag: server::NOTICE, .. }) => {}
                Ok(Message { tag: server::PARAMETER_STATUS, body }) => {
                    welcome.reports.hear(&body)?
                }
                // Most likely to say that it is closing.
                _ => return Err(unavailable("it spoke out of turn")),
            }
        }
        Ok(welcome)
    }

    async fn scram(&mut self, binding: Binding<'_>) -> Result<(), Failure> {
        let (prover, hello) = Prover::new("", scram::random_nonce(), binding);
        to_server::sasl_initial_response(
            &mut self.channel.outbox,
            binding.mechanism(),
            hello.as_bytes(),
        );
        let challenge = self.expect(authentication::SASL_CONTINUE).await?;
        let challenged = prover.challenged(&challenge).map_err(Failure::server_protocol)?;
        for credential in self.request.credentials {
            if let Some(keys) = credential.scram(&challenged.salting, Purpose::Prove).await {
                let (signature, proof) = challenged.prove(&keys);
                to_server::sasl_response(&mut self.channel.outbox, proof.as_bytes());
                let last = self.expect(authentication::SASL_FINAL).await?;
                return signature.check(&last).map_err(Failure::server_protocol);
            }
        }
        Err(self.no_credential("a SCRAM password"))
    }

    async fn expect(&mut self, wanted: u32) -> Result<Vec<u8>, Failure> {
        match challenge(&self.receive().await?)? {
            (kind, data) if kind == wanted => Ok(data),
            _ => Err(Failure::server_protocol("it skipped a step of authentication")),
        }
    }

    async fn receive(&mut self) -> Result<Message, Failure> {
        loop {
            let message = self.channel.receive().await.map_err(|error| match error {
                ChannelError::Malformed | ChannelError::TooLong { .. } => {
                    Failure::server_protocol(error)
                }
                _ => unavailable(&error.to_string()),
            })?;
            match message.tag {
                server::NOTICE => {}
                server::ERROR => return Err(refusal(&message.body)),
                _ => return Ok(message),
            }
        }
    }

    fn no_credential(&self, wanted: &str) -> Failure {
        let user = String::from_utf8_lossy(&self.request.names.user);
        let message =
            format!("the server asks for {wanted} for user \"{user}\", and Stillwell has none");
        Failure::new(Reason::NoCredential, message).with_hint(
            "Put the password in users_file, or set the backend's password. \
             A SCRAM secret works only if it is the server's own and the client uses SCRAM.",
        )
    }
}

/// Some servers give only the minor number. Every version up to ours is spoken alike.
fn check_version(offer: &[u8], latest: Version) -> Result<(), Failure> {
    let is_known = Version(Fields(offer).u32()?) <= latest;
    is_known.then_some(()).ok_or_else(|| Failure::server_protocol("it insists on a later version"))
}

fn challenge(message: &Message) -> Result<Challenge, Failure> {
    if message.tag != server::AUTHENTICATION {
        return Err(unexpected(message.tag));
    }
    let mut fields = Fields(&message.body);
    Ok((fields.u32()?, fields.rest().to_vec()))
}

/// Too many connections, starting up and shutting down all pass; other errors would be repeated.
fn refusal(body: &[u8]) -> Failure {
    let failure = Failure::from_server(Reason::ServerRejected, body);
    let reason = match failure.sqlstate().as_bytes() {
        [b'5', b'3', ..] => Reason::ServerBusy,
        [b'5', b'7', ..] => Reason::ServerUnavailable,
        b"28P01" => Reason::WrongPassword,
        _ => Reason::ServerRejected,
    };
    failure.with_reason(reason)
}

fn unsupported(kind: u32, data: &[u8]) -> Failure {
    let name = match (kind, Fields(data).text()) {
        (authentication::SASL, Ok(mechanism)) => cut_name(mechanism).escape_ascii().to_string(),
        _ => kind.to_string(),
    };
    let message = format!("the server asks for an unsupported kind of authentication ({name})");
    Failure::new(Reason::NoCredential, message)
        .with_hint("Use scram-sha-256, md5, password or trust in the server's pg_hba.conf.")
}

fn unbound() -> Failure {
    let message = "channel binding is required, and the server did not offer it";
    Failure::new(Reason::InsecureTransport, message).with_hint(
        "Make the server ask for scram-sha-256 over TLS, or lower the backend's channel_binding.",
    )
}

fn unchallenged() -> Failure {
    let message = "the server asks for no password, so it can't check this one";
    Failure::new(Reason::Unchallenged, message).with_hint(
        "Make the server ask Stillwell for passwords in pg_hba.conf, \
         or set auth = \"trust\" on this listener to admit everyone who can reach it.",
    )
}

fn unavailable(cause: &str) -> Failure {
    Failure::unavailable(format_args!("the login was cut short: {cause}"))
}

fn unexpected(tag: u8) -> Failure {
    Failure::server_protocol(format_args!("unexpected message {:?} during login", tag as char))
}

/// Only a server's messages are parsed where the error is a bare [`Failure`].
impl From<Malformed> for Failure {
    fn from(error: Malformed) -> Self {
        Self::server_protocol(error)
    }
}
