//! From the command line to the first client.

use anyhow::{Context, Result};
use stillwell_config::Process;
use stillwell_runtime::log::Logs;
use stillwell_runtime::net::{Account, Listener};
use stillwell_runtime::succession::Predecessors;
use stillwell_runtime::{Phase, Rollout};
use tracing::{info, warn};

use super::legacy::Legacy;
use super::{Bell, Conduct, Outcomes, PidFile, Source, Supervisor, manager};
use crate::proxy::{self, Proxy};
use crate::signals::Signals;

impl<'a> Supervisor<'a> {
    /// `activated` are the service manager's sockets.
    pub(super) async fn start(
        source: Source<'a>,
        conduct: Conduct,
        activated: Vec<Listener>,
    ) -> Result<Self> {
        let routine = Signals::routine(conduct.signals)?;
        let mut legacy = Legacy::receive(&conduct.replaces).await.context("cannot take over")?;
        let started = Self::set_up(source, conduct, activated, routine, legacy.as_mut()).await;
        if let Some(legacy) = legacy {
            legacy.conclude(started.as_ref().err()).await;
        }
        let supervisor = started?;
        tokio::spawn(supervisor.predecessors.clone().attend());
        let (pid, workers) = (std::process::id(), supervisor.proxy.runtime.workers());
        info!(version = %env!("CARGO_PKG_VERSION"), workers, pid, "ready");
        manager::ready();
        Ok(supervisor)
    }

    async fn set_up(
        source: Source<'a>,
        conduct: Conduct,
        activated: Vec<Listener>,
        routine: Signals,
        mut legacy: Option<&mut Legacy>,
    ) -> Result<Self> {
        let recipe = source.read()?;
        let (config, mut watch) =
            recipe.follow(&legacy.as_ref().map_or(vec![], |it| it.purposes()));
        let config = config?;
        let account = account(&config.process)?;
        let signals = routine.with_stops()?;
        let mut proxy = Proxy::new(&config)?;
        let runtime = &proxy.runtime;
        activated.into_iter().for_each(|socket| runtime.inherit(socket, None));
        legacy.iter_mut().for_each(|legacy| legacy.bequeath_sockets(runtime));

        let mut rollout = proxy::prepare(runtime, &config, conduct.shares_addresses)?;
        let pid_file = config.process.pid_file.as_deref();
        let pid_file = pid_file.map(|path| PidFile::write(path, account.as_ref())).transpose()?;
        if let Some(account) = &account {
            assume(account, &rollout).with_context(|| {
                format!("cannot become the user {}", config.process.user.as_deref().unwrap_or(""))
            })?;
        }
        // Opened as the user who will have to open them again.
        Logs::open(&config)?.install();
        recipe.notices().iter().for_each(|notice| info!("{notice}"));
        config.cautions().iter().for_each(|caution| warn!("{caution}"));
        for file in watch.read.forget_unreadable() {
            warn!(?file, "`user` may not read this file, so reloads and upgrades will fail");
        }

        let bell = conduct.yields.then(Bell::hang).transpose().unwrap_or_else(|error| {
            warn!(%error, "no later process will be able to take over this one's sockets");
            None
        });
        let (bell, outcomes) = (bell.unwrap_or_default(), Outcomes::new(runtime.metrics()));
        let (predecessors, verdicts) = match legacy {
            Some(legacy) => {
                outcomes.note_upgrade(true);
                legacy.accept(runtime).await.context("cannot take over")?
            }
            None => (Predecessors::new(runtime, Vec::new()), Default::default()),
        };
        // Before the admin listener answers, or an upgrade would make `/readyz` flicker.
        runtime.lifecycle().enter(Phase::Serving);
        proxy.parts.apply(&mut rollout, &config)?;
        runtime.operations().publish_settings(recipe.settings());
        runtime.adopt_verdicts(&verdicts);
        rollout.finish().await;
        Ok(Self {
            source,
            recipe,
            watch,
            config,
            conduct,
            bell,
            signals,
            outcomes,
            predecessors,
            proxy,
            pid_file,
        })
    }
}

/// `None` if the process stays who it is.
fn account(process: &Process) -> Result<Option<Account>> {
    let account = process.user.as_ref().map(|user| Account::find(user, process.group.as_deref()));
    Ok(account.transpose()?.filter(|account| !account.is_current()))
}

/// The socket files that it has made go with it, since their permissions say who may connect.
fn assume(account: &Account, rollout: &Rollout<'_>) -> std::io::Result<()> {
    rollout.give_files_to(account)?;
    account.assume()
}
