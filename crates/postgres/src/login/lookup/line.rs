//! The one connection on which a backend looks users up.
//!
//! No client ever has it, so lookups go on while every pool is full, and see no client's settings.

use std::mem;
use std::time::{Duration, Instant};

use stillwell_config::postgres as config;
use stillwell_runtime::net::{sleep, sleep_until};
use tokio::sync::Mutex;

use super::query::{self, Fault};
use super::{Errand, Found};
use crate::cluster::Tether;
use crate::failure::{Failure, Reason};
use crate::login::Names;
use crate::login::apart::{self, Apart};
use crate::login::server::Request;
use crate::server::Servers;

/// These outrank what a role or the owner of a database has set as defaults.
const PARAMETERS: &[(&[u8], &[u8])] =
    &[(b"client_encoding", b"SQL_ASCII"), (b"application_name", b"stillwell auth_query")];

/// How far back unused turns count, so that a few logins together don't wait for each other.
const BURST: Duration = Duration::from_secs(1);
/// In a client's database the connection must be gone before `DROP DATABASE` gives up, after 5 s.
const KEEP_IN_CLIENTS_DATABASE: Duration = Duration::from_secs(1);
const KEEP_IN_AUTH_DATABASE: Duration = Duration::from_secs(30);

pub(super) struct Line {
    /// With its database.
    connection: Option<(Apart, Vec<u8>)>,
    last_used: Instant,
    keep: Duration,
    /// Whether a task is waiting to close the connection.
    has_upkeep: bool,
    next_turn: Instant,
    spacing: Duration,
}

impl Line {
    pub(super) fn new(config: &config::Backend) -> Self {
        Self {
            connection: None,
            last_used: Instant::now(),
            keep: match config.auth_database {
                Some(_) => KEEP_IN_AUTH_DATABASE,
                None => KEEP_IN_CLIENTS_DATABASE,
            },
            has_upkeep: false,
            next_turn: Instant::now(),
            spacing: Duration::from_secs(1) / config.auth_rate.max(1),
        }
    }

    /// Waits until `auth_rate` allows a lookup.
    pub(super) async fn pace(&mut self) {
        sleep_until(self.next_turn).await;
        let earliest = Instant::now().checked_sub(BURST).unwrap_or(self.next_turn);
        self.next_turn = self.next_turn.max(earliest) + self.spacing;
    }

    pub(super) async fn ask(&mut self, errand: &Errand) -> Result<Found, Failure> {
        let Errand { lookups, servers, names, credentials, .. } = errand;
        let is_current = |kept: &Apart| {
            servers.in_use() == Some(kept.server)
                && !kept.tether.as_ref().is_some_and(|tether| tether.has_ended())
                && !servers.is_withdrawn(kept.server, &kept.stream)
        };
        match self.take() {
            Some((kept, database)) if database == names.database && is_current(&kept) => {
                match self.run(kept, errand).await {
                    // The server may have ended it at any time since its last use.
                    Err(Fault::Lost(_)) => {}
                    answer => return answer.map_err(|fault| explain(fault, errand)),
                }
            }
            Some((kept, _)) => kept.close(servers).await,
            None => {}
        }
        let own = Names { database: names.database.clone(), user: lookups.user.clone() };
        let path = lookups.search_path.iter().map(|path| (&b"search_path"[..], path.as_bytes()));
        let parameters = &path.chain(PARAMETERS.iter().copied()).collect::<Vec<_>>();
        let request = Request { parameters, ..Request::new(&own, credentials) };
        // With a monitor, the second login waits for whichever server takes over.
        let mut may_repeat = servers.cluster().is_some();
        loop {
            let answer = match apart::log_in(servers, &request).await {
                Ok(connection) => self.run(connection, errand).await,
                Err(failure) => Err(Fault::Login(failure)),
            };
            if !(matches!(answer, Err(Fault::Lost(_))) && mem::take(&mut may_repeat)) {
                return answer.map_err(|fault| explain(fault, errand));
            }
        }
    }

    async fn run(&mut self, mut connection: Apart, errand: &Errand) -> Result<Found, Fault> {
        let Errand { lookups, servers, names, .. } = errand;
        let run = query::run(&mut connection.stream, &lookups.query, &names.user);
        let run = async {
            tokio::select! {
                biased;
                answer = run => answer,
                () = Tether::ended(connection.tether.as_deref()) => {
                    Err(Fault::Lost("the server is no longer in use".into()))
                }
            }
        };
        let answer = servers.errand_deadline().bound(run).await;
        let answer =
            answer.unwrap_or_else(|_| Err(Fault::Lost("no answer within connect_timeout".into())));
        if !matches!(answer, Err(Fault::Lost(_))) {
            self.connection = Some((connection, names.database.clone()));
            self.last_used = Instant::now();
        }
        answer
    }

    /// Its last user may have been on another worker.
    fn take(&mut self) -> Option<(Apart, Vec<u8>)> {
        let mut kept = self.connection.take()?;
        kept.0.stream.move_here().ok().map(|()| kept)
    }

    pub(super) async fn leave(&mut self, servers: &Servers, database: &[u8]) {
        if self.connection.as_ref().is_some_and(|(_, own)| own == database)
            && let Some((connection, _)) = self.take()
        {
            connection.close(servers).await;
        }
    }

    /// Whether the caller is to go on to [`Self::close_when_unused`].
    pub(super) fn claim_upkeep(&mut self) -> bool {
        self.connection.is_some() && !mem::replace(&mut self.has_upkeep, true)
    }

    pub(super) async fn close_when_unused(line: &Mutex<Self>, servers: &Servers) {
        loop {
            let mut line = line.lock().await;
            let Some(left) = line.keep.checked_sub(line.last_used.elapsed()) else {
                line.has_upkeep = false;
                if let Some((connection, _)) = line.take() {
                    connection.close(servers).await;
                }
                return;
            };
            drop(line);
            sleep(left).await;
        }
    }
}

/// The client has proved nothing yet, so the cause goes to the log alone, unless it is one that a
/// server would tell anybody.
fn explain(fault: Fault, errand: &Errand) -> Failure {
    let error = match fault {
        Fault::Lost(cause) => {
            return Failure::unavailable(format_args!("a lookup failed: {cause}"));
        }
        Fault::Login(failure) => match failure.reason() {
            Reason::ServerUnavailable | Reason::ServerBusy => return failure,
            _ if failure.sqlstate() == "3D000" && errand.lookups.database.is_none() => {
                return failure;
            }
            _ => format!("auth_user cannot log in: {}", failure.message()),
        },
        Fault::Query(cause) => cause,
    };
    let database = String::from_utf8_lossy(&errand.names.database);
    tracing::warn!(?database, ?error, "cannot look a user up");
    Failure::new(Reason::LookupFailed, "the user cannot be looked up")
        .with_hint("Stillwell's log has the cause. Check the backend's auth_user and auth_query.")
}
