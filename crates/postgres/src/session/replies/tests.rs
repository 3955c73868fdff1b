use proptest::prelude::*;

use super::*;

/// Plays a script: `>` starts the tags of requests, and `<` those of replies. Gives what the client
/// would see.
fn play(replies: &mut Replies, script: &str) -> String {
    let mut seen = String::new();
    for step in script.split(' ') {
        for tag in step.bytes().skip(1) {
            if step.starts_with('>') {
                replies.push(Request::from_tag(tag).unwrap(), Treatment::Forward);
            } else {
                seen.extend(replies.hear(tag).unwrap().forward.then_some(tag as char));
            }
        }
    }
    seen
}

/// Checks that the script is settled by its last reply, and not before.
fn settles_at_its_end(script: &str) {
    let mut replies = Replies::default();
    let (most, last) = script.split_at(script.len() - 1);
    play(&mut replies, most);
    assert!(!replies.is_settled(), "{script}");
    play(&mut replies, &format!("<{last}"));
    assert!(replies.is_settled(), "{script}");
}

#[test]
fn ordinary_exchanges_settle_at_their_last_ready() {
    for script in [">Q <TDCZ", ">F <VZ", ">PBDES <12TDCZ", ">PDS <1tnZ", ">QPBESQ <CZ12CZIZ"] {
        settles_at_its_end(script);
    }
}

#[test]
fn answered_requests_are_unsettled_until_a_sync() {
    let mut replies = Replies::default();
    play(&mut replies, ">PBE <12Ds");
    assert!(!replies.is_waiting() && !replies.is_settled());
    settles_at_its_end(">PBE <12Ds >ES <DCZ");
}

#[test]
fn an_error_skips_to_the_sync_even_past_a_query() {
    for script in [">PBEQS <EZ", ">PBE <1E >QFPS <Z", ">PBESQ <12EZTCZ", ">PBES <12CEZ"] {
        settles_at_its_end(script);
    }
}

#[test]
fn a_copy_ignores_the_syncs_before_its_end() {
    for script in [">PBES <12G >dcS <CZ", ">PBESdSdcS <12GCZ", ">QdcSdc <GCGCZ", ">Q <G >df <EZ"] {
        settles_at_its_end(script);
    }
}

#[test]
fn a_copy_that_fails_before_any_data_is_sent_answers_its_sync() {
    settles_at_its_end(">PBES <12GEZ >dcS <Z");
    settles_at_its_end(">PBESdc <EZ >dcQ <CZ");
}

#[test]
fn a_fence_shows_how_many_syncs_a_failed_copy_has_left_to_answer() {
    for (answers, seen) in [("Z3Z", ""), ("ZZ3Z", "Z"), ("ZZZ3Z", "ZZ"), ("ZZZZ3Z", "ZZZ")] {
        let mut replies = Replies::default();
        play(&mut replies, ">PBES <12G >dSdS");
        assert!(replies.may_fall_in_doubt());
        play(&mut replies, "<E");
        assert!(replies.needs_fence());
        replies.note_fence();
        assert_eq!(play(&mut replies, &format!("<{answers}")), seen);
        assert_eq!(
            (replies.is_skipping(), replies.is_settled()),
            (seen.is_empty(), !seen.is_empty())
        );
    }
}

#[test]
fn more_answers_than_a_failed_copy_had_syncs_are_refused() {
    let mut replies = Replies::default();
    play(&mut replies, ">ESdc <GE");
    replies.note_fence();
    play(&mut replies, "<ZZ");
    assert_eq!(replies.hear(b'Z'), Err(Unexpected));
}

#[test]
fn syncs_in_a_copy_take_no_memory() {
    let mut replies = Replies::default();
    play(&mut replies, &format!(">Q <G >{}", "SdS".repeat(LIMIT)));
    assert_eq!(replies.owed.len(), 2);
    play(&mut replies, ">c <CZ");
    assert!(replies.is_settled() && !replies.may_fall_in_doubt());
}

#[test]
fn an_error_passes_over_the_serials_of_its_batch() {
    let mut replies = Replies::default();
    play(&mut replies, ">PBESP <1");
    assert!(replies.is_in_open_batch(5) && !replies.is_in_open_batch(3));
    assert_eq!(replies.hear(b'E').unwrap().serial, 2);
    assert_eq!(replies.oldest_owed(), 4);
}

#[test]
fn a_reply_that_nothing_asked_for_is_refused() {
    let mut replies = Replies::default();
    assert_eq!(replies.hear(b'Z'), Err(Unexpected));
    play(&mut replies, ">P");
    assert_eq!(replies.hear(b'D'), Err(Unexpected));
}

#[test]
fn a_reply_out_of_its_order_is_refused() {
    let queries = ["Z", "D", "d", "TZ", "TDZ", "CD", "EC", "HdC", "HdZ"].map(|it| ("Q", it));
    for (requests, answer) in queries.into_iter().chain([("F", "Z"), ("ES", "d"), ("QQ", "CZZ")]) {
        let (mut replies, (most, last)) = (Replies::default(), answer.split_at(answer.len() - 1));
        play(&mut replies, &format!(">{requests} <{most}"));
        assert_eq!(replies.hear(last.as_bytes()[0]), Err(Unexpected), "{requests} {answer}");
    }
}

#[test]
fn a_statement_that_a_rule_gives_several_results_is_in_order() {
    settles_at_its_end(">Q <TDTDCHdcCIZ");
}

/// What a server says to each request, given whether it fails.
fn serve(requests: &[(u8, bool)]) -> Vec<&'static str> {
    let mut skipping = false;
    let answer = |&(tag, fails): &(u8, bool)| match (tag, fails) {
        (b'S', _) => {
            skipping = false;
            "Z"
        }
        (b'd' | b'c', _) => "",
        _ if skipping => "",
        (b'Q' | b'F', true) => "EZ",
        (_, true) => {
            skipping = true;
            "E"
        }
        (b'Q', _) => "TDCZ",
        (b'F', _) => "VZ",
        (b'P', _) => "1",
        (b'B', _) => "2",
        (b'D', _) => "tT",
        (b'E', _) => "DC",
        _ => "3",
    };
    requests.iter().map(answer).collect()
}

proptest! {
    #[test]
    fn settled_exactly_when_the_server_is_ready_and_silent(
        requests in prop::collection::vec(
            (prop::sample::select(&b"QFSSPBDECdc"[..]), prop::bool::weighted(0.2)),
            1..40,
        ),
        pace in prop::collection::vec(0..5usize, 40),
    ) {
        let (mut replies, mut unheard, mut last) = (Replies::default(), VecDeque::new(), b'Z');
        for ((&(tag, _), answer), pace) in requests.iter().zip(serve(&requests)).zip(pace) {
            play(&mut replies, &format!(">{}", tag as char));
            unheard.extend(answer.bytes());
            for tag in unheard.drain(..pace.min(unheard.len())) {
                prop_assert!(replies.hear(tag).unwrap().forward);
                last = tag;
            }
            prop_assert_eq!(replies.is_settled(), unheard.is_empty() && last == b'Z');
        }
    }
}
