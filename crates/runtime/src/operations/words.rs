//! Figures and names as parts of sentences.

use std::fmt::Display;
use std::time::Duration;

use super::ClientRow;
use crate::Activity;

/// Escapes whatever a terminal would obey or hide: controls, line ends and marks of direction.
pub fn legible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for next in text.chars() {
        match next {
            '"' | '\'' | '\\' => shown.push(next),
            _ => shown.extend(next.escape_debug()),
        }
    }
    shown
}

/// In one unit, to two figures or more.
pub fn roughly(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..600 => format!("{seconds} s"),
        seconds @ 600..36_000 => format!("{} min", seconds / 60),
        seconds @ 36_000..259_200 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub(super) fn counted<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}

/// The first few of `items`, and how many more there are.
pub(super) fn listed(items: impl IntoIterator<Item: Display>) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(10).map(|item| legible(&item.to_string())).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// Such as `client 7 from 10.0.0.7:5310 (app@shop, idle in a transaction for 41 s)`.
pub(super) fn client(row: &ClientRow) -> String {
    let doing = match row.state {
        Activity::IdleInTransaction => "idle in a transaction",
        Activity::Pinned => "pinned",
        Activity::Tunnel => "in a tunnel",
        state => state.into(),
    };
    let pool = row.user.as_ref().zip(row.database.as_ref());
    let pool = pool.map(|(user, database)| format!("{user}@{database}, ")).unwrap_or_default();
    let time = roughly(row.state_for.0);
    legible(&format!("client {} from {} ({pool}{doing} for {time})", row.id, row.peer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_moves_a_cursor_is_escaped_and_other_text_is_not() {
        assert_eq!(legible("a\x1b[2J\r\n\u{9b}\u{202e}"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}");
        assert_eq!(legible(r#"it's "café" \ 店"#), r#"it's "café" \ 店"#);
    }
}
