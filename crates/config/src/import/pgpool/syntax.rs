//! Lines of `name = value`, and the files that they include.
//!
//! No message repeats a value, which may be a password.

use std::path::Path;
use std::sync::Arc;

use crate::import::draft::Place;
use crate::import::report::{Fault, Report};
use crate::includes::Includes;
use crate::text::Text;
use crate::{ConfigFile, files};

pub(super) const INCLUDE: &str = "include";
const BLANKS: [char; 2] = [' ', '\t'];

pub(super) struct Line {
    pub(super) name: String,
    /// `None` if the name stands alone.
    pub(super) value: Option<String>,
    pub(super) place: Place,
}

/// With those of included files in their place.
pub(super) fn read(file: &ConfigFile, report: &mut Report) -> Vec<Line> {
    let mut reader =
        Reader { lines: Vec::new(), open: Vec::new(), includes: Includes::default(), report };
    reader.read(&file.path, &file.text);
    reader.lines
}

struct Reader<'a> {
    lines: Vec<Line>,
    /// The real paths of the files that are being read.
    open: Vec<std::path::PathBuf>,
    includes: Includes,
    report: &'a mut Report,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, text: &Text) {
        let file: Arc<Path> = path.into();
        self.open.push(files::real_path(path).unwrap_or_else(|_| path.to_owned()));
        for (content, line) in text.content.lines().zip(1..) {
            if self.report.is_full() {
                break;
            }
            let place = Place { file: Arc::clone(&file), line };
            for (name, value) in self.report.check(&place, pairs(content)).unwrap_or_default() {
                let taken = self.take(name, value, text, &place);
                self.report.check(&place, taken);
            }
        }
        self.open.pop();
    }

    fn take(
        &mut self,
        name: &str,
        value: Option<String>,
        text: &Text,
        place: &Place,
    ) -> Result<(), Fault> {
        if text.is_garbled(name) || value.as_ref().is_some_and(|value| text.is_garbled(value)) {
            return Err(Fault::new("the line is not valid UTF-8").help("save the file as UTF-8"));
        } else if name != INCLUDE {
            self.lines.push(Line { name: name.to_owned(), value, place: place.clone() });
            return Ok(());
        }
        let named = value.filter(|it| !it.is_empty());
        let path =
            place.file.with_file_name("").join(named.ok_or(Fault::new("`include` needs a file"))?);
        if files::real_path(&path).is_ok_and(|real| self.open.contains(&real)) {
            return Err(Fault::new(format!("{path:?} includes itself")));
        }
        let text = self
            .includes
            .read(&path, self.open.len() - 1)
            .map_err(|error| Fault::new(format!("cannot include {path:?}: {error}")))?;
        self.read(&path, &text);
        Ok(())
    }
}

/// pgpool-II takes several settings on one line.
fn pairs(mut rest: &str) -> Result<Vec<(&str, Option<String>)>, Fault> {
    let mut pairs = Vec::<(&str, _)>::new();
    while let Some(start) = next_word(rest) {
        let length = start.find(|it: char| !it.is_alphanumeric() && it != '_');
        let (name, after) = start.split_at(length.unwrap_or(start.len()));
        let after_sign = after.trim_start_matches(BLANKS).strip_prefix('=');
        if let Some((last, _)) = pairs.last().filter(|_| name.is_empty() || after_sign.is_none()) {
            return Err(Fault::new(format!("the value of `{last}` is followed by more text")).help(
                "put a value with blanks in single quotes, as in `'5 min'`; a comment begins with `#`",
            ));
        }
        let is_delimited = after.chars().next().is_none_or(|next| " \t='#".contains(next));
        if !name.starts_with(|it: char| it.is_alphabetic() || it == '_') || !is_delimited {
            return Err(not_a_setting(after));
        }
        let Some(start) = next_word(after_sign.unwrap_or(after)) else {
            pairs.push((name, after_sign.map(|_| String::new())));
            break;
        };
        let (value, after) =
            value(start).map_err(|fault| Fault::new(format!("the value of `{name}` {fault}")))?;
        pairs.push((name, Some(value)));
        rest = after;
    }
    Ok(pairs)
}

/// `None` if only blanks and a comment are left.
fn next_word(text: &str) -> Option<&str> {
    Some(text.trim_start_matches(BLANKS)).filter(|it| !it.is_empty() && !it.starts_with('#'))
}

/// `rest` begins with what no name can hold.
fn not_a_setting(rest: &str) -> Fault {
    match rest.chars().next().filter(|it| !it.is_ascii_graphic() && !BLANKS.contains(it)) {
        Some(unseen) => Fault::new(format!("the line holds the character U+{:04X}", unseen as u32))
            .help("remove it, or write a plain space"),
        None => Fault::new("the line is no setting")
            .help("write `name = value`; a comment begins with `#`"),
    }
}

/// Splits a value off the front of `text`.
fn value(text: &str) -> Result<(String, &str), &'static str> {
    if let Some(inside) = text.strip_prefix('\'') {
        return quoted(inside);
    }
    let (word, rest) = text.split_at(text.find([' ', '\t', '#']).unwrap_or(text.len()));
    if word.starts_with('"') {
        Err("is in double quotes, and pgpool-II knows only single ones")
    } else if word.starts_with(['‘', '’', '“', '”']) {
        Err("is in curly quotes, not straight ones")
    } else if word.contains(|it: char| it.is_whitespace() || it.is_control()) {
        Err("holds a character that can't be seen, such as a no-break space")
    } else if word.contains(['\'', '"', '=', ';']) {
        Err("must be in single quotes, with nothing around them")
    } else {
        Ok((word.to_owned(), rest))
    }
}

/// As in pgpool-II, a backslash keeps a quote from ending the value if a later one can, and stays
/// in it. A doubled quote, which only its manual has, is one quote.
fn quoted(mut rest: &str) -> Result<(String, &str), &'static str> {
    let mut value = String::new();
    loop {
        let (part, after) = rest.split_once('\'').ok_or("has no closing quote")?;
        value += part;
        rest = match after.strip_prefix('\'') {
            _ if part.ends_with('\\') && after.contains('\'') => after,
            Some(more) => more,
            None => return Ok((value, after)),
        };
        value.push('\'');
    }
}
