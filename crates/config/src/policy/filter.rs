//! What a placeholder's value goes through, as in `{header:Host|lower|field(1, ':')}`.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Matcher, Method, Pattern, Template};
use crate::suggest;

/// Bounds the work for one value, and with it how deep `append` nests.
const MAX_FILTERS: usize = 16;

const NAMES: [&str; 29] = [
    "lower",
    "upper",
    "length",
    "hex",
    "base64",
    "from_base64",
    "url_encode",
    "url_decode",
    "count",
    "nth",
    "field",
    "word",
    "slice",
    "add",
    "subtract",
    "address",
    "modulo",
    "mask",
    "replace",
    "replace_all",
    "append",
    "default",
    "choose",
    "map",
    "tally",
    "mark",
    "unmark",
    "pad",
    "http_date",
];

/// A position counts from 1, or from the end if it is negative.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    Lower,
    Upper,
    Length,
    /// Of a number or an address, and otherwise of the bytes.
    Hex,
    Base64,
    FromBase64,
    UrlEncode,
    UrlDecode,
    /// Of seconds since 1970.
    HttpDate,
    /// How many values there are.
    Count,
    /// One of the values.
    Nth(i32),
    /// `count` parts from `position` on, or all if it is 0. Words are the fields that are not empty.
    Part {
        position: i32,
        delimiters: String,
        count: u32,
        is_word: bool,
    },
    /// A start from 0, and a length.
    Slice(u32, u32),
    /// With zeros in front, to this length.
    Pad(u32),
    Add(i64),
    Subtract(Template),
    /// In one spelling, and without a port.
    Address,
    Modulo(u32),
    /// The lengths of an IPv4 and of an IPv6 prefix.
    Mask(u32, u32),
    Replace {
        regex: Pattern,
        with: Template,
        is_repeated: bool,
    },
    Append(Template),
    Default(String),
    /// The first for a number other than 0, and otherwise the second.
    Choose(String, String),
    Map(Map),
    /// What a tally has for this key.
    Tally(String),
    /// Marks this key in each of the tallies, and gives what the first then has.
    Mark(Vec<String>),
    /// Takes this key's marks away, and gives how many it had.
    Unmark(String),
}

/// A file with a key and a value on each line.
#[derive(Clone, Debug, PartialEq)]
pub struct Map {
    pub path: PathBuf,
    pub method: Method,
    /// The keys, and the value of each. It is set in a loaded configuration.
    pub entries: Option<Arc<(Matcher, Vec<String>)>>,
}

/// Takes the filters from the start of `rest`, each with its `|`. The error is advice.
pub(super) fn take_all(rest: &mut &str) -> Result<Vec<Filter>, String> {
    let mut filters = Vec::new();
    while let Some(after) = rest.strip_prefix('|') {
        let end = after.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let name;
        (name, *rest) = after.split_at(end.unwrap_or(after.len()));
        if !NAMES.contains(&name) {
            return Err(format!("a filter is {}", suggest::either(&NAMES)));
        }
        let filter = take_arguments(rest).and_then(|arguments| Filter::new(name, &arguments));
        filters.push(filter.ok_or_else(|| format!("the filter `{name}` takes other arguments"))?);
        if filters.len() > MAX_FILTERS {
            return Err(format!("a placeholder has at most {MAX_FILTERS} filters"));
        }
    }
    Ok(filters)
}

/// Numbers, and texts in single quotes, in which `''` is a quote.
fn take_arguments(rest: &mut &str) -> Option<Vec<String>> {
    let Some(mut text) = rest.strip_prefix('(') else { return Some(Vec::new()) };
    let mut arguments = Vec::new();
    loop {
        text = text.trim_start();
        let mut pieces = Vec::new();
        while let Some(quoted) = text.strip_prefix('\'') {
            let (piece, after) = quoted.split_once('\'')?;
            pieces.push(piece);
            text = after;
        }
        if pieces.is_empty() {
            let (number, after) = text.split_at(text.find([',', ')'])?);
            pieces.push(number.parse::<i64>().is_ok().then_some(number)?);
            text = after;
        }
        arguments.push(pieces.join("'"));
        if let Some(after) = text.strip_prefix(')') {
            *rest = after;
            return Some(arguments);
        }
        text = text.strip_prefix(',')?;
    }
}

