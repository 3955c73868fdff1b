//! A request's way from text to frames and back, with both ends of a connection in memory.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use http::uri::Scheme;
use proptest::prelude::*;
use stillwell_runtime::net::{Buffer, contain};

use super::client_stream::ClientStream;
use super::joined::{self, Joined};
use super::pipe::Pipe;
use super::server_stream::ServerStream;
use crate::channel::{Channel, Translated};
use crate::wire::Request;

/// The text that comes out, when `text` and the frames both arrive in pieces of `sizes`.
fn round_trip(mut text: &[u8], sizes: &[usize], window: u32) -> Vec<u8> {
    let (context, mut joined) = (&mut joined::context(), Joined::new(window));
    let (mut sender, mut receiver) = (ServerStream::new(joined.opener.clone(), Scheme::HTTP), None);
    let (mut before, mut after) = (Hop::default(), Hop::default());
    for &size in sizes.iter().cycle().take(1_000_000) {
        before.input.extend_from_slice(text.split_off(..size.min(text.len())).unwrap());
        before.step();
        let written = Channel::Translated(&mut sender).poll_drain(context, &mut before.output);
        assert!(!matches!(written, Poll::Ready(Err(_))));
        joined.turn(size);
        if let Some((request, responder)) = joined.accepted.take() {
            receiver = Some(ClientStream::new(request, responder));
        }
        if let Some(receiver) = &mut receiver {
            assert!(!matches!(receiver.poll_read(context, &mut after.input), Poll::Ready(Err(_))));
        }
        if after.step() {
            return after.output.to_vec();
        }
    }
    panic!("the request never ended")
}

#[derive(Default)]
struct Hop {
    input: Buffer,
    output: Buffer,
    request: Option<Request>,
}

impl Hop {
    /// Tells whether the request is whole.
    fn step(&mut self) -> bool {
        let Self { input, output, request } = self;
        if request.is_none() && !input.is_empty() {
            *request = Request::forward(input, 8192, String::new, output).unwrap();
        }
        request.as_mut().is_some_and(|request| {
            request.body.relay(input, output).unwrap();
            request.body.is_complete()
        })
    }
}

/// The data of a chunked body, and its trailers.
fn unchunk(mut body: &[u8]) -> (Vec<u8>, &[u8]) {
    let mut data = Vec::new();
    loop {
        let (line, size) = httparse::parse_chunk_size(body).unwrap().unwrap();
        if size == 0 {
            return (data, &body[line..]);
        }
        data.extend_from_slice(&body[line..][..size as usize]);
        body = &body[line + size as usize + 2..];
    }
}

#[test]
fn bytes_that_http2_libraries_refuse_in_a_target_are_escaped() {
    let arrived = round_trip(b"GET /a`b?c=<\"d\">%20 HTTP/1.1\r\nHost: a\r\n\r\n", &[100], 100);
    assert_eq!(arrived, b"GET /a%60b?c=%3C%22d%22%3E%20 HTTP/1.1\r\nHost: a\r\n\r\n");
}

proptest! {
    #[test]
    fn splitting_the_text_or_the_frames_anywhere_changes_nothing(
        chunks in prop::collection::vec(prop::collection::vec(prop::sample::select(&b"0\r\nx"[..]), 1..40), 1..5),
        trailers in prop::sample::select(&["\r\n", "sum: 1\r\nmore: \r\n\r\n"][..]),
        sizes in prop::collection::vec(1..60usize, 1..8),
        window in 1..50u32,
    ) {
        let (head, data) = ("PUT /a?b HTTP/1.1\r\nHost: a:1\r\nx: y: z\r\nx: \r\n", chunks.concat());
        let sized = [format!("{head}Content-Length: {}\r\n\r\n", data.len()).as_bytes(), &data].concat();
        prop_assert_eq!(&round_trip(&sized, &sizes, window), &sized);

        let head = format!("{head}Transfer-Encoding: chunked\r\n\r\n").into_bytes();
        let framed = chunks.iter().flat_map(|chunk| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        let chunked = [head.clone(), framed.collect(), format!("0\r\n{trailers}").into_bytes()].concat();
        let arrived = round_trip(&chunked, &sizes, window);
        prop_assert_eq!(arrived.strip_prefix(&head[..]).map(unchunk), Some((data, trailers.as_bytes())));
    }
}

#[test]
fn a_stream_whose_connection_has_panicked_can_unwind() {
    struct Panics;
    impl Wake for Panics {
        fn wake(self: Arc<Self>) {
            panic!("under h2's lock");
        }
    }
    let (context, far) = (&mut Context::from_waker(Waker::noop()), Pipe::default());
    let arrive = |bytes: &[u8]| {
        let mut near = Pipe::default();
        let context = &mut Context::from_waker(Waker::noop());
        assert!(tokio::io::AsyncWrite::poll_write(Pin::new(&mut near), context, bytes).is_ready());
        near.pass_to(&far, usize::MAX);
    };
    // The preface, no settings, and the head of a POST.
    arrive(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0");
    arrive(b"\0\0\x06\x01\x04\0\0\0\x01\x83\x86\x84\x01\x01a");
    let Poll::Ready(Ok(mut connection)) = pin!(h2::server::handshake(far.clone())).poll(context)
    else {
        panic!("no preface")
    };
    let Poll::Ready(Some(Ok((request, responder)))) = connection.poll_accept(context) else {
        panic!("no request")
    };
    let (mut stream, waker) = (ClientStream::new(request, responder), Arc::new(Panics).into());
    while stream.poll_read(&mut Context::from_waker(&waker), &mut Buffer::new()).is_ready() {}

    arrive(b"\0\0\x01\0\0\0\0\0\x01x");
    assert!(contain(|| connection.poll_accept(context).is_ready()).is_none());
    let owner = move || {
        let mut stream = stream;
        stream.poll_broken(context)
    };
    assert!(contain(owner).is_none());
    // h2 has a debug assertion that no stream is left.
    contain(|| drop(connection));
}
