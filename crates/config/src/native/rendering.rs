//! From an importer's draft to TOML, and from a place in that back to the foreign line.

use std::env::VarError;
use std::ops::Range;
use std::path::Path;

use toml_writer::{ToTomlKey, ToTomlValue, TomlStringBuilder};

use super::catalogue::{CATALOGUE, Kind};
use super::node::Context;
use super::units::{Size, Time};
use super::{Surroundings, expand, reader, syntax};
use crate::diagnostic::MAX_PROBLEMS;
use crate::import::Environment;
use crate::import::draft::{self, Item, Place, Table, Value};
use crate::text::Text;
use crate::{Config, Diagnostic, KeyPath};

/// A list that would make its line longer gets a line for each element.
const WIDTH: usize = 100;

#[derive(Clone)]
pub(crate) struct Rendering {
    text: Text,
    /// A range comes before those that contain it.
    origins: Vec<(Range<usize>, Place)>,
}

/// What a reading may look at.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Files,
    /// The model then has placeholders for what files and variables would have given.
    TextOnly,
}

pub(crate) struct Reading {
    pub(crate) config: Config,
    pub(crate) problems: Vec<Unplaced>,
    pub(crate) in_other_files: Vec<Diagnostic>,
    pub(crate) has_relative_paths: bool,
}

pub(crate) struct Unplaced {
    pub(crate) place: Option<Place>,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
    /// Another key could have put it right.
    pub(crate) is_about_absence: bool,
}

impl Rendering {
    /// `was_repaired` is that of the text that `draft` was made from.
    pub(crate) fn of(draft: &Table, was_repaired: bool) -> Self {
        let mut printer = Printer::default();
        printer.section(draft, &KeyPath::default(), &KeyPath::default());
        Self { text: Text::derived(printer.text, was_repaired), origins: printer.origins }
    }

    pub(crate) fn text(&self) -> &str {
        self.text.content.trim_start()
    }

    /// Relative paths start in the directory of `anchor`. Without an `environment`, no file is read.
    pub(crate) fn read(&self, anchor: &Path, environment: Option<Environment<'_>>) -> Reading {
        let reach = if environment.is_some() { Reach::Files } else { Reach::TextOnly };
        let variable = environment.unwrap_or(&|_| Err(VarError::NotPresent));
        let surroundings = Surroundings { file: anchor, variable };
        let mut context = Context::new(&self.text, surroundings, reach);
        let mut config = Config::default();
        match syntax::parse(&self.text, anchor) {
            Ok(document) => config = reader::read(&document, &mut context),
            Err(problems) => context.in_other_files = problems.0,
        }
        let of_single_keys = context.problems.len();
        config.violations_of_part().into_iter().for_each(|it| context.report_violation(it));
        let has_relative_paths = context.has_relative_paths.get();
        let problems = (context.problems.into_iter().enumerate())
            .filter(|(_, problem)| reach == Reach::Files || !problem.is_circumstantial)
            .take(MAX_PROBLEMS)
            .map(|(index, problem)| Unplaced {
                place: problem.span.and_then(|span| self.origin(span.start)),
                is_about_absence: index >= of_single_keys || problem.is_about_absence,
                message: problem.message,
                help: problem.help,
            });
        let (problems, in_other_files) = (problems.collect(), context.in_other_files);
        Reading { config, problems, in_other_files, has_relative_paths }
    }

    fn origin(&self, at: usize) -> Option<Place> {
        self.origins.iter().find(|(range, _)| range.contains(&at)).map(|(_, place)| place.clone())
    }
}

/// Tables are known by two paths: their own, and the `pattern` under which the catalogue has them.
#[derive(Default)]
struct Printer {
    text: String,
    origins: Vec<(Range<usize>, Place)>,
}

impl Printer {
    fn section(&mut self, table: &Table, path: &KeyPath, pattern: &KeyPath) {
        let (keys, tables): (Vec<_>, Vec<_>) = shown(table, pattern).partition(|(name, item)| {
            CATALOGUE.entry(pattern, name).is_some() || !holds_tables(item)
        });
        let is_implied = !path.is_element() && (CATALOGUE.is_plain(pattern) || !tables.is_empty());
        if let Some(comment) = &table.comment {
            self.text.push('\n');
            self.text.extend(comment.lines().map(|line| comment_line(line) + "\n"));
        }
        if !path.0.is_empty() && (!keys.is_empty() || !is_implied) {
            self.text += &format!("{}[{path}]\n", if table.comment.is_some() { "" } else { "\n" });
        }
        for (name, item) in keys {
            self.pair(name, item, pattern, true);
            self.text.push('\n');
        }
        for (name, item) in tables {
            let (path, pattern) = (path.join(name), CATALOGUE.inner(pattern, name));
            self.placed(item, |this| match &item.value {
                Value::Table(table) => this.section(table, &path, &pattern),
                Value::List(items) => this.sections(items, &path, &pattern),
                _ => {}
            });
        }
    }

