//! `auth_query`: reading from a server the secrets of users whom the users file lacks.
//!
//! A SCRAM client is told the salt before anybody can tell that its password is a new one. So each
//! login waits for a lookup that begins after it has arrived, and like logins share one. What is
//! remembered is used only when the lookup fails or is slow.

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod line;
mod query;

use std::collections::HashMap;
use std::collections::hash_map::Entry as Place;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use stillwell_config::postgres as config;
use stillwell_runtime::net::{self, Deadline};
use stillwell_runtime::{Counter, Labels, Metric, Metrics};
use tokio::sync::watch;

use self::line::Line;
pub(super) use self::query::Found;
use super::{Credential, Names, PATIENCE};
use crate::failure::Failure;
use crate::listener::Listener;
use crate::lock;
use crate::server::Servers;

const LOOKUPS: Metric =
    Metric::new("stillwell_postgres_lookups_total", "Runs of auth_query, to find a user's secret");

/// Beyond this many answers, further ones are not remembered.
const MEMORY_LIMIT: usize = 10_000;

type Answer = watch::Sender<Option<Result<Found, Failure>>>;

/// One backend's. Its keys are the user that is looked up and the database that is asked.
pub(super) struct Lookups {
    user: Vec<u8>,
    password: Option<Arc<Credential>>,
    database: Option<Vec<u8>>,
    query: String,
    search_path: Option<String>,
    line: tokio::sync::Mutex<Line>,
    /// Held by the one lookup of a user who is not known to exist that may wait for `line`.
    unproven: tokio::sync::Mutex<()>,
    /// Lookups that have not begun, and may still be joined.
    queued: Mutex<HashMap<Names, Answer>>,
    /// With the time until which each is worth its room.
    remembered: Mutex<HashMap<Names, (Found, Instant)>>,
    count: Counter,
}

/// One lookup, which is a task of its own so that no login takes it along when it gives up.
struct Errand {
    lookups: Arc<Lookups>,
    servers: Arc<Servers>,
    names: Names,
    /// The `auth_user`'s, best first.
    credentials: Vec<Arc<Credential>>,
    ttl: Duration,
}

impl Lookups {
    /// `None` for a backend with no `auth_user`.
    pub(super) fn new(
        metrics: &Metrics,
        labels: &Labels,
        config: &config::Backend,
    ) -> Option<Self> {
        Some(Self {
            user: config.auth_user.clone()?.into_bytes(),
            password: config.auth_password.as_ref().map(Credential::configured),
            database: config.auth_database.clone().map(String::into_bytes),
            query: config.auth_query.as_deref().unwrap_or(query::DEFAULT).to_owned(),
            search_path: config.auth_search_path.clone(),
            line: Line::new(config).into(),
            unproven: Default::default(),
            queued: Mutex::default(),
            remembered: Mutex::default(),
            count: metrics.counter(LOOKUPS, labels),
        })
    }

    pub(super) fn asks_like(&self, other: &Self) -> bool {
        let password =
            |it: &Self| it.password.as_ref().map(|it| it.cleartext().map(<[u8]>::to_vec));
        (&self.user, &self.database, &self.query, &self.search_path, password(self))
            == (&other.user, &other.database, &other.query, &other.search_path, password(other))
    }

    /// A user who is unknown or may not log in is found too, with an entry that nothing satisfies.
    pub(super) async fn find(
        self: &Arc<Self>,
        servers: &Arc<Servers>,
        listener: &Listener,
        mut names: Names,
    ) -> Result<Found, Failure> {
        if let Some(database) = &self.database {
            names.database.clone_from(database);
        }
        let ttl = listener.config.auth_cache_ttl;
        let mut answer = match lock(&self.queued).entry(names.clone()) {
            Place::Occupied(place) => place.get().subscribe(),
            Place::Vacant(place) => {
                let own = [self.password.as_ref(), listener.users.credential(&self.user)];
                let fallback = servers.backend.driver().dialer.fallback();
                let errand = Errand {
                    lookups: Arc::clone(self),
                    servers: Arc::clone(servers),
                    names: names.clone(),
                    credentials: own.into_iter().flatten().cloned().chain(fallback).collect(),
                    ttl,
                };
                let answer = place.insert(Answer::new(None));
                net::spawn(errand.run(answer.clone()));
                answer.subscribe()
            }
        };
        let recall = || {
            let (found, _) = lock(&self.remembered).get(&names).cloned()?;
            (found.at.elapsed() < ttl).then_some(found)
        };
        let _ = Deadline::after(PATIENCE).bound(answer.changed()).await;
        if !matches!(*answer.borrow(), Some(Ok(_)))
            && let Some(found) = recall()
        {
            return Ok(found);
        }
        let answer = answer.wait_for(Option::is_some).await.ok().and_then(|answer| answer.clone());
        answer.unwrap_or_else(|| Err(Failure::unavailable("the lookup of the user was cut short")))
    }

    pub(super) async fn vacate(&self, servers: &Servers, database: &[u8]) {
        self.line.lock().await.leave(servers, database).await;
    }

    fn remember(&self, names: &Names, found: &mut Found, ttl: Duration) {
        let (now, mut remembered) = (Instant::now(), lock(&self.remembered));
        if let Some((earlier, _)) = remembered.remove(names) {
            found.inherit(earlier);
        }
        if remembered.len() >= MEMORY_LIMIT {
            remembered.retain(|_, (found, until)| found.is_real() && *until > now);
        }
        if remembered.len() < MEMORY_LIMIT {
            remembered.insert(names.clone(), (found.clone(), now + ttl));
        }
    }
}

impl Errand {
    async fn run(self, answer: Answer) {
        let Self { lookups, servers, names, ttl, .. } = &self;
        let turn = async {
            let is_known = lock(&lookups.remembered).get(names).is_some_and(|it| it.0.is_real());
            let _alone = if is_known { None } else { Some(lookups.unproven.lock().await) };
            let mut line = lookups.line.lock().await;
            line.pace().await;
            line
        };
        let mut line = tokio::select! {
            line = turn => line,
            () = self.abandoned(&answer) => return,
        };
        lock(&lookups.queued).remove(names);
        lookups.count.count();
        let mut found = line.ask(&self).await;
        if let Ok(found) = &mut found {
            lookups.remember(names, found, *ttl);
        }
        answer.send_replace(Some(found));
        if line.claim_upkeep() {
            drop(line);
            Line::close_when_unused(&lookups.line, servers).await;
        }
    }

    /// Returns once every login has left, and no other can join.
    async fn abandoned(&self, answer: &Answer) {
        loop {
            answer.closed().await;
            let mut queued = lock(&self.lookups.queued);
            if answer.is_closed() {
                queued.remove(&self.names);
                return;
            }
        }
    }
}
