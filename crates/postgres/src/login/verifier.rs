//! `auth = "server"` and `"passthrough"`: a login to the server decides whether a client gets in.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use stillwell_config::postgres as config;
use stillwell_runtime::net::{self, sleep_until};
use stillwell_runtime::{Counter, Labels, Metric, Metrics};

use super::gate::Question;
use super::lookup::Lookups;
use super::server::Request;
use super::{Credential, Exchange, Gate, Names, apart, is_fresh, scram};
use crate::failure::{Failure, Reason};
use crate::lock;
use crate::server::Servers;

const VERIFICATIONS: Metric = Metric::new(
    "stillwell_postgres_verifications_total",
    "Logins made to a server to check a client's password or role",
);

/// One backend's reserved connection, and the queue for it.
pub(crate) struct Verifier {
    /// Held for as long as the connection is open. Tells when the next may be.
    reserved: tokio::sync::Mutex<Instant>,
    /// Held by the one unproven claim that may be in the queue for `reserved`. Anybody can bring any
    /// number of those, under as many names.
    unproven: tokio::sync::Mutex<()>,
    /// Logins a second.
    rate: AtomicU32,
    /// Each user has at most one guess in the queue for `reserved`, so users take turns.
    gates: Mutex<HashMap<Vec<u8>, Arc<Gate>>>,
    question_key: [u8; 32],
    verifications: Counter,
    lookups: ArcSwapOption<Lookups>,
}

impl Verifier {
    pub(crate) fn new(metrics: &Metrics, labels: &Labels, config: &config::Backend) -> Self {
        Self {
            reserved: Instant::now().into(),
            unproven: Default::default(),
            rate: config.auth_rate.into(),
            gates: Mutex::default(),
            question_key: rand::random(),
            verifications: metrics.counter(VERIFICATIONS, labels),
            lookups: Lookups::new(metrics, labels, config).map(Arc::new).into(),
        }
    }

    /// With `asks_anew`, no lookup goes on with its connection or with what it has found.
    pub(crate) fn reconfigure(
        &self,
        metrics: &Metrics,
        labels: &Labels,
        config: &config::Backend,
        asks_anew: bool,
    ) {
        let (new, old_rate) = (
            Lookups::new(metrics, labels, config),
            self.rate.swap(config.auth_rate, Ordering::Relaxed),
        );
        let is_alike =
            self.lookups().zip(new.as_ref()).is_some_and(|(old, new)| old.asks_like(new));
        if asks_anew || !is_alike || old_rate != config.auth_rate {
            self.lookups.store(new.map(Arc::new));
        }
    }

    /// `None` for a backend with no `auth_user`.
    pub(super) fn lookups(&self) -> Option<Arc<Lookups>> {
        self.lookups.load_full()
    }

    /// Starts to close the connection that looks users up, if it is to that database.
    pub(crate) fn vacate(servers: Arc<Servers>, database: &[u8]) {
        if let Some(lookups) = servers.verifier.lookups() {
            let database = database.to_vec();
            net::spawn(async move { lookups.vacate(&servers, &database).await });
        }
    }

    /// Runs a stranger's attempt to be `user`, whose answer no other login can share.
    pub(super) async fn queue<T>(
        &self,
        user: &[u8],
        attempt: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let attempt = self.behind_known(attempt);
        UserGate::enter(self, user).gate.pass(rand::random(), || None, attempt).await
    }

    /// [`Self::in_turn`], for a login that is not like one that has worked before.
    async fn behind_known<T>(&self, login: impl Future<Output = T>) -> T {
        let _alone = self.unproven.lock().await;
        self.in_turn(login).await
    }

    /// Runs one login at a time, and no more than `auth_rate` allows.
    pub(super) async fn in_turn<T>(&self, login: impl Future<Output = T>) -> T {
        let mut next_allowed = self.reserved.lock().await;
        sleep_until(*next_allowed).await;
        *next_allowed =
            Instant::now() + Duration::from_secs(1) / self.rate.load(Ordering::Relaxed).max(1);
        self.verifications.count();
        login.await
    }
}

/// One client's claim that a server would let it in. Only a success changes what is remembered.
pub(super) struct Claim<'a> {
    pub(super) servers: &'a Servers,
    pub(super) names: &'a Names,
    /// For how long an earlier answer of the server's holds.
    pub(super) ttl: Duration,
}

