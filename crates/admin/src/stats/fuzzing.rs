//! The lines of the runtime API and the page's form, for a fuzz target.

use std::time::Instant;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use stillwell_config::stats::Level;

use super::form;
use super::socket::commands as cut;
use super::socket::commands::{seconds, show_stat};

/// A word that is escaped stays one word, and a timeout is one that the clock can reach.
pub(crate) fn command_line(line: &str) {
    for words in cut(line) {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let escaped = |word: &&str| word.chars().flat_map(|it| ['\\', it]).collect::<String>();
        let again = words.iter().map(escaped).collect::<Vec<_>>().join(" ");
        assert_eq!(cut(&format!("{again};end")), [words.clone(), vec!["end"]]);
        for time in words.iter().filter_map(|word| seconds(word)) {
            assert!(!time.is_zero() && Instant::now().checked_add(time).is_some());
        }
        if let ["show", "stat", options @ ..] = &words[..] {
            show_stat(&[], options, Level::Admin);
        }
    }
}

pub(crate) fn form(body: &[u8]) {
    for value in form::values(body, "s") {
        let again = format!("b=1&s={}", utf8_percent_encode(&value, NON_ALPHANUMERIC));
        assert!(form::values(again.as_bytes(), "s").eq([value]));
    }
}
