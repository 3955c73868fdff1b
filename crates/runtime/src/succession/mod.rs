//! A process and those that it has taken over from, for as long as they drain.
//!
//! The newest process has a [`Link`] to each of the others. Many times a second it holds a round:
//! it sends each what it has for it, and hears what each holds of every limit and needs. Between
//! rounds a link has no state, so it can be handed on in the next upgrade.

mod link;
mod predecessors;
mod rounds;
mod shares;
mod successor;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use link::Link;
pub use predecessors::{Predecessor, PredecessorRow, Predecessors};
pub use rounds::Holding;
use serde_json::Value;
pub use shares::Allot;
use tokio::sync::{mpsc, oneshot};

use crate::Runtime;
use crate::backend::Pooled;
use crate::runtime::{Shared, lock};

/// Strangers can cause requests, so only this many wait for a round, or for one process's answer.
const MOST_REQUESTS: usize = 1024;

type Answerer = Arc<dyn Fn(Vec<u8>) -> Pin<Box<dyn Future<Output = bool> + Send>> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Succession(Arc<State>);

#[derive(Default)]
struct State {
    answerer: Mutex<Option<Answerer>>,
    is_sharing: AtomicBool,
    /// For the next round. `None` if there will be none.
    outbox: Mutex<Option<Outbox>>,
    predecessors: Mutex<Vec<PredecessorRow>>,
}

#[derive(Default)]
struct Outbox {
    /// Each predecessor keeps a sender until it has answered, and uses it if it had the client.
    requests: Vec<(Vec<u8>, mpsc::Sender<()>)>,
    reopen_logs: bool,
    inquiries: Vec<oneshot::Sender<Vec<Holding>>>,
}

impl Succession {
    /// Passes on a request that is meant for a client of some earlier process, and tells whether
    /// one had that client. It returns once that process has dealt with it.
    pub async fn forward(&self, request: &[u8]) -> bool {
        let (sender, mut found) = mpsc::channel(1);
        match &mut *lock(&self.0.outbox) {
            Some(Outbox { requests, .. }) if requests.len() < MOST_REQUESTS => {
                requests.push((request.to_vec(), sender));
            }
            _ => return false,
        }
        found.recv().await.is_some()
    }

    /// `answer` is given what later processes [forward](Self::forward), on the control thread.
    pub fn answer_with<F: Future<Output = bool> + Send + 'static>(
        &self,
        answer: impl Fn(Vec<u8>) -> F + Send + Sync + 'static,
    ) {
        *lock(&self.0.answerer) = Some(Arc::new(move |request| Box::pin(answer(request))));
    }

    /// What the earlier processes have once they follow the overrides that there are now.
    pub async fn holdings(&self) -> Vec<Holding> {
        let (inquiry, answer) = oneshot::channel();
        match &mut *lock(&self.0.outbox) {
            Some(outbox) => outbox.inquiries.push(inquiry),
            None => return Vec::new(),
        }
        answer.await.unwrap_or_default()
    }

    /// Has the earlier processes open their logs' files anew.
    pub fn reopen_logs(&self) {
        lock(&self.0.outbox).iter_mut().for_each(|outbox| outbox.reopen_logs = true);
    }

    /// Whether another process has a part of each limit.
    pub fn is_sharing(&self) -> bool {
        self.0.is_sharing.load(Ordering::Relaxed)
    }

    /// Those that still drain, the oldest first.
    pub fn predecessors(&self) -> Vec<PredecessorRow> {
        lock(&self.0.predecessors).clone()
    }
}

impl Runtime {
    /// What each backend knows of its servers' health, for [`Self::adopt_verdicts`] in the next process.
    pub fn verdicts(&self) -> BTreeMap<String, Value> {
        let backends = self.shared.backends().into_iter().filter(|it| !it.is_withdrawn());
        backends.filter_map(|it| Some((full_name(&*it), it.overseer()?.verdicts()))).collect()
    }

    pub fn adopt_verdicts(&self, verdicts: &BTreeMap<String, Value>) {
        for backend in self.shared.backends() {
            if let Some((overseer, own)) =
                backend.overseer().zip(verdicts.get(&full_name(&*backend)))
            {
                overseer.adopt_verdicts(own);
            }
        }
    }
}

fn full_name(backend: &dyn Pooled) -> String {
    format!("{} {}", backend.protocol(), backend.name())
}

impl Shared {
    fn share(&self, mut allot: Option<&mut Allot<'_>>) {
        self.succession.0.is_sharing.store(allot.is_some(), Ordering::Relaxed);
        self.backends().iter().for_each(|backend| backend.share(allot.as_deref_mut()));
    }
}
