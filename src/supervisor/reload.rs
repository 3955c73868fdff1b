//! Running another configuration in the same process.

use anyhow::{Result, bail};
use stillwell_config::Config;
use stillwell_runtime::Purpose;
use stillwell_runtime::log::Logs;
use tracing::{info, warn};

use super::source::Setback;
use super::{PidFile, Recipe, Supervisor, manager};
use crate::proxy;

impl<'a> Supervisor<'a> {
    pub(super) async fn reload(&mut self) -> Result<String> {
        manager::reloading();
        let outcome = self.read_and_apply().await;
        self.outcomes.note_reload(outcome.is_ok());
        self.reopen_logs();
        match &outcome {
            Ok(()) => info!("reloaded"),
            Err(error) => {
                warn!(error = ?format!("{error:#}"), "cannot reload; nothing has changed")
            }
        }
        manager::ready();
        outcome.map(|()| "reloaded".to_owned())
    }

    /// The files are not read again, so an edit to them still waits for its reload.
    pub(super) async fn set(&mut self, listener: &str, name: &str, value: &str) -> Result<String> {
        self.adopt(self.recipe.with_setting(listener, name, value)?).await?;
        info!(%listener, ?name, "changed a setting until the next reload");
        Ok("set".to_owned())
    }

    async fn read_and_apply(&mut self) -> Result<()> {
        self.adopt(self.source.read()?).await
    }

    async fn adopt(&mut self, recipe: Recipe<'a>) -> Result<()> {
        let (config, watch) = recipe.follow(&self.purposes());
        self.apply(config?).await?;
        let known: Vec<_> = self.recipe.notices().iter().map(|it| &it.message).collect();
        let new = recipe.notices().into_iter().filter(|it| !known.contains(&&it.message));
        new.for_each(|notice| info!("{notice}"));
        self.proxy.runtime.operations().publish_settings(recipe.settings());
        (self.recipe, self.watch) = (recipe, watch);
        Ok(())
    }

    /// Loads the certificates, secrets and other files that have changed, if any have.
    pub(super) async fn follow_files(&mut self) {
        let (has_changed, retry) = (self.watch.has_settled_anew(), self.watch.take_retry());
        if !has_changed && retry.is_none() {
            return;
        }
        let config;
        (config, self.watch) = self.recipe.follow(&self.purposes());
        let outcome = match config {
            Ok(config) if config == self.config => return self.outcomes.note_files_restored(),
            Ok(config) => self.apply(config).await,
            Err(error) => Err(error),
        };
        let Err(error) = outcome.map_err(|error| format!("{error:#}")) else {
            self.outcomes.note_files(true);
            return info!("loaded changed files");
        };
        if retry.as_ref().is_none_or(|earlier| earlier.error != error) {
            self.outcomes.note_files(false);
            warn!(?error, "cannot load changed files; the old stay in use");
        }
        self.watch.setback = Some(Setback::after(retry.as_ref(), error));
    }

    async fn apply(&mut self, config: Config) -> Result<()> {
        let (old, new) = (&self.config, &config);
        let fixed = [
            ("workers", old.workers != new.workers),
            ("user", old.process.user != new.process.user),
            ("group", old.process.group != new.process.group),
        ];
        if let Some((key, _)) = fixed.into_iter().find(|&(_, has_changed)| has_changed) {
            let way = if key == "workers" { "`stillwell ctl upgrade`" } else { "a restart" };
            bail!("`{key}` has changed, which takes a new process: use {way}");
        }
        let mut rollout = proxy::prepare(&self.proxy.runtime, new, self.conduct.shares_addresses)?;
        let logs = Logs::open(new)?;
        if old.process.pid_file != new.process.pid_file {
            let path = new.process.pid_file.as_deref();
            self.pid_file = path.map(|path| PidFile::write(path, None)).transpose()?;
        }
        logs.install();
        let known = old.cautions();
        new.cautions().iter().filter(|it| !known.contains(it)).for_each(|it| warn!("{it}"));
        self.proxy.parts.apply(&mut rollout, new)?;
        rollout.finish().await;
        self.config = config;
        Ok(())
    }

    fn purposes(&self) -> Vec<Purpose> {
        self.proxy.runtime.sockets().into_iter().map(|(purpose, _)| purpose).collect()
    }
}
