//! The admin consoles: PgBouncer's database, and pgpool-II's `SHOW` commands.

use std::sync::Arc;

use stillwell_config::postgres::Section;
use stillwell_runtime::Runtime;

/// There is one, which all listeners share and which lasts through reloads.
pub(crate) struct Console {}

impl Console {
    pub(crate) fn start(_runtime: &Runtime) -> Arc<Self> {
        Arc::new(Self {})
    }

    pub(crate) fn configure(&self, _section: &Section) {}
}
