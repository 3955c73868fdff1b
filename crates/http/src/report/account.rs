//! All that is known of a request or a connection, and the times that follow from it.

use std::time::{Duration, Instant};

use stillwell_runtime::{Card, Origin};

use super::{Notes, Termination};
use crate::access::Trail;
use crate::exchange::Traffic;

pub(crate) struct Account<'a> {
    pub(crate) card: &'a Card,
    pub(crate) origin: &'a Origin,
    pub(crate) trail: &'a Trail,
    pub(crate) notes: &'a Notes,
    pub(crate) traffic: Traffic,
    pub(crate) termination: Termination,
    pub(crate) now: Instant,
}

/// Each time is in milliseconds, and `None` if its stage never ended.
impl Account<'_> {
    pub(super) fn is_error(&self) -> bool {
        !self.termination.is_normal()
            || self.trail.retries > 0
            || self.notes.status.is_some_and(|status| status >= 500)
    }

    /// When the connection came, or its last request ended.
    pub(super) fn accepted(&self) -> Instant {
        let before = self.notes.handshake + self.notes.idle;
        self.trail.started.checked_sub(before).unwrap_or(self.trail.started)
    }

    pub(super) fn head_time(&self) -> Option<u64> {
        between(Some(self.trail.started), self.notes.head_read)
    }

    pub(super) fn queue_time(&self) -> Option<u64> {
        let has_given_up = self.termination.phase == b'Q';
        let end = self.trail.seated.or(has_given_up.then_some(self.now));
        self.of_service().or(between(self.trail.asked, end))
    }

    pub(super) fn connect_time(&self) -> Option<u64> {
        self.of_service().or(between(self.trail.seated, self.trail.connected))
    }

    pub(super) fn response_time(&self) -> Option<u64> {
        self.of_service().or(between(self.trail.connected, self.trail.answered))
    }

    pub(super) fn data_time(&self) -> Option<u64> {
        let is_tcp = self.notes.head_read.is_none();
        let start = self.trail.answered.or(self.trail.connected.filter(|_| is_tcp));
        self.of_service().or(between(start, Some(self.now)))
    }

    pub(super) fn active_time(&self) -> u64 {
        milliseconds(self.now.saturating_duration_since(self.trail.started))
    }

    fn of_service(&self) -> Option<u64> {
        self.notes.service.map(|_| 0)
    }
}

fn between(start: Option<Instant>, end: Option<Instant>) -> Option<u64> {
    Some(milliseconds(end?.saturating_duration_since(start?)))
}

pub(super) fn milliseconds(time: Duration) -> u64 {
    time.as_millis() as u64
}
