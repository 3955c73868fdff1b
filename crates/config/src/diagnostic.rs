//! What is wrong with a file, and where, whatever its format.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

/// More than this many problems are counted, not shown: it is probably the wrong file.
const MAX_SHOWN: usize = 200;
/// Once a file has this many, no more are looked for.
pub(crate) const MAX_PROBLEMS: usize = 1000;

/// One problem. No part of it holds a secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub message: String,
    pub help: Option<String>,
    pub file: PathBuf,
    /// Counted from 1. `None` for a problem with the file as a whole.
    pub line: Option<usize>,
    pub(crate) excerpt: Option<Excerpt>,
}

/// As much of a line as is safe to show, and the bytes of it to underline.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Excerpt {
    pub(crate) text: String,
    pub(crate) marked: Range<usize>,
}

impl Diagnostic {
    pub(crate) fn new(file: &Path, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, file: file.to_owned(), line, excerpt: None }
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    fn render(&self, renderer: &Renderer) -> String {
        let path = harmless(&self.file.to_string_lossy());
        let mut group = Group::with_title(Level::ERROR.primary_title(harmless(&self.message)));
        group = match (self.line, &self.excerpt) {
            (Some(line), Some(excerpt)) => group.element(
                Snippet::source(harmless(&excerpt.text))
                    .path(&*path)
                    .line_start(line)
                    .annotation(AnnotationKind::Primary.span(excerpt.marked.clone())),
            ),
            (Some(line), None) => group.element(Origin::path(&*path).line(line)),
            (None, _) => group.element(Origin::path(&*path)),
        };
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(harmless(help)));
        }
        renderer.render(&[group])
    }
}

/// Nothing from a file may steer a terminal. Each stand-in has as many bytes as what it replaces,
/// so that marks keep their places.
fn harmless(text: &str) -> String {
    let shown = |next: char| match next {
        '\n' | '\t' => next,
        _ if next.is_ascii_control() => '?',
        _ if next.is_control() => '¿',
        _ => next,
    };
    text.chars().map(shown).collect()
}

/// The problems that were found, up to about a thousand: at least one, in the order of their lines.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostics(pub(crate) Vec<Diagnostic>);

impl Diagnostics {
    pub fn as_slice(&self) -> &[Diagnostic] {
        &self.0
    }

    /// The report for a person to read, with a terminal's colours if `colour`.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let mut reports: Vec<_> =
            self.0.iter().take(MAX_SHOWN).map(|problem| problem.render(&renderer)).collect();
        if self.0.len() > MAX_SHOWN {
            let bound = if self.0.len() < MAX_PROBLEMS { "" } else { "at least " };
            reports.push(format!("... and {bound}{} more", self.0.len() - MAX_SHOWN));
        }
        reports.join("\n\n")
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostics {}
