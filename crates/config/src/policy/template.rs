//! Text with placeholders, such as `https://{host}{target}`.

use std::fmt;
use std::str::FromStr;

use strum::{EnumString, IntoStaticStr, VariantNames};

use super::filter::{self, Filter};
use super::is_token;
use crate::suggest;

/// A word in braces is a placeholder, and `{{` is `{`. Any other brace is itself, so JSON can be
/// written as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template(pub Vec<Piece>);

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Value(Placeholder),
    /// `{header:NAME}`, of the request.
    Header(String),
    /// `{1}` and so on. `{0}` is the whole match.
    Capture(usize),
    /// `{cookie:NAME}` and its kin.
    Named(Family, String),
    /// Its first part is a placeholder without filters.
    Filtered(Box<Piece>, Vec<Filter>),
}

/// Placeholders that take a name. Each may have several values, of which a text gets the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Family {
    HeaderLine,
    /// What stands between the commas of a header.
    HeaderItem,
    ResponseHeaderLine,
    ResponseHeaderItem,
    Cookie,
    /// Of the query.
    Parameter,
    Variable,
    /// How many of a backend's servers are in service. The name may be `BACKEND/SERVER`.
    Servers,
}

impl Piece {
    /// Without its filters.
    pub fn bare(&self) -> &Self {
        if let Self::Filtered(bare, _) = self { bare } else { self }
    }

    pub fn filters(&self) -> &[Filter] {
        if let Self::Filtered(_, filters) = self { filters } else { &[] }
    }

    pub(super) fn has_filters(&self) -> bool {
        !self.filters().is_empty()
    }

    pub fn is_of_response(&self) -> bool {
        matches!(
            self.bare(),
            Self::Value(Placeholder::Status | Placeholder::Server)
                | Self::Named(Family::ResponseHeaderLine | Family::ResponseHeaderItem, _)
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Placeholder {
    Source,
    SourcePort,
    Destination,
    DestinationPort,
    Scheme,
    Method,
    Host,
    /// The Host header as it is, with its port.
    Authority,
    Path,
    Query,
    /// The path and the query.
    Target,
    RequestId,
    Sni,
    ClientSubject,
    ClientName,
    /// Whom `basic_auth` has let in.
    User,
    /// `1` or `0`.
    Tls,
    TlsVersion,
    TlsCipher,
    /// What a TCP client has sent so far.
    Payload,
    /// `1.0`, `1.1` or `2.0`.
    Version,
    Status,
    Listener,
    Backend,
    /// The one that has answered.
    Server,
    /// In seconds since 1970.
    Time,
    TimeMs,
    /// Counts up each time that it is used.
    Serial,
    ProcessId,
    /// The machine's.
    HostName,
    /// Of 32 bits.
    Random,
    Uuid,
}

/// Where a value lands, which decides what must be escaped in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Header,
    /// The scheme, host and port of a URL.
    Site,
    Path,
    Query,
}

impl Template {
    /// Where it begins, if it is a URL or a reference to one.
    pub fn start_of_url(&self) -> Place {
        match self.0.first() {
            Some(Piece::Text(text)) if text.starts_with('/') && !text.starts_with("//") => {
                Place::Path
            }
            Some(Piece::Value(Placeholder::Path | Placeholder::Target)) => Place::Path,
            _ => Place::Site,
        }
    }

    /// Each piece with the place that it has taken the text to.
    pub fn placed(&self, mut place: Place) -> impl Iterator<Item = (&Piece, Place)> {
        self.0.iter().enumerate().map(move |(index, piece)| {
            place = match (place, piece) {
                (Place::Site | Place::Path, Piece::Text(text)) if text.contains(['?', '#']) => {
                    Place::Query
                }
                (Place::Site, Piece::Text(text)) if ends_site(text, index == 0) => Place::Path,
                (Place::Site, Piece::Value(Placeholder::Path | Placeholder::Target)) => Place::Path,
                _ => place,
            };
            (piece, place)
        })
    }

    /// Its pieces, and those in the arguments of their filters.
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        let inner = self.0.iter().flat_map(Piece::filters).flat_map(|filter| match filter {
            Filter::Append(more) | Filter::Subtract(more) | Filter::Replace { with: more, .. } => {
                &more.0[..]
            }
            _ => &[],
        });
        self.0.iter().chain(inner)
    }

    pub(super) fn last_capture(&self) -> Option<usize> {
        let number =
            |piece: &Piece| if let Piece::Capture(it) = piece.bare() { Some(*it) } else { None };
        self.0.iter().filter_map(number).max()
    }

    fn push_text(&mut self, more: &str) {
        match self.0.last_mut() {
            Some(Piece::Text(text)) => text.push_str(more),
            _ if more.is_empty() => {}
            _ => self.0.push(Piece::Text(more.to_owned())),
        }
    }
}

/// Whether `text` has a slash besides the two that begin a host.
fn ends_site(text: &str, is_first: bool) -> bool {
    let bare = text.strip_prefix("//").filter(|_| is_first);
    bare.map_or_else(|| text.replacen("://", "", 1).contains('/'), |rest| rest.contains('/'))
}

impl FromStr for Template {
    /// Advice on a placeholder that does not exist.
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let mut template = Self::default();
        while let Some((before, after)) = rest.split_once('{') {
            template.push_text(before);
            if let Some((filtered, after)) = filtered(after)? {
                template.0.push(filtered);
                rest = after;
            } else if let Some((word, after)) = enclosed(after).filter(|it| is_word(it.0)) {
                template.0.push(piece(word)?);
                rest = after;
            } else {
                template.push_text("{");
                rest = after.strip_prefix('{').unwrap_or(after);
            }
        }
        template.push_text(rest);
        Ok(template)
    }
}

