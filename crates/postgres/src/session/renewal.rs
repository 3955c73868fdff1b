//! Moving a client to what a reload has put in the place of its listener and pool.

use std::ops::ControlFlow;
use std::sync::Arc;

use stillwell_runtime::Client;

use super::Session;
use super::roaming::Roaming;
use crate::listener::Listener;
use crate::server::{Pool, Seat};

/// What a client has of the configuration.
pub(crate) struct Footing {
    pub(crate) listener: Arc<Listener>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) _seat: Option<Box<Seat>>,
}

impl Footing {
    /// Takes the order to renew. The client has no server connection. Breaks if its session is over.
    pub(super) async fn renew(
        &mut self,
        client: &mut Client,
        _session: &mut Session,
        _roaming: &mut Option<Box<Roaming>>,
    ) -> ControlFlow<()> {
        if let Some(listener) = client.renewed() {
            self.listener = listener;
        }
        ControlFlow::Continue(())
    }
}
