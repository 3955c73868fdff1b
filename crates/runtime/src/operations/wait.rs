//! Waiting for a command to take hold, and saying who is in its way.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use super::words::{client, listed};
use super::{ConnectionRow, Operations, Refusal, Target};
use crate::Phase;

/// A command that waits looks this often, which spares traffic from having to tell it anything.
const LOOK_EVERY: Duration = Duration::from_millis(20);

impl Operations {
    /// Tells whether in time `is_done` came true, with no earlier process left in `targets`.
    pub(super) async fn wait(
        &self,
        timeout: Duration,
        targets: &[Target],
        is_done: impl Fn() -> bool,
    ) -> Result<bool, Refusal> {
        let done = async {
            while !self.predecessors_in(targets).await.is_empty() || !is_done() {
                self.sleep(LOOK_EVERY).await;
            }
        };
        tokio::select! {
            biased;
            refusal = self.superseded() => Err(refusal),
            () = done => Ok(true),
            () = self.sleep(timeout) => Ok(false),
        }
    }

    /// Ready once another process has taken over.
    pub(super) async fn superseded(&self) -> Refusal {
        self.until(|| self.phase() == Phase::Superseded).await;
        Refusal::Failed("a new process has taken over; give the command again".to_owned())
    }

    pub(super) async fn until(&self, is_so: impl Fn() -> bool) {
        while !is_so() {
            self.sleep(LOOK_EVERY).await;
        }
    }

    /// Who holds the connections of `targets` that `is_meant` picks, the longest first.
    pub(super) async fn name_holders(
        &self,
        targets: &[Target],
        is_meant: impl Fn(&ConnectionRow) -> bool,
    ) -> String {
        let mut connections = self.connections();
        connections.retain(|row| is_meant(row) && targets.iter().any(|it| it.covers(row.place())));
        let ids: HashSet<_> = connections.iter().map(|row| row.id).collect();
        let mut holders = self.holders().await;
        holders.retain(|row| row.connections().any(|id| ids.contains(&id)));
        let earlier = self.predecessors_in(targets).await.into_iter();
        let earlier = earlier.map(|pid| format!("clients of the earlier process {pid}"));
        let names = listed(earlier.chain(holders.iter().map(client)));
        if names.is_empty() {
            "Stillwell itself, or a client that has just let go".into()
        } else {
            names
        }
    }

    async fn predecessors_in(&self, targets: &[Target]) -> BTreeSet<u32> {
        let holdings = self.0.shared.succession.holdings().await.into_iter();
        let meant = holdings.filter(|it| targets.iter().any(|target| target.covers(it.place())));
        meant.map(|holding| holding.pid).collect()
    }

    fn sleep(&self, time: Duration) -> tokio::time::Sleep {
        let _on_control = self.0.control.enter();
        tokio::time::sleep(time)
    }
}
