//! What to ask a server after a transaction that may have left state, and what follows from the
//! answer. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::State;
use super::connection::{Applied, Connection};
use super::pins::Cause;
use super::probe::{Findings, Question};
use super::statements::Slot;
use super::traces::Traces;
use crate::settings::{ROLE, SESSION_AUTHORIZATION, Settings};
use crate::sql::{Flags, Name, looks_like_prefix, looks_like_setting};

/// The settings that are carried for one client, with their names.
const SETTINGS_LIMIT: usize = 256 << 10;

const JOINED_LIMIT: usize = 1024;

/// Any role may set these and read them back as they were set, so they need no scan.
const COMMON: [&[u8]; 15] = [
    b"application_name",
    b"client_encoding",
    b"client_min_messages",
    b"datestyle",
    b"default_transaction_deferrable",
    b"default_transaction_isolation",
    b"default_transaction_read_only",
    b"extra_float_digits",
    b"idle_in_transaction_session_timeout",
    b"intervalstyle",
    b"lock_timeout",
    b"search_path",
    b"statement_timeout",
    b"timezone",
    b"work_mem",
];

/// After these, the text of the statements is no guide to what they did.
const UNSEEN: Flags = Flags::OPAQUE.union(Flags::CHANGES_CATALOG);

pub(super) fn question(state: &State, connection: &Connection, is_session: bool) -> Question {
    let Traces { flags, settings: written, candidates, .. } = &connection.traces;
    let startup = state.profile.settings.iter().map(|(name, _)| name);
    if is_session {
        let is_reset = flags.contains(Flags::RESETS) && !state.profile.settings.is_empty();
        let names = startup.filter(|name| is_reset && is_unlisted(name)).map(Vec::from).collect();
        return Question { names, scans: is_reset, ..Question::default() };
    }
    // A pinned client is not kept up to date with the catalog, so anything may have slipped past.
    let is_thorough = flags.intersects(UNSEEN) || !connection.pins.is_empty();
    let is_uncommon = |name: &Name| !(is_unlisted(name) || COMMON.contains(&&name[..]));
    let scans = is_thorough
        || flags.contains(Flags::COMPUTES_NAME)
        || connection.traces.may_have_reset_all()
        || flags.contains(Flags::RESETS) && !written.iter().all(|name| is_unlisted(name))
        || flags.contains(Flags::SETS)
            && (connection.traces.failed || written.is_empty() || written.iter().any(is_uncommon));
    let (mut names, joined) = (BTreeSet::new(), joined_names(connection));
    if scans {
        let known = startup.chain(state.settings.iter().map(|(name, _)| name));
        let may_be_any = is_thorough || flags.contains(Flags::COMPUTES_NAME);
        let in_code = connection.catalog.setting_names().iter().filter(|_| may_be_any);
        let guessed = written.iter().chain(candidates).chain(in_code).chain(&joined);
        let all = known.chain(guessed.map(|name| &name[..]));
        names.extend(all.filter(|name| is_unlisted(name)).map(Vec::from));
    } else if flags.contains(Flags::SETS) {
        names.clone_from(written);
    }
    if scans || names.contains(SESSION_AUTHORIZATION) {
        names.extend([ROLE.to_vec(), SESSION_AUTHORIZATION.to_vec()]);
    }
    Question {
        names,
        joined,
        scans,
        words: candidates
            .iter()
            .filter(|_| flags.contains(Flags::COMPUTES_NAME))
            .cloned()
            .collect(),
        holds: is_thorough || flags.contains(Flags::HOLDS),
        channels: is_thorough || flags.contains(Flags::LISTENS),
        statements: is_thorough || connection.traces.doubts_statements,
    }
}

/// The names that may have been put together from a prefix such as `app.` and a word.
fn joined_names(connection: &Connection) -> BTreeSet<Name> {
    let Traces { flags, candidates, .. } = &connection.traces;
    if !flags.contains(Flags::COMPUTES_NAME) {
        return BTreeSet::new();
    }
    let prefixes = candidates.iter().chain(connection.catalog.setting_names());
    let words: Vec<_> = candidates.iter().filter(|word| !looks_like_prefix(word)).collect();
    let names = prefixes
        .filter(|prefix| looks_like_prefix(prefix))
        .flat_map(|prefix| words.iter().map(move |word| [&prefix[..], word].concat()));
    // The limit is on the pairs that are tried, of which a client can bring a million.
    names.take(JOINED_LIMIT).filter(|name| looks_like_setting(name)).collect()
}

/// Whether `pg_settings` may lack it.
fn is_unlisted(name: &[u8]) -> bool {
    name.contains(&b'.') && !name.ends_with(b".") || name == ROLE || name == SESSION_AUTHORIZATION
}

/// What one probe has shown of one client's session.
pub(super) struct Inventory<'a> {
    pub(super) state: &'a mut State,
    pub(super) connection: &'a mut Connection,
    pub(super) question: &'a Question,
    pub(super) findings: &'a Findings,
}

