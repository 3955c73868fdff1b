//! Quotes, escapes and comments.

use super::Variables;
use crate::import::draft;
use crate::import::report::Fault;

#[derive(Default)]
struct Words {
    whole: Vec<String>,
    /// An escape may give part of a character.
    begun: Option<Vec<u8>>,
}

pub(super) fn split(line: &str, variables: &Variables<'_>) -> Result<Vec<String>, Fault> {
    let (mut words, mut quote, mut rest) = (Words::default(), None, line);
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        match (next, quote) {
            ('#', None) => break,
            (' ' | '\t' | '\x0b' | '\x0c', None) => words.end()?,
            ('"' | '\'', None) => {
                quote = Some(next);
                words.add(b"");
            }
            _ if quote == Some(next) => quote = None,
            ('\\', None | Some('"')) => words.add(&[escape(&mut rest, quote.is_some())?]),
            ('$', Some('"')) => {
                let (value, is_list) = variables.take_reference(&mut rest)?;
                words.add_value(&value, is_list)?;
            }
            _ => words.add(next.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    if let Some(quote) = quote {
        return Err(Fault::new(format!("a quote ({quote}) is not closed")));
    }
    words.end()?;
    Ok(words.whole)
}

/// `rest` follows a backslash, which stands for itself unless it begins a known escape.
fn escape(rest: &mut &str, is_quoted: bool) -> Result<u8, Fault> {
    let (byte, length) = match rest.as_bytes() {
        [byte @ (b' ' | b'\\' | b'#' | b'\'' | b'"'), ..] => (*byte, 1),
        [b'$', ..] if is_quoted => (b'$', 1),
        [b't', ..] => (b'\t', 1),
        [b'n', ..] => (b'\n', 1),
        [b'r', ..] => (b'\r', 1),
        [b'x', ..] => {
            let digits = rest.get(1..3).filter(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
            let byte = digits.and_then(|it| u8::from_str_radix(it, 16).ok()).filter(|it| *it != 0);
            (
                byte.ok_or_else(|| {
                    Fault::new("`\\x` takes two hexadecimal digits, from 01 to ff")
                })?,
                3,
            )
        }
        _ => (b'\\', 0),
    };
    *rest = &rest[length..];
    Ok(byte)
}

impl Words {
    fn add(&mut self, bytes: &[u8]) {
        self.begun.get_or_insert_default().extend(bytes);
    }

    fn add_value(&mut self, value: &str, is_list: bool) -> Result<(), Fault> {
        if !is_list {
            self.add(value.as_bytes());
            return Ok(());
        }
        if draft::has_variable(value) {
            return Err(Fault::new(format!(
                "`{value}` is several words, so it cannot be converted"
            ))
            .help("write the words here"));
        }
        for (index, word) in value.split_ascii_whitespace().enumerate() {
            if index > 0 {
                self.end()?;
            }
            self.add(word.as_bytes());
        }
        Ok(())
    }

    fn end(&mut self) -> Result<(), Fault> {
        let word = self.begun.take().map(String::from_utf8).transpose();
        self.whole.extend(word.map_err(|_| Fault::new("the `\\x` escapes here are not UTF-8"))?);
        Ok(())
    }
}