/// The placeholder with filters that `text` begins with, and what follows its `}`.
fn filtered(text: &str) -> Result<Option<(Piece, &str)>, String> {
    let (word, mut rest) = text.split_at(text.find(['|', '{', '}']).unwrap_or(text.len()));
    let bare = (rest.starts_with('|') && is_word(word)).then(|| piece(word));
    let Some(Ok(bare)) = bare else { return Ok(None) };
    let filters = filter::take_all(&mut rest)?;
    let rest = rest.strip_prefix('}').ok_or("a `}` follows the last filter")?;
    Ok(Some((Piece::Filtered(Box::new(bare), filters), rest)))
}

/// What stands before and after the next brace, if that is a closing one.
fn enclosed(text: &str) -> Option<(&str, &str)> {
    let (inside, after) = text.split_at(text.find(['{', '}'])?);
    Some((inside, after.strip_prefix('}')?))
}

fn is_word(text: &str) -> bool {
    let is_named = text
        .split_once(':')
        .is_some_and(|(family, name)| family.parse::<Family>().is_ok() && is_name(name));
    is_named
        || text.starts_with(|it: char| it.is_ascii_alphanumeric()) && text.split(':').all(is_token)
}

/// Whether `text` can follow the `:` in a placeholder.
pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_graphic() && !b"{}|\"".contains(&it))
}

fn piece(word: &str) -> Result<Piece, String> {
    if let Some(name) = word.strip_prefix("header:").filter(|name| is_token(name)) {
        return Ok(Piece::Header(name.to_owned()));
    }
    if let Some((Ok(family), name)) = word.split_once(':').map(|it| (it.0.parse(), it.1)) {
        return Ok(Piece::Named(family, name.to_owned()));
    }
    let known = word.parse().map(Piece::Capture).or_else(|_| word.parse().map(Piece::Value));
    known.map_err(|_| match suggest::nearest(word, Placeholder::VARIANTS) {
        Some(meant) => format!("did you mean `{{{meant}}}`?"),
        None => format!(
            "expected `header:NAME`, a capture's number, {}; for a literal `{{`, write `{{{{`",
            suggest::either(Placeholder::VARIANTS)
        ),
    })
}

impl fmt::Display for Template {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Text(text) => formatter.write_str(&text.replace('{', "{{")),
            _ => write!(formatter, "{{{}}}", spelling(piece)),
        })
    }
}

/// What stands between a placeholder's braces.
fn spelling(piece: &Piece) -> String {
    match piece {
        Piece::Text(text) => text.clone(),
        Piece::Value(placeholder) => <&str>::from(placeholder).to_owned(),
        Piece::Header(name) => format!("header:{name}"),
        Piece::Capture(number) => number.to_string(),
        Piece::Named(family, name) => format!("{}:{name}", <&str>::from(family)),
        Piece::Filtered(bare, filters) => {
            filters.iter().fold(spelling(bare), |text, filter| format!("{text}|{filter}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn json_needs_no_escapes() {
        let json = r#"{"group":{"max_age":1},"endpoints":[{}]}"#;
        assert_eq!(json.parse(), Ok(Template(vec![Piece::Text(json.into())])));
    }

    proptest! {
        #[test]
        fn what_is_printed_is_read_as_the_same(text in r"(\{|\}|1|host|header:|cookie:|\|lower|\|default\('|'\)|'|é| ){0,12}") {
            if let Ok(template) = text.parse::<Template>() {
                prop_assert_eq!(template.to_string().parse(), Ok(template));
            }
        }
    }
}
