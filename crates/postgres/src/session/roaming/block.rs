//! A transaction block that the client is in, although no server is.

use stillwell_runtime::net::Buffer;

use crate::failure::{Failure, Reason};
use crate::server::{Lease, Servers};
use crate::session::errands;
use crate::wire::tag::FAILED;
use crate::wire::to_server;

/// The name shows in the server's log.
const FAIL: &str = r#"BEGIN; ROLLBACK TO "a transaction that failed on another connection""#;

pub(super) enum Block {
    /// By this read-only BEGIN, which waits for the statement that decides on the server.
    Begun(Vec<u8>),
    /// Its connection was lost, or none came in time.
    Failed {
        /// What the client is told at its next request, if it was waiting for nothing just then.
        untold: Option<Failure>,
        is_read_only: bool,
    },
}

impl Block {
    pub(super) fn is_read_only(&self) -> bool {
        matches!(self, Self::Begun(_) | Self::Failed { is_read_only: true, .. })
    }

    /// Puts an idle connection in the same block, so that the server itself answers what follows.
    pub(super) async fn enter(
        &self,
        servers: &Servers,
        lease: &mut Lease<'_>,
    ) -> Result<(), Failure> {
        let mut request = Buffer::new();
        match self {
            Self::Begun(text) => to_server::query(&mut request, text),
            Self::Failed { .. } => to_server::query(&mut request, FAIL),
        }
        match errands::run(servers, lease, request, |_, _| ()).await {
            Err(_) if matches!(self, Self::Failed { .. }) && lease.state.status == FAILED => Ok(()),
            entered => entered.map_err(|failure| failure.with_reason(Reason::ServerLost)),
        }
    }
}
