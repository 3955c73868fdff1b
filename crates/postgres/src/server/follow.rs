//! Checkouts that go where the monitor's view leads, and move when it does.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use stillwell_config::cluster::Target;
use stillwell_runtime::net::Deadline;
use stillwell_runtime::pool::{CloseReason, Patience, Reach, Want};
use stillwell_runtime::{CheckoutError, Key};

use super::checkout::checkout_failure;
use super::{Driver, Lease, Pool, Servers, WhenDown, is_down};
use crate::cluster::{Cluster, Place, Standby, View};
use crate::failure::{Failure, Reason};
use crate::login;

/// One client's wait, which has one deadline at however many servers it is spent.
pub(super) struct Wait<'a, 'd> {
    pub(super) servers: &'a Servers,
    pub(super) pool: &'a Pool,
    pub(super) deadline: &'d mut Deadline,
    pub(super) has_begun: bool,
}

/// `None` if the view has moved on.
type Answer<'a> = Option<Result<Lease<'a>, CheckoutError<Failure>>>;

impl Servers {
    /// A connection to one of the view's standbys. `None` as soon as that server is of no use to this
    /// pool: it has left the view, or can't be reached, or refuses the login or has no room, and the pool
    /// has no connection to it that may come free. It waits as [`Self::checkout`] does otherwise.
    pub(crate) async fn checkout_standby<'a>(
        &'a self,
        pool: &'a Pool,
        standby: Standby,
        deadline: &mut Deadline,
    ) -> Result<Option<Lease<'a>>, Failure> {
        let mut wait = Wait { servers: self, pool, deadline, has_begun: false };
        wait.at_standby(standby.place()).await
    }

    /// Readies the pool for a `new` view that leads elsewhere, before any client follows it.
    pub(crate) fn prepare_for(&self, old: &View, new: &View) {
        for place in new.places().filter(|&place| !old.places().any(|known| known == place)) {
            self.backend.forgive(place.server);
        }
        let edition = self.edition.load_full();
        let uses_standbys =
            edition.config.routing.route_reads || edition.config.target() == Target::Standby;
        let in_use = new.places().filter(|&place| uses_standbys || new.destination == Some(place));
        self.keep_warm(&in_use.map(|place| place.server).collect::<Vec<_>>());
    }
}

