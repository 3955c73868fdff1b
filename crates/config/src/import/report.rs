//! What an importer has to say about the lines that it reads.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;

use super::draft::Place;
use crate::Diagnostic;
use crate::diagnostic::MAX_PROBLEMS;

/// One line on something that has no effect here, or another than the original gives it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    pub file: PathBuf,
    /// Counted from 1. `None` for one about the file as a whole.
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map_or(String::new(), |line| format!(":{line}"));
        write!(formatter, "{}{line}: {}", self.file.display(), self.message)
    }
}

/// What is wrong with a line. It repeats no value that may be a secret.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fault {
    message: String,
    help: Option<String>,
}

impl Fault {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }

    /// `what` is a directive in backquotes, or a phrase.
    pub(super) fn unsupported(what: impl fmt::Display, instead: impl Into<String>) -> Self {
        Self::new(format!("{what} is not supported")).help(instead)
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// Says each thing once, however many sections inherit its line.
#[derive(Default)]
pub(super) struct Report {
    problems: Vec<Diagnostic>,
    notices: Vec<Notice>,
    noticed: HashSet<Notice>,
}

impl Report {
    pub(super) fn error(&mut self, place: &Place, Fault { message, help }: Fault) {
        if self.is_full() {
            return;
        }
        let problem = Diagnostic::new(&place.file, Some(place.line), printable(&message));
        let problem = Diagnostic { help: help.as_deref().map(printable), ..problem };
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// It takes no more problems, so there is no use in reading on.
    pub(super) fn is_full(&self) -> bool {
        self.problems.len() >= MAX_PROBLEMS
    }

    /// Gives the value, or reports why there is none.
    pub(super) fn check<T>(&mut self, place: &Place, outcome: Result<T, Fault>) -> Option<T> {
        outcome.map_err(|fault| self.error(place, fault)).ok()
    }

    pub(super) fn notice(&mut self, place: &Place, message: impl AsRef<str>) {
        let (file, line) = (place.file.to_path_buf(), Some(place.line));
        let notice = Notice { file, line, message: printable(message.as_ref()) };
        if self.noticed.insert(notice.clone()) {
            self.notices.push(notice);
        }
    }

    /// Gives the likely `cause` of the problems of a line, or notes it if that has none.
    pub(super) fn suspect(&mut self, place: &Place, cause: &str) {
        let is_there = |it: &&mut Diagnostic| it.file == *place.file && it.line == Some(place.line);
        let problems = self.problems.iter_mut().filter(is_there);
        if problems.map(|problem| problem.help = Some(cause.to_owned())).count() == 0 {
            self.notice(place, cause);
        }
    }

    pub(super) fn finish(mut self) -> (Vec<Diagnostic>, Vec<Notice>) {
        self.notices.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        (self.problems, self.notices)
    }
}

/// A message may quote the file, which must not be able to steer a terminal.
fn printable(message: &str) -> String {
    let escaped =
        |it: char| if it.is_control() { it.escape_default().collect() } else { String::from(it) };
    super::draft::with_variables_shown(message, str::to_owned).chars().map(escaped).collect()
}
