//! What a login or a router asks of a server, if a connection is to be had without queueing.

use std::time::Duration;

use stillwell_runtime::net::Deadline;
use stillwell_runtime::pool::CloseReason;

use super::errands;
use crate::catalog;
use crate::cluster::Cluster;
use crate::failure::Failure;
use crate::server::{Lease, Pool, Profile, WhenDown};

/// For a connection that was to be had a moment ago.
const PATIENCE: Duration = Duration::from_secs(1);

/// Reads the catalog, so that a new client is told of defaults that were changed directly.
pub(crate) async fn look_for_changes(pool: &Pool) {
    let (servers, mut queued) = (pool.servers(), Deadline::new());
    let look = async {
        let lease = servers.checkout(pool, WhenDown::Fail, &mut queued).await.ok()?;
        refresh_on(pool, lease).await;
        Some(())
    };
    let _ = Deadline::after(PATIENCE).bound(look).await;
}

/// Reads are judged by the primary's catalog, but they don't queue for it, and only one waits while
/// it is read again. A standby's is better than none.
pub(super) async fn refresh_for_routing(pool: &Pool, cluster: &Cluster) {
    let (servers, mut queued) = (pool.servers(), Deadline::new());
    let (primary, standby) = {
        let view = cluster.view();
        (view.primary, view.standbys.first().copied())
    };
    let is_unread = pool.watch.generation() == 0;
    let checkout = async {
        match (primary, standby) {
            (Some(_), _)
                if servers.has_room(pool) && (is_unread || !pool.watch.is_being_read()) =>
            {
                servers.checkout(pool, WhenDown::Fail, &mut queued).await.ok()
            }
            (None, Some(standby)) if is_unread => {
                servers.checkout_standby(pool, standby, &mut queued).await.ok()?
            }
            _ => None,
        }
    };
    let Ok(Some(lease)) = Deadline::after(PATIENCE).bound(checkout).await else { return };
    tokio::select! {
        () = refresh_on(pool, lease) => {}
        () = cluster.until_moved(|view| primary.is_some() && view.primary != primary) => {}
    }
}

async fn refresh_on(pool: &Pool, mut lease: Lease<'_>) {
    match catalog::refresh(pool.servers(), &pool.watch, &mut lease).await {
        Ok(()) => _ = lease.release(),
        Err(_) => lease.close(CloseReason::ResetFailed),
    }
}

/// Replaces a guess at what the client is to be told by the server's own words. A login never
/// queues for this: if the pool is full, the guess stands until the client's first request.
pub(crate) async fn vet_startup(pool: &Pool, profile: &mut Profile) -> Result<(), Failure> {
    let (servers, mut queued) = (pool.servers(), Deadline::new());
    if !servers.has_room(pool) {
        return Ok(());
    }
    let checkout = servers.checkout(pool, WhenDown::Fail, &mut queued);
    let Ok(Ok(mut lease)) = Deadline::after(PATIENCE).bound(checkout).await else { return Ok(()) };
    match errands::replay(servers, &mut lease, &profile.settings).await {
        Ok(()) => {
            profile.told = pool.account.learn_reports(&profile.settings, &lease.state.reports)
        }
        Err(failure)
            if errands::is_own_fault(&failure, &profile.settings) && lease.state.is_idle() =>
        {
            // It was rolled back, and no statement follows it.
            lease.release();
            return Err(failure);
        }
        Err(_) => {
            lease.close(CloseReason::ResetFailed);
            return Ok(());
        }
    }
    lease.release();
    Ok(())
}
