//! The Syncs that were sent into a COPY which then failed.
//!
//! The server has ignored those that it had read by then. It answers the others, and doesn't say how
//! far it got. So it is sent a *fence*, which is a Sync, a Close and a Sync, and nothing else until
//! that is answered. The ReadyForQuery messages before the CloseComplete are then the client's and one
//! more. All are alike, so it does not matter which of them the client gets.

use super::Unexpected;
use crate::wire::tag::server;

#[derive(Debug)]
pub(super) struct Doubt {
    /// How many ReadyForQuery messages the client may be owed.
    most: usize,
    heard: usize,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Unfenced,
    Fenced,
    Closed,
}

pub(super) enum Heard {
    More {
        forward: bool,
    },
    /// If none was the client's, the server had ignored every Sync, and would be skipping but for
    /// the fence.
    Last {
        is_clients: bool,
    },
}

impl Doubt {
    pub(super) fn new(most: usize) -> Self {
        Self { most, heard: 0, stage: Stage::Unfenced }
    }

    pub(super) fn needs_fence(&self) -> bool {
        self.stage == Stage::Unfenced
    }

    pub(super) fn note_fence(&mut self) {
        self.stage = Stage::Fenced;
    }

    /// Two are kept back: one for the fence, and one so that the very last can be the client's, which
    /// may have to wait for a review.
    pub(super) fn hear(&mut self, tag: u8) -> Result<Heard, Unexpected> {
        match (tag, self.stage) {
            (server::READY, Stage::Closed) => Ok(Heard::Last { is_clients: self.heard > 1 }),
            (server::READY, _) if self.heard <= self.most => {
                self.heard += 1;
                Ok(Heard::More { forward: self.heard > 2 })
            }
            (server::CLOSE_COMPLETE, Stage::Fenced) if self.heard != 0 => {
                self.stage = Stage::Closed;
                Ok(Heard::More { forward: false })
            }
            _ => Err(Unexpected),
        }
    }
}
