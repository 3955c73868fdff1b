//! The header fields that a proxy must understand, and what they say.

use std::time::Duration;

use stillwell_runtime::net::Buffer;

use super::Version;
use super::syntax::{elements, number, split_token, write_number_line};
use crate::failure::Failure;

/// Every field is compared with every nominated name, so their total length is bounded.
const MAX_NOMINATED_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Name {
    /// Authorization, WWW-Authenticate, and their Proxy- forms.
    Authentication,
    Connection,
    ContentLength,
    ContentType,
    Expect,
    Host,
    KeepAlive,
    MaxForwards,
    ProxyConnection,
    Te,
    Trailer,
    TransferEncoding,
    Upgrade,
    Other,
}

impl Name {
    #[inline]
    pub(super) fn of(name: &str) -> Self {
        // Of the bytes that a token may hold, only a letter's two cases agree once this bit is set.
        let is = |known: &[u8]| name.bytes().zip(known).all(|(byte, &known)| byte | 0x20 == known);
        match name.len() {
            2 if is(b"te") => Self::Te,
            4 if is(b"host") => Self::Host,
            6 if is(b"expect") => Self::Expect,
            7 if is(b"trailer") => Self::Trailer,
            7 if is(b"upgrade") => Self::Upgrade,
            10 if is(b"connection") => Self::Connection,
            10 if is(b"keep-alive") => Self::KeepAlive,
            12 if is(b"content-type") => Self::ContentType,
            12 if is(b"max-forwards") => Self::MaxForwards,
            13 if is(b"authorization") => Self::Authentication,
            14 if is(b"content-length") => Self::ContentLength,
            16 if is(b"proxy-connection") => Self::ProxyConnection,
            16 if is(b"www-authenticate") => Self::Authentication,
            17 if is(b"transfer-encoding") => Self::TransferEncoding,
            18 if is(b"proxy-authenticate") => Self::Authentication,
            19 if is(b"proxy-authorization") => Self::Authentication,
            _ => Self::Other,
        }
    }

    /// Such a field is never copied. Where the next hop needs it, it is written anew.
    #[inline]
    pub(super) fn is_hop_by_hop(self) -> bool {
        !matches!(
            self,
            Self::Other
                | Self::Host
                | Self::Authentication
                | Self::ContentType
                | Self::Expect
                | Self::MaxForwards
                | Self::Trailer
        )
    }
}

/// What the fields of one head say about the message and its connection.
#[derive(Debug, Default)]
pub(super) struct Facts<'b> {
    pub(super) host: Option<&'b [u8]>,
    pub(super) repeats_host: bool,
    pub(super) nominated: Nominated,
    pub(super) upgrades: bool,
    pub(super) accepts_trailers: bool,
    pub(super) expects_continue: bool,
    /// The credentials or the challenge are of a scheme that logs in the connection, not the request.
    pub(super) binds_connection: bool,
    pub(super) is_stream: bool,
    pub(super) idle_limit: Option<Duration>,
    length: Option<u64>,
    codings: Option<Codings>,
    close: bool,
    keep_alive: bool,
}

/// What the framing fields declare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Unstated,
    Length(u64),
    Chunked,
}

impl Framing {
    #[inline]
    pub(crate) fn write(self, output: &mut Buffer) {
        match self {
            Self::Unstated => {}
            Self::Length(length) => {
                output.extend_from_slice(b"Content-Length: ");
                write_number_line::<10>(length, output);
            }
            Self::Chunked => output.extend_from_slice(b"Transfer-Encoding: chunked\r\n"),
        }
    }
}

impl<'b> Facts<'b> {
    #[inline]
    pub(super) fn note(&mut self, name: Name, value: &'b [u8]) -> Result<(), Failure> {
        match name {
            Name::Host => self.repeats_host |= self.host.replace(value).is_some(),
            Name::ContentLength => self.note_length(value)?,
            Name::ContentType => self.is_stream = is_stream_type(value),
            Name::Connection => self.note_options(value)?,
            Name::TransferEncoding => self.codings.get_or_insert_default().note(value),
            Name::KeepAlive => {
                self.idle_limit = elements(value).find_map(timeout_parameter).or(self.idle_limit)
            }
            Name::Te => self.accepts_trailers |= lists(value, b"trailers"),
            Name::Expect => self.expects_continue |= lists(value, b"100-continue"),
            Name::Authentication => {
                self.binds_connection |= elements(value).any(is_connection_scheme)
            }
            Name::MaxForwards
            | Name::ProxyConnection
            | Name::Trailer
            | Name::Upgrade
            | Name::Other => {}
        }
        Ok(())
    }

