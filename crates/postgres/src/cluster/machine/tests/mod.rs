use std::time::Duration;

use stillwell_config::Address;

use super::*;
use crate::cluster::sight::{Lsn, Receiver, Written};
use crate::failover::Change;

mod elections;
mod losses;
mod standbys;

const MILLISECOND: Duration = Duration::from_millis(1);

/// A machine on a virtual clock, and all that has come out of it.
struct Bench {
    machine: Machine,
    now: Instant,
    rounds: Round,
    view: View,
    cuts: Vec<usize>,
    events: Vec<Event>,
    log: String,
}

fn primary(timeline: u32, position: Lsn) -> Sight {
    let written = Some(Written { inserted: position, flushed: position });
    Sight { system: Some(7), timeline: Some(timeline), written, ..Sight::default() }
}

/// It streams from server 0.
fn standby(timeline: u32, position: Lsn) -> Sight {
    Sight {
        is_standby: true,
        written: None,
        replayed: Some(position),
        received: Some(position),
        receiver: Receiver::Streaming { host: "127.0.0.1".to_owned(), port: 5000 },
        ..primary(timeline, position)
    }
}

fn detached(timeline: u32, position: Lsn) -> Sight {
    Sight { receiver: Receiver::Absent, ..standby(timeline, position) }
}

fn stranger(sight: Sight) -> Sight {
    Sight { system: Some(8), ..sight }
}

impl Bench {
    fn new(servers: u16, change: impl FnOnce(&mut config::Backend)) -> Self {
        let address = |server| Address::Ip(([127, 0, 0, 1], 5000 + server).into());
        let mut config = config::Backend::new((0..servers).map(address));
        config.routing.route_reads = true;
        change(&mut config);
        let (view, cuts, events, log) = Default::default();
        let machine = Machine::new(&config, &Monitor::new("monitor"));
        Self { machine, now: Instant::now(), rounds: 0, view, cuts, events, log }
    }

    /// Each server has been seen once.
    fn of<const N: usize>(sights: [Sight; N]) -> Self {
        Self::new(N as u16, |_| ()).after(sights)
    }

    fn usual() -> Self {
        Self::of([primary(1, 100), standby(1, 100), standby(1, 100)])
    }

    fn after<const N: usize>(mut self, sights: [Sight; N]) -> Self {
        sights.into_iter().enumerate().for_each(|(server, sight)| self.see(server, sight));
        self
    }

    fn see(&mut self, server: usize, sight: Sight) {
        let is_round = !self.machine.members[server].is_standby();
        self.rounds += Round::from(is_round);
        self.look(server, Finding::Seen(sight, if is_round { self.rounds } else { 0 }));
    }

    fn miss(&mut self, server: usize, contact: Contact) {
        self.look(server, Finding::Missed(contact, "a cause".to_owned()));
    }

    /// It fails its first look and all its retries.
    fn take_down(&mut self, server: usize) {
        for _ in 0..4 {
            self.pass(1000);
            self.miss(server, Contact::Silent);
        }
    }

    fn look(&mut self, server: usize, finding: Finding) {
        let began = self.now + MILLISECOND;
        self.machine.begin_look(server, began);
        self.pass(2);
        self.machine.note(server, finding, began, self.now);
        self.review();
    }

    fn review(&mut self) {
        let Outcome { ended, view, lines, events } = self.machine.review(self.now);
        self.cuts.extend(ended.iter().filter_map(|(server, cause)| cause.map(|_| server)));
        self.log.extend(lines.into_iter().map(|line| line.text + "\n"));
        self.events.extend(events);
        self.view = view;
    }

    fn pass(&mut self, milliseconds: u32) {
        self.now += MILLISECOND * milliseconds;
    }

    fn standbys(&self) -> Vec<usize> {
        self.view.standbys.iter().map(|standby| standby.server).collect()
    }

    fn state(&self, server: usize) -> State {
        self.machine.members[server].state
    }

    fn changes(&self) -> Vec<Change> {
        self.events.iter().map(|event| event.change).collect()
    }

    fn obstacle(&self) -> &str {
        self.view.obstacle.as_ref().map_or("", |obstacle| &obstacle.explanation)
    }

    /// In milliseconds, from the beginning of its last look.
    fn pause(&self, server: usize, round: Round, is_hastened: bool) -> u128 {
        let due = self.machine.due(server, Demand { round, is_hastened }).unwrap();
        (due - self.machine.members[server].asked.unwrap()).as_millis()
    }
}
