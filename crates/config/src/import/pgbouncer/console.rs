//! What the console's `SHOW CONFIG` and `SET` need of a file.

use std::path::Path;

use super::definition::{Definition, Values};
use super::settings;
use super::syntax::{Ini, Line, Section, trim};
use crate::import::draft::Place;
use crate::import::report::{Fault, Report};

/// Stands for the file of a value that the console has set.
const ORIGIN: &str = "SET";

/// One of a `pgbouncer.ini`'s, with the value in force.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
    pub default: &'static str,
    pub is_changeable: bool,
}

impl Ini {
    pub(in crate::import) fn listener(&self) -> &str {
        &self.name
    }

    /// In the order of their names.
    pub(in crate::import) fn settings(&self) -> Vec<Setting> {
        let values = Values::of_settings(self, &mut Report::default());
        let each =
            values.all().map(|(definition @ &Definition { default, is_fixed, .. }, given)| {
                let value = match definition.name() {
                    "conffile" => self.file.display().to_string(),
                    // It may hold the password of a directory's user.
                    "auth_ldap_options" if !given.text.is_empty() => "********".to_owned(),
                    _ => given.text.clone(),
                };
                Setting { name: definition.name(), value, default, is_changeable: !is_fixed }
            });
        let mut settings: Vec<_> = each.collect();
        settings.sort_by_key(|setting| setting.name);
        settings
    }

    /// As if its last line gave `name` that value.
    pub(in crate::import) fn with_setting(&self, name: &str, value: &str) -> Result<Self, Fault> {
        let definition = Values::new(settings::ALL).definition("setting", name)?;
        if definition.is_fixed {
            return Err(Fault::new(format!("`{name}` cannot be changed by SET")));
        }
        let (mut ini, place) = (self.clone(), Self::origin());
        ini.lines
            .retain(|it| it.place != place || it.pair.as_ref().is_none_or(|(key, _)| key != name));
        let pair = Some((name.to_owned(), trim(value).to_owned()));
        ini.lines.push(Line { section: Section::Pgbouncer, pair, place });
        Ok(ini)
    }

    pub(in crate::import) fn origin() -> Place {
        Place { file: Path::new(ORIGIN).into(), line: 1 }
    }
}
