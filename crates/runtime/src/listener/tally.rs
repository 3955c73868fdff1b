//! Summing up the calling worker's clients, without making a row for each.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use super::{Activity, Card, cards};
use crate::operations::ClientRow;

pub(crate) struct Tally {
    /// By protocol, listener and state.
    pub(crate) counts: Vec<((&'static str, String, &'static str), usize)>,
    pub(crate) holders: Vec<ClientRow>,
}

/// Every client that has a server connection.
pub(crate) fn holders() -> Vec<ClientRow> {
    let mut rows = cards::rows(may_hold);
    rows.retain(|row| row.connection.is_some());
    rows
}

/// With the `most` clients that have held a server connection longest.
pub(crate) fn take(most: usize) -> Tally {
    let (counts, tunnels) = (RefCell::new(BTreeMap::new()), RefCell::new(BinaryHeap::new()));
    // Tunnels can be as many as idle clients, and their cards alone tell which are oldest.
    let is_old_tunnel = |card: &Card| {
        let mut oldest = tunnels.borrow_mut();
        oldest.push((card.since(), card.id));
        oldest.len() <= most || oldest.pop().is_some_and(|(_, youngest)| youngest != card.id)
    };
    let mut holders = cards::rows(|card| {
        let (door, state) = (card.door(), <&str>::from(card.activity()));
        let kind = || ((door.protocol, door.name.clone(), state), 0);
        let key = (Arc::as_ptr(door), card.activity() as u8);
        counts.borrow_mut().entry(key).or_insert_with(kind).1 += 1;
        may_hold(card) && (card.activity() != Activity::Tunnel || is_old_tunnel(card))
    });
    holders.retain(|row| row.connection.is_some());
    holders.sort_by_key(|row| Reverse(row.held_for));
    holders.truncate(most);
    Tally { counts: counts.into_inner().into_values().collect(), holders }
}

fn may_hold(card: &Card) -> bool {
    // An HTTP/2 client is waiting as soon as one of its streams is.
    !matches!(card.activity(), Activity::Idle | Activity::WaitingForSeat)
}
