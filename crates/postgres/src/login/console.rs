//! The login of a client of the console, which is a database that no server has.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use stillwell_config::postgres::Auth;
use stillwell_runtime::Client;
use stillwell_runtime::net::{Buffer, Deadline};

use super::policy::{Exchange, Proof};
use super::startup::Startup;
use super::target::Target;
use super::verifier::Claim;
use super::visitor::Visitor;
use super::{Admitted, Halt, PATIENCE, admit, judge, same_secret, scram};
use crate::console::{Operator, Role};
use crate::failure::{Failure, Reason};
use crate::listener::Listener;
use crate::lock;
use crate::settings::Reports;
use crate::visit::Visit;
use crate::wire::Channel;

/// Anybody can claim an admin's name, and so hold a reserved seat for this long.
const RESERVED_LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

const REPORTS: [&str; 8] = [
    "server_version\x001.18.0/stillwell\0",
    "server_encoding\0UTF8\0",
    "client_encoding\0UTF8\0",
    "DateStyle\0ISO\0",
    "TimeZone\0UTC\0",
    "integer_datetimes\0on\0",
    "standard_conforming_strings\0on\0",
    "application_name\0\0",
];

/// The password that a backend's servers last accepted from each user of the console, who needs it
/// most when they are down. An empty one stands for none.
pub(crate) struct Vouched {
    key: [u8; 32],
    digests: Mutex<HashMap<Whose, [u8; 32]>>,
}

/// It has no target if its listener has no backend.
type Operating<'a> = Visitor<'a, Option<Target>>;

/// A backend and a user.
type Whose = (String, Vec<u8>);

/// A client that may be an operator takes a reserved seat, for as long as any is free.
pub(super) async fn enter(
    listener: &Listener,
    client: &mut Client,
    inbox: Buffer,
    startup: &Startup,
    visit: &Visit,
) -> Result<Admitted, Halt> {
    let (user, seats) = (&startup.names.user, &listener.console.reserved_seats);
    let is_owner = is_owner(listener, client, user);
    let role = Operator::role(listener, user, is_owner).ok();
    let seat = role.and_then(|_| Arc::clone(seats).try_acquire_owned().ok());
    if seat.is_some() {
        let timeout = listener.config.login_timeout.min(RESERVED_LOGIN_TIMEOUT);
        client.deadline.set_after(Instant::now(), timeout);
    } else {
        admit(listener, client).await?;
    }
    let peer = client.peer();
    let Client { stream, deadline, .. } = client;
    let login = async {
        let mut channel = Channel::new(stream);
        channel.inbox = inbox;
        let proof = judge(listener, &mut channel, startup, peer).await;
        let proof = if is_owner { None } else { Some(proof?) };
        let target = Target::of_console(listener, user);
        log_in(&mut Visitor { listener, channel, peer, startup, visit, target }, proof).await
    };
    Ok(Admitted::Console(Box::new(deadline.bound(login).await??), seat))
}

/// Whether it is the `socket_admin`, and runs as this process's own system user.
fn is_owner(listener: &Listener, client: &Client, user: &[u8]) -> bool {
    // Behind a proxy, the process at the other end is not the client.
    Operator::is_socket_admin(listener, user)
        && listener.config.listening.proxies.header_senders().is_none()
        && client.stream.peer_user_id() == Some(rustix::process::geteuid().as_raw())
}

/// Whether the user is listed is told only to a client that has shown who it is. The owner of the
/// process has no `proof` to give.
async fn log_in(visitor: &mut Operating<'_>, proof: Option<Proof>) -> Result<Operator, Halt> {
    let (listener, user, is_owner) =
        (visitor.listener, &visitor.startup.names.user, proof.is_none());
    let is_proved = match proof {
        Some(proof) => prove(visitor, proof).await?,
        None => true,
    };
    let role = Operator::role(listener, user, is_owner)?;
    let is_trusted = is_proved || visitor.peer.is_local() || listener.config.trust_remote_admins;
    let ceiling = if is_trusted { role } else { Role::Observer };
    let mut reports = Reports::default();
    REPORTS.iter().try_for_each(|report| reports.hear(report.as_bytes()))?;
    let application =
        visitor.startup.settings.iter().filter(|(name, _)| name == b"application_name");
    let (cancels, inbox) = visitor.greet(&reports.guess_with(&application.collect())).await?;
    Ok(Operator { user: user.clone(), ceiling, is_owner, cancels, inbox })
}

