//! The login of a replication client, which is given a server connection of its own.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use super::apart::{self, Apart};
use super::policy::{Exchange, Proof};
use super::server::Request;
use super::visitor::Visitor;
use super::{Credential, Halt, Names};
use crate::failure::{Failure, Reason};
use crate::replication::{Kind, Link};
use crate::server::Seat;
use crate::settings::Settings;

type Parameter<'a> = (&'a [u8], &'a [u8]);

pub(super) async fn log_in(
    visitor: &mut Visitor<'_>,
    proof: Proof,
    kind: Kind,
) -> Result<(Link, Seat), Halt> {
    let startup = visitor.startup;
    let settings = visitor.settings(&Settings::default());
    let parameters = parameters(&settings, kind)?;
    let (servers, names) = (Arc::clone(&visitor.target.servers), visitor.target.names.clone());
    let mut credentials = Vec::new();
    let mut checked = None;
    match proof {
        Proof::None => credentials.extend(visitor.check_user().await?.map(|it| it.credential)),
        Proof::Secret(exchange) => credentials.push(visitor.prove(exchange).await?.credential),
        Proof::Server | Proof::Passthrough => {
            let own = visitor.target.as_user(&startup.names.user);
            // The client need not be fit for replication, if another user is forced on it.
            let parameters = if own == names { &parameters[..] } else { &[] };
            let connection = ask_server(visitor, proof, &own, parameters).await?;
            if own == names {
                checked = Some(connection);
            } else {
                connection.close(&servers).await;
            }
        }
    }
    let connection = match checked {
        Some(connection) => connection,
        None => {
            credentials.retain(|_| visitor.target.forced.is_none());
            credentials.extend(visitor.configured_credential().cloned());
            credentials.extend(servers.backend.driver().dialer.fallback());
            let request = Request { parameters: &parameters, ..Request::new(&names, &credentials) };
            visitor.channel.unless_closed(apart::log_in(&servers, &request)).await??
        }
    };
    let seat = visitor.take_seat()?;
    let (cancels, inbox) = visitor.greet(&connection.welcome.reports).await?;
    Ok((Link { servers, connection, cancels, inbox }, seat))
}

/// The login that checks the password is the connection itself. Nothing of it is remembered.
async fn ask_server(
    visitor: &mut Visitor<'_>,
    proof: Proof,
    names: &Names,
    parameters: &[Parameter<'_>],
) -> Result<Apart, Halt> {
    let servers = Arc::clone(&visitor.target.servers);
    let request = Request { parameters, ..Request::new(names, &[]) };
    let mut demand = None;
    if proof == Proof::Passthrough {
        let kind = AtomicU32::default();
        let request = Request { demand: Some(&kind), ..request };
        let attempt = servers.verifier.queue(&names.user, apart::log_in(&servers, &request));
        match visitor.channel.unless_closed(attempt).await? {
            Err(failure) if failure.reason() == Reason::NoCredential => {}
            answer => return Ok(answer?),
        }
        let mirrors = visitor.listener.config.mirror_challenges;
        demand = mirrors.then_some(Exchange::of(kind.into_inner()));
    }
    let credentials = [match demand.filter(|&exchange| visitor.can_prove(exchange)) {
        Some(exchange) => visitor.prove(exchange).await?.credential,
        None => Arc::new(Credential::password(&visitor.ask_password(demand).await?)),
    }];
    let request = Request { credentials: &credentials, must_challenge: true, ..request };
    let attempt = servers.verifier.queue(&names.user, apart::log_in(&servers, &request));
    Ok(visitor.channel.unless_closed(attempt).await??)
}

/// The client's settings go into the startup packet, where some names mean more than a setting:
/// `-c user=postgres` must not replace the user that was checked.
fn parameters(settings: &Settings, kind: Kind) -> Result<Vec<Parameter<'_>>, Failure> {
    let is_reserved = |name: &[u8]| {
        matches!(name, b"user" | b"database" | b"options" | b"replication")
            || name.starts_with(b"_pq_.")
    };
    if let Some((name, _)) = settings.iter().find(|(name, _)| is_reserved(name)) {
        let message = format!("\"{}\" is not a setting", String::from_utf8_lossy(name));
        return Err(Failure::new(Reason::BadSetting, message)
            .with_sqlstate("42704")
            .with_hint("Give it as a connection parameter, in lower case."));
    }
    let value: &[u8] = match kind {
        Kind::Physical => b"true",
        Kind::Logical => b"database",
    };
    Ok(settings.iter().chain([(&b"replication"[..], value)]).collect())
}
