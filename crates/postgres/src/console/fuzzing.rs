//! A client of a console, whose commands do nothing.

use stillwell_runtime::net::Buffer;

use super::statement::{Order, Statement};
use super::table::row;
use super::{Answer, Dialogue, is_asked};
use crate::failure::{Failure, Reason};
use crate::fuzzing::{Audit, Input, at_once, audit, split};
use crate::wire::tag::{IDLE, client};
use crate::wire::{Fields, framed};

/// Every request is answered in turn, and a batch that any client may send asks only for views.
pub(crate) fn dialogue(input: Input<'_>) {
    let bytes = input.messages().concat();
    let (mut dialogue, mut requests, mut out) = (Dialogue::new(IDLE), Vec::new(), Buffer::new());
    let mut is_a_tenants = is_asked(&bytes);
    for (tag, body) in split(&bytes).0.into_iter().take_while(|it| it.0 != client::TERMINATE) {
        let perform = async |statement| {
            assert!(!is_a_tenants || matches!(statement, Statement::Show(_)));
            answer(statement)
        };
        at_once(dialogue.take((tag, body), &mut out, perform));
        is_a_tenants &= dialogue.is_mid_batch() || tag == client::FLUSH;
        // A console has no COPY, and refuses its messages as it does any that it doesn't know.
        requests.extend(framed(if b"dcf".contains(&tag) { b'?' } else { tag }, b""));
        if tag == client::QUERY {
            check_sequel(Fields(body).text().unwrap_or_default());
        }
    }
    assert!(split(&out).1.is_empty());
    let audit = audit(&requests, &out);
    assert!(audit == Audit::Unknown || audit == Audit::Owed(Vec::new()), "{audit:?}");
}

fn answer(statement: Statement) -> Result<Answer, Failure> {
    match statement {
        Statement::Show(_) => Ok(Answer::Rows(vec![row![1], row!["two"], row![]])),
        Statement::Help => Ok(Answer::Help),
        Statement::Order(Order::Shutdown) => Err(Failure::new(Reason::NotAllowed, "")),
        _ => Ok(Answer::Done),
    }
}

/// A further command changes none of those before it.
fn check_sequel(text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    if let Ok(alone) = Statement::parse_all(&text) {
        let longer = Statement::parse_all(&format!("{text}\n;reload")).expect("valid commands");
        assert!(longer.starts_with(&alone) && longer.len() <= alone.len() + 1);
    }
}
