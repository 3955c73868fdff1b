//! The members that are in service at one moment, laid out for choosing.

use std::collections::{BTreeMap, HashMap};

use super::Home;
use super::hashing::Owners;
use crate::Wait;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    RoundRobin,
    LeastConnections,
    TwoRandom,
    First,
    Hash,
}

impl Method {
    pub fn looks_at_load(self) -> bool {
        matches!(self, Self::LeastConnections | Self::TwoRandom)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub slot: usize,
    /// At 0 it takes only the requests whose [`Home`] it is.
    pub weight: u32,
    /// It gets work only while no member of a lower tier can be used.
    pub tier: usize,
    /// Its first check has not ended. Requests wait for that rather than fail or go to a backup.
    pub is_pending: bool,
    /// The same in every process, since it decides which hashes are its own.
    pub identity: u64,
    /// Several may share one. It then names the lowest identity in the first tier among them.
    pub tokens: [u64; 2],
}

pub struct Plan {
    pub(super) method: Method,
    pub(super) tiers: Vec<Tier>,
    /// What those wait for who need a later plan.
    pub(super) awaited: Wait,
    by_slot: Vec<Option<Candidate>>,
    by_token: HashMap<u64, Candidate>,
}

#[derive(Default)]
pub(super) struct Tier {
    /// Those with a weight, in the order given.
    pub(super) members: Vec<Candidate>,
    /// The members that are not pending.
    pub(super) classes: Vec<Class>,
    pub(super) has_pending: bool,
    /// It has a server whose members are not known yet.
    pub(super) is_incomplete: bool,
    pub(super) owners: Owners,
}

/// Members of one weight. However many members there are, there are few classes.
pub(super) struct Class {
    pub(super) weight: u32,
    pub(super) slots: Vec<u32>,
    /// The sum of the shares of this class and those before it.
    pub(super) end: u64,
}

impl Class {
    pub(super) fn share(&self) -> u64 {
        u64::from(self.weight) * self.slots.len() as u64
    }
}

impl Plan {
    /// `incomplete` are the tiers of the servers whose names have yet to be looked up.
    pub fn new(method: Method, candidates: &[Candidate], incomplete: &[usize]) -> Self {
        let mut tiers = BTreeMap::<usize, Tier>::new();
        incomplete.iter().for_each(|&tier| tiers.entry(tier).or_default().is_incomplete = true);
        let slots = candidates.iter().map(|candidate| candidate.slot + 1).max().unwrap_or(0);
        let (mut by_slot, mut by_token) = (vec![None; slots], HashMap::new());
        for &candidate in candidates {
            by_slot[candidate.slot] = Some(candidate);
            for token in candidate.tokens {
                let named: &mut Candidate = by_token.entry(token).or_insert(candidate);
                if (candidate.tier, candidate.identity) < (named.tier, named.identity) {
                    *named = candidate;
                }
            }
            if candidate.weight > 0 {
                tiers.entry(candidate.tier).or_default().members.push(candidate);
            }
        }
        tiers.values_mut().for_each(Tier::classify);
        let tiers = tiers.into_values().collect();
        Self { method, tiers, awaited: Wait::FirstCheck, by_slot, by_token }
    }

    /// Every request waits for a later plan, whatever becomes of the members meanwhile.
    pub fn paused() -> Self {
        Self { awaited: Wait::Paused, ..Self::new(Method::RoundRobin, &[], &[0]) }
    }

    pub(super) fn home(&self, home: Home) -> Option<&Candidate> {
        match home {
            Home::Slot(slot) => self.by_slot.get(slot as usize)?.as_ref(),
            Home::Token(token) => self.by_token.get(&token),
        }
    }

    pub(super) fn is_incomplete(&self) -> bool {
        self.tiers.iter().any(|tier| tier.is_incomplete)
    }

    /// Whether `slot` is among the first to be asked for a request that may go anywhere.
    pub(super) fn is_in_front(&self, slot: usize) -> bool {
        let front = self.tiers.first().and_then(|tier| tier.members.first());
        self.home(Home::Slot(slot as u32)).zip(front).is_some_and(|(member, front)| {
            member.weight > 0 && !member.is_pending && member.tier == front.tier
        })
    }
}

impl Tier {
    pub(super) fn ready(&self) -> impl Iterator<Item = &Candidate> + Clone {
        self.members.iter().filter(|member| !member.is_pending)
    }

    fn classify(&mut self) {
        let mut by_weight = BTreeMap::<u32, Vec<u32>>::new();
        for member in self.ready() {
            by_weight.entry(member.weight).or_default().push(member.slot as u32);
        }
        let mut end = 0;
        for (weight, slots) in by_weight.into_iter().rev() {
            end += u64::from(weight) * slots.len() as u64;
            self.classes.push(Class { weight, slots, end });
        }
        self.has_pending = self.members.iter().any(|member| member.is_pending);
    }

    /// A slot and its weight, each as likely as its weight says.
    pub(super) fn draw(&self, random: &mut fastrand::Rng) -> Option<(usize, u32)> {
        let point = random.u64(..self.classes.last()?.end);
        let class = &self.classes[self.classes.partition_point(|class| class.end <= point)];
        Some((class.slots[random.usize(..class.slots.len())] as usize, class.weight))
    }
}