impl Inventory<'_> {
    /// The startup values that a reset has replaced by the server's defaults.
    pub(super) fn lost(&self) -> Settings {
        let traces = &self.connection.traces;
        let is_lost = |name: &[u8]| match self.findings.named.get(name) {
            // The client had unset it itself, and the reset came to nothing.
            Some(value) if traces.failed && self.state.settings.get(name) == Some(value) => false,
            Some(value) => self.is_unset(name, value) && traces.may_have_reset(name),
            None => self.question.scans && !self.findings.scanned.contains_key(name),
        };
        self.state.profile.settings.iter().filter(|(name, _)| is_lost(name)).collect()
    }

    /// Takes in all but the channels, for a connection that is about to get the `lost` values back.
    pub(super) fn record(&mut self, lost: &Settings, client: u64) {
        if self.question.holds {
            let had_temporary = self.connection.pins.has(Cause::Temporary);
            for cause in [Cause::Temporary, Cause::Cursor, Cause::AdvisoryLock] {
                self.connection.pins.set(cause, self.findings.holds.has(cause));
            }
            // A session's first temporary table has its statements planned again, as it may hide another.
            if !had_temporary && self.findings.holds.has(Cause::Temporary) {
                self.connection.copies.doom_unless(|_| false);
            }
        }
        if self.question.statements {
            self.record_statements();
        }
        if self.question.scans || !self.question.names.is_empty() {
            self.record_settings(lost, client);
        }
    }

    fn record_settings(&mut self, lost: &Settings, client: u64) {
        let (settings, can_be_replayed) = self.settings(lost);
        let is_unknown = self.may_have_missed_a_setting();
        let Connection { pins, traces, applied, .. } = self.connection;
        let fits = settings.size() <= SETTINGS_LIMIT;
        pins.set(Cause::Setting, !(fits && can_be_replayed));
        let was_unknown = pins.has(Cause::UnknownSetting) && (traces.failed || !traces.resets_all);
        pins.set(Cause::UnknownSetting, was_unknown || is_unknown);
        if settings == *self.state.profile.settings {
            self.state.settings = Arc::clone(&self.state.profile.settings);
        } else if fits && settings != *self.state.settings {
            self.state.settings = Arc::new(settings);
        }
        let is_exact = !traces.flags.intersects(UNSEEN | Flags::COMPUTES_NAME)
            && !matches!(applied, Applied::AtLeast(..) | Applied::Unknown)
            && pins.is_empty();
        let settings = Arc::clone(&self.state.settings);
        *applied =
            if is_exact { Applied::Exactly(settings) } else { Applied::AtLeast(settings, client) };
    }

    /// Those that another connection can be given, and whether they are all.
    fn settings(&self, lost: &Settings) -> (Settings, bool) {
        let (old, startup) = (&self.state.settings, &self.state.profile.settings);
        let Findings { named, scanned, .. } = self.findings;
        let is_superuser = self.connection.defaults.get(b"is_superuser") == Some(b"on");
        let (mut found, mut are_all) = (BTreeMap::new(), true);
        for (name, setting) in scanned {
            if !setting.needs_superuser || is_superuser || startup.get(name).is_some() {
                found.insert(&name[..], &setting.value[..]);
            } else {
                are_all = false;
            }
        }
        let former = old.iter().map(|(name, _)| name).collect();
        let is_kept = |name: &[u8], value: &[u8]| {
            !self.is_unset(name, value) || self.is_still_own(name, &former)
        };
        let kept =
            named.iter().filter(|(name, value)| is_kept(name, value) && lost.get(name).is_none());
        found.extend(kept.map(|(name, value)| (&name[..], &value[..])));
        let untouched =
            old.iter().filter(|(name, _)| !self.question.scans && !named.contains_key(*name));
        (untouched.chain(found).chain(lost.iter()).collect(), are_all)
    }

    fn is_unset(&self, name: &[u8], value: &[u8]) -> bool {
        match name {
            ROLE => value == b"none",
            SESSION_AUTHORIZATION => self.connection.defaults.get(name) == Some(value),
            _ => name.contains(&b'.') && value.is_empty(),
        }
    }

    /// Whether an unset value is worth carrying. A custom setting can be read once it has been
    /// named, and no role is not the same as the role's default.
    fn is_still_own(&self, name: &[u8], former: &BTreeSet<&[u8]>) -> bool {
        let traces = &self.connection.traces;
        let is_own = traces.settings.contains(name)
            || former.contains(name)
            || traces.has_computed_name()
                && (traces.candidates.contains(name) || self.question.joined.contains(name));
        match name {
            _ if self.state.profile.settings.get(name).is_some() => true,
            ROLE => is_own && !traces.may_have_reset(ROLE),
            SESSION_AUTHORIZATION => false,
            _ => is_own,
        }
    }

    /// A computed name is taken for explained if a text that it may have come from names a setting.
    fn may_have_missed_a_setting(&self) -> bool {
        let (Findings { named, knows_a_word, .. }, traces) =
            (self.findings, &self.connection.traces);
        let is_explained = if traces.flags.contains(Flags::JOINS_NAME) {
            self.question.joined.iter().any(|name| named.contains_key(name))
        } else {
            *knows_a_word || traces.candidates.iter().any(|name| named.contains_key(name))
        };
        traces.overflowed || traces.has_computed_name() && !is_explained
    }

    /// Dynamic SQL may have prepared statements, or deallocated any.
    fn record_statements(&mut self) {
        let (found, copies) = (&self.findings.statements, &mut self.connection.copies);
        copies.doom_unless(|slot| found.get(&slot.name()[..]) == Some(&false));
        for (name, _) in copies.literals.extract_if(|name, _| !found.contains_key(name)) {
            self.state.statements.remove(&name);
        }
        let is_unknown = |(name, &by_sql): (&Name, &bool)| {
            !copies.literals.contains_key(name) && (by_sql || !Slot::is_reserved(name))
        };
        self.connection.pins.set(Cause::UnknownStatement, found.iter().any(is_unknown));
    }
}
