//! The values of placeholders that can have none or several, and the filters that they go through.

use std::net::IpAddr;
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipnet::IpNet;
use percent_encoding::{percent_decode, percent_encode_byte};
use smallvec::smallvec;
use stillwell_config::policy::{Family, Filter, Pattern, Place, Template, address_in, number_in};

use super::facts::Facts;
use super::path::is_unreserved;
use super::render::{Captures, Scope, Spelling};
use super::value::{Value, Values};
use crate::wire::Text;

/// Filters make no longer value. Each `replace_all` could otherwise square the length.
const MAX_LENGTH: usize = 128 * 1024;

pub(super) fn named<'v>(family: Family, name: &'v str, facts: &'v Facts<'_>) -> Values<'v> {
    let lines = |head: Option<&'v Text>, name| head.into_iter().flat_map(move |it| it.values(name));
    let value_of = |pair: &'v [u8]| {
        let rest = pair.trim_ascii().strip_prefix(name.as_bytes())?.trim_ascii_start();
        Some(Value::from(rest.strip_prefix(b"=")?.trim_ascii_start()))
    };
    match family {
        Family::HeaderLine => lines(facts.request, name).map(Value::from).collect(),
        Family::HeaderItem => lines(facts.request, name).flat_map(items).map(Value::from).collect(),
        Family::ResponseHeaderLine => lines(facts.response, name).map(Value::from).collect(),
        Family::ResponseHeaderItem => {
            lines(facts.response, name).flat_map(items).map(Value::from).collect()
        }
        Family::Cookie => (lines(facts.request, "cookie"))
            .flat_map(|line| line.split(|byte| b";,".contains(byte)))
            .filter_map(value_of)
            .collect(),
        Family::Parameter => {
            facts.query().split(|byte| b"&;".contains(byte)).filter_map(value_of).collect()
        }
        Family::Variable => facts.visitor.variable(name).map(Value::from).into_iter().collect(),
        Family::Servers => {
            facts.visitor.venue.commons.servers(name).map(Value::shown).into_iter().collect()
        }
    }
}

/// What stands between a line's commas, but for those in quotes.
pub(super) fn items(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let parts = move |byte: &u8| {
        let was_escaped = std::mem::take(&mut is_escaped);
        is_escaped = is_quoted && !was_escaped && *byte == b'\\';
        is_quoted ^= !was_escaped && *byte == b'"';
        *byte == b',' && !is_quoted
    };
    line.split(parts).map(<[u8]>::trim_ascii)
}

pub(super) fn filtered<'v>(
    mut values: Values<'v>,
    filter: &'v Filter,
    scope: &Scope<'_>,
) -> Values<'v> {
    match filter {
        Filter::Count => smallvec![Value::shown(values.len())],
        Filter::Nth(position) => {
            index(*position, values.len()).map(|at| values.swap_remove(at)).into_iter().collect()
        }
        Filter::Default(text) if values.is_empty() => smallvec![text.as_bytes().into()],
        Filter::Default(_) => values,
        _ => {
            let mut room = MAX_LENGTH;
            let results = values.iter().filter_map(|value| apply(filter, value, scope));
            let fitting = results.map_while(|result| {
                room = room.checked_sub(result.len())?;
                Some(result)
            });
            fitting.collect()
        }
    }
}

fn index(position: i32, length: usize) -> Option<usize> {
    let distance = position.unsigned_abs() as usize;
    let index = if position > 0 { Some(distance - 1) } else { length.checked_sub(distance) };
    index.filter(|&index| index < length)
}

