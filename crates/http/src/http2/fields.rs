//! Heads and trailers, between h2's maps and HTTP/1.1 text.
//!
//! Text that is made here is checked like any that a peer sends. h2 has already refused the bytes
//! that would end a line or a word, and the fields that belong to an HTTP/1 connection.

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::uri::{PathAndQuery, Scheme};
use http::{Method, Request, Response, StatusCode, Uri, request, response};
use memchr::{memchr, memchr_iter};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use stillwell_runtime::net::Buffer;

use crate::failure::Failure;
use crate::wire::{Framing, is_stream_type, write_field};

/// HTTP/1 servers take these in a target, and the http crate doesn't.
const NOT_IN_TARGETS: &AsciiSet = &CONTROLS.add(b'"').add(b'<').add(b'>').add(b'`');
const PROXY_CONNECTION: HeaderName = HeaderName::from_static("proxy-connection");
/// The longest that the http crate can hold.
const MAX_TARGET: usize = u16::MAX as usize - 1;

/// Tells how the body will follow. `has_ended` says that the stream has ended with its head.
pub(super) fn write_request(head: &request::Parts, has_ended: bool, text: &mut Buffer) -> Framing {
    let authority = head.uri.authority().map(|authority| authority.as_str());
    // The http crate gives `/` for a path that is missing.
    let target = head.uri.path_and_query().filter(|_| !head.uri.path().is_empty());
    let target = target.map(PathAndQuery::as_str);
    for part in [head.method.as_str(), " ", target.or(authority).unwrap_or(""), " HTTP/1.1\r\n"] {
        text.extend_from_slice(part.as_bytes());
    }
    authority.into_iter().for_each(|authority| write_field("Host", authority.as_bytes(), text));
    // A Host that says something else makes two, for which the request is refused.
    let repeats_authority = |value: &HeaderValue| {
        let site = |host| without_usual_port(host, head.uri.scheme());
        authority.is_some_and(|it| site(value.as_bytes()).eq_ignore_ascii_case(site(it.as_bytes())))
    };
    write_fields(&head.headers, text, |name, value| {
        name != header::COOKIE && !(name == header::HOST && repeats_authority(value))
    });
    write_cookies(&head.headers, text);
    let framing = match framing(&head.headers, has_ended) {
        Framing::Unstated if matches!(head.method, Method::POST | Method::PUT | Method::PATCH) => {
            Framing::Length(0)
        }
        framing => framing,
    };
    framing.write(text);
    text.extend_from_slice(b"\r\n");
    framing
}

fn without_usual_port<'h>(host: &'h [u8], scheme: Option<&Scheme>) -> &'h [u8] {
    let port: &[u8] = if scheme == Some(&Scheme::HTTPS) { b":443" } else { b":80" };
    host.strip_suffix(port).or(host.strip_suffix(b":")).unwrap_or(host)
}

/// Tells how the body will follow. It is `Unstated` only if there can be none.
pub(super) fn write_response(
    head: &response::Parts,
    is_to_head: bool,
    text: &mut Buffer,
) -> Framing {
    let (status, reason) = (head.status.as_str(), head.status.canonical_reason().unwrap_or(""));
    for part in ["HTTP/1.1 ", status, " ", reason, "\r\n"] {
        text.extend_from_slice(part.as_bytes());
    }
    write_fields(&head.headers, text, |_, _| true);
    let is_bodiless = is_bodiless(head.status, is_to_head);
    let framing = framing(&head.headers, is_bodiless);
    framing.write(text);
    text.extend_from_slice(b"\r\n");
    if is_bodiless { Framing::Unstated } else { framing }
}

pub(super) fn write_trailers(trailers: &HeaderMap, text: &mut Buffer) {
    write_fields(trailers, text, |_, _| true);
}

fn write_fields(
    fields: &HeaderMap,
    text: &mut Buffer,
    is_wanted: impl Fn(&HeaderName, &HeaderValue) -> bool,
) {
    for (name, value) in fields {
        if name != header::CONTENT_LENGTH && is_wanted(name, value) {
            write_field(name.as_str(), value.as_bytes(), text);
        }
    }
}

/// HTTP/2 may split the one Cookie field of HTTP/1 (RFC 9113, section 8.2.3).
fn write_cookies(fields: &HeaderMap, text: &mut Buffer) {
    let mut before: &[u8] = b"cookie: ";
    for crumb in fields.get_all(header::COOKIE) {
        text.extend_from_slice(std::mem::replace(&mut before, b"; "));
        text.extend_from_slice(crumb.as_bytes());
    }
    if before == b"; " {
        text.extend_from_slice(b"\r\n");
    }
}

