//! Turns the notes on a request into facts, as its replies come. No I/O.

use std::time::Instant;

use super::connection::{Connection, Sequences, hash};
use super::dispatch::Progress;
use super::pending::{Draft, Note, Repetition, Script, Target};
use super::pins::Cause;
use super::replies::Serial;
use super::statements::{Charge, Likeness, Meaning, Named, Origin, Repeat, Source, Unnamed, shape};
use super::{State, Terms};
use crate::failure::{Failure, Reason};
use crate::settings::ROLE;
use crate::sql::{self, Command, Flags, Name};
use crate::wire::tag::server;

/// What the notes ask to be done with a reply.
pub(super) enum Showing {
    AsUsual,
    Hidden,
    Instead(Failure),
    /// It stands for a ParseComplete.
    Parsed,
    /// The session can't go on.
    Fatal,
}

pub(super) struct Outcome<'a> {
    pub(super) terms: &'a Terms<'a>,
    pub(super) state: &'a mut State,
    pub(super) connection: &'a mut Connection,
    pub(super) progress: &'a mut Progress,
    /// The request that the reply answers.
    pub(super) serial: Serial,
    pub(super) tag: u8,
    pub(super) body: &'a [u8],
}

impl<'a> Outcome<'a> {
    #[inline(never)]
    pub(super) fn apply(&mut self) -> Showing {
        let (mut showing, mut is_followed) = (Showing::AsUsual, false);
        while let Some(mut note) = self.connection.pending.take(self.serial) {
            let needs_more = match &mut note {
                Note::Draft(draft) if self.tag == server::PARAMETER_DESCRIPTION => {
                    draft.source.types.clear();
                    draft.source.types.extend_from_slice(self.body);
                    true
                }
                Note::Restore(..) => self.tag == server::PARAMETER_DESCRIPTION,
                Note::Script(script) => {
                    (showing, is_followed) = (self.follow(script), true);
                    self.connection.replies.oldest_owed() == self.serial
                }
                _ => false,
            };
            if needs_more {
                self.connection.pending.put_back(self.serial, note);
                break;
            }
            showing = self.conclude(note).unwrap_or(showing);
        }
        self.connection.pending.prune(self.connection.replies.oldest_owed());
        if self.tag == server::COMMAND_COMPLETE && !is_followed {
            self.state.listening.note_tag(self.command_tag(), None);
        }
        showing
    }

    fn conclude(&mut self, note: Note) -> Option<Showing> {
        let failed = self.tag == server::ERROR;
        match note {
            Note::Draft(Draft { served_by: Some(_), .. }) if failed => self.drop_statement(b""),
            Note::Draft(draft @ Draft { served_by: Some(_), .. }) => {
                self.progress.binding = draft.served_by;
                self.keep_unnamed(Some(draft.source), draft.meaning, draft.charge);
                self.connection.copies.has_unnamed = false;
                return Some(Showing::Parsed);
            }
            Note::Draft(draft) => self.keep(draft),
            Note::Drop(name) => self.drop_statement(&name),
            Note::Refusal(failure) if failed => return Some(Showing::Instead(failure)),
            Note::Vital if failed => return Some(Showing::Fatal),
            Note::Restore(Target::Copy { slot, .. }, _) if failed => {
                self.connection.copies.doom(slot)
            }
            _ if failed => {}
            Note::Repetition(repetition) => self.keep_repetition(repetition),
            Note::Resident(name, meaning, length) => self.keep_resident(name, meaning, length),
            Note::Restore(target, expected) => self.accept(target, expected),
            Note::Literal(name, None) => _ = self.connection.copies.literals.remove(&name),
            Note::Literal(name, Some(literal)) => {
                self.connection.copies.literals.insert(name, literal);
            }
            Note::Closed(slot) => self.connection.copies.note_closed(slot),
            Note::SequencesDiscarded => {
                self.connection.sequences = Sequences { client_wrote: true, ..Sequences::default() }
            }
            Note::Portal(name, Some(effects)) => {
                drop(self.connection.portals.insert(name, effects))
            }
            Note::Portal(name, None) => drop(self.connection.portals.remove(&name)),
            Note::Script(_) | Note::Refusal(_) | Note::Vital => {}
        }
        None
    }

