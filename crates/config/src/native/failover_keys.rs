//! The keys of the commands that a failover runs.

use super::keys::Visitor;
use crate::failover::Commands;

pub(super) fn commands(_commands: &mut Commands, _keys: &mut impl Visitor) {}
