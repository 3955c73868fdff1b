//! Filling in placeholders, so that what a client wrote stays a value wherever it lands.

use std::cell::OnceCell;

use percent_encoding::percent_encode_byte;
use smallvec::{SmallVec, smallvec};
use stillwell_config::policy::{Filter, Piece, Place, Placeholder, Template};
use stillwell_runtime::net::Buffer;

use super::condition::Condition;
use super::facts::Facts;
use super::path::{self, is_unreserved};
use super::placeholders;
use super::value::{Value, Values};
use super::values;
use crate::failure::Failure;

/// What a value is already, which decides what is left to escape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Spelling {
    #[default]
    Plain,
    /// From the configuration, whose author knows where it goes.
    Literal,
    /// A whole path, perhaps with its query.
    Reference,
    PartOfPath,
    Query,
}

#[derive(Default)]
pub(super) struct Captures {
    groups: Vec<Vec<u8>>,
    spelling: Spelling,
}

impl Captures {
    pub(super) fn new(found: &regex::bytes::Captures<'_>, spelling: Spelling) -> Self {
        let groups = found.iter().map(|it| it.map_or(Vec::new(), |it| it.as_bytes().to_vec()));
        Self { groups: groups.collect(), spelling }
    }

    /// `found` is in the decoded form of `path`. The groups keep their escapes.
    pub(super) fn of_path(found: &regex::bytes::Captures<'_>, path: &[u8]) -> Self {
        let ranges = found.iter().map(|group| group.map_or(0..0, |group| group.range()));
        let groups = ranges.map(|range| path[path::locate(path, range)].to_vec());
        Self { groups: groups.collect(), spelling: Spelling::PartOfPath }
    }
}

/// What one rule's placeholders stand for.
pub(super) struct Scope<'s> {
    pub(super) facts: &'s Facts<'s>,
    when: &'s Condition,
    captures: OnceCell<Captures>,
    /// Values are escaped only where the message could not hold them.
    pub(super) is_verbatim: bool,
}

impl<'s> Scope<'s> {
    pub(super) fn new(facts: &'s Facts<'s>, when: &'s Condition) -> Self {
        Self { facts, when, captures: OnceCell::new(), is_verbatim: false }
    }

    pub(super) fn verbatim(self, is_verbatim: bool) -> Self {
        Self { is_verbatim, ..self }
    }

    /// With other captures than those of the condition.
    pub(super) fn capturing(&self, captures: Captures) -> Self {
        Self { captures: captures.into(), ..*self }
    }

    /// The configuration has seen to it that only this site's names can be in the URL's host. What
    /// is left is that a path could slide into the host's place.
    pub(super) fn location(&self, template: &Template) -> Result<Vec<u8>, Failure> {
        if self.is_verbatim {
            return Ok(self.render(template, Place::Header).to_vec());
        }
        let start = template.start_of_url();
        let mut location = self.render(template, start).to_vec();
        if start == Place::Path {
            let slashes = location.iter().take_while(|&&byte| byte == b'/').count();
            location.drain(..slashes.saturating_sub(1));
        } else if let Some(slash) = location.iter().position(|&byte| byte == b'/')
            && matches!(location[slash..], [_, b'/'] | [_, b'/', b'/', ..])
        {
            return Err(Failure::BadHost);
        }
        // What is left of `?{query}` without a query.
        location.pop_if(|last| *last == b'?');
        Ok(location)
    }

    pub(super) fn render(&self, template: &Template, start: Place) -> Buffer {
        let mut output = Buffer::new();
        for (piece, place) in template.placed(start) {
            let (value, spelling) = self.value(piece, place);
            // Two slashes would be those before a host that has turned out empty.
            let has_slash_to_spare = (place == Place::Path && spelling != Spelling::Literal)
                && !self.is_verbatim
                && (output.ends_with(b"/") && !output.ends_with(b"//"));
            let value = value.strip_prefix(b"/").filter(|_| has_slash_to_spare).unwrap_or(&value);
            let is_fit = |&byte: &u8| {
                may_stay(byte, spelling, place)
                    || self.is_verbatim && byte > b' ' && !b"#\x7f".contains(&byte)
            };
            for run in value.split_inclusive(|byte| !is_fit(byte)) {
                match run {
                    [fit @ .., last] if !is_fit(last) => {
                        output.extend_from_slice(fit);
                        output.extend_from_slice(percent_encode_byte(*last).as_bytes());
                    }
                    _ => output.extend_from_slice(run),
                }
            }
        }
        output
    }

    /// Without any escapes, so it is not fit for a head.
    pub(super) fn text(&self, template: &Template) -> Vec<u8> {
        let mut output = Vec::new();
        for piece in &template.0 {
            output.extend_from_slice(&self.value(piece, Place::Header).0);
        }
        output
    }

    /// The last of [`Self::all`].
    pub(super) fn last<'v>(&'v self, template: &'v Template) -> Option<Value<'v>> {
        self.all(template).pop()
    }

    /// A placeholder that stands alone may have no value, or several.
    pub(super) fn all<'v>(&'v self, template: &'v Template) -> Values<'v> {
        match &template.0[..] {
            [piece] => self.values(piece),
            _ => smallvec![self.text(template).into()],
        }
    }

