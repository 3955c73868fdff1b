//! What stands in the way of using a name on a standby.

mod queries;
mod survey;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub(super) use queries::{digest, queries};
pub(super) use survey::Survey;

use super::{cut, loose_key};
use crate::sql::{Flags, Name, Spelling};
use crate::wire::NAME_LIMIT;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Hazards: u8 {
        /// May read a relation.
        const READS = 1;
        /// Is declared volatile, or can't be followed.
        const VOLATILE = 1 << 1;
        const WRITES = 1 << 2;
        /// Only the primary has the answer, or has it fresh.
        const PRIMARY = 1 << 3;
        /// Needs or leaves something in the session, or takes a lock that others are to see.
        const SESSION = 1 << 4;
    }
}

/// Schemas, overloads and case are not told apart: a name has the hazards of all that bear it.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Facts {
    functions: Names,
    /// Functions of one row, which can be called as if they were its columns.
    fields: Names,
    relations: Names,
    operators: BTreeMap<Name, Hazards>,
    /// Where the database's own functions are.
    schemas: HashMap<Name, BTreeSet<Name>>,
    /// Roles whose transactions are serializable by default. An empty name is every role.
    serializable: BTreeSet<Name>,
}

impl Facts {
    pub(crate) fn function(&self, name: &Spelling<'_>) -> Hazards {
        self.functions.get(name)
    }

    pub(crate) fn field(&self, name: &Spelling<'_>) -> Hazards {
        self.fields.get(name)
    }

    pub(crate) fn relation(&self, name: &Spelling<'_>) -> Hazards {
        self.relations.get(name)
    }

    /// Of the operators that `text` may begin with.
    pub(crate) fn operator(&self, text: &[u8]) -> Hazards {
        let found = self.operators.iter().filter(|(name, _)| text.starts_with(name));
        found.map(|(_, hazards)| *hazards).collect()
    }

    pub(crate) fn schemas_of(&self, function: &Spelling<'_>) -> impl Iterator<Item = &[u8]> {
        folded(&function.bytes, |name| self.schemas.get(name)).into_iter().flatten().map(|it| &**it)
    }

    pub(crate) fn is_serializable_for(&self, role: &[u8]) -> bool {
        self.serializable.contains(role) || self.serializable.contains(&[][..])
    }
}

impl Hazards {
    /// Of a function that the watch set has with these flags.
    pub(crate) fn of_flags(flags: Flags) -> Self {
        let session = Flags::SETS
            | Flags::HOLDS
            | Flags::COMPUTES_NAME
            | Flags::LISTENS
            | Flags::NOTIFIES
            | Flags::READS_SEQUENCE
            | Flags::MOVES_SEQUENCE
            | Flags::LISTS_STATEMENTS
            | Flags::HIDES
            | Flags::LOCKS;
        let mut hazards = Self::empty();
        hazards.set(Self::SESSION, flags.intersects(session));
        hazards.set(Self::VOLATILE, flags.contains(Flags::OPAQUE));
        hazards.set(Self::WRITES, flags.intersects(Flags::WRITES | Flags::MOVES_SEQUENCE));
        hazards
    }

    /// Of a built-in function that is not immutable. No column of `pg_proc` tells which ones look
    /// at the server itself, but their names do.
    pub(crate) fn of_builtin(name: &Spelling<'_>) -> Self {
        const OF_THE_SERVER: &str = "pg_ txid_ mxid_ lo_ loread lowrite to_reg brin_ gin_ \
            obj_description col_description shobj_description";
        const OF_ANY_SERVER: &str = "pg_typeof pg_column_ pg_collation_for pg_input_ pg_has_role \
            pg_sleep pg_backend_pid pg_client_encoding pg_postmaster_start_time pg_timezone_ \
            pg_trigger_depth pg_is_in_recovery pg_last_wal_ pg_last_xact_replay_timestamp";
        let is_among = |prefixes: &str| prefixes.split(' ').any(|prefix| name.starts_with(prefix));
        if is_among(OF_THE_SERVER) && !is_among(OF_ANY_SERVER) {
            Self::PRIMARY
        } else {
            Self::empty()
        }
    }
}

/// By [`super::key`] and by [`loose_key`].
#[derive(Debug, Default, PartialEq, Eq)]
struct Names(HashMap<Name, Hazards>);

impl Names {
    fn get(&self, name: &Spelling<'_>) -> Hazards {
        let found = match name.is_exact {
            true => folded(&name.bytes, |name| self.0.get(name)),
            false => self.0.get(&loose_key(&name.bytes)),
        };
        found.copied().unwrap_or_default()
    }

    fn add(&mut self, key: Name, hazards: Hazards) {
        if !key.is_ascii() || key.len() > super::LOOSE_LIMIT {
            *self.0.entry(loose_key(&key)).or_default() |= hazards;
        }
        *self.0.entry(key).or_default() |= hazards;
    }
}

fn folded<R>(spelling: &[u8], look_up: impl FnOnce(&[u8]) -> R) -> R {
    let name = cut(spelling);
    let folded = &mut [0; NAME_LIMIT][..name.len()];
    folded.copy_from_slice(name);
    folded.make_ascii_lowercase();
    look_up(folded)
}
