//! A client's request head, checked and rewritten for a server.

use std::mem::MaybeUninit;

use httparse::Status;
use stillwell_runtime::net::Buffer;

use super::fields::{Facts, Framing, Name};
use super::head::{Head, MAX_FIELDS};
use super::syntax::{elements, number, split_token, split_while, write_field, write_number_line};
use super::target::{Target, is_valid_host};
use super::{Body, Version};
use crate::failure::Failure;

/// A larger Max-Forwards is taken for this one. Servers may keep it in a signed 32-bit integer.
const MOST_FORWARDS: u64 = i32::MAX as u64;

/// What must be remembered of a request once its head has been passed on.
#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) version: Version,
    pub(crate) is_head: bool,
    pub(crate) is_idempotent: bool,
    /// Its method gives a body no meaning.
    pub(super) is_safe: bool,
    pub(super) has_body: bool,
    pub(crate) is_chunked: bool,
    /// Its body is a gRPC call or a stream of events.
    pub(crate) is_stream: bool,
    pub(crate) keep_alive: bool,
    pub(crate) expects_continue: bool,
    /// An OPTIONS request that may go no further, and so asks about the proxy itself.
    pub(crate) is_for_proxy: bool,
    /// It carries credentials that log in the server connection.
    pub(crate) binds_connection: bool,
    /// The protocols that the server may switch to; empty for most requests.
    pub(super) upgrades: Buffer,
    pub(crate) body: Body,
}

/// Some clients send an empty line after a body (RFC 9112, section 2.2).
#[inline]
pub(crate) fn skip_empty_lines(input: &mut Buffer) {
    while input.starts_with(b"\r\n") {
        input.consume(2);
    }
}

impl Request {
    /// Whether it needs a server connection to itself, which HTTP/2 has no way to give.
    #[inline]
    pub(crate) fn needs_http1(&self) -> bool {
        self.binds_connection || !self.upgrades.is_empty()
    }

    /// Takes a head of at most `limit` bytes from `input`, and appends its HTTP/1.1 form to `output`.
    ///
    /// Gives `None` while the head is incomplete. After a failure `output` is not fit to be sent.
    /// `default_host` names the site for an HTTP/1.0 request that doesn't.
    pub(crate) fn forward(
        input: &mut Buffer,
        limit: usize,
        default_host: impl FnOnce() -> String,
        output: &mut Buffer,
    ) -> Result<Option<Self>, Failure> {
        let bytes = &input[..input.len().min(limit)];
        if matches!(bytes, [b'\n', ..] | [b'\r', _, ..]) {
            return Err(Failure::BadLineEnding);
        }
        let mut slots = [const { MaybeUninit::uninit() }; MAX_FIELDS];
        let mut parsed = httparse::Request::new(&mut []);
        let length = match parsed.parse_with_uninit_headers(bytes, &mut slots) {
            Ok(Status::Complete(length)) => length,
            Ok(Status::Partial) => return incomplete(bytes, limit),
            Err(httparse::Error::Version) => return wrong_version(bytes, limit),
            Err(error) => return Err(error.into()),
        };
        let (Some(method), Some(target), Some(minor)) =
            (parsed.method, parsed.path, parsed.version)
        else {
            return Err(Failure::BadStartLine);
        };
        let head = Head { bytes: &bytes[..length], fields: parsed.headers };
        let request =
            Self::rewrite(&head, method, target, Version::from_minor(minor), default_host, output)?;
        input.consume(length);
        Ok(Some(request))
    }