    /// The Parse has succeeded, even if a cancel has hit the Describe.
    #[inline]
    fn keep(&mut self, draft: Draft) {
        let Draft { name, slot, mut source, meaning, context, is_private, attempt, charge, .. } =
            draft;
        let varies = meaning.effects.flags.contains(Flags::NAMES_CURSOR)
            || !meaning.effects.details().executes.is_empty();
        source.shape = (self.tag != server::ERROR && !varies).then(|| shape(self.body));
        let Some((slot, sent_at)) = slot else {
            return self.keep_unnamed(Some(source), meaning, charge);
        };
        attempt.into_iter().for_each(|attempt| self.terms.lore.note_accepted(attempt, sent_at));
        let is_private = is_private || source.shape.is_none();
        // Columns that look alike may be of other domains or collations if their tables differ.
        let identity = if is_private { rand::random() } else { context ^ hash(self.body) };
        let shared = self.terms.store.intern(source, identity);
        let limit = self.terms.copies_per_connection;
        self.connection.copies.insert(shared.key ^ u128::from(context), slot, sent_at, limit);
        let named = Named::new(Origin::Parse, shared, meaning, sent_at);
        self.state.statements.insert(name, named);
    }

    #[inline]
    fn keep_unnamed(&mut self, source: Option<Source>, meaning: Meaning, charge: Option<Charge>) {
        let unnamed = Unnamed { source, meaning, is_bound: false, _charge: charge };
        self.connection.pending.recycle(self.state.statements.set_unnamed(Some(unnamed)));
        self.connection.copies.has_unnamed = true;
    }

    /// The unnamed statement has just been described. A text that draws a notice must do so each time.
    #[inline(never)]
    fn keep_repetition(&mut self, Repetition { key, slot, parsed_at, schema }: Repetition) {
        let copies = &mut self.connection.copies;
        if let Some(Unnamed { source: Some(source), meaning, .. }) = self.state.statements.unnamed()
            && let Some(shape) = source.shape
            && self.progress.noticed != self.serial
        {
            let (types, meaning) = (source.types.clone(), meaning.clone());
            copies.insert(key, slot, parsed_at, self.terms.copies_per_connection);
            copies.set_likeness(key, Likeness { types, shape, meaning, schema });
            self.progress.count(Repeat::Prepared);
        } else {
            copies.doom(slot);
        }
    }

    #[inline(never)]
    fn keep_resident(&mut self, name: Name, meaning: Meaning, length: usize) {
        if name.is_empty() {
            return self.keep_unnamed(None, meaning, None);
        }
        let source = Source { unkept: length, ..Source::default() };
        self.keep_literal(name, Origin::Resident, source, meaning, rand::random());
    }

    fn keep_literal(
        &mut self,
        name: Name,
        origin: Origin,
        source: Source,
        meaning: Meaning,
        context: u64,
    ) {
        let shared = self.terms.store.intern(source, context);
        let named = Named::new(origin, shared, meaning, Instant::now());
        self.connection.copies.literals.insert(name.clone(), named.literal());
        self.state.statements.insert(name, named);
    }

    #[inline]
    fn drop_statement(&mut self, name: &[u8]) {
        if name.is_empty() {
            self.connection.pending.recycle(self.state.statements.set_unnamed(None));
            self.connection.copies.has_unnamed = false;
        } else {
            self.state.statements.remove(name);
            self.connection.copies.literals.remove(name);
            self.doubt_unknown_statements();
        }
    }

    /// The last of them may be gone now.
    fn doubt_unknown_statements(&mut self) {
        self.connection.traces.doubts_statements |=
            self.connection.pins.has(Cause::UnknownStatement);
    }

    /// The client would misread rows of another shape than it was told. A server refuses them too.
    #[inline(never)]
    fn accept(&mut self, target: Target, expected: Option<u64>) {
        let (fits, copies) = (
            expected.is_none_or(|expected| expected == shape(self.body)),
            &mut self.connection.copies,
        );
        match target {
            Target::Unnamed => copies.has_unnamed = fits,
            Target::Copy { key, slot, parsed_at } if fits => {
                copies.insert(key, slot, parsed_at, self.terms.copies_per_connection);
            }
            Target::Copy { slot, .. } => copies.doom(slot),
        }
        if !fits {
            let failure =
                Failure::new(Reason::StaleStatement, "cached plan must not change result type");
            // Drivers know by this that they should prepare the statement again.
            self.progress.refusal = Some(failure.with_routine("RevalidateCachedQuery"));
        }
    }

