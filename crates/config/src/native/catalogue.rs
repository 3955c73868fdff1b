//! All keys as a flat list, for questions that are not about one table.

pub(super) mod manual;
pub(super) mod schema;

use std::any::type_name;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use super::forms::Form;
use super::keys::{Table, Visitor};
use crate::{Config, KeyPath, Secret};

pub(super) static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let mut catalogue = Catalogue::default();
    Config::blank().visit(&mut catalogue);
    catalogue
});

pub(super) static ENTRIES: LazyLock<&[Entry]> = LazyLock::new(|| &CATALOGUE.entries);

pub(super) struct Entry {
    /// With `NAME` where the user chooses one.
    pub(super) table: KeyPath,
    pub(super) name: &'static str,
    pub(super) kind: Kind,
}

#[derive(PartialEq)]
pub(super) enum Kind {
    Required,
    /// With its default as TOML, if that can be written.
    Optional(Option<String>),
    Secret,
}

pub(super) fn is_key(name: &str) -> bool {
    ENTRIES.iter().any(|entry| entry.name == name)
}

/// Whether `name` is a key whose value may be shown.
pub(super) fn is_public(name: &str) -> bool {
    is_key(name) && !ENTRIES.iter().any(|entry| entry.name == name && entry.kind == Kind::Secret)
}

/// Where a key that was found in `table` would be valid, each as a phrase. Tables of the same
/// section are preferred.
pub(super) fn homes(name: &str, table: &KeyPath) -> Vec<String> {
    let mut homes: Vec<_> =
        ENTRIES.iter().filter(|entry| entry.name == name).map(|entry| &entry.table).collect();
    let is_near = |home: &&KeyPath| home.0.first() == table.0.first();
    if homes.iter().any(is_near) {
        homes.retain(is_near);
    }
    let phrase = |home: &KeyPath| match home.0[..] {
        [] => "at the top of the file, before any table".to_owned(),
        _ => format!("in `[{home}]`"),
    };
    homes.into_iter().map(phrase).collect()
}

#[derive(Default)]
pub(super) struct Catalogue {
    table: KeyPath,
    entries: Vec<Entry>,
    /// The index in `entries` of each key, and of the first key of each table.
    ranks: HashMap<KeyPath, usize>,
    /// The tables that mean the same when they are empty as when they are left out.
    plain: HashSet<KeyPath>,
    /// The types of the tables that are being walked. One that holds its own kind is listed once.
    open: Vec<&'static str>,
}

impl Catalogue {
    pub(super) fn entry(&self, table: &KeyPath, name: &str) -> Option<&Entry> {
        let entry = self.entries.get(self.rank(table, name));
        entry.filter(|entry| entry.name == name && entry.table == *table)
    }

    /// Orders the keys and tables of `table`. Those that it doesn't know come last.
    pub(super) fn rank(&self, table: &KeyPath, name: &str) -> usize {
        self.ranks.get(&table.join(name)).copied().unwrap_or(usize::MAX)
    }

    /// The path under which the table `name` of `table` is listed.
    pub(super) fn inner(&self, table: &KeyPath, name: &str) -> KeyPath {
        table.join(if self.ranks.contains_key(&table.join("NAME")) { "NAME" } else { name })
    }

    pub(super) fn is_plain(&self, table: &KeyPath) -> bool {
        self.plain.contains(table)
    }

    fn note(&mut self, path: KeyPath) {
        self.ranks.entry(path).or_insert(self.entries.len());
    }

    fn add(&mut self, name: &'static str, kind: Kind) {
        self.note(self.table.join(name));
        self.entries.push(Entry { table: self.table.clone(), name, kind });
    }

    fn nested<T: Table>(&mut self, path: KeyPath) {
        if self.open.contains(&type_name::<T>()) {
            return;
        }
        self.open.push(type_name::<T>());
        self.note(path.clone());
        let outer = std::mem::replace(&mut self.table, path);
        T::blank().visit(self);
        self.table = outer;
        self.open.pop();
    }

    /// An inline table is a key as well.
    fn child<T: Table>(&mut self, name: &'static str, path: KeyPath) {
        self.note(self.table.join(name));
        if T::IS_INLINE {
            self.add(name, Kind::Optional(None));
        }
        self.nested::<T>(path);
    }
}

impl Visitor for Catalogue {
    fn key<F: Form>(&mut self, name: &'static str, value: &mut F::Value, form: F) {
        self.add(name, Kind::Optional(form.write(value)));
    }

    fn required<F: Form>(&mut self, name: &'static str, _: &mut F::Value, _: F) {
        self.add(name, Kind::Required);
    }

    fn secret(&mut self, name: &'static str, file_name: &'static str, _: &mut Option<Secret>) {
        self.add(name, Kind::Secret);
        self.add(file_name, Kind::Optional(None));
    }

    fn hidden<F: Form>(&mut self, name: &'static str, _: &mut Option<F::Value>, _: F) {
        self.add(name, Kind::Secret);
    }

    fn table<T: Table>(&mut self, name: &'static str, _: &mut T) {
        self.plain.insert(self.table.join(name));
        self.child::<T>(name, self.table.join(name));
    }

    fn optional_table<T: Table>(&mut self, name: &'static str, _: &mut Option<T>) {
        self.child::<T>(name, self.table.join(name));
    }

    fn named_tables<T: Table>(&mut self, kind: &'static str, _: &mut BTreeMap<String, T>) {
        self.plain.insert(self.table.join(kind));
        self.note(self.table.join(kind));
        self.nested::<T>(self.table.join(kind).join("NAME"));
    }

    fn list<T: Table>(&mut self, name: &'static str, _: &mut Vec<T>) {
        self.child::<T>(name, self.table.join(name).element(0));
    }
}
