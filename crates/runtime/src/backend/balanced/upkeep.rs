//! What happens to a balanced backend with time, and the figures of its members.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use stillwell_net::contain;
use stillwell_pool::balance::RetryBudget;
use strum::VariantArray;
use tokio::task::AbortHandle;

use super::book::{STEPS, Standing};
use super::retries::Retries;
use super::{Member, Roster, crowding};
use crate::runtime::lock;
use crate::{Metric, Runtime, Snapshot};

const STATE: Metric = Metric::new("stillwell_server_state", "1 for the state that a server is in");
const WEIGHT: Metric =
    Metric::new("stillwell_server_weight", "A server's weight, before any slow start");
const IN_FLIGHT: Metric =
    Metric::new("stillwell_server_in_flight", "Requests or TCP connections that a server has now");
const PICKS: Metric =
    Metric::new("stillwell_server_picks_total", "Requests or TCP connections given to a server");

pub(super) fn start(runtime: &Runtime, roster: &Arc<Roster>, retries: &Arc<Retries>) {
    runtime.control().spawn(repeat(Arc::downgrade(retries), RetryBudget::TICK, Retries::tick));
    runtime.control().spawn(crowding::watch(Arc::downgrade(roster), Arc::downgrade(retries)));
    runtime.metrics().observe(roster, measure);
}

pub(super) fn ramp_up(runtime: &Runtime, roster: &Arc<Roster>, span: Duration) -> Chore {
    let period = (span / (2 * STEPS)).clamp(Duration::from_millis(5), Duration::from_secs(1));
    Chore::every(runtime, period, roster, raise_weights)
}

/// A task on the control thread, which ends when this is dropped.
pub(crate) struct Chore(AbortHandle);

impl Chore {
    pub(crate) fn new(runtime: &Runtime, task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(runtime.control().spawn(task).abort_handle())
    }

    /// It doesn't keep `subject` alive.
    pub(crate) fn every<T: Send + Sync + 'static>(
        runtime: &Runtime,
        period: Duration,
        subject: &Arc<T>,
        task: fn(&T),
    ) -> Self {
        Self::new(runtime, repeat(Arc::downgrade(subject), period, task))
    }
}

impl Drop for Chore {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn repeat<T>(subject: Weak<T>, period: Duration, task: fn(&T)) {
    loop {
        tokio::time::sleep(period).await;
        let Some(subject) = subject.upgrade() else { return };
        contain(|| task(&subject));
    }
}

fn raise_weights(roster: &Roster) {
    let mut book = lock(&roster.book);
    if book.advance(Instant::now()) {
        roster.publish(&mut book);
    }
}

impl Roster {
    pub(super) fn uses(&self, member: &Member) -> u64 {
        self.connections.uses(member.slot) - member.inherited_uses
    }
}

fn measure(roster: &Roster, snapshot: &mut Snapshot) {
    let present: Vec<_> = {
        let book = lock(&roster.book);
        let slots = (0..book.members.len()).filter(|_| !book.is_withdrawn);
        let row = |slot: usize| {
            let member = Arc::clone(&book.members[slot].member);
            Some((member, book.standing(slot)?, book.server_of(slot)?.weight))
        };
        slots.filter_map(row).collect()
    };
    for (member, standing, weight) in present {
        let labels = roster.labels_of(&member);
        for &state in Standing::VARIANTS {
            let labels = [&labels[..], &[("state", <&str>::from(state).to_owned())]].concat();
            snapshot.gauge(STATE, labels, u64::from(standing == state));
        }
        snapshot.gauge(WEIGHT, labels.clone(), weight.into());
        snapshot.gauge(IN_FLIGHT, labels.clone(), roster.in_flight(member.slot).into());
        snapshot.counter(PICKS, labels, roster.uses(&member));
    }
}
