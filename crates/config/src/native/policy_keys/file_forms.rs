//! The files that rules name, which are read with the configuration.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::native::catalogue::schema::{self, Schema};
use crate::native::forms::{Form, Words, quote};
use crate::native::node::{Context, Failure, Node, Problem};
use crate::policy::{ContentFile, ListFile, Map, Matcher, PasswordFile, Unfit, WholeResponse};
use crate::text::Text;

/// Each client that gets it has a copy until it has read it.
const MAX_SIZE: u64 = 1 << 20;

/// The path of a file whose bytes are sent as they are.
pub(super) struct BodyFile;

impl Form for BodyFile {
    type Value = ContentFile;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<ContentFile, Failure> {
        let (path, bytes) = bytes_of(node, context)?;
        if bytes.starts_with(b"HTTP/1.") {
            let problem = unfit(node, &path, "holds a whole response, not a body");
            return Err(problem.help("name it in `response_file`").into());
        }
        Ok(ContentFile { path, bytes: bytes.into() })
    }

    fn write(&self, value: &ContentFile) -> Option<String> {
        Some(quote(value.path.display()))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

/// The path of an htpasswd file, which is read at once.
pub(super) struct Passwords;

impl Form for Passwords {
    type Value = PasswordFile;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<PasswordFile, Failure> {
        let (path, text) = node.file(context)?;
        PasswordFile::parse(&path, &text).map_err(|problems| {
            // Several rules may name one file.
            if context.in_other_files.iter().all(|known| known.file != path) {
                context.in_other_files.extend(problems.0);
            }
            Failure::Reported
        })
    }

    fn write(&self, value: &PasswordFile) -> Option<String> {
        Some(quote(value.path.display()))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

/// The path of a file with a status line, headers and a body.
pub(super) struct ResponseFile;

impl Form for ResponseFile {
    type Value = WholeResponse;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<WholeResponse, Failure> {
        let (path, bytes) = bytes_of(node, context)?;
        Ok(WholeResponse::parse(Some(path.clone()), &bytes).map_err(|it| unfit(node, &path, it))?)
    }

    fn write(&self, value: &WholeResponse) -> Option<String> {
        Some(quote(value.path.as_ref()?.display()))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

/// What such a file would hold.
pub(super) struct ResponseText;

impl Form for ResponseText {
    type Value = WholeResponse;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<WholeResponse, Failure> {
        let text = Words::ANY.read(node, context)?;
        Ok(WholeResponse::parse(None, text.as_bytes()).map_err(|fault| node.problem(fault))?)
    }

    fn write(&self, value: &WholeResponse) -> Option<String> {
        Some(quote(String::from_utf8_lossy(&value.text)))
    }

    fn schema(&self) -> Schema {
        schema::text()
    }
}

/// The path of a file with a value on each line.
pub(super) struct List;

impl Form for List {
    type Value = ListFile;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<ListFile, Failure> {
        let (path, text) = node.file(context)?;
        let entries = entries(&text).map_err(|fault| unfit(node, &path, fault))?;
        Ok(ListFile { entries: entries.into_iter().map(str::to_owned).collect(), path })
    }

    fn write(&self, value: &ListFile) -> Option<String> {
        Some(quote(value.path.display()))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

/// `node` has the placeholder that names it.
pub(super) fn read_map(
    map: &mut Map,
    node: &Node<'_>,
    context: &Context<'_>,
) -> Result<(), Problem> {
    map.path = node.reachable(&map.path, context)?;
    let unfit = |fault: &str| unfit(node, &map.path, fault);
    let text = Text::read(&map.path).map_err(|it| unfit(&format!("cannot be read: {it}")))?;
    let pair = |line: &str| {
        let (key, value) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        (key.to_owned(), value.trim_start().to_owned())
    };
    let (keys, values) = entries(&text).map_err(unfit)?.into_iter().map(pair).unzip();
    let keys = Matcher::new(map.method, false, keys).map_err(|Unfit { index, fault }| {
        unfit(&format!("has a key, number {}, that {fault}", index + 1))
    })?;
    map.entries = Some(Arc::new((keys, values)));
    Ok(())
}

fn entries(text: &Text) -> Result<Vec<&str>, &'static str> {
    let lines = text.content.lines().map(str::trim_ascii);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    if lines.iter().any(|line| text.is_garbled(line)) {
        Err("is not valid UTF-8")
    } else {
        Ok(lines)
    }
}

fn bytes_of(node: &Node<'_>, context: &Context<'_>) -> Result<(PathBuf, Vec<u8>), Problem> {
    let path = node.path(context)?;
    match crate::files::read(&path, MAX_SIZE + 1) {
        Err(error) => Err(unfit(node, &path, &format!("cannot be read: {error}"))),
        Ok(bytes) if bytes.len() as u64 > MAX_SIZE => {
            Err(unfit(node, &path, "is larger than 1 MiB"))
        }
        Ok(bytes) => Ok((path, bytes)),
    }
}

fn unfit(node: &Node<'_>, path: &Path, fault: &str) -> Problem {
    node.problem(format!("names {path:?}, which {fault}"))
}
