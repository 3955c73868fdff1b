//! From the text of a file and its includes to lines of a key and a value.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use strum::{EnumString, VariantNames};

use crate::ConfigFile;
use crate::import::Job;
use crate::import::directive::unknown;
use crate::import::draft::Place;
use crate::import::report::{Fault, Report};
use crate::includes::Includes;
use crate::text::{Text, TextError};

/// What text that is copied from a web page brings along.
const DECEPTIVE: [char; 4] = ['\u{a0}', '\u{200b}', '\u{202f}', '\u{feff}'];

/// A file with its includes, as they were when it was read.
#[derive(Clone)]
pub(in crate::import) struct Ini {
    pub(super) file: PathBuf,
    /// That of its listener.
    pub(super) name: String,
    pub(super) lines: Vec<Line>,
    /// The lines with a character that looks like a blank, or like nothing, and is neither.
    pub(super) deceptive: Vec<Place>,
}

#[derive(Clone)]
pub(super) struct Line {
    pub(super) section: Section,
    /// A key and its value. `None` for the section's header.
    pub(super) pair: Option<(String, String)>,
    pub(super) place: Place,
}

#[derive(Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Section {
    Pgbouncer,
    Databases,
    Users,
    Peers,
}

struct Reader<'a> {
    lines: Vec<Line>,
    deceptive: Vec<Place>,
    /// It goes on into an included file and out of it. The inner `None` is an invalid one.
    section: Option<Option<Section>>,
    includes: Includes,
    report: &'a mut Report,
}

impl Ini {
    pub(in crate::import) fn read(file: &ConfigFile, job: &mut Job<'_>) -> Self {
        let (lines, deceptive, report) = (Vec::new(), Vec::new(), &mut job.report);
        let mut reader =
            Reader { lines, deceptive, section: None, includes: Includes::default(), report };
        reader.read(&file.path, &file.text, 0);
        Self {
            file: file.path.clone(),
            lines: reader.lines,
            deceptive: reader.deceptive,
            name: job.name.clone(),
        }
    }
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, text: &Text, depth: usize) {
        let file = Arc::<Path>::from(path);
        for (content, line) in text.content.lines().zip(1..) {
            if self.report.is_full() {
                return;
            }
            let place = Place { file: Arc::clone(&file), line };
            let outcome = self.line(trim(content), text, &place, depth);
            self.report.check(&place, outcome);
            if content.contains(DECEPTIVE) && !trim(content).starts_with([';', '#']) {
                self.deceptive.push(place);
            }
        }
    }

    fn line(
        &mut self,
        mut line: &str,
        text: &Text,
        place: &Place,
        depth: usize,
    ) -> Result<(), Fault> {
        while let Some(header) = line.strip_prefix('[') {
            self.section = Some(None);
            let (name, rest) = header.split_once(']').ok_or(Fault::new("the `]` is missing"))?;
            let known = Section::VARIANTS.iter().copied();
            let section = name.parse().map_err(|_| unknown("section", name, known))?;
            self.section = Some(Some(section));
            self.lines.push(Line { section, pair: None, place: place.clone() });
            line = trim(rest);
        }
        if line.is_empty() || line.starts_with([';', '#']) {
            return Ok(());
        } else if text.is_garbled(line) {
            return Err(Fault::new("the line is not valid UTF-8").help("save the file as UTF-8"));
        } else if let Some(name) = line.strip_prefix("%include") {
            return self.include(name, depth);
        }
        let pair = Some(pair(line)?);
        let section = self.section.ok_or_else(|| {
            Fault::new("the line is in no section").help("settings go below `[pgbouncer]`")
        })?;
        self.lines.extend(section.map(|section| Line { section, pair, place: place.clone() }));
        Ok(())
    }

    /// A relative path starts in the working directory.
    fn include(&mut self, name: &str, depth: usize) -> Result<(), Fault> {
        if !name.starts_with([' ', '\t']) {
            return Err(Fault::new("`%include` needs the path of a file"));
        }
        let path = Path::new(trim(name));
        let text = self.includes.read(path, depth).map_err(|error| {
            // What follows may have been meant for a section that the file begins.
            self.section.get_or_insert(None);
            let fault = Fault::new(format!("cannot read {path:?}: {error}"));
            match path.is_relative() && matches!(error, TextError::Io(_)) {
                true => fault.help("a relative path starts in the working directory"),
                false => fault,
            }
        })?;
        self.read(path, &text, depth + 1);
        Ok(())
    }
}

fn pair(line: &str) -> Result<(String, String), Fault> {
    let (key, rest) = match line.chars().next() {
        Some(quote @ ('\'' | '"')) => unquote(&line[1..], quote)?,
        _ => {
            let is_of_key = |next: char| next.is_ascii_alphanumeric() || "_.-*".contains(next);
            let (key, rest) = line.split_at(line.find(|it| !is_of_key(it)).unwrap_or(line.len()));
            (key.to_owned(), rest)
        }
    };
    match trim(rest).strip_prefix('=') {
        Some(value) if !key.is_empty() => Ok((key, trim(value).to_owned())),
        _ => Err(Fault::new("expected `name = value`").help(
            "a comment begins with `;` or `#`, a value stays on one line, and a name with other \
             characters than letters, digits and `_.-*` goes in quotes",
        )),
    }
}

/// For the text after an opening quote. Also gives what follows the closing one.
pub(super) fn unquote(mut text: &str, quote: char) -> Result<(String, &str), Fault> {
    let mut word = String::new();
    loop {
        let (part, rest) = text.split_once(quote).ok_or(Fault::new("a quote is not closed"))?;
        word.push_str(part);
        let Some(rest) = rest.strip_prefix(quote) else { return Ok((word, rest)) };
        word.push(quote);
        text = rest;
    }
}

/// Other blanks, such as a no-break space, may be part of a password.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(is_blank)
}

pub(super) fn is_blank(next: char) -> bool {
    matches!(next, ' ' | '\t'..='\r')
}
