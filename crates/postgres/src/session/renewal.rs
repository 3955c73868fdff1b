//! Moving a client to what a reload has put in the place of its listener and pool.

use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;

use stillwell_config::postgres::PoolMode;
use stillwell_runtime::{Card, Client, Order};

use super::Session;
use super::roaming::Roaming;
use crate::failure::Failure;
use crate::listener::Listener;
use crate::login::{Names, Passenger, Target};
use crate::server::{Pool, Seat};
use crate::visit::{self, Visit};

/// What a client has of the configuration.
pub(crate) struct Footing {
    pub(crate) listener: Arc<Listener>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) seat: Seat,
}

impl Footing {
    /// Takes the order to renew. The client has no server connection, and is in no transaction.
    /// Breaks if its session is over.
    pub(super) async fn renew(
        &mut self,
        client: &mut Client,
        session: &mut Session,
        roaming: &mut Option<Box<Roaming>>,
    ) -> ControlFlow<()> {
        let Some(listener) = client.renewed() else { return ControlFlow::Continue(()) };
        let old = mem::replace(&mut self.listener, listener);
        let target = Box::pin(self.next_target(&old, client, &session.visit)).await;
        let pool = match target.and_then(|target| self.next_pool(session, &target)) {
            Ok(pool) => pool,
            Err(failure) => {
                session.dismiss(&self.listener, client, failure).await;
                return ControlFlow::Break(());
            }
        };
        match pool.servers().cluster() {
            Some(_) => roaming.get_or_insert_default().renew(&self.pool, &pool),
            None => *roaming = None,
        }
        self.pool = pool;
        ControlFlow::Continue(())
    }

    /// A client keeps what it has whatever has become of its login, and is given more only if that
    /// holds.
    async fn next_target(
        &self,
        old: &Listener,
        client: &Client,
        visit: &Visit,
    ) -> Result<Target, Failure> {
        let (listener, pool, asked) = (&*self.listener, &*self.pool, self.seat.asked());
        let target = Target::of(listener, asked)?;
        let passenger = Passenger { stream: &client.stream, peer: client.peer(), asked };
        let holds = visit.note_reload(passenger.is_still_welcome(old, listener).await);
        let may_enter = || Box::pin(passenger.may_enter(listener, pool, &target));
        let may_go_on = target.is_at(pool)
            || holds && Visit::unless_killed(&client.card, may_enter().as_mut()).await?;
        if may_go_on { Ok(target) } else { Err(visit::left_behind()) }
    }

    /// What the client has proved goes with it.
    fn next_pool(&self, session: &Session, target: &Target) -> Result<Arc<Pool>, Failure> {
        let old = &*self.pool;
        // Session pooling leaves a client's state to its connection, and the others don't.
        let has_state = session.turns > 0 || session.state.statements.bytes() > 0;
        let mode = |new| if new == PoolMode::Session && has_state { old.mode } else { new };
        let pool =
            target.servers.pools.enter_in(&target.names, &target.terms, old.fixed().clone(), mode);
        if !Arc::ptr_eq(&pool.account, &old.account) {
            if !(old.terms().forces_user || target.terms.forces_user) {
                pool.account.inherit(&old.account);
            }
            target
                .credential(&self.listener)
                .inspect(|credential| pool.account.suggest(credential));
        }
        let is_same_database = Arc::ptr_eq(pool.servers(), old.servers())
            && pool.account.names.database == old.account.names.database;
        session.state.listening.renew(&pool, is_same_database)?;
        Ok(pool)
    }
}

/// Whether a reload leads a client that waits at `pool` elsewhere. If not, it keeps its place.
#[inline]
pub(super) fn is_redirected(card: &Card, pool: &Pool) -> bool {
    card.has(Order::Renew) && card.renewal().is_some_and(|listener| !leads_to(&listener, pool))
}

#[cold]
fn leads_to(listener: &Listener, pool: &Pool) -> bool {
    // The client's own user is the pool's, unless one is forced on it. Then it makes no difference.
    let asked =
        Names { database: pool.terms().database.clone(), user: pool.account.names.user.clone() };
    Target::of(listener, &asked).is_ok_and(|target| target.is_at(pool))
}
