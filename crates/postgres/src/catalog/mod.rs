//! The watch set: the names in a database that may leave state in a session, and what they leave.

mod builtins;
mod facts;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod graph;
mod queries;
mod refresh;
#[cfg(test)]
pub(crate) mod tests;
mod tree;
mod watch;

use std::collections::{BTreeSet, HashMap};

pub(crate) use facts::{Facts, Hazards};
pub(crate) use refresh::refresh;
pub(crate) use watch::{Watch, Watches};

use crate::sql::{Flags, Name};
use crate::wire::NAME_LIMIT;

const FILTER_BITS: usize = 4096;

/// What one database held at one time.
#[derive(Debug)]
pub(crate) struct Catalog {
    /// Differs between two catalogs of a database exactly if their contents do. It is 0 before
    /// the first reading.
    pub(crate) generation: u64,
    pub(crate) sequences: Sequences,
    /// What every text may do.
    baseline: Flags,
    /// Has a bit for each watched name, so that most other names are never hashed.
    filter: [u64; FILTER_BITS / 64],
    /// By [`key`] and by [`loose_key`]. Schemas, overloads and case are not told apart.
    names: HashMap<Name, Reach>,
    setting_names: Vec<Name>,
    /// `None` if no backend sends reads to standbys, or they could not be read.
    facts: Option<Box<Facts>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sequences {
    None,
    Uncached,
    /// Some sequence hands a session several values at once.
    Cached,
}

/// What using a name may do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reach {
    pub(crate) flags: Flags,
    pub(crate) settings: BTreeSet<Name>,
    /// The `name` and `local` of each [`crate::sql::Reset`].
    pub(crate) resets: BTreeSet<(Option<Name>, bool)>,
    /// Its result may depend on the session's settings or role.
    pub(crate) reads_session: bool,
    /// It is used without parentheses.
    pub(crate) is_view: bool,
}

/// Of a database that has nothing of its own.
impl Default for Catalog {
    fn default() -> Self {
        let mut catalog = Self {
            generation: 0,
            sequences: Sequences::None,
            baseline: Flags::empty(),
            filter: [0; _],
            names: HashMap::new(),
            setting_names: Vec::new(),
            facts: None,
        };
        for (name, flags) in builtins::all() {
            catalog.add(name.as_bytes(), &Reach { flags, ..Reach::default() });
        }
        catalog
    }
}

impl Catalog {
    /// Of a database that has not been read, where any text may do anything.
    fn unknown() -> Self {
        let baseline = Flags::OPAQUE | Flags::WRITES;
        Self { sequences: Sequences::Cached, baseline, ..Self::default() }
    }

    /// The custom settings that the database's functions and views may set, and the prefixes of
    /// names that they put together.
    pub(crate) fn setting_names(&self) -> &[Name] {
        &self.setting_names
    }

    pub(crate) fn facts(&self) -> Option<&Facts> {
        self.facts.as_deref()
    }

    #[inline]
    pub(crate) fn baseline(&self) -> Flags {
        self.baseline
    }

    /// `spelling` is in ASCII, or in UTF-8 if the server's encoding is.
    #[inline]
    pub(crate) fn reach(&self, spelling: &[u8]) -> Option<&Reach> {
        let name = cut(spelling);
        let bit = filter_bit(name)?;
        if self.filter[bit / 64] & 1 << (bit % 64) == 0 { None } else { self.look_up(name) }
    }

    /// What any name may do that begins with the same ASCII characters and goes on with others.
    pub(crate) fn reach_in_any_encoding(&self, spelling: &[u8]) -> Option<&Reach> {
        self.names.get(&loose_key(spelling))
    }

    fn look_up(&self, name: &[u8]) -> Option<&Reach> {
        let folded = &mut [0; NAME_LIMIT][..name.len()];
        folded.copy_from_slice(name);
        folded.make_ascii_lowercase();
        self.names.get(&*folded)
    }

    fn add(&mut self, name: &[u8], reach: &Reach) {
        let Some(bit) = filter_bit(name) else { return };
        self.filter[bit / 64] |= 1 << (bit % 64);
        self.names.entry(key(name)).or_default().merge(reach);
        if !name.is_ascii() || name.len() > LOOSE_LIMIT {
            self.names.entry(loose_key(name)).or_default().merge(reach);
        }
    }

    fn has_contents_of(&self, other: &Self) -> bool {
        (self.sequences, self.baseline, &self.names, &self.setting_names)
            == (other.sequences, other.baseline, &other.names, &other.setting_names)
            && self.facts == other.facts
    }
}

impl Reach {
    /// Tells whether that added anything.
    fn absorb(&mut self, other: &Self) -> bool {
        let size = |reach: &Self| {
            (reach.flags, reach.settings.len(), reach.resets.len(), reach.reads_session)
        };
        let before = size(self);
        self.reads_session |= other.reads_session;
        self.flags |= other.flags;
        self.settings.extend(other.settings.iter().cloned());
        self.resets.extend(other.resets.iter().cloned());
        before != size(self)
    }

    /// For another object of the same name.
    fn merge(&mut self, other: &Self) {
        self.absorb(other);
        self.is_view |= other.is_view;
    }
}

/// A name that is cut to its limit keeps this much in any encoding.
const LOOSE_LIMIT: usize = NAME_LIMIT - 4;

fn key(spelling: &[u8]) -> Name {
    cut(spelling).to_ascii_lowercase()
}

fn loose_key(spelling: &[u8]) -> Name {
    let ascii = spelling.iter().take(LOOSE_LIMIT).take_while(|byte| byte.is_ascii());
    ascii.map(u8::to_ascii_lowercase).chain([0xff]).collect()
}

/// As the server cuts a name in UTF-8.
#[inline]
fn cut(spelling: &[u8]) -> &[u8] {
    if spelling.len() <= NAME_LIMIT {
        return spelling;
    }
    let end = spelling[..=NAME_LIMIT].iter().rposition(|byte| byte & 0xc0 != 0x80);
    &spelling[..end.unwrap_or(0)]
}

#[inline]
fn filter_bit(name: &[u8]) -> Option<usize> {
    let sample = [*name.first()?, name[name.len() / 2], *name.last()?, 0];
    let mixed = (u32::from_le_bytes(sample) | 0x20_2020 | (name.len() as u32) << 24)
        .wrapping_mul(0x9e37_79b1);
    Some((mixed >> (32 - FILTER_BITS.ilog2())) as usize)
}
