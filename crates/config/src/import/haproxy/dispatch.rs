//! From a line to the directive that it names.

use super::Context;
use super::proxy::Proxy;
use super::syntax::Line;
use crate::import::directive::{self, Directive, Kind};
use crate::import::draft::Place;
use crate::import::report::{Fault, Report};

/// The most words in a directive's name.
const LONGEST_NAME: usize = 3;
/// What may follow `no`, besides an `option`.
const NEGATABLE: [&str; 7] = [
    "log",
    "busy-polling",
    "insecure-fork-wanted",
    "insecure-setuid-wanted",
    "numa-cpu-mapping",
    "set-dumpable",
    "strict-limits",
];

/// A line, taken apart.
pub(super) struct Statement<'l> {
    /// As it is written, such as `timeout client`.
    pub(super) name: String,
    pub(super) arguments: &'l [String],
    pub(super) place: &'l Place,
    /// It begins with `no` or `default`, which only `option …`, `log` and a few more can.
    pub(super) is_negated: bool,
}

/// A value, with the line that gave it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Setting<T> {
    pub(super) value: T,
    pub(super) place: Place,
}

/// How a directive of a proxy is honoured.
pub(super) struct Keyword {
    pub(super) side: Side,
    pub(super) apply: Handler,
}

pub(super) type Handler = fn(&mut Proxy, &Statement<'_>, &mut Context<'_, '_>) -> Result<(), Fault>;

/// HAProxy ignores a directive in a proxy that lacks its side, and warns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Front,
    Back,
    Either,
}

pub(super) const fn front(apply: Handler) -> Keyword {
    Keyword { side: Side::Front, apply }
}

pub(super) const fn back(apply: Handler) -> Keyword {
    Keyword { side: Side::Back, apply }
}

pub(super) const fn either(apply: Handler) -> Keyword {
    Keyword { side: Side::Either, apply }
}

/// What honours `line`. If nothing does, that is reported.
///
/// A name in `tables` may have several words, and the longest that matches counts. One that ends in
/// `*` stands for all that begin so and are not listed.
pub(super) fn find<'t, 'l, A>(
    tables: &[&'t [Directive<A>]],
    noun: &str,
    line: &'l Line,
    report: &mut Report,
) -> Option<(&'t A, Statement<'l>)> {
    let place = &line.place;
    let is_negated = line.words.len() > 1 && matches!(&*line.words[0], "no" | "default");
    let words = &line.words[usize::from(is_negated)..];
    let Some((directive, length)) = longest_match(tables, words) else {
        report.error(place, unknown(tables, noun, words));
        return None;
    };
    let name = words[..length].join(" ");
    if is_negated && words[0] != "option" && !NEGATABLE.contains(&&*name) {
        report.error(place, Fault::new(format!("`{}` cannot precede `{name}`", line.words[0])));
        return None;
    }
    if is_negated && matches!(directive.kind, Kind::Unsupported) {
        return None;
    }
    let handler = directive.handler(&name, place, report)?;
    Some((handler, Statement { name, arguments: &words[length..], place, is_negated }))
}

pub(super) fn has<A>(tables: &[&[Directive<A>]], name: &str) -> bool {
    tables.iter().any(|table| directive::find(table, name).is_some())
}

fn longest_match<'t, A>(
    tables: &[&'t [Directive<A>]],
    words: &[String],
) -> Option<(&'t Directive<A>, usize)> {
    let directives = || tables.iter().flat_map(|table| table.iter());
    (1..=words.len().min(LONGEST_NAME)).rev().find_map(|length| {
        let name = words[..length].join(" ");
        let covers = |known: &&str| {
            let start = known.strip_suffix('*').filter(|it| it.split(' ').count() == length);
            start.is_some_and(|start| name.starts_with(start))
        };
        let exact = directives().find(|it| it.names.contains(&&*name));
        Some((exact.or_else(|| directives().find(|it| it.names.iter().any(covers)))?, length))
    })
}

fn unknown<A>(tables: &[&[Directive<A>]], noun: &str, words: &[String]) -> Fault {
    let known = || tables.iter().flat_map(|table| directive::names(table));
    let family = format!("{} ", words[0]);
    let length = if known().any(|name| name.starts_with(&family)) { 2 } else { 1 };
    directive::unknown(noun, &words[..length.min(words.len())].join(" "), known())
}

impl Statement<'_> {
    /// For a directive that takes `N` arguments. `usage` names them, such as "a time".
    pub(super) fn exactly<const N: usize>(&self, usage: &str) -> Result<[&str; N], Fault> {
        let given = self.arguments.iter().rposition(|it| !it.is_empty()).map_or(0, |at| at + 1);
        if given != N {
            return Err(self.expects(usage));
        }
        Ok(std::array::from_fn(|index| self.arguments[index].as_str()))
    }

    pub(super) fn one(&self, usage: &str) -> Result<&str, Fault> {
        self.exactly(usage).map(|[word]| word)
    }

    /// For a directive without arguments: whether it is turned on.
    pub(super) fn switch(&self) -> Result<bool, Fault> {
        self.exactly("no argument").map(|[]| !self.is_negated)
    }

    /// For a limit that is not supported, and that 0 turns off.
    pub(super) fn only_if_zero(&self, instead: &str) -> Result<(), Fault> {
        match self.one("a number")? {
            "0" => Ok(()),
            _ => Err(Fault::unsupported(format!("`{}`", self.name), instead)),
        }
    }

    pub(super) fn expects(&self, usage: &str) -> Fault {
        Fault::new(format!("`{}` takes {usage}", self.name))
    }

    pub(super) fn setting<T>(&self, value: T) -> Setting<T> {
        Setting { value, place: self.place.clone() }
    }
}
