//! The keys about the roles of a PostgreSQL backend's servers.

use super::keys::Visitor;
use crate::cluster::Cluster;

pub(super) fn cluster(_cluster: &mut Cluster, _keys: &mut impl Visitor) {}
