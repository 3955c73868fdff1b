//! Holding work back until an operator lets it go on.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tracing::info;

use super::overrides::{Override, Overrides};
use super::words::{listed, roughly};
use super::{Change, Operations, PoolRow, Refusal, Target};
use crate::runtime::lock;

/// How long a pause waits for sockets that nobody holds to close. A frozen server never answers.
const CLOSING: Duration = Duration::from_secs(1);

/// One caller's wait for a pause. Unless that has taken hold, dropping the last one resumes.
struct Attempt<'a> {
    operations: &'a Operations,
    target: &'a Target,
    caller: u64,
}

impl Operations {
    pub(super) async fn pause(
        &self,
        target: &Target,
        timeout: Duration,
        by: &str,
    ) -> Result<String, Refusal> {
        static NEXT_CALLER: AtomicU64 = AtomicU64::new(0);
        if target.server.is_some() {
            let message = "a pause is of a backend or a database; a server can be drained";
            return Err(Refusal::Invalid(message.to_owned()));
        }
        let target = &self.resolve(target)?;
        let caller = NEXT_CALLER.fetch_add(1, Ordering::Relaxed);
        self.change(|overrides| {
            let is_settled = find(overrides, target).is_some_and(|it| it.callers.is_empty());
            overrides
                .set(Change::Paused, target, by)
                .callers
                .extend((!is_settled).then_some(caller));
        })
        .await?;
        let _attempt = Attempt { operations: self, target, caller };
        info!(by, "pausing {target}");

        let has_none = |count: fn(&PoolRow) -> usize| {
            self.pools().iter().all(|pool| !target.covers(pool.place()) || count(pool) == 0)
        };
        let is_resumed = || !lock(&self.0.overrides).targets(Change::Paused).any(|it| it == target);
        let targets = std::slice::from_ref(target);
        let is_in_time = tokio::select! {
            is_free = self.wait(timeout, targets, || has_none(|pool| pool.busy)) => is_free?,
            () = self.until(is_resumed) => true,
        };
        if !is_in_time {
            let holders = self.name_holders(targets, |_| true).await;
            return Err(Refusal::TimedOut(format!(
                "gave up pausing {target} after {}: its connections are held by {holders}",
                roughly(timeout)
            )));
        }
        self.wait(CLOSING, &[], || has_none(|pool| pool.opening + pool.idle + pool.closing))
            .await?;
        match self.change(|overrides| find(overrides, target).map(|it| it.callers.clear())).await? {
            Some(()) => Ok(format!("paused {target}")),
            None => {
                Err(Refusal::Failed(format!("{target} was resumed before the pause took hold")))
            }
        }
    }

    pub(super) async fn resume(&self, target: &Target) -> Result<String, Refusal> {
        let target = &self.resolve_to_undo(target)?;
        let (resumed, others) = self
            .change(|overrides| {
                let resumed = overrides.remove(target, |change| change == Change::Paused);
                let others = overrides.targets(Change::Paused);
                (resumed, listed(others.filter(|it| it.overlaps(target.place()))))
            })
            .await?;
        match (resumed, others.is_empty()) {
            (0, true) if target.place()[1..] == [None; 4] => Ok("nothing was paused".to_owned()),
            (0, true) => Ok(format!("{target} was not paused")),
            (0, false) => Err(Refusal::Invalid(format!(
                "{target} has no pause of its own; resume what was paused: {others}"
            ))),
            (_, true) => Ok(format!("resumed {target}")),
            (_, false) => Ok(format!("resumed {target}, but still paused: {others}")),
        }
    }
}

fn find<'a>(overrides: &'a mut Overrides, target: &Target) -> Option<&'a mut Override> {
    overrides.0.iter_mut().find(|it| it.change == Change::Paused && it.target == *target)
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let is_undone = self.operations.change_now(|overrides| {
            let is_undone =
                overrides.0.extract_if(.., |it| it.callers == [self.caller]).count() > 0;
            overrides.0.iter_mut().for_each(|it| it.callers.retain(|&it| it != self.caller));
            is_undone
        });
        if is_undone {
            info!("resumed {}, whose pause did not take hold", self.target);
        }
    }
}
