//! What lines have set, kept under HAProxy's own names until the draft is made of it.

use std::time::Duration;

use super::values;
use crate::import::directive::{self, Directive, Row};
use crate::import::draft::{Item, Place, Table, Value};
use crate::import::report::{Fault, Report};

/// Options that may be given several times, and whose values add up.
const REPEATABLE: [&str; 2] = ["crt", "crt-list"];

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Settings(pub(super) Table);

pub(super) type Parse = fn(&str) -> Result<Value, Fault>;

/// The words that may follow the address on a line.
pub(super) struct Options {
    pub(super) line: &'static str,
    /// `no-x` turns `x` off.
    pub(super) flags: &'static [&'static [Directive<()>]],
    pub(super) valued: &'static [&'static [Directive<Parse>]],
}

pub(super) const TEXT: Parse = |word| Ok(word.into());
pub(super) const LITERAL: Parse = |word| values::literal(word).map(Into::into);
pub(super) const COUNT: Parse = |word| values::or_variable(word, values::count);
pub(super) const PORT: Parse = |word| values::or_variable(word, values::port);
pub(super) const TIME: Parse = |word| values::or_variable(word, values::time);

pub(super) fn one_of(word: &str, choices: &[&str]) -> Result<Value, Fault> {
    let fault =
        || Fault::new(format!("expected {}, not `{word}`", crate::suggest::either(choices)));
    choices.contains(&values::literal(word)?).then(|| word.into()).ok_or_else(fault)
}

impl Settings {
    pub(super) fn get(&self, name: &str) -> Option<&Item> {
        self.0.get(name)
    }

    /// For a number or a time of which zero means that there is no limit.
    pub(super) fn limit(&self, name: &str) -> Option<&Item> {
        let is_zero =
            |it: &&Item| matches!(it.value, Value::Integer(0) | Value::Duration(Duration::ZERO));
        self.get(name).filter(|it| !is_zero(it))
    }

    pub(super) fn is_zero(&self, name: &str) -> bool {
        self.get(name).is_some() && self.limit(name).is_none()
    }

    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        self.get(name).map(|it| it.value != Value::Flag(false))
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.get(name).and_then(text_of)
    }

    pub(super) fn each(&self, name: &str) -> &[Item] {
        match self.get(name) {
            Some(Item { value: Value::List(items), .. }) => items,
            _ => &[],
        }
    }

    /// The line of `name`, or else `fallback`.
    pub(super) fn place<'s>(&'s self, name: &str, fallback: &'s Place) -> &'s Place {
        self.get(name).and_then(|it| it.place.as_ref()).unwrap_or(fallback)
    }

    /// Gives `table` the `key`, if `name` is set.
    pub(super) fn copy(&self, name: &str, table: &mut Table, key: &str) {
        put(table, key, self.get(name));
    }

    /// Reports what it can't read, and goes on where it can tell how.
    pub(super) fn read(
        &mut self,
        options: &Options,
        words: &[String],
        place: &Place,
        report: &mut Report,
    ) {
        let mut words = words.iter().filter(|word| !word.is_empty());
        while let Some(name) = words.next() {
            if let Some(flag) = options.flags.iter().find_map(|it| directive::find(it, name)) {
                if flag.handler(name, place, report).is_some() {
                    match (name.strip_prefix("no-"), name.as_str()) {
                        (_, "enabled") => self.0.set("disabled", false, place),
                        (off, _) => self.0.set(off.unwrap_or(name), off.is_none(), place),
                    };
                }
                continue;
            }
            let Some(option) = options.valued.iter().find_map(|it| directive::find(it, name))
            else {
                return report.error(place, options.unknown(name));
            };
            let Some(word) = words.next() else {
                return report.error(place, Fault::new(format!("`{name}` needs a value")));
            };
            let parse = option.handler(name, place, report);
            match parse.and_then(|parse| report.check(place, parse(word))) {
                Some(value) if REPEATABLE.contains(&name.as_str()) => {
                    self.0.push(name, value, place)
                }
                Some(value) => self.0.set(name, value, place),
                None => continue,
            };
        }
    }
}

impl Options {
    fn unknown(&self, name: &str) -> Fault {
        let flags = self.flags.iter().flat_map(|it| directive::names(it));
        let known = flags.chain(self.valued.iter().flat_map(|it| directive::names(it)));
        directive::unknown(&format!("{} option", self.line), name, known)
    }

    pub(super) fn manual(&self) -> Vec<Row> {
        let flags = self.flags.iter().flat_map(|it| directive::rows(self.line, it));
        flags.chain(self.valued.iter().flat_map(|it| directive::rows(self.line, it))).collect()
    }
}

pub(super) fn text_of(item: &Item) -> Option<&str> {
    match &item.value {
        Value::Text(text) => Some(text),
        _ => None,
    }
}

pub(super) fn put(table: &mut Table, key: &str, item: Option<&Item>) {
    if let Some(item) = item {
        table.put(key, item.clone());
    }
}

/// Another value from the same line.
pub(super) fn recast(item: &Item, value: impl Into<Value>) -> Item {
    Item { value: value.into(), place: item.place.clone() }
}

/// The value that all of `items` have, if they agree and there is one.
pub(super) fn common<'i>(mut items: impl Iterator<Item = Option<&'i Item>>) -> Option<&'i Item> {
    let first = items.next()?;
    first.filter(|_| items.all(|item| item == first))
}
