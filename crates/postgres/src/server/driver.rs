//! Opening, watching and closing server connections, as the runtime needs to know it.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use stillwell_config::cluster::Target;
use stillwell_config::postgres as config;
use stillwell_runtime::net::Stream;
use stillwell_runtime::pool::{CloseReason, Fault};
use stillwell_runtime::{Driver as _, Greeted, PoolName};

use super::identity::Identity;
use super::{BySlot, prelude};
use crate::cluster::{Cluster, Tether};
use crate::failure::{Failure, Reason};
use crate::lock;
use crate::login::{Dialer, Welcome};
use crate::session::Connection;
use crate::tls::Transport;
use crate::wire::tag::server;
use crate::wire::{Header, to_server};

pub(crate) struct Driver {
    pub(crate) dialer: Dialer,
    target: Mutex<Target>,
    cluster: Arc<Cluster>,
    /// Whether each server said that it was a standby at the last login, if it said.
    reported: BySlot<Mutex<Option<bool>>>,
}

/// A login whose server has been found to be of the right kind.
pub(crate) struct Admitted {
    pub(crate) welcome: Welcome,
    /// Where a monitor watches the server.
    pub(crate) tether: Option<Arc<Tether>>,
}

impl Driver {
    pub(super) fn new(
        transport: Transport,
        config: &config::Backend,
        cluster: Arc<Cluster>,
    ) -> Self {
        let (dialer, target) = (Dialer::new(transport, config), Mutex::new(config.target()));
        Self { dialer, target, cluster, reported: BySlot::default() }
    }

    pub(super) fn reconfigure(&self, transport: Transport, config: &config::Backend) {
        self.dialer.reconfigure(transport, config);
        *lock(&self.target) = config.target();
    }

    /// Whether the connections that `server` has from the time of the `old` target may not do now.
    /// Those to a standby that stood in for the primary don't say what it is.
    pub(super) fn was_admitted_otherwise(&self, server: usize, old: Target) -> bool {
        let target = self.target();
        match *lock(self.reported.get(server)) {
            Some(true) => target == Target::Primary || old == Target::Primary,
            Some(false) | None => target == Target::Standby,
        }
    }

    fn target(&self) -> Target {
        *lock(&self.target)
    }

    /// Runs `log_in`, and refuses a server that is not of the kind for which it was dialled.
    /// `log_in` is told whether the server only stands in for the primary, so that what it says of
    /// a role may be out of date.
    pub(crate) async fn admit(
        &self,
        server: usize,
        stream: &mut Stream,
        is_replication: bool,
        log_in: impl AsyncFnOnce(&mut Stream, bool) -> Result<Welcome, Failure>,
    ) -> Result<Admitted, Failure> {
        if self.cluster.view().is_dormant {
            let welcome = log_in(stream, false).await?;
            *lock(self.reported.get(server)) = welcome.is_standby();
            let verdict = self.vet(&welcome).map(|()| Admitted { welcome, tether: None });
            return leave_if_refused(stream, verdict).await;
        }
        let expectation = self.cluster.expect(server)?;
        let stands_in = self.stands_in(Some(&expectation.tether));
        let attempt = async {
            let mut welcome = log_in(stream, stands_in).await?;
            *lock(self.reported.get(server)) = Some(expectation.tether.is_standby);
            let verdict = expectation.confirm(stream, &mut welcome, is_replication).await;
            leave_if_refused(stream, verdict).await?;
            // Clients are not to notice which server has run a read.
            if stands_in && welcome.is_standby().is_some() {
                welcome.reports.hear(b"in_hot_standby\0off\0")?;
            }
            Ok(welcome)
        };
        let welcome = Box::pin(expectation.within_term(attempt)).await?;
        Ok(Admitted { welcome, tether: Some(expectation.tether) })
    }

    /// Whether a connection is to a standby, in a backend whose clients are there for the primary.
    pub(crate) fn stands_in(&self, tether: Option<&Tether>) -> bool {
        self.target() == Target::Primary && tether.is_some_and(|tether| tether.is_standby)
    }

    /// Without a monitor, the server's report is all there is to go by.
    fn vet(&self, welcome: &Welcome) -> Result<(), Failure> {
        match (self.target(), welcome.is_standby()) {
            (Target::Primary, Some(true)) => Err(Failure::unavailable("the server is a standby")),
            (Target::Standby, Some(false) | None) => {
                Err(Failure::unavailable("the server does not say that it is a standby"))
            }
            _ => Ok(()),
        }
    }

