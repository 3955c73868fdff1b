//! From a parsed document to the model, going on past every problem.

use std::collections::BTreeMap;
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::forms::Form;
use super::keys::{Table, Visitor};
use super::node::{Context, Failure, Node, Problem};
use super::{catalogue, expand};
use crate::diagnostic::MAX_PROBLEMS;
use crate::{Config, KeyPath, Secret, suggest};

/// The parser bounds braces and dotted keys each on its own, which lets them nest thousands deep.
const MAX_DEPTH: usize = 100;

pub(super) fn read(document: &Spanned<DeValue<'_>>, context: &mut Context<'_>) -> Config {
    read_table(&Node::new(KeyPath::default(), document), context)
}

/// Reads a table that is of no use unless all of it could be read.
pub(super) fn read_whole<T: Table>(
    node: &Node<'_>,
    context: &mut Context<'_>,
) -> Result<T, Failure> {
    let before = context.problems.len();
    let table = read_table(node, context);
    if context.problems.len() == before { Ok(table) } else { Err(Failure::Reported) }
}

/// What cannot be read is reported, and keeps its blank value.
fn read_table<T: Table>(node: &Node<'_>, context: &mut Context<'_>) -> T {
    let mut table = T::blank();
    if node.path.0.len() > MAX_DEPTH {
        context
            .fail(node.path.clone(), node.problem(format!("is nested more than {MAX_DEPTH} deep")));
    } else if T::IS_INLINE && !matches!(node.value, DeValue::Table(_)) {
        context.fail(node.path.clone(), node.wrong_type("a table in braces"));
    } else if let Some(entries) = entries(node, context) {
        let mut reader = Reader { node, entries, context, known: Vec::new(), missing: Vec::new() };
        table.visit(&mut reader);
        reader.finish();
    }
    table
}

fn entries<'a>(node: &Node<'a>, context: &mut Context<'_>) -> Option<&'a DeTable<'a>> {
    if let DeValue::Table(entries) = node.value {
        return Some(entries);
    }
    let brackets = if node.path.is_element() { "double" } else { "single" };
    let help = format!("begin it with `[{}]`, in {brackets} brackets", node.path);
    context.fail(node.path.clone(), node.wrong_type("a table").help(help));
    None
}

struct Reader<'a, 'c> {
    node: &'a Node<'a>,
    entries: &'a DeTable<'a>,
    context: &'a mut Context<'c>,
    /// The keys that this table takes, as far as they have been visited.
    known: Vec<&'static str>,
    missing: Vec<&'static str>,
}

impl Visitor for Reader<'_, '_> {
    fn key<F: Form>(&mut self, name: &'static str, value: &mut F::Value, form: F) {
        let Some(node) = self.take(name) else { return };
        match form.read(&node, self.context) {
            Ok(read) => *value = read,
            Err(failure) => self.context.fail(node.path, failure),
        }
    }

    fn required<F: Form>(&mut self, name: &'static str, value: &mut F::Value, form: F) {
        if !self.entries.contains_key(name) {
            self.missing.push(name);
        }
        self.key(name, value, form);
    }

    fn secret(&mut self, name: &'static str, file_name: &'static str, value: &mut Option<Secret>) {
        // A problem points at the key, since the value may go on to lines of its own.
        let inline = self.take(name).map(|node| Node { span: self.key_span(name), ..node });
        let secret = match (inline, self.take(file_name)) {
            (None, None) => return,
            (Some(_), Some(file)) => Err(file.problem(format!("and `{name}` cannot both be set"))),
            (Some(inline), None) => inline_secret(&inline, self.context),
            (None, Some(file)) => secret_in_file(&file, self.context),
        };
        match secret {
            Ok(secret) => *value = Some(secret),
            Err(problem) => self.context.fail(self.node.path.join(name), problem),
        }
    }

    fn table<T: Table>(&mut self, name: &'static str, table: &mut T) {
        if let Some(node) = self.take(name) {
            *table = read_table(&node, self.context);
        }
    }

    fn optional_table<T: Table>(&mut self, name: &'static str, table: &mut Option<T>) {
        *table = self.take(name).map(|node| read_table(&node, self.context));
    }

