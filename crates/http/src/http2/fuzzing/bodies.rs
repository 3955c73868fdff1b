//! Bodies and trailers between frames and text, over a real connection of h2's.

use std::task::Poll;

use bytes::Bytes;
use h2::{Reason, SendStream};
use http::header::{CONTENT_LENGTH, HeaderMap, TE};
use http::uri::Scheme;
use http::{Request, Response, StatusCode};
use stillwell_runtime::net::Buffer;

use super::heads::loosely;
use crate::channel::{Channel, Translated};
use crate::fuzzing::strict::{self, Flaw, Message};
use crate::http2::client_stream::ClientStream;
use crate::http2::fields;
use crate::http2::joined::{Joined, context};
use crate::http2::server_stream::ServerStream;

/// A request that we have written, whole or cut, is the same after its way through frames.
pub(crate) fn request_through_frames(text: &[u8], pattern: u8) {
    if fields::read_request(text, Scheme::HTTP).is_err() {
        return;
    }
    let mut joined = join(text, pattern);
    let mut sender = ServerStream::new(joined.opener.clone(), Scheme::HTTP);
    let mut text_left = Buffer::from(text);
    write(&mut sender, &mut text_left);
    settle(&mut joined, || {});
    let (request, responder) = joined.accepted.take().expect("its head has been sent");
    let mut receiver = ClientStream::new(request, responder);
    let arrived = carry(&mut joined, sender, text_left, &mut receiver);
    assert_eq!(body(&arrived, strict::request), body(text, strict::request));
}

/// Likewise a response, with the interim ones before it.
pub(crate) fn response_through_frames(text: &[u8], is_to_head: bool, pattern: u8) {
    let mut joined = join(text, pattern);
    let mut receiver = ask(&mut joined, is_to_head);
    let (request, responder) = joined.accepted.take().expect("it has been sent");
    let sender = ClientStream::new(request, responder);
    let arrived = carry(&mut joined, sender, Buffer::from(text), &mut receiver);
    let parse = |rest: &mut &[u8]| strict::response(rest, is_to_head);
    assert_eq!(body(&arrived, parse), body(text, parse));
}

/// Whatever frames a client sends, the text is whole only if they were, and has just their data.
pub(crate) fn request_body_from_frames(sent: &[u8], pattern: u8) {
    let (script, mut joined) = (Script::new(sent, pattern), join(sent, pattern));
    let mut head = Request::put("http://a/").body(()).expect("it is valid");
    head.headers_mut().clone_from(&script.fields);
    let (_response, mut stream) = joined.opener.send_request(head, false).expect("it is allowed");
    settle(&mut joined, || {});
    let Some((request, responder)) = joined.accepted.take() else { return };
    let arrived = script.play(&mut joined, &mut stream, &mut ClientStream::new(request, responder));
    script.check(&arrived, strict::request, true);
}

/// Likewise for a server.
pub(crate) fn response_body_from_frames(sent: &[u8], is_to_head: bool, pattern: u8) {
    let status = loosely(sent).0.get(1).and_then(|word| StatusCode::from_bytes(word).ok());
    let Some(status) = status.filter(|it| !it.is_informational()) else { return };
    let (script, mut joined) = (Script::new(sent, pattern), join(sent, pattern));
    let mut receiver = ask(&mut joined, is_to_head);
    let (_request, mut responder) = joined.accepted.take().expect("it has been sent");
    let mut head = Response::new(());
    (*head.status_mut(), *head.headers_mut()) = (status, script.fields.clone());
    let mut stream = responder.send_response(head, false).expect("it is allowed");
    let arrived = script.play(&mut joined, &mut stream, &mut receiver);
    let may_have_body = !is_to_head && !matches!(status.as_u16(), 204 | 304);
    script.check(&arrived, |rest| strict::response(rest, is_to_head), may_have_body);
}

/// What a peer sends on a stream, which need not agree with its head.
struct Script<'s> {
    fields: HeaderMap,
    /// Each line is a frame.
    data: &'s [u8],
    trailers: HeaderMap,
    ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Orderly,
    Silence,
    Reset(Reason),
}

