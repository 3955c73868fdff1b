//! Properties of the lexer, and of all that reads its tokens.

mod reference;

use std::sync::LazyLock;

use stillwell_config::Address;
use stillwell_config::postgres::Backend;
use stillwell_config::routing::{ReadRule, Routing, Whole};

use super::dialect::Encoding;
use super::lexer::Lexer;
use super::{
    Dialect, Effects, Flags, Routine, Tail, Uses, classify, comments, count_parameters,
    ends_in_comment, fingerprint, statements,
};
use crate::catalog::{self, Catalog};
use crate::fuzzing::{Cuts, Input};
use crate::routing::{Asker, Judge, Rules, Touch, Verdict};
use crate::settings::{Reports, Settings};

static CATALOG: LazyLock<Catalog> = LazyLock::new(catalog::fuzzing::sample);

/// The flags that have a session looked at.
const LEAVES_STATE: Flags = Flags::SETS
    .union(Flags::HOLDS)
    .union(Flags::OPAQUE)
    .union(Flags::LISTENS)
    .union(Flags::CHANGES_CATALOG);

const SEQUELS: [(&str, Flags); 8] = [
    ("set a.b = 1", Flags::SETS),
    ("select set_config('a.b', '', false)", Flags::SETS),
    ("select setter()", Flags::SETS),
    ("select 1 into temp t", Flags::HOLDS),
    ("select pg_advisory_lock(1)", Flags::HOLDS),
    ("declare c cursor with hold for select 1", Flags::HOLDS),
    ("listen a", Flags::LISTENS),
    ("do ''", Flags::OPAQUE),
];

/// The lowest bit of the options is for backslash escapes, and the others choose a sequel and the
/// size of a window.
pub(crate) fn text(encoding: u8, input: Input<'_>) {
    let encoding = match encoding {
        b'l' => Encoding::Transparent,
        b'g' => Encoding::Paired,
        b's' => Encoding::ShiftJis,
        b'j' => Encoding::ShiftJis2004,
        _ => Encoding::Utf8,
    };
    let (text, dialect) =
        (input.text, Dialect { backslash_escapes: input.has(0), encoding, is_stale: false });
    let window = 64 << (input.options >> 4 & 3);
    let whole = classify(text, dialect, &CATALOG);
    check_ends(text, dialect, &whole);
    check_spacing(text, dialect, &whole);
    check_source(text, dialect);
    let streamed = stream(text, dialect, window, input.cuts);
    assert_eq!(streamed, stream(text, dialect, window, Cuts::NONE));

    let Some(semicolons) = reference::semicolons(text, dialect) else { return };
    assert!(!ends_in_comment(text, dialect));
    assert_eq!(self::semicolons(text, dialect), semicolons);
    for flags in [LEAVES_STATE, Flags::ENDS] {
        assert!(streamed.flags.intersects(flags) || !whole.flags.intersects(flags), "{flags:?}");
    }
    check_staleness(text, dialect);
    let (sequel, flag) = SEQUELS[usize::from(input.options >> 1 & 7)];
    let longer = [text, b"\n;", sequel.as_bytes()].concat();
    assert!(classify(&longer, dialect, &CATALOG).flags.contains(flag | whole.flags));
    assert!(stream(&longer, dialect, window, input.cuts).flags.intersects(flag | Flags::HIDES));
    assert!(verdict(&longer, dialect).primary.is_some());
}

/// With the catalog of a small database, and one override of each kind.
pub(crate) fn judge(dialect: Dialect) -> Judge<'static> {
    static CLIENT: LazyLock<(Rules, Settings, Reports)> = LazyLock::new(|| {
        let pattern = |text| vec![Whole::new(text).expect("a valid pattern")];
        let routing = Routing {
            write_functions: pattern(r"public\.listed"),
            read_functions: pattern("random"),
            rules: vec![ReadRule { query: pattern("table urgent"), ..ReadRule::default() }],
            ..Routing::default()
        };
        let backend = Backend { routing, ..Backend::new(Vec::<Address>::new()) };
        (Rules::new(&backend), Settings::default(), Reports::default())
    });
    let (rules, settings, told) = &*CLIENT;
    Judge::new(rules, Asker { user: b"", database: b"", settings, told }, &CATALOG, dialect, false)
}

