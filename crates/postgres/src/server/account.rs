//! What is remembered about one database and user, so that logins need no server.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::watch;

use crate::failure::Failure;
use crate::lock;
use crate::login::{Credential, Exchange, Gate, Names, Review, is_fresh, same_secret};
use crate::settings::{Reports, Settings};

/// Beyond this many sets of startup parameters in use, further clients each keep their own.
const PROFILE_LIMIT: usize = 256;

pub(crate) struct Account {
    pub(crate) names: Names,
    /// Changes whenever a server has no room for this account. The pool keeps its waiters waiting
    /// then, which a first login must not do.
    pub(crate) busy: watch::Sender<Option<Failure>>,
    pub(crate) review: Mutex<Option<Review>>,
    /// A password that was right last time waits here to be verified again.
    pub(crate) gate: Gate,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    credential: Option<Arc<Credential>>,
    origin: Origin,
    /// When a server held the secret that `credential` fits, if one is known to have.
    as_of: Option<Instant>,
    /// The password with which a server last let a client in, if it wanted one, and when.
    verified: Option<(Option<Arc<Credential>>, Instant)>,
    /// How a server last asked for a password, and when, unless it has done without one since.
    demand: Option<(Exchange, Instant)>,
    standing: Standing,
    /// What a server reports at login. Missing until one has let this account in.
    defaults: Option<Reports>,
    forgotten_at: Option<Instant>,
    profiles: HashMap<Arc<Settings>, Told>,
}

/// What an account's credential rests on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Origin {
    /// The configuration alone.
    #[default]
    Suggested,
    /// A client has proved it against a users file.
    File,
    /// A server has taken it, or holds a secret that it fits.
    Server,
}

/// What clients with one set of startup parameters are told.
struct Told {
    reports: Reports,
    is_guess: bool,
}

/// How the latest login to a server went.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Standing {
    /// None has succeeded, so there is no connection that could stand in for one.
    #[default]
    Untried,
    Admitted(Instant),
    Refused,
}

/// A client's startup parameters, and the values that it has been told. Like clients share both.
pub(crate) struct Profile {
    pub(crate) settings: Arc<Settings>,
    pub(crate) told: Reports,
}

impl Account {
    pub(super) fn new(names: Names) -> Self {
        let (review, gate, known) = Default::default();
        Self { names, busy: watch::Sender::new(None), review, gate, known }
    }

    /// `None` until a server has been heard from.
    pub(crate) fn profile(&self, settings: &Settings) -> Option<Profile> {
        let Known { defaults, profiles, .. } = &mut *lock(&self.known);
        let defaults = defaults.as_ref()?;
        if let Some((settings, told)) = profiles.get_key_value(settings) {
            return Some(Profile { settings: Arc::clone(settings), told: told.reports.clone() });
        }
        let profile =
            Profile { settings: Arc::new(settings.clone()), told: defaults.guess_with(settings) };
        if profiles.len() >= PROFILE_LIMIT {
            profiles.retain(|settings, _| Arc::strong_count(settings) > 1);
        }
        if profiles.len() < PROFILE_LIMIT {
            let told = Told { reports: profile.told.clone(), is_guess: true };
            profiles.insert(Arc::clone(&profile.settings), told);
        }
        Some(profile)
    }

    /// Whether a server may refuse these settings, or spell them otherwise than a profile does.
    pub(crate) fn is_guess(&self, settings: &Settings) -> bool {
        !settings.are_predictable()
            && lock(&self.known).profiles.get(settings).is_none_or(|told| told.is_guess)
    }

    /// Notes what a server really reports under `settings`, and gives the copy to keep.
    pub(crate) fn learn_reports(&self, settings: &Settings, reports: &Reports) -> Reports {
        let mut known = lock(&self.known);
        let Some(told) = known.profiles.get_mut(settings) else { return reports.clone() };
        if told.reports.digest() != reports.digest() {
            told.reports.clone_from(reports);
        }
        told.is_guess = false;
        told.reports.clone()
    }

    /// From a login that began `at` that time. One that was under way when the account was
    /// forgotten may tell of old defaults, or of a database that is gone.
    pub(crate) fn learn_defaults(&self, defaults: &Reports, at: Instant) {
        let mut known = lock(&self.known);
        if Some(at) < known.forgotten_at {
            return;
        }
        if known.defaults.as_ref().map(Reports::digest) != Some(defaults.digest()) {
            known.defaults = Some(defaults.clone());
            known.profiles.clear();
        }
    }

    /// A standby that `stands_in` may report otherwise, and is listened to only for want of better.
    pub(crate) fn learn_defaults_from(&self, stands_in: bool, defaults: &Reports, at: Instant) {
        if !stands_in || !self.is_known() {
            self.learn_defaults(defaults, at);
        }
    }

    pub(super) fn is_known(&self) -> bool {
        lock(&self.known).defaults.is_some()
    }

    /// The next login must ask a server again.
    pub(crate) fn forget(&self) {
        let mut known = lock(&self.known);
        (known.defaults, known.verified, known.demand, known.as_of) = (None, None, None, None);
        known.forgotten_at = Some(Instant::now());
    }

