//! A client between its startup packet and its welcome.

use std::borrow::Cow;
use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use stillwell_config::postgres::UnencryptedLogins;
use stillwell_runtime::net::{Buffer, Peer};

use super::challenge::Challenge;
use super::lookup::Found;
use super::policy::Exchange;
use super::startup::Startup;
use super::target::Target;
use super::{Credential, Halt};
use crate::cancel::Registration;
use crate::failure::{Failure, Reason};
use crate::listener::Listener;
use crate::replication::Kind;
use crate::server::Seat;
use crate::settings::{Reports, Settings};
use crate::visit::Visit;
use crate::wire::tag::authentication;
use crate::wire::{Channel, ChannelError, to_client};

/// Where the users of physical replication are looked up, since it has no database.
const MAINTENANCE_DATABASE: &[u8] = b"postgres";

/// A client of the console may have no target.
pub(super) struct Visitor<'a, T = Target> {
    pub(super) listener: &'a Listener,
    pub(super) channel: Channel<'a>,
    pub(super) peer: Peer,
    pub(super) startup: &'a Startup,
    pub(super) visit: &'a Visit,
    pub(super) target: T,
}

/// What a client has shown to be its user's credential.
pub(super) struct Proved {
    pub(super) credential: Arc<Credential>,
    /// When a server held the secret that it fits. `None` for one from the users file.
    pub(super) as_of: Option<Instant>,
}

impl<T> Visitor<'_, T>
where
    for<'t> &'t T: Into<Option<&'t Target>>,
{
    pub(super) async fn prove(&mut self, exchange: Exchange) -> Result<Proved, Halt> {
        let (users, user) = (&self.listener.users, &self.startup.names.user);
        let (entry, as_of) = match self.look_up(users.has(user)).await? {
            Some(found) => (found.entry(user, users), Some(found.at)),
            None => (users.entry(user), None),
        };
        let mut challenge = Challenge { channel: &mut self.channel, user };
        let credential = match exchange {
            Exchange::Cleartext => challenge.password(entry).await,
            Exchange::Md5 => challenge.md5(entry, users).await,
            Exchange::Scram => challenge.scram(entry, users).await,
        };
        Ok(Proved { credential: credential?, as_of })
    }

    /// For a client that shows no password. Gives what a lookup has found that servers may take.
    pub(super) async fn check_user(&mut self) -> Result<Option<Proved>, Halt> {
        let (listener, user) = (self.listener, &self.startup.names.user);
        let entry = || listener.config.users.as_ref()?.entries.get(str::from_utf8(user).ok()?);
        if !listener.config.known_users_only || entry().is_some() {
            return Ok(None);
        }
        let Some(found) = self.look_up(false).await?.filter(|found| found.is_listed) else {
            if listener.rules.tables.names_user(user) {
                return Ok(None);
            }
            let message = format!("user \"{}\" is not known", String::from_utf8_lossy(user));
            let hint = "It is not in the listener's users_file, and no lookup has found it.";
            return Err(Failure::new(Reason::NotAllowed, message).with_hint(hint).into());
        };
        Ok(found.credential().map(|credential| Proved { credential, as_of: Some(found.at) }))
    }

    /// `None` if nobody looks users up, or this one `is_in_file`.
    async fn look_up(&mut self, is_in_file: bool) -> Result<Option<Found>, Halt> {
        let target: Option<&Target> = (&self.target).into();
        let Some(target) = target.filter(|_| !is_in_file) else { return Ok(None) };
        let Some(lookups) = target.directory().verifier.lookups() else { return Ok(None) };
        let mut names = target.as_user(&self.startup.names.user);
        if self.startup.replication == Some(Kind::Physical) {
            names.database = MAINTENANCE_DATABASE.to_vec();
        }
        let found = lookups.find(target.directory(), self.listener, names);
        Ok(Some(self.channel.unless_closed(Box::pin(found)).await??))
    }

    /// For a server to check. `mirrored` is how that has asked for it, if clients are asked alike.
    pub(super) async fn ask_password(
        &mut self,
        mirrored: Option<Exchange>,
    ) -> Result<Vec<u8>, Halt> {
        if mirrored != Some(Exchange::Cleartext) {
            self.check_privacy()?;
        }
        Challenge { channel: &mut self.channel, user: &self.startup.names.user }
            .ask_password()
            .await
    }

    /// Such a password is not asked for where others could read it.
    pub(super) fn check_privacy(&self) -> Result<(), Failure> {
        let choice = self.listener.config.unencrypted_logins;
        if self.peer.is_local()
            || self.channel.stream.is_tls()
            || choice == UnencryptedLogins::Cleartext
        {
            return Ok(());
        }
        let message = "the password would cross the network unencrypted";
        Err(Failure::new(Reason::InsecureTransport, message).with_hint(
            "The server checks passwords that come over TLS, loopback or a Unix socket. \
             Use TLS, or set auth = \"scram-sha-256\" and a users_file.",
        ))
    }

    /// Whether its entry in the users file will do both for the client and for a server that asks so.
    /// A password in clear is left to the server, which may have it checked elsewhere.
    pub(super) fn can_prove(&self, exchange: Exchange) -> bool {
        let (users, user) = (&self.listener.users, &self.startup.names.user);
        match (exchange, users.credential(user).map(|credential| &**credential)) {
            (Exchange::Cleartext, _) | (Exchange::Scram, Some(Credential::Md5(_))) => false,
            (Exchange::Scram, _) => users.has(user),
            (Exchange::Md5, credential) => credential.is_some(),
        }
    }

    /// Taken last of all, so that a stranger can neither hold one nor learn that there is none.
    pub(super) fn take_seat(&self) -> Result<Seat, Failure> {
        self.listener.rules.take_seat(&self.startup.names)
    }

    /// Lets the client in. Gives its cancel key, and whatever it has sent beyond its login.
    pub(super) async fn greet(
        &mut self,
        reports: &Reports,
    ) -> Result<(Registration, Buffer), Halt> {
        let task = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        let cancels = Registration::new(task, self.startup.version);
        let out = &mut self.channel.outbox;
        to_client::authentication(out, authentication::OK, b"");
        out.extend_from_slice(reports.messages());
        let key = cancels.key();
        to_client::backend_key_data(out, &key);
        self.listener.config.login_notice.iter().for_each(|text| to_client::notice(out, text, ""));
        to_client::ready_and_idle(out);
        self.channel.flush().await.map_err(ChannelError::from)?;
        self.visit.note_welcome(key.process, reports);
        Ok((cancels, mem::take(&mut self.channel.inbox)))
    }
}

