//! What happens to a balanced backend with time, and the figures of its members.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use stillwell_pool::balance::RetryBudget;
use strum::VariantArray;

use super::Roster;
use super::book::{STEPS, Standing};
use super::retries::Retries;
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
    if let Some(span) = roster.balancing.slow_start {
        let period = (span / (2 * STEPS)).clamp(Duration::from_millis(5), Duration::from_secs(1));
        runtime.control().spawn(repeat(Arc::downgrade(roster), period, raise_weights));
    }
    runtime.metrics().observe(roster, measure);
}

async fn repeat<T>(subject: Weak<T>, period: Duration, task: fn(&T)) {
    loop {
        tokio::time::sleep(period).await;
        let Some(subject) = subject.upgrade() else { return };
        task(&subject);
    }
}

fn raise_weights(roster: &Roster) {
    let mut book = lock(&roster.book);
    if book.advance(Instant::now()) {
        roster.publish(&mut book);
    }
}

fn measure(roster: &Roster, snapshot: &mut Snapshot) {
    for member in roster.members() {
        let (standing, weight) = {
            let book = lock(&roster.book);
            (book.standing(member.slot), book.servers[member.server_index()].weight)
        };
        let (labels, connections) = (roster.labels_of(&member), &roster.connections);
        for &state in Standing::VARIANTS {
            let labels = [&labels[..], &[("state", <&str>::from(state).to_owned())]].concat();
            snapshot.gauge(STATE, labels, u64::from(standing == Some(state)));
        }
        snapshot.gauge(WEIGHT, labels.clone(), weight.into());
        snapshot.gauge(IN_FLIGHT, labels.clone(), connections.lent(member.slot));
        snapshot.counter(PICKS, labels, connections.uses(member.slot) - member.inherited_uses);
    }
}
