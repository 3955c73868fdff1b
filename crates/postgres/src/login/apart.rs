//! Logins to a server that are no part of any pool.

use std::sync::Arc;
use std::time::Duration;

use stillwell_runtime::DialError;
use stillwell_runtime::net::{Deadline, Stream};

use super::scout;
use super::server::{Request, Welcome};
use crate::cluster::{Cluster, Place, Standby, Tether, View};
use crate::failure::Failure;
use crate::server::{
    Account, Admitted, Servers, dial_failure, is_down, no_server_for_login, queue_timeout,
};
use crate::wire::to_server;

/// Before a server that is down is tried again, while the monitor has yet to agree.
const PAUSE: Duration = Duration::from_millis(100);

/// A connection that is ready for a query, and that no budget counts.
pub(crate) struct Apart {
    pub(crate) server: usize,
    pub(crate) stream: Stream,
    pub(crate) welcome: Welcome,
    /// Where a monitor watches its server.
    pub(crate) tether: Option<Arc<Tether>>,
}

impl Apart {
    /// For a connection that lasts, and so goes only where the backend's `target` leads.
    pub(crate) async fn open(
        servers: &Servers,
        account: &Account,
        parameters: &[(&[u8], &[u8])],
    ) -> Result<Self, Failure> {
        let credentials = servers.backend.driver().dialer.credentials(account);
        let request = Request { parameters, ..Request::new(&account.names, &credentials) };
        find(servers, &request, false).await
    }

    /// Whether a standby has answered for want of a primary.
    pub(super) fn stands_in(&self, servers: &Servers) -> bool {
        servers.backend.driver().stands_in(self.tether.as_deref())
    }

    /// Returns once the server has closed its end too.
    pub(super) async fn close(mut self, servers: &Servers) {
        if self.tether.as_ref().is_some_and(|tether| tether.has_ended()) {
            return;
        }
        let mut deadline = servers.errand_deadline();
        if let Ok(Ok(())) = deadline.bound(self.stream.write_all(to_server::TERMINATE)).await {
            self.stream.linger(&mut deadline).await;
        }
    }
}

/// While there is no primary, a standby that takes the backend's reads may vouch for a client too.
pub(super) async fn log_in(servers: &Servers, request: &Request<'_>) -> Result<Apart, Failure> {
    let routes_reads = servers.edition().config.routing.route_reads;
    find(servers, request, routes_reads && !request.is_replication()).await
}

/// Waits for up to `queue_timeout` while the backend has no server for it.
async fn find(
    servers: &Servers,
    request: &Request<'_>,
    takes_standby: bool,
) -> Result<Apart, Failure> {
    let mut deadline = Deadline::after(servers.backend.config().queue_timeout);
    let timeout =
        |_| servers.cluster().and_then(no_server_for_login).unwrap_or_else(|| queue_timeout(None));
    loop {
        let found = match servers.cluster() {
            Some(cluster) => {
                let search = Box::pin(follow(servers, cluster, request, takes_standby));
                deadline.bound(search).await.map_err(timeout)?
            }
            None => {
                deadline.bound(servers.until_open()).await.map_err(timeout)?;
                try_in_order(servers, request).await
            }
        };
        if let Some(found) = found {
            return found;
        }
    }
}

/// Gives the answer of the first server that is up, starting with the one in use.
async fn try_in_order(servers: &Servers, request: &Request<'_>) -> Option<Result<Apart, Failure>> {
    let mut answer = None;
    for server in servers.in_order() {
        if !answer.insert(attempt(servers, server, request).await).as_ref().is_err_and(is_down) {
            break;
        }
    }
    Some(answer?.map_err(|error| dial_failure(&error)))
}

/// Waits out a switchover. A standby's refusal is not final, since it may only be behind. `None` once
/// a reload has removed the monitor.
async fn follow(
    servers: &Servers,
    cluster: &Cluster,
    request: &Request<'_>,
    mut takes_standby: bool,
) -> Option<Result<Apart, Failure>> {
    while !cluster.view().is_dormant {
        let choose = move |view: &View| -> Option<Place> {
            view.destination.or(view.standbys.first().filter(|_| takes_standby).map(Standby::place))
        };
        let (chosen, is_final) = {
            let view = cluster.view();
            (choose(&view), view.destination.is_some())
        };
        let moved = || cluster.until_moved(move |view| choose(view) != chosen);
        let Some(Place { server, .. }) = chosen else {
            tokio::select! {
                biased;
                () = moved() => continue,
                failure = scout::scout(servers, cluster, request) => return Some(Err(failure)),
            }
        };
        let answer = tokio::select! {
            biased;
            answer = attempt(servers, server, request) => answer,
            () = moved() => continue,
        };
        match answer {
            Ok(apart) => return Some(Ok(apart)),
            Err(error) if is_down(&error) => {
                cluster.suspect(server);
                let _ = Deadline::after(PAUSE).bound(moved()).await;
            }
            Err(error) if is_final => return Some(Err(dial_failure(&error))),
            Err(_) => takes_standby = false,
        }
    }
    None
}

async fn attempt(
    servers: &Servers,
    server: usize,
    request: &Request<'_>,
) -> Result<Apart, DialError<Failure>> {
    let driver = servers.backend.driver();
    let attempt = Box::pin(async {
        let connect = servers.despite_shortage(async || servers.backend.connect(server).await);
        let mut stream = connect.await.map_err(DialError::Connect)?;
        let log_in =
            async |stream: &mut Stream, _| driver.dialer.log_in(server, stream, request).await;
        let admitted = driver.admit(server, &mut stream, request.is_replication(), log_in).await;
        let Admitted { welcome, tether } = admitted.map_err(DialError::Refused)?;
        Ok(Apart { server, stream, welcome, tether })
    });
    servers.errand_deadline().bound(attempt).await.unwrap_or(Err(DialError::TimedOut))
}
