//! What the configuration and a text's comments say of where it goes.

use memchr::memmem;
use smallvec::SmallVec;
use stillwell_config::postgres as config;
use stillwell_config::routing::{Destination, OtherFunctions, ReadRule, Spread, Whole};

use super::Asker;
use crate::catalog::Facts;
use crate::routing::{Aim, Lean};
use crate::sql::{Dialect, Spelling, Statement, comments};

/// A backend's overrides.
pub(crate) struct Rules {
    write_functions: Vec<Whole>,
    read_functions: Vec<Whole>,
    pub(super) other_functions: OtherFunctions,
    rules: Vec<ReadRule>,
    /// For each rule, the place in the list of the server that it names.
    named: Vec<Option<usize>>,
    /// Not every read is simply for any standby.
    pub(crate) draws_lots: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Listing {
    Write,
    Read,
}

/// The overrides for one text. `Destination::Standby` is given only where it lifts doubt.
pub(super) struct Ruling<'a> {
    asker: Asker<'a>,
    /// The rules before the first that matches the text as a whole.
    earlier: &'a [ReadRule],
    otherwise: Option<Destination>,
}

impl Rules {
    pub(crate) fn new(config: &config::Backend) -> Self {
        let routing = config.routing.clone();
        let place = |rule: &ReadRule| {
            let label = rule.server.as_ref()?;
            config.pooling.servers.iter().position(|server| server.label() == *label)
        };
        Self {
            named: routing.rules.iter().map(place).collect(),
            draws_lots: routing.read_from_primary
                || routing.spread_reads == Spread::Session
                || routing.rules.iter().any(|rule| rule.server.is_some() || rule.share.is_some()),
            write_functions: routing.write_functions,
            read_functions: routing.read_functions,
            other_functions: routing.other_functions,
            rules: routing.rules,
        }
    }

    /// What the first rule for this client says of its reads. `slots` are those of the servers.
    pub(crate) fn lean(&self, asker: Asker<'_>, slots: &[usize]) -> Option<Lean> {
        let mut rules = self.rules.iter().zip(&self.named);
        let (rule, &named) = rules.find(|(it, _)| it.query.is_empty() && is_for(it, asker))?;
        let to = match rule.to {
            Destination::Primary => Aim::Primary,
            Destination::Standby => Aim::AnyStandby,
            Destination::Server => Aim::Server(*slots.get(named?)?),
        };
        Some(Lean { to, share: rule.share.unwrap_or(100) })
    }

    pub(super) fn ruling<'a>(
        &'a self,
        asker: Asker<'a>,
        text: &[u8],
        dialect: Dialect,
    ) -> Ruling<'a> {
        if let Some(hint) = hint(text, dialect) {
            return Ruling { asker, earlier: &[], otherwise: Some(hint) };
        }
        let first = self
            .rules
            .iter()
            .position(|rule| is_for(rule, asker) && allows(&rule.query, text.trim_ascii()));
        let (earlier, rest) = self.rules.split_at(first.unwrap_or(self.rules.len()));
        // A rule that has not seen the query can't vouch for it.
        let decides = |rule: &&ReadRule| {
            rule.to == Destination::Primary && rule.share.is_none() || !rule.query.is_empty()
        };
        Ruling { asker, earlier, otherwise: rest.first().filter(decides).map(|rule| rule.to) }
    }

    /// A call without a schema may be of any function of that name. So it writes if one of them is
    /// listed as writing, and reads if all are listed as reading.
    pub(super) fn listing(
        &self,
        schema: Option<&Spelling<'_>>,
        name: &Spelling<'_>,
        facts: Option<&Facts>,
    ) -> Option<Listing> {
        if self.write_functions.is_empty() && self.read_functions.is_empty() {
            return None;
        }
        let mut schemas = SmallVec::<[&[u8]; 4]>::new();
        match (schema, facts) {
            (Some(schema), _) => schemas.push(&schema.bytes),
            (None, Some(facts)) => schemas.extend(facts.schemas_of(name)),
            (None, None) => {}
        }
        if schemas.is_empty() {
            schemas.push(b"pg_catalog");
        }
        let has = |list: &[Whole], schema: &[u8]| {
            let mut qualified = SmallVec::<[u8; 128]>::from_slice(schema);
            qualified.push(b'.');
            qualified.extend_from_slice(&name.bytes);
            list.iter().any(|pattern| pattern.matches(&name.bytes) || pattern.matches(&qualified))
        };
        if schemas.iter().any(|schema| has(&self.write_functions, schema)) {
            return Some(Listing::Write);
        }
        schemas.iter().all(|schema| has(&self.read_functions, schema)).then_some(Listing::Read)
    }
}

impl Ruling<'_> {
    pub(super) fn of_text(&self) -> Option<Destination> {
        self.otherwise
    }

    pub(super) fn of(&self, statement: &Statement<'_, '_>) -> Option<Destination> {
        let mut text = None;
        let mut rules = self.earlier.iter().filter(|rule| !rule.query.is_empty());
        let first = rules.find(|rule| {
            is_for(rule, self.asker)
                && allows(&rule.query, text.get_or_insert_with(|| statement.text()))
        });
        first.map(|rule| rule.to).or(self.otherwise)
    }
}

fn is_for(rule: &ReadRule, asker: Asker<'_>) -> bool {
    let application = || asker.told.get(b"application_name").unwrap_or_default();
    allows(&rule.user, asker.user)
        && allows(&rule.database, asker.database)
        && (rule.application_name.is_empty() || allows(&rule.application_name, application()))
}

fn allows(patterns: &[Whole], text: &[u8]) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(text))
}

/// Of two hints that disagree, the one for the primary counts.
fn hint(text: &[u8], dialect: Dialect) -> Option<Destination> {
    // Few texts have anything that could be one, and the others need no pass for their comments.
    let mut openings = memmem::find_iter(text, b"/*").chain(memmem::find_iter(text, b"--"));
    openings.find(|&at| split_hint(&text[at + 2..]).is_some())?;
    let hints = comments(text, dialect).filter_map(split_hint);
    let whole = hints.filter(|(_, rest)| rest.trim_ascii().is_empty());
    whole.map(|(to, _)| to).min_by_key(|&to| to != Destination::Primary)
}

/// The hint that `comment` begins with, and what follows it.
fn split_hint(comment: &[u8]) -> Option<(Destination, &[u8])> {
    const HINTS: [(&[&str], Destination); 3] = [
        (&["stillwell", ":", "primary"], Destination::Primary),
        (&["stillwell", ":", "standby"], Destination::Standby),
        (&["no", "load", "balance"], Destination::Primary),
    ];
    HINTS.iter().find_map(|(words, to)| {
        let rest = words.iter().try_fold(comment, |rest, word| {
            let (start, rest) = rest.trim_ascii_start().split_at_checked(word.len())?;
            start.eq_ignore_ascii_case(word.as_bytes()).then_some(rest)
        });
        Some((*to, rest?))
    })
}
