//! A server's response head, checked and rewritten for the client that asked.

use std::mem::MaybeUninit;
use std::time::Duration;

use httparse::{ParserConfig, Status};
use stillwell_runtime::net::Buffer;

use super::fields::{Facts, Framing, Name};
use super::head::{Head, MAX_FIELDS};
use super::syntax::{elements, split_token, write_field};
use super::{Body, Request, Version};
use crate::failure::Failure;

#[derive(Debug)]
pub(crate) enum Response {
    /// A 1xx status: another response follows.
    Interim(u16),
    /// A 101 status: the connection becomes a tunnel.
    Switch,
    Final(Final),
}

#[derive(Debug)]
pub(crate) struct Final {
    pub(crate) status: u16,
    /// The client was told that its connection stays open.
    pub(crate) keeps_client: bool,
    /// Nothing in this head stands against another request on the server connection.
    pub(crate) keeps_server: bool,
    /// The server may have left the request's body unread, and take it for another request.
    pub(crate) may_have_left_body: bool,
    /// It can have no body, but a server that forgets this would send one.
    pub(crate) may_overrun: bool,
    /// Only the close of the client's connection ends its body.
    pub(crate) ends_by_close: bool,
    /// What is left of the request is to be sent even after this response has ended.
    pub(crate) wants_the_rest: bool,
    /// It challenges the client to log in the server connection.
    pub(crate) binds_connection: bool,
    /// Its body is a stream of events or a gRPC reply.
    pub(crate) is_stream: bool,
    pub(crate) idle_limit: Option<Duration>,
    pub(crate) body: Body,
}

/// How far the request's body has come from the client when the response arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    Complete,
    Flowing,
    /// The rest may never come, or has nowhere to go.
    Doubtful,
}

impl Response {
    /// Takes a head of at most `limit` bytes from `input`, and appends what the client is to see of
    /// it to `output`.
    ///
    /// Gives `None` while the head is incomplete. After a failure, what was appended must not be sent.
    pub(crate) fn forward(
        input: &mut Buffer,
        limit: usize,
        request: &Request,
        arrival: Arrival,
        output: &mut Buffer,
    ) -> Result<Option<Self>, Failure> {
        let bytes = &input[..input.len().min(limit)];
        if matches!(bytes, [b'\r' | b'\n', ..]) {
            return Err(Failure::BadStartLine);
        }
        let mut slots = [const { MaybeUninit::uninit() }; MAX_FIELDS];
        let mut parsed = httparse::Response::new(&mut []);
        let length = match ParserConfig::default().parse_response_with_uninit_headers(
            &mut parsed,
            bytes,
            &mut slots,
        )? {
            Status::Complete(length) => length,
            Status::Partial if bytes.len() < limit => return Ok(None),
            Status::Partial => return Err(Failure::HeadTooLarge),
        };
        let (Some(status @ 100..), Some(minor)) = (parsed.code, parsed.version) else {
            return Err(Failure::BadStartLine);
        };
        let head = Head { bytes: &bytes[..length], fields: parsed.headers };
        let response =
            Self::rewrite(&head, status, Version::from_minor(minor), request, arrival, output)?;
        input.consume(length);
        Ok(Some(response))
    }

    #[inline]
    fn rewrite(
        head: &Head<'_>,
        status: u16,
        version: Version,
        request: &Request,
        arrival: Arrival,
        output: &mut Buffer,
    ) -> Result<Self, Failure> {
        let mark = output.len();
        write_status_line(head.start_line(), version, output);
        let is_unwanted = |name| name == Name::Trailer && request.version == Version::Http10;
        let facts = head.forward_fields(is_unwanted, output)?;
        let framing = facts.framing(version)?;
        let response = match status {
            200.. => {
                if status == 426 && request.version == Version::Http11 {
                    write_upgrade(&head.list(Name::Upgrade), output);
                }
                Self::Final(Final::frame(status, version, facts, framing, request, arrival, output))
            }
            _ if matches!(framing, Framing::Length(1..) | Framing::Chunked) => {
                return Err(Failure::BadFraming);
            }
            101 => {
                let protocols = head.list(Name::Upgrade);
                if !is_on_offer(&protocols, &request.upgrades) {
                    return Err(Failure::BadResponse);
                }
                write_upgrade(&protocols, output);
                Self::Switch
            }
            _ if request.version == Version::Http10 => {
                output.truncate(mark);
                return Ok(Self::Interim(status));
            }
            _ => Self::Interim(status),
        };
        output.extend_from_slice(b"\r\n");
        Ok(response)
    }
}

