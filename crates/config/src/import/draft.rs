//! A TOML file in the making, whose keys remember the foreign lines that they came from.
//!
//! It says nothing of layout. Whether a table is printed under a header or in braces, and in which
//! order its keys come, follows from the catalogue of keys.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// Stands on both sides of a variable's name. No text file holds it.
const MARK: char = '\0';

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    pub(crate) file: Arc<Path>,
    /// Counted from 1.
    pub(crate) line: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// Taken literally, but for each [`variable`] in it.
    Text(String),
    Integer(i64),
    Flag(bool),
    Duration(Duration),
    /// Of bytes.
    Size(usize),
    List(Vec<Item>),
    Table(Table),
}

/// A value with its origin.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub(crate) value: Value,
    /// `None` if no one line gave it. Its problems are then reported at what contains it.
    pub(crate) place: Option<Place>,
}

/// Where a value came from makes no difference to it.
impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Table {
    pub(crate) entries: Vec<(String, Item)>,
    /// Printed above its header.
    pub(crate) comment: Option<String>,
}

impl Table {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// Sets a key that a line asks for. It is printed even if it has Stillwell's default.
    pub(crate) fn set(&mut self, key: &str, value: impl Into<Value>, place: &Place) -> &mut Self {
        self.put(key, Item { value: value.into(), place: Some(place.clone()) })
    }

    /// Sets a key that no one line asks for, such as one with the original's default, unless it is
    /// set. It is not printed if it has Stillwell's default.
    pub(crate) fn imply(&mut self, key: &str, value: impl Into<Value>) -> &mut Self {
        self.entry(key, None, || value.into());
        self
    }

    /// For building a table in one expression. As [`Table::imply`].
    pub(crate) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.imply(key, value);
        self
    }

    pub(crate) fn put(&mut self, key: &str, item: Item) -> &mut Self {
        let Item { value, place } = item;
        let entry = self.entry(key, None, || Value::Flag(false));
        *entry = Item { value, place };
        self
    }

    /// Like [`Self::put`] for a key that is known to be new, without a search among the others.
    pub(crate) fn add(&mut self, key: &str, value: impl Into<Value>, place: Option<&Place>) {
        self.entries.push((key.to_owned(), Item { value: value.into(), place: place.cloned() }));
    }

    /// Adds to the list under `key`, which is begun if there is none.
    pub(crate) fn push(&mut self, key: &str, value: impl Into<Value>, place: &Place) -> &mut Self {
        let item = Item { value: value.into(), place: Some(place.clone()) };
        match &mut self.entry(key, Some(place), || Value::List(Vec::new())).value {
            Value::List(items) => items.push(item),
            other => *other = Value::List(vec![Item { value: other.clone(), place: None }, item]),
        }
        self
    }

    /// The table at the end of `path`. Those that are missing are made, the last at `place`.
    pub(crate) fn table(&mut self, path: &[&str], place: Option<&Place>) -> &mut Self {
        let Some((name, rest)) = path.split_first() else { return self };
        let item = self.entry(name, place.filter(|_| rest.is_empty()), || Self::new().into());
        if !matches!(item.value, Value::Table(_)) {
            item.value = Self::new().into();
        }
        match &mut item.value {
            Value::Table(table) => table.table(rest, place),
            _ => unreachable!("it has just been made a table"),
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Item> {
        self.entries.iter().find(|(name, _)| name == key).map(|(_, item)| item)
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Item> {
        let index = self.entries.iter().position(|(name, _)| name == key)?;
        Some(self.entries.remove(index).1)
    }

    fn entry(
        &mut self,
        key: &str,
        place: Option<&Place>,
        make: impl FnOnce() -> Value,
    ) -> &mut Item {
        let index = self.entries.iter().position(|(name, _)| name == key).unwrap_or_else(|| {
            self.entries.push((key.to_owned(), Item { value: make(), place: place.cloned() }));
            self.entries.len() - 1
        });
        &mut self.entries[index].1
    }
}

/// Text that stands for the value of an environment variable, and is printed as `${NAME}`.
pub(crate) fn variable(name: &str) -> String {
    format!("{MARK}{name}{MARK}")
}

pub(crate) fn has_variable(text: &str) -> bool {
    text.contains(MARK)
}

/// With `${NAME}` for each [`variable`], and what `literal` makes of the text between them.
pub(crate) fn with_variables_shown(text: &str, literal: impl Fn(&str) -> String) -> String {
    let show = |(index, part)| if index % 2 == 0 { literal(part) } else { format!("${{{part}}}") };
    text.split(MARK).enumerate().map(show).collect()
}

macro_rules! conversions {
    ($($from:ty => $make:expr),* $(,)?) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                $make(value)
            }
        }
    )*};
}

conversions! {
    String => Value::Text,
    &str => |text: &str| Value::Text(text.to_owned()),
    &String => |text: &String| Value::Text(text.clone()),
    u32 => |number: u32| Value::Integer(number.into()),
    bool => Value::Flag,
    Duration => Value::Duration,
    Table => Value::Table,
}

/// `None` is `"off"`.
impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| "off".into(), Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(values: Vec<T>) -> Self {
        Self::List(values.into_iter().map(|it| Item { value: it.into(), place: None }).collect())
    }
}