impl<'a> Wait<'a, '_> {
    /// With [`WhenDown::Fail`] it is for a login, which waits too, but may make do with a standby.
    /// `None` once a reload has removed the monitor.
    #[inline]
    pub(super) async fn follow(
        &mut self,
        when_down: WhenDown,
    ) -> Result<Option<Lease<'a>>, Failure> {
        let (cluster, pool) = (&*self.servers.cluster, self.pool);
        let takes_standby = when_down == WhenDown::Fail && pool.edition.config.routing.route_reads;
        let stand_in = |view: &View| {
            let mut standbys = view.standbys.iter().filter(|_| takes_standby);
            standbys.find(|standby| !pool.stock.shuns(standby.server)).map(Standby::place)
        };
        loop {
            let (destination, stand_in_now, is_dormant) = {
                let view = cluster.view();
                (view.destination, stand_in(&view), view.is_dormant)
            };
            let answer = match (destination, stand_in_now) {
                (Some(place), _) => {
                    let has_moved = |view: &View| view.destination != Some(place);
                    self.at(place, Patience::UntilDeadline, has_moved).await
                }
                (None, Some(place)) => self.at_standby(place).await?.map(Ok),
                (None, None) if is_dormant => return Ok(None),
                (None, None) => {
                    let has_moved =
                        |view: &View| view.destination.is_some() || stand_in(view).is_some();
                    Box::pin(self.in_lobby(has_moved)).await?;
                    None
                }
            };
            match answer {
                Some(Ok(lease)) => return Ok(Some(lease)),
                // It is closing new connections, as it does while it shuts down.
                Some(Err(CheckoutError::Dial(error))) if is_down(&error) => {
                    self.check_deadline()?
                }
                Some(Err(error)) => return Err(checkout_failure(&error)),
                None => self.check_deadline()?,
            }
        }
    }

    async fn at_standby(&mut self, place: Place) -> Result<Option<Lease<'a>>, Failure> {
        let (pool, server) = (self.pool, place.server);
        // The next dial is some way off, and a read has other servers to go to.
        if (pool.stock.shuns(server) || pool.key(server).reach() == Reach::Shunned)
            && !pool.is_connected_to(server)
        {
            pool.stock.shun(server);
            return Ok(None);
        }
        let has_left = |view: &View| !view.standbys.iter().any(|it| it.place() == place);
        match self.at(place, Patience::WhileAdmitted, has_left).await {
            Some(Ok(lease)) => return Ok(Some(lease)),
            Some(Err(CheckoutError::Dial(_))) => pool.stock.shun(server),
            Some(Err(error)) => return Err(checkout_failure(&error)),
            None => {}
        }
        Ok(None)
    }

    async fn at(
        &mut self,
        place: Place,
        patience: Patience,
        has_moved: impl Fn(&View) -> bool,
    ) -> Answer<'a> {
        loop {
            let lease = match self.queue(self.pool.key(place.server), patience, &has_moved).await? {
                Ok(lease) => lease,
                Err(error) => return Some(Err(error)),
            };
            match lease.state.tether.as_ref().filter(|tether| !tether.has_ended()) {
                Some(tether) if tether.term == place.term => return Some(Ok(lease)),
                Some(_) => {
                    lease.put_back();
                    return None;
                }
                None => lease.close(CloseReason::Retired),
            }
        }
    }

    /// Waits where the pool counts it, but dials nothing for it.
    async fn in_lobby(&mut self, has_moved: impl Fn(&View) -> bool) -> Result<(), Failure> {
        let Self { servers, pool, .. } = *self;
        tokio::select! {
            biased;
            answer = self.queue(pool.key(servers.lobby), Patience::UntilDeadline, has_moved) => {
                match answer {
                    // It has been turned away, to look again.
                    None | Some(Err(CheckoutError::Dial(_))) => Ok(()),
                    Some(_) => Err(no_server(servers, pool)),
                }
            }
            failure = login::scout_for(servers, &servers.cluster, &pool.account) => Err(failure),
        }
    }

    async fn queue(
        &mut self,
        key: &'a Key<Driver>,
        patience: Patience,
        has_moved: impl Fn(&View) -> bool,
    ) -> Answer<'a> {
        let Self { servers, deadline, has_begun, .. } = self;
        let checkout = servers.backend.checkout(key, Want { patience, ..Want::ANY }, deadline);
        let mut checkout = pin!(checkout.after_waiting(*has_begun));
        let (mut moved, mut is_queued) = (pin!(servers.cluster.until_moved(has_moved)), false);
        poll_fn(|context| {
            // After a wait, the view has the first word.
            if is_queued && moved.as_mut().poll(context).is_ready() {
                return Poll::Ready(None);
            }
            let polled = checkout.as_mut().poll(context).map(Some);
            if polled.is_pending() && !is_queued {
                (is_queued, *has_begun) = (true, true);
                return moved.as_mut().poll(context).map(|()| None);
            }
            polled
        })
        .await
    }

    /// A client that keeps being moved may never stand still for long enough to be timed out.
    fn check_deadline(&self) -> Result<(), Failure> {
        let has_passed = self.deadline.at().is_some_and(|at| at <= std::time::Instant::now());
        if self.has_begun && has_passed { Err(no_server(self.servers, self.pool)) } else { Ok(()) }
    }
}

/// For a client that has waited in vain for the view to lead somewhere.
fn no_server(servers: &Servers, pool: &Pool) -> Failure {
    let view = servers.cluster.view();
    let obstacle = view.obstacle.as_ref();
    obstacle.map_or_else(|| servers.timeout(pool, None), |it| held_up(&it.explanation))
}

/// The same, for one that may have proved nothing yet. `None` if the view does lead somewhere.
pub(crate) fn no_server_for_login(cluster: &Cluster) -> Option<Failure> {
    cluster.view().obstacle.as_ref().map(|obstacle| held_up(obstacle.gist))
}

fn held_up(cause: &str) -> Failure {
    let message = format!("timed out waiting for a server connection: {cause}");
    Failure::new(Reason::QueueTimeout, message)
        .with_sqlstate("57P03")
        .with_hint("Nothing was sent to a server. Stillwell's log tells what became of each.")
}
