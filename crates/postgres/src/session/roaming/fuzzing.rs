//! The look at a batch that comes before the choice of its server.

use super::survey::{self, End};
use crate::routing::Touch;
use crate::session::statements::Statements;
use crate::sql::{self, Dialect};

/// A batch ends at the same place however it arrives, and none that writes is given to a standby.
pub(in crate::session) fn check_survey(bytes: &[u8], statements: &Statements) {
    let (bytes, dialect) = (&bytes[..bytes.len().min(2 * survey::BATCH_LIMIT)], Dialect::default());
    let found = survey::survey(bytes, statements, sql::fuzzing::judge(dialect));
    assert!(found.verdict.primary.is_some() || found.verdict.touch < Touch::Writes);
    match survey::end(&bytes[..bytes.len() / 2], 0) {
        End::Missing(from) => assert_eq!(survey::end(bytes, from), found.end),
        end => assert_eq!(end, found.end),
    }
    assert!(survey::lone_begin(bytes, dialect).is_none() || !survey::is_lone_end(bytes));
    let [first, second] = [(); 2].map(|()| survey::fingerprint(bytes, statements, dialect));
    assert_eq!(first, second);
}