    fn sections(&mut self, items: &[Item], path: &KeyPath, pattern: &KeyPath) {
        for item in items {
            if let Value::Table(table) = &item.value {
                self.placed(item, |this| {
                    this.section(table, &path.element(0), &pattern.element(0))
                });
            }
        }
    }

    fn pair(&mut self, name: &str, item: &Item, pattern: &KeyPath, may_wrap: bool) {
        self.placed(item, |this| {
            this.text += &format!("{} = ", name.to_toml_key());
            this.value(&item.value, &pattern.join(name), may_wrap);
        });
    }

    fn value(&mut self, value: &Value, pattern: &KeyPath, may_wrap: bool) {
        match value {
            Value::Text(text) => self.text += &quoted(text),
            Value::Integer(number) => self.text += &number.to_string(),
            Value::Flag(flag) => self.text += &flag.to_string(),
            Value::Duration(duration) => self.text += &quoted(&Time::show(duration)),
            Value::Size(size) => self.text += &quoted(&Size::show(size)),
            Value::List(items) => {
                let column = self.text.len() - self.text.rfind('\n').map_or(0, |at| at + 1);
                let wraps = may_wrap && column + on_one_line(value, pattern).len() > WIDTH;
                self.list(items, &pattern.element(0), wraps);
            }
            Value::Table(table) => {
                let mut is_empty = true;
                for (name, item) in shown(table, pattern) {
                    self.text += if std::mem::take(&mut is_empty) { "{ " } else { ", " };
                    self.pair(name, item, pattern, false);
                }
                self.text += if is_empty { "{}" } else { " }" };
            }
        }
    }

    fn list(&mut self, items: &[Item], pattern: &KeyPath, wraps: bool) {
        let [open, between, close] =
            if wraps { ["[\n    ", ",\n    ", ",\n]"] } else { ["[", ", ", "]"] };
        self.text += open;
        for (index, item) in items.iter().enumerate() {
            self.text += if index == 0 { "" } else { between };
            self.placed(item, |this| this.value(&item.value, pattern, false));
        }
        self.text += close;
    }

    fn placed(&mut self, item: &Item, print: impl FnOnce(&mut Self)) {
        let start = self.text.len();
        print(self);
        self.origins.extend(item.place.clone().map(|place| (start..self.text.len(), place)));
    }
}

/// In the catalogue's order, and without the defaults that no line asked for.
fn shown<'t>(
    table: &'t Table,
    pattern: &KeyPath,
) -> impl Iterator<Item = (&'t str, &'t Item)> + use<'t> {
    let is_needless = |name: &str, item: &Item| {
        let default = CATALOGUE.entry(pattern, name).map(|entry| &entry.kind);
        matches!(default, Some(Kind::Optional(Some(default)))
            if item.place.is_none() && *default == on_one_line(&item.value, &pattern.join(name)))
    };
    let entries = table.entries.iter().map(|(name, item)| (name.as_str(), item));
    let mut entries: Vec<_> = entries.filter(|(name, item)| !is_needless(name, item)).collect();
    entries.sort_by_cached_key(|(name, _)| CATALOGUE.rank(pattern, name));
    entries.into_iter()
}

fn holds_tables(item: &Item) -> bool {
    match &item.value {
        Value::Table(_) => true,
        Value::List(items) => items.iter().all(|item| matches!(item.value, Value::Table(_))),
        _ => false,
    }
}

fn on_one_line(value: &Value, pattern: &KeyPath) -> String {
    let mut printer = Printer::default();
    printer.value(value, pattern, false);
    printer.text
}

/// On one line, and in single quotes if that spares escapes.
fn quoted(text: &str) -> String {
    let escape =
        if draft::has_variable(text) { expand::escape_beside_variable } else { expand::escape };
    let text = draft::with_variables_shown(text, escape);
    let string = TomlStringBuilder::new(&text);
    let literal = string.as_literal().filter(|_| text.contains(['\\', '"']));
    literal.unwrap_or_else(|| string.as_basic()).to_toml_value()
}

fn comment_line(line: &str) -> String {
    let line = draft::with_variables_shown(line, str::to_owned).replace(char::is_control, " ");
    format!("# {line}").trim_end().to_owned()
}
