//! The newest process's side: it holds the rounds.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard, mpsc};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::rounds::{Holding, Report, Round};
use super::shares::{self, Claims, Grants};
use super::{Link, MOST_REQUESTS, Outbox};
use crate::Runtime;
use crate::operations::Operations;
use crate::runtime::{Shared, lock};

/// What one process frees reaches another after two of these at most.
const PERIOD: Duration = Duration::from_millis(10);
/// Clients may be waiting for what a silent process holds.
const PATIENCE: Duration = Duration::from_secs(10);

/// An earlier process that still drains.
pub struct Predecessor {
    pub process: u32,
    pub link: Link,
    clients: usize,
    holdings: Vec<Holding>,
    claims: Claims,
    grants: Grants,
    /// As it was last told them.
    overrides: Option<Value>,
    unanswered: HashMap<u64, mpsc::Sender<()>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PredecessorRow {
    pub pid: u32,
    pub clients: usize,
}

#[derive(Clone)]
pub struct Predecessors {
    shared: Arc<Shared>,
    operations: Operations,
    all: Arc<Mutex<Vec<Predecessor>>>,
}

impl Predecessor {
    pub fn new(process: u32, link: Link) -> Self {
        let (holdings, claims, grants, unanswered) = Default::default();
        Self { process, link, clients: 0, holdings, claims, grants, overrides: None, unanswered }
    }

    fn row(&self) -> PredecessorRow {
        PredecessorRow { pid: self.process, clients: self.clients }
    }

    async fn exchange(&mut self, outbox: &Outbox, overrides: &Value) -> io::Result<()> {
        let room = MOST_REQUESTS.saturating_sub(self.unanswered.len());
        let requests = outbox.requests.iter().take(room).map(|(request, found)| {
            let number = fastrand::u64(..);
            self.unanswered.insert(number, found.clone());
            (number, request.clone())
        });
        let is_news = self.overrides.as_ref() != Some(overrides);
        let round = Round {
            requests: requests.collect(),
            grants: std::mem::take(&mut self.grants),
            overrides: is_news.then(|| self.overrides.insert(overrides.clone()).clone()),
            reopen_logs: outbox.reopen_logs,
            list_holdings: !outbox.inquiries.is_empty(),
        };
        self.link.send(&round).await?;
        let Report { claims, clients, holdings, answers } = self.link.receive().await?;
        (self.claims, self.clients, self.holdings) = (claims, clients, holdings);
        for (number, was_found) in answers {
            self.unanswered.remove(&number).filter(|_| was_found).map(|found| found.try_send(()));
        }
        Ok(())
    }

    /// Tells whether it is still there.
    async fn consult(&mut self, outbox: &Outbox, overrides: &Value) -> bool {
        let pid = self.process;
        match timeout(PATIENCE, self.exchange(outbox, overrides)).await {
            Ok(Ok(())) => return true,
            Ok(Err(_)) => info!(pid, "an earlier process has ended"),
            Err(_) => warn!(pid, "an earlier process is silent; its connections no longer count"),
        }
        false
    }
}

impl Predecessors {
    /// If there are any, no backend that is made from now on has room before the first round.
    pub fn new(runtime: &Runtime, all: Vec<Predecessor>) -> Self {
        let (shared, operations) = (Arc::clone(&runtime.shared), runtime.operations().clone());
        if !all.is_empty() {
            *lock(&shared.succession.0.outbox) = Some(Outbox::default());
            *lock(&shared.succession.0.predecessors) = all.iter().map(Predecessor::row).collect();
            shared.share(Some(&mut |_, _| 0));
        }
        Self { shared, operations, all: Arc::new(Mutex::new(all)) }
    }

    /// No round is held while the guard lasts. Whoever has handed them on empties it, and this
    /// process's allowances then stay as they are.
    pub async fn hold(&self) -> MutexGuard<'_, Vec<Predecessor>> {
        self.all.lock().await
    }

    /// Holds rounds until no predecessor is left. Run it on the thread that makes backends.
    pub async fn attend(self) {
        let state = &self.shared.succession.0;
        loop {
            let mut all = self.hold().await;
            if all.is_empty() {
                break;
            }
            self.round(&mut all).await;
            drop(all);
            sleep(PERIOD).await;
        }
        *lock(&state.outbox) = None;
        lock(&state.predecessors).clear();
    }

    async fn round(&self, all: &mut Vec<Predecessor>) {
        let state = &self.shared.succession.0;
        let outbox = lock(&state.outbox).replace(Outbox::default()).unwrap_or_default();
        let overrides = self.operations.export_overrides();
        for mut predecessor in std::mem::take(all) {
            if predecessor.consult(&outbox, &overrides).await {
                all.push(predecessor);
            }
        }
        for inquiry in outbox.inquiries {
            let _ = inquiry.send(all.iter().flat_map(|it| it.holdings.clone()).collect());
        }
        *lock(&state.predecessors) = all.iter().map(Predecessor::row).collect();
        if all.is_empty() {
            return self.shared.share(None);
        }
        let claims: Vec<_> = all.iter().map(|predecessor| &predecessor.claims).collect();
        let grants = shares::cede(&claims, |allot| self.shared.share(Some(allot)));
        all.iter_mut().zip(grants).for_each(|(predecessor, grants)| predecessor.grants = grants);
    }
}