impl Final {
    /// Decides how the body travels and what becomes of both connections, and writes the fields that say so.
    #[inline]
    fn frame(
        status: u16,
        version: Version,
        facts: Facts<'_>,
        framing: Framing,
        request: &Request,
        arrival: Arrival,
        output: &mut Buffer,
    ) -> Self {
        let is_bodiless = request.is_head || matches!(status, 204 | 304);
        let onward = match framing {
            Framing::Length(_) if status != 204 => framing,
            _ if is_bodiless || request.version == Version::Http10 => Framing::Unstated,
            _ => Framing::Chunked,
        };
        onward.write(output);

        let keeps_server = facts.persists(version)
            && (is_bodiless || framing != Framing::Unstated)
            // A server that declares a body where none is allowed may yet send it.
            && (status != 204 || matches!(framing, Framing::Unstated | Framing::Length(0)))
            // An HTTP/1.0 server knows no chunks, and may take them for the next request.
            && (version == Version::Http11 || !request.is_chunked);
        let binds_connection = facts.binds_connection && matches!(status, 401 | 407);
        // A server that refuses a request early may never read the rest. One that is in the middle of
        // a login needs this very connection again, so it will.
        let wants_the_rest =
            keeps_server && (status < 300 || binds_connection) && arrival != Arrival::Doubtful;
        let ends_by_close = !is_bodiless && onward == Framing::Unstated;
        let keeps_client = request.keep_alive
            && !ends_by_close
            && (arrival == Arrival::Complete || wants_the_rest);
        match (keeps_client, request.version) {
            (true, Version::Http11) => {}
            (true, Version::Http10) => output.extend_from_slice(b"Connection: keep-alive\r\n"),
            (false, _) => output.extend_from_slice(b"Connection: close\r\n"),
        }

        let body = match framing {
            _ if is_bodiless => Body::sized(0),
            Framing::Length(length) => Body::sized(length),
            Framing::Chunked => Body::chunked(facts.nominated, request.version),
            Framing::Unstated => Body::until_close(request.version),
        };
        Self {
            status,
            keeps_client,
            keeps_server,
            may_have_left_body: request.has_body && (request.is_safe || is_for_unread(status)),
            may_overrun: is_bodiless && framing != Framing::Length(0),
            ends_by_close,
            wants_the_rest,
            binds_connection,
            is_stream: facts.is_stream,
            idle_limit: facts.idle_limit,
            body,
        }
    }
}

/// Whether a server gives this status to a request whose body it has not read.
fn is_for_unread(status: u16) -> bool {
    matches!(status, 408 | 411 | 413 | 414 | 417 | 431)
}

/// Writes the line with our own version, and with the space that some servers omit before an empty reason.
#[inline]
fn write_status_line(line: &[u8], version: Version, output: &mut Buffer) {
    const CODE_END: usize = "HTTP/1.1 200".len();
    let has_space = line.get(CODE_END) == Some(&b' ');
    if version == Version::Http11 && has_space {
        return output.extend_from_slice(line);
    }
    let (code, reason) = (&line["HTTP/1.1".len()..CODE_END], &line[CODE_END..]);
    for part in [&b"HTTP/1.1"[..], code, if has_space { b"" } else { b" " }, reason] {
        output.extend_from_slice(part);
    }
}

/// Whether the server names a protocol, and the client offered it. Versions are for the two to settle.
fn is_on_offer(protocols: &[u8], offers: &[u8]) -> bool {
    elements(protocols).next().is_some_and(|protocol| {
        elements(offers)
            .any(|offer| split_token(offer).0.eq_ignore_ascii_case(split_token(protocol).0))
    })
}

fn write_upgrade(protocols: &[u8], output: &mut Buffer) {
    if !protocols.is_empty() {
        write_field("Upgrade", protocols, output);
        output.extend_from_slice(b"Connection: Upgrade\r\n");
    }
}
