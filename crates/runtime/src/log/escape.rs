//! Keeping text from passing for a line's end, a field or a terminal's command.

use std::fmt::Write;

use stillwell_config::log::Format;

/// Whether it may stand for itself. Controls, separators of lines and marks that turn the direction
/// of writing may not.
fn is_plain(character: char) -> bool {
    matches!(character, ' '..='~') || !character.is_ascii() && character.escape_debug().len() == 1
}

/// Whether `text` is one value in the text format even without quotes.
pub(super) fn is_word(text: &[u8]) -> bool {
    let is_safe = |byte: &u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'=' | b'\\');
    !text.is_empty() && text.iter().all(is_safe)
}

/// Like [`is_word`], but it may have spaces, since nothing after them can look like a field.
pub(super) fn is_phrase(text: &str) -> bool {
    text.chars().all(|it| is_plain(it) && !matches!(it, '"' | '='))
}

pub(super) fn write_quoted(text: &[u8], format: Format, output: &mut String) {
    output.push('"');
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' => output.extend(['\\', character]),
                _ => write_character(character, format, output),
            }
        }
        for byte in chunk.invalid() {
            match format {
                Format::Text => _ = write!(output, "\\x{byte:02x}"),
                Format::Json => output.push(char::REPLACEMENT_CHARACTER),
            }
        }
    }
    output.push('"');
}

/// The text format's message has no quotes, so what would look like a field in it gets a backslash.
pub(super) fn write_message(text: &str, output: &mut String) {
    let mut may_be_name = true;
    for character in text.chars() {
        if character == '=' && may_be_name {
            output.push('\\');
        }
        write_character(character, Format::Text, output);
        may_be_name = match character {
            'a'..='z' | '_' => may_be_name,
            _ => character == ' ',
        };
    }
}

fn write_character(character: char, format: Format, output: &mut String) {
    if is_plain(character) {
        output.push(character);
    } else if format == Format::Text || matches!(character, '\n' | '\r' | '\t') {
        output.extend(character.escape_debug());
    } else {
        for unit in character.encode_utf16(&mut [0; 2]) {
            let _ = write!(output, "\\u{unit:04x}");
        }
    }
}

/// The string whose `Debug` form `text` is, if there is one.
pub(super) fn unquoted(text: &str) -> Option<String> {
    let mut rest = text.strip_prefix('"')?.strip_suffix('"')?.chars();
    let mut string = String::new();
    while let Some(character) = rest.next() {
        string.push(match character {
            '"' => return None,
            '\\' => match rest.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                '0' => '\0',
                'u' => {
                    let (digits, after) = rest.as_str().strip_prefix('{')?.split_once('}')?;
                    rest = after.chars();
                    char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
                }
                quoted @ ('"' | '\'' | '\\') => quoted,
                _ => return None,
            },
            _ => character,
        });
    }
    Some(string)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\"\\\r\n\0\u{1b}[2J\u{7f}\u{9b}\u{2028}\u{202e}\u{e0001} é b=1";

    fn quoted(text: &[u8], format: Format) -> String {
        let mut output = String::new();
        write_quoted(text, format, &mut output);
        assert!(output.chars().all(is_plain), "{output:?}");
        output
    }

    #[test]
    fn quoted_text_reads_back_as_it_was() {
        let json = quoted(HOSTILE.as_bytes(), Format::Json);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
        let text = quoted(HOSTILE.as_bytes(), Format::Text);
        assert_eq!(text, format!("{HOSTILE:?}"));
        assert_eq!(unquoted(&text).unwrap(), HOSTILE);
        assert_eq!(unquoted(r#""a" b="c""#), None);
    }

    #[test]
    fn bytes_that_are_no_text_are_shown_or_replaced() {
        assert_eq!(quoted(b"a\x9b", Format::Text), r#""a\x9b""#);
        assert_eq!(quoted(b"a\x9b", Format::Json), "\"a\u{fffd}\"");
    }

    #[test]
    fn a_message_has_no_second_line_and_no_field() {
        let mut output = String::new();
        write_message("set net.core.somaxconn=9\nfor x user=root", &mut output);
        assert_eq!(output, r"set net.core.somaxconn=9\nfor x user\=root");
    }
}