impl<'a> Visitor<'a> {
    /// What the configuration has for the user that servers see.
    pub(super) fn configured_credential(&self) -> Option<&Arc<Credential>> {
        self.target.credential(self.listener)
    }

    /// Its startup parameters, then `presets`, and then its database's, the first that has each.
    pub(super) fn settings(&self, presets: &Settings) -> Cow<'a, Settings> {
        const APPLICATION: &[u8] = b"application_name";
        let (listener, own) = (self.listener, &self.startup.settings);
        let defaults = match listener.rules.database(&self.startup.names.database) {
            Some(database) => presets.over(&database.settings),
            None => Cow::Borrowed(presets),
        };
        let is_ignored = |name: &[u8]| {
            let mut ignored = listener.config.ignored_parameters.iter();
            ignored.any(|it| it.as_bytes().eq_ignore_ascii_case(name))
        };
        let mut settings = if own.iter().any(|(name, _)| is_ignored(name)) {
            let kept: Settings = own.iter().filter(|(name, _)| !is_ignored(name)).collect();
            Cow::Owned(kept.over(&defaults).into_owned())
        } else {
            own.over(&defaults)
        };
        if listener.config.address_in_application_name {
            let name =
                [own.get(APPLICATION).unwrap_or(b"app"), format!(" - {}", self.peer).as_bytes()]
                    .concat();
            let others = settings.iter().filter(|&(known, _)| known != APPLICATION);
            settings = Cow::Owned(others.chain([(APPLICATION, &name[..])]).collect());
        }
        settings
    }
}
