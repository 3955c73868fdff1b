//! Which server a request goes to. No I/O.
//!
//! The `judge` tells whether a standby can run it, and `refusals` knows of those that one would not
//! after all. A client's `floor` says which standbys are fresh enough, and `spread` picks among them.
//! Before that, `share` may give the read to the primary or to one standby.

mod floor;
mod judge;
mod refusals;
mod share;
mod spread;

pub(crate) use floor::{Choice, Floor, Outlook, SharedFloor};
pub(crate) use judge::{Asker, Control, Judge, Rules, Touch, Verdict, Why, fingerprint};
pub(crate) use refusals::{Refusals, Rerun};
pub(crate) use share::{Aim, Lean, Lot};
pub(crate) use spread::{Load, Spread};
use stillwell_runtime::{Counters, Labels, Metric, Metrics};
use strum::{IntoStaticStr, VariantArray};

const ROUTES: Metric = Metric::new(
    "stillwell_postgres_routes_total",
    "Requests that went to a standby, or else why they went to the primary",
);
const RERUNS: Metric = Metric::new(
    "stillwell_postgres_reruns_total",
    "Reads that were run again on another server before the client saw any of them",
);
const WAITS: Metric = Metric::new(
    "stillwell_postgres_replay_waits_total",
    "Times that a read waited for a standby to replay what its client had seen",
);

/// The `route` label of `stillwell_postgres_routes_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Route {
    Standby,
    Write,
    Doubt,
    Rule,
    RefusedBefore,
    /// No standby is known to have replayed what the client has written or seen.
    Behind,
    NoStandby,
    /// It has fallen to the primary by weight, or by a rule's `share`.
    Share,
}

impl From<Why> for Route {
    fn from(why: Why) -> Self {
        match why {
            Why::Write => Self::Write,
            Why::Doubt => Self::Doubt,
            Why::Rule => Self::Rule,
        }
    }
}

/// The `outcome` label of `stillwell_postgres_replay_waits_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum WaitEnd {
    Replayed,
    TimedOut,
}

/// What the clients of one backend share.
pub(crate) struct Router {
    pub(crate) spread: Spread,
    pub(crate) routes: Counters<Route>,
    pub(crate) reruns: Counters<Rerun>,
    pub(crate) waits: Counters<WaitEnd>,
}

impl Router {
    pub(crate) fn new(metrics: &Metrics, labels: &Labels) -> Self {
        Self {
            spread: Spread::new(),
            routes: metrics.counters(ROUTES, labels, "route"),
            reruns: metrics.counters(RERUNS, labels, "reason"),
            waits: metrics.counters(WAITS, labels, "outcome"),
        }
    }
}
