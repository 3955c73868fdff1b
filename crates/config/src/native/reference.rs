//! Keeps the manual in step with the keys.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use strum::VariantNames;

use super::catalogue::{ENTRIES, Kind, manual};
use crate::{LogLevel, WhenFull, http, postgres, tls};

static MANUAL: LazyLock<String> = LazyLock::new(|| {
    let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
    let paths = pages.map(|page| page.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.map(|path| fs::read_to_string(path).unwrap()).collect()
});

#[test]
fn the_manual_has_every_key_with_its_default_and_no_other() {
    let (model, manual) = (in_the_model(), in_the_manual());
    let undocumented: Vec<_> = model.difference(&manual).collect();
    let untrue: Vec<_> = manual.difference(&model).collect();
    assert!(
        undocumented.is_empty() && untrue.is_empty(),
        "the manual lacks {undocumented:#?}\nand should not have {untrue:#?}"
    );
}

#[test]
fn the_manual_names_every_choice() {
    let choices = [
        LogLevel::VARIANTS,
        WhenFull::VARIANTS,
        postgres::Auth::VARIANTS,
        postgres::PoolMode::VARIANTS,
        postgres::OtherDatabases::VARIANTS,
        tls::TlsMode::VARIANTS,
        tls::Negotiation::VARIANTS,
        tls::ChannelBinding::VARIANTS,
        http::Reuse::VARIANTS,
        http::Protocol::VARIANTS,
    ];
    for choice in choices.concat() {
        assert!(MANUAL.contains(&format!("`\"{choice}\"`")), "{choice} is not in the manual");
    }
}

fn in_the_model() -> BTreeSet<String> {
    let rows = ENTRIES.iter().map(|entry| {
        let default = match &entry.kind {
            Kind::Required => "required".into(),
            Kind::Optional(Some(value)) => format!("`{value}`"),
            Kind::Optional(None) | Kind::Secret => "not set".into(),
        };
        format!("[{}] {}: {default}", entry.table, entry.name)
    });
    rows.collect()
}

fn in_the_manual() -> BTreeSet<String> {
    let rows = manual::rows(&MANUAL).into_iter().filter(|row| row.table != manual::SERVER);
    rows.map(|row| format!("{} {}: {}", row.table, row.key, row.default)).collect()
}
