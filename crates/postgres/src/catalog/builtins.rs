//! What is known of functions that have no source to read.

use super::Reach;
use crate::sql::Flags;

const RUNS_SQL: Flags = Flags::OPAQUE.union(Flags::WRITES);

/// `set_config` and `pg_settings` are not here, since what they do depends on the words around them.
const BUILTINS: [(Flags, &str); 8] = [
    (
        Flags::HOLDS.union(Flags::LOCKS),
        "pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock pg_try_advisory_lock_shared \
         pg_advisory_unlock pg_advisory_unlock_shared pg_advisory_unlock_all",
    ),
    (
        Flags::LOCKS,
        "pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_try_advisory_xact_lock \
         pg_try_advisory_xact_lock_shared",
    ),
    (
        RUNS_SQL,
        "query_to_xml query_to_xml_and_xmlschema table_to_xml table_to_xml_and_xmlschema \
         schema_to_xml schema_to_xml_and_xmlschema database_to_xml database_to_xml_and_xmlschema \
         ts_stat ts_rewrite",
    ),
    (
        Flags::HIDES,
        "setseed pg_backup_start pg_start_backup pg_replication_origin_session_setup \
         pg_create_logical_replication_slot pg_create_physical_replication_slot \
         pg_copy_logical_replication_slot pg_copy_physical_replication_slot",
    ),
    (Flags::NOTIFIES, "pg_notify"),
    (Flags::READS_SEQUENCE, "currval lastval"),
    (Flags::MOVES_SEQUENCE, "nextval setval"),
    (Flags::LISTS_STATEMENTS, "pg_prepared_statements pg_prepared_statement"),
];

/// Extensions whose compiled functions leave nothing, although some are not immutable.
const HARMLESS_LIBRARIES: &str = "btree_gin btree_gist citext hstore ltree pg_buffercache \
    pg_stat_statements pg_trgm pgcrypto pgstattuple postgis-3 unaccent uuid-ossp vector";

pub(super) fn all() -> impl Iterator<Item = (&'static str, Flags)> {
    BUILTINS.iter().flat_map(|(flags, names)| names.split(' ').map(|name| (name, *flags)))
}

/// A function in C. One that is immutable is taken at its word.
pub(super) fn compiled(name: &[u8], library: &[u8], is_immutable: bool) -> Reach {
    let library = library.strip_prefix(b"$libdir/").unwrap_or(library);
    let is_harmless = HARMLESS_LIBRARIES.split(' ').any(|known| known.as_bytes() == library);
    let flags = match (library, name) {
        (b"dblink", b"dblink_connect" | b"dblink_connect_u") => Flags::HIDES,
        (b"pg_trgm", b"set_limit") => {
            let settings = [b"pg_trgm.similarity_threshold".to_vec()].into();
            return Reach { flags: Flags::SETS, settings, ..Reach::default() };
        }
        _ if is_immutable || is_harmless => Flags::empty(),
        _ => RUNS_SQL,
    };
    Reach { flags, ..Reach::default() }
}

/// A function whose source can't be read.
pub(super) fn unreadable() -> Reach {
    Reach { flags: RUNS_SQL, ..Reach::default() }
}
