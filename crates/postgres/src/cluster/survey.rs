//! Asking a server what it is, as far as the connection's role may know.

use super::sight::{Lsn, Receiver, Sight, Written};
use crate::failure::{Failure, Reason};
use crate::settings::Reports;
use crate::wire::tag::server;
use crate::wire::{Channel, Conduit, Fields, Malformed, to_server};

const STATEMENT: &[u8] = b"stillwell_monitor";

/// The function that each fact needs, if it can be withheld, and the fact. A function that may not
/// be executed fails a statement even where it is not reached, so it is left out of the text.
const FACTS: [(&str, &str); 15] = [
    ("pg_control_system()", "(pg_catalog.pg_control_system()).system_identifier"),
    (
        "pg_postmaster_start_time()",
        "pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), 'hex')",
    ),
    // With a constant for its argument it would be run while planning, and fail on a standby.
    (
        "pg_walfile_name(pg_catalog.pg_lsn)",
        "pg_catalog.pg_walfile_name(CASE WHEN NOT standby THEN '0/1'::pg_catalog.pg_lsn END)",
    ),
    (
        "pg_current_wal_flush_lsn()",
        "CASE WHEN NOT standby THEN pg_catalog.pg_current_wal_flush_lsn() END",
    ),
    (
        "pg_current_wal_insert_lsn()",
        "CASE WHEN NOT standby THEN pg_catalog.pg_current_wal_insert_lsn() END",
    ),
    ("current_setting(pg_catalog.text)", "pg_catalog.current_setting('wal_block_size')"),
    (
        "pg_size_bytes(pg_catalog.text)",
        "pg_catalog.pg_size_bytes(pg_catalog.current_setting('wal_segment_size'))",
    ),
    ("pg_last_wal_replay_lsn()", "pg_catalog.pg_last_wal_replay_lsn()"),
    ("pg_last_wal_receive_lsn()", "pg_catalog.pg_last_wal_receive_lsn()"),
    (
        "pg_control_recovery()",
        "CASE WHEN standby THEN (pg_catalog.pg_control_recovery()).min_recovery_end_timeline END",
    ),
    (
        "pg_control_checkpoint()",
        "CASE WHEN standby THEN (pg_catalog.pg_control_checkpoint()).timeline_id END",
    ),
    (RECEIVER, "receiver.pid IS NOT NULL"),
    (RECEIVER, "receiver.received_tli"),
    (RECEIVER, "receiver.sender_host"),
    (RECEIVER, "receiver.sender_port"),
];
const RECEIVER: &str = "pg_stat_get_wal_receiver()";

type Row = Vec<Option<String>>;

pub(super) enum Fault {
    /// The connection has ended.
    Lost(String),
    /// It is still fit for use.
    Refused(Failure),
}

/// The text that asks for all that one role may know.
pub(super) struct Survey {
    sql: String,
    /// Nothing is withheld.
    pub(super) is_whole: bool,
}

impl Survey {
    /// Finds out what may be asked, and asks it. `reports` hears what the server reports meanwhile.
    pub(super) async fn first(
        stream: &mut impl Conduit,
        reports: &mut Reports,
    ) -> Result<(Self, Sight), Fault> {
        let attempt = async {
            let may = FACTS.map(|(function, _)| {
                format!("pg_catalog.has_function_privilege('pg_catalog.{function}', 'execute')")
            });
            let allowed = query(stream, reports, &format!("SELECT {}", may.join(", "))).await?;
            let survey = Self::of(|fact| column(&allowed, fact) == Some("t"));
            let sight = read(&query(stream, reports, &survey.sql).await?)?;
            Ok((survey, sight))
        };
        match attempt.await {
            // Some services have the functions, and fail them.
            Err(Fault::Refused(failure)) if !is_passing(&failure) => {
                let survey = Self::of(|_| false);
                let sight = read(&query(stream, reports, &survey.sql).await?)?;
                Ok((survey, sight))
            }
            answer => answer,
        }
    }

    fn of(is_allowed: impl Fn(usize) -> bool) -> Self {
        let mut sql = "SELECT standby::pg_catalog.text".to_owned();
        for (fact, (_, value)) in FACTS.iter().enumerate() {
            sql +=
                &format!(", ({})::pg_catalog.text", if is_allowed(fact) { value } else { "NULL" });
        }
        sql += " FROM pg_catalog.pg_is_in_recovery() AS standby";
        if is_allowed(FACTS.len() - 1) {
            sql += &format!(", pg_catalog.{RECEIVER} AS receiver");
        }
        Self { sql, is_whole: (0..FACTS.len()).all(is_allowed) }
    }

