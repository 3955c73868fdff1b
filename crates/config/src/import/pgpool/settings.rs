//! The value that each setting ends up with.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::FOREVER;
use super::directives::{self, Numbering, Reading};
use super::syntax::Line;
use super::values::{self, Parsed};
use crate::import::directive::{Directive, Kind};
use crate::import::draft::{Item, Place, Table, Value};
use crate::import::report::{Fault, Report};
use crate::suggest;

/// pgpool-II's `MAX_NUM_BACKENDS`.
const NODE_LIMIT: usize = 128;

/// Those that are honoured, by the spelling that the file has and by their node.
pub(super) struct Settings(BTreeMap<(&'static str, Option<usize>), (Parsed, Place)>);

/// The settings as they are for one node, or for none.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    settings: &'a Settings,
    node: Option<usize>,
}

#[derive(Clone)]
pub(super) struct Given<T> {
    pub(super) value: T,
    /// `None` if it is pgpool-II's default, whether or not a line repeats that.
    pub(super) place: Option<Place>,
}

impl Settings {
    /// Reports what is wrong with the lines, and which are not needed.
    pub(super) fn of(lines: Vec<Line>, report: &mut Report) -> Self {
        let (mut this, mut switches) = (Self(BTreeMap::new()), BTreeMap::new());
        for Line { name, value, place } in lines {
            let Some((directive, spelling, node)) = directives::find(&name) else {
                report_unknown(&name, value.is_some(), &place, report);
                continue;
            };
            match (&directive.kind, value) {
                (Kind::NotNeeded, _) => drop(directive.handler(&name, &place, report)),
                (_, None) => report.error(&place, Fault::new(format!("`{name}` has no value"))),
                (Kind::Unsupported, Some(value)) => {
                    switches.insert(spelling, (directive, value, place));
                }
                (Kind::Honoured(reading), Some(value)) => {
                    let parsed = parse(reading, node, &value);
                    let parsed = parsed.map_err(|fault| Fault::new(format!("`{name}` {fault}")));
                    if let Some(parsed) = report.check(&place, parsed) {
                        this.0.insert((spelling, node), (parsed, place));
                    }
                }
            }
        }
        let has_tls = this.flag("ssl").value;
        for (name, (directive, value, place)) in switches {
            if !values::is_off(&value) && (has_tls || !name.starts_with("ssl_")) {
                directive.handler(name, &place, report);
            }
        }
        this
    }

    pub(super) fn of_node(&self, node: usize) -> Scope<'_> {
        Scope { settings: self, node: Some(node) }
    }

    /// The numbers that `name` is set for.
    pub(super) fn nodes_with(&self, name: &str) -> BTreeSet<usize> {
        self.0.keys().filter(|(known, _)| *known == name).filter_map(|(_, node)| *node).collect()
    }

    pub(super) fn general(&self) -> Scope<'_> {
        Scope { settings: self, node: None }
    }

    pub(super) fn place(&self, name: &str) -> Option<&Place> {
        self.general().place(name)
    }

    pub(super) fn text(&self, name: &str) -> Given<String> {
        self.general().text(name)
    }

    pub(super) fn flag(&self, name: &str) -> Given<bool> {
        self.general().given(name).map(|it| it == Some(Parsed::Flag(true)))
    }

    pub(super) fn count(&self, name: &str) -> Given<u32> {
        self.general().count(name)
    }

    pub(super) fn time(&self, name: &str) -> Given<Option<Duration>> {
        self.general().time(name)
    }
}

impl<'a> Scope<'a> {
    /// Of the line that sets it, even to its default.
    pub(super) fn place(self, name: &str) -> Option<&'a Place> {
        self.line(directives::find(name)?.0).map(|(_, place)| place)
    }

    pub(super) fn text(self, name: &str) -> Given<String> {
        self.given(name)
            .map(|it| if let Some(Parsed::Text(text)) = it { text } else { String::new() })
    }

    pub(super) fn count(self, name: &str) -> Given<u32> {
        self.number(name).map(|number| number as u32)
    }

    /// Zero is `None`.
    pub(super) fn time(self, name: &str) -> Given<Option<Duration>> {
        let time = self.number(name).map(|time| Duration::from_millis(time as u64).min(FOREVER));
        time.map(|time| Some(time).filter(|time| !time.is_zero()))
    }

    pub(super) fn number(self, name: &str) -> Given<f64> {
        self.given(name).map(|it| if let Some(Parsed::Number(number)) = it { number } else { 0. })
    }

    fn given(self, name: &str) -> Given<Option<Parsed>> {
        let Some((directive @ Directive { kind: Kind::Honoured(reading), .. }, ..)) =
            directives::find(name)
        else {
            unreachable!("`{name}` is not among the settings that are honoured");
        };
        let default = reading.form.parse(reading.default).ok();
        match self.line(directive).filter(|(value, _)| Some(value) != default.as_ref()) {
            Some((value, place)) => {
                Given { value: Some(value.clone()), place: Some(place.clone()) }
            }
            None => Given { value: default, place: None },
        }
    }

    /// A node's own line outranks the general one, and a newer spelling an older.
    fn line(self, directive: &Directive<Reading>) -> Option<&'a (Parsed, Place)> {
        let find = |node| directive.names.iter().find_map(|&it| self.settings.0.get(&(it, node)));
        find(self.node).or_else(|| find(None))
    }
}

impl<T> Given<T> {
    pub(super) fn map<U>(self, change: impl FnOnce(T) -> U) -> Given<U> {
        Given { value: change(self.value), place: self.place }
    }

    pub(super) fn put(self, table: &mut Table, key: &str)
    where
        T: Into<Value>,
    {
        table.put(key, Item { value: self.value.into(), place: self.place });
    }

    /// A default is never at fault.
    pub(super) fn error(&self, report: &mut Report, fault: Fault) {
        self.place.iter().for_each(|place| report.error(place, fault.clone()));
    }

    pub(super) fn notice(&self, report: &mut Report, message: &str) {
        self.place.iter().for_each(|place| report.notice(place, message));
    }
}

fn parse(reading: &Reading, node: Option<usize>, value: &str) -> Result<Parsed, String> {
    match node {
        None if reading.numbering == Numbering::Always => {
            Err("needs the number of its node at its end".to_owned())
        }
        Some(NODE_LIMIT..) => Err(format!("is for a node beyond the last, {}", NODE_LIMIT - 1)),
        _ => reading.form.parse(value),
    }
}

/// pgpool-II ignores such a line, so doing the same changes nothing for whoever has been using it.
fn report_unknown(name: &str, has_value: bool, place: &Place, report: &mut Report) {
    let lower = name.to_lowercase();
    let is_effective = |(it, ..): (&Directive<Reading>, _, _)| !matches!(it.kind, Kind::NotNeeded);
    if !has_value {
        // It may be a piece of a password.
        report.notice(place, "this line is not needed: it sets nothing");
    } else if directives::find(&lower).is_some_and(is_effective) || lower == super::syntax::INCLUDE
    {
        let advice = format!("for it to take effect, write `{lower}`");
        report.notice(place, format!("`{name}` is not needed: pgpool-II ignores it too; {advice}"));
    } else {
        let stem = lower.trim_end_matches(|it: char| it.is_ascii_digit());
        let meant = suggest::nearest(stem, &directives::honoured_names().collect::<Vec<_>>())
            .filter(|meant| meant.len().abs_diff(stem.len()) <= 2);
        let guess = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
        report.notice(place, format!("`{name}` is not needed: pgpool-II ignores it too{guess}"));
    }
}