    /// RFC 9112, sections 6.1 and 6.3, refusing wherever they leave a choice.
    #[inline]
    pub(super) fn framing(&self, version: Version) -> Result<Framing, Failure> {
        match (self.codings, self.length) {
            (None, None) => Ok(Framing::Unstated),
            (None, Some(length)) => Ok(Framing::Length(length)),
            (Some(Codings::Chunked), None) if version == Version::Http11 => Ok(Framing::Chunked),
            (Some(Codings::OthersThenChunked), None) if version == Version::Http11 => {
                Err(Failure::UnknownCoding)
            }
            (Some(_), _) => Err(Failure::BadFraming),
        }
    }

    /// Whether the sender means to use the connection again.
    #[inline]
    pub(super) fn persists(&self, version: Version) -> bool {
        !self.close && (version == Version::Http11 || self.keep_alive)
    }

    /// Repeats are allowed if they agree (RFC 9110, section 8.6).
    fn note_length(&mut self, value: &[u8]) -> Result<(), Failure> {
        for element in value.split(|&byte| byte == b',') {
            let length = number::<10>(element.trim_ascii()).ok_or(Failure::BadFraming)?;
            if *self.length.get_or_insert(length) != length {
                return Err(Failure::BadFraming);
            }
        }
        Ok(())
    }

    fn note_options(&mut self, value: &[u8]) -> Result<(), Failure> {
        for option in elements(value) {
            if option.eq_ignore_ascii_case(b"keep-alive") {
                self.keep_alive = true;
            } else if option.eq_ignore_ascii_case(b"close") {
                self.close = true;
            } else if option.eq_ignore_ascii_case(b"upgrade") {
                self.upgrades = true;
            } else if !option.eq_ignore_ascii_case(b"te") {
                if self.nominated.0.len() + option.len() >= MAX_NOMINATED_BYTES {
                    return Err(Failure::HeadTooLarge);
                }
                self.nominated.add(option);
            }
        }
        Ok(())
    }
}

/// The transfer codings listed so far.
#[derive(Clone, Copy, Debug, Default)]
enum Codings {
    #[default]
    Empty,
    Others,
    Chunked,
    OthersThenChunked,
    ChunkedNotLast,
}

impl Codings {
    fn note(&mut self, value: &[u8]) {
        for coding in elements(value) {
            *self = match (*self, coding.eq_ignore_ascii_case(b"chunked")) {
                (Self::Empty, true) => Self::Chunked,
                (Self::Others, true) => Self::OthersThenChunked,
                (Self::Empty | Self::Others, false) => Self::Others,
                _ => Self::ChunkedNotLast,
            };
        }
    }
}

/// The names of the fields that a Connection header marks as hop-by-hop.
#[derive(Debug, Default)]
pub(super) struct Nominated(Buffer);

impl Nominated {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        lists(&self.0, name.as_bytes())
    }

    /// Servers that make variables of fields take `_` for `-`.
    pub(super) fn contains_any_spelling(&self, name: &str) -> bool {
        let fold = |byte: &u8| if *byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
        elements(&self.0).any(|known| known.iter().map(fold).eq(name.as_bytes().iter().map(fold)))
    }

    pub(super) fn add(&mut self, name: &[u8]) {
        self.0.extend_from_slice(name);
        self.0.push(b',');
    }
}

/// Whether a body of this media type goes on for as long as its sender likes, with long silences.
#[inline]
pub(crate) fn is_stream_type(value: &[u8]) -> bool {
    [&b"text/event-stream"[..], b"application/grpc"]
        .iter()
        .any(|kind| value.get(..kind.len()).is_some_and(|start| start.eq_ignore_ascii_case(kind)))
}

fn lists(list: &[u8], wanted: &[u8]) -> bool {
    elements(list).any(|element| element.eq_ignore_ascii_case(wanted))
}

fn timeout_parameter(parameter: &[u8]) -> Option<Duration> {
    let (name, rest) = split_token(parameter);
    let value = rest
        .trim_ascii()
        .strip_prefix(b"=")
        .filter(|_| name.eq_ignore_ascii_case(b"timeout"))?
        .trim_ascii();
    let unquoted = value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\""));
    number::<10>(unquoted.unwrap_or(value)).map(Duration::from_secs)
}

fn is_connection_scheme(element: &[u8]) -> bool {
    let (scheme, _) = split_token(element);
    [&b"ntlm"[..], b"negotiate", b"nego2", b"kerberos", b"credssp"]
        .iter()
        .any(|known| scheme.eq_ignore_ascii_case(known))
}