    fn values<'v>(&'v self, piece: &'v Piece) -> Values<'v> {
        let request = self.facts.request;
        let is_known = match piece {
            Piece::Named(family, name) => return values::named(*family, name, self.facts),
            Piece::Filtered(bare, filters) => {
                let apply = |values, filter| values::filtered(values, filter, self);
                return filters.iter().fold(self.values(bare), apply);
            }
            Piece::Header(name) => request.is_some_and(|head| head.value(name).is_some()),
            Piece::Value(Placeholder::Query) => request.is_some_and(|head| head.query().is_some()),
            _ => false,
        };
        let (value, _) = self.value(piece, Place::Header);
        if is_known || !value.is_empty() { smallvec![value] } else { Values::new() }
    }

    fn value<'v>(&'v self, piece: &'v Piece, place: Place) -> (Value<'v>, Spelling) {
        match piece {
            Piece::Text(text) => (text.as_bytes().into(), Spelling::Literal),
            Piece::Value(placeholder) => placeholders::value(*placeholder, place, self.facts),
            Piece::Header(name) => {
                let lines = self.facts.request.into_iter().flat_map(|head| head.values(name));
                let lines: SmallVec<[_; 2]> = lines.collect();
                let joined = match lines[..] {
                    [line] => line.into(),
                    _ => lines.join(&b", "[..]).into(),
                };
                (joined, Spelling::Plain)
            }
            Piece::Capture(number) => {
                let captures = self.captures.get_or_init(|| self.when.captures(self.facts));
                let group = captures.groups.get(*number).map(Vec::as_slice);
                (group.unwrap_or_default().into(), captures.spelling)
            }
            Piece::Named(..) | Piece::Filtered(..) => {
                let keeps_escapes = |filter: &Filter| {
                    use Filter::{Lower, Part, Replace, Upper};
                    matches!(filter, Lower | Upper | Part { .. } | Replace { .. })
                };
                let is_of_path = *piece.bare() == Piece::Value(Placeholder::Path)
                    && piece.filters().iter().all(keeps_escapes);
                let spelling = if is_of_path { Spelling::PartOfPath } else { Spelling::Plain };
                (self.values(piece).pop().unwrap_or(Value::EMPTY), spelling)
            }
        }
    }
}

/// Any other byte is percent-encoded. Browsers take `\` for `/`.
fn may_stay(byte: u8, spelling: Spelling, place: Place) -> bool {
    let is_all_but = |unwanted: &[u8]| byte.is_ascii_graphic() && !unwanted.contains(&byte);
    match (place, spelling) {
        (Place::Header, _) => byte == b'\t' || !byte.is_ascii_control(),
        _ if is_unreserved(byte) => true,
        (_, Spelling::Literal) => is_all_but(b"\\"),
        (Place::Site, _) => b":[]".contains(&byte),
        (_, Spelling::Plain) => false,
        (Place::Path, Spelling::Reference) | (Place::Query, Spelling::Query) => is_all_but(b"\\#"),
        (Place::Path, Spelling::PartOfPath | Spelling::Query) => is_all_but(b"\\#?"),
        // Decoded once, the parameter is the URL that was asked for, or the name that was in it.
        (Place::Query, Spelling::Reference) => byte == b'/',
        (Place::Query, Spelling::PartOfPath) => b"/%".contains(&byte),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use stillwell_config::policy;
    use stillwell_runtime::Origin;

    use super::*;
    use crate::rules::Venue;
    use crate::rules::facts::Visitor;
    use crate::wire::Text;

    fn location(template: &str, target: &str, captured: &[u8]) -> Result<String, Failure> {
        let head = format!("GET {target} HTTP/1.1\r\nHost: Site.example:81\r\n\r\n");
        let (head, venue) = (Text(Buffer::from(head.as_bytes())), Venue::default());
        let visitor = Visitor::new(Origin::UNKNOWN, &venue);
        let (facts, when) =
            (Facts::new(&visitor, &head), Condition::of_tcp(&policy::Condition::default()));
        let captures = Captures { groups: vec![captured.to_vec()], spelling: Spelling::Plain };
        let scope = Scope::new(&facts, &when).capturing(captures);
        Ok(String::from_utf8(scope.location(&template.parse().unwrap())?).unwrap())
    }

    #[test]
    fn a_value_is_escaped_for_its_place() {
        let next = location("/login?next={target}&x={0}", "/a%20b?c=1&d", b"&\r\n");
        assert_eq!(next.unwrap(), "/login?next=/a%2520b%3Fc%3D1%26d&x=%26%0D%0A");
        assert_eq!(location("//{host}/{path}?{query}", "/a", b"").unwrap(), "//site.example/a");
    }

    #[test]
    fn a_path_never_takes_the_place_of_a_missing_host() {
        assert_eq!(location("https://{sni}{path}", "/other.example", b""), Err(Failure::BadHost));
    }

    proptest! {
        #[test]
        fn a_redirect_stays_on_its_site(target in r"/[/\\a.@:%?]{0,8}", captured: Vec<u8>) {
            for template in ["{target}", "/{0}/{path}", "/{query}", "https://{host}{target}"] {
                let location = location(template, &target, &captured).unwrap();
                let rest = location.strip_prefix("https://site.example").unwrap_or(&location);
                prop_assert!(rest.starts_with('/') && !location.starts_with("//"), "{location}");
                prop_assert!(rest.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\'));
            }
        }
    }
}
