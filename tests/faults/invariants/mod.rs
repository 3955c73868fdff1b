//! What must hold whatever fails. Nothing else decides that one of the seven is broken.

mod budgets;
mod memory;
mod rest;

use std::fmt::Display;
use std::time::Duration;

pub(crate) use budgets::Budget;
pub(crate) use memory::Memory;
pub(crate) use rest::{all_is_back_at_rest, descriptors};

use crate::ledger::{Claim, Entry};
use crate::run::Run;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(crate) enum Invariant {
    #[strum(to_string = "no acknowledged write is lost")]
    Kept,
    #[strum(to_string = "no write or POST is applied twice")]
    Once,
    #[strum(to_string = "no client gets another's bytes or state")]
    Own,
    #[strum(to_string = "no cut message looks whole")]
    Whole,
    #[strum(to_string = "no budget is exceeded")]
    Budget,
    #[strum(to_string = "every request ends by its deadline")]
    Deadline,
    #[strum(to_string = "all is back at rest")]
    Rest,
    #[strum(to_string = "traffic gets through, every fault happens, and each error is expected")]
    Service,
}

pub(crate) const SEVEN: [Invariant; 7] = {
    use Invariant::*;
    [Kept, Once, Own, Whole, Budget, Deadline, Rest]
};

/// More than the timeouts that one request can meet in turn, over all its attempts.
pub(crate) const DEADLINE: Duration = Duration::from_secs(20);

pub(crate) fn no_acknowledged_write_is_lost(run: &Run, kind: &str, id: usize, entry: Entry) {
    if entry.claim == Claim::Acknowledged && entry.applied == 0 {
        run.breach(Invariant::Kept, format!("the server lacks {kind} {id}"));
    }
}

/// Whichever server answers the read.
pub(crate) fn a_client_reads_its_acknowledged_write(run: &Run, id: usize, rows: &str) {
    if rows == "0" {
        run.breach(Invariant::Kept, format!("its own client cannot read write {id}"));
    }
}

pub(crate) fn nothing_is_applied_twice(run: &Run, kind: &str, id: usize, entry: Entry) {
    if entry.applied > 1 {
        run.breach(Invariant::Once, format!("{kind} {id} was applied {} times", entry.applied));
    } else if entry.applied == 1 && entry.claim == Claim::Refused {
        run.breach(Invariant::Once, format!("{kind} {id} was applied, yet called safe to repeat"));
    }
}

/// For a mark that only one client or request has.
pub(crate) fn nobody_gets_anothers(run: &Run, what: impl Display, meant: &str, seen: &str) {
    if seen != meant {
        run.breach(Invariant::Own, format!("{what}: {seen:?} in place of {meant:?}"));
    }
}

/// The bytes that came must be the sender's, as far as they go.
pub(crate) fn nobody_gets_other_bytes(run: &Run, what: impl Display, sent: &[u8], seen: &[u8]) {
    if !sent.starts_with(seen) {
        let same = sent.iter().zip(seen).take_while(|(sent, seen)| sent == seen).count();
        let lengths = format!("{} sent, {} seen", sent.len(), seen.len());
        run.breach(Invariant::Own, format!("{what} differs from byte {same}: {lengths}"));
    }
}

/// For a message, a result or a transaction that its receiver must take for complete.
pub(crate) fn no_cut_message_looks_whole(run: &Run, what: impl Display, sent: usize, seen: usize) {
    if seen < sent {
        run.breach(Invariant::Whole, format!("{what} looks whole with {seen} of {sent}"));
    }
}

pub(crate) fn no_unfinished_write_is_applied(run: &Run, kind: &str, id: usize, entry: Entry) {
    if entry.claim == Claim::Withheld && entry.applied > 0 {
        run.breach(Invariant::Whole, format!("{kind} {id} was applied, though never finished"));
    }
}

pub(crate) async fn ends_by_its_deadline<T>(
    run: &Run,
    what: impl Display,
    request: impl Future<Output = Option<T>>,
) -> Option<T> {
    let began = run.clock();
    let overdue = async {
        while run.clock() - began < DEADLINE {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = request => outcome,
        () = overdue => {
            run.breach(Invariant::Deadline, format!("{what} has not ended in {DEADLINE:?}"));
            None
        }
    };
    run.note_request_time(run.clock() - began);
    outcome
}
