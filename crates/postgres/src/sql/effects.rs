//! What a text of SQL may do to the session that runs it.

use std::sync::Arc;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Flags: u32 {
        /// May change a setting beyond its transaction.
        const SETS = 1;
        /// May put a setting back to its default: RESET, `SET … TO DEFAULT` and the like.
        const RESETS = 1 << 1;
        /// Sets one of the [`super::PARSER_SETTINGS`], if only for its transaction.
        const SWAYS_PARSER = 1 << 2;
        /// May make or end a temporary object, a held cursor or a session's advisory lock.
        const HOLDS = 1 << 3;
        /// Runs code that may do anything to the session.
        const OPAQUE = 1 << 4;
        /// May set a setting whose name is not written out where it is set.
        const COMPUTES_NAME = 1 << 5;
        /// LISTEN or UNLISTEN.
        const LISTENS = 1 << 6;
        const NOTIFIES = 1 << 7;
        /// `currval` or `lastval`.
        const READS_SEQUENCE = 1 << 8;
        /// `nextval` or `setval`.
        const MOVES_SEQUENCE = 1 << 9;
        /// May change what the catalog says of functions, views, sequences or defaults.
        const CHANGES_CATALOG = 1 << 10;
        /// ALTER ROLE or ALTER DATABASE, which new connections may see and old ones don't.
        const CHANGES_DEFAULTS = 1 << 11;
        /// Looks at `pg_prepared_statements`.
        const LISTS_STATEMENTS = 1 << 12;
        /// Leaves state that no query can show: LOAD, or a seed for `random`.
        const HIDES = 1 << 13;
        /// Has a string constant or a byte beyond ASCII, so settings may bear on how it is parsed.
        const HAS_LITERAL = 1 << 14;
        /// Its plan may hold a value of one client's: a constant such as `'now'`, or the result of a
        /// function that claims to be immutable and yet reads the session.
        const UNSHAREABLE = 1 << 15;
        /// May write rows, and so draw on a sequence through a default or a trigger.
        const WRITES = 1 << 16;
        /// FETCH or MOVE, whose result has no fixed shape.
        const NAMES_CURSOR = 1 << 17;
        /// With `COMPUTES_NAME`: the name is put together, so no one constant or parameter is all of it.
        const JOINS_NAME = 1 << 18;
        /// DO or CALL, which may commit without a command tag to show for it.
        const MAY_COMMIT = 1 << 19;
        /// BEGIN or START TRANSACTION.
        const BEGINS = 1 << 20;
        /// COMMIT, PREPARE TRANSACTION, or a ROLLBACK that is not to a savepoint. The END of a
        /// `BEGIN ATOMIC` body passes for one too.
        const ENDS = 1 << 21;
        /// Takes or gives up an advisory lock, which on a standby keeps out nobody on the primary.
        const LOCKS = 1 << 22;
        /// May change the role, or another setting of the server's own, for its transaction.
        const SETS_LOCALLY = 1 << 23;
    }
}

impl Flags {
    /// Whether settings may be set by names that only constants and parameters show.
    pub(crate) fn obscures_names(self) -> bool {
        self.intersects(Self::OPAQUE | Self::COMPUTES_NAME)
    }
}

/// A name as the server holds it: unquoted, folded, and cut to its limit.
pub(crate) type Name = Vec<u8>;

/// Text that can't leave state has no details, so classifying it allocates nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Effects {
    pub(crate) flags: Flags,
    pub(crate) details: Option<Arc<Details>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Details {
    /// The settings that it may set or reset, in lower case and by their real names, such as
    /// `timezone`, `role` and `session_authorization`.
    pub(crate) settings: Vec<Name>,
    /// Under `OPAQUE` or `COMPUTES_NAME`, or beside `executes`: whatever in its constants looks like
    /// a setting's name. There are 64 at most, custom ones first.
    pub(crate) candidates: Vec<Name>,
    /// The prepared statements that it names in EXECUTE, also under EXPLAIN or CREATE TABLE AS.
    pub(crate) executes: Vec<Name>,
    /// In order. Each has happened once the server has sent its command tag.
    pub(crate) commands: Vec<Command>,
    /// Databases that it drops, renames, moves or copies, which no connection may be using.
    pub(crate) vacates: Vec<Name>,
    /// Where each statement that is not empty ends: at its semicolon, or with the text. A
    /// [`super::Tail`] gives none.
    pub(crate) ends: Vec<usize>,
    /// In the order of their statements.
    pub(crate) resets: Vec<Reset>,
}

/// A setting's going back to its default.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reset {
    /// An index into [`Details::ends`].
    pub(crate) statement: usize,
    /// `None` for all of them, or for one that is not written out.
    pub(crate) name: Option<Name>,
    pub(crate) local: bool,
    /// It has happened if its statement has succeeded.
    pub(crate) certain: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    /// `definition` is the statement's text after the name: `(int) AS SELECT $1`.
    Prepare {
        name: Name,
        definition: Vec<u8>,
    },
    Deallocate(Name),
    /// DEALLOCATE ALL or DISCARD ALL.
    DeallocateAll,
    /// `None` is `*`.
    Unlisten(Option<Name>),
}

impl Effects {
    pub(crate) fn details(&self) -> &Details {
        static NONE: Details = Details {
            settings: Vec::new(),
            candidates: Vec::new(),
            executes: Vec::new(),
            commands: Vec::new(),
            vacates: Vec::new(),
            ends: Vec::new(),
            resets: Vec::new(),
        };
        self.details.as_deref().unwrap_or(&NONE)
    }
}
