//! The format of `haproxy`.
//!
//! [`syntax`] cuts the files into sections. Each line goes by [`dispatch`] to a handler, which notes
//! it in [`Global`] or in a [`proxy::Proxy`]. Once all are read, [`assembly`] makes the draft of them.

mod assembly;
mod backends;
mod balancing;
mod binds;
mod checks;
mod dispatch;
mod global;
mod global_others;
mod listeners;
mod observing;
mod proxy;
mod proxy_directives;
mod resolvers;
mod rules;
mod server_options;
mod servers;
mod settings;
mod syntax;
mod timeouts;
mod tls;
mod values;

use self::dispatch::Keyword;
use self::global::Global;
use self::proxy::Kind;
use self::syntax::{Section, Variables};
use super::Job;
use super::directive::{self, Directive, Row, honoured, not_needed, unsupported};
use super::draft::Table;
use super::report::Fault;
use crate::ConfigFile;

/// Reads a section that is neither `global` nor a proxy.
type SectionReader = fn(&Section, &mut Context<'_, '_>);

const GLOBAL: &[&[Directive<global::Handler>]] =
    &[global::DIRECTIVES, global_others::DIRECTIVES, observing::GLOBAL];
const PROXY: &[&[Directive<Keyword>]] =
    &[proxy_directives::DIRECTIVES, checks::DIRECTIVES, rules::PROXY, observing::PROXY];
const SECTIONS: &[&[Directive<SectionReader>]] =
    &[OTHER_SECTIONS, rules::SECTIONS, observing::SECTIONS];

const OTHER_SECTIONS: &[Directive<SectionReader>] = &[
    honoured(&["resolvers"], "`[dns]`, if a server uses it", resolvers::read),
    not_needed(&["mailers"], "it does nothing without `email-alert`"),
    unsupported(&["program"], "run the program as a service of its own"),
    unsupported(&["fcgi-app"], "put a web server in front of the application"),
    unsupported(&["crt-store", "acme"], "name each certificate's file after `crt`"),
];

/// What every handler may use.
struct Context<'j, 'a> {
    job: &'j mut Job<'a>,
    variables: Variables<'a>,
    /// Complete before the first proxy is read.
    global: Global,
    ranges: Ranges,
}

/// How many servers and ports the ranges have stood for so far.
#[derive(Default)]
struct Ranges(usize);

impl Ranges {
    /// Each has a limit of its own, but a short file can have many.
    const MOST: usize = 50_000;

    fn count(&mut self, more: usize) -> Result<(), Fault> {
        self.0 += more;
        if self.0 <= Self::MOST {
            return Ok(());
        }
        Err(Fault::new(format!(
            "ranges stand for more than {} servers and ports in all",
            Self::MOST
        )))
    }
}

pub(super) fn import(files: &[&ConfigFile], job: &mut Job<'_>) -> Table {
    let mut variables = Variables::new(job.environment);
    let is_header =
        |word: &str| word == "global" || Kind::of(word).is_some() || dispatch::has(SECTIONS, word);
    let sections = syntax::sections(files, is_header, &mut variables, &mut job.report);
    let mut context =
        Context { job, variables, global: Global::default(), ranges: Ranges::default() };
    // A `log` line may name a ring that stands below it.
    let (rings, others): (Vec<_>, Vec<_>) = sections.iter().partition(|it| it.keyword() == "ring");
    for section in rings.into_iter().chain(others).filter(|it| Kind::of(it.keyword()).is_none()) {
        read_section(section, &mut context);
    }
    let proxies = proxy::read_all(&sections, &mut context);
    if context.ranges.0 > Ranges::MOST {
        return Table::new();
    }
    assembly::draft(&proxies, &mut context)
}

fn read_section(section: &Section, context: &mut Context<'_, '_>) {
    if section.keyword() != "global" {
        let found = dispatch::find(SECTIONS, "section", &section.header, &mut context.job.report);
        return found.map_or((), |(read, _)| read(section, context));
    }
    for line in &section.lines {
        let noun = "`global` keyword";
        if let [keyword, root] = &line.words[..]
            && keyword == "chroot"
        {
            // The paths of servers' sockets start there.
            context.global.settings.0.set(keyword, root, &line.place);
        }
        if let Some((apply, it)) = dispatch::find(GLOBAL, noun, line, &mut context.job.report) {
            let outcome: Result<(), Fault> = apply(&it, context);
            context.job.report.check(it.place, outcome);
        }
    }
}

pub(super) fn manual() -> Vec<Row> {
    let mut rows = Vec::new();
    rows.extend(SECTIONS.iter().flat_map(|table| directive::rows("Section", table)));
    rows.extend(GLOBAL.iter().flat_map(|table| directive::rows("`global`", table)));
    rows.extend(PROXY.iter().flat_map(|table| directive::rows("Proxy", table)));
    rows.extend(
        [binds::OPTIONS, server_options::OPTIONS, checks::CONNECT]
            .iter()
            .flat_map(|it| it.manual()),
    );
    rows.extend(directive::rows("`resolvers`", resolvers::DIRECTIVES));
    rows.extend(rules::manual());
    rows.extend(observing::manual());
    rows
}
