//! A worker's own references to rosters and members.
//!
//! A request that is logged or counted needs its backend and its server until it ends. Cloning their
//! `Arc`s would have all workers write the same cache lines, so requests share one clone on each worker.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::member::Profile;
use super::{Member, Roster};

thread_local! {
    /// By the places of their pickers, which no other roster can have while they are kept here.
    static KEPT: RefCell<Vec<Option<Rc<LocalRoster>>>> = const { RefCell::new(Vec::new()) };
}

pub struct LocalRoster {
    roster: Arc<Roster>,
    /// It has been asked for since the last [`release_local`].
    is_used: Cell<bool>,
    /// By slot.
    members: RefCell<Vec<Option<Rc<LocalMember>>>>,
}

pub struct LocalMember {
    member: Arc<Member>,
    /// What the label was made from.
    profile: Arc<Profile>,
    label: String,
}

/// Each worker calls it now and then, so that what a reload has removed can go.
pub(crate) fn release_local(keeps_used: bool) {
    let mut kept = KEPT.take();
    kept.iter_mut().for_each(|it| _ = it.take_if(|it| !(it.is_used.take() && keeps_used)));
    KEPT.set(kept);
}

impl Roster {
    /// Only a worker may ask.
    pub fn local(self: &Arc<Self>) -> Rc<LocalRoster> {
        let new = || LocalRoster {
            roster: Arc::clone(self),
            is_used: Cell::default(),
            members: RefCell::default(),
        };
        KEPT.with_borrow_mut(|kept| {
            let local = entry(kept, self.pickers.place).get_or_insert_with(|| Rc::new(new()));
            local.is_used.set(true);
            Rc::clone(local)
        })
    }
}

impl LocalRoster {
    /// As [`Roster::member`].
    pub fn member(&self, slot: usize) -> Rc<LocalMember> {
        let members = &mut *self.members.borrow_mut();
        let known = entry(members, slot);
        known.take_if(|it| {
            it.is_withdrawn() || !Arc::ptr_eq(&it.profile, &it.member.profile.load())
        });
        Rc::clone(known.get_or_insert_with(|| {
            let member = self.roster.member(slot);
            let profile = member.profile.load_full();
            Rc::new(LocalMember { label: member.server().label(), profile, member })
        }))
    }
}

impl LocalMember {
    /// Its server's.
    pub fn label(&self) -> &str {
        &self.label
    }
}

impl Deref for LocalRoster {
    type Target = Roster;

    fn deref(&self) -> &Roster {
        &self.roster
    }
}

impl Deref for LocalMember {
    type Target = Member;

    fn deref(&self) -> &Member {
        &self.member
    }
}

fn entry<T>(list: &mut Vec<Option<T>>, index: usize) -> &mut Option<T> {
    list.resize_with(list.len().max(index + 1), || None);
    &mut list[index]
}
