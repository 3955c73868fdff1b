//! A client's line in its listener's access log.

use std::time::Duration;

use stillwell_runtime::Card;
use strum::IntoStaticStr;

use super::{Figure, Visit, read};
use crate::failure::Reason;

#[derive(Clone, Copy, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Ending {
    /// By the client, after its login.
    Closed,
    /// By the client, during its login.
    Abandoned,
    Error(Reason),
}

impl Visit {
    pub(crate) fn note_ending(&self, reason: Reason) {
        self.record.ending.set(Some(Ending::Error(reason)));
    }

    /// Its task has run to its end. Unless an error has been noted, it is the client that has left.
    pub(crate) fn note_end(&self) {
        let left = self.record.process.get().map_or(Ending::Abandoned, |_| Ending::Closed);
        self.record.ending.update(|ending| ending.or(Some(left)));
    }

    /// For a login that has failed, perhaps before the client could say who it is.
    pub(crate) fn end_login(visit: Option<Self>, card: &Card, reason: Reason) {
        match visit {
            Some(visit) => visit.note_ending(reason),
            None => card.log_access("connection", |line| {
                line.flag("logged_in", false).seconds("total_time", card.connected().elapsed());
                line.text("ending", <&str>::from(reason));
            }),
        }
    }

    pub(super) fn log(&self) {
        let (record, card) = (&self.record, &self.card);
        card.log_access("connection", |line| {
            line.text("database", &*record.database).text("user", &*record.user);
            if let Some(application) = read(&record.application) {
                line.text("application", application);
            }
            if let Some(backend) = read(&record.backend) {
                line.text("backend", backend);
            }
            line.flag("logged_in", record.process.get().is_some());
            if record.sums.get().is_some() {
                let figures = record.figures();
                let time = |figure| Duration::from_micros(figures[figure]);
                line.number("transactions", figures[Figure::Transactions])
                    .number("queries", figures[Figure::Queries])
                    .number("bytes_received", figures[Figure::Received])
                    .number("bytes_sent", figures[Figure::Sent])
                    .seconds("wait_time", time(Figure::WaitTime))
                    .seconds("query_time", time(Figure::ActiveTime))
                    .seconds("idle_in_transaction_time", time(Figure::IdleInTransactionTime));
            }
            let ending = match record.ending.get() {
                Some(Ending::Error(reason)) => reason.into(),
                Some(ending) => ending.into(),
                None => card.interruption(),
            };
            line.seconds("total_time", card.connected().elapsed()).text("ending", ending);
        });
    }
}
