//! Whether a standby can run a text.

use stillwell_config::postgres as config;

use crate::catalog::Catalog;
use crate::sql::Dialect;

/// A backend's overrides.
pub(crate) struct Rules {}

impl Rules {
    pub(crate) fn new(config: &config::Backend) -> Self {
        Self {}
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub(crate) user: &'a [u8],
    pub(crate) database: &'a [u8],
    pub(crate) settings: &'a crate::settings::Settings,
    /// What the client has been told: `application_name`, `default_transaction_read_only` and so on.
    pub(crate) told: &'a crate::settings::Reports,
}

/// Why a request needs the primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Why {
    Write,
    /// It is not known to be harmless, changes the session, or has its answer only there.
    Doubt,
    /// An override or a hint says so.
    Rule,
}

/// What running a text may do to data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Touch {
    /// SET, RESET, SHOW, DISCARD, DEALLOCATE, BEGIN READ ONLY, an empty text and the like.
    #[default]
    Nothing,
    Reads,
    /// Also whatever may write, and a BEGIN that allows it.
    Writes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    /// Also END and PREPARE TRANSACTION.
    Commit,
    /// Also ABORT, but not to a savepoint.
    Rollback,
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Verdict {
    /// `None` if a standby will do for all that has been heard.
    pub(crate) primary: Option<Why>,
    pub(crate) touch: Touch,
    /// Of the first statement that was heard.
    pub(crate) first: Option<Control>,
    /// All that has been heard is one valid BEGIN or START TRANSACTION that a standby can run, whose
    /// command tag this is.
    pub(crate) lone_begin: Option<&'static str>,
    /// A read-only transaction is open after all that has been heard.
    pub(crate) is_read_only: bool,
}

/// Hears the texts of one batch in order.
pub(crate) struct Judge<'a> {
    asker: Asker<'a>,
    verdict: Verdict,
}

impl<'a> Judge<'a> {
    /// With `is_read_only`, the batch begins inside a read-only transaction.
    pub(crate) fn new(
        rules: &'a Rules,
        asker: Asker<'a>,
        catalog: &'a Catalog,
        dialect: Dialect,
        is_read_only: bool,
    ) -> Self {
        Self { asker, verdict: Verdict::default() }
    }

    /// `text` is run: it is a Query, or the statement of a Bind.
    pub(crate) fn run(&mut self, text: &[u8]) {}

    /// `text` is only parsed or described. That needs the server that would run it, but begins, ends
    /// and writes nothing: a read counts as `Touch::Reads`, and all else as `Touch::Nothing`.
    pub(crate) fn prepare(&mut self, text: &[u8]) {}

    pub(crate) fn verdict(&self) -> Verdict {
        self.verdict
    }
}

/// The same for texts that differ only in constants, comments, spacing and the case of words.
pub(crate) fn fingerprint(text: &[u8], dialect: Dialect) -> u64 {
    0
}
