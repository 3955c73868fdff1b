//! Which standbys may take reads, and how far each has come.

use std::time::Duration;

use stillwell_config::cluster::{self, Target};

use super::election::Hold;
use super::{Contact, Machine, Member, State};
use crate::cluster::Standby;
use crate::cluster::sight::{Lsn, Receiver, Sight};

impl Machine {
    /// For a standby of this cluster that can be reached. Sets its lag and its offer.
    pub(super) fn assess_standby(&mut self, server: usize) -> State {
        let member = &self.members[server];
        let (Some(sight), Some((asked, answered)), Some(term)) =
            (&member.sight, member.seen, member.term)
        else {
            return State::Unknown;
        };
        let is_watched = member.contact == Contact::Answering;
        if !is_watched && self.target == Target::Primary {
            return State::Unknown;
        }
        let is_proved = sight.timeline.is_none_or(|own| own >= self.highest_timeline);
        // A receiver whose timeline is hidden has most likely followed the primary, unless an old
        // one is there to feed it.
        let is_likely = sight.receiver == Receiver::Running
            && !self.members.iter().any(|it| it.is_reachable() && self.is_superseded(it));
        // That is enough where nothing is written, and the alternative is no server at all.
        let is_presumed = is_likely && self.target == Target::Standby;
        // A receiver also outlasts a frozen primary, but then replay stops short.
        let fork = self.reign.and_then(|reign| self.members[reign.server].replayed());
        let is_past_fork = fork.zip(sight.replayed).is_none_or(|(fork, own)| fork < own);
        let proved = self.position_on_primarys_timeline(sight).filter(|_| is_watched);
        let replayed = proved.or(sight.replayed.filter(|_| is_watched && is_presumed));
        let is_ahead = self.history.latest().is_some_and(|reading| {
            reading.asked > answered && replayed > Some(reading.written.inserted)
        });
        let skips_joining = self.has_nothing_to_catch_up_with(sight) || !is_watched;

        let Self { members, history, reign, .. } = self;
        let member = &mut members[server];
        let progress = &mut member.progress;
        progress.is_astray |= is_ahead;
        progress.is_measured = proved.is_some();
        if (is_proved || is_likely && is_past_fork) && !progress.is_astray {
            member.following.get_or_insert_default().reign = reign.map(|reign| reign.number);
        }
        if !(is_proved || is_presumed) || progress.is_astray {
            return State::OtherTimeline;
        }
        let round = proved.map_or(0, |replayed| history.round_at(replayed));
        progress.has_replayed = progress.has_replayed.max(round);
        progress.joining_since.take_if(|since| {
            skips_joining || replayed.is_some_and(|it| history.has_caught_up(it, *since))
        });
        member.lag = history.latest().and(replayed).map(|replayed| history.lag(replayed, asked));
        let (is_joining, has_replayed) = (progress.joining_since.is_some(), progress.has_replayed);

        if is_joining {
            return State::CatchingUp;
        } else if self.is_too_far_behind(&self.members[server]) {
            return State::Lagging;
        }
        let delay = (proved.filter(|_| self.has_readings()))
            .map_or(Duration::MAX, |replayed| self.history.delay(replayed, asked));
        let weight = self.servers[server].weight;
        self.members[server].offer = Some(Standby { server, term, weight, has_replayed, delay });
        State::Standby
    }

    fn position_on_primarys_timeline(&self, sight: &Sight) -> Option<Lsn> {
        // No timeline comes before the first.
        let is_same = self.reign?.timeline? == sight.timeline.unwrap_or(1);
        sight.replayed.filter(|_| is_same)
    }

    fn has_nothing_to_catch_up_with(&self, sight: &Sight) -> bool {
        match self.primary {
            Ok(_) => {
                let is_hidden = sight.replayed.is_none()
                    || sight.timeline.is_none() && self.highest_timeline > 1;
                is_hidden || !self.has_readings()
            }
            Err(Hold::Vacant | Hold::Superseded(_)) => self.target != Target::Primary,
            Err(_) => false,
        }
    }

    /// Whether there is a primary, and a look at it gives a reading.
    pub(super) fn has_readings(&self) -> bool {
        self.primary.is_ok_and(|server| {
            let member = &self.members[server];
            let shows = |sight: &Sight| sight.written.is_some() && sight.timeline.is_some();
            member.contact == Contact::Answering && member.sight.as_ref().is_some_and(shows)
        })
    }

    fn is_too_far_behind(&self, member: &Member) -> bool {
        match (member.lag, self.max_lag) {
            (Some(lag), Some(cluster::Lag::Time(limit))) => lag.time > limit,
            (Some(lag), Some(cluster::Lag::Bytes(limit))) => lag.bytes > limit as u64,
            (None, _) | (_, None) => false,
        }
    }
}
