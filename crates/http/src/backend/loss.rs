//! An attempt that has failed: what it says of the server, and whether there may be another.

use std::time::Instant;

use stillwell_runtime::balanced::{Journey, Outcome, Retry};
use stillwell_runtime::pool::{Accept, CloseReason};

use super::{Backend, Lease, Link};
use crate::exchange::Upload;
use crate::failure::Failure;

pub(crate) struct Loss {
    slot: usize,
    failure: Failure,
    started: Instant,
    /// It may be no more than the close of an idle connection.
    was_stale: bool,
    /// The connection is of no use to other requests either.
    is_spent: bool,
}

impl Loss {
    /// Ends the lease.
    #[cold]
    pub(crate) fn of(
        backend: &Backend,
        lease: Lease<'_>,
        started: Instant,
        failure: Failure,
    ) -> Self {
        let (slot, destination) = (lease.key().server(), lease.key().identity());
        let idle = started.saturating_duration_since(lease.idle_since());
        // A connection from the warm minimum can be as stale as a reused one.
        let was_pooled = lease.is_reused() || idle > Accept::FRESH_FOR;
        let was_stale = failure == Failure::ServerClosed && was_pooled;
        let (is_spent, otherwise) = match &lease.stream {
            Link::Http1(_) => (true, CloseReason::Abandoned),
            Link::Http2(handle) => (handle.is_spent(), CloseReason::NotReusable),
        };
        let fault = match failure {
            Failure::ServerClosed | Failure::IncompleteResponse | Failure::Unreachable => {
                Some(CloseReason::ServerLost)
            }
            Failure::BadResponse => Some(CloseReason::ProtocolError),
            Failure::ResponseTimeout => Some(CloseReason::ServerTimeout),
            _ => None,
        };
        if fault.is_some()
            && !was_stale
            && (!is_spent || destination.note_loss(lease.connection_id()))
        {
            backend.members.roster().report(slot, || Some(Outcome::Failed));
        }
        if was_stale && lease.is_reused() && matches!(lease.stream, Link::Http1(_)) {
            destination.idle_limit.lost_after(idle, started);
        }
        // A multiplexed connection's own task may not have seen yet that it is spent, and the next
        // attempt must not get it again.
        if is_spent {
            lease.close(fault.unwrap_or(otherwise));
        }
        Self { slot, failure, started, was_stale, is_spent }
    }

    /// Makes the request ready for another attempt, if it may have one.
    #[cold]
    pub(crate) fn recover(
        self,
        backend: &Backend,
        journey: &mut Journey,
        upload: &mut Upload,
    ) -> Option<()> {
        let reason = match self.failure {
            Failure::ServerRefused => Retry::Refused,
            Failure::Unreachable => Retry::Unreachable,
            Failure::ServerClosed | Failure::ServerDown if upload.is_unsent() => Retry::Unsent,
            Failure::ServerClosed | Failure::ServerDown => Retry::ConnectionLost,
            Failure::ResponseTimeout => Retry::ResponseTimeout,
            _ => return None,
        };
        let may_be_replayed = self.was_stale && !journey.has_replayed();
        let replays_stale = backend.replays_stale();
        let (members, slot) = (&backend.members, self.slot);
        let is_granted = upload.rewind(self.failure)
            && match reason {
                Retry::Refused if self.is_spent => members.resubmit(journey, slot),
                Retry::Refused => members.replay(journey, slot, reason),
                Retry::ResponseTimeout => members.retry(journey, slot, reason),
                _ if may_be_replayed && (replays_stale || reason == Retry::Unsent) => {
                    members.replay(journey, slot, reason)
                }
                _ => members.rescue(journey, slot, reason, self.started),
            };
        is_granted.then_some(())
    }
}
