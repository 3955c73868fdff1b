//! The three kinds of directive. An importer's tables of them also make its page of the manual.

use super::Dialect;
use super::draft::Place;
use super::report::{Fault, Report};
use crate::suggest;

/// `A` is what the importer needs in order to honour it, most often a function.
pub(super) struct Directive<A> {
    /// Its spellings, or several directives of which the same is to be said.
    pub(super) names: &'static [&'static str],
    pub(super) kind: Kind<A>,
    /// In Markdown, without a capital at its start or a full stop at its end.
    pub(super) remark: &'static str,
}

pub(super) enum Kind<A> {
    Honoured(A),
    NotNeeded,
    Unsupported,
}

/// `becomes` names the keys that it sets, and any way in which the effect differs.
pub(super) const fn honoured<A>(
    names: &'static [&'static str],
    becomes: &'static str,
    apply: A,
) -> Directive<A> {
    Directive { names, kind: Kind::Honoured(apply), remark: becomes }
}

/// Not for anything that bears on routing, access or data.
pub(super) const fn not_needed<A>(
    names: &'static [&'static str],
    why: &'static str,
) -> Directive<A> {
    Directive { names, kind: Kind::NotNeeded, remark: why }
}

pub(super) const fn unsupported<A>(
    names: &'static [&'static str],
    instead: &'static str,
) -> Directive<A> {
    Directive { names, kind: Kind::Unsupported, remark: instead }
}

impl<A> Directive<A> {
    /// What honours it. If it is of another kind, that is reported under `name`.
    pub(super) fn handler(&self, name: &str, place: &Place, report: &mut Report) -> Option<&A> {
        match &self.kind {
            Kind::Honoured(apply) => return Some(apply),
            Kind::NotNeeded => {
                report.notice(place, format!("`{name}` is not needed: {}", self.remark))
            }
            Kind::Unsupported => {
                report.error(place, Fault::unsupported(format!("`{name}`"), self.remark))
            }
        }
        None
    }
}

pub(super) fn find<'t, A>(table: &'t [Directive<A>], name: &str) -> Option<&'t Directive<A>> {
    table.iter().find(|directive| directive.names.contains(&name))
}

/// For a `name` that is none of `known`. `noun` is what the original calls such things.
pub(super) fn unknown<'a>(noun: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Fault {
    let fault = Fault::new(format!("unknown {noun} `{name}`"));
    match suggest::nearest(name, &known.collect::<Vec<_>>()) {
        Some(meant) => fault.help(format!("did you mean `{meant}`?")),
        None => fault,
    }
}

pub(super) fn names<A>(table: &[Directive<A>]) -> impl Iterator<Item = &str> {
    table.iter().flat_map(|directive| directive.names).copied()
}

/// A directive as the manual shows it.
pub(super) struct Row {
    /// Where in a file it stands, such as "`server` line".
    scope: &'static str,
    directive: Directive<()>,
}

pub(super) fn rows<A>(scope: &'static str, table: &[Directive<A>]) -> Vec<Row> {
    let row = |&Directive { names, ref kind, remark }: &Directive<A>| {
        let kind = match kind {
            Kind::Honoured(_) => Kind::Honoured(()),
            Kind::NotNeeded => Kind::NotNeeded,
            Kind::Unsupported => Kind::Unsupported,
        };
        Row { scope, directive: Directive { names, kind, remark } }
    };
    table.iter().map(row).collect()
}

pub(super) fn page(dialect: Dialect, rows: &[Row]) -> String {
    let program = dialect.program();
    let mut page = format!(
        "# {dialect}'s directives\n\n\
         What Stillwell does with each, and [how to switch over](from-{program}.md). \
         `stillwell generate directives {program}` prints this page.\n"
    );
    let tables = [
        (Kind::Honoured(()), "Honoured", "These keep their meaning and their default.", "Becomes"),
        (Kind::NotNeeded, "Not needed", "Each of these gets a notice of one line.", "Why"),
        (Kind::Unsupported, "Unsupported", "Each of these is an error.", "What to do instead"),
    ];
    for (kind, title, lead, column) in tables {
        page +=
            &format!("\n## {title}\n\n{lead}\n\n| Directive | Where | {column} |\n|---|---|---|\n");
        for Row { scope, directive } in rows {
            if std::mem::discriminant(&directive.kind) == std::mem::discriminant(&kind) {
                let names: Vec<_> =
                    directive.names.iter().map(|name| format!("`{name}`")).collect();
                let cells =
                    [&names.join(", "), *scope, directive.remark].map(|it| it.replace('|', "\\|"));
                page += &format!("| {} |\n", cells.join(" | "));
            }
        }
    }
    page
}
