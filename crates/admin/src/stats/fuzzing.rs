//! The lines of the runtime API and the page's form and options, for a fuzz target.

use std::time::Instant;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use stillwell_config::stats::Level;

use super::form::{Form, pairs};
use super::options::{ExporterOptions, PageOptions, Subject};
use super::socket::commands as cut;
use super::socket::commands::{seconds, show_stat};
use super::table::Format;
use crate::dashboard;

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

/// A form or a query means the same however much of it is encoded, and no value becomes a name.
pub(crate) fn form(text: &[u8]) {
    let encoded = |text: &[u8]| {
        let encode = |it: &str| utf8_percent_encode(it, NON_ALPHANUMERIC).to_string();
        let all = pairs(text).map(|(name, value)| format!("{}={}", encode(&name), encode(&value)));
        all.collect::<Vec<_>>().join("&")
    };
    assert_eq!(Form::parse(encoded(text.trim_ascii()).as_bytes()), Form::parse(text));
    let text = String::from_utf8_lossy(text);
    let query = encoded(text.as_bytes());
    assert_eq!(ExporterOptions::parse(&query), ExporterOptions::parse(&text));

    // As a browser sends it.
    let name = utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string().replace("%20", "+");
    let Form { backend, servers, .. } = Form::parse(format!("b={name}&s={name}").as_bytes());
    assert_eq!((backend.as_deref(), servers), (Some(&*text), vec![text.to_string()]));
}

/// Options that are written again are the same, and name no file but one of the dashboard's.
pub(crate) fn page_options(rest: &str) {
    let options = PageOptions::parse(rest);
    let subject = match options.subject {
        Subject::Asset(name) => {
            let is_plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'.');
            assert!(is_plain || dashboard::asset_under("/stats", name).is_none());
            &format!("asset={name}")
        }
        Subject::Overview => "overview",
        Subject::Table(Format::Plain) => "csv",
        Subject::Table(Format::Typed) => "typed",
        Subject::Table(Format::Json) => "json",
        Subject::Dashboard => "",
    };
    let hidden = ["", "no-maint", "up"][options.hidden.len()];
    let refresh = if options.refreshes { "" } else { "norefresh" };
    let again = format!("?{refresh}&scope={};{hidden};{subject}", options.sought);
    assert_eq!(PageOptions::parse(&again), options);
}
