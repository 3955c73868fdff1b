//! From text to sections of lines of words.

mod conditionals;
mod variables;
mod words;

use std::sync::Arc;

use self::conditionals::Blocks;
pub(super) use self::variables::Variables;
use crate::ConfigFile;
use crate::import::draft::Place;
use crate::import::report::{Fault, Report};

pub(super) struct Line {
    /// At least one, with quotes, escapes and variables resolved. When converting, a word may hold
    /// a [`crate::import::draft::variable`].
    pub(super) words: Vec<String>,
    pub(super) place: Place,
}

pub(super) struct Section {
    pub(super) header: Line,
    pub(super) lines: Vec<Line>,
}

impl Section {
    pub(super) fn keyword(&self) -> &str {
        &self.header.words[0]
    }
}

pub(super) fn sections(
    files: &[&ConfigFile],
    is_header: impl Fn(&str) -> bool,
    variables: &mut Variables<'_>,
    report: &mut Report,
) -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    for file in files {
        let (path, first) = (Arc::from(&*file.path), sections.len());
        let mut blocks = Blocks::default();
        variables.set(".FILE", &file.path.to_string_lossy());
        for (index, text) in file.text.content.lines().enumerate() {
            if report.is_full() {
                return Vec::new();
            }
            let place = Place { file: Arc::clone(&path), line: index + 1 };
            variables.set(".LINE", &place.line.to_string());
            let Some(words) = report.check(&place, words::split(text, variables)) else { continue };
            let line = Line { words, place };
            if line.words.first().is_none_or(String::is_empty)
                || !blocks.admit(&line, variables, report)
            {
                continue;
            }
            if line.words.iter().any(|word| file.text.is_garbled(word)) {
                let fault = Fault::new("this line is not UTF-8").help("save the file as UTF-8");
                report.error(&line.place, fault);
            } else if is_header(&line.words[0]) {
                variables.set(".SECTION", line.words.get(1).unwrap_or(&line.words[0]));
                sections.push(Section { header: line, lines: Vec::new() });
            } else if let Some(section) = sections[first..].last_mut() {
                if section.keyword() == "global" {
                    variables.obey(&line.words);
                }
                section.lines.push(line);
            } else {
                let message = format!("`{}` stands before the first section", line.words[0]);
                report.error(&line.place, Fault::new(message));
            }
        }
        blocks.finish(report);
    }
    sections
}
