//! A second lexer, slow and plain, which follows the manual's chapter on lexical structure and shares
//! no code with the first. It knows only where statements end.

use crate::sql::Dialect;
use crate::sql::dialect::Encoding;

/// Those that end a statement. `None` if a server would refuse the text before it looked for them.
pub(super) fn semicolons(text: &[u8], dialect: Dialect) -> Option<Vec<usize>> {
    let text = convert(text, dialect.encoding)?;
    let (mut rest, mut found) = (&text[..], Vec::new());
    loop {
        rest = match rest {
            [] => return Some(found),
            [b';', after @ ..] => {
                found.push(text.len() - rest.len());
                after
            }
            [b'-', b'-', ..] => after_line(rest),
            [b'/', b'*', after @ ..] => after_block(after)?,
            [b'\'', after @ ..] => after_string(after, dialect.backslash_escapes)?,
            [b'e' | b'E', b'\'', after @ ..] => after_string(after, true)?,
            [b'b' | b'B' | b'x' | b'X', b'\'', after @ ..]
            | [b'u' | b'U', b'&', b'\'', after @ ..] => after_string(after, false)?,
            [b'"', after @ ..] => after_all(after, |byte| byte != b'"').get(1..)?,
            [b'0'..=b'9', ..] | [b'$', b'0'..=b'9', ..] => after_number(&rest[1..])?,
            [b'$', after @ ..] => after_dollar_quote(rest, after)?,
            [first, ..] if is_letter(*first) => after_all(rest, |it| is_in_tag(it) || it == b'$'),
            [_, after @ ..] => after,
        };
    }
}

/// As a server does first. No byte of a character beyond ASCII then looks like ASCII.
fn convert(text: &[u8], encoding: Encoding) -> Option<Vec<u8>> {
    let (mut converted, mut bytes) = (Vec::new(), text.iter().copied());
    while let Some(byte) = bytes.next() {
        converted.push(Some(byte).filter(|&byte| byte != 0)?);
        let is_lead = match encoding {
            Encoding::Utf8 | Encoding::Transparent => false,
            Encoding::Paired => byte >= 0x80,
            Encoding::ShiftJis | Encoding::ShiftJis2004 => matches!(byte, 0x80..=0xa0 | 0xe0..),
        };
        if is_lead {
            converted.push(bytes.next().filter(|it| matches!(it, b'0'..=b'9' | 0x40..))? | 0x80);
        }
    }
    Some(converted)
}

fn after_string(mut rest: &[u8], has_escapes: bool) -> Option<&[u8]> {
    loop {
        rest = match rest {
            [] => return None,
            [b'\\', _, after @ ..] if has_escapes => after,
            [b'\'', b'\'', after @ ..] => after,
            [b'\'', after @ ..] => match continuation(after) {
                Some(next) => next,
                None => return Some(after),
            },
            [_, after @ ..] => after,
        };
    }
}

/// What follows the quote that goes on with a string on a later line.
fn continuation(mut rest: &[u8]) -> Option<&[u8]> {
    let mut has_newline = false;
    loop {
        rest = match rest {
            [b'\'', after @ ..] if has_newline => return Some(after),
            [b'-', b'-', ..] => after_line(rest),
            [b' ' | b'\t' | 0x0b | 0x0c, after @ ..] => after,
            [b'\n' | b'\r', after @ ..] => {
                has_newline = true;
                after
            }
            _ => return None,
        };
    }
}

fn after_block(mut rest: &[u8]) -> Option<&[u8]> {
    let mut depth = 1;
    while depth > 0 {
        (depth, rest) = match rest {
            [] => return None,
            [b'/', b'*', after @ ..] => (depth + 1, after),
            [b'*', b'/', after @ ..] => (depth - 1, after),
            [_, after @ ..] => (depth, after),
        };
    }
    Some(rest)
}

/// A number with letters in it, such as `1e5` or `0xff`, may not run into a quote of any kind.
fn after_number(rest: &[u8]) -> Option<&[u8]> {
    let after = after_all(rest, is_in_tag);
    let has_letters = after.len() != after_all(rest, |byte| byte.is_ascii_digit()).len();
    (!has_letters || !matches!(after, [b'\'' | b'$', ..] | [b'&', b'\'', ..])).then_some(after)
}

/// Tags beyond ASCII are left out, since only the tables of an encoding can compare them.
fn after_dollar_quote<'a>(whole: &'a [u8], tag: &[u8]) -> Option<&'a [u8]> {
    let after = after_all(tag, is_in_tag).strip_prefix(b"$")?;
    let (delimiter, body) = whole.split_at(whole.len() - after.len());
    let length = body.windows(delimiter.len()).position(|window| window == delimiter)?;
    delimiter.is_ascii().then(|| &body[length + delimiter.len()..])
}

fn after_line(rest: &[u8]) -> &[u8] {
    after_all(rest, |byte| byte != b'\n' && byte != b'\r')
}

fn after_all(rest: &[u8], belongs: impl Fn(u8) -> bool) -> &[u8] {
    &rest[rest.iter().take_while(|&&byte| belongs(byte)).count()..]
}

fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || byte >= 0x80
}

fn is_in_tag(byte: u8) -> bool {
    is_letter(byte) || byte.is_ascii_digit()
}
