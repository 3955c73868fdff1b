//! What the server is asked for the facts. Any role may read it, and it locks no table of a user's.
//! Temporary objects are left out, so that they come and go without a new reading.

const LASTING: &str = "(SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_')";

/// Sequences, foreign tables, unlogged tables, and the catalogs and statistics.
const ONLY_ON_PRIMARY: &str = "\
SELECT 'on primary', relname FROM pg_class
WHERE relpersistence <> 't' AND relkind IN ('r', 'p', 'v', 'S', 'f')
  AND (relkind IN ('S', 'f') OR relpersistence = 'u' OR relkind = 'v' AND relname ~ '^pg_'
       OR relnamespace = 'pg_catalog'::regnamespace)";

/// Leaves out the ordinary partitions, of which there may be a new one every hour.
const CHILDREN: &str = "\
SELECT 'edge', 'relation', parent.relname, 'relation', child.relname
FROM pg_inherits JOIN pg_class parent ON parent.oid = inhparent
  JOIN pg_class child ON child.oid = inhrelid
WHERE child.relpersistence <> 't' AND child.relkind IN ('r', 'p', 'f')
  AND (child.relpersistence = 'u' OR child.relkind = 'f' OR child.relhassubclass)";

/// One that shares its name with a built-in operator would stand for every use of that.
const OPERATORS: &str = "\
SELECT 'edge', 'operator', oprname, 'function', proname
FROM pg_operator o JOIN pg_proc p ON p.oid = oprcode
WHERE o.oid >= 16384 AND oprnamespace IN (SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_temp_')
  AND (provolatile = 'v' OR oprname NOT IN (SELECT oprname FROM pg_operator WHERE oid < 16384))";

const SERIALIZABLE: &str = "\
SELECT 'serializable', rolname FROM pg_db_role_setting LEFT JOIN pg_roles r ON r.oid = setrole
WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
  AND 'default_transaction_isolation=serializable' ILIKE ANY (setconfig)
UNION SELECT 'serializable', NULL FROM pg_settings
WHERE name = 'default_transaction_isolation' AND setting = 'serializable'
  AND source IN ('configuration file', 'command line')";

const POLICIES: &str = "pg_policy y JOIN pg_class c ON c.oid = polrelid \
    WHERE polcmd IN ('r', '*') AND relpersistence <> 't'";

/// An expression that changes whenever the facts do, unless a function or a view has changed.
pub(in crate::catalog) fn digest() -> String {
    let policies = format!("SELECT y.oid, y.xmin, relname FROM {POLICIES}");
    let schemas = format!("SELECT nspname FROM pg_namespace WHERE oid IN {LASTING}");
    let sums = [ONLY_ON_PRIMARY, CHILDREN, OPERATORS, SERIALIZABLE, &policies, &schemas]
        .map(|rows| format!("(SELECT count(*) || ':' || sum(hashtext(r::text)) FROM ({rows}) r)"));
    format!("concat_ws(' ', {})", sums.join(", "))
}

/// The queries whose rows [`super::Survey`] takes. `body` is the column of `pg_proc` that has the
/// tree of a `BEGIN ATOMIC`.
pub(in crate::catalog) fn queries(body: &str) -> Vec<String> {
    // What is safe in a parallel worker can't write.
    let routines = format!(
        "SELECT DISTINCT 'routine', proname, CASE WHEN p.oid >= 16384 THEN nspname END,
           provolatile, proparallel = 'u',
           pronargs - pronargdefaults <= 1 AND (typtype = 'c' OR typname IN ('record', 'anyelement'))
         FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
           LEFT JOIN pg_type t ON t.oid = proargtypes[0]
         WHERE n.oid IN {LASTING} AND (p.oid >= 16384 OR provolatile <> 'i')"
    );
    // `pg_depend` would do, but it leaves out whatever is built in.
    let trees = format!(
        "WITH mentions AS (
           SELECT DISTINCT kind, name, found[1] AS label, found[2]::oid AS id
           FROM (SELECT 'function', proname, concat(proargdefaults, {body}) FROM pg_proc
                 WHERE oid >= 16384 AND pronamespace IN {LASTING}
                 UNION ALL SELECT 'relation', relname, ev_action::text
                 FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class
                 WHERE r.oid >= 16384 AND ev_type = '1' AND relkind = 'v' AND relpersistence <> 't'
                 UNION ALL SELECT 'relation', relname, polqual::text FROM {POLICIES})
             AS trees (kind, name, tree),
             regexp_matches(tree, ':(relid|funcid|opfuncid|aggfnoid|winfnoid|strength) ([0-9]+)', 'g')
               AS found)
         SELECT 'edge', kind, name,
           CASE WHEN label = 'strength' THEN 'write'
                WHEN label <> 'relid' THEN 'function'
                WHEN id < 16384 THEN 'catalog' ELSE 'relation' END,
           coalesce(proname, relname)
         FROM mentions LEFT JOIN pg_class c ON label = 'relid' AND c.oid = id
           LEFT JOIN pg_proc p ON label NOT IN ('relid', 'strength') AND p.oid = id
         WHERE id > 0"
    );
    let aggregates = format!(
        "SELECT 'edge', 'function', a.proname, 'function', p.proname
         FROM pg_aggregate JOIN pg_proc a ON a.oid = aggfnoid
           JOIN pg_proc p ON p.oid IN (aggtransfn, aggfinalfn, aggmtransfn, aggminvtransfn, aggmfinalfn)
         WHERE a.oid >= 16384 AND a.pronamespace IN {LASTING}"
    );
    let fixed = [ONLY_ON_PRIMARY, CHILDREN, OPERATORS, SERIALIZABLE].map(str::to_owned);
    [routines, trees, aggregates].into_iter().chain(fixed).collect()
}
