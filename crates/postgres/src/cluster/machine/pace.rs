//! When each server is next looked at.

use std::time::{Duration, Instant};

use super::{Contact, Machine, Member, State};
use crate::cluster::Round;

/// Between rounds while clients have marks that none covers, and after a suspicion.
const BRISK: Duration = Duration::from_millis(10);
/// The same, while a client waits for one.
const HASTY: Duration = Duration::from_millis(1);
/// While there is no primary, or a standby is about to join.
const SEARCHING: Duration = Duration::from_millis(50);

/// What clients want of the monitor.
#[derive(Clone, Copy, Default)]
pub(in crate::cluster) struct Demand {
    /// The latest mark.
    pub(in crate::cluster) round: Round,
    pub(in crate::cluster) is_hastened: bool,
}

impl Machine {
    /// `None` for at once.
    pub(in crate::cluster) fn due(&self, server: usize, demand: Demand) -> Option<Instant> {
        let member = &self.members[server];
        let is_searching = self.primary.is_err() && (self.reign.is_some() || self.holds_writes());
        let pause = match member.contact {
            Contact::Pending | Contact::Interrupted => BRISK,
            // Each attempt costs the server a process and a line in its log.
            Contact::Refusing if member.is_suspected => 5 * SEARCHING,
            Contact::Refusing => self.monitor.interval.max(self.monitor.retry_delay),
            Contact::Answering if member.is_suspected => BRISK,
            _ if is_searching => SEARCHING,
            Contact::Answering if member.progress.joining_since.is_some() => 2 * SEARCHING,
            _ => self.monitor.interval,
        };
        let pause = match member.contact {
            Contact::Refusing => pause,
            _ => pause.min(self.monitor.interval),
        };
        let asked = member.asked?;
        let due = asked + self.pause_for(member, demand).map_or(pause, |it| it.min(pause));
        let outage = member.outage.as_ref().filter(|outage| !outage.is_over_retries);
        // A retry stays due for as long as this host lacks the means to make it.
        let retry = outage.map(|it| (it.counted + self.monitor.retry_delay).max(asked + BRISK));
        Some(retry.map_or(due, |retry| due.min(retry)))
    }

    fn pause_for(
        &self,
        member: &Member,
        Demand { round, is_hastened }: Demand,
    ) -> Option<Duration> {
        if member.state == State::Primary {
            let is_wanted = round > self.latest && self.has_readings();
            return is_wanted.then_some(if is_hastened { HASTY } else { BRISK });
        }
        let offer =
            member.offer.filter(|it| self.takes_reads(it) && member.progress.is_measured)?;
        (offer.has_replayed < round.min(self.latest)).then(|| match is_hastened {
            true => HASTY.max(offer.delay / 8),
            false => (BRISK / 2).max(offer.delay / 2),
        })
    }

    /// A look begins. Tells whether it is to be a round.
    pub(in crate::cluster) fn begin_look(&mut self, server: usize, now: Instant) -> bool {
        let member = &mut self.members[server];
        (member.asked, member.is_suspected) = (Some(now), false);
        !member.is_standby()
    }

    pub(in crate::cluster) fn suspect_all(&mut self) {
        self.members.iter_mut().for_each(|member| member.is_suspected = true);
    }
}
