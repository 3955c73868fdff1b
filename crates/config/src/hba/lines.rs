//! The syntax that both files share: fields, lists, quotes, comments, continuations, `@files`
//! and includes.

use std::path::{Path, PathBuf};
use std::{fmt, io, iter, mem};

use crate::diagnostic::MAX_PROBLEMS;
use crate::includes::Includes;
use crate::text::Text;
use crate::{Diagnostic, Diagnostics, files};

#[derive(Default)]
pub(super) struct Word {
    pub(super) text: String,
    /// It began with a quote, so it has no special meaning.
    is_quoted: bool,
}

impl Word {
    pub(super) fn keyword(&self) -> Option<&str> {
        (!self.is_quoted).then_some(&self.text)
    }
}

/// The fields of one record that have yet to be read. Each is a list of words.
pub(super) struct Record {
    pub(super) path: PathBuf,
    pub(super) line: usize,
    fields: std::vec::IntoIter<Vec<Word>>,
}

impl Record {
    pub(super) fn list(&mut self, what: &str) -> Result<Vec<Word>, String> {
        self.fields.next().ok_or_else(|| format!("the line ends before the {what}"))
    }

    pub(super) fn single(&mut self, what: &str) -> Result<Word, String> {
        let list = <[Word; 1]>::try_from(self.list(what)?);
        list.map(|[word]| word).map_err(|_| format!("the {what} cannot be a list"))
    }

    pub(super) fn rest(self) -> impl Iterator<Item = Word> {
        self.fields.flatten()
    }
}

/// Gives each record to `parse`, with those of included files in their place, and reports every one
/// that is at fault.
pub(super) fn read<T>(
    path: &Path,
    text: &Text,
    parse: impl Fn(Record) -> Result<T, String>,
) -> Result<Vec<T>, Diagnostics> {
    let (parsed, problems, open, includes) = Default::default();
    let mut reader = Reader { parse, parsed, problems, open, includes };
    reader.read(path, text);
    let Reader { parsed, problems, .. } = reader;
    if problems.is_empty() { Ok(parsed) } else { Err(Diagnostics(problems)) }
}

struct Reader<T, F> {
    parse: F,
    parsed: Vec<T>,
    problems: Vec<Diagnostic>,
    /// The real paths of the included files that are being read.
    open: Vec<PathBuf>,
    includes: Includes,
}

impl<T, F: Fn(Record) -> Result<T, String>> Reader<T, F> {
    fn read(&mut self, path: &Path, text: &Text) {
        for (line, content) in joined(&text.content) {
            if self.problems.len() >= MAX_PROBLEMS {
                return;
            }
            let outcome = fields(&content, path, text, 0, &mut self.includes)
                .and_then(|fields| self.record(path, line, fields));
            if let Err(message) = outcome {
                self.problems.push(Diagnostic::new(path, Some(line), message));
            }
        }
    }

    fn record(&mut self, path: &Path, line: usize, fields: Vec<Vec<Word>>) -> Result<(), String> {
        if let [first, second] = &fields[..]
            && let ([directive], [name]) = (&first[..], &second[..])
        {
            let named = path.with_file_name("").join(&name.text);
            match &*directive.text {
                "include_if_exists" if files::is_missing(&named) => return Ok(()),
                "include" | "include_if_exists" => return self.include(&named),
                "include_dir" if name.text.is_empty() => return Err("the name is empty".into()),
                "include_dir" => {
                    let files = files_in(&named).map_err(|error| cannot_read(&named, error))?;
                    return files.iter().try_for_each(|file| self.include(file));
                }
                _ => {}
            }
        }
        if !fields.is_empty() {
            let record = Record { path: path.to_owned(), line, fields: fields.into_iter() };
            self.parsed.push((self.parse)(record)?);
        }
        Ok(())
    }

    fn include(&mut self, path: &Path) -> Result<(), String> {
        let real = files::real_path(path).map_err(|error| cannot_read(path, error))?;
        if self.open.contains(&real) {
            return Err(format!("{path:?} includes itself"));
        }
        let text =
            self.includes.read(path, self.open.len()).map_err(|error| cannot_read(path, error))?;
        self.open.push(real);
        self.read(path, &text);
        self.open.pop();
        Ok(())
    }
}

/// Those that end in `.conf` and are not hidden, in the order of their names' bytes.
fn files_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = files::list(directory)?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.ends_with(b".conf") && !name.starts_with(b".") && !files::is_directory(path)
    });
    Ok(paths)
}

fn cannot_read(path: &Path, error: impl fmt::Display) -> String {
    format!("cannot read {path:?}: {error}")
}

/// Lines with the number at which each begins. As on the server, even a comment can be continued.
fn joined(content: &str) -> impl Iterator<Item = (usize, String)> {
    let mut lines = content.lines().zip(1..);
    iter::from_fn(move || {
        let ((mut line, number), mut whole) = (lines.next()?, String::new());
        while let Some(cut) = line.strip_suffix('\\') {
            whole += cut;
            line = lines.next().map_or("", |(next, _)| next);
        }
        Some((number, whole + line))
    })
}

fn fields(
    line: &str,
    path: &Path,
    text: &Text,
    depth: usize,
    includes: &mut Includes,
) -> Result<Vec<Vec<Word>>, String> {
    let mut fields = Vec::new();
    for words in split(line)? {
        let mut field = Vec::new();
        for word in words {
            if text.is_garbled(&word.text) {
                return Err("the line is not valid UTF-8; save the file as UTF-8".into());
            }
            match word.keyword().and_then(|text| text.strip_prefix('@')) {
                None | Some("") => field.push(word),
                Some(name) => {
                    field.extend(words_in(&path.with_file_name("").join(name), depth, includes)?)
                }
            }
        }
        fields.push(field);
    }
    Ok(fields)
}

fn words_in(path: &Path, depth: usize, includes: &mut Includes) -> Result<Vec<Word>, String> {
    let text = includes.read(path, depth).map_err(|error| cannot_read(path, error))?;
    let mut words = Vec::new();
    for (line, content) in joined(&text.content) {
        let fields =
            fields(&content, path, &text, depth + 1, includes).map_err(|fault| match depth {
                0 => format!("line {line} of {path:?}: {fault}"),
                _ => fault,
            })?;
        words.extend(fields.into_iter().flatten());
    }
    Ok(words)
}

/// A comma joins the words on either side of it into one field, if it touches the first.
fn split(line: &str) -> Result<Vec<Vec<Word>>, String> {
    let (mut fields, mut field, mut word) = (Vec::new(), Vec::new(), None::<Word>);
    let (mut characters, mut in_quotes) = (line.chars().chain([' ']).peekable(), false);
    while let Some(character) = characters.next() {
        match character {
            '"' => {
                let word = word.get_or_insert_with(|| Word { is_quoted: true, ..Word::default() });
                match characters.next_if(|&next| in_quotes && next == '"') {
                    Some(quote) => word.text.push(quote),
                    None => in_quotes = !in_quotes,
                }
            }
            ',' if !in_quotes => field.extend(word.take()),
            ' ' | '\t' | '#' if !in_quotes => {
                if let Some(word) = word.take() {
                    field.push(word);
                    fields.push(mem::take(&mut field));
                }
                if character == '#' {
                    break;
                }
            }
            '“' | '”' if !in_quotes => return Err("use straight quotes, not curly ones".into()),
            _ => word.get_or_insert_default().text.push(character),
        }
    }
    if in_quotes {
        return Err("a quote is not closed".into());
    }
    fields.extend((!field.is_empty()).then_some(field));
    Ok(fields)
}
