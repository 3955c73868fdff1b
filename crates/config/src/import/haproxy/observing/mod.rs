//! Logs and statistics.

use super::assembly::Parts;
use super::dispatch::Keyword;
use super::proxy::Kind;
use super::{Context, SectionReader, global};
use crate::import::directive::{Directive, Row};
use crate::import::draft::Table;

pub(super) const GLOBAL: &[Directive<global::Handler>] = &[];
pub(super) const PROXY: &[Directive<Keyword>] = &[];
pub(super) const SECTIONS: &[Directive<SectionReader>] = &[];

/// What sections other than proxies say.
#[derive(Default)]
pub(super) struct Shared {}

/// What one proxy says.
#[derive(Clone, Default)]
pub(super) struct State {}

impl State {
    /// What a section of this kind starts with, if this is the state of its `defaults`.
    pub(super) fn inherited(self, _: Kind) -> Self {
        self
    }
}

/// Adds to the proxies' tables, which have their other keys by now, and to the top of the draft.
pub(super) fn finish(_: &mut [Parts<'_>], _: &mut Table, _: &mut Context<'_, '_>) {}

/// The rows of the tables that are not named above.
pub(super) fn manual() -> Vec<Row> {
    Vec::new()
}
