//! Reading the catalog on a connection that a client is about to use.

use stillwell_runtime::net::Buffer;

use super::queries::{Contents, Summary};
use super::watch::Start;
use super::{Catalog, Watch};
use crate::failure::{Failure, Reason};
use crate::server::{Lease, Servers};
use crate::session::errands;
use crate::wire::tag::server;
use crate::wire::{Malformed, to_server};

/// Sets aside, for one transaction, whatever settings a client has left.
const PREAMBLE: [&str; 4] = [
    "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY",
    "SET LOCAL statement_timeout = 0",
    "SET LOCAL search_path = pg_catalog, pg_temp",
    "SELECT set_config(name, value, true)
     FROM (VALUES ('role', 'none'), ('client_encoding', 'SQL_ASCII'), ('lock_timeout', '0'),
                  ('jit', 'off'), ('max_parallel_workers_per_gather', '0'), ('enable_nestloop', 'on'),
                  ('enable_hashjoin', 'on'), ('enable_indexscan', 'on'),
                  ('transaction_timeout', '0')) AS wanted (name, value)
     WHERE current_setting(name, true) <> value",
];

/// A client's `statement_timeout` can strike before it is set aside.
const ATTEMPTS: usize = 8;
/// Something is kept of each.
const ROW_LIMIT: usize = 2_000_000;
const QUERY_CANCELED: &str = "57014";

/// Brings `watch` up to date with every invalidation so far. The connection is idle, and is left
/// as it was but for its unnamed statement. After an error it must be closed.
pub(crate) async fn refresh(
    servers: &Servers,
    watch: &Watch,
    lease: &mut Lease<'_>,
) -> Result<(), Failure> {
    let Some(duty) = watch.take_duty() else { return Ok(()) };
    let _turn = watch.turn.lock().await;
    let Some(start) = watch.start(&duty) else { return Ok(()) };
    let mut attempts = 1;
    let failure = loop {
        match read(servers, watch, lease, &start).await {
            Ok(()) => return Ok(()),
            Err(failure) if failure.sqlstate() == QUERY_CANCELED && attempts < ATTEMPTS => {
                attempts += 1;
            }
            Err(failure) => break failure,
        }
    };
    // Class 42 is a catalog that is closed to this role, or a server that only resembles PostgreSQL.
    if !matches!(failure.sqlstate().get(..2), Some("42" | "0A")) {
        return Err(failure);
    }
    errands::roll_back(servers, lease).await?;
    if start.summary.is_some() || start.is_first {
        let database = String::from_utf8_lossy(&watch.database);
        tracing::warn!(
            ?database, error = %failure,
            "can't read the catalog, so every transaction is followed by a search for session state"
        );
    }
    watch.publish(&start, None, Some(Catalog::unknown()));
    Ok(())
}

async fn read(
    servers: &Servers,
    watch: &Watch,
    lease: &mut Lease<'_>,
    start: &Start,
) -> Result<(), Failure> {
    let mut summary = None;
    let query = Summary::query(servers.edition().site.watches.wants_facts());
    ask(servers, lease, &[query], |row| Summary::parse(row).map(|new| summary = Some(new))).await?;
    let summary = summary.ok_or(Malformed)?;
    let mut catalog = None;
    if !start.summary.as_deref().is_some_and(|old| old.has_contents_of(&summary)) {
        let (mut contents, queries) = (Contents::new(&summary), summary.content_queries());
        if !queries.is_empty() {
            ask(servers, lease, &queries, |row| contents.hear(row)).await?;
        }
        catalog = Some(contents.finish(summary.sequences));
    }
    if watch.has_old_defaults(&summary) {
        servers.renew_database(&watch.database);
    }
    watch.publish(start, Some(summary), catalog);
    Ok(())
}

/// Runs `queries` in a transaction of their own, and gives `hear` their rows.
async fn ask(
    servers: &Servers,
    lease: &mut Lease<'_>,
    queries: &[impl AsRef<str>],
    mut hear: impl FnMut(&[u8]) -> Result<(), Malformed>,
) -> Result<(), Failure> {
    errands::roll_back(servers, lease).await?;
    let mut requests = Buffer::new();
    for sql in PREAMBLE.into_iter().chain(queries.iter().map(AsRef::as_ref)).chain(["COMMIT"]) {
        to_server::run(&mut requests, sql, &[]);
    }
    to_server::sync(&mut requests);
    let (mut completed, mut rows, mut heard) = (0, 0, Ok(()));
    errands::run(servers, lease, requests, |tag, body| match tag {
        server::COMMAND_COMPLETE => completed += 1,
        server::DATA_ROW if completed >= PREAMBLE.len() => {
            rows += 1;
            if rows <= ROW_LIMIT {
                heard = heard.and_then(|()| hear(body));
            }
        }
        _ => {}
    })
    .await?;
    if rows > ROW_LIMIT {
        return Err(Failure::new(Reason::Unsupported, format!("it has over {ROW_LIMIT} rows")));
    }
    Ok(heard?)
}