    /// Asks again, by a prepared statement, which it first makes unless it `is_prepared`.
    pub(super) async fn repeat(
        &self,
        stream: &mut impl Conduit,
        is_prepared: bool,
    ) -> Result<Sight, Fault> {
        let mut channel = Channel::new(stream);
        if !is_prepared {
            to_server::close(&mut channel.outbox, b'S', STATEMENT);
            to_server::parse(&mut channel.outbox, STATEMENT, self.sql.as_bytes(), &[]);
        }
        // Text is the same in both formats.
        to_server::bind_for_binary_rows(&mut channel.outbox, STATEMENT);
        to_server::execute(&mut channel.outbox, STATEMENT);
        to_server::sync(&mut channel.outbox);
        Ok(read(&hear(channel, &mut Reports::default()).await?)?)
    }
}

/// For a replication connection, which may run no SQL. Its role is as it has reported.
pub(super) async fn identify(
    stream: &mut impl Conduit,
    reports: &mut Reports,
    is_standby: bool,
) -> Result<Sight, Fault> {
    let row = query(stream, reports, "IDENTIFY_SYSTEM").await?;
    let system = column(&row, 0).and_then(|text| text.parse::<u64>().ok()).map(u64::cast_signed);
    let timeline = column(&row, 1).and_then(|text| text.parse().ok());
    Ok(Sight { is_standby, system, timeline, ..Sight::default() })
}

/// A cancel, a conflict with recovery, or a lack of resources.
fn is_passing(failure: &Failure) -> bool {
    matches!(failure.sqlstate().get(..2), Some("40" | "53" | "57"))
}

async fn query(stream: &mut impl Conduit, reports: &mut Reports, sql: &str) -> Result<Row, Fault> {
    let mut channel = Channel::new(stream);
    to_server::query(&mut channel.outbox, sql);
    hear(channel, reports).await
}

async fn hear(mut channel: Channel<'_, impl Conduit>, reports: &mut Reports) -> Result<Row, Fault> {
    let (mut row, mut error) = (Row::new(), None::<Failure>);
    let inquiry = channel.inquire(|tag, body| {
        match tag {
            server::DATA_ROW => row = columns(body)?,
            server::PARAMETER_STATUS => reports.hear(body)?,
            server::ERROR => error = Some(Failure::from_server(Reason::ServerRejected, body)),
            _ => {}
        }
        Ok(())
    });
    match (inquiry.await, error) {
        (Ok(_), None) => Ok(row),
        (Ok(_), Some(error)) => Err(Fault::Refused(error)),
        (Err(_), Some(error)) => Err(Fault::Lost(error.to_string())),
        (Err(cause), None) => Err(Fault::Lost(cause.to_string())),
    }
}

fn columns(body: &[u8]) -> Result<Row, Malformed> {
    let mut fields = Fields(body);
    let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
    (0..fields.u16()?).map(|_| Ok(fields.value()?.map(text))).collect()
}

fn column(row: &Row, index: usize) -> Option<&str> {
    row.get(index)?.as_deref()
}

fn read(row: &Row) -> Result<Sight, Malformed> {
    let [standby, system, start, file, flush, insert, page, segment, rest @ ..] =
        std::array::from_fn::<_, { FACTS.len() + 1 }, _>(|index| column(row, index));
    let [replayed, received, recovery, checkpoint, has_receiver, receiving, host, port] = rest;
    let is_standby = standby.and_then(|text| text.parse().ok()).ok_or(Malformed)?;
    let written = || Written::new(lsn(insert)?, lsn(flush)?, number(page)?, number(segment)?);
    let timeline = match is_standby {
        true => [recovery, checkpoint, receiving].into_iter().filter_map(number).max(),
        false => file.and_then(|name| u32::from_str_radix(name.get(..8)?, 16).ok()),
    };
    let receiver = match (has_receiver, host, number(port)) {
        (None, ..) => Receiver::Hidden,
        (Some("false"), ..) => Receiver::Absent,
        (_, Some(host), Some(port)) => Receiver::Streaming { host: host.to_owned(), port },
        _ => Receiver::Running,
    };
    Ok(Sight {
        is_standby,
        system: number(system),
        start: start.map(str::to_owned),
        timeline: timeline.filter(|&timeline| timeline > 0),
        written: written(),
        replayed: lsn(replayed),
        received: lsn(received),
        receiver,
    })
}

fn number<T: std::str::FromStr>(text: Option<&str>) -> Option<T> {
    text?.parse().ok()
}

fn lsn(text: Option<&str>) -> Option<Lsn> {
    let (high, low) = text?.split_once('/')?;
    let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
    Some(half(high)? << 32 | half(low)?)
}

impl From<Malformed> for Fault {
    fn from(error: Malformed) -> Self {
        Self::Lost(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_answer_panics(
            body: Vec<u8>,
            is_standby: bool,
            facts in prop::collection::vec(prop::option::of("[0-9]{1,20}|[0-9A-F]{1,9}/[0-9A-F]{1,9}|.*"), 0..18),
        ) {
            let _ = columns(&body);
            prop_assert!(read(&[vec![Some(is_standby.to_string())], facts].concat()).is_ok());
        }
    }
}
