//! A backend's members, their conditions, and the plans that traffic follows.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Instant, SystemTime};

use arc_swap::ArcSwap;
use crossbeam_utils::CachePadded;
use stillwell_config::Address;
use stillwell_pool::balance::{Desk, Outage, Picker};

use super::book::{Book, Standing};
use super::keyring::Connections;
use super::meter::Meter;
use super::pickers::Pickers;
use super::slots::Slots;
use super::{Condition, Judge, Member, Outcome, Terms};
use crate::runtime::lock;
use crate::{Figures, Labels};

type Mover = dyn Fn(&str, &Address) -> bool + Send + Sync;

/// Any thread may call it.
///
/// Its book may be locked while taking the desk's lock or the pool's, never the reverse.
#[repr(C)]
pub struct Roster {
    // What every request reads comes first, in one cache line.
    is_observed: AtomicBool,
    may_cut_off: AtomicBool,
    pub(super) is_crowded: AtomicBool,
    pub(super) meter: Meter,
    pub(super) pickers: Pickers,
    pub(super) desk: Box<CachePadded<Mutex<Desk>>>,
    pub(super) connections: Box<dyn Connections>,
    pub(super) judge: OnceLock<Arc<dyn Judge>>,
    /// Whoever looks after new members puts its way to [`Self::move_server`] here.
    pub(crate) mover: OnceLock<Box<Mover>>,
    pub(super) members: Slots<ArcSwap<Member>>,
    pub(super) book: Mutex<Book>,
    protocol: &'static str,
    name: String,
    figures: Figures,
}

impl Roster {
    /// It has no servers until [`Self::rearrange`].
    pub(super) fn new(
        workers: usize,
        terms: Terms<'_>,
        connections: Box<dyn Connections>,
    ) -> Arc<Self> {
        let book = Book::new();
        let plan = Arc::new(book.plan());
        let picker = Picker::new(Arc::clone(&plan), 0, 1, fastrand::u64(..));
        let desk = Desk::new(picker).with_clock(std::time::Instant::now);
        Arc::new(Self {
            is_observed: AtomicBool::new(false),
            may_cut_off: AtomicBool::new(false),
            is_crowded: AtomicBool::new(false),
            meter: Meter::new(workers),
            pickers: Pickers::new(workers, plan),
            desk: Box::new(CachePadded::new(Mutex::new(desk))),
            connections,
            judge: OnceLock::new(),
            mover: OnceLock::new(),
            members: Slots::new(terms.pooling.servers.len()),
            book: Mutex::new(book),
            protocol: terms.protocol,
            name: terms.name.to_owned(),
            figures: Figures::new(workers),
        })
    }

    pub fn protocol(&self) -> &'static str {
        self.protocol
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn figures(&self) -> &Figures {
        &self.figures
    }

    /// What is in flight at `member`. It takes no lock.
    pub fn load_of(&self, member: &Member) -> u32 {
        self.meter.sum(member.slot)
    }

    /// With those who wait. Only a worker may ask.
    pub fn load_of_all(&self) -> u64 {
        u64::from(self.meter.total()) + self.queue_length() as u64
    }

    /// Those who wait under its limits. Only a worker may ask.
    pub fn queue_length(&self) -> usize {
        if self.meter.is_on() { self.waiting() } else { 0 }
    }

    pub fn labels(&self) -> Labels {
        vec![("protocol", self.protocol.to_owned()), ("backend", self.name.clone())]
    }

    pub fn labels_of(&self, member: &Member) -> Labels {
        let own = [("server", member.server().label()), ("address", member.address().to_string())];
        self.labels().into_iter().chain(own).collect()
    }

    /// Those that are not withdrawn, each with the index of its server in the configuration.
    pub fn members(&self) -> Vec<(usize, Arc<Member>)> {
        let book = lock(&self.book);
        book.members.iter().filter_map(|row| Some((row.server?, Arc::clone(&row.member)))).collect()
    }

    /// The latest to have `slot`, which is the server of a lease's key.
    pub fn member(&self, slot: usize) -> Arc<Member> {
        self.members.get(slot).load_full()
    }

    /// For a slot that only the pool has named, which has it a moment before its first member comes.
    pub(in crate::backend) fn find_member(&self, slot: usize) -> Option<Arc<Member>> {
        self.members.find(slot).map(ArcSwap::load_full)
    }

    /// How many members take new clients.
    pub fn usable(&self) -> usize {
        let book = lock(&self.book);
        let candidates = (0..book.members.len()).filter_map(|slot| book.candidate(slot));
        candidates.filter(|member| member.weight > 0 && !member.is_pending).count()
    }

    /// The slots of the members of the server of this name that are up, whatever their weight.
    pub fn usable_of(&self, server: &str) -> Vec<usize> {
        let book = lock(&self.book);
        let candidates = (0..book.members.len()).filter_map(|slot| book.candidate(slot));
        let usable = candidates.filter(|member| !member.is_pending).map(|member| member.slot);
        usable.filter(|&slot| book.members[slot].member.server().label() == server).collect()
    }