fn verdict(text: &[u8], dialect: Dialect) -> Verdict {
    let mut judge = judge(dialect);
    judge.prepare(text);
    judge.run(text);
    let verdict = judge.verdict();
    assert!(verdict.primary.is_some() || verdict.touch < Touch::Writes);
    verdict
}

fn stream(mut text: &[u8], dialect: Dialect, window: usize, mut cuts: Cuts) -> Effects {
    let mut tail = Tail::with_window(dialect, window);
    while let Some(piece @ [_, ..]) = text.split_off(..cuts.piece(text.len())) {
        tail.feed(piece, &CATALOG);
    }
    tail.finish(&CATALOG)
}

fn semicolons(text: &[u8], dialect: Dialect) -> Vec<usize> {
    let (mut lexer, mut found) = (Lexer::new(text, dialect), Vec::new());
    while lexer.skip_statement() {
        found.push(lexer.position() - 1);
    }
    found
}

/// Whatever counts statements finds the same ones.
fn check_ends(text: &[u8], dialect: Dialect, effects: &Effects) {
    let mut count = 0;
    statements(text, dialect, |statement| count += usize::from(!statement.text().is_empty()));
    if let Some(details) = &effects.details {
        assert_eq!(details.ends.len(), count);
        assert!(details.ends.iter().all(|&end| end == text.len() || text[end] == b';'));
        assert!(details.resets.iter().all(|reset| reset.statement < count));
    }
}

/// Tokens and gaps cover the text, and what a gap is made of changes nothing.
fn check_spacing(text: &[u8], dialect: Dialect, effects: &Effects) {
    const GAP: &[u8] = b"/*;*/ ";
    let (mut lexer, mut respaced, mut gaps) = (Lexer::new(text, dialect), Vec::new(), 0);
    loop {
        let (before, _, start) = (lexer.position(), lexer.skip_gap(), lexer.position());
        gaps += start - before;
        respaced.extend(if start > before { GAP } else { b"" });
        match lexer.next() {
            Some(token) => {
                let body = lexer.split_at(token).0.len();
                assert!(start <= body && body + token.body.len() <= lexer.position());
                assert!(start < lexer.position());
            }
            None if lexer.next_statement() => assert_eq!(text[start], b';'),
            None => break,
        }
        respaced.extend(&text[start..lexer.position()]);
    }
    assert_eq!(lexer.position(), text.len());
    assert!(comments(text, dialect).map(|comment| comment.len() + 2).sum::<usize>() <= gaps);
    assert_eq!(classify(&respaced, dialect, &CATALOG).flags, effects.flags);
    assert_eq!(fingerprint(&respaced, dialect), fingerprint(text, dialect));
    assert_eq!(count_parameters(&respaced, dialect), count_parameters(text, dialect));
    let [original, respaced] = [text, &respaced].map(|text| verdict(text, dialect));
    assert!(original.touch == respaced.touch || original.wants_standby);
}

/// A change of `standard_conforming_strings` that has not been reported hides nothing.
fn check_staleness(text: &[u8], dialect: Dialect) {
    let stale =
        Dialect { backslash_escapes: !dialect.backslash_escapes, is_stale: true, ..dialect };
    let [real, believed] = [dialect, stale].map(|it| classify(text, it, &CATALOG).flags);
    assert!(real == believed || believed.contains(Flags::OPAQUE));
}

/// As a function's source, a text has among its mentions every name that it calls.
fn check_source(text: &[u8], dialect: Dialect) {
    let routine = Routine::read(text, dialect.backslash_escapes, &CATALOG);
    Uses::in_source(text, dialect.backslash_escapes, |found| {
        if let super::Use::Call(call) = found {
            assert!(routine.mentions.contains(&*call.name.bytes));
        }
    });
    assert!(Routine::candidates_in(text).iter().all(|name| name.len() <= text.len()));
}
