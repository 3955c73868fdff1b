mod quoting;
mod settings;
mod statements;
mod tails;

use std::sync::LazyLock;

use super::*;
use crate::catalog::Catalog;

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::default);

fn effects(sql: &str) -> Effects {
    classify(sql.as_bytes(), Dialect::default(), &CATALOG)
}

/// Without those that only describe the text.
fn flags(sql: &str) -> Flags {
    effects(sql).flags - Flags::HAS_LITERAL - Flags::SWAYS_PARSER - Flags::SETS_LOCALLY
}

fn joined(names: &[Name]) -> String {
    String::from_utf8(names.join(&b' ')).unwrap()
}

fn settings(sql: &str) -> String {
    joined(&effects(sql).details().settings)
}
