//! Learning roles through a client's login, from servers that keep the monitor out.
//!
//! So a monitor's wrong password costs what the monitor adds, and is not an outage.

use std::future::pending;
use std::time::{Duration, Instant};

use stillwell_runtime::Driver as _;
use stillwell_runtime::net::{Deadline, sleep};
use stillwell_runtime::pool::Fault;

use super::server::Request;
use crate::cluster::{self, Cluster};
use crate::failure::Failure;
use crate::server::{Account, Driver, Servers};
use crate::wire::to_server;

/// Between one client's tour of the servers and the next.
const PAUSE: Duration = Duration::from_millis(250);

/// [`scout`], for a client that has logged in or is trusted.
pub(crate) async fn scout_for(servers: &Servers, cluster: &Cluster, account: &Account) -> Failure {
    cluster.until_moved(|view| !view.unwatched.is_empty()).await;
    let credentials = servers.backend.driver().dialer.credentials(account);
    Box::pin(scout(servers, cluster, &Request::new(&account.names, &credentials))).await
}

/// Runs for as long as its client waits for a server. It ends only with a refusal that is the
/// client's answer, because no other server could give one.
pub(super) async fn scout(servers: &Servers, cluster: &Cluster, request: &Request<'_>) -> Failure {
    let request = Request { parameters: &[], lacks_only_room: None, ..*request };
    loop {
        cluster.until_moved(|view| !view.unwatched.is_empty()).await;
        let turn = cluster.scouting.lock().await;
        if let Err(refusal) = tour(servers, cluster, &request).await {
            drop(turn);
            let is_watched = cluster.view().is_watched;
            return if is_watched { pending().await } else { refusal };
        }
        sleep(PAUSE).await;
    }
}

/// Fails if a server refuses the login, and none takes it.
async fn tour(servers: &Servers, cluster: &Cluster, request: &Request<'_>) -> Result<(), Failure> {
    let (began, unwatched) = (Instant::now(), cluster.view().unwatched.clone());
    let timeout = servers.edition().config.cluster.monitor.as_ref().map_or(PAUSE, |it| it.timeout);
    let (mut sights, mut refusal) = (Vec::new(), None);
    for server in unwatched {
        let visit = async {
            let mut stream = servers.backend.connect(server).await.map_err(Failure::unavailable)?;
            let dialer = &servers.backend.driver().dialer;
            let mut welcome = dialer.log_in(server, &mut stream, request).await?;
            let sight = cluster::look(&mut stream, &mut welcome).await;
            let _ = stream.write_all(to_server::TERMINATE).await;
            sight
        };
        match Deadline::after(timeout).bound(visit).await {
            Ok(Ok(sight)) => sights.push((server, sight)),
            Ok(Err(failure)) if Driver::fault(&failure) == Fault::Rejected => {
                refusal.get_or_insert(failure);
            }
            _ => {}
        }
    }
    let refusal = refusal.filter(|_| sights.is_empty());
    cluster.hear_witnesses(sights, began);
    refusal.map_or(Ok(()), Err)
}
