//! What is known of a name, and the values that a file gives its names.

use std::collections::BTreeMap;

use super::settings;
use super::syntax::{Ini, Line, Section};
use super::values::{Convert, Form, Given, seems_commented};
use crate::import::directive::{self, Directive, Kind, honoured, not_needed, unsupported};
use crate::import::draft::{Place, Table};
use crate::import::report::{Fault, Report};

/// Values that no name can have here, whether or not the name is honoured.
pub(super) const REFUSED: [Directive<()>; 4] = [
    unsupported(
        &["auth_type = pam", "auth_type = ldap"],
        "have PostgreSQL check these passwords: set `auth_type = hba`, and give the rules the \
         method `server`",
    ),
    unsupported(&["@NAME"], "name a directory, since there are no abstract sockets"),
    unsupported(&["tlsv1.1", "tlsv1.0"], "allow `tlsv1.2` or `tlsv1.3` too"),
    unsupported(
        &["server_reset_query_always = 1"],
        "turn it off if `server_reset_query` does more than `DISCARD ALL`: that query is run only \
         in session pooling, and no client ever sees another's state",
    ),
];

/// Those that keep their values when `[pgbouncer]` is begun again.
const WITHOUT_DEFAULT: [&str; 7] = [
    "auth_dbname",
    "auth_file",
    "auth_ident_file",
    "auth_ldap_options",
    "auth_user",
    "user",
    "verbose",
];

/// A setting, or a parameter of a connection string.
pub(super) struct Definition {
    pub(super) directive: Directive<Use>,
    pub(super) form: Form,
    pub(super) default: &'static str,
    /// PgBouncer reads it only as it starts.
    pub(super) is_fixed: bool,
}

pub(super) enum Use {
    /// It becomes this one key.
    Key(Home, &'static str, Convert),
    /// Its effect depends on others, or it becomes several keys.
    Composed,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    Listener,
    Backend,
    /// A listener and every backend.
    Sockets,
    /// The table of the database or the user whose line has it.
    Entry,
}

/// The names of one section or of one connection string.
pub(super) struct Values {
    definitions: Vec<&'static Definition>,
    /// By the first of each one's names.
    given: BTreeMap<&'static str, Given>,
}

type Names = &'static [&'static str];

pub(super) const fn key(
    names: Names,
    form: Form,
    default: &'static str,
    becomes: (Home, &'static str, Convert),
    remark: &'static str,
) -> Definition {
    let directive = honoured(names, remark, Use::Key(becomes.0, becomes.1, becomes.2));
    Definition { directive, form, default, is_fixed: false }
}

pub(super) const fn composed(
    names: Names,
    form: Form,
    default: &'static str,
    becomes: &'static str,
) -> Definition {
    Definition {
        directive: honoured(names, becomes, Use::Composed),
        form,
        default,
        is_fixed: false,
    }
}

pub(super) const fn needless(
    names: Names,
    form: Form,
    default: &'static str,
    why: &'static str,
) -> Definition {
    Definition { directive: not_needed(names, why), form, default, is_fixed: false }
}

/// `name` is one of [`REFUSED`].
pub(super) fn refuse(name: &str, given: &Given, report: &mut Report) {
    if let (Some(directive), Some(place)) = (directive::find(&REFUSED, name), &given.place) {
        directive.handler(name, place, report);
    }
}

impl Definition {
    pub(super) const fn fixed(self) -> Self {
        Self { is_fixed: true, ..self }
    }

    pub(super) fn name(&self) -> &'static str {
        self.directive.names[0]
    }
}

impl Values {
    /// Each has its default, whether or not it is empty.
    pub(super) fn of_settings(ini: &Ini, report: &mut Report) -> Self {
        let mut values = Self::new(settings::ALL);
        values.given.extend(values.defaults().collect::<Vec<_>>());
        for Line { pair, place, .. } in
            ini.lines.iter().filter(|it| it.section == Section::Pgbouncer)
        {
            match pair {
                None => values.begin_again(place, report),
                Some((name, text)) => {
                    let outcome = values.take("setting", name, text, place, report);
                    report.check(place, outcome);
                }
            }
        }
        values
    }

