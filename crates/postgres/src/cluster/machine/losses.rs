//! When a server counts as lost, and the events for the operator's commands.

use std::cmp::Reverse;
use std::time::Instant;

use stillwell_config::Address;

use super::{Contact, Machine, Member, State};
use crate::cluster::sight::Receiver;
use crate::failover::{Change, Event};

impl Machine {
    /// `before` is the server that reigned before this review.
    pub(super) fn announce(&mut self, before: Option<usize>) {
        // Commands take "no primary" for a reason to promote one.
        let Some(reigning) = self.reign.map(|reign| reign.server) else { return };
        if before.is_some_and(|before| before != reigning) {
            self.push(Change::Promoted(reigning), before);
        }
        for server in 0..self.members.len() {
            let member = &self.members[server];
            if member.is_lost && matches!(member.state, State::Primary | State::Standby) {
                self.push(Change::Returned(server), Some(reigning));
                (self.members[server].is_lost, self.members[server].is_detached) = (false, false);
            } else if member.is_down()
                && !member.is_lost
                && !self.is_stranger(member)
                && (server != reigning || self.is_primary_lost(server))
            {
                self.warn(Some(server), "the server is lost");
                // One that was down from the start has had its command from the process before.
                if self.members[server].sight.is_some() {
                    self.push(Change::Lost(server), Some(reigning));
                }
                self.members[server].is_lost = true;
                self.members[server].is_detached =
                    !self.monitor.rejoin && self.servers[server].failover;
            }
        }
    }

    /// Whether a server that was last seen as a rightful primary is running, or starting again.
    pub(in crate::cluster) fn may_have_primary(&self) -> bool {
        let is_rightful = |it: &&Member| !self.is_stranger(it) && !self.is_superseded(it);
        self.members.iter().filter(is_rightful).any(|it| it.is_primary() && !it.is_down())
    }

    /// For the reigning server, which is down. The log is told why not, if it is not.
    fn is_primary_lost(&mut self, server: usize) -> bool {
        let Some(why) = self.reprieve(&self.members[server]) else { return true };
        if let Some(outage) = &mut self.members[server].outage
            && outage.reprieve.replace(why.clone()).as_ref() != Some(&why)
        {
            self.warn(
                Some(server),
                format!("the primary is down, but does not count as lost: {why}"),
            );
        }
        false
    }

    fn reprieve(&self, primary: &Member) -> Option<String> {
        if primary.is_standby() || self.is_superseded(primary) {
            return Some("it has been replaced already".to_owned());
        }
        let since = primary.outage.as_ref()?.since;
        let others = self.members.iter().filter(|member| !self.is_stranger(member));
        others.filter(|member| member.may_be_running()).find_map(|member| {
            let why = match member.contact {
                Contact::Refusing if !member.is_primary() => "may be streaming from it, unseen",
                _ if self.is_superseded(member) => return None,
                _ if member.is_primary() => "is a primary too",
                Contact::Silent => return None,
                _ if member.seen.is_none_or(|(asked, _)| asked < since) => "is yet to be asked",
                _ if member.sight.as_ref().is_some_and(|it| it.receiver == Receiver::Hidden) => {
                    "may be streaming from it; the monitor may not run pg_stat_get_wal_receiver"
                }
                _ if self.streams_from_primary(member) => "still streams from it",
                _ => return None,
            };
            Some(format!("{} {why}", member.label))
        })
    }

    /// Whether a primary that is down is shown to be working, so that its leases may be too.
    pub(super) fn still_sends_wal(&self, server: usize) -> bool {
        let since: Option<Instant> = self.members[server].outage.as_ref().map(|it| it.since);
        let has_received = |member: &Member| {
            matches!(member.state, State::Standby | State::Lagging | State::CatchingUp)
                && member.received_after >= since
                && self.streams_from_primary(member)
        };
        self.reign.is_some_and(|reign| reign.server == server)
            && self.members.iter().any(has_received)
    }

    /// In doubt, it does.
    fn streams_from_primary(&self, standby: &Member) -> bool {
        match standby.sight.as_ref().map(|sight| &sight.receiver) {
            None | Some(Receiver::Absent) => false,
            Some(Receiver::Running | Receiver::Hidden) => true,
            Some(Receiver::Streaming { host, port }) => {
                let mut listed = self.members.iter().zip(&self.servers);
                !listed.any(|(it, server)| it.is_standby() && is_at(&server.address, host, *port))
            }
        }
    }

    fn push(&mut self, change: Change, old_primary: Option<usize>) {
        let was_up = |&server: &usize| {
            let member = &self.members[server];
            let has_failed = matches!(change, Change::Promoted(_))
                && old_primary == Some(server)
                && !member.is_reachable();
            member.sight.is_some() && !member.is_lost && !has_failed && !self.is_stranger(member)
        };
        let answers = |&server: &usize| {
            let member = &self.members[server];
            member.is_standby()
                && member.is_reachable()
                && !self.is_stranger(member)
                && !member.is_detached
                && !self.is_disabled(server)
        };
        let mut standbys: Vec<_> = (0..self.members.len()).filter(answers).collect();
        standbys.sort_by_key(|&server| {
            let member = &self.members[server];
            let received = member.sight.as_ref().and_then(|it| it.received.max(it.replayed));
            // One that seems to have followed the primary may be on its timeline without proof.
            let follows =
                member.following.and_then(|it| it.reign) == self.reign.map(|it| it.number);
            let timeline = member.timeline().max(follows.then_some(self.highest_timeline));
            Reverse((timeline, received))
        });
        let were_up = (0..self.members.len()).filter(was_up).collect();
        let primary = self.primary.ok();
        self.outcome.events.push(Event { change, old_primary, were_up, primary, standbys });
    }
}

/// Whether a receiver's sender is at `address`, by the way both are spelt.
fn is_at(address: &Address, host: &str, port: u16) -> bool {
    let is_same_host = match address {
        Address::Ip(address) => host.parse() == Ok(address.ip()),
        Address::Host { name, .. } => name.eq_ignore_ascii_case(host),
        Address::Unix(_) => false,
    };
    is_same_host && address.port() == Some(port)
}
