//! What follows an attempt that has brought no response for the client.

use std::time::Instant;

use stillwell_runtime::balanced::Retry;
use stillwell_runtime::pool::CloseReason;

use super::Transaction;
use crate::backend::{Backend, Leaning, Lease, Link, Loss, is_junk};
use crate::exchange::Upload;
use crate::failure::Failure;

pub(super) struct Setback {
    pub(super) failure: Failure,
    pub(super) started: Instant,
    /// Why the answer was thrown away. Another attempt has then been granted.
    pub(super) declined: Option<Retry>,
    /// An HTTP/2 server wants this request in HTTP/1.1.
    pub(super) needs_http1: bool,
}

impl Transaction<'_> {
    /// Ends the lease. Fails unless the request is ready for another attempt.
    #[cold]
    pub(super) fn start_over(
        &mut self,
        backend: &Backend,
        lease: Lease<'_>,
        leaning: &mut Leaning,
        upload: &mut Upload,
        Setback { failure, started, declined, needs_http1 }: Setback,
    ) -> Result<(), Failure> {
        self.let_go();
        if declined == Some(Retry::BadResponse)
            || (failure == Failure::BadResponse && is_junk(&self.download.input))
        {
            lease.state.overrun.note_stray_bytes();
        }
        if needs_http1 {
            leaning.require_http1();
        }
        let is_granted = if declined.is_some() {
            if let Link::Http1(_) = lease.stream {
                lease.close(CloseReason::Abandoned);
            }
            upload.rewind(failure)
        } else if needs_http1 && failure != Failure::ServerRefused {
            let slot = lease.key().server();
            upload.rewind(failure) && backend.members.resubmit(&mut leaning.journey, slot)
        } else {
            let loss = Loss::of(backend, lease, started, failure);
            loss.recover(backend, &mut leaning.journey, upload).is_some()
        };
        is_granted.then_some(()).ok_or(failure)
    }
}
