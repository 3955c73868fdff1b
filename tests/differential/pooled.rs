//! Running a script through the proxy, up to its first difference.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use crate::client::{Client, Seen};
use crate::compare::{Difference, Ties, Verdict, compare};
use crate::script::{Action, Message, Script, Step};
use crate::stage::{Database, Layout};

pub(crate) struct Pooled {
    address: SocketAddr,
    database: Database,
    layout: Layout,
    /// How many reads have been sent that no script has.
    pub(crate) own_reads: usize,
}

/// The clients of one run.
struct Cast<'a> {
    pooled: &'a mut Pooled,
    script: &'a Script,
    patience: Duration,
    clients: HashMap<usize, Client>,
    bystander: Option<Client>,
}

impl Pooled {
    pub(crate) fn new(address: SocketAddr, database: Database, layout: Layout) -> Self {
        Self { address, database, layout, own_reads: 0 }
    }

    pub(crate) fn run(
        &mut self,
        script: Script,
        direct: Vec<Seen>,
        patience: Duration,
    ) -> Option<Difference> {
        let (clients, mut ties) =
            (HashMap::new(), (self.layout == Layout::Replicated).then(Ties::default));
        let mut cast = Cast { pooled: self, script: &script, patience, clients, bystander: None };
        let (mut pooled, mut verdict) = (Vec::new(), Verdict::Same);
        for (step, expected) in script.steps.iter().zip(&direct) {
            let was_busy = cast.is_busy(step.client);
            let seen = cast.perform(step, expected).unwrap_or_else(|trouble| Seen {
                replies: vec![format!("({trouble})")],
                ..Seen::default()
            });
            verdict = compare(step, expected, &seen);
            let is_excused = ties.as_mut().is_some_and(|ties| ties.excuse(step, was_busy, &seen));
            if verdict == Verdict::Different && is_excused {
                verdict = Verdict::Parted;
            }
            pooled.push(seen);
            if verdict != Verdict::Same {
                break;
            }
        }
        drop(cast);
        self.database.restore(&script);
        (verdict == Verdict::Different).then(|| Difference::new(script, direct, pooled))
    }
}

impl Cast<'_> {
    fn perform(&mut self, step: &Step, expected: &Seen) -> Result<Seen, String> {
        let Action::Send(messages) = &step.action else {
            self.clients.remove(&step.client);
            return Ok(self.await_locks(expected));
        };
        let mut welcome = Default::default();
        if !self.clients.contains_key(&step.client) {
            let client = self.connect(Some(step.client))?;
            welcome = client.parameters().clone();
            self.clients.insert(step.client, client);
        }
        if step.moves {
            self.tell_bystander("begin")?;
        }
        if self.pooled.layout == Layout::Replicated {
            self.let_standby_catch_up(step)?;
        }
        let seen = self.clients.get_mut(&step.client).unwrap().exchange(messages, Some(expected));
        if step.moves {
            self.tell_bystander("commit")?;
        }
        Ok(Seen { welcome, ..seen })
    }

    fn is_busy(&self, client: usize) -> bool {
        self.clients.get(&client).is_some_and(|client| !client.is_idle())
    }

    /// A transaction sees only what its standby has. And a client that moves may move there, once
    /// a new client's read has made the proxy look. Other steps race with replay.
    fn let_standby_catch_up(&mut self, step: &Step) -> Result<(), String> {
        if step.moves || self.is_busy(step.client) {
            self.pooled.database.replicate();
        }
        if step.moves {
            self.connect(None)?.sql("select 1");
            self.pooled.own_reads += 1;
        }
        Ok(())
    }

    fn connect(&self, client: Option<usize>) -> Result<Client, String> {
        let startup = client.map_or(&[][..], |number| self.script.startups[number]);
        let login = (self.script.user, self.pooled.database.name.as_str());
        Client::connect(self.pooled.address, login, startup, self.patience)
            .map_err(|error| format!("no login: {error}"))
    }

    fn tell_bystander(&mut self, sql: &str) -> Result<(), String> {
        let bystander = self.bystander.take().map_or_else(|| self.connect(None), Ok)?;
        let seen = self.bystander.insert(bystander).exchange(&[Message::Query(sql.into())], None);
        if seen.remarks.is_empty() {
            return Ok(());
        }
        Err(format!("a bystander's {sql} got {:?} {:?}", seen.replies, seen.remarks))
    }

    /// The proxy cleans up after a client once that has gone.
    fn await_locks(&mut self, expected: &Seen) -> Seen {
        let start = Instant::now();
        loop {
            let replies = vec![self.pooled.database.advisory_locks()];
            if replies == expected.replies || start.elapsed() > self.patience {
                return Seen { replies, ..Seen::default() };
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}
