//! A roster as operators, and the process that takes over, see and steer it.

use std::collections::BTreeMap;
use std::mem;

use stillwell_config::Address;
use stillwell_config::balance::ServerState;

use super::Roster;
use super::book::{self, Book, Standing};
use crate::operations::{BackendReport, PoolRow, Seconds, ServerOverride, ServerReport, ServerRow};
use crate::runtime::lock;
use crate::succession::Allot;
use crate::{Overseer, Totals};

impl Overseer for Roster {
    /// Members that are withdrawn come last, for as long as they have work.
    fn servers(&self) -> Vec<ServerRow> {
        let (book, mut rows) = (lock(&self.book), Vec::new());
        for server in &book.servers {
            rows.extend(server.slots.iter().map(|&slot| self.row_of_member(&book, slot)));
            rows.extend(server.slots.is_empty().then(|| self.row_of_name(&book, server)));
        }
        let gone = (0..book.members.len()).filter(|&slot| book.members[slot].server.is_none());
        rows.extend(gone.map(|slot| self.row_of_member(&book, slot)).filter(|it| it.in_flight > 0));
        rows
    }

    fn steer(&self, overrides: &BTreeMap<String, ServerOverride>) {
        let book = &mut *lock(&self.book);
        if mem::replace(&mut book.overrides, overrides.clone()) != *overrides {
            book.follow_overrides();
            self.publish(book);
        }
    }

    fn report(&self) -> Option<BackendReport> {
        let book = lock(&self.book);
        Some(BackendReport {
            protocol: self.protocol(),
            name: self.name().to_owned(),
            totals: self.figures().totals(),
            waiting: self.waiting() as u64,
            downtime: book.downtime,
            servers: book.servers.iter().map(|it| self.report_of_server(&book, it)).collect(),
        })
    }

    fn move_server(&self, label: &str, address: &Address) -> bool {
        self.mover.get().is_some_and(|mover| mover(label, address))
    }

    fn queue(&self) -> Option<PoolRow> {
        let backlog = lock(&self.desk).backlog()?;
        Some(PoolRow {
            protocol: self.protocol(),
            backend: self.name().to_owned(),
            waiting: backlog.waiting,
            longest_wait: backlog.since.map(|since| Seconds(since.elapsed())),
            waiting_for: Some(backlog.waiting_for),
            limit: backlog.limit,
            paused: lock(&self.book).is_paused,
            ..PoolRow::default()
        })
    }

    fn share(&self, allot: Option<&mut Allot<'_>>) {
        self.share_limits(allot);
    }

    fn verdicts(&self) -> serde_json::Value {
        self.judge.get().map(|judge| judge.export()).unwrap_or_default()
    }

    fn adopt_verdicts(&self, verdicts: &serde_json::Value) {
        if let Some(judge) = self.judge.get() {
            judge.import(verdicts);
        }
    }
}

impl Roster {
    fn report_of_server(&self, book: &Book, server: &book::ServerRow) -> ServerReport {
        let best = server.slots.iter().min_by_key(|&&slot| book.standing(slot).map(|it| it as u8));
        let history = best.map(|&slot| &book.members[slot].history);
        let mut report = ServerReport {
            row: best
                .map_or_else(|| self.row_of_name(book, server), |&it| self.row_of_member(book, it)),
            order: server.state,
            totals: Totals::default(),
            downtime: history.map_or(book.downtime, |it| it.downtime),
            failed_checks: history.map_or(0, |it| it.failed_checks),
            checkup: history.and_then(|it| it.checkup.clone()),
        };
        report.row.in_flight = server.slots.iter().map(|&it| u64::from(self.in_flight(it))).sum();
        for &slot in &server.slots {
            report.totals += book.members[slot].member.figures().totals();
        }
        report
    }

    fn row_of_member(&self, book: &Book, slot: usize) -> ServerRow {
        let (row, server) = (&book.members[slot], book.server_of(slot));
        let standing = book.standing(slot).unwrap_or(Standing::Drain);
        let reason = match (standing, server) {
            (_, None) => Some("it has been removed".to_owned()),
            (Standing::Ready, _) => None,
            (Standing::Unchecked, _) => Some("its first check has not ended".to_owned()),
            (Standing::Down, _) => row.cause.clone(),
            (Standing::Drain | Standing::Maintenance, Some(server)) => {
                order(book, server).or_else(|| row.cause.clone())
            }
        };
        ServerRow {
            protocol: self.protocol(),
            backend: self.name().to_owned(),
            server: row.member.server().label(),
            address: row.member.address().to_string(),
            state: standing.into(),
            reason,
            changed: Some(row.published.1),
            weight: server.map_or(0, |server| server.weight),
            in_flight: self.in_flight(slot).into(),
            uses: self.uses(&row.member),
            ..ServerRow::default()
        }
    }

    /// For a server that has no member.
    fn row_of_name(&self, book: &Book, server: &book::ServerRow) -> ServerRow {
        let (standing, reason) = match (server.state, server.is_unresolved) {
            (ServerState::Maintenance, _) => (Standing::Maintenance, order(book, server)),
            (_, true) => (Standing::Unchecked, Some("its name is being looked up".to_owned())),
            (_, false) => (Standing::Down, Some("its name has no address".to_owned())),
        };
        ServerRow {
            protocol: self.protocol(),
            backend: self.name().to_owned(),
            server: server.config.label(),
            address: server.config.address.to_string(),
            state: standing.into(),
            reason,
            weight: server.weight,
            ..ServerRow::default()
        }
    }
}

/// Who has said that `server` is not to be ready, if anyone has.
fn order(book: &Book, server: &book::ServerRow) -> Option<String> {
    let state = book.overrides.get(&server.config.label()).and_then(|it| it.state);
    let by = if state.is_some() { "an operator" } else { "the configuration" };
    (server.state != ServerState::Ready).then(|| format!("set by {by}"))
}
