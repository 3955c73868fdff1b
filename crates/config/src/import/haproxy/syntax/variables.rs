//! The environment, as the file sees and changes it.

use std::cell::Cell;
use std::collections::HashMap;

use crate::import::report::Fault;
use crate::import::{Environment, draft};
use crate::log::Layout;

/// For all references together. `setenv A "$A$A"` doubles a value with each line.
const MAX_EXPANSION: usize = 16 << 20;

pub(in crate::import::haproxy) struct Variables<'a> {
    /// `None` while converting.
    environment: Option<Environment<'a>>,
    /// What the file has set or unset.
    own: HashMap<String, Option<String>>,
    /// After `resetenv`, all that is left of the environment.
    kept: Option<Vec<String>>,
    expanded: Cell<usize>,
}

impl<'a> Variables<'a> {
    pub(in crate::import::haproxy) fn new(environment: Option<Environment<'a>>) -> Self {
        let formats = [("HTTP", "http"), ("HTTPS", "https"), ("HTTP_CLF", "clf"), ("TCP", "tcp")];
        let own = formats
            .map(|(name, it)| (format!("HAPROXY_{name}_LOG_FMT"), Some(Layout::spelt_out(it))));
        Self { environment, own: own.into(), kept: None, expanded: Cell::new(0) }
    }

    /// For an address, in which HAProxy expands variables even without quotes.
    pub(in crate::import::haproxy) fn expand(&self, mut word: &str) -> Result<String, Fault> {
        let mut expanded = String::new();
        while let Some((before, after)) = word.split_once('$') {
            word = after;
            expanded += before;
            expanded += &self.take_reference(&mut word)?.0;
        }
        Ok(expanded + word)
    }

    /// `rest` follows a `$`. Gives the value, and whether that is to be cut into words.
    pub(super) fn take_reference(&self, rest: &mut &str) -> Result<(String, bool), Fault> {
        let malformed = || {
            Fault::new("a `$` is not followed by a variable's name")
                .help("write `${NAME}`, or `\\$` for the sign itself")
        };
        let braced = rest.strip_prefix('{');
        let text = braced.unwrap_or(rest);
        if !text.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_' || it == '.') {
            return Err(malformed());
        }
        let length = text[1..].find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let (name, after) = text.split_at(length.map_or(text.len(), |length| length + 1));
        let (inside, after) = match braced {
            Some(_) => after.split_once('}').ok_or_else(malformed)?,
            None => ("", after),
        };
        let (inside, is_list) = inside.strip_prefix("[*]").map_or((inside, false), |it| (it, true));
        let default = match inside {
            "" => None,
            _ => Some(inside.strip_prefix('-').ok_or_else(malformed)?),
        };
        *rest = after;
        let value = self.get(name, default).unwrap_or_default();
        self.expanded.update(|size| size + value.len());
        if self.expanded.get() > MAX_EXPANSION {
            let most = MAX_EXPANSION >> 20;
            return Err(Fault::new(format!("the variables expand to more than {most} MiB in all")));
        }
        Ok((value, is_list))
    }

    pub(in crate::import::haproxy) fn get(
        &self,
        name: &str,
        default: Option<&str>,
    ) -> Option<String> {
        let is_kept = self.kept.as_ref().is_none_or(|kept| kept.iter().any(|it| it == name));
        let value = match (self.own.get(name), self.environment) {
            (Some(value), _) => value.clone(),
            _ if !is_kept => None,
            (None, Some(environment)) => environment(name).ok(),
            (None, None) => Some(match default {
                Some(default) => draft::variable(&format!("{name}-{default}")),
                None => draft::variable(name),
            }),
        };
        value.or_else(|| default.map(str::to_owned))
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.own.insert(name.to_owned(), Some(value.to_owned()));
    }

    /// Carries out a line of `global`, if it is one that changes the environment.
    pub(super) fn obey(&mut self, words: &[String]) {
        match (words[0].as_str(), &words[1..]) {
            ("setenv", [name, value]) => self.set(name, value),
            ("presetenv", [name, value]) => {
                let default = Some(value.as_str()).filter(|it| !draft::has_variable(it));
                self.set(name, &self.get(name, default).unwrap_or_else(|| value.clone()));
            }
            ("unsetenv", names) => self.own.extend(names.iter().map(|name| (name.clone(), None))),
            ("resetenv", names) => {
                self.own.retain(|name, _| name.starts_with('.') || names.contains(name));
                self.kept.get_or_insert_with(|| names.to_vec()).retain(|it| names.contains(it));
            }
            _ => {}
        }
    }
}
