//! What Stillwell knows about the session on one server connection.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::pending::Pending;
use super::pins::Pins;
use super::replies::Replies;
use super::statements::Copies;
use super::traces::Traces;
use crate::catalog::Catalog;
use crate::cluster::Tether;
use crate::settings::{Digest, Reports, Settings};
use crate::sql::{Dialect, Effects, Flags, Name, PARSER_SETTINGS};
use crate::wire::CancelKey;
use crate::wire::tag::IDLE;

/// How many of [`PARSER_SETTINGS`], from the first, the server reports.
pub(super) const REPORTED: usize = 5;

/// It travels with the connection, so its queues keep their memory from lease to lease.
pub(crate) struct Connection {
    pub(crate) cancel_key: CancelKey,
    /// What the server reported at login.
    pub(crate) defaults: Reports,
    pub(crate) reports: Reports,
    /// Where a monitor watches its server.
    pub(crate) tether: Option<Arc<Tether>>,
    /// From the last ReadyForQuery.
    pub(crate) status: u8,
    pub(super) applied: Applied,
    pub(super) replies: Replies,
    pub(super) pending: Pending,
    pub(super) copies: Copies,
    /// The portals whose Execute needs looking after.
    pub(super) portals: HashMap<Name, Effects>,
    /// In session pooling, the statements whose Bind does.
    pub(super) verbatim: HashMap<Name, Effects>,
    pub(super) traces: Traces,
    pub(super) pins: Pins,
    pub(super) sequences: Sequences,
    pub(super) last_turn: Option<Turn>,
    /// As it was when the lease began, or was last reviewed.
    pub(super) catalog: Arc<Catalog>,
    syntax: Syntax,
}

/// The settings in force.
pub(super) enum Applied {
    Defaults,
    Exactly(Arc<Settings>),
    /// These, and whatever this client's code has set that could not be seen.
    AtLeast(Arc<Settings>, u64),
    Unknown,
}

/// One lease by one client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Turn {
    pub(super) client: u64,
    pub(super) number: u64,
}

/// Where the values of `currval` and `lastval` may come from.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sequences {
    /// Another client has had the connection, or this one has had another, since they were dropped.
    pub(super) has_strangers: bool,
    /// One of those wrote.
    pub(super) strangers_wrote: bool,
    pub(super) client_wrote: bool,
}

/// What follows from the reports that have this digest.
#[derive(Default)]
struct Syntax {
    digest: Digest,
    dialect: Dialect,
    context: u64,
}

impl Connection {
    pub(crate) fn new(cancel_key: CancelKey, defaults: Reports) -> Self {
        Self {
            cancel_key,
            reports: defaults.clone(),
            defaults,
            tether: None,
            status: IDLE,
            applied: Applied::Defaults,
            replies: Replies::default(),
            pending: Pending::default(),
            copies: Copies::default(),
            portals: HashMap::new(),
            verbatim: HashMap::new(),
            traces: Traces::default(),
            pins: Pins::default(),
            sequences: Sequences::default(),
            last_turn: None,
            catalog: Arc::default(),
            syntax: Syntax::default(),
        }
    }

    /// Nothing is owed, nothing is unsynced and no transaction is open.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.status == IDLE && self.replies.is_settled()
    }

    #[inline]
    pub(super) fn has(&self, wanted: &Arc<Settings>, client: u64) -> bool {
        match &self.applied {
            Applied::Defaults => wanted.is_empty(),
            Applied::Exactly(applied) => applied == wanted,
            Applied::AtLeast(applied, owner) => *owner == client && applied == wanted,
            Applied::Unknown => false,
        }
    }

    /// The last client may have called a function that the old catalog lacked.
    pub(super) fn adopt(&mut self, catalog: Arc<Catalog>) {
        let is_new = catalog.generation != self.catalog.generation;
        if let Some(Turn { client, .. }) = self.last_turn.filter(|_| is_new) {
            match &self.applied {
                Applied::Defaults => self.applied = Applied::AtLeast(Arc::default(), client),
                Applied::Exactly(settings) => {
                    self.applied = Applied::AtLeast(Arc::clone(settings), client)
                }
                Applied::AtLeast(..) | Applied::Unknown => {}
            }
        }
        self.catalog = catalog;
    }

    /// For a new connection. Its first client's replay begins by undoing them.
    pub(crate) fn note_presets(&mut self, presets: &Settings) {
        if !presets.is_empty() {
            self.applied = Applied::Unknown;
        }
    }

    /// The server has run DISCARD ALL for Stillwell.
    pub(super) fn note_discarded(&mut self) {
        self.applied = Applied::Defaults;
        self.copies.clear();
        (self.portals, self.verbatim) = Default::default();
        (self.traces, self.pins, self.sequences, self.last_turn) = Default::default();
        self.replies.shrink();
    }

    #[inline]
    pub(super) fn dialect(&mut self) -> Dialect {
        self.syntax().dialect
    }

    /// Stands for the settings that bear on how a text with these flags is parsed.
    #[inline]
    pub(super) fn context(&mut self, flags: Flags, settings: &Settings) -> u64 {
        let reported = if flags.contains(Flags::HAS_LITERAL) { self.syntax().context } else { 0 };
        let bears =
            |name: &[u8]| name == b"search_path" || PARSER_SETTINGS[REPORTED..].contains(&name);
        let others = settings.iter().filter(|(name, _)| bears(name));
        others.fold(reported, |context, setting| context ^ hash(setting))
    }

    #[inline]
    fn syntax(&mut self) -> &Syntax {
        let reports = &self.reports;
        if self.syntax.digest != reports.digest() {
            let values: Vec<_> =
                PARSER_SETTINGS[..REPORTED].iter().map(|name| reports.get(name)).collect();
            let (digest, dialect) = (reports.digest(), Dialect::of(reports));
            self.syntax = Syntax { digest, dialect, context: hash(values) };
        }
        &self.syntax
    }
}

pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
