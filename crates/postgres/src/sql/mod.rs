//! Reading SQL, as far as it takes to tell what it may leave in a session, and whether a
//! standby can run it (`statement` and `uses`).
//!
//! There is no grammar here. `head` reads the first words of a statement, and `reader` looks up
//! every name in it. A text that the server can't parse runs no statement at all, so only valid
//! SQL has to be read rightly.

mod candidates;
mod comments;
mod definitions;
mod dialect;
mod effects;
mod findings;
mod fingerprint;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod head;
mod lexer;
mod parameters;
mod reader;
mod set;
mod statement;
mod tail;
#[cfg(test)]
mod tests;
mod token;
mod uses;

pub(crate) use candidates::{LONGEST_NAME, looks_like_prefix, looks_like_setting};
pub(crate) use comments::{comments, ends_in_comment};
pub(crate) use dialect::Dialect;
pub(crate) use effects::{Command, Details, Effects, Flags, Name, Reset};
pub(crate) use fingerprint::fingerprint;
pub(crate) use parameters::count_parameters;
pub(crate) use reader::{Routine, classify};
pub(crate) use set::{PARSER_SETTINGS, is_on};
pub(crate) use statement::{Modes, Statement, Verb, lone_begin, may_keep_plan, statements};
pub(crate) use tail::Tail;
pub(crate) use uses::{Call, Spelling, Use, Uses};
