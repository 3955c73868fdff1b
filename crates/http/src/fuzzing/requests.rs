//! What a client sends, and what its server gets of that.

use std::ops::Range;

use stillwell_runtime::net::Buffer;

use super::strict::{self, Flaw};
use super::{Feed, LIMIT};
use crate::wire::{HeadScan, Request, Text, skip_empty_lines};
use crate::{backend, http2, report, rules};

/// A size line or a trailer section, which is all that a body has to wait for.
const MOST_HELD: usize = 16 * 1024;

#[derive(Debug, PartialEq)]
struct Forwarded {
    bytes: Vec<u8>,
    head_length: usize,
    /// Where it was in the input. `None` if its body was cut or refused.
    origin: Option<Range<usize>>,
}

/// The server finds the requests that the client has sent, and no others, wherever the reads end.
pub fn http_request(input: &[u8]) {
    let [circumstances, pattern, sent @ ..] = input else { return };
    let (whole, split) = (pipeline(Feed::whole(sent)), pipeline(Feed::split(sent, *pattern)));
    assert_eq!(whole, split);
    for forwarded in &whole {
        forwarded.check(sent);
    }
    if let Some(first) = whole.first() {
        let head = Text(Buffer::from(&first.bytes[..first.head_length]));
        http2::fuzzing::request_as_frames(&head);
        http2::fuzzing::request_through_frames(&first.bytes, *pattern);
        backend::fuzzing::cookies(&head);
        rules::fuzzing::request(&head, *circumstances);
    }
    http2::fuzzing::request_from_frames(sent, circumstances & 1 == 0);
    http2::fuzzing::request_body_from_frames(sent, *pattern);
    report::fuzzing::value(&sent[..sent.len().min(64)]);
}

fn pipeline(mut feed: Feed<'_>) -> Vec<Forwarded> {
    let (mut input, mut all) = (Buffer::new(), Vec::new());
    while let Some(forwarded) = next(&mut feed, &mut input) {
        let is_last = forwarded.origin.is_none();
        all.push(forwarded);
        if is_last {
            break;
        }
    }
    all
}

fn next(feed: &mut Feed<'_>, input: &mut Buffer) -> Option<Forwarded> {
    skip_empty_lines(input);
    while matches!(**input, [] | [b'\r']) {
        feed.read(input)?;
        skip_empty_lines(input);
    }
    let (start, mut output) = (feed.position(input), Buffer::new());
    let mut request = head(feed, input, &mut output)?;
    let head_length = output.len();
    while request.body.relay(input, &mut output).is_ok() && !request.body.is_complete() {
        assert!(input.len() < MOST_HELD);
        if feed.read(input).is_none() {
            break;
        }
    }
    let origin = request.body.is_complete().then(|| start..feed.position(input));
    Some(Forwarded { bytes: output.to_vec(), head_length, origin })
}

pub(super) fn head(
    feed: &mut Feed<'_>,
    input: &mut Buffer,
    output: &mut Buffer,
) -> Option<Request> {
    let mut scan = HeadScan::default();
    loop {
        if scan.is_worth_parsing(input, LIMIT)
            && let Some(request) = Request::forward(input, LIMIT, || "here".into(), output).ok()?
        {
            return Some(request);
        }
        assert!(input.len() < LIMIT);
        feed.read(input)?;
    }
}

impl Forwarded {
    fn check(&self, sent: &[u8]) {
        let mut rest = &self.bytes[..];
        let reading = strict::request(&mut rest);
        let Some(origin) = self.origin.clone() else { return assert_eq!(reading, Err(Flaw::Cut)) };
        let got = reading.expect("what is forwarded is well-formed");
        let [_, target, version] = &got.start;
        assert!(rest.is_empty() && version == b"HTTP/1.1" && got.values("host").len() == 1);
        assert!(target.starts_with(b"/") || target == b"*");
        assert!(got.values("keep-alive").is_empty() && got.values("proxy-connection").is_empty());
        let steering = ["authorization", "content-length", "host", "transfer-encoding"];
        assert!(got.trailers.iter().all(|(name, _)| !steering.contains(&&**name)));

        let mut rest = &sent[origin.start..];
        match strict::request(&mut rest) {
            Ok(meant) => {
                assert_eq!(sent.len() - rest.len(), origin.end);
                assert_eq!((&meant.start[0], &meant.content), (&got.start[0], &got.content));
            }
            Err(flaw) => assert_eq!(flaw, Flaw::Malformed),
        }
    }
}
