//! A request's way through the rules of [`CONFIG`], for the fuzz targets.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::SystemTime;

use percent_encoding::percent_decode;
use stillwell_runtime::{Metrics, Origin};

use super::{Decision, Passage, Rules, Venue};
use crate::failure::Failure;
use crate::fuzzing::{CONFIG, strict};
use crate::wire::{Answer, Text};

static GUARDED: LazyLock<Rules> = LazyLock::new(|| rules(false));
static VERBATIM: LazyLock<Rules> = LazyLock::new(|| rules(true));
static TRUSTED: LazyLock<Origin> =
    LazyLock::new(|| Origin { source: Some(([10, 0, 0, 1], 1).into()), ..Origin::default() });

/// Nothing in a request can make the rules write a line of its choosing, or take it past a guard.
pub(crate) fn request(sent: &Text, circumstances: u8) {
    let (is_verbatim, is_trusted) = (circumstances & 2 != 0, circumstances & 4 != 0);
    let rules = if is_verbatim { &*VERBATIM } else { &*GUARDED };
    let origin = if is_trusted { &*TRUSTED } else { Origin::UNKNOWN };
    let (mut passage, mut head) = (Passage::untracked(rules, origin), sent.clone());
    match decide(&mut passage, &mut head) {
        Ok(None) => check_forwarded(&head, sent, is_verbatim, is_trusted),
        Ok(Some(answer)) => {
            let mut head = answer.head(SystemTime::UNIX_EPOCH, None);
            passage.amend(&mut head, None);
            let mut rest = &head[..];
            let answer = strict::response_head(&mut rest).expect("an answer is well-formed");
            let is_on_site = |url: &&[u8]| !matches!(url, [b'/', b'/' | b'\\' | b'\t', ..]);
            assert!(rest.is_empty());
            assert!(is_verbatim || answer.values("location").iter().all(is_on_site));
        }
        Err(_) => {}
    }
}

/// For a request that the rules let through.
pub(crate) fn passed(head: &mut Text) -> Passage<'static> {
    let mut passage = Passage::untracked(&GUARDED, &TRUSTED);
    assert!(matches!(decide(&mut passage, head), Ok(None)));
    passage
}

/// These rules lead to no backend, so the lack of one is how they let a request through.
fn decide<'r>(passage: &mut Passage<'r>, head: &mut Text) -> Result<Option<Answer<'r>>, Failure> {
    match pin!(passage.decide(head)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(Decision::Answer(answer))) => Ok(Some(answer)),
        Poll::Ready(Err(Failure::NoBackend)) => Ok(None),
        Poll::Ready(Err(failure)) => Err(failure),
        _ => unreachable!("no rule hashes a password, has a backend or serves a page"),
    }
}

fn check_forwarded(head: &Text, sent: &Text, is_verbatim: bool, is_trusted: bool) {
    let mut rest = &head[..];
    let got = strict::request_head(&mut rest).expect("the rules leave a head well-formed");
    let before = strict::request_head(&mut &sent[..]).expect("it was well-formed");
    assert!(rest.is_empty() && got.values("host").len() == 1);
    assert_eq!((&got.start[0], got.framing()), (&before.start[0], before.framing()));
    assert!(got.values("x-secret").is_empty() && got.values("x_secret").is_empty());
    assert!(is_trusted || got.values("forwarded").is_empty());
    assert!(is_trusted || got.values("x-forwarded-for").is_empty());
    assert!(is_verbatim || !leads_to_admin(head.path()));
}

/// As a server would see it that decodes first, and then resolves.
fn leads_to_admin(path: &[u8]) -> bool {
    let (decoded, mut segments) = (percent_decode(path).collect::<Vec<_>>(), Vec::new());
    for segment in decoded.split(|byte| b"/\\".contains(byte)) {
        match segment {
            b"" | b"." => {}
            b".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    matches!(segments[..], [b"admin", _, ..])
}

fn rules(is_verbatim: bool) -> Rules {
    let mut config = CONFIG.http.listener["web"].clone();
    config.policy.verbatim = is_verbatim;
    let rules = Rules::new(&Metrics::new(0), &Venue::default(), &config, &BTreeMap::new(), None);
    rules.expect("the listener has rules")
}
