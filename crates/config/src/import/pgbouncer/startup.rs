//! `ignore_startup_parameters`.
//!
//! Most files list a parameter only because PgBouncer would refuse the client, and here it works.
//! One that a server may not know must still be dropped, or that server would refuse the client.

use super::definition::Values;
use crate::import::draft::Table;
use crate::import::report::Report;

/// What drivers and applications send, and every server lets any user set.
const WORKING: [&str; 31] = [
    "application_name",
    "bytea_output",
    "client_encoding",
    "client_min_messages",
    "datestyle",
    "default_transaction_deferrable",
    "default_transaction_isolation",
    "default_transaction_read_only",
    "extra_float_digits",
    "geqo",
    "idle_in_transaction_session_timeout",
    "idle_session_timeout",
    "intervalstyle",
    "jit",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "lock_timeout",
    "maintenance_work_mem",
    "max_parallel_workers_per_gather",
    "options",
    "plan_cache_mode",
    "random_page_cost",
    "replication",
    "row_security",
    "search_path",
    "standard_conforming_strings",
    "statement_timeout",
    "synchronous_commit",
    "timezone",
    "work_mem",
];

pub(super) fn ignore(settings: &Values, listener: &mut Table, report: &mut Report) {
    let Some(given) = settings.get("ignore_startup_parameters") else { return };
    // A name with a dot is an application's own, which servers always take.
    let (working, ignored): (Vec<_>, Vec<_>) = given.words().partition(|name| {
        name.contains('.') || WORKING.iter().any(|known| known.eq_ignore_ascii_case(name))
    });
    if let Some(place) = given.place.as_ref().filter(|_| !working.is_empty()) {
        let names = working.join("`, `");
        let message = format!("`ignore_startup_parameters` is not needed for `{names}`");
        report.notice(place, format!("{message}: such a parameter takes effect here"));
    }
    if !ignored.is_empty() {
        listener.put("ignored_parameters", given.item(ignored));
    }
}
