//! Effects while they are being gathered.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::candidates::Candidates;
use super::{Command, Details, Effects, Flags, Name, Reset};

/// The memory that the details of one text may take. Beyond it the session counts as unknowable.
const ROOM: usize = 32 << 20;
/// What one detail takes beside its bytes.
const OVERHEAD: usize = 64;

#[derive(Default)]
pub(super) struct Findings {
    pub(super) flags: Flags,
    /// The statement being read has had the word UPDATE.
    pub(super) is_updating: bool,
    /// Some of the statement being read is missing.
    pub(super) is_abridged: bool,
    /// How many statements that are not empty came before it.
    pub(super) statement: usize,
    /// What the constants of a routine would do if it ran them, and whether it runs any text.
    pub(super) hints: Flags,
    pub(super) is_dynamic: bool,
    lists: Option<Box<Lists>>,
}

#[derive(Default)]
pub(super) struct Lists {
    pub(super) settings: BTreeSet<Name>,
    pub(super) candidates: Candidates,
    /// Every name in a routine.
    pub(super) mentions: BTreeSet<Name>,
    pub(super) resets: BTreeSet<Reset>,
    executes: BTreeSet<Name>,
    commands: Vec<Command>,
    vacates: BTreeSet<Name>,
    used: usize,
}

impl Findings {
    pub(super) fn lists(&mut self) -> &mut Lists {
        self.lists.get_or_insert_default()
    }

    pub(super) fn setting(&mut self, name: &[u8]) {
        self.note(name, |lists| &mut lists.settings);
    }

    pub(super) fn mention(&mut self, name: &[u8]) {
        self.note(name, |lists| &mut lists.mentions);
    }

    pub(super) fn execute(&mut self, name: &[u8]) {
        self.note(name, |lists| &mut lists.executes);
    }

    pub(super) fn vacate(&mut self, database: &[u8]) {
        self.note(database, |lists| &mut lists.vacates);
    }

    pub(super) fn reset(&mut self, name: Option<&[u8]>, local: bool, certain: bool) {
        self.flags |= Flags::RESETS;
        let reset = Reset { statement: self.statement, name: name.map(Vec::from), local, certain };
        if !self.lists().resets.contains(&reset) && self.reserve(name.map_or(0, <[u8]>::len)) {
            self.lists().resets.insert(reset);
        }
    }

    #[inline]
    pub(super) fn wants_candidates(&self) -> bool {
        self.flags.obscures_names()
            || self.lists.as_ref().is_some_and(|lists| !lists.executes.is_empty())
    }

    pub(super) fn command(&mut self, command: Command) {
        let size = match &command {
            Command::Prepare { name, definition } => name.len() + definition.len(),
            Command::Deallocate(name) | Command::Unlisten(Some(name)) => name.len(),
            Command::DeallocateAll | Command::Unlisten(None) => 0,
        };
        if self.reserve(size) {
            self.lists().commands.push(command);
        }
    }

    /// The text may have statements that have not been seen.
    pub(super) fn doubt(&mut self) {
        self.flags |= Flags::OPAQUE | Flags::WRITES | Flags::ENDS;
    }

    /// From here on the details are incomplete. No later command is noted, so the earlier ones
    /// still pair with their command tags.
    pub(super) fn give_up(&mut self) {
        self.flags |= Flags::OPAQUE | Flags::HIDES | Flags::WRITES | Flags::CHANGES_CATALOG;
        self.lists().used = ROOM;
    }

    fn note(&mut self, name: &[u8], list: fn(&mut Lists) -> &mut BTreeSet<Name>) {
        if !list(self.lists()).contains(name) && self.reserve(name.len()) {
            list(self.lists()).insert(name.to_vec());
        }
    }

    fn reserve(&mut self, size: usize) -> bool {
        let lists = self.lists();
        lists.used += size + OVERHEAD;
        let fits = lists.used <= ROOM;
        if !fits {
            self.give_up();
        }
        fits
    }

    #[inline]
    pub(super) fn finish(self, ends: impl FnOnce() -> Vec<usize>) -> Effects {
        match self.lists {
            None => Effects { flags: self.flags, details: None },
            Some(lists) => lists.finish(self.flags, ends),
        }
    }
}

impl Lists {
    #[inline(never)]
    fn finish(self: Box<Self>, mut flags: Flags, ends: impl FnOnce() -> Vec<usize>) -> Effects {
        flags |= self.candidates.imply(flags);
        let has_use = flags.obscures_names() || !self.executes.is_empty();
        let details = Details {
            settings: Vec::from_iter(self.settings),
            candidates: if has_use { self.candidates.into_names() } else { Vec::new() },
            executes: Vec::from_iter(self.executes),
            commands: self.commands,
            vacates: Vec::from_iter(self.vacates),
            ends: Vec::new(),
            resets: Vec::from_iter(self.resets),
        };
        let has_details = details != Details::default();
        Effects {
            flags,
            details: has_details.then(|| Arc::new(Details { ends: ends(), ..details })),
        }
    }
}
