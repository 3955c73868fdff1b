//! Running the operator's commands when a server is lost or returns.

mod agenda;
mod shell;

use std::mem;
use std::sync::{Arc, Mutex};

use stillwell_config::failover::Script;
use stillwell_config::{Server, failover, postgres as config};
use stillwell_runtime::{Counters, Metric, Runtime};
use strum::{IntoStaticStr, VariantArray};
use tokio::sync::mpsc;
use tracing::{Instrument, error_span, info, warn};

use self::agenda::{Agenda, Job, Kind};
use crate::lock;

const RUNS: Metric = Metric::new(
    "stillwell_postgres_failover_commands_total",
    "Failover, follow-primary and failback commands that were due, by outcome",
);

/// Servers are named by their place in the backend's list.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub(crate) change: Change,
    /// The last primary before the change, even if it is lost. Were there none, a script would take
    /// the loss of a standby as a call to promote.
    pub(crate) old_primary: Option<usize>,
    /// The servers that counted as up just before it, in the order of the list. After a promotion,
    /// they include the old primary only if it still answers.
    pub(crate) were_up: Vec<usize>,
    /// The primary after it.
    pub(crate) primary: Option<usize>,
    /// The standbys that answer after it: first whichever has received the most WAL, on the latest
    /// timeline, and otherwise in the order of the list.
    pub(crate) standbys: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Once for each outage, of a primary or a standby.
    Lost(usize),
    /// This server has become the primary in place of another, whoever promoted it.
    Promoted(usize),
    /// A server that was lost is in use again.
    Returned(usize),
}

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    Succeeded,
    Failed,
    TimedOut,
    Skipped,
}

/// Once it is dropped, no further command begins.
pub(crate) struct Commands {
    runner: Arc<Runner>,
    bell: mpsc::Sender<()>,
}

struct Runner {
    backend: String,
    config: failover::Commands,
    servers: Vec<Server>,
    agenda: Mutex<Agenda>,
    /// For each kind of command that the backend has.
    runs: Vec<(Kind, Counters<Outcome>)>,
}

impl Commands {
    /// `None` if the backend has no commands.
    pub(crate) fn start(runtime: &Runtime, name: &str, config: &config::Backend) -> Option<Self> {
        if config.commands.is_empty() {
            return None;
        }
        let kinds = Kind::VARIANTS.iter().filter(|&&kind| script(&config.commands, kind).is_some());
        let runs = kinds.clone().map(|&kind| {
            let labels = vec![("backend", name.to_owned()), ("command", kind.name().to_owned())];
            (kind, runtime.metrics().counters(RUNS, &labels, "outcome"))
        });
        let runner = Arc::new(Runner {
            backend: name.to_owned(),
            config: config.commands.clone(),
            servers: config.pooling.servers.clone(),
            agenda: Mutex::new(Agenda::new(config.pooling.servers.len(), kinds.copied().collect())),
            runs: runs.collect(),
        });
        let (bell, rung) = mpsc::channel(1);
        runtime.control().spawn(Arc::clone(&runner).work(rung));
        Some(Self { runner, bell })
    }

    /// Takes what one look at the servers has shown. While a server `may_be_primary`, nothing is
    /// promoted. It never waits, and may be called on any thread.
    pub(crate) fn announce(&self, events: Vec<Event>, may_be_primary: bool) {
        let skipped: Vec<_> = {
            let mut agenda = lock(&self.runner.agenda);
            let was_holding = mem::replace(&mut agenda.holds_promotions, may_be_primary);
            if events.is_empty() && was_holding == may_be_primary {
                return;
            }
            events.into_iter().flat_map(|event| agenda.hear(event)).collect()
        };
        for (job, reason) in skipped {
            self.runner.span(&job).in_scope(|| warn!(reason, "command is skipped"));
            self.runner.count(&job, Outcome::Skipped);
        }
        let _ = self.bell.try_send(());
    }
}

impl Runner {
    async fn work(self: Arc<Self>, mut rung: mpsc::Receiver<()>) {
        while !rung.is_closed() {
            let job = lock(&self.agenda).next();
            match job {
                Some(job) => self.run(&job).instrument(self.span(&job)).await,
                None => drop(rung.recv().await),
            }
        }
    }

    async fn run(&self, job: &Job) {
        let Some(script) = script(&self.config, job.kind) else { return };
        let variables = script.placeholders().map(|placeholder| {
            (placeholder.variable, placeholder.value(&self.servers, job.node(placeholder.node)))
        });
        info!(new_main = self.label(job.new_main), "command begins");
        self.count(job, shell::run(script.text(), variables.collect(), self.config.timeout).await);
    }

    /// Its fields are on every line about `job`, whatever the log's level.
    fn span(&self, job: &Job) -> tracing::Span {
        let (command, server) = (job.kind.name(), self.label(Some(job.subject)));
        error_span!("command", backend = self.backend, command, server)
    }

    fn label(&self, server: Option<usize>) -> Option<String> {
        self.servers.get(server?).map(Server::label)
    }

    fn count(&self, job: &Job, outcome: Outcome) {
        if let Some((_, runs)) = self.runs.iter().find(|(kind, _)| *kind == job.kind) {
            runs.count(outcome);
        }
    }
}

fn script(commands: &failover::Commands, kind: Kind) -> Option<&Script> {
    match kind {
        Kind::Failover => commands.failover.as_ref(),
        Kind::FollowPrimary => commands.follow_primary.as_ref(),
        Kind::Failback => commands.failback.as_ref(),
    }
}
