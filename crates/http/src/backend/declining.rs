//! Responses that are thrown away, so that their request can be tried again.

use stillwell_config::balance::RetryOn;
use stillwell_config::health::Statuses;
use stillwell_config::http;
use stillwell_runtime::balanced::{Journey, Outcome, Retry};

use super::Backend;

const VERSION: &[u8] = b"HTTP/1.";

pub(super) struct Unwelcome {
    statuses: Vec<Statuses>,
    /// What does not begin as a response does.
    junk: bool,
}

impl Unwelcome {
    pub(super) fn of(config: &http::Backend) -> Option<Self> {
        let junk = config.balancing.retry_on.contains(&RetryOn::BadResponse);
        let statuses = config.retry_statuses.clone();
        (junk || !statuses.is_empty()).then_some(Self { statuses, junk })
    }

    fn judge(&self, start: &[u8]) -> Option<(Retry, Outcome)> {
        if is_junk(start) {
            return self.junk.then_some((Retry::BadResponse, Outcome::Failed));
        }
        let digits = start.get("HTTP/1.1 ".len().."HTTP/1.1 200".len())?;
        let status = str::from_utf8(digits).ok()?.parse().ok()?;
        let is_listed = self.statuses.iter().any(|range| range.contains(&status));
        is_listed.then_some((Retry::Status, Outcome::Answered(status)))
    }
}

impl Backend {
    #[inline]
    pub(crate) fn may_decline(&self) -> bool {
        self.settings.may_decline.is_on()
    }

    /// Why a replayable request is to be tried again, if it is, now that the member in `slot` has
    /// begun its answer with `start`.
    pub(crate) fn declines(
        &self,
        journey: &mut Journey,
        slot: usize,
        start: &[u8],
        may_be_overrun: bool,
    ) -> Option<Retry> {
        // The fault is then that of the connection, like a close that has crossed the request.
        if may_be_overrun && is_junk(start) && self.settings.replays_stale.is_on() {
            let reason = Retry::BadResponse;
            return self.members.replay(journey, slot, reason).then_some(reason);
        }
        let (reason, outcome) = self.settings.unwelcome.load().as_ref()?.judge(start)?;
        let is_granted = self.members.ask_again(journey, slot, reason);
        if is_granted {
            self.members.roster().report(slot, || Some(outcome));
        }
        is_granted.then_some(reason)
    }
}

/// Whether it does not begin as a response does.
pub(crate) fn is_junk(start: &[u8]) -> bool {
    !start.starts_with(VERSION) && !VERSION.starts_with(start)
}
