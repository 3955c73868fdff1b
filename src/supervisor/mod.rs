//! The main thread: it starts the proxy, and then reloads, upgrades and ends it, one at a time.

mod drain;
mod handover;
mod legacy;
mod manager;
mod outcomes;
mod pid_file;
mod probation;
mod reload;
mod source;
mod start;
mod upgrade;

use std::time::Duration;

use anyhow::Result;
use rustix::process::{WaitOptions, wait};
use stillwell_config::Config;
use stillwell_runtime::log;
use stillwell_runtime::operations::{ProcessCommand, Reply};
use stillwell_runtime::succession::Predecessors;
use tokio::time::{MissedTickBehavior, interval};

use self::drain::Ending;
use self::outcomes::Outcomes;
use self::pid_file::PidFile;
pub(crate) use self::source::Source;
use self::source::{Recipe, Watch};
use self::upgrade::Program;
use crate::proxy::Proxy;
use crate::signals::{self, Received, Signals};

/// How often the files that the configuration names are looked at.
const TICK: Duration = Duration::from_millis(500);

struct Supervisor<'a> {
    source: Source<'a>,
    /// What `config` was made by.
    recipe: Recipe<'a>,
    watch: Watch,
    config: Config,
    program: Program,
    signals: Signals,
    outcomes: Outcomes,
    predecessors: Predecessors,
    proxy: Proxy,
    /// It goes last, so that whoever waits for that finds the sockets closed.
    pid_file: Option<PidFile>,
}

/// Runs what `source` gives until it is told to stop. `announce` is called once clients can connect.
pub(crate) fn run(source: Source<'_>, announce: impl FnOnce(&Proxy)) -> Result<()> {
    let activated = manager::sockets()?;
    let outcome = signals::executor()?.block_on(async {
        let mut supervisor = Supervisor::start(source, activated).await?;
        announce(&supervisor.proxy);
        let ending = supervisor.supervise().await;
        supervisor.end(ending).await;
        Ok(())
    });
    log::flush();
    outcome
}

impl Supervisor<'_> {
    async fn supervise(&mut self) -> Ending {
        let (operations, mut ticks) = (self.proxy.runtime.operations().clone(), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let (command, reply) = tokio::select! {
                signal = self.signals.next() => match signal {
                    Received::Interrupt => return Ending::AtOnce,
                    Received::Terminate => (ProcessCommand::Stop, None),
                    Received::Reload => (ProcessCommand::Reload, None),
                    Received::Upgrade => (ProcessCommand::Upgrade, None),
                    Received::ReopenLogs => {
                        self.reopen_logs();
                        continue;
                    }
                },
                (command, reply) = operations.next_request() => (command, Some(reply)),
                _ = ticks.tick() => {
                    self.follow_files().await;
                    self.reap_orphans().await;
                    continue;
                }
            };
            let (outcome, ending) = match command {
                ProcessCommand::Reload => (self.reload().await, None),
                ProcessCommand::Upgrade => self.upgrade().await,
                ProcessCommand::Stop => (Ok("draining".to_owned()), Some(Ending::Drained)),
            };
            answer(reply, outcome);
            if let Some(ending) = ending {
                return ending;
            }
        }
    }

    fn reopen_logs(&self) {
        log::reopen();
        self.proxy.runtime.succession().reopen_logs();
    }

    /// As the first process of a container, this one inherits whatever a failover command leaves
    /// behind. It looks only while no command runs, or it would take that command's exit status.
    async fn reap_orphans(&self) {
        if is_init() {
            tokio::select! {
                biased;
                _no_command = self.proxy.runtime.lifecycle().stand_back() => {
                    while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
                }
                () = std::future::ready(()) => {}
            }
        }
    }
}

fn is_init() -> bool {
    std::process::id() == 1
}

fn answer(reply: Option<Reply>, outcome: Result<String>) {
    reply.map(|reply| reply.send(outcome.map_err(|error| format!("{error:#}"))));
}
