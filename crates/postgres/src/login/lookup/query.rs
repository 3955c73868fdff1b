//! One run of `auth_query`, and what its rows mean.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::failure::{Failure, Reason};
use crate::login::credential::{Credential, Md5Hash};
use crate::login::same_secret;
use crate::login::scram::{ITERATIONS, ITERATIONS_LIMIT};
use crate::login::users::{Entry, Users};
use crate::wire::tag::server;
use crate::wire::{Channel, Conduit, Fields, Malformed, to_server};

pub(super) const DEFAULT: &str = "SELECT rolname, rolpassword FROM pg_authid WHERE rolname = $1";

/// Follows every `auth_query`, which need not think of expiry or NOLOGIN. It gives the seconds for
/// which the password is still good, and how the server stores new ones. Any role may run it.
const STANDING: &str = "SELECT (SELECT CASE WHEN rolcanlogin \
    THEN date_part('epoch', rolvaliduntil) - date_part('epoch', now()) ELSE 0 END \
    FROM pg_roles WHERE rolname = $1), \
    current_setting('password_encryption'), current_setting('scram_iterations', true)";

/// A name that is not valid in the database's encoding, and so is nobody's.
const INVALID_TEXT: &str = "22021";

type Row = Vec<Option<Vec<u8>>>;

pub(super) enum Fault {
    Login(Failure),
    Lost(String),
    /// The connection is still fit for use.
    Query(String),
}

#[derive(Clone)]
pub(in crate::login) struct Found {
    /// When the server was asked.
    pub(in crate::login) at: Instant,
    /// The query has a row for the user, be it without a secret.
    pub(in crate::login) is_listed: bool,
    /// The secret as the server has it, and ready to check against.
    real: Option<(Vec<u8>, Entry)>,
    lifetime: Option<Duration>,
    /// Those of a new secret on this server. `None` if it stores md5 hashes.
    iterations: Option<u32>,
}

impl Found {
    pub(in crate::login) fn entry(&self, user: &[u8], users: &Users) -> Entry {
        let has_expired = self.lifetime.is_some_and(|lifetime| self.at.elapsed() >= lifetime);
        match (&self.real, self.iterations) {
            (Some((_, entry)), _) if !has_expired => entry.clone(),
            (_, Some(_)) => users.decoy(user, self.iterations),
            (_, None) => {
                let hash = Md5Hash::of(&rand::random::<[u8; 16]>(), user);
                Entry::Credential(Arc::new(Credential::Md5(hash)))
            }
        }
    }

    /// The secret, if it is enough to log in to a server with.
    pub(in crate::login) fn credential(&self) -> Option<Arc<Credential>> {
        match &self.real {
            Some((_, Entry::Credential(credential))) => Some(Arc::clone(credential)),
            _ => None,
        }
    }

    pub(super) fn is_real(&self) -> bool {
        self.real.is_some()
    }

    /// Keeps the earlier entry if the secret is the same, since it may hold stretched keys.
    pub(super) fn inherit(&mut self, earlier: Self) {
        if let (Some((secret, entry)), Some((old_secret, old_entry))) =
            (&mut self.real, earlier.real)
            && same_secret(secret, &old_secret)
        {
            *entry = old_entry;
        }
    }
}

pub(super) async fn run(
    stream: &mut impl Conduit,
    query: &str,
    user: &[u8],
) -> Result<Found, Fault> {
    let (at, mut channel) = (Instant::now(), Channel::new(stream));
    to_server::run(&mut channel.outbox, query, &[user]);
    to_server::run(&mut channel.outbox, STANDING, &[user]);
    to_server::sync(&mut channel.outbox);
    let (mut rows, mut statement, mut error) = ([Vec::new(), Vec::new()], 0, None);
    let inquiry = channel.inquire(|tag, body| {
        match (tag, rows.get_mut(statement)) {
            (server::DATA_ROW, Some(rows)) if rows.len() < 2 => rows.push(columns(body)?),
            (server::COMMAND_COMPLETE | server::EMPTY_QUERY, _) => statement += 1,
            (server::ERROR, _) => error = Some(Failure::from_server(Reason::LookupFailed, body)),
            _ => {}
        }
        Ok(())
    });
    inquiry.await.map_err(|cause| Fault::Lost(cause.to_string()))?;
    match error {
        Some(error) if error.sqlstate() != INVALID_TEXT => Err(Fault::Query(describe(&error))),
        Some(_) => read(at, user, &[], &[]),
        None => read(at, user, &rows[0], &rows[1]),
    }
}

fn read(at: Instant, user: &[u8], rows: &[Row], standing: &[Row]) -> Result<Found, Fault> {
    let secret = match rows {
        [] => None,
        // A row for another user says nothing about this one.
        [row] if row.len() == 2 => row[1].as_deref().filter(|_| row[0].as_deref() == Some(user)),
        [_] => return Err(Fault::Query("auth_query must give two columns".into())),
        _ => return Err(Fault::Query("auth_query gave more than one row".into())),
    };
    let fact = |index: usize| str::from_utf8(standing.first()?.get(index)?.as_deref()?).ok();
    let seconds = fact(0).map(|text| text.parse::<f64>().unwrap_or(0.0).max(0.0));
    let iterations = fact(2).and_then(|text| text.parse().ok()).unwrap_or(ITERATIONS);
    let secret = secret.filter(|secret| !secret.is_empty());
    Ok(Found {
        at,
        is_listed: rows.iter().any(|row| row[0].as_deref() == Some(user)),
        real: secret.and_then(|secret| Some((secret.to_vec(), Entry::parse(user, secret)?))),
        lifetime: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        iterations: (fact(1) != Some("md5")).then(|| iterations.clamp(1, ITERATIONS_LIMIT)),
    })
}

/// An error that is not about the query's text or privileges may quote a value, and so a secret.
fn describe(error: &Failure) -> String {
    match error.sqlstate().as_bytes() {
        [b'4', b'2', ..] | [b'3', b'F', ..] => format!("auth_query failed: {}", error.message()),
        _ => format!("auth_query failed with SQLSTATE {}; see the server's log", error.sqlstate()),
    }
}

fn columns(body: &[u8]) -> Result<Row, Malformed> {
    let mut fields = Fields(body);
    (0..fields.u16()?).map(|_| Ok(fields.value()?.map(<[u8]>::to_vec))).collect()
}
