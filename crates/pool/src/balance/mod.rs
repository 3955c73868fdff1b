//! Choosing a server.
//!
//! A backend's *members* are the addresses of its servers, and each is one of its pool's servers,
//! named here by that number: its *slot*. A [`Plan`] lists those that are in service, and is
//! replaced whenever one changes. A [`Picker`] chooses from a plan. Each worker has its own, unless
//! the choice depends on what the others have in flight: then all go through one [`Desk`].

mod budget;
mod desk;
mod hashing;
mod outage;
mod picker;
mod plan;
mod rotation;
mod search;
mod seats;

pub use budget::{Allowance, RetryBudget};
pub use desk::{Backlog, Desk, Entered, Limits, Place, Visit};
pub use hashing::stable_hash;
pub use outage::Outage;
pub use picker::{Choice, Picker, View};
pub use plan::{Candidate, Method, Plan};
pub use seats::Capacity;
use smallvec::SmallVec;

/// What sets one request apart when a member is chosen for it.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    /// Comes before the method, for as long as that member is in service.
    pub home: Option<Home>,
    /// For [`Method::Hash`]. A request without one takes its turn.
    pub hash: Option<u64>,
    /// Members that have failed it, and are not chosen again.
    pub tried: SmallVec<[u32; 4]>,
    /// A member to pass over if an equal has room.
    pub disliked: Option<u32>,
}

/// The member that a client belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Slot(u32),
    /// One of [`Candidate::tokens`].
    Token(u64),
}

impl Wish {
    #[inline]
    fn is_plain(&self) -> bool {
        self.home.is_none() && self.hash.is_none() && !self.is_retry()
    }

    #[inline]
    fn is_retry(&self) -> bool {
        !self.tried.is_empty() || self.disliked.is_some()
    }

    fn has_tried(&self, slot: usize) -> bool {
        self.tried.contains(&(slot as u32))
    }
}
