//! Numbers, times, sizes, names and addresses, as HAProxy reads them.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use crate::import::draft::{self, Value};
use crate::import::report::Fault;

/// HAProxy counts milliseconds in 31 bits.
const LONGEST_TIME: Duration = Duration::from_millis(i32::MAX as u64);

/// Where a socket listens or connects. Any part may hold a [`draft::variable`].
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Endpoint {
    /// An IPv6 `host` is in brackets, and that for every IPv4 interface is `*`. `port` is as it is
    /// written, so it may be a range or an offset.
    Network { host: String, port: Option<String> },
    /// A path, or `@` and the name of an abstract socket.
    Unix(String),
}

/// What `parse` makes of a word, unless that holds a variable, which then stays.
pub(super) fn or_variable<T: Into<Value>>(
    word: &str,
    parse: impl FnOnce(&str) -> Result<T, Fault>,
) -> Result<Value, Fault> {
    if draft::has_variable(word) { Ok(word.into()) } else { parse(word).map(Into::into) }
}

/// For a word whose meaning must be known in order to convert it.
pub(super) fn literal(word: &str) -> Result<&str, Fault> {
    if draft::has_variable(word) {
        let fault =
            Fault::new(format!("`{word}` cannot be converted without the variable's value"));
        return Err(fault.help("write the value here, or give it with `setenv` in `global`"));
    }
    Ok(word)
}

pub(super) fn count(word: &str) -> Result<u32, Fault> {
    bare(word)?.parse().map_err(|_| Fault::new(format!("`{word}` is not a whole number")))
}

pub(super) fn port(word: &str) -> Result<u32, Fault> {
    let port = bare(word)?.parse::<u16>().ok().filter(|&port| port > 0);
    port.map(u32::from).ok_or_else(|| Fault::new(format!("`{word}` is not a port from 1 to 65535")))
}

/// A bare number is of milliseconds. HAProxy rounds up to those.
pub(super) fn time(word: &str) -> Result<Duration, Fault> {
    time_in(word, Duration::from_millis(1))
}

/// A bare number is of `unit`s.
pub(super) fn time_in(word: &str, unit: Duration) -> Result<Duration, Fault> {
    let (digits, suffix) = split_number(bare(word)?);
    let micros: u128 = match suffix {
        "" => unit.as_micros(),
        "us" => 1,
        "ms" => 1_000,
        "s" | "sec" | "secs" | "second" | "seconds" => 1_000_000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000_000,
        "h" | "hr" | "hour" | "hours" => 3_600_000_000,
        "d" | "day" | "days" => 86_400_000_000,
        _ => 0,
    };
    let Some(number) = digits.parse::<u64>().ok().filter(|_| micros > 0) else {
        let help = "write a whole number, and `us`, `ms`, `s`, `m`, `h` or `d`";
        return Err(Fault::new(format!("`{word}` is not a time")).help(help));
    };
    let millis = u64::try_from((u128::from(number) * micros).div_ceil(1_000));
    let time = millis.ok().map(Duration::from_millis).filter(|time| *time <= LONGEST_TIME);
    time.ok_or_else(|| Fault::new(format!("`{word}` is too long: the most is about 24 days")))
}

/// Of bytes, or of anything else that takes `k`, `m` and `g`.
pub(super) fn size(word: &str) -> Result<usize, Fault> {
    let (digits, suffix) = split_number(literal(word)?);
    let shift = ["", "k", "m", "g"].iter().position(|unit| unit.eq_ignore_ascii_case(suffix));
    let size = shift.and_then(|shift| digits.parse::<usize>().ok()?.checked_mul(1 << (10 * shift)));
    size.ok_or_else(|| {
        Fault::new(format!("`{word}` is not a size"))
            .help("write a whole number, and `k`, `m` or `g`")
    })
}

/// HAProxy stops reading at the end of a number, so a stray mark after one does no harm.
fn bare(word: &str) -> Result<&str, Fault> {
    Ok(literal(word)?.trim_end_matches([',', ';', '/']))
}

fn split_number(word: &str) -> (&str, &str) {
    word.split_at(word.find(|it: char| !it.is_ascii_digit()).unwrap_or(word.len()))
}

/// Of a proxy or a server.
pub(super) fn name(word: &str) -> Result<&str, Fault> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    if literal(word)?.is_empty() || !word.bytes().all(is_allowed) {
        return Err(Fault::new("expected a name of letters, digits, `-`, `_`, `.` and `:`"));
    }
    Ok(word)
}

/// `wanted`, with a number after it if it is taken.
pub(super) fn unused_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{wanted}-{number}"));
    let mut names = std::iter::once(wanted.to_owned()).chain(numbered);
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

/// As the draft writes it.
pub(super) fn unix_address(path: &str) -> String {
    if path.starts_with(['/', '@']) { path.to_owned() } else { format!("unix:{path}") }
}

/// `word` has been through [`super::syntax::Variables::expand`].
pub(super) fn endpoint(word: &str) -> Result<Endpoint, Fault> {
    let (family, rest) =
        word.split_once('@').filter(|_| !word.starts_with('/')).unwrap_or(("", word));
    let is_ipv6 = family.ends_with('6');
    match family.trim_start_matches("stream+").trim_start_matches("dgram+") {
        "unix" | "uxst" | "uxdg" => return Ok(Endpoint::Unix(rest.to_owned())),
        "abns" | "abnsz" => return Ok(Endpoint::Unix(format!("@{rest}"))),
        "" if rest.starts_with('/') => return Ok(Endpoint::Unix(rest.to_owned())),
        "" | "ip" | "ipv4" | "ipv6" | "tcp" | "tcp4" | "tcp6" | "udp" | "udp4" | "udp6" => {}
        "fd" | "sockpair" | "quic4" | "quic6" | "rhttp" | "mptcp" | "mptcp4" | "mptcp6" => {
            let instead = "use a TCP address, or the path of a Unix socket";
            return Err(Fault::unsupported(format!("an address with `{family}@`"), instead));
        }
        _ => return Err(Fault::new("expected `host:port` or the path of a Unix socket")),
    }
    let (host, port) = match last_colon(rest).filter(|_| !rest.ends_with(']')) {
        Some(at) => (&rest[..at], Some(&rest[at + 1..]).filter(|port| !port.is_empty())),
        None => (rest, None),
    };
    let host = match host.trim_start_matches('[').trim_end_matches(']') {
        "" | "*" if is_ipv6 => "[::]".to_owned(),
        "" | "*" => "*".to_owned(),
        bare if bare.parse::<Ipv6Addr>().is_ok() => format!("[{bare}]"),
        // The C library takes this for 0.0.0.0.
        "0" => Ipv4Addr::UNSPECIFIED.to_string(),
        _ => host.to_owned(),
    };
    Ok(Endpoint::Network { host, port: port.map(str::to_owned) })
}

/// One in a variable's default does not count.
fn last_colon(text: &str) -> Option<usize> {
    let is_outside = |at: &usize| text[..*at].matches('\0').count().is_multiple_of(2);
    text.rmatch_indices(':').map(|(at, _)| at).find(is_outside)
}
