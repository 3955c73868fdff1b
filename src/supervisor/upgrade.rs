//! The old process's side of an upgrade.

use std::env;
use std::fs;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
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
use crate::signals::{Received, Signals};

/// For a failover command to end, and for each step of the new process.
const PATIENCE: Duration = Duration::from_secs(30);

/// The path by which this process was started. An upgrade runs what is there by then.
pub(super) struct Program(Option<PathBuf>);

impl Program {
    /// Links in it are kept, since pointing one elsewhere is a way to install a new version. Ask at
    /// the start, while the path still leads to this program.
    pub(super) fn find() -> Self {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let name = PathBuf::from(env::args_os().next().unwrap_or_default());
        let search = env::var_os("PATH").filter(|_| name.components().count() == 1);
        let candidates: Vec<_> = match search {
            Some(search) => env::split_paths(&search).map(|place| place.join(&name)).collect(),
            None => vec![name],
        };
        let own = env::current_exe().ok();
        let running = own.as_deref().and_then(identity);
        let named =
            candidates.into_iter().find(|path| running.is_some() && identity(path) == running);
        Self(named.and_then(|path| path::absolute(path).ok()).or(own))
    }
}

/// The new process.
struct Heir {
    process: Probation,
    link: Link,
}

impl Supervisor<'_> {
    /// Gives what to tell the operator, and how this process is to end if it is.
    pub(super) async fn upgrade(&mut self) -> (Result<String>, Option<Ending>) {
        let mut ending = None;
        let outcome = self.hand_over(&mut ending).await;
        self.outcomes.note_upgrade(outcome.is_ok());
        if let Err(error) = &outcome {
            let sequel = if ending.is_some() { "" } else { "; this process carries on" };
            warn!(error = ?format!("{error:#}"), "cannot upgrade{sequel}");
            self.pid_file.iter().for_each(|file| file.restore());
        }
        (outcome, ending)
    }

    async fn hand_over(&mut self, ending: &mut Option<Ending>) -> Result<String> {
        ensure!(
            !is_init(),
            "this is its container's first process, with which a new one would end"
        );
        let program = self.program.0.as_deref().context("the program's path is not known")?;
        let runtime = &self.proxy.runtime;
        info!(?program, "upgrading");
        let (lead, mut heir) = tokio::select! {
            prepared = async {
                let lead = timeout(PATIENCE, runtime.lifecycle().stand_back()).await;
                let lead = lead.ok().context("a failover command is running")?;
                let mut heir = Heir::start(program)?;
                let prepared = timeout(PATIENCE, heir.prepare(runtime)).await;
                heir.verdict(prepared.ok()).await?;
                anyhow::Ok((lead, heir))
            } => prepared?,
            stop = next_stop(&mut self.signals, runtime.operations()) => {
                *ending = Some(stop);
                bail!("the process was told to stop");
            }
        };
        let installed = timeout(PATIENCE, heir.install(runtime, &self.predecessors)).await;
        let (version, pid) = heir.verdict(installed.ok()).await?;

        // No failover command is ever run here again.
        std::mem::forget(lead);
        runtime.lifecycle().enter(Phase::Superseded);
        heir.process.pass().await;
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
async fn next_stop(signals: &mut Signals, operations: &Operations) -> Ending {
    loop {
        tokio::select! {
            signal = signals.next_stop() => {
                return if signal == Received::Interrupt { Ending::AtOnce } else { Ending::Drained };
            }
            (command, reply) = operations.next_request() => {
                if command == ProcessCommand::Stop {
                    answer(Some(reply), Ok("draining".to_owned()));
                    return Ending::Drained;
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
        Ok(Self { process: process.with_context(|| format!("cannot start {program:?}"))?, link })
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
        match self.process.fail().await {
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
