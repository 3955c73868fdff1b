//! The cards of the calling worker's clients.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use slab::Slab;

use super::admission::Door;
use super::{Card, Order};
use crate::operations::ClientRow;

thread_local! {
    static CARDS: RefCell<Slab<Rc<Card>>> = const { RefCell::new(Slab::new()) };
}

/// Keeps a card among its worker's.
pub(super) struct Filed(u32);

impl Filed {
    pub(super) fn new(card: &Rc<Card>) -> Self {
        Self(CARDS.with_borrow_mut(|cards| cards.insert(Rc::clone(card))) as u32)
    }
}

impl Drop for Filed {
    fn drop(&mut self) {
        let _card = CARDS.try_with(|cards| cards.borrow_mut().try_remove(self.0 as usize));
    }
}

fn select<T>(pick: impl FnMut(&Rc<Card>) -> Option<T>) -> Vec<T> {
    CARDS.with_borrow(|cards| cards.iter().map(|(_, card)| card).filter_map(pick).collect())
}

pub(crate) fn rows(is_wanted: impl Fn(&Card) -> bool) -> Vec<ClientRow> {
    let now = Instant::now();
    select(|card| is_wanted(card).then(|| card.row(now)))
}

pub(crate) fn wake_volunteers() {
    select(|card| card.is_volunteer.get().then(|| card.task.get().wake()));
}

pub(super) fn order(doors: &[Arc<Door>], order: Order) {
    let is_meant = |card: &Card| doors.iter().any(|door| Arc::ptr_eq(door, card.door()));
    select(|card| is_meant(card).then(|| card.give(order)));
}

/// Tells how many there were.
pub(crate) fn kill(is_meant: impl Fn(&ClientRow) -> bool) -> usize {
    let now = Instant::now();
    let cards = select(|card| is_meant(&card.row(now)).then(|| Rc::clone(card)));
    for card in &cards {
        card.give(Order::Kill);
        let (grace, card) = (card.door().kill_grace, Rc::downgrade(card));
        stillwell_net::spawn(async move {
            stillwell_net::sleep(grace).await;
            card.upgrade().inspect(|card| card.task.get().abort());
        });
    }
    cards.len()
}