    #[inline(never)]
    fn follow(&mut self, script: &mut Script) -> Showing {
        match self.tag {
            server::ERROR => {
                // The last command of a Query has run, and yet gets no tag, if its commit fails.
                if script.commands.iter().any(|command| !matches!(command, Command::Unlisten(_))) {
                    self.connection.traces.doubts_statements = true;
                }
                script.hiding = 0;
            }
            server::READY => {}
            tag if script.hiding != 0 => {
                script.hiding -= usize::from(tag == server::COMMAND_COMPLETE);
                if tag == server::COMMAND_COMPLETE && self.command_tag() == b"PREPARE" {
                    self.connection.copies.literals.extend(script.literals.pop_front());
                }
                return Showing::Hidden;
            }
            server::COMMAND_COMPLETE => {
                script.hiding = script.insertions.pop_front().unwrap_or(0);
                let tag = self.command_tag();
                let place = TAGS_OF_COMMANDS
                    .contains(&tag)
                    .then(|| script.commands.iter().position(|command| has_tag(command, tag)));
                self.complete(place.flatten().and_then(|place| script.commands.remove(place)));
            }
            _ => {}
        }
        Showing::AsUsual
    }

    fn complete(&mut self, command: Option<Command>) {
        let unlisten = match &command {
            Some(Command::Unlisten(channel)) => Some(channel),
            _ => None,
        };
        self.state.listening.note_tag(self.command_tag(), unlisten);
        match command {
            Some(Command::Prepare { name, definition }) => {
                let connection = &mut *self.connection;
                let meaning = Meaning::of(&definition, connection.dialect(), &connection.catalog);
                let flags = meaning.effects.flags;
                let context = connection.context(flags, &self.state.settings);
                let is_private = self.progress.is_swayed || flags.contains(Flags::UNSHAREABLE);
                let is_read_by_reports =
                    flags.contains(Flags::HAS_LITERAL) && !self.progress.is_swayed;
                let parsed_under = is_read_by_reports.then(|| connection.reports.clone());
                let types = text_types(sql::count_parameters(&definition, connection.dialect()));
                let source = Source { text: definition, types, parsed_under, ..Source::default() };
                let context = if is_private {
                    rand::random()
                } else {
                    context ^ hash(self.state.settings.get(ROLE))
                };
                self.keep_literal(name, Origin::Sql, source, meaning, context);
            }
            Some(Command::Deallocate(name)) => self.drop_statement(&name),
            Some(Command::DeallocateAll) => {
                self.state.statements.remove_named();
                self.connection.copies.clear();
                self.doubt_unknown_statements();
            }
            Some(Command::Unlisten(_)) | None => {}
        }
    }

    fn command_tag(&self) -> &'a [u8] {
        self.body.strip_suffix(&[0]).unwrap_or(self.body)
    }
}

/// Only the server knows the real ones, and only their number is needed.
fn text_types(count: u16) -> Vec<u8> {
    const TEXT: u32 = 25;
    [&count.to_be_bytes()[..], &TEXT.to_be_bytes().repeat(count.into())].concat()
}

/// Any other tag is spared a search through all commands of a long text.
const TAGS_OF_COMMANDS: [&[u8]; 5] =
    [b"PREPARE", b"DEALLOCATE", b"DEALLOCATE ALL", b"DISCARD ALL", b"UNLISTEN"];

fn has_tag(command: &Command, tag: &[u8]) -> bool {
    matches!(
        (command, tag),
        (Command::Prepare { .. }, b"PREPARE")
            | (Command::Deallocate(_), b"DEALLOCATE")
            | (Command::DeallocateAll, b"DEALLOCATE ALL" | b"DISCARD ALL")
            | (Command::Unlisten(_), b"UNLISTEN")
    )
}
