//! A monitor's surveys of one server.

use std::time::Instant;

use super::history::{History, Reading};
use super::survey::{self, Survey};
use crate::fuzzing::{Input, Peer, at_once, split};
use crate::settings::Reports;

/// Whatever positions a server claims, a standby that has replayed them all is not behind.
pub(crate) fn surveys(input: Input<'_>) {
    let (server, reports) = (&mut Peer::new(input.messages(), input.cuts), &mut Reports::default());
    if input.has(0) {
        let sight = at_once(survey::identify(server, reports, input.has(1)));
        return assert!(sight.ok().is_none_or(|sight| sight.is_standby == input.has(1)));
    }
    let Ok((survey, first)) = at_once(Survey::first(server, reports)) else { return };
    let (mut history, mut next, mut round, now) =
        (History::default(), Some(first), 0, Instant::now());
    while let Some(sight) = next {
        round += 1;
        assert!(sight.agrees_with(&sight) && sight.timeline != Some(0));
        if let Some(written) = sight.written {
            assert!(written.flushed <= written.inserted);
            history.record(Reading { round, asked: now, since: now, written });
            assert_eq!(history.lag(written.inserted, now).bytes, 0);
            assert_eq!(history.round_at(written.inserted), round);
        }
        assert!(history.round_at(sight.replayed.unwrap_or_default()) <= round);
        next = at_once(survey.repeat(server, round > 1)).ok();
    }
    assert!(split(&server.received).1.is_empty());
}