impl Filter {
    fn new(name: &str, arguments: &[String]) -> Option<Self> {
        let position = |text: &String| text.parse().ok().filter(|&it: &i32| it != 0);
        let within =
            |text: &String, low, high| text.parse().ok().filter(|it| (low..=high).contains(it));
        let plain = |text: &String| {
            text.parse::<Template>().ok().filter(|it| !it.0.iter().any(|it| it.has_filters()))
        };
        Some(match (name, arguments) {
            ("lower", []) => Self::Lower,
            ("upper", []) => Self::Upper,
            ("length", []) => Self::Length,
            ("hex", []) => Self::Hex,
            ("base64", []) => Self::Base64,
            ("from_base64", []) => Self::FromBase64,
            ("url_encode", []) => Self::UrlEncode,
            ("url_decode", []) => Self::UrlDecode,
            ("http_date", []) => Self::HttpDate,
            ("count", []) => Self::Count,
            ("nth", [at]) => Self::Nth(position(at)?),
            ("field" | "word", [at, delimiters, count @ ..]) if count.len() < 2 => Self::Part {
                position: position(at)?,
                delimiters: delimiters.clone(),
                count: count.first().map_or(Some(1), |it| it.parse().ok())?,
                is_word: name == "word",
            },
            ("slice", [start, length]) => Self::Slice(start.parse().ok()?, length.parse().ok()?),
            ("pad", [length]) => Self::Pad(within(length, 1, 64)?),
            ("add", [number]) => Self::Add(number.parse().ok()?),
            ("subtract", [less]) => Self::Subtract(plain(less)?),
            ("address", []) => Self::Address,
            ("modulo", [divisor]) => Self::Modulo(within(divisor, 1, u32::MAX)?),
            ("mask", [four, six]) => Self::Mask(within(four, 0, 32)?, within(six, 0, 128)?),
            ("replace" | "replace_all", [regex, with]) => Self::Replace {
                regex: Pattern::new(regex).ok()?,
                with: plain(with)?,
                is_repeated: name == "replace_all",
            },
            ("append", [more]) => Self::Append(plain(more)?),
            ("default", [text]) => Self::Default(text.clone()),
            ("choose", [yes, no]) => Self::Choose(yes.clone(), no.clone()),
            ("map", [path, method @ ..]) if method.len() < 2 => Self::Map(Map {
                path: path.into(),
                method: method.first().map_or(Some(Method::Exact), |it| it.parse().ok())?,
                entries: None,
            }),
            ("tally", [name]) => Self::Tally(name.clone()),
            ("unmark", [name]) => Self::Unmark(name.clone()),
            ("mark", [_, ..]) => Self::Mark(arguments.to_vec()),
            _ => return None,
        })
    }
}

/// A text as a filter's argument.
pub(crate) fn quoted(text: impl fmt::Display) -> String {
    format!("'{}'", text.to_string().replace('\'', "''"))
}

impl fmt::Display for Filter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match self {
            Self::Lower => "lower".into(),
            Self::Upper => "upper".into(),
            Self::Length => "length".into(),
            Self::Hex => "hex".into(),
            Self::Base64 => "base64".into(),
            Self::FromBase64 => "from_base64".into(),
            Self::UrlEncode => "url_encode".into(),
            Self::UrlDecode => "url_decode".into(),
            Self::HttpDate => "http_date".into(),
            Self::Count => "count".into(),
            Self::Nth(position) => format!("nth({position})"),
            Self::Part { position, delimiters, count, is_word } => {
                let name = if *is_word { "word" } else { "field" };
                format!("{name}({position}, {}, {count})", quoted(delimiters))
            }
            Self::Slice(start, length) => format!("slice({start}, {length})"),
            Self::Pad(length) => format!("pad({length})"),
            Self::Add(number) => format!("add({number})"),
            Self::Subtract(less) => format!("subtract({})", quoted(less)),
            Self::Address => "address".into(),
            Self::Modulo(divisor) => format!("modulo({divisor})"),
            Self::Mask(four, six) => format!("mask({four}, {six})"),
            Self::Replace { regex, with, is_repeated } => {
                let name = if *is_repeated { "replace_all" } else { "replace" };
                format!("{name}({}, {})", quoted(regex.as_str()), quoted(with))
            }
            Self::Append(more) => format!("append({})", quoted(more)),
            Self::Default(text) => format!("default({})", quoted(text)),
            Self::Choose(yes, no) => format!("choose({}, {})", quoted(yes), quoted(no)),
            Self::Map(map) => {
                format!("map({}, {})", quoted(map.path.display()), quoted(map.method))
            }
            Self::Tally(name) => format!("tally({})", quoted(name)),
            Self::Unmark(name) => format!("unmark({})", quoted(name)),
            Self::Mark(names) => {
                format!("mark({})", names.iter().map(quoted).collect::<Vec<_>>().join(", "))
            }
        })
    }
}
