//! What is known of one server.

use std::time::Instant;

use stillwell_config::cluster::Monitor;
use strum::{IntoStaticStr, VariantArray};

use crate::cluster::history::Lag;
use crate::cluster::sight::{Lsn, Sight};
use crate::cluster::{Round, Standby, Term};

/// How the last look at a server ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::cluster) enum Contact {
    /// There has been none.
    #[default]
    Pending,
    Answering,
    /// The monitor's connection ended. The next look tells why.
    Interrupted,
    /// It is running, but is full or refuses the monitor.
    Refusing,
    /// It is starting up or shutting down.
    Unready,
    Silent,
}

/// The `state` label of `stillwell_postgres_server_state`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(in crate::cluster) enum State {
    #[default]
    Unknown,
    Primary,
    Standby,
    CatchingUp,
    Lagging,
    OtherTimeline,
    Detached,
    Superseded,
    Contested,
    Stranger,
    Unanswering,
    Down,
}

#[derive(Default)]
pub(in crate::cluster) struct Member {
    pub(in crate::cluster) label: String,
    pub(in crate::cluster) state: State,
    pub(in crate::cluster) contact: Contact,
    /// The latest, however old.
    pub(in crate::cluster) sight: Option<Sight>,
    pub(in crate::cluster) term: Option<Term>,
    pub(in crate::cluster) lag: Option<Lag>,
    /// When the look that gave `sight` began and ended.
    pub(super) seen: Option<(Instant, Instant)>,
    /// The round of `sight`, if it was one.
    pub(super) round: Round,
    /// Why it is not answering.
    pub(super) cause: String,
    pub(super) outage: Option<Outage>,
    /// When the last look began.
    pub(super) asked: Option<Instant>,
    pub(super) is_overdue: bool,
    /// When a client's login found this standby promoted, if no look has begun since.
    pub(super) rumoured: Option<Instant>,
    /// It is to be looked at without waiting for the interval.
    pub(super) is_suspected: bool,
    /// Its tethers have been cut, and it has had no term since.
    pub(super) is_cut: bool,
    /// It has been announced as lost, and not as returned.
    pub(super) is_lost: bool,
    /// It was lost, and takes no reads until an operator says so.
    pub(super) is_detached: bool,
    /// It has been replaced as the primary, where timelines can't show that.
    pub(super) is_deposed: bool,
    /// It has received WAL after this time.
    pub(super) received_after: Option<Instant>,
    pub(super) following: Option<Following>,
    pub(super) progress: Progress,
    /// Its entry in the view, whatever its weight.
    pub(super) offer: Option<Standby>,
}

/// Looks that have failed in a row.
pub(super) struct Outage {
    /// When the first ended.
    pub(super) since: Instant,
    /// When the last that counted ended.
    pub(super) counted: Instant,
    pub(super) retries: u32,
    pub(super) is_over_retries: bool,
    /// Why it was last found not to be lost.
    pub(super) reprieve: Option<String>,
}

/// Its time as a standby, remembered so that its promotion can be judged.
#[derive(Clone, Copy, Default)]
pub(super) struct Following {
    /// The last reign whose primary it was seen to follow.
    pub(super) reign: Option<u64>,
    pub(super) replayed: Option<Lsn>,
}

/// A standby's, within one term and one reign.
#[derive(Default)]
pub(super) struct Progress {
    /// It must catch up with a reading taken after this.
    pub(super) joining_since: Option<Instant>,
    pub(super) has_replayed: Round,
    /// Its positions are compared with the primary's.
    pub(super) is_measured: bool,
    /// It has replayed more than the primary has written, so it has followed another.
    pub(super) is_astray: bool,
}

impl Member {
    pub(super) fn see(&mut self, mut sight: Sight, began: Instant, now: Instant) {
        if let Some(old) = self.sight.take().filter(|old| old.agrees_with(&sight)) {
            if old.received.is_some() && sight.received > old.received {
                self.received_after = self.seen.map(|(began, _)| began);
            }
            sight.system = sight.system.or(old.system);
            sight.start = sight.start.or(old.start);
            sight.timeline = sight.timeline.max(old.timeline);
        }
        if sight.is_standby {
            self.is_deposed = false;
            self.following.get_or_insert_default().replayed = sight.replayed;
        }
        (self.sight, self.seen) = (Some(sight), Some((began, now)));
    }

    /// Looks come more often than retries while there is no primary, and then only some count.
    pub(super) fn fail(&mut self, monitor: &Monitor, began: Instant, now: Instant) {
        if let Some(outage) = &mut self.outage
            && began >= outage.counted + monitor.retry_delay
        {
            (outage.counted, outage.retries) = (now, outage.retries.saturating_add(1));
        }
        let first =
            Outage { since: now, counted: now, retries: 0, is_over_retries: false, reprieve: None };
        let outage = self.outage.get_or_insert(first);
        outage.is_over_retries = outage.retries >= monitor.retries;
    }

    /// `None` if nothing that the monitor has found keeps it from being used.
    pub(in crate::cluster) fn why_unused(&self) -> Option<String> {
        let why = match self.state {
            State::Primary | State::Standby => return None,
            State::Unknown if self.contact != Contact::Refusing => return None,
            State::Unanswering if self.is_overdue => "it is slow to answer",
            State::Unknown | State::Unanswering | State::Down => &self.cause,
            State::CatchingUp => "it has yet to catch up with the primary",
            State::Lagging => "it is behind by more than max_lag",
            State::OtherTimeline => "it is not shown to be on the primary's timeline",
            State::Detached => "it was lost, and waits to be enabled or for a reload",
            State::Superseded => "it is a primary that another has superseded",
            State::Contested => "another server is a primary too",
            State::Stranger => "it has another system identifier",
        };
        Some(why.to_owned())
    }

    pub(super) fn is_down(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| outage.is_over_retries)
    }

    pub(super) fn is_reachable(&self) -> bool {
        matches!(self.contact, Contact::Answering | Contact::Refusing) && !self.is_overdue
    }

    /// For all we know, it is serving somebody.
    pub(super) fn may_be_running(&self) -> bool {
        !self.is_down() && self.contact != Contact::Unready
    }

    pub(super) fn is_primary(&self) -> bool {
        self.sight.as_ref().is_some_and(|sight| !sight.is_standby)
    }

    pub(super) fn is_standby(&self) -> bool {
        self.sight.as_ref().is_some_and(|sight| sight.is_standby)
    }

    pub(in crate::cluster) fn timeline(&self) -> Option<u32> {
        self.sight.as_ref()?.timeline
    }

    pub(super) fn system(&self) -> Option<i64> {
        self.sight.as_ref()?.system
    }

    pub(in crate::cluster) fn replayed(&self) -> Option<Lsn> {
        self.sight.as_ref()?.replayed
    }
}