    #[inline]
    fn rewrite(
        head: &Head<'_>,
        method: &str,
        target: &str,
        version: Version,
        default_host: impl FnOnce() -> String,
        output: &mut Buffer,
    ) -> Result<Self, Failure> {
        if method == "CONNECT" {
            return Err(Failure::ConnectMethod);
        }
        let target = Target::parse(method, target.as_bytes())?;
        match (version, target.authority) {
            (Version::Http11, None) => output.extend_from_slice(head.start_line()),
            _ => target.write_request_line(method, output),
        }
        if let Some(authority) = target.authority {
            write_field("Host", authority, output);
        }
        let counts_hops = matches!(method, "OPTIONS" | "TRACE");
        // The server takes this for an HTTP/1.1 request, and would honour an expectation that HTTP/1.0 voids.
        let is_unwanted = |name| match name {
            Name::Host => target.authority.is_some(),
            Name::Expect => version == Version::Http10,
            Name::MaxForwards => counts_hops,
            _ => false,
        };
        let facts = head.forward_fields(is_unwanted, output)?;
        match (facts.host, version) {
            (Some(host), _) if is_valid_host(host) && !facts.repeats_host => {}
            (None, Version::Http10) if target.authority.is_some() => {}
            (None, Version::Http10) => write_field("Host", default_host().as_bytes(), output),
            _ => return Err(Failure::BadHost),
        }
        let framing = facts.framing(version)?;
        framing.write(output);
        let is_last_hop = counts_hops && count_hop(head, &facts, output)?;
        if is_last_hop && method == "TRACE" {
            // An echo would show a page's scripts the cookies and credentials that are kept from them.
            return Err(Failure::TraceMethod);
        }
        let upgrades = if version == Version::Http11 {
            write_options(head, &facts, output)
        } else {
            Buffer::new()
        };
        output.extend_from_slice(b"\r\n");

        let is_safe = matches!(method, "GET" | "HEAD" | "OPTIONS" | "TRACE");
        Ok(Self {
            version,
            is_head: method == "HEAD",
            is_idempotent: is_safe || matches!(method, "PUT" | "DELETE"),
            is_safe,
            has_body: matches!(framing, Framing::Length(1..) | Framing::Chunked),
            is_chunked: framing == Framing::Chunked,
            is_stream: facts.is_stream,
            keep_alive: facts.persists(version),
            expects_continue: facts.expects_continue
                && version == Version::Http11
                && !facts.nominated.contains("expect"),
            is_for_proxy: is_last_hop,
            binds_connection: facts.binds_connection,
            upgrades,
            body: match framing {
                Framing::Unstated => Body::sized(0),
                Framing::Length(length) => Body::sized(length),
                Framing::Chunked => Body::chunked(facts.nominated, Version::Http11),
            },
        })
    }
}

/// Passes Max-Forwards on less one, or tells that it has run out (RFC 9110, section 7.6.2).
#[cold]
fn count_hop(head: &Head<'_>, facts: &Facts<'_>, output: &mut Buffer) -> Result<bool, Failure> {
    let digits = head.list(Name::MaxForwards);
    if digits.is_empty() {
        return Ok(false);
    }
    if !digits.iter().all(u8::is_ascii_digit) {
        return Err(Failure::BadHeader);
    }
    let allowed = number::<10>(&digits).map_or(MOST_FORWARDS, |count| count.min(MOST_FORWARDS));
    let Some(left) = allowed.checked_sub(1) else { return Ok(true) };
    if !facts.nominated.contains("max-forwards") {
        output.extend_from_slice(b"Max-Forwards: ");
        write_number_line::<10>(left, output);
    }
    Ok(false)
}

/// Asks the server for what the client asked of this hop and the proxy can pass on: trailers and a
/// change of protocol. Returns the protocols on offer.
#[inline]
fn write_options(head: &Head<'_>, facts: &Facts<'_>, output: &mut Buffer) -> Buffer {
    let mut upgrades = if facts.upgrades { head.list(Name::Upgrade) } else { Buffer::new() };
    // A tunnel that carries HTTP would take further requests to the server unchecked.
    if !upgrades.is_empty() && elements(&upgrades).any(is_http) {
        upgrades.clear();
    }
    if !upgrades.is_empty() {
        write_field("Upgrade", &upgrades, output);
    }
    match (upgrades.is_empty(), facts.accepts_trailers) {
        (true, false) => {}
        (true, true) => output.extend_from_slice(b"TE: trailers\r\nConnection: TE\r\n"),
        (false, false) => output.extend_from_slice(b"Connection: Upgrade\r\n"),
        (false, true) => output.extend_from_slice(b"TE: trailers\r\nConnection: Upgrade, TE\r\n"),
    }
    upgrades
}

/// Drafts of HTTP/2 have names such as `h2c-14`, which servers still know.
fn is_http(protocol: &[u8]) -> bool {
    let (name, _) = split_token(protocol);
    let (stem, _) = split_while(name, |byte| byte != b'-');
    name.eq_ignore_ascii_case(b"http")
        || stem.eq_ignore_ascii_case(b"h2")
        || stem.eq_ignore_ascii_case(b"h2c")
}

fn incomplete(bytes: &[u8], limit: usize) -> Result<Option<Request>, Failure> {
    if bytes.len() < limit {
        Ok(None)
    } else if bytes.contains(&b'\n') {
        Err(Failure::HeadTooLarge)
    } else {
        Err(Failure::TargetTooLong)
    }
}

/// Tells another version of HTTP from nonsense, once the whole request line is there.
fn wrong_version(bytes: &[u8], limit: usize) -> Result<Option<Request>, Failure> {
    let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else {
        return incomplete(bytes, limit);
    };
    match bytes[..end].splitn(3, |&byte| byte == b' ').nth(2) {
        Some([b'H', b'T', b'T', b'P', b'/', b'0'..=b'9', b'.', b'0'..=b'9', b'\r']) => {
            Err(Failure::UnknownVersion)
        }
        _ => Err(Failure::BadStartLine),
    }
}
