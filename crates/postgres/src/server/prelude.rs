//! A database's `connect_query`.
//!
//! A connection is reset between clients, which would undo the settings that the query makes. So
//! they are read back, and become the startup values of the pool's clients.

use std::collections::BTreeSet;

use crate::failure::{Failure, Reason};
use crate::settings::{Reports, Settings};
use crate::wire::tag::{IDLE, server};
use crate::wire::{Channel, Conduit, Fields, to_server};

/// `pg_settings` lacks the role and custom settings, so `$1` lists the names that may be such.
const SETTINGS: &str = "SELECT name, pg_catalog.current_setting(name) FROM pg_catalog.pg_settings \
    WHERE source = 'session' AND name NOT IN \
    ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable') \
    UNION SELECT name, value FROM pg_catalog.unnest(pg_catalog.string_to_array($1, ' ')) name, \
    pg_catalog.current_setting(name, true) value \
    WHERE value <> '' AND (name, value) <> ('role', 'none')";

const REPLY_LIMIT: usize = 16 << 20;
/// Each client of the pool starts with these.
const SETTINGS_LIMIT: usize = 1 << 20;

/// Gives the settings that `query` has left. If it fails, that is only logged.
pub(super) async fn run(
    stream: &mut impl Conduit,
    query: &str,
    reports: &mut Reports,
) -> Result<Settings, Failure> {
    let mut channel = Channel::new(stream);
    channel.limit = REPLY_LIMIT;
    to_server::query(&mut channel.outbox, query);
    if let Err(failure) = replies(&mut channel, reports, |_| {}).await? {
        tracing::warn!(error = ?failure.message(), "connect_query has failed");
    }
    to_server::run(&mut channel.outbox, SETTINGS, &[names_in(query).as_bytes()]);
    to_server::sync(&mut channel.outbox);
    let mut settings = Settings::default();
    let hear = |mut row: Fields<'_>| {
        if let (Ok(2), Ok(Some(name)), Ok(Some(value))) = (row.u16(), row.value(), row.value())
            && settings.size() <= SETTINGS_LIMIT
        {
            settings.push(name, value);
        }
    };
    replies(&mut channel, reports, hear).await??;
    if settings.size() > SETTINGS_LIMIT {
        let most = SETTINGS_LIMIT >> 20;
        let message = format!("the database's connect_query leaves over {most} MiB of settings");
        return Err(Failure::new(Reason::ServerRejected, message));
    }
    Ok(settings)
}

/// The inner error is the statement's, after which the connection is still fit for use.
async fn replies(
    channel: &mut Channel<'_, impl Conduit>,
    reports: &mut Reports,
    mut hear: impl FnMut(Fields<'_>),
) -> Result<Result<(), Failure>, Failure> {
    let mut outcome = Ok(());
    let inquiry = channel.inquire(|tag, body| {
        match tag {
            server::DATA_ROW => hear(Fields(body)),
            server::PARAMETER_STATUS => reports.hear(body)?,
            server::ERROR => outcome = Err(Failure::from_server(Reason::ServerRejected, body)),
            _ => {}
        }
        Ok(())
    });
    if inquiry.await.map_err(Failure::unavailable)? != IDLE {
        let message = "the database's connect_query leaves a transaction open";
        return Err(Failure::new(Reason::ServerRejected, message));
    }
    Ok(outcome)
}

fn names_in(query: &str) -> String {
    let query = query.to_ascii_lowercase();
    let words = query.split(|next: char| !(next.is_alphanumeric() || "_.$".contains(next)));
    let names: BTreeSet<_> = words.filter(|word| word.contains('.')).chain(["role"]).collect();
    Vec::from_iter(names).join(" ")
}
