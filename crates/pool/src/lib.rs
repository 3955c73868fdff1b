//! The pool's decisions: idle lists, takeover, budgets, the wait queue and balancing.
//!
//! Nothing here holds a socket or reads a clock. A [`Call`] brings the time in and carries
//! [`Action`]s out, so the same code runs under the workers, in a seeded simulation and in loom.
//!
//! There are two tiers. While nobody waits, a worker parks and takes connections in its own shard
//! of a [`Key`], and touches nothing that another worker writes. Anything that needs a decision
//! across workers (a dial, a close, a wait) is made in the ledger, under one lock per [`Pool`].
//! The ledger's lock may be held while taking a shard's, never the reverse.

mod back_off;
pub mod balance;
mod call;
mod gate;
mod group;
mod key;
mod lease;
mod ledger;
mod lifetime;
mod multiplexed;
mod pool;
mod queue;
mod reach;
mod reason;
mod settings;
mod shard;
mod sync;
mod triage;
mod want;

pub use call::{Action, Call, Closed, Closing, Dial};
pub use group::{Group, GroupKind};
pub use key::Key;
pub use lease::Lease;
pub use ledger::{BudgetName, Census, KeyReport, Standing};
pub use pool::{Checkout, Polled, Pool, Ticket};
pub use reach::Reach;
pub use reason::{CloseReason, DialReason, Fault, Miss, Source, Wait};
pub use settings::{Budget, KeyLimits, Settings, Terms};
pub use triage::{Overload, Turn};
pub use want::{Accept, Patience, Prefer, Want};

/// The types that a pool carries without looking inside them.
pub trait Cargo: 'static {
    type Connection;
    /// What besides the server makes two connections interchangeable.
    type Identity;
    /// Why a dial failed. Each waiter that fails with it gets a copy.
    type Error: Clone;
}