    pub(super) fn new(tables: &[&'static [Definition]]) -> Self {
        Self { definitions: tables.iter().copied().flatten().collect(), given: BTreeMap::new() }
    }

    fn defaults(&self) -> impl Iterator<Item = (&'static str, Given)> {
        self.definitions.iter().map(|it| {
            let text = it.form.read(it.name(), it.default).unwrap_or_default();
            (it.name(), Given { text, place: None })
        })
    }

    /// PgBouncer fills in the defaults at each `[pgbouncer]`, and not only at the first.
    fn begin_again(&mut self, place: &Place, report: &mut Report) {
        let defaults = self.defaults().filter(|(name, _)| !WITHOUT_DEFAULT.contains(name));
        let changed: Vec<_> = defaults.filter(|(name, it)| self.text(name) != it.text).collect();
        if !changed.is_empty() {
            let names: Vec<_> = changed.iter().map(|(name, _)| format!("`{name}`")).collect();
            let message = "as in PgBouncer, a second `[pgbouncer]` goes back to the defaults";
            report.notice(place, format!("{message}, and so undoes {}", names.join(", ")));
        }
        self.given.extend(changed);
    }

    /// `noun` is what PgBouncer calls such names.
    pub(super) fn take(
        &mut self,
        noun: &str,
        name: &str,
        text: &str,
        place: &Place,
        report: &mut Report,
    ) -> Result<(), Fault> {
        let definition = self.definition(noun, name)?;
        let read = definition.form.read(name, text)?;
        let is_used = definition.directive.handler(name, place, report).is_some();
        match definition.form {
            Form::Decimal
                if !text.ends_with(|it: char| it.is_ascii_digit()) || text.contains([',', '.']) =>
            {
                report.notice(place, format!("as in PgBouncer, `{name}` is read as {read}"));
            }
            Form::Text
                if is_used
                    && seems_commented(text)
                    && noun == "setting"
                    && !name.ends_with("query") =>
            {
                report.notice(
                    place,
                    format!("as in PgBouncer, what looks like a comment is a part of `{name}`"),
                );
            }
            _ => {}
        }
        self.given.insert(definition.name(), Given { text: read, place: Some(place.clone()) });
        Ok(())
    }

    pub(super) fn definition(&self, noun: &str, name: &str) -> Result<&'static Definition, Fault> {
        let found = self.definitions.iter().find(|it| it.directive.names.contains(&name));
        let known = self.definitions.iter().flat_map(|it| it.directive.names).copied();
        found.copied().ok_or_else(|| directive::unknown(noun, name, known))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&'static Definition, &Given)> {
        self.definitions.iter().filter_map(|&it| Some((it, self.given.get(it.name())?)))
    }

    /// `None` if it is missing or empty.
    pub(super) fn get(&self, name: &str) -> Option<&Given> {
        debug_assert!(self.definitions.iter().any(|it| it.name() == name), "{name}");
        self.given.get(name).filter(|given| !given.text.is_empty())
    }

    pub(super) fn text(&self, name: &str) -> &str {
        self.get(name).map_or("", |given| &given.text)
    }

    /// Of the line that gives it, be it empty.
    pub(super) fn place(&self, name: &str) -> Option<&Place> {
        self.given.get(name)?.place.as_ref()
    }

    /// `None` if it is 0.
    pub(super) fn on(&self, name: &str) -> Option<&Given> {
        self.get(name).filter(|given| given.is_on())
    }

    /// Gives `table` the keys whose home it is.
    pub(super) fn fill(&self, table: &mut Table, homes: &[Home]) {
        for (definition, given) in self.all() {
            if let Kind::Honoured(Use::Key(home, key, convert)) = definition.directive.kind
                && homes.contains(&home)
            {
                put(table, key, Some(given), convert);
            }
        }
    }
}

pub(super) fn put(table: &mut Table, key: &str, given: Option<&Given>, convert: Convert) {
    if let Some((given, value)) = given.and_then(|given| Some((given, convert(given)?))) {
        table.put(key, given.item(value));
    }
}
