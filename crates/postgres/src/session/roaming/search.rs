//! Finding the server for a request, and a connection to it.

use std::time::Instant;

use smallvec::SmallVec;
use stillwell_runtime::net::Deadline;

use crate::cluster::{Cluster, Round, Standby};
use crate::failure::Failure;
use crate::routing::{Aim, Choice, Floor, Load, Lot, Outlook, Route, WaitEnd};
use crate::server::{Lease, Pool, WhenDown};

/// The search for one request's server, over all its attempts.
pub(super) struct Search<'a> {
    pub(super) pool: &'a Pool,
    pub(super) cluster: &'a Cluster,
    /// Any other than [`Route::Standby`] leads to the backend's target.
    pub(super) route: Route,
    /// The floor of the pool, when the request came.
    pub(super) shared: Round,
    /// `None` if any standby will do.
    pub(super) lot: Option<Lot>,
    /// The standbys that have failed it.
    pub(super) tried: SmallVec<[usize; 4]>,
}

pub(super) struct Found<'a> {
    pub(super) lease: Lease<'a>,
    /// If a standby was picked.
    pub(super) load: Option<Load<'a>>,
}

impl<'a> Search<'a> {
    pub(super) async fn run(
        &mut self,
        floor: &mut Floor,
        deadline: &mut Deadline,
    ) -> Result<Found<'a>, Failure> {
        let (pool, servers) = (self.pool, self.pool.servers());
        while self.route == Route::Standby {
            let standby = match self.choose(floor).await {
                Ok(standby) => standby,
                Err(route) => {
                    self.route = route;
                    break;
                }
            };
            let load = Some(servers.routing.spread.load(standby.server));
            if let Some(lease) = servers.checkout_standby(pool, standby, deadline).await? {
                // What was known of the standby says nothing of what it has become since.
                if lease.state.tether.as_ref().is_some_and(|tether| tether.term == standby.term) {
                    return Ok(Found { lease, load });
                }
                lease.put_back();
            }
            self.tried.push(standby.server);
        }
        Ok(Found { lease: servers.checkout(pool, WhenDown::Wait, deadline).await?, load: None })
    }

    async fn choose(&self, floor: &mut Floor) -> Result<Standby, Route> {
        let servers = self.pool.servers();
        let only = match self.lot.map(|lot| lot.aim(&self.cluster.view(), &self.tried)) {
            None | Some(Aim::AnyStandby) => None,
            Some(Aim::Server(server)) => Some(server),
            Some(Aim::Primary) => return Err(Route::Share),
        };
        let outlook = Outlook {
            spread: &servers.routing.spread,
            shared: self.shared,
            tried: &self.tried,
            only,
            longest_wait: self.pool.edition.config.routing.max_replay_wait,
        };
        let choice = floor.choose(&self.cluster.view(), outlook, Instant::now());
        let (patience, wanted) = match choice {
            Choice::Standby(standby) => return Ok(standby),
            Choice::Primary(route) => return Err(route),
            Choice::Wait(patience, wanted) => (patience, wanted),
        };
        let replayed = self.cluster.hasten_until(|view| floor.is_met(view, outlook, wanted));
        let waited = Deadline::after(patience).bound(replayed).await;
        servers.routing.waits.count(waited.map_or(WaitEnd::TimedOut, |()| WaitEnd::Replayed));
        floor.fresh(&self.cluster.view(), outlook, wanted).ok_or(Route::Behind)
    }
}
