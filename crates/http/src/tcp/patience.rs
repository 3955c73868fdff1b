//! Whether a TCP client that had to wait has given up.
//!
//! A FIN doesn't say. So it counts only if it came before the first byte of an answer, and then
//! the answer drew a reset, or a server that otherwise answers gave none.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;
use std::time::Duration;

use stillwell_runtime::net::sleep;
use stillwell_runtime::{Client, Waited};

use super::backend::{Backend, Servers};
use crate::tunnel::End;

/// A reset takes a round trip, and is looked for after each of these pauses, in milliseconds.
const PAUSES: [u64; 4] = [0, 5, 25, 100];

/// What has been seen of such a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Patience {
    /// It has not waited, or has stayed for an answer.
    Unquestioned,
    Unanswered,
    EndedUnanswered,
    EndedAndThenAnswered,
    Lost,
}

impl Patience {
    /// Call before the tunnel moves.
    #[inline]
    pub(super) fn look(&mut self, context: &mut Context<'_>, client: &mut End<'_>) {
        if *self == Self::Unanswered && client.has_ended(context) {
            *self = Self::EndedUnanswered;
        }
    }

    /// Call after it has moved, before its count of bytes is taken.
    #[inline]
    pub(super) fn follow(&mut self, backend: &Backend, client: &End<'_>) {
        *self = match *self {
            Self::Unanswered if client.written > 0 => {
                backend.has_answered.store(true, Relaxed);
                Self::Unquestioned
            }
            Self::EndedUnanswered | Self::EndedAndThenAnswered if client.has_gone => Self::Lost,
            Self::EndedUnanswered if client.written > 0 => Self::EndedAndThenAnswered,
            same => same,
        };
    }

    /// Once the tunnel has ended, tells the queues in which the client waited if it had given up.
    pub(super) async fn report(
        self,
        backend: &Backend,
        client: &mut Client,
        waited: Option<Waited<'_, Servers>>,
    ) {
        let has_given_up = match self {
            Self::Unquestioned | Self::Unanswered => false,
            Self::EndedUnanswered => backend.has_answered.load(Relaxed),
            Self::EndedAndThenAnswered => draws_reset(client).await,
            Self::Lost => true,
        };
        if has_given_up {
            waited.into_iter().for_each(Waited::note_given_up);
            client.card.note_given_up();
        }
    }
}

async fn draws_reset(client: &mut Client) -> bool {
    for pause in PAUSES {
        if pause > 0 {
            sleep(Duration::from_millis(pause)).await;
        }
        // A socket has no peer once it is reset, or all that was sent on it is acknowledged.
        if client.stream.peer_address().is_none() {
            return client.stream.take_error().is_some();
        }
    }
    false
}
