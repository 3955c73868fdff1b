//! The `global` section.

use super::dispatch::Statement;
use super::{Context, observing, rules};
use crate::import::directive::Directive;
use crate::import::draft::Table;
use crate::import::report::Fault;

pub(super) type Handler = fn(&Statement<'_>, &mut Context<'_, '_>) -> Result<(), Fault>;

/// What the sections say that are not proxies.
#[derive(Default)]
pub(super) struct Global {
    /// The draft begins as this.
    pub(super) draft: Table,
    pub(super) rules: rules::Shared,
    pub(super) observing: observing::Shared,
}

pub(super) const DIRECTIVES: &[Directive<Handler>] = &[];
