//! Asking a server, once in `auth_cache_ttl`, whether it still admits an account.
//!
//! A pool's connections outlive `ALTER ROLE … NOLOGIN`, so they prove nothing about a new client.

use std::sync::Arc;
use std::time::Instant;

use stillwell_runtime::Driver as _;
use stillwell_runtime::net::{self, Deadline};
use stillwell_runtime::pool::Fault;
use tokio::sync::watch;

use super::server::Request;
use super::{PATIENCE, apart};
use crate::failure::Failure;
use crate::lock;
use crate::server::{Account, Driver, Servers};

/// One that is under way, or over. It is a task of its own, and so outlasts impatient logins.
#[derive(Clone)]
pub(crate) struct Review {
    started: Instant,
    verdict: watch::Receiver<Option<Result<(), Failure>>>,
}

/// Fails if a server refuses the account. One that is down, full or slow has refused nothing.
pub(super) async fn confirm(servers: &Arc<Servers>, account: &Arc<Account>) -> Result<(), Failure> {
    let Review { started, mut verdict } = {
        let mut latest = lock(&account.review);
        let is_under_way =
            |it: &Review| it.verdict.borrow().is_none() && it.verdict.has_changed().is_ok();
        let under_way = latest.take().filter(is_under_way);
        latest.insert(under_way.unwrap_or_else(|| start(servers, account))).clone()
    };
    let mut deadline = Deadline::new();
    if !account.is_refused() {
        deadline.set_after(started, PATIENCE);
    }
    match deadline.bound(verdict.wait_for(Option::is_some)).await {
        Ok(Ok(verdict)) => verdict.clone().unwrap_or(Ok(())),
        _ => Ok(()),
    }
}

fn start(servers: &Arc<Servers>, account: &Arc<Account>) -> Review {
    let (servers, account) = (Arc::clone(servers), Arc::clone(account));
    let (sender, verdict) = watch::channel(None);
    net::spawn(async move {
        let verdict = match servers.verifier.in_turn(ask(&servers, &account)).await {
            Err(failure) if Driver::fault(&failure) == Fault::Rejected => {
                account.note_refusal();
                Err(failure)
            }
            _ => Ok(()),
        };
        sender.send_replace(Some(verdict));
    });
    Review { started: Instant::now(), verdict }
}

async fn ask(servers: &Servers, account: &Account) -> Result<(), Failure> {
    let (started, credentials) =
        (Instant::now(), servers.backend.driver().dialer.credentials(account));
    let connection = apart::log_in(servers, &Request::new(&account.names, &credentials)).await?;
    let stands_in = connection.stands_in(servers);
    account.learn_defaults_from(stands_in, &connection.welcome.reports, started);
    account.note_admission(started);
    connection.close(servers).await;
    Ok(())
}