    fn named_tables<T: Table>(&mut self, kind: &'static str, tables: &mut BTreeMap<String, T>) {
        let Some(parent) = self.take(kind) else { return };
        let Some(entries) = entries(&parent, self.context) else { return };
        if entries.values().any(|value| !matches!(value.get_ref(), DeValue::Table(_)))
            && entries.keys().any(|key| catalogue::is_key(key.get_ref()))
        {
            let help = format!("give it one of your choice: `[{}.main]`", parent.path);
            return self
                .context
                .fail(parent.path.clone(), parent.problem("needs a name").help(help));
        }
        for (name, value) in entries {
            let node = Node::new(parent.path.join(name.get_ref()), value);
            self.context.places.insert(node.path.clone(), node.span.clone());
            if let Some(rule) = T::broken_rule(name.get_ref()) {
                let problem = Problem::new(name.span(), format!("invalid name for a {kind}"));
                self.context.fail(node.path.clone(), problem.help(rule));
            }
            tables.insert(name.get_ref().to_string(), read_table(&node, self.context));
        }
    }

    fn list<T: Table>(&mut self, name: &'static str, tables: &mut Vec<T>) {
        let Some(list) = self.take(name) else { return };
        if !matches!(list.value, DeValue::Array(_)) {
            let help = match T::IS_INLINE {
                true => "write `[{ ... }, { ... }]`".to_owned(),
                false => format!("begin each with `[[{}]]`, in double brackets", list.path),
            };
            let problem = list.wrong_type("a list of tables").help(help);
            return self.context.fail(list.path, problem);
        }
        tables.clear();
        for node in list.elements(self.context) {
            let count = |context: &Context<'_>| context.problems.len() + context.failed.len();
            let before = count(self.context);
            tables.push(read_table(&node, self.context));
            // It keeps its place, but what is missing from it is no further mistake.
            if count(self.context) > before {
                self.context.failed.insert(node.path);
            }
        }
    }
}

impl<'a> Reader<'a, '_> {
    fn take(&mut self, name: &'static str) -> Option<Node<'a>> {
        self.known.push(name);
        let node = Node::new(self.node.path.join(name), self.entries.get(name)?);
        self.context.places.insert(node.path.clone(), node.span.clone());
        Some(node)
    }

    fn key_span(&self, name: &str) -> Range<usize> {
        self.entries.get_key_value(name).map_or(self.node.span.clone(), |(key, _)| key.span())
    }

    /// Reports the keys that nobody asked for, and those that were asked for in vain.
    fn finish(mut self) {
        let table = &self.node.path;
        for key in self.entries.keys().filter(|key| !self.known.contains(&key.get_ref().as_ref())) {
            if self.context.problems.len() >= MAX_PROBLEMS {
                break;
            }
            let name = key.get_ref();
            let homes = catalogue::homes(name, table);
            let help = match suggest::nearest(name, &self.known) {
                // One mistake, one report: the key that was meant is not missing as well.
                Some(meant) if homes.is_empty() || self.missing.contains(&meant) => {
                    self.missing.retain(|missing| *missing != meant);
                    self.context.failed.insert(table.join(meant));
                    format!("did you mean `{meant}`?")
                }
                _ if homes.is_empty() => format!("expected {}", suggest::either(&self.known)),
                _ => format!("it belongs {}", homes.join(" or ")),
            };
            let message = match table.0[..] {
                [] => format!("unknown key `{}`", name.escape_debug()),
                _ => format!("unknown key `{}` in `[{table}]`", name.escape_debug()),
            };
            self.context.problems.push(Problem::new(key.span(), message).help(help));
        }
        for name in self.missing {
            let message = format!("`[{table}]` has no `{name}`, which it needs");
            let problem = Problem::new(self.node.span.clone(), message);
            self.context.fail(table.join(name), Problem { is_about_absence: true, ..problem });
        }
    }
}

fn inline_secret(node: &Node<'_>, context: &Context<'_>) -> Result<Secret, Problem> {
    let text = node.string("a string in quotes", context).map_err(|problem| match node.value {
        // What looks like a variable's name may be a piece of the secret.
        DeValue::String(text) if text.contains("${") && !expand::is_one_variable(text) => Problem {
            message: node.problem("has a `${` that cannot be expanded").message,
            ..problem
        },
        _ => problem,
    })?;
    if text.is_empty() {
        Err(node.problem("is empty"))
    } else if text.contains('\0') {
        Err(node.problem("cannot hold a zero byte"))
    } else {
        Ok(Secret::new(text))
    }
}

fn secret_in_file(node: &Node<'_>, context: &Context<'_>) -> Result<Secret, Problem> {
    let (path, text) = node.file(context)?;
    Secret::from_text(&text).map_err(|fault| node.problem(format!("names {path:?}, but {fault}")))
}