    /// A standby that stands in may not have replayed the role yet, and may have rules of its own,
    /// so its refusal is not held against the account.
    async fn log_in(
        &self,
        server: usize,
        identity: &Identity,
        stream: &mut Stream,
        stands_in: bool,
    ) -> Result<Welcome, Failure> {
        let (started, account) = (Instant::now(), &identity.account);
        let fixed: Vec<_> = identity.fixed.iter().collect();
        let answer = self.dialer.log_in_as(server, stream, account, &fixed).await;
        match answer.as_ref().map_err(|failure| (Self::fault(failure), failure)) {
            _ if stands_in => {}
            Ok(_) => account.note_admission(started),
            // It may be only a fixed setting that was refused.
            Err((Fault::Rejected, _)) if !identity.fixed.is_empty() => {}
            Err((Fault::Rejected, _)) => account.note_refusal(),
            Err((Fault::Busy, failure)) => drop(account.busy.send_replace(Some(failure.clone()))),
            Err((Fault::Unreachable | Fault::Exhausted | Fault::NoPort, _)) => {}
        }
        answer
    }
}

async fn leave_if_refused<T>(
    stream: &mut Stream,
    verdict: Result<T, Failure>,
) -> Result<T, Failure> {
    if verdict.is_err() {
        let _ = stream.write_all(to_server::TERMINATE).await;
    }
    verdict
}

impl stillwell_runtime::Driver for Driver {
    type Identity = Arc<Identity>;
    type Link = Stream;
    type State = Connection;
    type Refusal = Failure;

    async fn greet(
        &self,
        server: usize,
        identity: &Arc<Identity>,
        mut stream: Stream,
    ) -> Result<Greeted<Self>, Failure> {
        let (started, account) = (Instant::now(), &identity.account);
        let log_in = async |stream: &mut Stream, stands_in| {
            self.log_in(server, identity, stream, stands_in).await
        };
        let Admitted { welcome, tether } = self.admit(server, &mut stream, false, log_in).await?;
        lock(identity.reached.get(server)).extend(welcome.cancel_key.issuer.as_deref());
        account.learn_defaults_from(self.stands_in(tether.as_deref()), &welcome.reports, started);
        let mut connection = Connection::new(welcome.cancel_key, welcome.reports);
        connection.tether = tether;
        if let Some(query) = &identity.terms.connect_query {
            let presets =
                Box::pin(prelude::run(&mut stream, query, &mut connection.reports)).await?;
            connection.note_presets(&presets);
            *lock(&identity.presets) = presets;
        }
        identity.is_accepted.store(true, Ordering::Relaxed);
        Ok(Greeted::Exclusive(stream, connection))
    }

    fn fault(refusal: &Failure) -> Fault {
        match refusal.reason() {
            Reason::ServerBusy => Fault::Busy,
            Reason::ServerUnavailable | Reason::ServerProtocol => Fault::Unreachable,
            _ => Fault::Rejected,
        }
    }

    fn name(identity: &Arc<Identity>) -> PoolName {
        identity.name()
    }

    fn note_reconnect(identity: &Arc<Identity>) {
        *lock(&identity.reconnected) = Some(Instant::now());
    }

    fn process(connection: &Connection) -> Option<u32> {
        Some(connection.cancel_key.process)
    }

    /// Whole notices and parameter reports are harmless. A notification shows a LISTEN that was
    /// missed, and an error that the server is closing.
    fn tolerates(&self, connection: &mut Connection, mut bytes: &[u8]) -> bool {
        while let Ok(Some(header)) = Header::parse(bytes) {
            let Some((body, rest)) = bytes[Header::SIZE..].split_at_checked(header.length) else {
                break;
            };
            match header.tag {
                server::NOTICE => {}
                server::PARAMETER_STATUS if connection.reports.hear(body).is_ok() => {}
                _ => break,
            }
            bytes = rest;
        }
        bytes.is_empty()
    }

    fn farewell(&self, connection: &Connection, reason: CloseReason) -> Option<&'static [u8]> {
        match reason {
            _ if connection.tether.as_ref().is_some_and(|tether| tether.is_cut()) => None,
            // Terminate could land inside half a message. The end of input says the same.
            CloseReason::Abandoned => Some(b""),
            CloseReason::Shed
            | CloseReason::ClosedWhileIdle
            | CloseReason::ServerLost
            | CloseReason::ProtocolError => None,
            _ => Some(to_server::TERMINATE),
        }
    }
}
