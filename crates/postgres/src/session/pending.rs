//! What will have changed once the server answers the requests that are on their way.
//!
//! A request may fail, or be skipped after another has. So what it does to statements is written
//! down as a note, and takes effect only with its reply.

use std::collections::VecDeque;
use std::time::Instant;

use super::lore::Attempt;
use super::replies::Serial;
use super::statements::{Charge, Literal, Meaning, Slot, Source};
use crate::failure::Failure;
use crate::sql::{Command, Effects, Name};

/// Clients wait while there are this many notes, or this many bytes of text in them.
const NOTE_LIMIT: usize = 512;
const BYTE_LIMIT: usize = 1 << 20;
/// Sources that are kept for their memory, and how much each may have.
const SPARES: usize = 16;
const SPARE_SIZE: usize = 4096;

pub(super) enum Note {
    /// A client's Parse. The note is on the Describe that Stillwell sends after it, or on the Close
    /// that goes in its place.
    Draft(Draft),
    /// Stillwell's Parse of a copy of the unnamed statement.
    Repetition(Repetition),
    /// A client's Parse whose text is not kept, and its length.
    Resident(Name, Meaning, usize),
    /// The client's statement of this name is gone, even if the request fails.
    Drop(Name),
    /// A statement that Stillwell has parsed again, and the shape that it must have.
    Restore(Target, Option<u64>),
    /// Stillwell has made or closed one.
    Literal(Name, Option<Literal>),
    Closed(Slot),
    SequencesDiscarded,
    /// A Bind, with the statement's effects if its Execute needs looking after.
    Portal(Name, Option<Effects>),
    Script(Script),
    /// The request was sent in order to fail, and the client is given this error.
    Refusal(Failure),
    /// The client's requests that follow must not be taken for good if this one fails.
    Vital,
}

pub(super) struct Draft {
    pub(super) name: Name,
    /// With the time that it was sent. `None` for the unnamed statement, unless a copy serves it.
    pub(super) slot: Option<(Slot, Instant)>,
    pub(super) source: Source,
    pub(super) meaning: Meaning,
    /// Stands for the settings that bear on how it is parsed.
    pub(super) context: u64,
    pub(super) is_private: bool,
    /// What its success shows to be acceptable to a server.
    pub(super) attempt: Option<Attempt>,
    pub(super) charge: Option<Charge>,
    /// The key of the copy that serves it, if it is a repeated statement.
    pub(super) served_by: Option<u128>,
}

pub(super) struct Repetition {
    pub(super) key: u128,
    pub(super) slot: Slot,
    pub(super) parsed_at: Instant,
    pub(super) schema: u64,
}

pub(super) enum Target {
    Unnamed,
    Copy { key: u128, slot: Slot, parsed_at: Instant },
}

/// A Query or an Execute whose command tags matter.
#[derive(Default)]
pub(super) struct Script {
    /// Those that have not had their tag yet.
    pub(super) commands: VecDeque<Command>,
    /// For each of the client's statements, how many of Stillwell's were put after it.
    pub(super) insertions: VecDeque<usize>,
    /// How many of those are being answered now.
    pub(super) hiding: usize,
    /// What each PREPARE among them makes.
    pub(super) literals: VecDeque<(Name, Literal)>,
}

#[derive(Default)]
pub(super) struct Pending {
    notes: VecDeque<(Serial, Note)>,
    /// Of text that has been drafted since there were last no notes.
    bytes: usize,
    spares: Vec<Source>,
}

impl Pending {
    #[inline]
    pub(super) fn push(&mut self, serial: Serial, note: Note) {
        if self.notes.is_empty() {
            self.bytes = 0;
        }
        if let Note::Draft(draft) = &note {
            self.bytes += draft.source.size();
        }
        self.notes.push_back((serial, note));
    }

    /// The next note on the request with this serial. Those on earlier requests must be pruned.
    #[inline]
    pub(super) fn take(&mut self, serial: Serial) -> Option<Note> {
        self.notes.pop_front_if(|(noted, _)| *noted == serial).map(|(_, note)| note)
    }

    /// For a note that needs further replies.
    #[inline]
    pub(super) fn put_back(&mut self, serial: Serial, note: Note) {
        self.notes.push_front((serial, note));
    }

    /// Forgets the notes on requests that were skipped.
    #[inline]
    pub(super) fn prune(&mut self, oldest_owed: Serial) {
        while self.notes.pop_front_if(|(serial, _)| *serial < oldest_owed).is_some() {}
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.notes.is_empty()
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.notes.is_empty() || self.notes.len() < NOTE_LIMIT && self.bytes < BYTE_LIMIT
    }

    /// The last note that makes or drops the client's statement of this name.
    #[inline]
    pub(super) fn latest(&self, wanted: &[u8]) -> Option<(Serial, Option<&Draft>)> {
        self.notes.iter().rev().find_map(|(serial, note)| match note {
            Note::Draft(draft) if draft.name == wanted => Some((*serial, Some(draft))),
            Note::Drop(name) if name == wanted => Some((*serial, None)),
            _ => None,
        })
    }

    /// Whether the statements that have names on the server may be about to change, or to be used
    /// for the unnamed one.
    pub(super) fn changes_names(&self) -> bool {
        self.notes.iter().any(|(_, note)| match note {
            Note::Draft(Draft { slot: Some(_), .. }) | Note::Repetition(_) => true,
            Note::Draft(Draft { name, .. }) | Note::Drop(name) => !name.is_empty(),
            _ => false,
        })
    }

    /// Whether a copy of a repeated statement is being made.
    pub(super) fn is_copying(&self, key: u128) -> bool {
        self.notes.iter().any(|(_, note)| matches!(note, Note::Repetition(it) if it.key == key))
    }

    /// What the named statements that are being prepared will cost.
    pub(super) fn cost(&self, cost_of: fn(usize) -> usize) -> usize {
        let cost = |(_, note): &(_, Note)| match note {
            Note::Draft(draft) if !draft.name.is_empty() => cost_of(draft.source.size()),
            _ => 0,
        };
        self.notes.iter().map(cost).sum()
    }

    pub(super) fn last_mut(&mut self) -> Option<&mut Note> {
        self.notes.back_mut().map(|(_, note)| note)
    }

    /// An empty source, with memory if there is any to spare.
    #[inline]
    pub(super) fn source(&mut self) -> Source {
        self.spares.pop().unwrap_or_default()
    }

    #[inline]
    pub(super) fn recycle(&mut self, source: Option<Source>) {
        if let Some(Source { mut text, mut types, .. }) = source
            && self.spares.len() < SPARES
            && text.capacity() + types.capacity() <= SPARE_SIZE
        {
            text.clear();
            types.clear();
            self.spares.push(Source { text, types, ..Source::default() });
        }
    }
}
