//! What a server sends, and what its client gets of that.

use std::io::Read;

use flate2::read::GzDecoder;
use stillwell_runtime::net::Buffer;

use super::strict::{self, Flaw, Message};
use super::{Feed, requests};
use crate::exchange::{self, Download, Stage, Upload};
use crate::wire::Text;
use crate::{check, http2, rules};

const REQUESTS: [&str; 8] = [
    "GET / HTTP/1.1\r\nHost: a\r\n\r\n",
    "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n",
    "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
    "GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    "PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n",
    "POST / HTTP/1.1\r\nHost: a\r\nTE: trailers\r\nTransfer-Encoding: chunked\r\n\r\n",
    "GET /ruled HTTP/1.1\r\nHost: a\r\nX-Request-Id: 1\r\n\r\n",
    "GET /ruled HTTP/1.1\r\nHost: a\r\nX-Request-Id: 1\r\nAccept-Encoding: gzip\r\n\r\n",
];

/// The client gets the response that the server has sent, and can tell if it is not whole.
pub fn http_response(input: &[u8]) {
    let [circumstances, pattern, sent @ ..] = input else { return };
    let request = REQUESTS[usize::from(*circumstances) % REQUESTS.len()];
    let is_orderly = circumstances & 8 == 0;
    let (is_head, mut output) = (request.starts_with("HEAD"), Buffer::new());
    let whole = relay(request, Feed::whole(sent), is_orderly, &mut output);
    // HTTP/2 has no such requests.
    if !request.contains("HTTP/1.0") && !request.contains("Upgrade") {
        http2::fuzzing::response_through_frames(&output, is_head, *pattern);
    }
    assert_eq!(relay(request, Feed::split(sent, *pattern), is_orderly, &mut output), whole);
    let cut = &sent[..sent.len() * usize::from(*pattern) / 256];
    relay(request, Feed::whole(cut), is_orderly, &mut output);
    check::fuzzing::response(sent, cut);
    http2::fuzzing::response_from_frames(sent, is_head);
    http2::fuzzing::response_body_from_frames(sent, is_head, *pattern);
    // A traffic log looks at a head before it has been checked.
    let unchecked = Text(Buffer::from(sent));
    assert!(unchecked.elements("set-cookie").count() <= sent.len());
    unchecked.status();
}

/// What the client has got and how many bytes that took, if it is whole. `output` is set to its text.
fn relay(
    request: &str,
    mut feed: Feed<'_>,
    is_orderly: bool,
    output: &mut Buffer,
) -> Option<(Message, usize)> {
    let (mut head, mut download) = (Text(Buffer::new()), Download::default());
    let asked =
        requests::head(&mut Feed::whole(request.as_bytes()), &mut Buffer::new(), &mut head.0);
    let asked = asked.expect("the request is valid");
    let is_head = asked.is_head;
    let mut passage = request.contains("/ruled").then(|| rules::fuzzing::passed(&mut head));
    download.compressor = passage.as_mut().and_then(|passage| passage.compressor.take());
    let amend = |response: &mut Text| passage.iter().for_each(|it| it.amend(response, None));
    let mut upload = Upload::new(asked, head.0, &mut Buffer::new(), false).expect("it has no body");
    let outcome =
        exchange::fuzzing::receive(&mut download, &mut upload, &mut feed, &amend, is_orderly);

    *output = std::mem::take(&mut download.output);
    let mut rest = &output[..];
    let reading = strict::response(&mut rest, is_head);
    if outcome.is_err() {
        let is_reset = matches!(&download.stage, Stage::Body(it) if it.body.would_look_whole());
        assert!(reading == Err(Flaw::Cut) || is_reset && reading.is_ok_and(|it| it.is_unframed));
        return None;
    }
    let mut got = reading.expect("what is forwarded is well-formed");
    assert!(rest.is_empty() && got.start[0] == b"HTTP/1.1");
    assert!(!got.is_unframed || got.values("connection") == [b"close"]);
    http2::fuzzing::response_as_frames(output, is_head);

    let (mut rest, taken) = (feed.bytes, feed.position(&download.input));
    let meant = strict::response(&mut rest, is_head);
    if request.contains("gzip") {
        unpack(&mut got);
    }
    match meant {
        Ok(meant) => {
            assert_eq!(feed.bytes.len() - rest.len(), taken);
            assert!(is_orderly || !meant.is_unframed);
            let is_packed = !meant.values("content-encoding").is_empty();
            assert!(got.content == meant.content || is_packed && request.contains("gzip"));
        }
        Err(flaw) => assert_eq!(flaw, Flaw::Malformed),
    }
    Some((got, taken))
}

/// What is not gzip after all stays as it is.
fn unpack(message: &mut Message) {
    let mut plain = Vec::new();
    if message.values("content-encoding") == [b"gzip"]
        && GzDecoder::new(&message.content[..]).read_to_end(&mut plain).is_ok()
    {
        message.content = plain;
    }
}