impl<'s> Script<'s> {
    /// `sent` is read as a message in which a line `0` parts the data from the trailers.
    fn new(sent: &'s [u8], pattern: u8) -> Self {
        let split = |bytes: &'s [u8], mark: &[u8]| {
            let start = bytes.windows(mark.len()).position(|it| it == mark);
            start.map_or((bytes, &b""[..]), |at| (&bytes[..at], &bytes[at + mark.len()..]))
        };
        let (data, after) = split(split(sent, b"\r\n\r\n").1, b"\r\n0\r");
        // h2 would refuse most values of this one.
        let [fields, trailers] = [sent, after].map(|text| {
            let mut map = loosely(text).1;
            map.remove(TE);
            map
        });
        let ending = match pattern % 8 {
            0 => Ending::Silence,
            1 => Ending::Reset(Reason::NO_ERROR),
            2 => Ending::Reset(Reason::CANCEL),
            _ => Ending::Orderly,
        };
        Self { fields, data, trailers, ending }
    }

    /// Gives the text that `receiver` makes of it. Sending fails once h2 has refused a frame.
    fn play(
        &self,
        joined: &mut Joined,
        stream: &mut SendStream<Bytes>,
        receiver: &mut dyn Translated,
    ) -> Buffer {
        let mut arrived = Arrived::default();
        for line in self.data.split_inclusive(|&byte| byte == b'\n') {
            let _ = stream.send_data(Bytes::copy_from_slice(line), false);
        }
        settle(joined, || arrived.read(receiver));
        match self.ending {
            Ending::Orderly if self.trailers.is_empty() => _ = stream.send_data(Bytes::new(), true),
            Ending::Orderly => _ = stream.send_trailers(self.trailers.clone()),
            Ending::Silence => {}
            Ending::Reset(reason) => stream.send_reset(reason),
        }
        settle(joined, || arrived.read(receiver));
        arrived.text
    }

    fn check(&self, arrived: &[u8], parse: impl Parse, may_have_body: bool) {
        let is_chunked = parse(&mut &*arrived).is_ok_and(|it| !it.framing()[1].is_empty());
        let Some(got) = body(arrived, parse) else {
            let length = self.data.len().to_string();
            let is_sound = self.ending == Ending::Orderly
                && (may_have_body || self.data.is_empty())
                && self.fields.get_all(CONTENT_LENGTH).iter().all(|it| *it == length);
            return assert!(!is_sound);
        };
        let trailers =
            self.trailers.iter().filter(|(name, _)| is_chunked && *name != CONTENT_LENGTH);
        let trailers =
            trailers.map(|(name, it)| (name.to_string(), it.as_bytes().trim_ascii().to_vec()));
        assert!(self.ending == Ending::Orderly);
        assert_eq!(got, Body::new(self.data.to_vec(), trailers.collect()));
    }
}

trait Parse: Fn(&mut &[u8]) -> Result<Message, Flaw> {}

impl<F: Fn(&mut &[u8]) -> Result<Message, Flaw>> Parse for F {}

#[derive(Debug, PartialEq)]
struct Body {
    content: Vec<u8>,
    trailers: Vec<(String, Vec<u8>)>,
}

impl Body {
    /// Only fields of one name have an order.
    fn new(content: Vec<u8>, mut trailers: Vec<(String, Vec<u8>)>) -> Self {
        trailers.sort_by(|one, other| one.0.cmp(&other.0));
        Self { content, trailers }
    }
}

/// `text` must be one message, or the beginning of one, which gives `None`.
fn body(mut text: &[u8], parse: impl Parse) -> Option<Body> {
    let message = parse(&mut text).inspect_err(|&flaw| assert_eq!(flaw, Flaw::Cut)).ok()?;
    assert!(text.is_empty() && !message.is_unframed);
    Some(Body::new(message.content, message.trailers))
}

/// Its windows are small enough to split a body, but never into so many pieces that a run is slow.
fn join(text: &[u8], pattern: u8) -> Joined {
    Joined::new(1 + text.len() as u32 / 64 + u32::from(pattern / 8).pow(2))
}

/// A stream whose request has arrived.
fn ask(joined: &mut Joined, is_head: bool) -> ServerStream {
    let mut stream = ServerStream::new(joined.opener.clone(), Scheme::HTTP);
    let request = format!("{} / HTTP/1.1\r\nHost: a\r\n\r\n", if is_head { "HEAD" } else { "GET" });
    write(&mut stream, &mut Buffer::from(request.as_bytes()));
    settle(joined, || {});
    stream
}

/// Gives what `receiver` has read once `sender` has written `text` and been dropped.
fn carry(
    joined: &mut Joined,
    mut sender: impl Translated + 'static,
    mut text: Buffer,
    receiver: &mut dyn Translated,
) -> Buffer {
    let mut arrived = Arrived::default();
    settle(joined, || {
        write(&mut sender, &mut text);
        arrived.read(receiver);
    });
    assert!(text.is_empty());
    drop(sender);
    settle(joined, || arrived.read(receiver));
    arrived.text
}

/// Runs `step` between the connection's moves, until there are no more.
fn settle(joined: &mut Joined, mut step: impl FnMut()) {
    step();
    while joined.turn(usize::MAX) {
        while joined.turn(usize::MAX) {}
        step();
    }
}

fn write(sender: &mut (dyn Translated + 'static), text: &mut Buffer) {
    let written = Channel::Translated(sender).poll_drain(&mut context(), text);
    assert!(!matches!(written, Poll::Ready(Err(_))));
}

#[derive(Default)]
struct Arrived {
    text: Buffer,
    has_failed: bool,
}

impl Arrived {
    /// An error is the end, as it is of an exchange.
    fn read(&mut self, receiver: &mut dyn Translated) {
        while !self.has_failed
            && let Poll::Ready(read) = receiver.poll_read(&mut context(), &mut self.text)
        {
            self.has_failed = read.is_err();
        }
    }
}
