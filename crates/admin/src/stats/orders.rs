//! What the socket and the page can do to a server.

use std::net::SocketAddr;

use stillwell_config::Config;
use stillwell_config::balance::ServerState;
use stillwell_runtime::operations::{Command, Operations, Refusal};

use super::survey::Server;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    State(ServerState),
    Weight(u32),
    Move(SocketAddr),
    EndSessions,
}

impl Order {
    /// By HAProxy's words.
    pub(super) fn of_state(word: &str) -> Option<Self> {
        Some(Self::State(match word {
            "ready" => ServerState::Ready,
            "drain" => ServerState::Drain,
            "maint" => ServerState::Maintenance,
            _ => return None,
        }))
    }

    pub(super) async fn give(
        self,
        server: &Server<'_>,
        config: &Config,
        operations: &Operations,
        by: &str,
    ) -> Result<(), Refusal> {
        for target in server.targets(config) {
            let command = match self {
                Self::State(ServerState::Ready) => Command::Enable { target },
                Self::State(ServerState::Drain) => Command::Drain { target, wait: None },
                Self::State(ServerState::Maintenance) => Command::Disable { target },
                Self::Weight(weight) => Command::Weight { target, weight },
                Self::EndSessions => Command::KillAll { target },
                Self::Move(address) => {
                    operations.move_server(&target, address, by).await?;
                    continue;
                }
            };
            operations.run(command, by).await?;
        }
        Ok(())
    }
}
