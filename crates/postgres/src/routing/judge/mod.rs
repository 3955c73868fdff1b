//! Whether a standby can run a text.

mod overrides;
mod query;
#[cfg(test)]
mod tests;
mod transaction;

use stillwell_config::routing::Destination;

pub(crate) use self::overrides::Rules;
use self::query::Needs;
use self::transaction::Transaction;
use crate::catalog::{Catalog, Hazards};
use crate::settings::{Reports, Settings};
pub(crate) use crate::sql::fingerprint;
use crate::sql::{Dialect, Uses, Verb, statements};

#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub(crate) user: &'a [u8],
    pub(crate) database: &'a [u8],
    pub(crate) settings: &'a Settings,
    /// What the client has been told: `application_name`, `default_transaction_read_only` and so on.
    pub(crate) told: &'a Reports,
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
    /// A hint, or a rule that has seen the query, asks for a standby.
    pub(crate) wants_standby: bool,
    pub(crate) touch: Touch,
    /// Of the first statement that was heard.
    pub(crate) first: Option<Control>,
    /// A read-only transaction is open after all that has been heard.
    pub(crate) is_read_only: bool,
}

/// Hears the texts of one batch in order.
#[derive(Clone)]
pub(crate) struct Judge<'a> {
    rules: &'a Rules,
    asker: Asker<'a>,
    catalog: &'a Catalog,
    dialect: Dialect,
    transaction: Transaction,
    /// A statement may have changed the defaults of transactions, which `asker` does not show.
    has_changed_session: bool,
    /// The highest touch of the queries that have no write in their text, up to `Touch::Reads`.
    read: Touch,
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
        Self {
            rules,
            asker,
            catalog,
            dialect,
            transaction: if is_read_only { Transaction::ReadOnly } else { Transaction::Other },
            has_changed_session: false,
            read: Touch::Nothing,
            verdict: Verdict::default(),
        }
    }

    /// `text` is run: it is a Query, or the statement of a Bind.
    pub(crate) fn run(&mut self, text: &[u8]) {
        let ruling = self.rules.ruling(self.asker, text, self.dialect);
        let mut is_empty = true;
        statements(text, self.dialect, |statement| {
            let to = ruling.of(&statement);
            self.statement(statement.verb(), to);
            is_empty = false;
        });
        if is_empty {
            self.obey(ruling.of_text());
        }
    }

    /// `text` is only parsed or described. That needs the server that would run it, but begins, ends
    /// and writes nothing: a read counts as `Touch::Reads` at most, and all else as `Touch::Nothing`.
    /// Any server will do for a BEGIN, which may yet be made read-only.
    pub(crate) fn prepare(&mut self, text: &[u8]) {
        let mut trial = self.clone();
        trial.run(text);
        let verdict = &mut self.verdict;
        (verdict.primary, verdict.first) = (trial.verdict.primary, trial.verdict.first);
        verdict.wants_standby = trial.verdict.wants_standby;
        verdict.touch = verdict.touch.max(trial.read);
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let mut judge = self.clone();
        judge.settle();
        Verdict { is_read_only: judge.transaction == Transaction::ReadOnly, ..judge.verdict }
    }

    fn statement(&mut self, verb: Verb<'_, '_>, to: Option<Destination>) {
        self.verdict.first.get_or_insert(match verb {
            Verb::Commit { .. } | Verb::PrepareTransaction => Control::Commit,
            Verb::Rollback { .. } => Control::Rollback,
            _ => Control::Other,
        });
        if !matches!(verb, Verb::Begin { .. } | Verb::SetTransaction(_) | Verb::SetLocal) {
            self.settle();
        }
        let is_inside = self.transaction != Transaction::Other;
        let is_vouched_for = to == Some(Destination::Standby);
        match verb {
            Verb::Query(uses) => self.query(uses, is_vouched_for),
            Verb::Declare { is_held, query } => {
                self.query(query, is_vouched_for);
                self.doubt_if(is_held || !is_inside);
            }
            Verb::Fetch => {
                self.touch(Touch::Reads);
                self.doubt_if(!is_inside);
            }
            Verb::Show { is_about_role } => self.doubt_if(is_about_role && !is_vouched_for),
            Verb::Begin { modes, .. } => self.begin(modes),
            Verb::SetTransaction(modes) => self.set_modes(modes),
            Verb::Commit { chains: true }
            | Verb::Rollback { chains: true }
            | Verb::SetLocal
            | Verb::Passing => {
                self.doubt_if(!is_inside);
            }
            Verb::Commit { .. } | Verb::Rollback { .. } => self.transaction = Transaction::Other,
            Verb::PrepareTransaction => {
                self.write();
                self.transaction = Transaction::Other;
            }
            Verb::Session => self.change_session(),
            Verb::Other => {
                self.write();
                self.change_session();
            }
        }
        self.obey(to);
    }

    fn query(&mut self, uses: Uses<'_, '_>, is_vouched_for: bool) {
        let is_inside = self.transaction == Transaction::ReadOnly;
        let Needs { mut hazards, writes, is_listed, is_unlisted, may_write } =
            Needs::of(uses, self.rules, self.catalog);
        if writes {
            return self.write();
        }
        if is_listed {
            self.need(Why::Rule);
            self.touch(Touch::Writes);
        }
        if is_unlisted && !is_vouched_for {
            self.need(Why::Rule);
        }
        if hazards.intersects(Hazards::READS | Hazards::WRITES) {
            self.read = Touch::Reads;
            self.touch(Touch::Reads);
        }
        if hazards.contains(Hazards::SESSION) {
            self.change_session();
        } else if is_vouched_for {
            hazards = Hazards::empty();
        }
        self.doubt_if(hazards.contains(Hazards::PRIMARY));
        // Inside a read-only transaction, the server sees to it that nothing is written.
        if !is_inside {
            if may_write || hazards.contains(Hazards::WRITES) {
                self.touch(Touch::Writes);
            }
            self.doubt_if(
                hazards.intersects(Hazards::VOLATILE | Hazards::WRITES)
                    || self.catalog.facts().is_none() && !is_vouched_for
                    || self.is_serializable_by_default(),
            );
        }
    }

    fn obey(&mut self, to: Option<Destination>) {
        self.verdict.wants_standby |= to == Some(Destination::Standby);
        if to == Some(Destination::Primary) {
            self.need(Why::Rule);
        }
    }

    fn change_session(&mut self) {
        self.has_changed_session = true;
        self.need(Why::Doubt);
    }

    fn write(&mut self) {
        self.verdict.primary = Some(Why::Write);
        self.touch(Touch::Writes);
    }

    fn doubt_if(&mut self, is_doubtful: bool) {
        if is_doubtful {
            self.need(Why::Doubt);
        }
    }

    fn need(&mut self, why: Why) {
        self.verdict.primary.get_or_insert(why);
    }

    fn touch(&mut self, touch: Touch) {
        self.verdict.touch = self.verdict.touch.max(touch);
    }
}
