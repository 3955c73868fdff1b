//! Tokens, and the names and values that they spell.

use std::borrow::Cow;

use super::dialect::Encoding;
use super::lexer::Lexer;
use super::{Dialect, Name};
use crate::wire::NAME_LIMIT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    /// Without the outer quotes. If they are never closed, it stops short of anything that more
    /// text could give another meaning.
    pub(super) body: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword or a bare name, in ASCII.
    Word,
    /// A bare name with other characters.
    WideWord,
    Quoted(Escapes),
    String(Escapes),
    Dollar,
    Symbol(u8),
    /// Digits or a parameter.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Escapes {
    None,
    Backslash,
    /// With the character that begins one.
    Unicode(u8),
}

impl<'a> Token<'a> {
    /// `keyword` has only letters and underscores.
    #[inline(always)]
    pub(super) fn is(&self, keyword: &str) -> bool {
        self.kind == Kind::Word
            && self.body.len() == keyword.len()
            && self
                .body
                .iter()
                .zip(keyword.bytes())
                .all(|(byte, letter)| byte | 0x20 == letter | 0x20)
    }

    #[inline(always)]
    pub(super) fn is_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.is(keyword))
    }

    pub(super) fn is_constant(&self) -> bool {
        matches!(self.kind, Kind::String(_) | Kind::Dollar)
    }

    /// A name before it is folded and cut.
    pub(super) fn spelling(&self) -> Option<Cow<'a, [u8]>> {
        let escapes = match self.kind {
            Kind::Word | Kind::WideWord => return Some(self.body.into()),
            Kind::Quoted(escapes) => escapes,
            _ => return None,
        };
        let mut spelling = Cow::Borrowed(self.body);
        if self.body.contains(&b'"') {
            let pieces: Vec<_> = self.body.split(|&byte| byte == b'"').step_by(2).collect();
            spelling = pieces.join(&b'"').into();
        }
        Some(resolve_unicode(spelling, escapes))
    }

    pub(super) fn name(&self, dialect: Dialect) -> Option<Name> {
        let spelling = self.spelling()?;
        let (mut name, mut rest) = (Name::new(), &*spelling);
        while let Some(&first) = rest.first() {
            let width = match dialect.encoding {
                Encoding::Utf8 => first.leading_ones().max(1) as usize,
                _ => dialect.stride(first),
            };
            let (character, after) = rest.split_at(width.min(rest.len()));
            if name.len() + character.len() > NAME_LIMIT {
                break;
            }
            let is_quoted = matches!(self.kind, Kind::Quoted(_));
            name.push(if is_quoted { first } else { first.to_ascii_lowercase() });
            name.extend(&character[1..]);
            rest = after;
        }
        Some(name)
    }

    /// What a string constant holds.
    pub(super) fn value(&self, dialect: Dialect) -> Option<Cow<'a, [u8]>> {
        let escapes = match self.kind {
            Kind::Dollar => return Some(self.body.into()),
            Kind::String(escapes) => escapes,
            _ => return None,
        };
        if memchr::memchr2(b'\'', b'\\', self.body).is_none() {
            return Some(resolve_unicode(self.body.into(), escapes));
        }
        let (mut value, mut rest) = (Vec::new(), self.body);
        loop {
            rest = match rest {
                [] => return Some(resolve_unicode(value.into(), escapes)),
                [b'\'', b'\'', after @ ..] => {
                    value.push(b'\'');
                    after
                }
                [b'\'', after @ ..] => {
                    let mut gap = Lexer::new(after, dialect);
                    gap.skip_gap();
                    gap.rest().get(1..).unwrap_or_default()
                }
                [b'\\', after @ ..] if escapes == Escapes::Backslash => unescape(after, &mut value),
                [first, ..] => {
                    let (character, after) = rest.split_at(dialect.stride(*first).min(rest.len()));
                    value.extend(character);
                    after
                }
            };
        }
    }
}

/// Resolves the escape whose backslash came before `text`, and gives what follows it.
fn unescape<'t>(text: &'t [u8], value: &mut Vec<u8>) -> &'t [u8] {
    let (byte, rest) = match text {
        [b'0'..=b'7', ..] => number(text, 8, 3),
        [b'x', digit, ..] if digit.is_ascii_hexdigit() => number(&text[1..], 16, 2),
        [b'u', rest @ ..] => return code_point(rest, 4, value),
        [b'U', rest @ ..] => return code_point(rest, 8, value),
        [b'b', rest @ ..] => (8, rest),
        [b't', rest @ ..] => (9, rest),
        [b'n', rest @ ..] => (10, rest),
        [b'v', rest @ ..] => (11, rest),
        [b'f', rest @ ..] => (12, rest),
        [b'r', rest @ ..] => (13, rest),
        [byte @ ..0x80, rest @ ..] => (u32::from(*byte), rest),
        _ => return text,
    };
    value.push(byte as u8);
    rest
}

fn resolve_unicode(text: Cow<'_, [u8]>, escapes: Escapes) -> Cow<'_, [u8]> {
    let Escapes::Unicode(escape) = escapes else { return text };
    let (mut value, mut rest) = (Vec::new(), &*text);
    while let Some((&first, after)) = rest.split_first() {
        rest = match after {
            [b'+', digits @ ..] if first == escape => code_point(digits, 6, &mut value),
            [second, ..] if first == escape && *second != escape => {
                code_point(after, 4, &mut value)
            }
            _ => {
                value.push(first);
                after.get(usize::from(first == escape)..).unwrap_or_default()
            }
        };
    }
    value.into()
}

/// Appends a character in UTF-8. A high surrogate takes the escape that follows with it.
fn code_point<'t>(text: &'t [u8], digits: usize, value: &mut Vec<u8>) -> &'t [u8] {
    let (mut code, mut rest) = number(text, 16, digits);
    if (0xd800..0xdc00).contains(&code) {
        let low;
        (low, rest) = match rest {
            [_, b'u', after @ ..] => number(after, 16, 4),
            [_, b'U', after @ ..] => number(after, 16, 8),
            [_, b'+', after @ ..] => number(after, 16, 6),
            _ => number(rest.get(1..).unwrap_or_default(), 16, 4),
        };
        code = 0x10000 + ((code & 0x3ff) << 10 | low & 0x3ff);
    }
    let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
    value.extend(character.encode_utf8(&mut [0; 4]).bytes());
    rest
}

fn number(text: &[u8], radix: u32, most: usize) -> (u32, &[u8]) {
    let digits = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    let (number, count) =
        digits.fold((0, 0), |(sum, count), digit| (sum * radix + digit, count + 1));
    (number, &text[count..])
}