    /// A server has refused this account, so no connection that is still open may vouch for it.
    pub(crate) fn note_refusal(&self) {
        self.forget();
        let standing = &mut lock(&self.known).standing;
        if *standing != Standing::Untried {
            *standing = Standing::Refused;
        }
    }

    /// A server has let this account in, by a login that began `at` that time.
    pub(crate) fn note_admission(&self, at: Instant) {
        let standing = &mut lock(&self.known).standing;
        if !matches!(*standing, Standing::Admitted(later) if later > at) {
            *standing = Standing::Admitted(at);
        }
    }

    /// Whether a client that `arrived` needs a newer word from a server than there is.
    pub(crate) fn is_doubted(&self, arrived: Instant, ttl: Duration) -> bool {
        match lock(&self.known).standing {
            Standing::Untried => false,
            Standing::Admitted(at) => !is_fresh(at, arrived, ttl),
            Standing::Refused => true,
        }
    }

    pub(crate) fn is_refused(&self) -> bool {
        lock(&self.known).standing == Standing::Refused
    }

    /// Best first.
    pub(crate) fn credentials(&self) -> [Option<Arc<Credential>>; 2] {
        let Known { verified, credential, .. } = &*lock(&self.known);
        [credential.clone(), verified.as_ref().and_then(|(password, _)| password.clone())]
    }

    /// For a credential that a client has proved, against a secret that a server held `as_of` then.
    /// It displaces none that is newer, and one from a users file is older than any other.
    pub(crate) fn adopt(&self, credential: Arc<Credential>, as_of: Option<Instant>) {
        let mut known = lock(&self.known);
        if as_of < known.as_of {
            return;
        }
        (known.as_of, known.origin) = (as_of, as_of.map_or(Origin::File, |_| Origin::Server));
        // The one that is held has its stretched keys already.
        if !known.credential.as_ref().is_some_and(|held| held.is_same_as(&credential)) {
            known.credential = Some(credential);
        }
    }

    /// The last credential of a client's that a server has taken, or whose secret it held.
    pub(crate) fn vouched(&self) -> Option<Arc<Credential>> {
        let known = lock(&self.known);
        known.credential.clone().filter(|_| known.origin == Origin::Server)
    }

    /// For a credential that nothing has proved.
    pub(crate) fn suggest(&self, credential: &Arc<Credential>) {
        lock(&self.known).credential.get_or_insert_with(|| Arc::clone(credential));
    }

    /// The configuration has another credential for it, or none. One that a client has proved is
    /// kept for want of another, since that client may need further connections.
    pub(super) fn reconfigure(&self, credential: Option<&Arc<Credential>>) {
        let mut known = lock(&self.known);
        match (known.origin, credential) {
            (Origin::Server, _) | (Origin::File, None) => {}
            _ => (known.credential, known.origin) = (credential.cloned(), Origin::Suggested),
        }
    }

    /// For the clients of `earlier`, which a reload has led here as the same user.
    pub(crate) fn inherit(&self, earlier: &Self) {
        let (credential, origin) = {
            let known = lock(&earlier.known);
            (known.credential.clone(), known.origin)
        };
        let mut known = lock(&self.known);
        if origin != Origin::Suggested && known.origin == Origin::Suggested {
            (known.credential, known.origin) = (credential, origin);
        }
    }

    /// A server has let a client in with this password, or with none, by a login that began `at`.
    pub(crate) fn remember(&self, password: Option<Arc<Credential>>, at: Instant) {
        if let Some(password) = &password {
            self.adopt(Arc::clone(password), Some(at));
        }
        self.note_admission(at);
        let mut known = lock(&self.known);
        known.demand.take_if(|_| password.is_none());
        known.verified = Some((password, at));
    }

    pub(crate) fn note_demand(&self, demand: Exchange, at: Instant) {
        lock(&self.known).demand = Some((demand, at));
    }

    /// How a server last asked for a password, if it did, and when that was.
    pub(crate) fn last_demand(&self) -> Option<(Option<Exchange>, Instant)> {
        match *lock(&self.known) {
            Known { demand: Some((demand, at)), .. } => Some((Some(demand), at)),
            Known { verified: Some((None, at)), .. } => Some((None, at)),
            _ => None,
        }
    }

    /// When a server accepted `password`, if it has accepted no other since.
    pub(crate) fn verified_at(&self, password: &[u8]) -> Option<Instant> {
        let (verified, at) = lock(&self.known).verified.clone()?;
        same_secret(verified?.cleartext()?, password).then_some(at)
    }

    /// Whether the last client that a server let in needed a password, and when that was.
    pub(crate) fn last_verdict(&self) -> Option<(bool, Instant)> {
        lock(&self.known).verified.as_ref().map(|(password, at)| (password.is_some(), *at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_that_began_before_the_account_was_forgotten_teaches_it_nothing() {
        let account = Account::new(Names::default());
        let earlier = Instant::now() - Duration::from_millis(1);
        account.forget();
        account.learn_defaults(&Reports::default(), earlier);
        assert!(!account.is_known());
        account.learn_defaults(&Reports::default(), Instant::now());
        assert!(account.is_known());
    }
}
