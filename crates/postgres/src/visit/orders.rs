//! When a client that has been told to go does, and with what words.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use stillwell_runtime::net::Deadline;
use stillwell_runtime::{Card, Order};

use super::{Figure, Visit};
use crate::failure::{Failure, Reason};

/// For a killed client's query to be cancelled, and its server connection cleaned.
pub(crate) const KILL_GRACE: Duration = Duration::from_secs(3);

/// A program that connects for one piece of work has no code to connect again, and soon leaves by
/// itself. So none is sent away within this time of connecting.
const GRACE: Duration = Duration::from_secs(1);
/// Nor within that time of its login or its last transaction, until it has run this many.
const FEW_TRANSACTIONS: u64 = 16;

impl Visit {
    /// For a client that has [`Order::Leave`], and has had nothing under way since its card says.
    #[cold]
    pub(crate) fn poll_leave(
        &self,
        context: &mut Context<'_>,
        deadline: &mut Deadline,
    ) -> Poll<Failure> {
        let is_new = self.transactions() < FEW_TRANSACTIONS;
        deadline.set_after(if is_new { self.card.since() } else { self.card.connected() }, GRACE);
        deadline.poll(context).map(|()| {
            terminated(Reason::Draining)
                .with_detail(
                    "This process of the pooler no longer serves this address. No transaction \
                     was open, and nothing sent after the last reply has run.",
                )
                .with_hint("Connect again.")
        })
    }

    pub(crate) fn transactions(&self) -> u64 {
        self.record.figures()[Figure::Transactions]
    }

    /// For a wait that may be given up at any point.
    pub(crate) fn unless_killed<F: Future>(
        card: &Card,
        mut future: Pin<&mut F>,
    ) -> impl Future<Output = Result<F::Output, Failure>> {
        poll_fn(move |context| match card.has(Order::Kill) {
            true => Poll::Ready(Err(killed())),
            false => future.as_mut().poll(context).map(Ok),
        })
    }

    #[inline]
    pub(crate) fn card(&self) -> &Card {
        &self.card
    }

    #[inline]
    pub(crate) fn is_killed(&self) -> bool {
        self.card.has(Order::Kill)
    }
}

#[cold]
pub(crate) fn killed() -> Failure {
    terminated(Reason::Killed).with_detail(
        "An operator of the pooler has ended this session, or the deadline of a drain has.",
    )
}

#[cold]
pub(crate) fn left_behind() -> Failure {
    terminated(Reason::Draining)
        .with_detail(
            "This database now leads elsewhere, and this session's login is not known to hold \
             there. No transaction was open, and nothing sent after the last reply has run.",
        )
        .with_hint("Connect again.")
}

#[cold]
pub(crate) fn gone_stale() -> Failure {
    terminated(Reason::Draining)
        .with_detail(
            "This session's server connection is being replaced. No transaction was open, and \
             nothing sent after the last reply has run.",
        )
        .with_hint("Connect again.")
}

/// A server's own words, which some drivers look for.
fn terminated(reason: Reason) -> Failure {
    Failure::new(reason, "terminating connection due to administrator command")
}
