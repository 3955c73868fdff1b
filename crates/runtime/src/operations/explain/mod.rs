//! What limits the service now, in plain words.
//!
//! Once a second the control thread gathers [`Facts`]. Pure functions make findings of those, and
//! the [`Tracker`] decides which have lasted long enough to be told.

mod facts;
mod finding;
mod holders;
mod overload;
mod process;
mod queues;
mod servers;
#[cfg(test)]
mod tests;
mod tracker;

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub use finding::{Diagnosis, DiagnosisKind};
use jiff::Timestamp;
use stillwell_net::survive;
use strum::VariantArray;
use tracing::{info, warn};

use self::facts::{Facts, Totals};
use self::finding::Finding;
use self::tracker::Event;
pub(super) use self::tracker::Tracker;
use super::{Inner, Operations, roughly};
use crate::runtime::lock;
use crate::{Metric, Phase};

const DIAGNOSES: Metric = Metric::new("stillwell_diagnoses", "Diagnoses that hold now, by kind");

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// What has been counted is recent for this many looks.
const MEMORY: usize = 10;

impl Operations {
    /// Causes come before what they lead to.
    pub fn explain(&self) -> Vec<Diagnosis> {
        lock(&self.0.tracker).diagnoses(Instant::now())
    }

    pub(super) fn start_explaining(&self) {
        self.0.metrics.observe(&self.0.tracker, |tracker, snapshot| {
            let diagnoses = lock(tracker).diagnoses(Instant::now());
            for &kind in DiagnosisKind::VARIANTS {
                let count = diagnoses.iter().filter(|it| it.kind == kind).count();
                snapshot.gauge(DIAGNOSES, vec![("kind", kind.to_string())], count as u64);
            }
        });
        self.0.control.spawn(keep_looking(Arc::downgrade(&self.0)));
    }

    async fn look(&self, earlier: &mut VecDeque<Totals>) {
        let snapshot = self.metrics().snapshot();
        let (pools, totals) = (self.pools(), Totals::of(&snapshot));
        if earlier.is_empty() {
            earlier.push_back(totals.inherited());
        }
        let mut facts = Facts {
            recent: totals.since(&earlier[0]),
            latest: totals.since(&earlier[earlier.len() - 1]),
            now: Timestamp::now(),
            listeners: self.listeners(),
            servers: self.servers(),
            overrides: self.overrides(),
            pools,
            snapshot,
            ..Facts::default()
        };
        earlier.push_back(totals);
        earlier.drain(..earlier.len().saturating_sub(MEMORY));
        if queues::has_one_at_a_limit(&facts) {
            facts.set_holders(self.holders().await, self.connections());
            facts.holdings = self.0.shared.succession.holdings().await;
        }
        if facts.has_overflow() {
            facts.somaxconn = stillwell_net::backlog_limit();
        }
        let events = lock(&self.0.tracker).advance(diagnose(&facts), Instant::now(), facts.now);
        events.into_iter().for_each(log);
    }
}

fn diagnose(facts: &Facts) -> Vec<Finding> {
    let mut findings = servers::findings(facts);
    findings.extend(queues::findings(facts));
    findings.extend(overload::findings(facts));
    findings.extend(process::findings(facts));
    findings
}

async fn keep_looking(operations: Weak<Inner>) {
    let mut earlier = VecDeque::new();
    while let Some(operations) = operations.upgrade().map(Operations) {
        let is_starting = operations.phase() == Phase::Starting;
        if !is_starting {
            survive(operations.look(&mut earlier)).await;
        }
        drop(operations);
        // Overflows from before the first look are never recent, so that look is made early.
        tokio::time::sleep(if is_starting { LOOK_EVERY / 50 } else { LOOK_EVERY }).await;
    }
}

fn log(event: Event) {
    match event {
        Event::Began(Diagnosis { kind, message, .. }) => warn!(%kind, "diagnosis began: {message}"),
        Event::Ended(Diagnosis { kind, subject, lasted, .. }) => {
            info!(%kind, "diagnosis ended after {}: {subject}", roughly(lasted.0));
        }
    }
}
