//! Writing a traffic log's line. Nothing that a peer has sent can end it, or command a terminal.

use std::io::{self, Write};
use std::mem;
use std::net::IpAddr;

use jiff::tz::TimeZone;
use stillwell_config::log::{Converter, Manner, Part};
use stillwell_runtime::log::local_zone;

use super::values::{Calendar, Value, Values};

/// What is written as `#XX` there, besides all that is not printable ASCII.
const IN_TARGET: &[u8] = b"\"#";
const IN_CAPTURE: &[u8] = b"\"#{|}";

/// `place` is that of the first of their fields among the log's, and is moved past the last.
pub(super) fn render<'a>(
    parts: &'a [Part],
    place: &mut usize,
    values: &Values<'a>,
    line: &mut Vec<u8>,
) {
    let mut is_after_space = true;
    for part in parts {
        let was_after_space = mem::replace(&mut is_after_space, *part == Part::Space);
        match part {
            Part::Text(text) => line.extend_from_slice(text.as_bytes()),
            Part::Space => line.extend((!was_after_space).then_some(b' ')),
            Part::Field(field, manner) => {
                let value = values.of(field, *place);
                *place += 1;
                is_after_space =
                    was_after_space && matches!(value, Value::Captures { count: 0, .. });
                // A vector takes any text.
                let _ = match manner.is_fetch {
                    true => write_fetched(value, manner, line),
                    false => write_value(value, manner, line),
                };
            }
        }
    }
}

pub(super) fn write_value(value: Value<'_>, manner: &Manner, line: &mut Vec<u8>) -> io::Result<()> {
    match value {
        Value::Absent if manner.is_quoted => line.write_all(b"\"\""),
        Value::Absent => line.write_all(b"-"),
        Value::Text(text) if text.is_empty() => write_value(Value::Absent, manner, line),
        Value::Text(text) => write_text(text.iter(), b"", manner, line),
        Value::Target(parts) => write_text(parts.into_iter().flatten(), IN_TARGET, manner, line),
        Value::Number(number, _) if manner.is_hexadecimal => write!(line, "{number:04X}"),
        Value::Number(number, true) => write!(line, "+{number}"),
        Value::Number(number, false) => write!(line, "{number}"),
        Value::Padded(number, width) => write!(line, "{number:0width$}"),
        Value::Address(IpAddr::V4(it)) if manner.is_hexadecimal => {
            write!(line, "{:08X}", it.to_bits())
        }
        Value::Address(IpAddr::V6(it)) if manner.is_hexadecimal => {
            write!(line, "{:032X}", it.to_bits())
        }
        Value::Address(address) if manner.is_quoted => write!(line, "\"{address}\""),
        Value::Address(address) => write!(line, "{address}"),
        Value::Date(time, calendar) => {
            let (zone, form) = match calendar {
                Calendar::Exact => (local_zone(time), "%d/%b/%Y:%H:%M:%S%.3f"),
                Calendar::Local => (local_zone(time), "%d/%b/%Y:%H:%M:%S %z"),
                Calendar::Utc => (TimeZone::UTC, "%d/%b/%Y:%H:%M:%S %z"),
            };
            write!(line, "{}", time.to_zoned_datetime(zone).strftime(form))
        }
        Value::Letters(letters, count) => line.write_all(&letters[..count]),
        Value::Captures { count: 0, .. } => Ok(()),
        Value::Captures { values, count, is_list } => {
            let quote = if manner.is_quoted && !is_list { "\"" } else { "" };
            let [open, between, close] = if is_list { ["", " ", ""] } else { ["{", "|", "}"] };
            let each = Manner { is_quoted: manner.is_quoted && is_list, ..manner.clone() };
            write!(line, "{quote}{open}")?;
            for index in 0..count {
                line.write_all(if index == 0 { b"" } else { between.as_bytes() })?;
                match values.get(index).and_then(Option::as_ref) {
                    Some(value) => write_text(value, IN_CAPTURE, &each, line)?,
                    None if is_list => write_value(Value::Absent, &each, line)?,
                    None => {}
                }
            }
            write!(line, "{close}{quote}")
        }
    }
}

pub(super) fn write_fetched(
    value: Value<'_>,
    manner: &Manner,
    line: &mut Vec<u8>,
) -> io::Result<()> {
    let (mut text, mut converters) = (Vec::new(), &manner.converters[..]);
    match (value, converters) {
        (Value::Absent, _) => return write_value(Value::Absent, manner, line),
        (Value::Number(number, _), [Converter::Hex, rest @ ..]) => {
            converters = rest;
            write!(text, "{number:016X}")?;
        }
        (Value::Text(given), _) => text = given.into_owned(),
        (Value::Target(parts), _) => text = parts.concat(),
        (other, _) => write_value(other, &Manner::default(), &mut text)?,
    }
    for converter in converters {
        match converter {
            Converter::Lower => text.make_ascii_lowercase(),
            Converter::Upper => text.make_ascii_uppercase(),
            Converter::Hex => {
                text = text.iter().flat_map(|it| format!("{it:02X}").into_bytes()).collect()
            }
            Converter::Json => text = for_json(&text)?,
        }
    }
    write_value(Value::Text(text.into()), manner, line)
}

fn for_json(text: &[u8]) -> io::Result<Vec<u8>> {
    let mut escaped = Vec::new();
    for unit in String::from_utf8_lossy(text).encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ (b'"' | b'\\' | b'/')) => escaped.extend([b'\\', byte]),
            Ok(byte @ b' '..=b'~') => escaped.push(byte),
            _ => write!(escaped, "\\u{unit:04x}")?,
        }
    }
    Ok(escaped)
}

fn write_text<'a>(
    text: impl IntoIterator<Item = &'a u8>,
    special: &[u8],
    manner: &Manner,
    line: &mut Vec<u8>,
) -> io::Result<()> {
    line.extend(manner.is_quoted.then_some(b'"'));
    for &byte in text {
        if !matches!(byte, b' '..=b'~') || special.contains(&byte) {
            write!(line, "#{byte:02X}")?;
        } else if manner.is_escaped && b"\"\\]".contains(&byte) {
            line.extend([b'\\', byte]);
        } else {
            line.push(byte);
        }
    }
    line.extend(manner.is_quoted.then_some(b'"'));
    Ok(())
}
