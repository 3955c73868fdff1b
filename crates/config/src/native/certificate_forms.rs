//! The ways to name several certificates: files, directories and lists.

use std::path::Path;

use toml::de::DeValue;

use super::catalogue::schema::{self, Schema};
use super::forms::{Form, LaterFile, OrUnset, one_or_list, quote};
use super::keys::{Table, Visitor};
use super::node::{Context, Failure, Node};
use super::tls_keys::{Pem, no_file};
use super::{reader, writer};
use crate::text::Text;
use crate::tls::{CertificateList, Identity, PemFile};
use crate::{Diagnostic, Diagnostics, KeyPath, files};

/// What is kept beside certificates, and is none.
const COMPANIONS: [&str; 4] = ["key", "issuer", "ocsp", "sctl"];

/// Each is a file, a directory of files, or a table that names a certificate and its key.
pub(super) struct Certificates;

impl Form for Certificates {
    type Value = Vec<Identity>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        let each = one_or_list(node, context, |node, context| {
            if let DeValue::Table(_) = node.value {
                return Ok(vec![reader::read_whole(node, context)?]);
            }
            let found = match node.path(context) {
                Ok(path) if files::is_directory(&path) => in_directory(&path),
                _ => with_key(Pem.read(node, context)?).map(|identity| vec![identity]),
            };
            found.map_err(|problems| cannot_use(node, &problems))
        });
        match each.inspect_err(|_| excuse_absence(node, context))?.concat() {
            none if none.is_empty() => Err(node.problem("is an empty list").into()),
            all => Ok(all),
        }
    }

    fn write(&self, value: &Self::Value) -> Option<String> {
        let written = value.iter().map(|identity| match identity.key {
            Some(_) => writer::inline(&mut identity.clone()),
            None => quote(identity.certificate.path.display()),
        });
        (!value.is_empty()).then(|| format!("[{}]", written.collect::<Vec<_>>().join(", ")))
    }

    fn schema(&self) -> Schema {
        let pair = schema::table::<Identity>("Certificate and key");
        schema::one_or_list(schema::either([Pem.schema(), pair]), 1)
    }
}

impl Table for Identity {
    fn blank() -> Self {
        Self { certificate: no_file(), key: None }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("certificate_file", &mut self.certificate, Pem);
        keys.key("key_file", &mut self.key, OrUnset(Pem));
    }
}

/// The path of a list, or a table that also says where the list's relative paths start.
pub(super) struct List;

impl Form for List {
    type Value = CertificateList;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        read_list(node, context).inspect_err(|_| excuse_absence(node, context))
    }

    fn write(&self, value: &Self::Value) -> Option<String> {
        Some(writer::inline(&mut value.clone()))
    }

    fn schema(&self) -> Schema {
        schema::either([
            LaterFile.schema(),
            schema::table::<CertificateList>("List of certificates"),
        ])
    }
}

impl Table for CertificateList {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("file", &mut self.file, LaterFile);
        keys.key("directory", &mut self.directory, OrUnset(LaterFile));
    }
}

fn read_list(node: &Node<'_>, context: &mut Context<'_>) -> Result<CertificateList, Failure> {
    let mut list = match node.value {
        DeValue::Table(_) => reader::read_whole(node, context)?,
        _ => CertificateList { file: node.path(context)?, ..CertificateList::default() },
    };
    let start = list.directory.get_or_insert_with(|| context.resolve(Path::new("."))).clone();
    let text = Text::read(&list.file).map_err(|error| {
        node.problem(format!("names {:?}, which cannot be read: {error}", list.file))
    })?;
    let reported = context.in_other_files.len();
    for (line, number) in text.content.lines().zip(1..) {
        match in_line(line, &start) {
            Ok(entries) => list.entries.extend(entries),
            Err(fault) => {
                context.in_other_files.push(Diagnostic::new(&list.file, Some(number), fault));
            }
        }
    }
    if context.in_other_files.len() > reported { Err(Failure::Reported) } else { Ok(list) }
}

/// A line is a path, options in brackets, and the names to show the certificate for.
fn in_line(line: &str, start: &Path) -> Result<Vec<(Identity, Vec<String>)>, String> {
    let line = line.split('#').next().unwrap_or_default();
    let (line, options, rest) = match line.split_once('[') {
        Some((before, after)) => {
            let (options, rest) = after.split_once(']').ok_or("a `[` is not closed")?;
            (before, options, rest)
        }
        None => (line, "", ""),
    };
    let mut words = line.split_whitespace().chain(rest.split_whitespace());
    let Some(path) = words.next().map(|path| start.join(path)) else { return Ok(Vec::new()) };
    let names: Vec<_> = words.map(str::to_ascii_lowercase).collect();
    let options: Vec<_> = options.split_whitespace().collect();
    if let Some([option, ..]) = options.chunks(2).find(|it| !matches!(it[0], "alpn" | "npn")) {
        return Err(format!("`{option}` is not supported here: set it for the whole listener"));
    } else if names.iter().any(|name| name.starts_with('!') || name == "*") {
        return Err("`!` and a lone `*` are not supported here: list the names to serve".into());
    }
    let found = match files::is_directory(&path) {
        true => in_directory(&path),
        false => PemFile::load(&path).and_then(with_key).map(|identity| vec![identity]),
    };
    let found = found.map_err(|problems| cause(&problems))?;
    Ok(found.into_iter().map(|identity| (identity, names.clone())).collect())
}

/// In the order of their names.
fn in_directory(directory: &Path) -> Result<Vec<Identity>, Diagnostics> {
    let fault = |message: String| Diagnostics::from(Diagnostic::new(directory, None, message));
    let mut paths = files::list(directory).map_err(|it| fault(format!("cannot read it: {it}")))?;
    paths.retain(|path| {
        let is_hidden = path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
        let is_companion =
            path.extension().is_some_and(|it| COMPANIONS.iter().any(|one| it == *one));
        files::is_file(path) && !is_hidden && !is_companion
    });
    if paths.is_empty() {
        return Err(fault("it has no certificate".into()));
    }
    paths.iter().map(|path| PemFile::load(path).and_then(with_key)).collect()
}

/// A file without a key may have it beside itself, with `.key` after its name or in place of its ending.
fn with_key(certificate: PemFile) -> Result<Identity, Diagnostics> {
    let mut longer = certificate.path.clone().into_os_string();
    longer.push(".key");
    let beside = [longer.into(), certificate.path.with_extension("key")];
    let has_key = certificate.text.expose().contains("PRIVATE KEY-----");
    let key = beside.iter().find(|path| !has_key && files::is_file(path));
    Ok(Identity { key: key.map(|path| PemFile::load(path)).transpose()?, certificate })
}

/// A table whose certificates can't be read is not also told that it has none.
fn excuse_absence(node: &Node<'_>, context: &mut Context<'_>) {
    let length = node.path.0.iter().rposition(|name| name == node.path.name()).unwrap_or(0);
    let table = KeyPath(node.path.0[..length].to_vec());
    context.failed.insert(table.join("certificate_file"));
}

fn cannot_use(node: &Node<'_>, problems: &Diagnostics) -> Failure {
    node.problem(format!("leads to {}", cause(problems))).into()
}

fn cause(problems: &Diagnostics) -> String {
    problems.as_slice().iter().map(|it| format!("{:?}: {}", it.file, it.message)).collect()
}
