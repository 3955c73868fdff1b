//! The admin consoles: PgBouncer's database, and pgpool-II's `SHOW` commands.

use std::sync::Arc;

use stillwell_config::postgres::Section;
use stillwell_runtime::Runtime;
use stillwell_runtime::operations::Operations;

use crate::cancel::Forwarder;
use crate::visit::Statistics;

/// What all listeners share. There is one, which lasts through reloads.
pub(crate) struct Console {
    pub(crate) operations: Operations,
    pub(crate) statistics: Statistics,
    pub(crate) forwarder: Forwarder,
}

impl Console {
    pub(crate) fn start(runtime: &Runtime) -> Arc<Self> {
        Arc::new(Self {
            operations: runtime.operations().clone(),
            statistics: Statistics::default(),
            forwarder: Forwarder::start(runtime),
        })
    }

    pub(crate) fn configure(&self, section: &Section) {
        self.forwarder.configure(section);
    }
}
