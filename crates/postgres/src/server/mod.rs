//! One backend: its pools, and which of its servers they use.
//!
//! [`Servers`] lasts for as long as the configuration has a backend of its name, and so does the
//! `stock` of connections of each database and user. What a reload replaces is the `edition`, and
//! with it the [`Pool`] through which clients see a stock. Servers are named by their slots, each of
//! which stands for one address for good: see `stations`.

mod account;
mod by_slot;
mod changes;
mod checkout;
mod driver;
mod edition;
mod follow;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod identity;
mod oversight;
mod pool;
mod pools;
mod portions;
mod prelude;
mod reserve;
mod rules;
mod seats;
mod site;
mod stations;
mod stock;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use account::{Account, Profile};
use arc_swap::{ArcSwap, Guard};
pub(crate) use by_slot::BySlot;
pub(crate) use checkout::{WhenDown, dial_failure, is_down, paused, queue_timeout};
pub(crate) use driver::{Admitted, Driver};
pub(crate) use edition::{Edition, Setting, Tables};
pub(crate) use follow::no_server_for_login;
pub(crate) use identity::{Terms, part_fixed};
pub(crate) use pool::Pool;
pub(crate) use pools::Pools;
pub(crate) use portions::Divider;
pub(crate) use rules::{DatabaseRule, Rules};
pub(crate) use seats::Seat;
pub(crate) use site::{Site, Sites};
use stillwell_runtime::net::{self, Deadline};
use stillwell_runtime::{Backend, Labels};
use tokio::sync::Notify;

use self::changes::Upkeep;
use self::checkout::Course;
use self::seats::Register;
use self::stations::Stations;
use crate::cluster::Cluster;
use crate::failure::Failure;
use crate::login::{Apart, Verifier};
use crate::wire::CancelKey;
use crate::{listen, routing, session};

pub(crate) type Lease<'a> = stillwell_runtime::Lease<'a, Driver>;

/// What every transaction reads comes first, and off the cache line of the reference count.
#[repr(C, align(128))]
pub(crate) struct Servers {
    pub(crate) backend: Arc<Backend<Driver>>,
    course: Course,
    /// Dormant while the backend has no monitor.
    cluster: Arc<Cluster>,
    pub(crate) statements: Arc<session::Store>,
    pub(crate) routing: routing::Router,
    pub(crate) pools: Arc<Pools>,
    pub(crate) listening: listen::Shared,
    edition: ArcSwap<Edition>,
    /// The servers that may be given work, in the order of the list.
    open: ArcSwap<Vec<usize>>,
    /// Told whenever those may have changed.
    rearranged: Notify,
    /// The slot at which clients wait while no server will do.
    lobby: usize,
    name: String,
    pub(crate) verifier: Verifier,
    stations: Mutex<Stations>,
    /// Held throughout a reload or an operator's command, and taken before any other lock.
    upkeep: Mutex<Upkeep>,
}

impl Servers {
    /// The latest. Not to be held across an await.
    pub(crate) fn edition(&self) -> Guard<Arc<Edition>> {
        self.edition.load()
    }

    /// `None` while the backend has no monitor.
    #[inline]
    pub(crate) fn cluster(&self) -> Option<&Cluster> {
        self.course.is_monitored().then_some(&self.cluster)
    }

    /// For a client that has begun its transaction under a monitor, which may have gone since.
    #[inline]
    pub(crate) fn cluster_even_if_dormant(&self) -> &Cluster {
        &self.cluster
    }

    /// Opens a connection for `pool`'s database and user that no budget counts. The caller bounds
    /// how many it opens.
    pub(crate) async fn log_in_apart(&self, pool: &Pool) -> Result<Apart, Failure> {
        let fixed: Vec<_> = pool.stock.identity.fixed.iter().collect();
        let apart = Apart::open(self, &pool.account, &fixed).await?;
        self.settle_on(apart.server);
        Ok(apart)
    }

    /// Asks a server to cancel, and tells whether it closed the request. Until it has, the signal
    /// may still be on its way, and the connection must serve nobody else.
    pub(crate) async fn cancel(&self, server: usize, key: CancelKey) -> bool {
        let request = async {
            let connect = async || match key.issuer.as_deref() {
                // The name may have other addresses, or have lost this one.
                Some(&issuer) if self.has_name(server) => {
                    let tcp = self.backend.config().tcp;
                    net::connect(&issuer.into(), &tcp).await
                }
                _ => self.backend.connect(server).await,
            };
            let Ok(mut stream) = self.despite_shortage(connect).await else { return false };
            self.backend.driver().dialer.cancel(server, &mut stream, &key).await
        };
        self.errand_deadline().bound(Box::pin(request)).await == Ok(true)
    }

    /// Waits for a descriptor or a port, but not for so long that an errand's deadline would put the
    /// blame on the server.
    pub(crate) async fn despite_shortage(
        &self,
        connect: impl AsyncFn() -> io::Result<net::Stream>,
    ) -> io::Result<net::Stream> {
        const PAUSE: Duration = Duration::from_millis(100);
        let (began, patience) = (Instant::now(), self.backend.config().connect_timeout / 2);
        loop {
            match connect().await {
                Err(error) if net::is_exhaustion(&error) && began.elapsed() + PAUSE < patience => {
                    net::sleep(PAUSE).await
                }
                connected => return connected,
            }
        }
    }

    /// For anything that Stillwell asks of a server on its own account.
    pub(crate) fn errand_deadline(&self) -> Deadline {
        Deadline::after(self.backend.config().connect_timeout)
    }
}

fn labels(backend: &str) -> Labels {
    vec![("backend", backend.to_owned())]
}
