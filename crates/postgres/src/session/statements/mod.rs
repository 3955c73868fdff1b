//! A client's prepared statements. They are its own, whichever connections have copies of them.

mod copies;
mod repeats;
mod source;
mod store;

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use copies::{Copies, Literal, Slot};
pub(crate) use repeats::{Likeness, Repeat, repeat_key};
pub(crate) use source::{Meaning, NO_ROWS, Source, shape};
pub(crate) use store::{Charge, Shared, Store};

use crate::sql::Name;

/// What keeping a named statement costs each client that has it, beyond its text.
const OVERHEAD: usize = 256;

/// Most clients have none, and then this is one null pointer.
#[derive(Default)]
pub(crate) struct Statements(Option<Box<Kept>>);

#[derive(Default)]
struct Kept {
    named: HashMap<Name, Named>,
    /// Of the named ones, as if none were shared.
    bytes: usize,
    residents: usize,
    unnamed: Option<Unnamed>,
}

/// How a statement is made again on another connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Parse,
    /// By a Parse that no server has seen yet.
    Deferred,
    /// By PREPARE. Its text is all that followed the name.
    Sql,
    /// It isn't: its text was too long to keep. It stays on its connection, under its own name.
    Resident,
}

pub(crate) struct Named {
    pub(crate) origin: Origin,
    pub(crate) shared: Arc<Shared>,
    pub(crate) meaning: Meaning,
    /// When it was prepared. An earlier copy may have found other tables under the same names: a
    /// server doesn't notice that a new table hides an old one.
    pub(crate) not_before: Instant,
    _charge: Charge,
}

pub(crate) struct Unnamed {
    /// `None` if the text was too long to keep.
    pub(crate) source: Option<Source>,
    pub(crate) meaning: Meaning,
    pub(crate) is_bound: bool,
    pub(crate) _charge: Option<Charge>,
}

impl Named {
    pub(crate) fn new(
        origin: Origin,
        shared: Arc<Shared>,
        meaning: Meaning,
        not_before: Instant,
    ) -> Self {
        Self { _charge: shared.store().charge(OVERHEAD), origin, shared, meaning, not_before }
    }

    /// What a statement with a text of this length counts for against the limits.
    pub(crate) fn cost(length: usize) -> usize {
        length + OVERHEAD
    }

    /// The SQL that makes it again, if SQL made it.
    pub(crate) fn sql(&self, name: &[u8]) -> Option<Vec<u8>> {
        let quoted = name.split(|&byte| byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
        let parts = [&b"PREPARE \""[..], &quoted, b"\" ", &self.shared.source.text];
        (self.origin == Origin::Sql).then(|| parts.concat())
    }

    pub(crate) fn literal(&self) -> Literal {
        Literal::Real { key: self.shared.key, parsed_at: Instant::now() }
    }
}

impl Statements {
    #[inline]
    pub(crate) fn get(&self, name: &[u8]) -> Option<&Named> {
        self.0.as_ref()?.named.get(name)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, name: &[u8]) -> Option<&mut Named> {
        self.0.as_mut()?.named.get_mut(name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, &Named)> {
        self.0.iter().flat_map(|kept| &kept.named)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |kept| kept.bytes)
    }

    pub(crate) fn insert(&mut self, name: Name, statement: Named) {
        self.remove(&name);
        let kept = self.0.get_or_insert_default();
        kept.bytes += Named::cost(statement.shared.source.size());
        kept.residents += usize::from(statement.origin == Origin::Resident);
        kept.named.insert(name, statement);
    }

    pub(crate) fn remove(&mut self, name: &[u8]) {
        if let Some(kept) = &mut self.0
            && let Some(statement) = kept.named.remove(name)
        {
            kept.bytes -= Named::cost(statement.shared.source.size());
            kept.residents -= usize::from(statement.origin == Origin::Resident);
        }
    }

    /// An empty name is the unnamed statement's.
    pub(crate) fn close(&mut self, name: &[u8]) {
        if name.is_empty() { drop(self.set_unnamed(None)) } else { self.remove(name) }
    }

    /// As DEALLOCATE ALL does, this spares the unnamed statement.
    pub(crate) fn remove_named(&mut self) {
        if let Some(kept) = &mut self.0 {
            **kept = Kept { unnamed: kept.unnamed.take(), ..Kept::default() };
        }
    }

    #[inline]
    pub(crate) fn unnamed(&self) -> Option<&Unnamed> {
        self.0.as_ref()?.unnamed.as_ref()
    }

    #[inline]
    pub(crate) fn unnamed_mut(&mut self) -> Option<&mut Unnamed> {
        self.0.as_mut()?.unnamed.as_mut()
    }

    /// Gives the source of the one before, whose memory can be used again.
    #[inline]
    pub(crate) fn set_unnamed(&mut self, unnamed: Option<Unnamed>) -> Option<Source> {
        let kept = match unnamed {
            Some(_) => self.0.get_or_insert_default(),
            None => self.0.as_mut()?,
        };
        mem::replace(&mut kept.unnamed, unnamed)?.source
    }

    /// Whether one that is still needed exists only on the present connection.
    #[inline]
    pub(crate) fn has_resident(&self) -> bool {
        self.0.as_ref().is_some_and(|kept| {
            let awaits_bind = |unnamed: &Unnamed| unnamed.source.is_none() && !unnamed.is_bound;
            kept.residents != 0 || kept.unnamed.as_ref().is_some_and(awaits_bind)
        })
    }
}
