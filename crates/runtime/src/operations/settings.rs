//! The settings of foreign files under their own names, which the model has forgotten.

use std::collections::BTreeMap;

use stillwell_config::Setting;

use super::{Operations, ProcessCommand, Refusal};
use crate::runtime::lock;

impl Operations {
    /// For the main thread, whenever it has applied a configuration. They are by listener.
    pub fn publish_settings(&self, settings: BTreeMap<String, Vec<Setting>>) {
        *lock(&self.0.settings) = settings;
    }

    /// `None` for a listener whose file has none.
    pub fn settings(&self, listener: &str) -> Option<Vec<Setting>> {
        lock(&self.0.settings).get(listener).cloned()
    }

    /// Changes one of [`Self::settings`] for the operator `by`, until the next reload.
    pub async fn set(
        &self,
        listener: &str,
        [name, value]: [&str; 2],
        by: &str,
    ) -> Result<String, Refusal> {
        let [listener, name, value] = [listener, name, value].map(str::to_owned);
        self.ask(ProcessCommand::Set { listener, name, value }, "set", by).await
    }
}
