//! Writes in every form, and what their client may conclude from each reply.

use std::sync::Arc;

use tokio::time::sleep;

use super::client::Session;
use super::connection::{Reply, bind};
use crate::ledger::{Claim, Ticket};
use crate::run::{Event, milliseconds};
use crate::support::postgres_wire::{COPY_DONE, SYNC, data, execute, parse, query};

const COLUMNS: &str = "ledger (id, part, parts, meant, size, payload)";

/// The messages of a statement, apart from the last: without that one, nothing may commit.
struct Statement {
    body: Vec<u8>,
    end: Vec<u8>,
}

impl Session {
    pub(super) async fn write(&mut self) -> Option<()> {
        let run = Arc::clone(&self.connection.run);
        let ticket = run.writes.open(&run, Claim::Withheld);
        let parts = self.chance.usize(1..4);
        let Statement { body, end } = self.statement(ticket.id, 0..parts, parts);
        if !body.is_empty() && self.chance.u8(..4) == 0 {
            self.connection.send(&body).await;
            sleep(milliseconds(&mut self.chance, 30)).await;
            ticket.claim(Claim::Unknown);
            self.connection.send(&end).await;
        } else {
            ticket.claim(Claim::Unknown);
            self.connection.send(&[body, end].concat()).await;
        }
        let reply = self.connection.reply().await;
        self.conclude(&ticket, reply).await
    }

    pub(super) async fn write_in_pipeline(&mut self) -> Option<()> {
        let run = Arc::clone(&self.connection.run);
        let tickets = [(); 3].map(|()| run.writes.open(&run, Claim::Unknown));
        let batches = tickets.each_ref().map(|ticket| {
            let row = self.row(ticket.id, 0, 1);
            let Statement { body, end } = self.insert(&[row]);
            [body, end].concat()
        });
        self.connection.send(&batches.concat()).await;
        for ticket in &tickets {
            let reply = self.connection.reply().await;
            self.record(ticket, &reply);
            reply.status?;
        }
        Some(())
    }

    pub(super) async fn write_in_transaction(&mut self) -> Option<()> {
        let run = Arc::clone(&self.connection.run);
        let (ticket, parts) = (run.writes.open(&run, Claim::Withheld), self.chance.usize(1..4));
        let begin = self.command("begin");
        let mut reply = self.connection.ask(&begin).await;
        for part in 0..parts {
            if reply.has_succeeded() {
                let Statement { body, end } = self.statement(ticket.id, part..part + 1, parts);
                reply = self.connection.ask(&[body, end].concat()).await;
                sleep(milliseconds(&mut self.chance, 30)).await;
            }
        }
        if !reply.has_succeeded() || self.chance.u8(..8) == 0 {
            return self.roll_back(reply.status).await;
        }
        ticket.claim(Claim::Unknown);
        let commit = self.command("commit");
        let reply = self.connection.ask(&commit).await;
        self.conclude(&ticket, reply).await
    }

    /// A transaction that goes on after an error, with several of its batches in flight at once.
    pub(super) async fn write_as_a_script(&mut self) -> Option<()> {
        // A cancel that struck the BEGIN would let the rest commit, as it does without a proxy.
        if self.connection.has_cancelled {
            return Some(());
        }
        let run = Arc::clone(&self.connection.run);
        let ticket = run.writes.open(&run, Claim::Withheld);
        let mut batches = vec![self.command("begin")];
        for part in 0..2 {
            let row = self.row(ticket.id, part, 2);
            let Statement { body, end } = self.insert(&[row]);
            batches.push([body, end].concat());
        }
        batches.push(self.command("commit"));
        let (mut left, mut reply, mut has_failed) = (&batches[..], Reply::default(), false);
        while !left.is_empty() {
            let now;
            (now, left) = left.split_at(self.chance.usize(1..=left.len()));
            if left.is_empty() {
                ticket.claim(Claim::Unknown);
            }
            self.connection.send(&now.concat()).await;
            for _ in now {
                reply = self.connection.reply().await;
                has_failed |= !reply.has_succeeded();
                reply.status?;
            }
            // Told that no transaction is open, it has nothing to go on with.
            if has_failed && reply.status == Some(b'I') && !left.is_empty() {
                return Some(());
            }
        }
        self.conclude(&ticket, reply).await
    }

    fn command(&mut self, sql: &str) -> Vec<u8> {
        let extended = [&parse("", sql), &bind("", &[]), &execute(0), SYNC].concat();
        if self.chance.bool() { query(sql) } else { extended }
    }

    async fn conclude(&mut self, ticket: &Ticket<'_>, reply: Reply) -> Option<()> {
        if self.record(ticket, &reply) && self.chance.bool() {
            return self.read(Some(ticket.id)).await;
        }
        self.roll_back(reply.status).await
    }

    /// Tells whether the write has been acknowledged.
    fn record(&self, ticket: &Ticket<'_>, reply: &Reply) -> bool {
        let claim = match &reply.error {
            Some((code, _)) if ["40001", "53300", "57P03"].contains(&code.as_str()) => {
                Claim::Refused
            }
            Some((_, text)) if text.ends_with("was rolled back") => Claim::Refused,
            None if reply.tag == "ROLLBACK" => Claim::Refused,
            None if reply.status == Some(b'I') => Claim::Acknowledged,
            _ => Claim::Unknown,
        };
        ticket.claim(claim);
        if claim == Claim::Acknowledged {
            self.connection.run.count(Event::WriteAcknowledged);
        }
        claim == Claim::Acknowledged
    }

    fn statement(&mut self, id: usize, these: std::ops::Range<usize>, parts: usize) -> Statement {
        let rows: Vec<_> = these.map(|part| self.row(id, part, parts)).collect();
        if self.chance.u8(..5) != 0 {
            return self.insert(&rows);
        }
        // A server ignores the data if the COPY has failed.
        let mut body = query(&format!("copy {COLUMNS} from stdin"));
        rows.iter().for_each(|row| body.extend_from_slice(&data(&(row.join("\t") + "\n"))));
        Statement { body, end: COPY_DONE.into() }
    }

    fn insert(&mut self, rows: &[[String; 6]]) -> Statement {
        if self.chance.bool() {
            let rows: Vec<_> = rows.iter().map(|row| format!("('{}')", row.join("', '"))).collect();
            let end = query(&format!("insert into {COLUMNS} values {}", rows.join(", ")));
            return Statement { body: Vec::new(), end };
        }
        let mut body = parse("", &format!("insert into {COLUMNS} values ($1, $2, $3, $4, $5, $6)"));
        for row in rows {
            body.extend_from_slice(&bind("", &row.each_ref().map(String::as_str)));
            body.extend(execute(0));
        }
        Statement { body, end: SYNC.into() }
    }

    fn row(&mut self, id: usize, part: usize, parts: usize) -> [String; 6] {
        let size = self.payload_size();
        let [id, part, parts, count] = [id, part, parts, size].map(|number| number.to_string());
        let payload = format!("{id},").repeat(size);
        [id, part, parts, self.state(), count, payload]
    }
}
