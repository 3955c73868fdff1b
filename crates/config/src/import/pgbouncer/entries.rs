//! The lines of `[databases]`, `[users]` and `[peers]`, whose values are connection strings.

use std::collections::HashMap;

use super::definition::Values;
use super::parameters;
use super::syntax::{Ini, Line, Section, is_blank, trim, unquote};
use crate::import::draft::Place;
use crate::import::report::{Fault, Report};

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) values: Values,
    pub(super) place: Place,
    /// Its line has a problem, so what it lacks is no further one.
    pub(super) is_faulty: bool,
}

/// Of two with one name, the later takes the place of the earlier.
pub(super) fn read(ini: &Ini, section: Section, report: &mut Report) -> Vec<Entry> {
    let definitions = match section {
        Section::Users => parameters::OF_USER,
        Section::Peers => parameters::OF_PEER,
        _ => parameters::OF_DATABASE,
    };
    let (mut entries, mut places) = (Vec::new(), HashMap::new());
    for Line { pair, place, .. } in ini.lines.iter().filter(|line| line.section == section) {
        let Some((name, text)) = pair else { continue };
        let (values, place) = (Values::new(&[definitions]), place.clone());
        let mut entry = Entry { name: name.clone(), values, place, is_faulty: false };
        entry.read(text, report);
        match *places.entry(name).or_insert(entries.len()) {
            index if index < entries.len() => entries[index] = entry,
            _ => entries.push(entry),
        }
    }
    entries
}

impl Entry {
    fn read(&mut self, mut text: &str, report: &mut Report) {
        let mut follows_password = false;
        while !text.is_empty() {
            let (name, value, rest) = match parameter(text) {
                Ok(parts) => parts,
                Err(fault) => return self.fail(fault, report),
            };
            let is_known = self.values.definition("", name).is_ok();
            match self.values.take("parameter", name, &value, &self.place, report) {
                Ok(()) => {}
                Err(fault) if SSL.contains(&name) => {
                    self.fail(
                        fault.help("use the `server_tls_` settings of `[pgbouncer]`"),
                        report,
                    );
                }
                // It may be the rest of a password that has a blank in it.
                Err(_) if follows_password && !is_known => {
                    let fault = Fault::new("an unknown parameter follows `password`");
                    return self
                        .fail(fault.help("a value with blanks goes in single quotes"), report);
                }
                Err(fault) => self.fail(fault, report),
            }
            (text, follows_password) = (trim(rest), name == "password");
        }
    }

    fn fail(&mut self, fault: Fault, report: &mut Report) {
        self.is_faulty = true;
        report.error(&self.place, fault);
    }
}

/// libpq's, which PgBouncer does not take.
const SSL: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// Splits a name and its value off the front of `text`.
fn parameter(text: &str) -> Result<(&str, String, &str), Fault> {
    let is_of_name = |next: char| next.is_ascii_alphanumeric() || next == '_';
    let (name, rest) = text.split_at(text.find(|it| !is_of_name(it)).unwrap_or(text.len()));
    let Some(rest) = trim(rest).strip_prefix('=').map(trim).filter(|_| !name.is_empty()) else {
        return Err(Fault::new("expected `parameter=value`").help(match text {
            _ if text.starts_with([';', '#']) => "a comment needs a line of its own",
            _ if rest.starts_with("://") => "write `host=HOST port=PORT dbname=NAME`, not a URL",
            _ => "a value with blanks goes in single quotes",
        }));
    };
    let (value, rest) = match rest.strip_prefix('\'') {
        Some(quoted) => unquote(quoted, '\'')?,
        None => {
            let (value, rest) = rest.split_once(is_blank).unwrap_or((rest, ""));
            (value.to_owned(), rest)
        }
    };
    if value.is_empty() {
        return Err(Fault::new("a parameter has an empty value").help("leave it out"));
    }
    Ok((name, value, rest))
}
