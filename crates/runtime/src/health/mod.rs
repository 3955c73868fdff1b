//! Finding out which servers a backend has, and which of them work.
//!
//! A [`machine`] decides for each member. Its [`ward`] feeds it what [`checks`] and [`traffic`] show,
//! and passes its decisions on to the roster. The [`Supervisor`] keeps all that as it is configured.

mod checks;
mod judge;
mod machine;
mod probe;
mod stats;
mod traffic;
mod ward;

use std::collections::HashMap;
use std::mem;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, Weak};

pub use probe::{Finding, Layer, Probe, Progress};
use stillwell_config::Address;
use stillwell_config::health::{Check, OnDown, OnUp};

use self::checks::Checks;
use self::ward::Ward;
use crate::balanced::{Balanced, Chore, Lanes, Refit, Roster, Terms};
use crate::names::{self, Name};
use crate::panics::keep_running;
use crate::runtime::lock;
use crate::{Driver, Runtime, StartError};

/// Follows the names of a backend's servers, and runs its checks and its ejection.
pub struct Supervisor<P>(Arc<Mutex<Duties<P>>>);

/// Members change only under its lock, which comes before the ward's and the roster's.
struct Duties<P> {
    roster: Arc<Roster>,
    ward: Arc<Ward>,
    checks: Checks<P>,
    /// By the addresses that are configured.
    followers: HashMap<Address, Follower>,
    review: Option<Chore>,
}

struct Follower {
    _task: Chore,
    /// `None` until the first lookup has ended.
    found: Option<Vec<Address>>,
}

impl<P: Probe> Supervisor<P> {
    /// It does nothing until [`Self::apply`].
    pub fn new(runtime: &Runtime, roster: &Arc<Roster>) -> Self {
        let ward = Ward::new(runtime, roster);
        roster.appoint(Arc::clone(&ward) as _);
        let (roster, checks) = (Arc::clone(roster), Checks::new(runtime, &ward));
        let duties = Duties { roster, ward, checks, followers: HashMap::new(), review: None };
        let duties = Arc::new(Mutex::new(duties));
        let weak = Arc::downgrade(&duties);
        let mover = move |label: &str, address: &Address| {
            let Some(duties) = weak.upgrade() else { return false };
            let duties = &mut *lock(&duties);
            let is_known = duties.roster.move_server(label, address);
            duties.attend();
            is_known
        };
        lock(&duties).roster.mover.get_or_init(|| Box::new(mover));
        Self(duties)
    }

    /// Makes `members`, whose roster this has, what `terms` say, and keeps all that they leave as it
    /// was. If they have a check, there is one of `probes` for each server. No worker may call it.
    pub fn apply<D: Driver<Identity: Refit>>(
        &self,
        runtime: &Runtime,
        members: &Balanced<D>,
        terms: Terms<'_>,
        lanes: Lanes<D>,
        probes: Vec<P>,
    ) -> Result<(), StartError> {
        let (duties, health) = (&mut *lock(&self.0), terms.health);
        duties.checks.prescribe(runtime, terms, probes)?;
        members.reconfigure(runtime, terms, lanes);
        duties.ward.reconfigure(runtime, health);
        let closes = |it: &Check| it.on_down == OnDown::Close || it.on_up == OnUp::CloseBackups;
        duties.roster.allow_cutting_off(health.check.as_ref().is_some_and(closes));
        duties.roster.set_observed(health.eject.is_some());
        duties.review = health.eject.as_ref().map(|it| traffic::review(runtime, &duties.ward, it));
        let mut before = mem::take(&mut duties.followers);
        for address in terms.pooling.servers.iter().map(|server| &server.address) {
            let Address::Host { name, .. } = address else { continue };
            if address.is_local() {
                duties.roster.set_addresses(address, std::slice::from_ref(address));
                continue;
            }
            let follower = duties.followers.entry(address.clone()).or_insert_with(|| {
                before.remove(address).unwrap_or_else(|| self.follower(runtime, name, address))
            });
            if let Some(found) = &follower.found {
                duties.roster.set_addresses(address, found);
            }
        }
        duties.attend();
        Ok(())
    }

    fn follower(&self, runtime: &Runtime, name: &str, configured: &Address) -> Follower {
        let (duties, configured) = (Arc::downgrade(&self.0), configured.clone());
        let _task = if configured.is_service() {
            let tell = move |found: &[SocketAddr]| {
                let members = found.iter().map(|&address| address.into()).collect();
                duties.upgrade().inspect(|duties| lock(duties).note_members(&configured, members));
            };
            let (names, name) = (runtime.names().clone(), name.to_owned());
            let begin = move || names.clone().follow_service(name.clone(), tell.clone());
            Chore::new(runtime, keep_running(begin))
        } else {
            let (names, name) = (runtime.names().clone(), name.to_owned());
            let begin = move || follow(duties.clone(), names.follow(&name), configured.clone());
            Chore::new(runtime, keep_running(begin))
        };
        Follower { _task, found: None }
    }

    /// The configuration no longer has the backend. It serves those that it has with the members
    /// that it knows. [`Self::apply`] brings it back.
    pub fn withdraw<D: Driver>(&self, members: &Balanced<D>) {
        let duties = &mut *lock(&self.0);
        duties.followers.clear();
        duties.checks.stop();
        duties.ward.withdraw();
        members.withdraw();
    }
}

impl<P: Probe> Duties<P> {
    fn note_members(&mut self, configured: &Address, members: Vec<Address>) {
        let Some(follower) = self.followers.get_mut(configured) else { return };
        self.roster.set_addresses(configured, follower.found.insert(members));
        self.attend();
    }

    /// Call when members may have come or gone.
    fn attend(&mut self) {
        self.checks.follow(self.roster.members());
        self.ward.review();
    }
}

async fn follow<P: Probe>(duties: Weak<Mutex<Duties<P>>>, mut name: Name, configured: Address) {
    let mut twin = None;
    loop {
        let found = name.next().await;
        let Some(duties) = duties.upgrade() else { return };
        let duties = &mut *lock(&duties);
        if mem::replace(&mut twin, names::twin(&found)).is_some_and(|old| Some(old) != twin) {
            duties.roster.retire_connections(&configured);
        }
        duties.note_members(&configured, as_members(&found, &configured));
    }
}

/// A host with both families must count once, so only the first family gives members.
fn as_members(found: &[IpAddr], configured: &Address) -> Vec<Address> {
    let first_family = found.iter().filter(|address| address.is_ipv4() == found[0].is_ipv4());
    let member = |&address| Some(SocketAddr::new(address, configured.port()?).into());
    first_family.filter_map(member).collect()
}
