//! Every setting that pgpool-II has, or has had since 3.0.
//!
//! The names of one that is honoured are its spellings, the newest first.

mod clients;
mod others;
mod servers;

use super::values::Form;
use crate::import::directive::{Directive, Kind};

type Setting = Directive<Reading>;

/// Each after what it is about.
pub(super) static TABLES: [(&str, &[Setting]); 10] = [
    ("connections", clients::CONNECTIONS),
    ("logins", clients::LOGINS),
    ("logs", clients::LOGS),
    ("servers", servers::NODES),
    ("load balancing", servers::BALANCING),
    ("checks and failover", servers::CHECKS),
    ("processes", others::PROCESSES),
    ("native replication", others::REPLICATION),
    ("watchdog", others::WATCHDOG),
    ("query cache", others::CACHE),
];

/// How the value of a setting is read.
pub(super) struct Reading {
    pub(super) form: Form,
    /// As a file would have it.
    pub(super) default: &'static str,
    pub(super) numbering: Numbering,
}

/// Whether a node's number follows its name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbering {
    Never,
    Optional,
    Always,
}

/// Also gives the spelling without any number, and that number.
pub(super) fn find(name: &str) -> Option<(&'static Setting, &'static str, Option<usize>)> {
    let stem = name.trim_end_matches(|it: char| it.is_ascii_digit());
    let node = (stem != name).then(|| name[stem.len()..].parse().unwrap_or(usize::MAX));
    let (setting, spelling) =
        all().find_map(|it| Some((it, *it.names.iter().find(|known| **known == stem)?)))?;
    let takes_number = match &setting.kind {
        Kind::Honoured(reading) => reading.numbering != Numbering::Never,
        Kind::NotNeeded => true,
        Kind::Unsupported => false,
    };
    (node.is_none() || takes_number).then_some((setting, spelling, node))
}

pub(super) fn honoured_names() -> impl Iterator<Item = &'static str> {
    all().filter(|it| matches!(it.kind, Kind::Honoured(_))).flat_map(|it| it.names).copied()
}

fn all() -> impl Iterator<Item = &'static Setting> {
    TABLES.iter().flat_map(|(_, table)| *table)
}

const fn plain(form: Form, default: &'static str) -> Reading {
    Reading { form, default, numbering: Numbering::Never }
}

const fn of_node(form: Form, default: &'static str) -> Reading {
    Reading { form, default, numbering: Numbering::Always }
}

const fn of_any_node(form: Form, default: &'static str) -> Reading {
    Reading { form, default, numbering: Numbering::Optional }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_listed_once_and_every_default_can_be_read() {
        for setting in all() {
            for name in setting.names {
                assert!(std::ptr::eq(find(name).unwrap().0, setting), "{name}");
            }
            if let Kind::Honoured(Reading { form, default, .. }) = setting.kind {
                assert!(form.parse(default).is_ok(), "{:?}", setting.names);
            }
        }
    }
}
