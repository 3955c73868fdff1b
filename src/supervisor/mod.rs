//! The main thread: it starts the proxy, and then reloads, upgrades and ends it, one at a time.

mod conduct;
mod drain;
mod handover;
mod legacy;
pub(crate) mod manager;
mod outcomes;
mod pid_file;
mod probation;
mod reload;
mod source;
mod start;
mod takeover;
mod upgrade;

use std::time::Duration;

use anyhow::Result;
use rustix::process::{WaitOptions, wait};
use stillwell_config::Config;
use stillwell_runtime::log;
use stillwell_runtime::operations::{Command, ProcessCommand, Reply, Seconds, Target};
use stillwell_runtime::succession::Predecessors;
use tokio::time::{MissedTickBehavior, interval};

pub(crate) use self::conduct::{Conduct, Program};
use self::drain::Ending;
pub(crate) use self::legacy::upgraded_process;
use self::outcomes::Outcomes;
pub(crate) use self::pid_file::PidFile;
pub(crate) use self::source::Source;
use self::source::{Recipe, Watch};
use self::takeover::Bell;
use crate::proxy::Proxy;
use crate::signals::{self, Received, Signals, Stop};

/// How often the files that the configuration names are looked at.
const TICK: Duration = Duration::from_millis(500);

/// Nobody waits for the answer to a signal, so its pause is not given up in a hurry.
const PAUSE_PATIENCE: Duration = Duration::from_hours(24);

struct Supervisor<'a> {
    source: Source<'a>,
    /// What `config` was made by.
    recipe: Recipe<'a>,
    watch: Watch,
    config: Config,
    conduct: Conduct,
    bell: Bell,
    signals: Signals,
    outcomes: Outcomes,
    predecessors: Predecessors,
    proxy: Proxy,
    /// It goes last, so that whoever waits for that finds the sockets closed.
    pid_file: Option<PidFile>,
}

/// Runs what `source` gives until it is told to stop. `announce` is called once clients can connect.
pub(crate) fn run(
    source: Source<'_>,
    conduct: Conduct,
    announce: impl FnOnce(&Proxy),
) -> Result<()> {
    let activated = manager::sockets()?;
    let outcome = signals::executor()?.block_on(async {
        let mut supervisor = Supervisor::start(source, conduct, activated).await?;
        announce(&supervisor.proxy);
        let ending = supervisor.supervise().await;
        supervisor.bell = Bell::default();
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
                    Received::Stop(stop) => return Ending::Stopped(stop),
                    Received::Reload => (ProcessCommand::Reload, None),
                    Received::Upgrade => (ProcessCommand::Upgrade, None),
                    other => {
                        self.obey(other);
                        continue;
                    }
                },
                claimant = self.bell.rung() => match self.upgrade(Some(claimant)).await {
                    (_, Some(ending)) => return ending,
                    (_, None) => continue,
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
                ProcessCommand::Set { listener, name, value } => {
                    (self.set(&listener, &name, &value).await, None)
                }
                ProcessCommand::Upgrade => self.upgrade(None).await,
                ProcessCommand::Stop => {
                    (Ok("draining".to_owned()), Some(Ending::Stopped(Stop::Drain)))
                }
            };
            answer(reply, outcome);
            if let Some(ending) = ending {
                return ending;
            }
        }
    }

    /// For the signals that leave the process as it is.
    fn obey(&self, signal: Received) {
        let target = Target::default();
        let command = match signal {
            Received::ReopenLogs => return self.reopen_logs(),
            Received::Pause => Command::Pause { target, timeout: Seconds(PAUSE_PATIENCE) },
            Received::Resume => Command::Resume { target },
            _ => return,
        };
        let operations = self.proxy.runtime.operations().clone();
        // The outcome is logged.
        tokio::spawn(async move { operations.run(command, "a signal").await });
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