fn apply<'v>(filter: &'v Filter, value: &[u8], scope: &Scope<'_>) -> Option<Value<'v>> {
    let commons = &scope.facts.visitor.venue.commons;
    Some(match filter {
        Filter::Lower => value.iter().map(u8::to_ascii_lowercase).collect(),
        Filter::Upper => value.iter().map(u8::to_ascii_uppercase).collect(),
        Filter::Length => Value::shown(value.len()),
        Filter::Hex => hexadecimal(value).into_bytes().into(),
        Filter::Base64 => STANDARD.encode(value).into_bytes().into(),
        Filter::FromBase64 => STANDARD.decode(value).ok()?.into(),
        Filter::UrlEncode => {
            let spelling = |&byte: &u8| match is_unreserved(byte) {
                true => vec![byte],
                false => percent_encode_byte(byte).into(),
            };
            value.iter().flat_map(spelling).collect()
        }
        Filter::UrlDecode => percent_decode(value).collect(),
        Filter::HttpDate => http_date(parsed(value)?).into_bytes().into(),
        Filter::Part { position, delimiters, count, is_word } => {
            part(value, *position, delimiters.as_bytes(), *count as usize, *is_word)?
                .iter()
                .copied()
                .collect()
        }
        Filter::Slice(start, length) => {
            value.iter().skip(*start as usize).take(*length as usize).copied().collect()
        }
        Filter::Pad(length) => {
            [&vec![b'0'; (*length as usize).saturating_sub(value.len())], value].concat().into()
        }
        Filter::Add(more) => Value::shown(number_in(value)?.saturating_add(*more)),
        Filter::Subtract(less) => {
            Value::shown(number_in(value)?.saturating_sub(number_in(&scope.last(less)?)?))
        }
        Filter::Address => Value::shown(address_in(value)?),
        Filter::Modulo(divisor) => Value::shown(number_in(value)?.checked_rem((*divisor).into())?),
        Filter::Mask(four, six) => {
            let address = address_in(value)?;
            let length = if address.is_ipv4() { *four } else { *six };
            Value::shown(IpNet::new(address, length as u8).ok()?.network())
        }
        Filter::Replace { regex, with, is_repeated } => {
            replaced(value, regex, with, *is_repeated, scope)?.into()
        }
        Filter::Append(more) => [value, &scope.render(more, Place::Header)].concat().into(),
        Filter::Choose(yes, no) => if number_in(value)? == 0 { no } else { yes }.as_bytes().into(),
        Filter::Map(map) => {
            let (keys, values) = map.entries.as_deref()?;
            values.get(keys.find(value)?)?.as_bytes().into()
        }
        Filter::Tally(name) => Value::shown(commons.tally(name)?.read(value, Instant::now())),
        Filter::Unmark(name) => Value::shown(commons.tally(name)?.unmark(value, Instant::now())),
        Filter::Mark(names) => {
            let tallies = names.iter().filter_map(|name| commons.tally(name));
            Value::shown(tallies.map(|it| it.mark(value, Instant::now())).reduce(|first, _| first)?)
        }
        Filter::Count | Filter::Nth(_) | Filter::Default(_) => return None,
    })
}

fn parsed<T: std::str::FromStr>(value: &[u8]) -> Option<T> {
    str::from_utf8(value).ok()?.parse().ok()
}

/// The formatter panics on a year of five digits, which 32 bits don't reach.
fn http_date(seconds: u32) -> String {
    httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into()))
}

fn hexadecimal(value: &[u8]) -> String {
    match (parsed::<u64>(value), parsed::<IpAddr>(value)) {
        (Some(number), _) => format!("{number:X}"),
        (_, Some(IpAddr::V4(address))) => format!("{:08X}", address.to_bits()),
        (_, Some(IpAddr::V6(address))) => format!("{:032X}", address.to_bits()),
        _ => value.iter().map(|byte| format!("{byte:02X}")).collect(),
    }
}

/// From the end, `count` parts reach back from `position`.
fn part<'v>(
    value: &'v [u8],
    position: i32,
    delimiters: &[u8],
    count: usize,
    is_word: bool,
) -> Option<&'v [u8]> {
    let mut next = 0;
    let ranges = value.split(|byte| delimiters.contains(byte)).map(|field| {
        next += field.len() + 1;
        next - field.len() - 1..next - 1
    });
    let ranges: Vec<_> = ranges.filter(|range| !is_word || !range.is_empty()).collect();
    let (at, more) = (index(position, ranges.len())?, count.wrapping_sub(1));
    let (first, last) = match position > 0 {
        true => (at, at.saturating_add(more).min(ranges.len() - 1)),
        false => (at.saturating_sub(more), at),
    };
    Some(&value[ranges[first].start..ranges[last].end])
}

/// `None` if it would be too long.
pub(super) fn replaced(
    value: &[u8],
    regex: &Pattern,
    with: &Template,
    is_repeated: bool,
    scope: &Scope<'_>,
) -> Option<Vec<u8>> {
    let (mut output, mut end) = (Vec::new(), 0);
    for found in regex.captures_iter(value).take(if is_repeated { usize::MAX } else { 1 }) {
        let (old, scope) =
            (found.get_match(), scope.capturing(Captures::new(&found, Spelling::Plain)));
        output.extend_from_slice(&value[end..old.start()]);
        output.extend_from_slice(&scope.render(with, Place::Header));
        end = old.end();
        if is_repeated && output.len() > MAX_LENGTH {
            return None;
        }
    }
    output.extend_from_slice(&value[end..]);
    Some(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_counted_from_either_end() {
        let part = |position, count, is_word| part(b"a_b__c", position, b"_", count, is_word);
        let found = [part(2, 1, false), part(3, 1, false), part(3, 1, true), part(2, 0, false)];
        assert_eq!(found, [&b"b"[..], b"", b"c", b"b__c"].map(Some));
        assert_eq!([part(-2, 2, true), part(5, 1, false)], [Some(&b"a_b"[..]), None]);
    }

    #[test]
    fn a_comma_in_quotes_ends_no_item() {
        let found: Vec<_> = items(br#"a, "b,\",c" ,"#).collect();
        assert_eq!(found, [&b"a"[..], br#""b,\",c""#, b""]);
    }
}
