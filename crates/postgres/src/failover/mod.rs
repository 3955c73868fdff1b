//! Running the operator's commands when a server is lost or returns.

mod agenda;
mod shell;

use std::mem;
use std::sync::{Arc, Mutex};

use stillwell_config::failover::{Node, Script};
use stillwell_config::{Server, failover, postgres as config};
use stillwell_runtime::net::survive;
use stillwell_runtime::{Counters, Lifecycle, Metric, Metrics, Runtime};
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

/// Once it is dropped, no further command begins. It lasts through reloads, so that a backend never
/// runs two at once.
pub(crate) struct Commands {
    docket: Arc<Mutex<Docket>>,
    bell: mpsc::Sender<()>,
}

/// The agenda names servers by their places in the runner's list.
struct Docket {
    agenda: Agenda,
    runner: Arc<Runner>,
}

#[derive(Default)]
struct Runner {
    backend: String,
    config: failover::Commands,
    servers: Vec<Server>,
    /// For each kind of command that the backend has.
    runs: Vec<(Kind, Counters<Outcome>)>,
}

impl Commands {
    /// It has none until [`Self::reconfigure`].
    pub(crate) fn start(runtime: &Runtime, name: &str) -> Self {
        let runner = Arc::new(Runner { backend: name.to_owned(), ..Runner::default() });
        let docket = Arc::new(Mutex::new(Docket { agenda: Agenda::new(0, Vec::new()), runner }));
        let (bell, rung) = mpsc::channel(1);
        runtime.control().spawn(work(Arc::clone(&docket), runtime.lifecycle().clone(), rung));
        Self { docket, bell }
    }

    /// `origins` has, for each server in the new list, its place in the old. A command that has
    /// begun runs to its end.
    pub(crate) fn reconfigure(
        &self,
        metrics: &Metrics,
        config: &config::Backend,
        origins: &[Option<usize>],
    ) {
        let backend = lock(&self.docket).runner.backend.clone();
        let kinds = Kind::VARIANTS.iter().filter(|&&kind| script(&config.commands, kind).is_some());
        let runs = kinds.map(|&kind| {
            let labels = vec![("backend", backend.clone()), ("command", kind.name().to_owned())];
            (kind, metrics.counters(RUNS, &labels, "outcome"))
        });
        let (runs, servers) = (runs.collect(), config.pooling.servers.clone());
        self.replace(Runner { backend, config: config.commands.clone(), servers, runs }, origins);
    }

    /// No further command begins, until [`Self::reconfigure`].
    pub(crate) fn stop(&self) {
        let backend = lock(&self.docket).runner.backend.clone();
        self.replace(Runner { backend, ..Runner::default() }, &[]);
    }

    fn replace(&self, new: Runner, origins: &[Option<usize>]) {
        let Docket { agenda, runner } = &mut *lock(&self.docket);
        for job in agenda.reconfigure(new.runs.iter().map(|(kind, _)| *kind).collect(), origins) {
            runner.skip(&job, "a reload has removed the command, or a server that it names");
        }
        *runner = Arc::new(new);
        let _ = self.bell.try_send(());
    }

    /// Takes what one look at the servers has shown. It never waits, and may be called on any thread.
    pub(crate) fn announce(&self, events: Vec<Event>, holds_promotions: bool) {
        let Docket { agenda, runner } = &mut *lock(&self.docket);
        let was_holding = mem::replace(&mut agenda.holds_promotions, holds_promotions);
        if events.is_empty() && was_holding == holds_promotions {
            return;
        }
        for (job, reason) in events.into_iter().flat_map(|event| agenda.hear(event)) {
            runner.skip(&job, reason);
        }
        let _ = self.bell.try_send(());
    }
}

/// A job is taken only once this process leads, since it may have lost its point by then.
async fn work(docket: Arc<Mutex<Docket>>, lifecycle: Lifecycle, mut rung: mpsc::Receiver<()>) {
    while rung.recv().await.is_some() {
        while lock(&docket).agenda.has_next() {
            let _leading = lifecycle.lead().await;
            let (job, runner) = {
                let Docket { agenda, runner } = &mut *lock(&docket);
                (agenda.next(), Arc::clone(runner))
            };
            if let Some(job) = job.filter(|_| !rung.is_closed()) {
                survive(runner.run(&job).instrument(runner.span(&job))).await;
            }
        }
    }
}

impl Runner {
    fn skip(&self, job: &Job, reason: &str) {
        self.span(job).in_scope(|| warn!(reason, "command is skipped"));
        self.count(job, Outcome::Skipped);
    }

    async fn run(&self, job: &Job) {
        let Some(script) = script(&self.config, job.kind) else { return };
        let cause = if job.kind == Kind::FollowPrimary { Node::OldPrimary } else { Node::Subject };
        if job.node(cause).and_then(|id| self.servers.get(id)).is_some_and(|it| !it.failover) {
            return self.skip(job, "the server has `failover = false`");
        }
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