    pub(crate) fn is_in_maintenance(&self, member: &Member) -> bool {
        lock(&self.book).standing(member.slot) == Some(Standing::Maintenance)
    }

    /// While it is paused, requests wait at the desk, even if no server is up.
    pub(in crate::backend) fn set_paused(&self, is_paused: bool) {
        if lock(&self.book).is_paused == is_paused {
            return;
        }
        self.judge.get().filter(|_| !is_paused).inspect(|judge| judge.reconsider());
        self.change(|book| book.is_paused = is_paused);
    }

    pub(super) fn set_condition(&self, member: &Member, condition: Condition, cause: &str) {
        let mut book = lock(&self.book);
        if !member.is_withdrawn() {
            let row = &mut book.members[member.slot];
            (row.condition, row.cause) = (condition, Some(cause.to_owned()));
            if condition != Condition::Down {
                member.cut.lower();
            }
        }
    }

    /// Makes traffic follow the conditions that have been set. Its cost grows with the members.
    pub fn apply_conditions(&self) {
        self.change(|_| {});
    }

    /// There is room for one.
    pub(crate) fn appoint(&self, judge: Arc<dyn Judge>) {
        self.judge.get_or_init(|| judge);
    }

    /// Whether the judge is told every [`Outcome`].
    pub(crate) fn set_observed(&self, is_observed: bool) {
        self.is_observed.store(is_observed, Ordering::Relaxed);
    }

    #[inline]
    pub fn report(&self, slot: usize, outcome: impl FnOnce() -> Option<Outcome>) {
        if self.is_observed.load(Ordering::Relaxed)
            && let Some(outcome) = outcome()
        {
            self.tell(slot, outcome);
        }
    }

    #[inline(never)]
    fn tell(&self, slot: usize, outcome: Outcome) {
        self.judge.get().inspect(|judge| judge.observe(&self.members.get(slot).load(), outcome));
    }

    /// Whether `member` takes new clients, and is no backup.
    pub(crate) fn is_in_front(&self, member: &Member) -> bool {
        let candidate = lock(&self.book).candidate(member.slot);
        candidate.is_some_and(|it| it.tier == 0 && it.weight > 0)
    }

    /// Whether requests and tunnels listen for [`Member::cut_off`], at a cost to each.
    pub fn allow_cutting_off(&self, is_allowed: bool) {
        self.may_cut_off.store(is_allowed, Ordering::Relaxed);
    }

    /// Ready when the member in `slot` is cut off. `None` if it never will be.
    #[inline]
    pub fn cut_off(&self, slot: usize) -> Option<Pin<Box<impl Future<Output = ()> + use<>>>> {
        self.may_cut_off.load(Ordering::Relaxed).then(|| {
            let member = self.member(slot);
            Box::pin(async move { member.cut.raised().await })
        })
    }

    /// A dial has ended. A multiplexed connection has a `capacity`.
    pub(in crate::backend) fn dialled(
        &self,
        slot: usize,
        outcome: Option<Outcome>,
        capacity: Option<u32>,
        has_reach_changed: bool,
    ) {
        if let Some(streams) = capacity {
            let book = &mut *lock(&self.book);
            let row = &mut book.members[slot];
            row.streams = streams;
            let seats = book.limits.of_member(row);
            self.at_desk(|desk, visit| desk.set_capacity(visit, slot, seats));
        }
        if has_reach_changed {
            if outcome == Some(Outcome::Connected) {
                *lock(&self.member(slot).outage) = Outage::default();
            }
            self.review();
        }
        self.report(slot, || outcome);
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Book)) {
        let mut book = lock(&self.book);
        change(&mut book);
        self.publish(&mut book);
    }

    /// A plan names no member that the pool would turn away, so whoever is turned away finds a newer one.
    pub(super) fn publish(&self, book: &mut Book) {
        book.advance(Instant::now());
        let (mut leaving, mut changes) = (Vec::new(), Vec::new());
        for slot in 0..book.members.len() {
            let (standing, row) = (book.standing(slot), &mut book.members[slot]);
            if row.published.0 != standing {
                changes.push((slot, row.published.0));
                row.published = (standing, SystemTime::now());
            }
            let is_due = matches!(standing, Some(Standing::Ready | Standing::Drain));
            match (std::mem::replace(&mut row.is_in_service, is_due), is_due) {
                (false, true) => self.connections.set_in_service(slot, true),
                (true, false) => leaving.push(slot),
                _ => {}
            }
        }
        let (plan, seats) = (Arc::new(book.plan()), book.seats());
        self.pickers.publish(Arc::clone(&plan));
        self.at_desk(|desk, visit| desk.follow(visit, plan, &seats));
        leaving.into_iter().for_each(|slot| self.connections.set_in_service(slot, false));
        self.note_changes(book, &changes);
    }
}