/// Tells whether it counts as proved from any host.
async fn prove(visitor: &mut Operating<'_>, proof: Proof) -> Result<bool, Halt> {
    let (listener, user) = (visitor.listener, &visitor.startup.names.user);
    Ok(match proof {
        Proof::None => {
            visitor.check_user().await?;
            !matches!(listener.config.auth, Auth::Trust | Auth::Any)
        }
        Proof::Secret(exchange) => visitor.prove(exchange).await.map(|_| true)?,
        Proof::Server | Proof::Passthrough if listener.users.has(user) => {
            visitor.check_privacy()?;
            visitor.prove(Exchange::Cleartext).await.map(|_| true)?
        }
        Proof::Server | Proof::Passthrough => ask_server(visitor, proof).await?,
    })
}

/// Tells whether it took a password.
async fn ask_server(visitor: &mut Operating<'_>, proof: Proof) -> Result<bool, Halt> {
    let (listener, user) = (visitor.listener, &visitor.startup.names.user);
    let Some(target) = &visitor.target else {
        visitor.check_privacy()?;
        return visitor.prove(Exchange::Cleartext).await.map(|_| true);
    };
    let (servers, names) = (Arc::clone(&target.servers), target.as_user(user));
    let claim = Claim { servers: &servers, names: &names, ttl: listener.config.auth_cache_ttl };
    let is_kept = !claim.ttl.is_zero() && Operator::role(listener, user, false).is_ok();
    let whose = is_kept.then(|| (servers.backend.name().to_owned(), user.clone()));
    let vouched = &listener.console.vouched;
    if proof == Proof::Passthrough && !vouched.has_password(whose.as_ref()) {
        let check = vouched.check(whose.clone(), b"", claim.needs_no_password());
        if visitor.channel.unless_closed(Box::pin(check)).await?? {
            return Ok(false);
        }
    }
    let password = visitor.ask_password(None).await?;
    let verify = async { claim.verify(&password).await.map(|()| true) };
    Ok(visitor.channel.unless_closed(Box::pin(vouched.check(whose, &password, verify))).await??)
}

impl Vouched {
    pub(crate) fn new() -> Self {
        Self { key: rand::random(), digests: Mutex::default() }
    }

    fn has_password(&self, whose: Option<&Whose>) -> bool {
        let digest = whose.and_then(|whose| lock(&self.digests).get(whose).copied());
        digest.is_some_and(|digest| digest != scram::sign(&self.key, b""))
    }

    /// A server's verdict counts if there is one in time, and otherwise the last that there was.
    async fn check(
        &self,
        whose: Option<Whose>,
        password: &[u8],
        verdict: impl Future<Output = Result<bool, Failure>>,
    ) -> Result<bool, Failure> {
        let verdict = pin!(verdict);
        let Some(whose) = whose else { return verdict.await };
        let digest = scram::sign(&self.key, password);
        let was_right = lock(&self.digests).get(&whose).is_some_and(|it| same_secret(it, &digest));
        let mut patience = if was_right { Deadline::after(PATIENCE) } else { Deadline::new() };
        let Ok(verdict) = patience.bound(verdict).await else { return Ok(true) };
        match &verdict {
            Ok(true) => _ = lock(&self.digests).insert(whose, digest),
            Err(failure) if was_right && is_no_verdict(failure) => return Ok(true),
            _ if was_right => _ = lock(&self.digests).remove(&whose),
            _ => {}
        }
        verdict
    }
}

fn is_no_verdict(failure: &Failure) -> bool {
    use Reason::*;
    matches!(failure.reason(), ServerUnavailable | ServerBusy | ServerLost | QueueTimeout)
}
