//! The keys that send reads to standbys.

use super::forms::Choice;
use super::keys::Visitor;
use super::units::{Flag, Time};
use crate::routing::Routing;

pub(super) fn routing(routing: &mut Routing, keys: &mut impl Visitor) {
    keys.key("route_reads", &mut routing.route_reads, Flag);
    keys.key("read_your_writes", &mut routing.read_your_writes, Choice::new());
    keys.key("max_replay_wait", &mut routing.max_replay_wait, Time::FROM_ZERO);
}
