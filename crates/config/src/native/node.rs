//! A value being read, and the record of what has been read so far.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{self, Path, PathBuf};

use toml::Spanned;
use toml::de::DeValue;

use super::expand::{ExpandError, expand};
use super::{Reach, Surroundings};
use crate::text::Text;
use crate::{Diagnostic, Diagnostics, KeyPath, Violation};

/// A fault at a place in the text. It does not repeat a value, which a variable may have supplied.
pub(super) struct Problem {
    pub(super) span: Option<Range<usize>>,
    pub(super) message: String,
    pub(super) help: Option<String>,
    /// On another machine, or with another environment, it might be none.
    pub(super) is_circumstantial: bool,
    /// It is that a key is missing.
    pub(super) is_about_absence: bool,
}

impl Problem {
    pub(super) fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        let (span, message) = (Some(span), message.into());
        Self { span, message, help: None, is_circumstantial: false, is_about_absence: false }
    }

    pub(super) fn circumstantial(self) -> Self {
        Self { is_circumstantial: true, ..self }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// Why a value could not be read.
pub(super) enum Failure {
    Problem(Problem),
    /// The problems, perhaps several, are already in the [`Context`].
    Reported,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

#[derive(Clone)]
pub(super) struct Node<'a> {
    pub(super) path: KeyPath,
    pub(super) value: &'a DeValue<'a>,
    /// What a problem with this value points at.
    pub(super) span: Range<usize>,
}

impl<'a> Node<'a> {
    pub(super) fn new(path: KeyPath, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { path, value: value.get_ref(), span: value.span() }
    }

    /// The elements of a list, each with its place noted. Any other value is a list of one.
    pub(super) fn elements(&self, context: &mut Context<'_>) -> Vec<Self> {
        let elements = match self.value {
            DeValue::Array(elements) => (elements.iter().enumerate())
                .map(|(index, element)| Self::new(self.path.element(index), element))
                .collect(),
            _ => vec![Self { path: self.path.element(0), ..self.clone() }],
        };
        context.places.extend(elements.iter().map(|node| (node.path.clone(), node.span.clone())));
        elements
    }

    /// `fault` continues a sentence that begins with the key's name.
    pub(super) fn problem(&self, fault: impl AsRef<str>) -> Problem {
        Problem::new(self.span.clone(), format!("`{}` {}", self.path.name(), fault.as_ref()))
    }

    pub(super) fn wrong_type(&self, expected: &str) -> Problem {
        let found = match self.value {
            DeValue::String(_) => "a string",
            DeValue::Integer(_) => "a number",
            DeValue::Float(_) => "a fraction",
            DeValue::Boolean(_) => "true or false",
            DeValue::Datetime(_) => "a date",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.problem(format!("must be {expected}, not {found}"))
    }

    /// The string, with its variables expanded. `expected` describes it, should it be something else.
    pub(super) fn string(&self, expected: &str, context: &Context<'_>) -> Result<String, Problem> {
        let DeValue::String(text) = self.value else { return Err(self.wrong_type(expected)) };
        if context.text.is_garbled(text) {
            return Err(self.problem("is not valid UTF-8").help("save the file as UTF-8"));
        }
        expand(text, context.surroundings.variable).map_err(|error| {
            let problem = self.problem(error.to_string()).help("for a literal `${`, write `$${`");
            Problem { is_circumstantial: error != ExpandError::Malformed, ..problem }
        })
    }

    /// The path of a file that is about to be read.
    pub(super) fn path(&self, context: &Context<'_>) -> Result<PathBuf, Problem> {
        let name = self.string("a path in quotes", context)?;
        if name.is_empty() {
            return Err(self.problem("is empty"));
        }
        self.reachable(Path::new(&name), context)
    }

    /// As [`Self::path`], for one that is a part of its value.
    pub(super) fn reachable(&self, path: &Path, context: &Context<'_>) -> Result<PathBuf, Problem> {
        let path = context.resolve(path);
        match context.reach {
            Reach::Files => Ok(path),
            Reach::TextOnly => Err(self.problem("names a file").circumstantial()),
        }
    }

    /// The path of a file, and its text.
    pub(super) fn file(&self, context: &Context<'_>) -> Result<(PathBuf, Text), Problem> {
        let path = self.path(context)?;
        match Text::read(&path) {
            Ok(text) => Ok((path, text)),
            Err(error) => {
                Err(self.problem(format!("names {path:?}, which cannot be read: {error}")))
            }
        }
    }
}

pub(super) struct Context<'a> {
    pub(super) text: &'a Text,
    surroundings: Surroundings<'a>,
    pub(super) reach: Reach,
    pub(super) has_relative_paths: Cell<bool>,
    pub(super) problems: Vec<Problem>,
    pub(super) in_other_files: Vec<Diagnostic>,
    /// Where each key that was read has its value.
    pub(super) places: HashMap<KeyPath, Range<usize>>,
    /// Keys and tables whose problem has been reported. The model holds placeholders for them.
    pub(super) failed: HashSet<KeyPath>,
}

impl<'a> Context<'a> {
    pub(super) fn new(text: &'a Text, surroundings: Surroundings<'a>, reach: Reach) -> Self {
        Self {
            text,
            surroundings,
            reach,
            has_relative_paths: Cell::new(false),
            problems: Vec::new(),
            in_other_files: Vec::new(),
            places: HashMap::new(),
            failed: HashSet::new(),
        }
    }

    /// An absolute path, so that it means the same wherever the process was started.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        self.has_relative_paths.update(|known| known || path.is_relative());
        let joined = self.surroundings.file.parent().unwrap_or(Path::new("")).join(path);
        path::absolute(&joined).unwrap_or(joined)
    }

    pub(super) fn fail(&mut self, path: KeyPath, failure: impl Into<Failure>) {
        self.failed.insert(path);
        if let Failure::Problem(problem) = failure.into() {
            self.problems.push(problem);
        }
    }

    pub(super) fn fail_in_other_file(&mut self, problems: Diagnostics) -> Failure {
        // Several tables may name one file.
        let is_new = |it: &Diagnostic| self.in_other_files.iter().all(|old| old.file != it.file);
        let new: Vec<_> = problems.0.into_iter().filter(is_new).collect();
        self.in_other_files.extend(new);
        Failure::Reported
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        (self.surroundings.variable)(name).ok().filter(|value| !value.is_empty())
    }

    /// Drops a violation that only follows from a problem already reported.
    pub(super) fn report_violation(&mut self, violation: Violation) {
        let Violation { key, related, message, help } = violation;
        let has_failed = |path: &KeyPath| {
            (0..=path.0.len()).any(|depth| self.failed.contains(&KeyPath(path.0[..depth].to_vec())))
        };
        let is_explained = match key.0[..] {
            [] => !self.problems.is_empty(),
            _ => has_failed(&key) || related.as_ref().is_some_and(has_failed),
        };
        if !is_explained {
            self.problems.push(Problem {
                span: self.place_of(key),
                help,
                ..Problem::new(0..0, message)
            });
        }
    }

    /// A key that an element of a list leaves out is placed at that element.
    fn place_of(&self, mut key: KeyPath) -> Option<Range<usize>> {
        let mut place = self.places.get(&key);
        while place.is_none() && key.0.pop().is_some() {
            place = self.places.get(&key).filter(|_| key.is_element());
        }
        place.cloned()
    }
}
