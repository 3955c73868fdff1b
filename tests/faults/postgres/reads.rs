//! Reads, which may go to the standby, and show whose session they ran in.

use super::STATE;
use super::client::Session;
use super::connection::{Reply, bind};
use crate::invariants::{
    a_client_reads_its_acknowledged_write, no_cut_message_looks_whole, nobody_gets_anothers,
    nobody_gets_other_bytes,
};
use crate::run::{Event, any_size};
use crate::support::postgres_wire::{SYNC, execute, message, parse, query};

impl Session {
    /// Also looks for the write with that id, which has been acknowledged.
    pub(super) async fn read(&mut self, written: Option<usize>) -> Option<()> {
        self.read_rows(written).await.status.map(drop)
    }

    pub(super) async fn read_in_transaction(&mut self) -> Option<()> {
        let mut reply = self.connection.sql("begin read only").await;
        for _ in 0..2 {
            if reply.has_succeeded() {
                reply = self.read_rows(None).await;
            }
        }
        if reply.has_succeeded() {
            reply = self.connection.sql("commit").await;
        }
        self.roll_back(reply.status).await
    }

    async fn read_rows(&mut self, written: Option<usize>) -> Reply {
        let (rows, mark) = (self.chance.usize(1..5), format!("{},", self.chance.u32(..)));
        let size = self.payload_size();
        let values = [mark.clone(), size.to_string(), written.unwrap_or(0).to_string()];
        let (name, mut batch) = (self.connection.name.clone(), Vec::new());
        let sql = |[mark, size, id, rows]: [&str; 4]| {
            format!(
                "select '{name}', {STATE}, repeat({mark}, {size}), \
                 (select count(*) from ledger where id = {id}) from generate_series(1, {rows})"
            )
        };
        let (count, [_, size_text, id]) = (rows.to_string(), &values);
        let is_prepared = self.chance.bool();
        if is_prepared {
            // Every client has a statement of this name, and each with another text.
            if !self.has_prepared {
                batch.extend(message(b'C', "Smine\0"));
                batch.extend(parse("mine", &sql(["$1", "$2", "$3", "$4"])));
            }
            let binding = bind("mine", &[&mark, size_text, id, &count]);
            batch.extend([&binding, &execute(0), SYNC].concat());
        } else {
            batch = query(&sql([&format!("'{mark}'"), size_text, id, &count]));
        }
        let reply = self.connection.ask(&batch).await;
        self.has_prepared |= is_prepared && reply.has_succeeded();
        self.judge_read(&reply, rows, &mark.repeat(size), written);
        reply
    }

    fn judge_read(&self, reply: &Reply, rows: usize, payload: &str, written: Option<usize>) {
        let (run, name) = (&*self.connection.run, &self.connection.name);
        let what = format!("a read of {name}");
        for row in &reply.rows {
            let [text, state, seen, count] = &row[..] else {
                return nobody_gets_anothers(run, &what, "four columns", &row.join("|"));
            };
            nobody_gets_anothers(run, &what, name, text);
            nobody_gets_anothers(run, &what, &self.state(), state);
            nobody_gets_other_bytes(run, &what, payload.as_bytes(), seen.as_bytes());
            no_cut_message_looks_whole(run, &what, payload.len(), seen.len());
            written.inspect(|&id| a_client_reads_its_acknowledged_write(run, id, count));
        }
        if reply.has_succeeded() {
            no_cut_message_looks_whole(run, &what, rows, reply.rows.len());
            nobody_gets_anothers(run, &what, &format!("SELECT {}", reply.rows.len()), &reply.tag);
            run.count(Event::ReadAnswered);
        }
    }

    /// How often a mark is repeated: now and then, beyond what the proxy holds back or reads whole.
    pub(super) fn payload_size(&mut self) -> usize {
        match self.chance.u8(..40) {
            0 => self.chance.usize(..30_000),
            _ => any_size(&mut self.chance, 9),
        }
    }
}
