//! The side of a process that drains: it answers whichever is the newest.

use std::io;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tracing::warn;

use super::rounds::{Holding, Report, Round};
use super::{Link, shares};
use crate::operations::Operations;
use crate::runtime::{Shared, lock};
use crate::{Runtime, log};

struct Successor {
    link: Link,
    shared: Arc<Shared>,
    operations: Operations,
    control: Handle,
    answering: JoinSet<(u64, bool)>,
}

impl Runtime {
    /// Hands each limit over to the process at `link`, as far as this one no longer needs it. If that
    /// process ends first, this one has its limits to itself again.
    pub fn give_way(&self, link: Link) -> impl Future<Output = ()> + Send + use<> {
        let mut successor = Successor {
            link,
            shared: Arc::clone(&self.shared),
            operations: self.operations().clone(),
            control: self.control().clone(),
            answering: JoinSet::new(),
        };
        async move {
            while successor.answer().await.is_ok() {}
            warn!("the process that took over is gone; this one accepts no clients in its place");
            successor.shared.share(None);
        }
    }
}

impl Successor {
    async fn answer(&mut self) -> io::Result<()> {
        let Round { grants, overrides, reopen_logs, list_holdings, requests } =
            self.link.receive().await?;
        match overrides.map(|overrides| self.operations.import_overrides(overrides)) {
            Some(Ok(())) => self.operations.apply_overrides(),
            Some(Err(error)) => warn!(%error, "cannot follow the new process's overrides"),
            None => {}
        }
        if reopen_logs {
            log::reopen();
        }
        let answerer = lock(&self.shared.succession.0.answerer).clone();
        for (number, request) in requests {
            let answerer = answerer.clone();
            let answer = async move {
                match answerer {
                    Some(answer) => (number, answer(request).await),
                    None => (number, false),
                }
            };
            self.answering.spawn_on(answer, &self.control);
        }
        self.shared.backends().iter().for_each(|backend| backend.wind_down());
        let pools = if list_holdings { self.operations.pools() } else { Vec::new() };
        let report = Report {
            holdings: pools.into_iter().filter_map(Holding::of).collect(),
            claims: shares::claim(&grants, |allot| self.shared.share(Some(allot))),
            clients: self.shared.workers.loads().sum(),
            answers: std::iter::from_fn(|| self.answering.try_join_next()).flatten().collect(),
        };
        self.link.send(&report).await
    }
}
