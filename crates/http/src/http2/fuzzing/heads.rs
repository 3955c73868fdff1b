//! Heads between h2's maps and text.

use http::header::{HeaderMap, HeaderName, HeaderValue};
use http::uri::Scheme;
use http::{Request, Response, Uri};
use stillwell_runtime::net::Buffer;

use crate::fuzzing::{LIMIT, strict};
use crate::http2::fields;
use crate::wire::{self, Framing, Text};

/// h2 refuses these before we see them.
const FORBIDDEN: [&str; 5] =
    ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];

/// A stream with the words and the fields of `sent` becomes one head, whose body is the stream's.
pub(crate) fn request_from_frames(sent: &[u8], has_ended: bool) {
    let (words, mut map) = loosely(sent);
    let [method, path, ..] = words[..] else { return };
    let authority = map.remove("authority").or_else(|| map.get("host").cloned());
    let mut uri = Uri::builder().path_and_query(path);
    if let Some(authority) = authority {
        uri = uri.scheme(Scheme::HTTP).authority(authority.as_bytes());
    }
    let request = uri.build().and_then(|uri| Request::builder().method(method).uri(uri).body(()));
    let Ok((mut head, ())) = request.map(Request::into_parts) else { return };
    head.headers = map;

    let (mut text, mut output) = (Buffer::new(), Buffer::new());
    let framing = fields::write_request(&head, has_ended, &mut text);
    let read = wire::Request::forward(&mut text, LIMIT, String::new, &mut output);
    let Some(request) = read.transpose().expect("the head is whole").ok() else { return };
    let length = match framing {
        Framing::Unstated => Some(0),
        Framing::Length(length) => Some(length),
        Framing::Chunked => None,
    };
    assert!(text.is_empty() && request.body.bytes_left() == length);
    assert_eq!(strict::request_head(&mut &*output).expect("it is well-formed").start[0], method);
}

/// Likewise for a server's stream.
pub(crate) fn response_from_frames(sent: &[u8], is_to_head: bool) {
    let (words, map) = loosely(sent);
    let [_, status, ..] = words[..] else { return };
    let response = Response::builder().status(status).body(());
    let Ok((mut head, ())) = response.map(Response::into_parts) else { return };
    head.headers = map;
    let mut text = Buffer::new();
    let framing = fields::write_response(&head, is_to_head, &mut text);
    let mut rest = &*text;
    let message = strict::response_head(&mut rest).expect("it is well-formed");
    assert!(rest.is_empty() && message.framing().concat().len() <= 1);
    assert_eq!(fields::read_response(&text, is_to_head).map(|it| it.framing), Some(framing));
}

/// An HTTP/2 server gets the fields that an HTTP/1 server would, unless the request is refused.
pub(crate) fn request_as_frames(head: &Text) {
    let Ok(read) = fields::read_request(head, Scheme::HTTP) else { return };
    let message = strict::request_head(&mut &head[..]).expect("it is well-formed");
    assert_eq!((read.length, read.head.method().as_str().as_bytes()), (head.len(), head.method()));
    assert_eq!(read.framing == Framing::Chunked, !message.framing()[1].is_empty());
    assert_same_fields(read.head.headers(), &message, "host");
}

/// Whatever we write for a client can be put in frames.
pub(crate) fn response_as_frames(text: &[u8], is_to_head: bool) {
    let read = fields::read_response(text, is_to_head).expect("we have written it");
    let mut rest = text;
    let message = strict::response_head(&mut rest).expect("it is well-formed");
    assert_eq!(read.length, text.len() - rest.len());
    assert_same_fields(read.head.headers(), &message, "te");
}

fn assert_same_fields(map: &HeaderMap, message: &strict::Message, dropped: &str) {
    assert!(FORBIDDEN.iter().all(|name| !map.contains_key(*name)));
    for (name, _) in message.fields.iter().filter(|it| it.0 != dropped) {
        let values = map.get_all(name).iter().map(HeaderValue::as_bytes);
        assert!(FORBIDDEN.contains(&&**name) || values.eq(message.values(name)));
    }
}

/// The words of the first line, and the fields that h2 would take.
pub(super) fn loosely(sent: &[u8]) -> (Vec<&[u8]>, HeaderMap) {
    let mut lines =
        sent.split(|&byte| byte == b'\n').map(|it| it.strip_suffix(b"\r").unwrap_or(it));
    let words = lines.next().unwrap_or_default().split(|&byte| byte == b' ').take(2).collect();
    let fields = lines.take_while(|line| !line.is_empty()).take(300).filter_map(|line| {
        let (name, rest) = line.split_at(line.iter().position(|&byte| byte == b':')?);
        let name = HeaderName::from_bytes(name).ok()?;
        let value = HeaderValue::from_bytes(rest.strip_prefix(b": ").unwrap_or(&rest[1..])).ok()?;
        (!FORBIDDEN.contains(&name.as_str())).then_some((name, value))
    });
    (words, fields.collect())
}