impl Claim<'_> {
    pub(super) async fn verify(&self, password: &[u8]) -> Result<(), Failure> {
        let (arrived, verifier) = (Instant::now(), &self.servers.verifier);
        let remembered = || {
            let account = self.servers.pools.find(self.names)?;
            let at = account.verified_at(password)?;
            Some((account, is_fresh(at, arrived, self.ttl)))
        };
        let known = || remembered().and_then(|(_, is_fresh)| is_fresh.then_some(()));
        let ask = || self.ask(Some(password), None);
        match remembered() {
            Some((_, true)) => Ok(()),
            // It was right last time, so it doesn't wait behind guesses at the same user's password.
            Some((account, false)) => {
                account
                    .gate
                    .pass(self.question(password), known, Box::pin(verifier.in_turn(ask())))
                    .await
            }
            None => {
                let entered = UserGate::enter(verifier, &self.names.user);
                let ask = Box::pin(verifier.behind_known(ask()));
                entered.gate.pass(self.question(password), known, ask).await
            }
        }
    }

    /// Whether the server lets this user in without asking for one.
    pub(super) async fn needs_no_password(&self) -> Result<bool, Failure> {
        let (arrived, verifier) = (Instant::now(), &self.servers.verifier);
        let known = || {
            let (had_password, at) = self.servers.pools.find(self.names)?.last_verdict()?;
            is_fresh(at, arrived, self.ttl).then_some(!had_password)
        };
        if let Some(answer) = known() {
            return Ok(answer);
        }
        let ask = async { Box::pin(self.ask_without_password(None)).await.map(|()| true) };
        let entered = UserGate::enter(verifier, &self.names.user);
        match entered.gate.pass(self.question(b""), known, ask).await {
            Err(failure) if failure.reason() == Reason::NoCredential => Ok(false),
            answer => answer,
        }
    }

    /// How the server asks this user for a password, if it does.
    pub(super) async fn demand(&self) -> Result<Option<Exchange>, Failure> {
        let (arrived, Servers { verifier, pools, .. }) = (Instant::now(), self.servers);
        let known = || {
            let (demand, at) = pools.find(self.names)?.last_demand()?;
            is_fresh(at, arrived, self.ttl).then_some(demand)
        };
        if let Some(demand) = known() {
            return Ok(demand);
        }
        let ask = async {
            let (started, kind) = (Instant::now(), AtomicU32::default());
            match self.ask_without_password(Some(&kind)).await {
                Err(failure) if failure.reason() == Reason::NoCredential => {
                    let demand = Exchange::of(kind.into_inner());
                    pools.find(self.names).inspect(|it| it.note_demand(demand, started));
                    Ok(Some(demand))
                }
                answer => answer.map(|()| None),
            }
        };
        // No password holds a zero byte.
        let entered = UserGate::enter(verifier, &self.names.user);
        entered.gate.pass(self.question(b"\0"), known, Box::pin(ask)).await
    }

    async fn ask_without_password(&self, demand: Option<&AtomicU32>) -> Result<(), Failure> {
        let (Servers { verifier, pools, .. }, ask) =
            (self.servers, Box::pin(self.ask(None, demand)));
        let is_known = pools.find(self.names).is_some();
        if is_known { verifier.in_turn(ask).await } else { verifier.behind_known(ask).await }
    }

    fn question(&self, password: &[u8]) -> Question {
        let text = [&self.names.database, &[0][..], password].concat();
        scram::sign(&self.servers.verifier.question_key, &text)
    }

    async fn ask(
        &self,
        password: Option<&[u8]>,
        demand: Option<&AtomicU32>,
    ) -> Result<(), Failure> {
        let credential = password.map(|password| Arc::new(Credential::password(password)));
        let (started, lacks_only_room) = (Instant::now(), AtomicBool::new(false));
        let request = Request {
            must_challenge: password.is_some(),
            lacks_only_room: Some(&lacks_only_room),
            demand,
            ..Request::new(self.names, credential.as_slice())
        };
        let connection = match apart::log_in(self.servers, &request).await {
            Ok(connection) => connection,
            // It may be the pool that has filled the limit, and its connections can serve.
            Err(failure) => {
                let account = self.servers.pools.find(self.names);
                let account = account.filter(|_| lacks_only_room.load(Ordering::Relaxed));
                account.ok_or(failure)?.remember(credential, started);
                return Ok(());
            }
        };
        let stands_in = connection.stands_in(self.servers);
        self.servers.pools.admit(self.names, |account| {
            account.learn_defaults_from(stands_in, &connection.welcome.reports, started);
            account.remember(credential, started);
        });
        connection.close(self.servers).await;
        Ok(())
    }
}

/// A user's gate, which exists for as long as anyone waits at it.
struct UserGate<'a> {
    verifier: &'a Verifier,
    user: &'a [u8],
    gate: Arc<Gate>,
}

impl<'a> UserGate<'a> {
    fn enter(verifier: &'a Verifier, user: &'a [u8]) -> Self {
        let gate = Arc::clone(lock(&verifier.gates).entry(user.to_vec()).or_default());
        Self { verifier, user, gate }
    }
}

impl Drop for UserGate<'_> {
    fn drop(&mut self) {
        // The handle is given up under the lock, so that the last two can't each see the other's.
        let mut gates = lock(&self.verifier.gates);
        if Arc::strong_count(&std::mem::take(&mut self.gate)) == 2 {
            gates.remove(self.user);
        }
    }
}
