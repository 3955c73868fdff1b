//! How a TCP client's connection ended.

use stillwell_runtime::NotAdmitted;
use stillwell_runtime::balanced::Unserved;
use strum::{IntoStaticStr, VariantArray};

use crate::tunnel;

/// The `ending` label of `stillwell_tcp_connections_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Ending {
    Closed,
    ClientReset,
    ServerReset,
    IdleTimeout,
    ServerDown,
    /// By an operator, or by the deadline of a drain.
    Killed,
    /// It was still there when the process ended.
    Shutdown,

    TooManyClients,
    TlsFailed,
    Denied,
    NoBackend,
    NoServer,
    Unreachable,
    QueueTimeout,
    /// The client left before it had a server.
    Abandoned,
}

impl From<tunnel::Ending> for Ending {
    fn from(ending: tunnel::Ending) -> Self {
        match ending {
            tunnel::Ending::Closed => Self::Closed,
            tunnel::Ending::Idle | tunnel::Ending::Stalled => Self::IdleTimeout,
            tunnel::Ending::ClientBroke => Self::ClientReset,
            tunnel::Ending::ServerBroke => Self::ServerReset,
        }
    }
}

impl From<NotAdmitted> for Ending {
    fn from(refusal: NotAdmitted) -> Self {
        match refusal {
            NotAdmitted::Refused | NotAdmitted::TimedOut => Self::TooManyClients,
            NotAdmitted::Gone => Self::Abandoned,
        }
    }
}

impl From<Unserved> for Ending {
    fn from(cause: Unserved) -> Self {
        match cause {
            Unserved::NoServer => Self::NoServer,
            Unserved::Unreachable => Self::Unreachable,
            Unserved::QueueTimeout => Self::QueueTimeout,
        }
    }
}
