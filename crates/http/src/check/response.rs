//! What the response to a check comes to. No socket, no clock.
//!
//! It goes to nobody else, so it is read leniently: many status ports are shell scripts.

use std::borrow::Cow;

use httparse::{Header, ParserConfig, Status};
use stillwell_config::health::{Check, Statuses, Step};
use stillwell_runtime::health::Finding;

use super::{READ_LIMIT, find_expected, is_rejected};

const MAX_FIELDS: usize = 256;
/// A framed `HealthCheckResponse` with the status `SERVING`.
const GRPC_SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 0x01];

/// Judges everything that has been read, or gives `None` if that takes more.
pub(super) fn judge(
    check: &Check,
    is_grpc: bool,
    bytes: &[u8],
    has_ended: bool,
) -> Option<Finding> {
    let is_all = has_ended || bytes.len() >= READ_LIMIT;
    let mut bytes = &bytes[..bytes.len().min(READ_LIMIT)];
    let mut lenient = ParserConfig::default();
    lenient.ignore_invalid_headers_in_responses(true);
    loop {
        let mut fields = [httparse::EMPTY_HEADER; MAX_FIELDS];
        let mut head = httparse::Response::new(&mut fields);
        let length = match lenient.parse_response(&mut head, bytes) {
            Ok(Status::Complete(length)) => length,
            Ok(Status::Partial) => return is_all.then(|| fail("no whole head of a response came")),
            Err(_) => return Some(fail("the answer is not HTTP")),
        };
        bytes = &bytes[length..];
        let status = head.code.unwrap_or_default();
        let is_among = |statuses: &[Statuses]| statuses.iter().any(|range| range.contains(&status));
        let expected = match &check.expect_status[..] {
            [] => &[Check::USUAL_STATUSES],
            listed => listed,
        };
        if matches!(status, 100 | 102..200) {
            continue;
        } else if is_among(&check.drain_status) {
            return Some(Finding::Drain(format!("status {status}")));
        } else if !is_among(expected) {
            return Some(fail(format!("status {status}")));
        } else if !is_grpc && check.step == Step::default() {
            return Some(Finding::Pass);
        }
        let (body, is_whole) = body(status, head.headers, bytes);
        return if is_grpc {
            (is_whole || is_all).then(|| judge_grpc(head.headers, &body))
        } else {
            judge_body(&check.step, &body, is_whole || is_all)
        };
    }
}

/// A pattern may be anchored at the end, so it waits for the whole body.
fn judge_body(step: &Step, body: &[u8], is_whole: bool) -> Option<Finding> {
    if is_whole && is_rejected(step, body) {
        return Some(fail("the body has what is rejected"));
    }
    let has_pattern = step.expect_regex.is_some() || step.reject_regex.is_some();
    if (is_whole || !has_pattern) && find_expected(step, body).is_some() {
        return Some(Finding::Pass);
    }
    is_whole.then(|| fail("the body lacks what is expected"))
}

fn judge_grpc(fields: &[Header<'_>], body: &[u8]) -> Finding {
    match field(fields, "grpc-status").and_then(|status| status.parse::<u8>().ok()) {
        Some(status @ 1..) => fail(format!("gRPC status {status}")),
        _ if body == GRPC_SERVING => Finding::Pass,
        _ => fail("the service is not serving"),
    }
}

/// As much as there is, and whether its framing says that this is all.
fn body<'a>(status: u16, fields: &[Header<'_>], bytes: &'a [u8]) -> (Cow<'a, [u8]>, bool) {
    let coding = field(fields, "transfer-encoding");
    let length = field(fields, "content-length").and_then(|length| length.parse().ok());
    match length {
        _ if matches!(status, 204 | 304) => (Cow::default(), true),
        _ if coding.is_some_and(|coding| coding.eq_ignore_ascii_case("chunked")) => unchunk(bytes),
        Some(length) if bytes.len() >= length => (bytes[..length].into(), true),
        _ => (bytes.into(), false),
    }
}

/// Bad framing ends the body.
fn unchunk(mut bytes: &[u8]) -> (Cow<'static, [u8]>, bool) {
    let mut body = Vec::new();
    loop {
        let (start, size) = match httparse::parse_chunk_size(bytes) {
            Ok(Status::Complete((start, size @ 1..))) => (start, size),
            Ok(Status::Partial) => return (body.into(), false),
            Ok(Status::Complete(_)) | Err(_) => return (body.into(), true),
        };
        let size = usize::try_from(size).unwrap_or(usize::MAX);
        body.extend(bytes[start..].iter().take(size));
        bytes = bytes[start..].get(size.saturating_add(b"\r\n".len())..).unwrap_or_default();
    }
}

fn field<'a>(fields: &[Header<'a>], name: &str) -> Option<&'a str> {
    let field = fields.iter().find(|field| field.name.eq_ignore_ascii_case(name))?;
    str::from_utf8(field.value).ok().map(str::trim)
}

fn fail(cause: impl Into<String>) -> Finding {
    Finding::Fail(cause.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use stillwell_config::policy::Pattern;

    use super::*;

    const RESPONSES: [(&str, [bool; 3]); 7] = [
        ("HTTP/1.1 200 OK|Content-Length: 5||ready and more", [true, true, true]),
        ("HTTP/1.0 302\nodd line\n\nnot ready yet", [true, true, false]),
        ("HTTP/1.1 103 Hints||HTTP/1.1 200 OK||ready", [true, true, true]),
        ("HTTP/1.1 200 OK|Transfer-Encoding: chunked||2|re|3;x|ady|0||", [true, true, true]),
        ("HTTP/1.1 204 None||ready", [true, false, false]),
        ("HTTP/1.1 503 No||ready", [false, false, false]),
        ("SSH-2.0-ready|", [false, false, false]),
    ];

    fn checks() -> [Check; 3] {
        let text = Step { expect: Some("ready".into()), ..Step::default() };
        let pattern = Step { expect_regex: Pattern::new("^ready$").ok(), ..Step::default() };
        [Step::default(), text, pattern].map(|step| Check { step, ..Check::default() })
    }

    #[test]
    fn responses_pass_by_status_text_and_pattern() {
        for (response, passes) in RESPONSES {
            let bytes = response.replace('|', "\r\n").into_bytes();
            let pass = |check| judge(&check, false, &bytes, true) == Some(Finding::Pass);
            assert_eq!(checks().map(pass), passes, "{response}");
        }
    }

    #[test]
    fn an_endless_body_is_judged_by_its_beginning() {
        let response = format!("HTTP/1.1 200 OK\r\n\r\n{}ready", "x".repeat(READ_LIMIT));
        let finding = judge(&checks()[1], false, response.as_bytes(), false);
        assert!(matches!(finding, Some(Finding::Fail(_))));
    }

    proptest! {
        #[test]
        fn no_part_of_any_input_is_judged_otherwise_than_the_whole(
            sample in 0..RESPONSES.len(),
            damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..3),
            is_grpc: bool,
        ) {
            let mut bytes = RESPONSES[sample].0.replace('|', "\r\n").into_bytes();
            damage.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            for check in checks() {
                let whole = judge(&check, is_grpc, &bytes, true);
                prop_assert!(whole.is_some());
                for end in 0..=bytes.len() {
                    let early = judge(&check, is_grpc, &bytes[..end], false);
                    prop_assert!(early.is_none() || early == whole, "{early:?} at {end}");
                }
            }
        }
    }
}
