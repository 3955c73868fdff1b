//! Workers, admission, checkout, counters and operations, once for every protocol.
//!
//! A protocol implements [`Service`] to talk to clients and [`Driver`] to open and close server
//! connections. Everything between the two is here.

mod backend;
mod descriptors;
mod expiries;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
pub mod health;
mod lifecycle;
mod listener;
pub mod log;
mod memory;
mod metrics;
pub mod names;
pub mod operations;
mod panics;
mod runtime;
pub mod succession;
mod worker;

pub use backend::balanced;
pub use backend::{
    Backend, Checkout, CheckoutError, Connection, DialError, Driver, Engine, Greeted, Key, Lease,
    Link, Multiplexed, Overseer, PoolName, Waited,
};
pub use expiries::Expiries;
pub use lifecycle::{Lifecycle, Phase};
pub use listener::{
    Activity, Bound, Card, Client, Departure, HalfClose, NotAdmitted, Note, Order, Origin, Purpose,
    Rollout, Service, Stop, Wanted,
};
pub use metrics::{
    BOUNDS, Counter, Counters, Distribution, Family, Figure, Figures, Histogram, Histograms, Kind,
    Label, Labels, Metric, Metrics, Snapshot, Totals,
};
pub use panics::{keep_running, recover};
pub use runtime::{Runtime, StartError};
pub use {stillwell_net as net, stillwell_pool as pool};
