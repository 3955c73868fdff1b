//! The `[tcp]` section.

use std::time::Duration;

use crate::balance::Balancing;
use crate::health::Health;
use crate::policy::TcpPolicy;
use crate::stats::Reporting;
use crate::transport::{Approach, Entrance};
use crate::{Address, KeyPath, Listening, Pooling, Server, Violation, http};

#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub listening: Listening,
    /// How long a connection may carry nothing.
    pub idle_timeout: Option<Duration>,
    /// Stands in for it once one direction has ended.
    pub half_closed_timeout: Option<Duration>,
    /// How long rules wait for a ClientHello, or for other first bytes.
    pub hello_timeout: Duration,
    pub reporting: Reporting,
    pub entrance: Entrance,
    pub policy: TcpPolicy,
}

impl Listener {
    pub(crate) const HELLO_TIMEOUT: Duration = Duration::from_secs(5);

    pub fn new(addresses: Vec<Address>, backend: impl Into<String>) -> Self {
        Self {
            listening: Listening::new(addresses, backend),
            idle_timeout: Some(Duration::from_hours(1)),
            half_closed_timeout: None,
            hello_timeout: Self::HELLO_TIMEOUT,
            reporting: Reporting::default(),
            entrance: Entrance::default(),
            policy: TcpPolicy::default(),
        }
    }

    /// Whether a ClientHello is read, and passed on, before a server is chosen.
    pub fn reads_hello(&self) -> bool {
        self.policy.looks_at_tls() && self.entrance.tls.is_none()
    }

    pub(crate) fn violations(&self, table: &KeyPath) -> Option<Violation> {
        (self.half_closed_timeout? > self.idle_timeout?).then(|| {
            let message = "`half_closed_timeout` cannot be longer than `idle_timeout`";
            Violation::new(table.join("half_closed_timeout"), message)
                .related(table.join("idle_timeout"))
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub pooling: Pooling,
    pub balancing: Balancing,
    pub health: Health,
    pub approach: Approach,
}

impl Backend {
    /// Takes [`Server`]s, or just their [`Address`]es.
    pub fn new(servers: impl IntoIterator<Item: Into<Server>>) -> Self {
        // Nothing is reused. A connection is idle only if its client left while it was dialled.
        let (idle_timeout, max_lifetime) = (Some(Duration::from_secs(1)), None);
        Self {
            pooling: Pooling { idle_timeout, max_lifetime, ..http::Backend::new(servers).pooling },
            balancing: Balancing::default(),
            health: Health::default(),
            approach: Approach::default(),
        }
    }
}
