//! Counting the failures that a backend's own traffic meets.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use stillwell_config::health::Eject;

use super::ward::Ward;
use crate::Runtime;
use crate::balanced::{Chore, Member, Outcome};

/// Ends ejections when they have run their time.
pub(super) fn review(runtime: &Runtime, ward: &Arc<Ward>, eject: &Eject) -> Chore {
    let period = (eject.duration / 10).clamp(Duration::from_millis(5), Duration::from_millis(250));
    Chore::every(runtime, period, ward, Ward::review)
}

/// While all goes well this only reads, so the workers don't take the counter from each other.
pub(super) fn note(ward: &Ward, eject: &Eject, member: &Arc<Member>, outcome: Outcome) {
    let has_failed = match outcome {
        Outcome::Connected => false,
        Outcome::Answered(status) => eject.statuses.iter().any(|it| it.contains(&status)),
        Outcome::Unreachable | Outcome::Failed => true,
    };
    let failures = &Ward::chart(member).failures;
    if !has_failed {
        if failures.load(Ordering::Relaxed) != 0 {
            failures.store(0, Ordering::Relaxed);
        }
    } else if failures.fetch_add(1, Ordering::Relaxed) >= eject.failures - 1 {
        failures.store(0, Ordering::Relaxed);
        ward.eject(member, eject);
    }
}
