//! The old process's side of an upgrade.

use std::env;
use std::os::fd::AsFd;
use std::path::Path;
use std::process;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use stillwell_runtime::operations::{Operations, ProcessCommand};
use stillwell_runtime::succession::{Link, Predecessors};
use stillwell_runtime::{Phase, Runtime};
use tokio::time::timeout;
use tracing::{info, warn};

use super::handover::{Estate, Offer, Offered, Progress, VARIABLE};
use super::probation::Probation;
use super::{Ending, Supervisor, answer, is_init, manager};
use crate::signals::{Signals, Stop};

/// For a failover command to end, and for each step of the new process.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// The new process.
struct Heir {
    /// `None` for one that somebody else has started.
    process: Option<Probation>,
    link: Link,
}

impl Supervisor<'_> {
    /// Gives what to tell the operator, and how this process is to end if it is.
    ///
    /// Unless a `claimant` has come to take over, the new process is started here.
    pub(super) async fn upgrade(
        &mut self,
        claimant: Option<Link>,
    ) -> (Result<String>, Option<Ending>) {
        let mut ending = None;
        let outcome = self.hand_over(claimant, &mut ending).await;
        self.outcomes.note_upgrade(outcome.is_ok());
        if let Err(error) = &outcome {
            let sequel = if ending.is_some() { "" } else { "; this process carries on" };
            warn!(error = ?format!("{error:#}"), "cannot upgrade{sequel}");
            self.pid_file.iter().for_each(|file| file.restore());
        }
        (outcome, ending)
    }

    async fn hand_over(
        &mut self,
        claimant: Option<Link>,
        ending: &mut Option<Ending>,
    ) -> Result<String> {
        ensure!(
            !is_init(),
            "this is its container's first process, with which a new one would end"
        );
        ensure!(
            claimant.is_some() || !self.conduct.has_master,
            "this is a master's worker: send SIGUSR2 to the master"
        );
        let program = self.conduct.program.path()?;
        let runtime = &self.proxy.runtime;
        info!(?program, "upgrading");
        let (lead, mut heir) = tokio::select! {
            prepared = async {
                let lead = timeout(PATIENCE, runtime.lifecycle().stand_back()).await;
                let lead = lead.ok().context("a failover command is running")?;
                let mut heir = match claimant {
                    Some(link) => Heir { process: None, link },
                    None => Heir::start(program)?,
                };
                let prepared = timeout(PATIENCE, heir.prepare(runtime)).await;
                heir.verdict(prepared.ok()).await?;
                anyhow::Ok((lead, heir))
            } => prepared?,
            stop = next_stop(&mut self.signals, runtime.operations()) => {
                *ending = Some(Ending::Stopped(stop));
                bail!("the process was told to stop");
            }
        };
        let installed = timeout(PATIENCE, heir.install(runtime, &self.predecessors)).await;
        let (version, pid) = heir.verdict(installed.ok()).await?;

        // No failover command is ever run here again.
        std::mem::forget(lead);
        runtime.lifecycle().enter(Phase::Superseded);
        if let Some(process) = heir.process {
            process.pass().await;
        }
        manager::passed_to(pid);
        tokio::spawn(runtime.give_way(heir.link));
        runtime.close_doors(true).await;
        info!(%version, pid, "upgraded");
        *ending = Some(Ending::Superseded);
        let own = process::id();
        Ok(format!("process {pid} (version {version}) has taken over, and process {own} drains"))
    }
}

/// Other commands are refused meanwhile: by their turn, they might be meant for another process.
async fn next_stop(signals: &mut Signals, operations: &Operations) -> Stop {
    loop {
        tokio::select! {
            stop = signals.next_stop() => return stop,
            (command, reply) = operations.next_request() => {
                if command == ProcessCommand::Stop {
                    answer(Some(reply), Ok("draining".to_owned()));
                    return Stop::Drain;
                }
                answer(Some(reply), Err(anyhow!("an upgrade is under way")));
            }
        }
    }
}

impl Heir {
    fn start(program: &Path) -> Result<Self> {
        let (link, far_end) = Link::pair()?;
        let process = Probation::start(program, |command| {
            command.args(env::args_os().skip(1)).stdin(far_end);
            command.env(VARIABLE, process::id().to_string());
        });
        Ok(Self {
            process: Some(process.with_context(|| format!("cannot start {program:?}"))?),
            link,
        })
    }

    async fn prepare(&mut self, runtime: &Runtime) -> Result<()> {
        let sockets = runtime.sockets();
        let offered = sockets.iter().map(|(purpose, socket)| Offered {
            purpose: purpose.clone(),
            owns_file: socket.owns_file(),
        });
        self.link.send(&Offer { sockets: offered.collect() }).await?;
        for (_, socket) in &sockets {
            self.link.send_descriptor(socket.as_fd()).await?;
        }
        match self.link.receive().await? {
            Progress::Prepared => Ok(()),
            other => Err(failure(other)),
        }
    }

    /// Gives its version and its id.
    async fn install(
        &mut self,
        runtime: &Runtime,
        predecessors: &Predecessors,
    ) -> Result<(String, u32)> {
        let mut predecessors = predecessors.hold().await;
        let estate = Estate {
            overrides: runtime.operations().export_overrides(),
            verdicts: runtime.verdicts(),
            predecessors: predecessors.iter().map(|earlier| earlier.process).collect(),
        };
        self.link.send(&estate).await?;
        for earlier in predecessors.iter() {
            self.link.send_descriptor(earlier.link.as_fd()).await?;
        }
        match self.link.receive().await? {
            Progress::Serving { version, pid } => {
                predecessors.clear();
                Ok((version, pid))
            }
            other => Err(failure(other)),
        }
    }

    /// Says why a step has failed, and has the process gone by then. `None` is one that took too long.
    async fn verdict<T>(&mut self, step: Option<Result<T>>) -> Result<T> {
        let error = match step {
            Some(Ok(done)) => return Ok(done),
            Some(Err(error)) => error,
            None => anyhow!("the new process was not ready within {} s", PATIENCE.as_secs()),
        };
        let Some(process) = &mut self.process else { return Err(error) };
        match process.fail().await {
            Some(status) if error.is::<std::io::Error>() => {
                bail!("the new process ended before it was ready, with {status}")
            }
            _ => Err(error),
        }
    }
}

fn failure(progress: Progress) -> anyhow::Error {
    match progress {
        Progress::Failed { error } => {
            anyhow!("the new process cannot start: {}", error.trim_start_matches("error: "))
        }
        _ => anyhow!("the new process does not keep to the order of an upgrade"),
    }
}
