//! One address of a configured server, for as long as it is one.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use arc_swap::ArcSwap;
use stillwell_config::{Address, Secret, Server};
use stillwell_pool::balance::{Outage, stable_hash};
use tokio::sync::Notify;

use super::Roster;
use super::book::ServerRow;
use crate::Figures;

/// What checks have found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// It gets no work, and requests that have nowhere else to go wait for it.
    Unchecked,
    Up,
    /// It takes only the clients that are already its own.
    Draining,
    Down,
}

/// What traffic has shown of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A TCP client has a connection that is ready for its bytes.
    Connected,
    Unreachable,
    /// It answered with this HTTP status.
    Answered(u16),
    /// An exchange failed by the server's fault: a reset, a timeout or an invalid response.
    Failed,
}

/// Whoever decides on the conditions of a roster's members. It is called with no lock held.
pub(crate) trait Judge: Send + Sync {
    /// Runs on the workers.
    fn observe(&self, member: &Arc<Member>, outcome: Outcome);

    /// A pause is ending, in which the servers may have been restarted.
    fn reconsider(&self);

    /// Its verdicts, for [`Self::import`] in the next process.
    fn export(&self) -> serde_json::Value;

    fn import(&self, verdicts: &serde_json::Value);
}

pub struct Member {
    roster: Weak<Roster>,
    pub(super) slot: usize,
    address: Address,
    pub(super) profile: ArcSwap<Profile>,
    /// Its server had checks when it came.
    pub(crate) began_unchecked: bool,
    pub(super) has_siblings: AtomicBool,
    /// The leases of its slot's earlier members.
    pub(super) inherited_uses: u64,
    pub(super) outage: Mutex<Outage>,
    pub(super) withdrawal: Signal,
    pub(super) cut: Signal,
    figures: Figures,
    notes: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// What the configuration says of a member, and a reload can change.
pub(super) struct Profile {
    server: Arc<Server>,
    /// The value of its server's sticky cookie, and one that tells it from that server's other members.
    cookies: [String; 2],
    /// The hashes of those.
    pub(super) tokens: [u64; 2],
    /// A named server keeps its hashes when its configured address changes.
    pub(super) identity: u64,
}

impl Profile {
    pub(super) fn new(server: &Arc<Server>, address: &Address, secret: Option<&Secret>) -> Self {
        let disguise = |text: String| {
            let parts = [secret.map_or("", Secret::expose), &text];
            format!("{:016x}", stable_hash(parts.map(str::as_bytes)))
        };
        let cookie = server.cookie.clone().unwrap_or_else(|| disguise(server.label()));
        let exact = format!("{cookie}.{}", disguise(address.to_string()));
        let found = if *address == server.address { String::new() } else { address.to_string() };
        Self {
            server: Arc::clone(server),
            tokens: [&cookie, &exact].map(|value| stable_hash([value.as_bytes()])),
            cookies: [cookie, exact],
            identity: stable_hash([server.label().as_bytes(), found.as_bytes()]),
        }
    }
}

impl Member {
    pub(super) fn new(
        roster: &Arc<Roster>,
        slot: usize,
        server: &ServerRow,
        address: &Address,
        secret: Option<&Secret>,
    ) -> Self {
        Self {
            roster: Arc::downgrade(roster),
            slot,
            address: address.clone(),
            profile: ArcSwap::from_pointee(Profile::new(&server.config, address, secret)),
            began_unchecked: server.is_checked,
            has_siblings: AtomicBool::new(false),
            inherited_uses: roster.connections.uses(slot),
            outage: Mutex::default(),
            withdrawal: Signal::default(),
            cut: Signal::default(),
            figures: Figures::new(roster.meter.workers()),
            notes: OnceLock::new(),
        }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// As configured, whatever an operator has overridden.
    pub fn server(&self) -> Arc<Server> {
        Arc::clone(&self.profile.load().server)
    }

    pub fn figures(&self) -> &Figures {
        &self.figures
    }

    pub(crate) fn slot(&self) -> usize {
        self.slot
    }

    pub fn roster(&self) -> Option<Arc<Roster>> {
        self.roster.upgrade()
    }

    /// Takes effect by [`Roster::apply_conditions`]. Does nothing once it is withdrawn.
    pub fn set_condition(&self, condition: Condition, cause: &str) {
        self.roster().inspect(|roster| roster.set_condition(self, condition, cause));
    }

    /// Ends the requests and tunnels that it has in flight, if [`Roster::allow_cutting_off`]
    /// allowed it when they began. Call it only while the member is down.
    pub fn cut_off(&self) {
        self.cut.raise();
    }

    /// The same for a member that stays in service: only what it has now is ended.
    pub(crate) fn cut_short(&self) {
        self.cut.notify.notify_waiters();
    }

    pub fn is_withdrawn(&self) -> bool {
        self.withdrawal.is_raised()
    }

    /// What the judge of its health keeps about it. There is room for one value.
    pub fn notes<T: Any + Send + Sync>(&self, first: impl FnOnce() -> T) -> Option<&T> {
        self.notes.get_or_init(|| Box::new(first())).downcast_ref()
    }

    /// Shows `write` what a sticky cookie says to lead here.
    pub fn with_cookie(&self, write: impl FnOnce(&str)) {
        write(&self.profile.load().cookies[usize::from(self.has_siblings.load(Ordering::Relaxed))]);
    }

    /// Whether a sticky cookie whose value has the hash `token` goes on leading here.
    pub fn is_named_by(&self, token: u64) -> bool {
        let tokens = self.profile.load().tokens;
        token == tokens[1] || token == tokens[0] && !self.has_siblings.load(Ordering::Relaxed)
    }
}

/// What the next process knows it by, so it must never change.
impl fmt::Display for Member {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.server().label(), self.address)
    }
}

#[derive(Default)]
pub(super) struct Signal {
    is_raised: AtomicBool,
    notify: Notify,
}

impl Signal {
    pub(super) fn raise(&self) {
        self.is_raised.store(true, Ordering::SeqCst);
        self.notify.notify_waiters();
    }

    /// Whoever was waiting when it was raised is still woken.
    pub(super) fn lower(&self) {
        self.is_raised.store(false, Ordering::SeqCst);
    }

    fn is_raised(&self) -> bool {
        self.is_raised.load(Ordering::SeqCst)
    }

    pub(super) async fn raised(&self) {
        let notified = self.notify.notified();
        if !self.is_raised() {
            notified.await;
        }
    }
}
