//! Which server, if any, takes the writes.

use std::ops::Range;
use std::time::Instant;

use super::member::Progress;
use super::{Contact, Machine, Member};
use crate::cluster::history::{History, Reading};
use crate::cluster::sight::differ;

/// One server's time as the primary, on one timeline.
#[derive(Clone, Copy)]
pub(super) struct Reign {
    pub(super) number: u64,
    pub(super) server: usize,
    pub(super) timeline: Option<u32>,
}

/// Why no server takes writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    Starting,
    /// System identifiers differ, and no one of them is the most common.
    Strangers,
    /// Two primaries, and nothing says which is to be written to.
    Rivals(usize, usize),
    /// The primary is not answering.
    Unanswered(usize),
    /// A standby seems to have been promoted, and is about to be looked at.
    Rumoured(usize),
    /// The only primary is an old one.
    Superseded(usize),
    Vacant,
}

impl Machine {
    pub(super) fn elect(&mut self) -> Result<usize, Hold> {
        // A server that a reload has added holds up no primary that is in use.
        if self.primary.is_err() && self.members.iter().any(|it| it.contact == Contact::Pending) {
            return Err(Hold::Starting);
        }
        self.settle_system()?;
        let is_rumoured = |it: &Member| it.rumoured.is_some() && it.contact == Contact::Answering;
        if let Some(server) = self.members.iter().position(is_rumoured) {
            return Err(Hold::Rumoured(server));
        }
        let claimants = self.claimants();
        if let Some(reign) = self.reign.filter(|reign| claimants.contains(&reign.server)) {
            let mut others = claimants.iter().copied().filter(|&other| other != reign.server);
            // Before timelines are counted: a rival's number must not outlast it.
            if let Some(rival) = others.clone().find(|&other| !self.is_heir(other, reign)) {
                return Err(Hold::Rivals(reign.server, rival));
            }
            if others.any(|heir| self.members[heir].timeline().and(reign.timeline).is_none()) {
                self.members[reign.server].is_deposed = true;
            }
        }
        let present = self.eligible().filter(|it| it.may_be_running() && !self.is_stranger(it));
        let highest = present.filter_map(Member::timeline).max();
        self.highest_timeline = match self.appointed() {
            Some(server) => {
                self.members[server].is_deposed = false;
                self.members[server].timeline().unwrap_or(0)
            }
            None => self.highest_timeline.max(highest.unwrap_or(0)),
        };
        match self.claimants()[..] {
            [only] if self.members[only].is_reachable() => Ok(only),
            [only] => Err(Hold::Unanswered(only)),
            [one, other, ..] => Err(Hold::Rivals(one, other)),
            [] => {
                let is_old = |it: &Member| it.is_reachable() && self.is_superseded(it);
                Err(self.members.iter().position(is_old).map_or(Hold::Vacant, Hold::Superseded))
            }
        }
    }

    /// The first choice is the most common identifier. Most of the list overturns a choice that
    /// fewer had made, and all of the list any choice, as after an upgrade.
    fn settle_system(&mut self) -> Result<(), Hold> {
        let (present, voters) =
            (self.eligible().filter(|member| member.may_be_running()), self.eligible().count());
        let shown: Vec<_> = present.filter_map(Member::system).collect();
        let votes = |system: i64| shown.iter().filter(|&&other| other == system).count();
        let Some(leader) = shown.iter().copied().max_by_key(|&system| votes(system)) else {
            return Ok(());
        };
        let is_majority = votes(leader) * 2 > voters;
        match self.system {
            None if shown.iter().any(|&it| it != leader && votes(it) == votes(leader)) => {
                return Err(Hold::Strangers);
            }
            None => self.system = Some((leader, is_majority)),
            Some((system, _)) if system == leader && is_majority => {
                self.system = Some((leader, true));
            }
            Some((_, is_sure)) if is_majority && !is_sure || votes(leader) == voters => {
                self.warn(None, "the servers now belong to another cluster, which is followed");
                (self.system, self.highest_timeline) = (Some((leader, true)), 0);
                (self.reign, self.history) = (None, History::default());
                for member in &mut self.members {
                    (member.is_deposed, member.following) = (false, None);
                    member.progress = Progress::default();
                }
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// The primaries that may be running, and that nothing is known to have replaced.
    fn claimants(&self) -> Vec<usize> {
        let claims = |member: &Member| {
            member.is_primary()
                && member.may_be_running()
                && !self.is_stranger(member)
                && !self.is_superseded(member)
        };
        self.candidates().filter(|&server| claims(&self.members[server])).collect()
    }

    fn eligible(&self) -> impl Iterator<Item = &Member> {
        self.members[self.candidates()].iter()
    }

    /// The servers that may be the primary, and that decide which cluster this is.
    fn candidates(&self) -> Range<usize> {
        self.appointed().map_or(0..self.members.len(), |server| server..server + 1)
    }

    fn appointed(&self) -> Option<usize> {
        self.servers.iter().position(|server| server.always_primary)
    }

    /// Whether a second primary carries on from the reigning one. A standby that had not followed
    /// that one gets a later timeline too when it is promoted, but lacks all its writes.
    fn is_heir(&self, server: usize, reign: Reign) -> bool {
        let member = &self.members[server];
        let is_later = member.timeline().zip(reign.timeline).map(|(own, old)| own > old);
        let Some(following) = member.following else { return is_later == Some(true) };
        // It may have begun to follow since it was last seen.
        let fork = self.members[reign.server].replayed();
        let has_passed_fork =
            fork.is_some() && following.replayed <= fork && fork < member.replayed();
        is_later != Some(false) && (following.reign == Some(reign.number) || has_passed_fork)
    }

    pub(super) fn is_stranger(&self, member: &Member) -> bool {
        differ(&member.system(), &self.system.map(|(system, _)| system))
    }

    pub(super) fn is_superseded(&self, member: &Member) -> bool {
        let is_old = member.timeline().is_some_and(|timeline| timeline < self.highest_timeline);
        member.is_primary() && (is_old || member.is_deposed)
    }

    /// Gives the elected server a reign and a term if it lacks them, and takes in its reading.
    pub(super) fn install(&mut self, server: usize, now: Instant) {
        let timeline = self.members[server].timeline();
        match &mut self.reign {
            Some(reign) if reign.server == server && !differ(&reign.timeline, &timeline) => {
                reign.timeline = timeline.or(reign.timeline);
            }
            _ => self.begin_reign(server, now),
        }
        if self.members[server].term.is_none() {
            self.begin_term(server);
        }
        let member = &mut self.members[server];
        member.following = None;
        let written =
            member.sight.as_ref().and_then(|sight| sight.written.filter(|_| timeline.is_some()));
        if let (Some(written), Some((asked, since))) = (written, member.seen)
            && member.round > self.latest
        {
            self.latest = member.round;
            self.history.record(Reading { round: member.round, asked, since, written });
        }
    }

    fn begin_reign(&mut self, server: usize, now: Instant) {
        let timeline = self.members[server].timeline();
        if let Some(old) = self.reign.filter(|old| old.server != server) {
            self.primary_changes += 1;
            let member = &mut self.members[old.server];
            member.is_deposed |= member.is_primary() && old.timeline.and(timeline).is_none();
        }
        self.terms += 1;
        self.reign = Some(Reign { number: self.terms, server, timeline });
        self.history = History::default();
        let joining_since = self.has_started.then_some(now);
        for member in &mut self.members {
            member.progress = Progress { joining_since, ..Progress::default() };
        }
        self.suspect_all();
    }
}
