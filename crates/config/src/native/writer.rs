//! From the model to TOML.

use std::collections::BTreeMap;

use toml_writer::ToTomlKey;

use super::forms::Form;
use super::keys::{Table, Visitor};
use crate::{Config, KeyPath, Secret};

pub(super) fn write(config: &Config) -> String {
    let mut writer = Writer::default();
    config.clone().visit(&mut writer);
    writer.text + &writer.tables
}

/// `{ key = value, ... }`, without secrets and without the keys that have their defaults.
pub(super) fn inline<T: Table>(table: &mut T) -> String {
    braces(Pairs::of(table))
}

pub(super) fn braces(pairs: impl IntoIterator<Item = String>) -> String {
    match pairs.into_iter().collect::<Vec<_>>().join(", ") {
        pairs if pairs.is_empty() => "{}".into(),
        pairs => format!("{{ {pairs} }}"),
    }
}

fn inline_list(tables: &mut [impl Table]) -> String {
    format!("[{}]", tables.iter_mut().map(inline).collect::<Vec<_>>().join(", "))
}

#[derive(Default)]
struct Writer {
    text: String,
    /// Nested tables, which TOML wants after all the values.
    tables: String,
    table: KeyPath,
    /// A header waits for its table's first line, so that a table of tables gets none.
    owes_header: bool,
}

impl Writer {
    fn line(&mut self, line: &str) {
        if std::mem::take(&mut self.owes_header) {
            self.text += &format!("\n[{}]\n", self.table);
        }
        self.text += line;
        self.text.push('\n');
    }

    fn withheld(&mut self, name: &str, is_set: bool) {
        let state = if is_set { "set, and not shown" } else { "not set" };
        self.line(&format!("# {name} is {state}"));
    }

    fn nested(&mut self, path: KeyPath, table: &mut impl Table) {
        let mut inner = Self { table: path, owes_header: true, ..Self::default() };
        table.visit(&mut inner);
        self.tables += &(inner.text + &inner.tables);
    }
}

impl Visitor for Writer {
    fn key<F: Form>(&mut self, name: &'static str, value: &mut F::Value, form: F) {
        match form.write(value) {
            Some(value) => self.line(&format!("{name} = {value}")),
            None => self.line(&format!("# {name} is not set")),
        }
    }

    fn required<F: Form>(&mut self, name: &'static str, value: &mut F::Value, form: F) {
        self.key(name, value, form);
    }

    fn secret(&mut self, name: &'static str, _: &'static str, value: &mut Option<Secret>) {
        self.withheld(name, value.is_some());
    }

    fn hidden<F: Form>(&mut self, name: &'static str, value: &mut Option<F::Value>, _: F) {
        self.withheld(name, value.is_some());
    }

    fn table<T: Table>(&mut self, name: &'static str, table: &mut T) {
        if T::IS_INLINE {
            self.line(&format!("{name} = {}", inline(table)));
        } else {
            self.nested(self.table.join(name), table);
        }
    }

    fn optional_table<T: Table>(&mut self, name: &'static str, table: &mut Option<T>) {
        if let Some(table) = table {
            self.table(name, table);
        }
    }

    fn named_tables<T: Table>(&mut self, kind: &'static str, tables: &mut BTreeMap<String, T>) {
        for (name, table) in tables {
            self.nested(self.table.join(kind).join(name), table);
        }
    }

    /// Such tables tend to be many, and to use few of their keys, so only those are shown.
    fn list<T: Table>(&mut self, name: &'static str, tables: &mut Vec<T>) {
        if T::IS_INLINE && !tables.is_empty() {
            return self.line(&format!("{name} = {}", inline_list(tables)));
        }
        for table in tables {
            self.tables += &format!("\n[[{}]]\n", self.table.join(name));
            self.tables.extend(Pairs::of(table).map(|pair| pair + "\n"));
        }
    }
}

/// Each as `key = value`, on one line.
#[derive(Default)]
struct Pairs {
    required: Vec<String>,
    optional: Vec<String>,
}

impl Pairs {
    fn of<T: Table>(table: &mut T) -> impl Iterator<Item = String> {
        let (mut defaults, mut pairs) = (Self::default(), Self::default());
        T::blank().visit(&mut defaults);
        table.visit(&mut pairs);
        pairs.optional.retain(|pair| !defaults.optional.contains(pair));
        pairs.required.into_iter().chain(pairs.optional)
    }
}

impl Visitor for Pairs {
    fn key<F: Form>(&mut self, name: &'static str, value: &mut F::Value, form: F) {
        self.optional.extend(form.write(value).map(|value| format!("{name} = {value}")));
    }

    fn required<F: Form>(&mut self, name: &'static str, value: &mut F::Value, form: F) {
        self.required.extend(form.write(value).map(|value| format!("{name} = {value}")));
    }

    fn secret(&mut self, _: &'static str, _: &'static str, _: &mut Option<Secret>) {}

    fn table<T: Table>(&mut self, name: &'static str, table: &mut T) {
        self.optional.push(format!("{name} = {}", inline(table)));
    }

    fn optional_table<T: Table>(&mut self, name: &'static str, table: &mut Option<T>) {
        table.iter_mut().for_each(|table| self.table(name, table));
    }

    fn named_tables<T: Table>(&mut self, kind: &'static str, tables: &mut BTreeMap<String, T>) {
        let pair =
            |(name, table): (&String, _)| format!("{} = {}", name.to_toml_key(), inline(table));
        self.optional.push(format!("{kind} = {}", braces(tables.iter_mut().map(pair))));
    }

    fn list<T: Table>(&mut self, name: &'static str, tables: &mut Vec<T>) {
        self.optional.push(format!("{name} = {}", inline_list(tables)));
    }
}