/// HTTP/1.1 can carry a length or trailers. The length wins unless trailers are to be expected.
fn framing(fields: &HeaderMap, is_empty: bool) -> Framing {
    let expects_trailers = fields.contains_key(header::TRAILER)
        || fields.get(header::CONTENT_TYPE).is_some_and(|kind| is_stream_type(kind.as_bytes()));
    match length(fields) {
        Some(length) if is_empty || !expects_trailers => Framing::Length(length),
        _ if is_empty => Framing::Unstated,
        _ => Framing::Chunked,
    }
}

fn length(fields: &HeaderMap) -> Option<u64> {
    fields.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

fn is_bodiless(status: StatusCode, is_to_head: bool) -> bool {
    is_to_head || status.is_informational() || matches!(status.as_u16(), 204 | 304)
}

/// A head that the proxy has written, and what comes after it.
pub(super) struct Read<T> {
    pub(super) head: T,
    /// How many bytes of the text it took.
    pub(super) length: usize,
    pub(super) framing: Framing,
}

pub(super) fn read_request(text: &[u8], scheme: Scheme) -> Result<Read<Request<()>>, Failure> {
    let (line, rest) = split_line(text).ok_or(Failure::BadStartLine)?;
    let Read { head: mut fields, length, framing } = read_fields(rest).ok_or(Failure::BadHeader)?;
    let mut words = line.split(|&byte| byte == b' ');
    let method = Method::from_bytes(words.next().unwrap_or_default());
    let target = read_target(words.next().unwrap_or_default())?;
    let host = fields.remove(header::HOST).ok_or(Failure::BadHost)?;
    let uri = Uri::builder().scheme(scheme).authority(host.as_bytes()).path_and_query(target);

    let mut head = Request::new(());
    *head.method_mut() = method.map_err(|_| Failure::BadStartLine)?;
    *head.uri_mut() = uri.build().map_err(|_| Failure::BadHost)?;
    *head.headers_mut() = fields;
    Ok(Read { head, length: text.len() - rest.len() + length, framing })
}

fn read_target(target: &[u8]) -> Result<PathAndQuery, Failure> {
    PathAndQuery::try_from(target).or_else(|_| {
        let escaped = percent_encode(target, NOT_IN_TARGETS).to_string();
        if escaped.len() > MAX_TARGET {
            return Err(Failure::TargetTooLong);
        }
        escaped.try_into().map_err(|_| Failure::BadTarget)
    })
}

pub(super) fn read_response(text: &[u8], is_to_head: bool) -> Option<Read<Response<()>>> {
    let (line, rest) = split_line(text)?;
    let Read { head: mut fields, length, framing } = read_fields(rest)?;
    let status = StatusCode::from_bytes(line.split(|&byte| byte == b' ').nth(1)?).ok()?;
    // An error page that is a whole response may have these.
    if fields.keys().any(|name| name == header::TE || name == PROXY_CONNECTION) {
        fields.remove(header::TE);
        fields.remove(PROXY_CONNECTION);
    }

    let mut head = Response::new(());
    (*head.status_mut(), *head.headers_mut()) = (status, fields);
    let framing = if is_bodiless(status, is_to_head) { Framing::Unstated } else { framing };
    Some(Read { head, length: text.len() - rest.len() + length, framing })
}

/// Reads up to the empty line, and leaves out what HTTP/2 forbids.
pub(super) fn read_fields(text: &[u8]) -> Option<Read<HeaderMap>> {
    let (mut rest, mut count) = (text, 0);
    loop {
        let line;
        (line, rest) = split_line(rest)?;
        if line.is_empty() {
            break;
        }
        count += 1;
    }
    // One copy, of which each value is a part.
    let lines = Bytes::copy_from_slice(&text[..text.len() - rest.len()]);
    let (mut fields, mut is_chunked) = (HeaderMap::try_with_capacity(count).ok()?, false);
    let mut start = 0;
    for end in memchr_iter(b'\n', &lines).take(count) {
        let line = &lines[std::mem::replace(&mut start, end + 1)..end];
        let (name, value) = line.split_at(memchr(b':', line)?);
        let name = HeaderName::from_bytes(name).ok()?;
        match name {
            header::TRANSFER_ENCODING => is_chunked = true,
            header::CONNECTION | header::UPGRADE => {}
            _ => {
                let value = lines.slice_ref(value[1..].trim_ascii());
                fields.try_append(name, HeaderValue::from_maybe_shared(value).ok()?).ok()?;
            }
        }
    }
    let framing = match length(&fields) {
        _ if is_chunked => Framing::Chunked,
        Some(length) => Framing::Length(length),
        None => Framing::Unstated,
    };
    Some(Read { head: fields, length: lines.len(), framing })
}

/// The first line without its CR LF, and what follows.
pub(super) fn split_line(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = memchr(b'\n', text)?;
    Some((text[..end].strip_suffix(b"\r")?, &text[end + 1..]))
}
