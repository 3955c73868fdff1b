use proptest::prelude::*;

use super::*;

const WINDOW: usize = 1024;

fn streamed(sql: &str, piece: usize) -> Effects {
    let mut tail = Tail::with_window(Dialect::default(), WINDOW);
    sql.as_bytes().chunks(piece).for_each(|bytes| tail.feed(bytes, &CATALOG));
    tail.finish(&CATALOG)
}

/// Statements, each with a filling that is repeated at its `#`.
const LONG: [(&str, &str); 10] = [
    ("select '#'", "it''s; load ''x''; "),
    ("select E'#'", "\\'; set a.a = 1; \\\\"),
    ("select E'a'#", "\n'\\'; reset all; '"),
    ("select $tag$#$tag$", "$ta; listen a; $"),
    ("select 1 /* /* # */ */", "/* ; close c **/"),
    ("select 1 --#\n", "; notify a"),
    ("select#1", " \n"),
    ("insert into t values #(0)", "(-1, 'a', U&\"b\", $1), "),
    ("#", "select 1;"),
    ("set c.c = '#'", "x"),
];

const SHORT: [&str; 7] = [
    "begin",
    "commit",
    "set b.b = 1",
    "prepare p as select 1",
    "select pg_advisory_lock(1)",
    "select set_config('d.d', '', false)",
    "deallocate p",
];

proptest! {
    #[test]
    fn a_text_in_pieces_has_the_effects_of_the_whole(
        parts in prop::collection::vec((0..LONG.len(), 1..700usize, 0..SHORT.len()), 1..4),
        piece in 1..2000usize,
    ) {
        let statements = parts.iter().map(|&(long, count, short)| {
            let (shape, filling) = LONG[long];
            format!("{};{};", shape.replace('#', &format!("{} ", filling.repeat(count))), SHORT[short])
        });
        let sql: String = statements.collect();
        let (whole, streamed) = (effects(&sql), streamed(&sql, piece));
        prop_assert_eq!(streamed.flags, whole.flags);
        prop_assert_eq!(streamed.details(), &Details { ends: Vec::new(), ..whole.details().clone() });
    }
}

#[test]
fn a_name_is_found_anywhere_in_a_long_block() {
    for before in 0..WINDOW {
        let sql =
            format!("do $$ {} set app.tenant = 1; {} $$", " ".repeat(before), " ".repeat(2000));
        assert!(
            streamed(&sql, 100).details().candidates.contains(&b"app.tenant".to_vec()),
            "{before}"
        );
    }
}

#[test]
fn what_cannot_be_kept_leaves_the_session_unknowable() {
    let long = "x".repeat(2 * WINDOW);
    for sql in [format!("prepare p as select '{long}'; deallocate q"), format!("select {long}")] {
        let effects = streamed(&sql, 100);
        assert!(effects.flags.contains(Flags::OPAQUE | Flags::HIDES));
        assert_eq!(effects.details().commands, []);
    }
}

#[test]
fn a_text_that_could_not_be_followed_may_have_committed() {
    let sql = format!("select {}; commit", "1".repeat(2 * WINDOW));
    assert!(streamed(&sql, 100).flags.contains(Flags::ENDS));
}
