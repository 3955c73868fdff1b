//! Conditions on their way to a rule's `when`.

use std::ops::Not;

use crate::import::draft::{Item, Table, Value};

/// The constructors leave no `Always` or `Never` inside another.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum When {
    Always,
    Never,
    /// The keys of a `when` that has no conditions nested in it.
    Test(Table),
    /// A test that changes a tally, so it must keep its turn.
    Deed(Table),
    /// The request has the password of one of `users`, who are of `list`.
    Login {
        list: String,
        users: Vec<String>,
        is_whole_list: bool,
    },
    All(Vec<When>),
    Any(Vec<When>),
    Not(Box<When>),
}

impl When {
    pub(super) fn key(key: &str, value: impl Into<Value>) -> Self {
        Self::Test(Table::new().with(key, value))
    }

    /// Holds if `value`, a text with placeholders, is one of `texts`, or else if it is known.
    pub(super) fn is(value: &str, texts: Vec<String>) -> Self {
        let mut comparison = Table::new().with("value", value);
        if !texts.is_empty() {
            comparison.imply("with", one_or_list(texts));
        }
        Self::key("compare", comparison)
    }

    pub(super) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Self::Always => {}
                Self::Never => return Self::Never,
                Self::All(parts) => flat.extend(parts),
                part => flat.push(part),
            }
        }
        if flat.len() > 1 { Self::All(flat) } else { flat.pop().unwrap_or(Self::Always) }
    }

    pub(super) fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Self::Never => {}
                Self::Always => return Self::Always,
                Self::Any(parts) => flat.extend(parts),
                part => flat.push(part),
            }
        }
        if flat.len() > 1 { Self::Any(flat) } else { flat.pop().unwrap_or(Self::Never) }
    }

    pub(super) fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
            Self::Not(part) => part.leaves(),
            leaf => vec![leaf],
        }
    }

    /// It is empty for `Always`, and there is none for `Never`.
    pub(super) fn table(&self) -> Option<Table> {
        let tables = |parts: &[Self]| parts.iter().filter_map(Self::table).collect::<Vec<_>>();
        Some(match self {
            Self::Always => Table::new(),
            Self::Never => return None,
            Self::Test(table) | Self::Deed(table) => table.clone(),
            Self::Login { list, users, is_whole_list } => {
                let users = if *is_whole_list { Vec::new() } else { users.clone() };
                Self::is(&format!("{{variable:{}}}", login_variable(list)), users).table()?
            }
            Self::Not(part) => Table::new().with("not", part.table()?),
            Self::Any(parts) => Table::new().with("any", tables(parts)),
            Self::All(parts) if self.leaves().iter().any(|it| matches!(it, Self::Deed(_))) => {
                Table::new().with("all", tables(parts))
            }
            Self::All(parts) => {
                let (negated, mut parts): (Vec<_>, Vec<_>) =
                    parts.iter().cloned().partition(|it| matches!(it, Self::Not(_)));
                let none_of = Self::any(negated.into_iter().map(Self::not));
                parts.extend(Some(!none_of).filter(|it| *it != Self::Always));
                joined(tables(&parts))
            }
        })
    }
}

impl Not for When {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Always => Self::Never,
            Self::Never => Self::Always,
            Self::Not(part) => *part,
            part => Self::Not(Box::new(part)),
        }
    }
}

/// The variable that has the name of whoever has logged in as a user of `list`.
pub(super) fn login_variable(list: &str) -> String {
    format!("user-of-{}", list.replace(':', "."))
}

/// One table if they can all share it.
fn joined(tables: Vec<Table>) -> Table {
    let mut whole = Table::new();
    for table in &tables {
        let is_apart =
            table.entries.iter().all(|it| it.0 == "ignore_case" || whole.get(&it.0).is_none());
        if !is_apart || case(&whole).zip(case(table)).is_some_and(|(one, other)| one != other) {
            return Table::new().with("all", tables);
        }
        table.entries.iter().for_each(|(key, item)| _ = whole.put(key, item.clone()));
    }
    whole
}

/// Whether its keys ignore case, if any of them minds.
fn case(table: &Table) -> Option<bool> {
    let minds = |(key, _): &(String, Item)| {
        ["path", "query", "header", "response_header"].iter().any(|it| key.starts_with(it))
    };
    table.entries.iter().any(minds).then(|| table.get("ignore_case").is_some())
}

pub(super) fn one_or_list<T: Into<Value>>(mut values: Vec<T>) -> Value {
    if values.len() == 1 { values.remove(0).into() } else { values.into() }
}
