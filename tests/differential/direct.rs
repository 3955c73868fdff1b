//! Running a script on connections of the clients' own.
//!
//! This run comes first, and decides which steps count: it leaves out those that would wait for
//! ever, be it for a lock or for a connection of the pool.

use std::collections::HashMap;
use std::net::SocketAddr;

use crate::client::{Client, Seen};
use crate::script::{Action, Message, Object, Script, Startup, Step};
use crate::stage::{Database, POOL_SIZE};
use crate::support::PATIENCE;

/// Every statement that can pin its client has one of these.
pub(crate) const PINNING_WORDS: [&str; 4] = ["temp", "hold", "lock", "privileged"];

const IS_PINNED: &str = "select
    exists (select from pg_depend
            where refclassid = 'pg_namespace'::regclass and refobjid = pg_my_temp_schema())
    or exists (select from pg_cursors where is_holdable)
    or exists (select from pg_locks where locktype = 'advisory' and pid = pg_backend_pid())
    or current_setting('log_temp_files') <> '-1'";

pub(crate) struct Direct {
    address: SocketAddr,
    database: Database,
    /// A new server process costs more than a whole script.
    spares: HashMap<(&'static str, Startup), Vec<Client>>,
}

/// The server has ended a session, or crashed, over a script that no pooler had any part in.
#[derive(Debug)]
pub(crate) struct Crash;

struct Actor {
    client: Client,
    may_listen: bool,
    may_pin: bool,
    is_pinned: bool,
    locks_schema: bool,
}

impl Direct {
    pub(crate) fn new(address: SocketAddr, database: Database) -> Self {
        Self { address, database, spares: HashMap::new() }
    }

    /// Gives the steps that ran, and what each showed.
    pub(crate) fn run(&mut self, script: &Script) -> Result<(Script, Vec<Seen>), Crash> {
        let mut actors = HashMap::<usize, Actor>::new();
        let (mut steps, mut transcript) = (Vec::new(), Vec::new());
        for step in &script.steps {
            let Some(step) = admit(step, &actors) else { continue };
            let login = (script.user, script.startups[step.client]);
            transcript.push(match (&step.action, actors.remove(&step.client)) {
                (Action::Leave, None) => continue,
                (Action::Leave, Some(actor)) => {
                    self.leave(login, actor.client);
                    Seen { replies: vec![self.database.advisory_locks()], ..Seen::default() }
                }
                (Action::Send(_), Some(actor)) => {
                    actors.entry(step.client).or_insert(actor).perform(&step)?
                }
                (Action::Send(_), None) => {
                    let actor = actors.entry(step.client).or_insert(self.log_in(login));
                    Seen { welcome: actor.client.parameters().clone(), ..actor.perform(&step)? }
                }
            });
            steps.push(step);
        }
        for (number, actor) in actors {
            self.leave((script.user, script.startups[number]), actor.client);
        }
        let script = Script { user: script.user, startups: script.startups.clone(), steps };
        self.database.restore(&script);
        Ok((script, transcript))
    }

    fn log_in(&mut self, (user, startup): (&'static str, Startup)) -> Actor {
        let client = self.spares.entry((user, startup)).or_default().pop().unwrap_or_else(|| {
            Client::connect(self.address, (user, &self.database.name), startup, PATIENCE).unwrap()
        });
        Actor { client, may_listen: false, may_pin: false, is_pinned: false, locks_schema: false }
    }

    fn leave(&mut self, login: (&'static str, Startup), mut client: Client) {
        let query = |sql: &str| Message::Query(sql.to_owned());
        if !client.is_idle() {
            // The error keeps the Sync from committing.
            let mistake = Message::Parse("", "mistake".to_owned(), &[]);
            client.exchange(&[mistake, Message::Sync, query("rollback")], None);
        }
        client.row(&[query("discard all"), query("reset role")]);
        client.forget();
        self.spares.entry(login).or_default().push(client);
    }
}

fn admit(step: &Step, actors: &HashMap<usize, Actor>) -> Option<Step> {
    if matches!(step.action, Action::Leave) {
        return Some(Step { moves: false, ..step.clone() });
    }
    let others = || actors.iter().filter(|(number, _)| **number != step.client).map(|pair| pair.1);
    let free = POOL_SIZE - others().filter(|other| other.holds_connection()).count();
    let may_block = others()
        .any(|other| other.locks_schema || step.changes_schema() && !other.client.is_idle());
    let can_move = free > 1 && !actors.get(&step.client).is_some_and(Actor::holds_connection);
    (free > 0 && !may_block).then(|| Step { moves: step.moves && can_move, ..step.clone() })
}

impl Actor {
    fn holds_connection(&self) -> bool {
        self.is_pinned || !self.client.is_idle()
    }

    fn perform(&mut self, step: &Step) -> Result<Seen, Crash> {
        let seen = self.client.exchange(step.messages(), None);
        if seen.replies.last().is_some_and(|reply| reply == "(closed)") {
            return Err(Crash);
        }
        let is_broken = seen.replies.last().is_some_and(|reply| reply.starts_with('('));
        assert!(!is_broken, "the server itself did not answer {step}: {:?}", seen.replies);
        self.locks_schema = !seen.ends_idle && (self.locks_schema || step.changes_schema());
        self.may_pin |= step.mentions(&PINNING_WORDS);
        if self.may_pin && seen.ends_idle {
            self.is_pinned = self.ask(IS_PINNED) == "[t]";
        }
        // A server that already listens may pass on what was sent to a new channel before the
        // LISTEN committed. It doesn't promise to.
        self.may_listen |= step.mentions(&["listen"]);
        if self.may_listen && seen.ends_idle {
            self.client.channels = Some(self.ask("select array(select pg_listening_channels())"));
        } else if seen.replies.iter().any(|reply| reply.starts_with("Ready(I")) {
            self.client.channels = None;
        }
        Ok(seen)
    }

    /// By a named statement, since any other would replace the script's unnamed one.
    fn ask(&mut self, sql: &str) -> String {
        self.client.row(&[
            Message::Parse("aside", sql.to_owned(), &[]),
            Message::Bind("", "aside", Vec::new()),
            Message::Execute("", 0),
            Message::Close(Object::Statement, "aside"),
            Message::Sync,
        ])
    }
}
