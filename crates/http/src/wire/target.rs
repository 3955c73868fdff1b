//! Request targets and host names (RFC 9112, section 3.2).

use std::net::Ipv6Addr;

use stillwell_runtime::net::Buffer;

use super::syntax::split_while;
use crate::failure::Failure;

const IS_USUAL_IN_NAMES: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-');
        byte += 1;
    }
    table
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Target<'b> {
    /// Present in the absolute form, where it overrides the Host header.
    pub(super) authority: Option<&'b [u8]>,
    /// With the query. In the absolute form, the path itself may be empty.
    path: &'b [u8],
}

impl<'b> Target<'b> {
    #[inline]
    pub(super) fn parse(method: &str, target: &'b [u8]) -> Result<Self, Failure> {
        match target {
            // Servers disagree on whether a fragment is part of the path.
            _ if target.contains(&b'#') => Err(Failure::BadTarget),
            [b'/', ..] => Ok(Self { authority: None, path: target }),
            b"*" if method == "OPTIONS" => Ok(Self { authority: None, path: target }),
            _ => Self::absolute(target).ok_or(Failure::BadTarget),
        }
    }

    fn absolute(target: &'b [u8]) -> Option<Self> {
        let (scheme, rest) = split_while(target, |byte| byte != b':');
        let (authority, path) =
            split_while(rest.strip_prefix(b"://")?, |byte| !matches!(byte, b'/' | b'?'));
        let is_http = scheme.eq_ignore_ascii_case(b"http") || scheme.eq_ignore_ascii_case(b"https");
        (is_http && is_valid_host(authority)).then_some(Self { authority: Some(authority), path })
    }

    /// Writes the request line as an origin server expects it.
    pub(super) fn write_request_line(&self, method: &str, output: &mut Buffer) {
        let root: &[u8] = match self.path {
            [] if method == "OPTIONS" => b"*",
            [] | [b'?', ..] => b"/",
            _ => b"",
        };
        for part in [method.as_bytes(), b" ", root, self.path, b" HTTP/1.1\r\n"] {
            output.extend_from_slice(part);
        }
    }
}

/// A name or an address, and perhaps a port.
///
/// The grammar also allows an empty name and commas. They are refused: the first names no site, and
/// the second reads as two Host headers joined.
#[inline]
pub(super) fn is_valid_host(host: &[u8]) -> bool {
    let port = match host.strip_prefix(b"[") {
        Some(literal) => after_ipv6_address(literal),
        None => after_name(host).filter(|rest| rest.len() < host.len()),
    };
    match port {
        Some([]) => true,
        Some([b':', digits @ ..]) => digits.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

fn after_ipv6_address(literal: &[u8]) -> Option<&[u8]> {
    let (address, rest) = split_while(literal, |byte| byte != b']');
    str::from_utf8(address).ok()?.parse::<Ipv6Addr>().ok()?;
    rest.strip_prefix(b"]")
}

#[inline]
fn after_name(mut host: &[u8]) -> Option<&[u8]> {
    loop {
        host = match split_while(host, |byte| IS_USUAL_IN_NAMES[usize::from(byte)]).1 {
            rest @ ([] | [b':', ..]) => return Some(rest),
            [b'%', high, low, rest @ ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                rest
            }
            [byte, rest @ ..] if b"_~!$&'()*+;=".contains(byte) => rest,
            _ => return None,
        };
    }
}
