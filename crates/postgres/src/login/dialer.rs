//! From a connected socket to a logged-in one, by whichever transport and protocol a server takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::{ArcSwap, ArcSwapOption};
use stillwell_config::postgres as config;
use stillwell_runtime::net::{Buffer, Stream};

use super::Credential;
use super::server::{Request, ServerLogin, Welcome};
use crate::failure::{Failure, Reason};
use crate::server::{Account, BySlot};
use crate::tls::{Encryption, Transport};
use crate::wire::{CancelKey, Version, to_server};

pub(crate) struct Dialer {
    /// A login keeps the one that it began with.
    transport: ArcSwap<Transport>,
    /// The backend's `password`.
    fallback: ArcSwapOption<Credential>,
    /// For each server, whether it refuses a newer protocol where it should negotiate, as some
    /// proxies do.
    speaks_only_3_0: BySlot<AtomicBool>,
}

/// Why an attempt has failed, as far as another kind of attempt could help.
enum Setback {
    Tls(Failure),
    /// The server has refused the startup packet, without asking for a password.
    Startup(Failure),
    Final(Failure),
}

impl Dialer {
    pub(crate) fn new(transport: Transport, config: &config::Backend) -> Self {
        Self {
            transport: ArcSwap::from_pointee(transport),
            fallback: config.password.as_ref().map(Credential::configured).into(),
            speaks_only_3_0: BySlot::default(),
        }
    }

    pub(crate) fn reconfigure(&self, transport: Transport, config: &config::Backend) {
        self.transport.store(Arc::new(transport));
        let fallback = config.password.as_ref().map(Credential::configured);
        // The one that is held has its stretched keys already.
        if !self.fallback().zip(fallback.as_ref()).is_some_and(|(held, new)| held.is_same_as(new)) {
            self.fallback.store(fallback);
        }
    }

    pub(super) fn fallback(&self) -> Option<Arc<Credential>> {
        self.fallback.load_full()
    }

    /// Logs in with the best that is known of `account`. It may replace `stream`.
    pub(crate) async fn log_in_as(
        &self,
        server: usize,
        stream: &mut Stream,
        account: &Account,
        parameters: &[(&[u8], &[u8])],
    ) -> Result<Welcome, Failure> {
        let tried = self.credentials(account);
        let request = Request { parameters, ..Request::new(&account.names, &tried) };
        let mut answer = self.log_in(server, stream, &request).await;
        if let Err(failure) = &answer
            && matches!(failure.reason(), Reason::WrongPassword | Reason::NoCredential)
            && let latest = self.credentials(account)
            && latest.first().map(Arc::as_ptr) != tried.first().map(Arc::as_ptr)
        {
            // A client has brought a new password meanwhile, and may be waiting for this very dial.
            self.transport.load_full().reconnect(server, stream).await?;
            answer =
                self.log_in(server, stream, &Request { credentials: &latest, ..request }).await;
        }
        answer
    }

    /// Logs in on Stillwell's own account. It may replace `stream`.
    pub(crate) async fn log_in_with(
        &self,
        server: usize,
        stream: &mut Stream,
        names: &super::Names,
        credentials: &[Arc<Credential>],
        parameters: &[(&[u8], &[u8])],
    ) -> Result<Welcome, Failure> {
        self.log_in(server, stream, &Request { parameters, ..Request::new(names, credentials) })
            .await
    }

    pub(super) fn credentials(&self, account: &Account) -> Vec<Arc<Credential>> {
        account.credentials().into_iter().flatten().chain(self.fallback()).collect()
    }

    /// It may replace `stream`, but never offers a password twice.
    pub(super) async fn log_in(
        &self,
        server: usize,
        stream: &mut Stream,
        request: &Request<'_>,
    ) -> Result<Welcome, Failure> {
        let (transport, is_old) = (self.transport.load_full(), self.speaks_only_3_0.get(server));
        let (mut encryption, mut other) = transport.choices(server);
        let mut version =
            if is_old.load(Ordering::Relaxed) { Version::OLDEST } else { Version::LATEST };
        let mut earlier = None;
        loop {
            let setback =
                match Self::attempt(&transport, server, stream, request, encryption, version).await
                {
                    Ok(welcome) => {
                        is_old.store(version == Version::OLDEST, Ordering::Relaxed);
                        return Ok(welcome);
                    }
                    Err(setback) => setback,
                };
            match setback {
                Setback::Startup(failure)
                    if version != Version::OLDEST
                        && matches!(failure.sqlstate(), "0A000" | "08P01") =>
                {
                    version = Version::OLDEST;
                }
                Setback::Startup(failure) if failure.sqlstate() != "28000" => return Err(failure),
                // Its pg_hba.conf has no line for this transport, which may be the only one.
                Setback::Startup(failure)
                    if encryption == Encryption::IfOffered && !stream.is_tls() =>
                {
                    return Err(failure);
                }
                Setback::Tls(failure) | Setback::Startup(failure) => {
                    let failure = earlier.take().unwrap_or(failure);
                    let Some(next) = other.take() else { return Err(failure) };
                    tracing::debug!(error = %failure, "trying a server again, with or without TLS");
                    (encryption, earlier) = (next, Some(failure));
                }
                Setback::Final(failure) => return Err(failure),
            }
            transport.reconnect(server, stream).await?;
        }
    }

    async fn attempt(
        transport: &Transport,
        server: usize,
        stream: &mut Stream,
        request: &Request<'_>,
        encryption: Encryption,
        version: Version,
    ) -> Result<Welcome, Setback> {
        transport.secure(server, stream, encryption).await.map_err(|failure| {
            match failure.reason() {
                Reason::ServerProtocol => Setback::Final(failure),
                _ => Setback::Tls(failure),
            }
        })?;
        let mut login = ServerLogin::new(stream, request, transport.channel_binding());
        let challenge = login.start(version).await.map_err(|failure| match failure.reason() {
            Reason::ServerRejected => Setback::Startup(failure),
            _ => Setback::Final(failure),
        })?;
        login.finish(challenge).await.map_err(Setback::Final)
    }

    /// Sends a cancel request as privately as its key came, and waits for the server to close.
    pub(crate) async fn cancel(&self, server: usize, stream: &mut Stream, key: &CancelKey) -> bool {
        let encryption = if key.is_encrypted { Encryption::Required } else { Encryption::Off };
        let mut bytes = Buffer::new();
        to_server::cancel_request(&mut bytes, key);
        if self.transport.load_full().secure(server, stream, encryption).await.is_err()
            || stream.write_all(&bytes).await.is_err()
        {
            return false;
        }
        loop {
            bytes.clear();
            match stream.read(&mut bytes).await {
                Ok(1..) => {}
                end => return end.is_ok(),
            }
        }
    }
}
