//! `max_clients`: who is let in, who waits and who is refused.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, Guard};
use stillwell_config::{Listening, WhenFull};
use stillwell_net::{Deadline, Stream, recycled};
use stillwell_pool::Overload;
use strum::{IntoStaticStr, VariantArray};

use super::accept::Pause;
use super::client::Presence;
use super::proxied::Reception;
use super::seats::Seats;
use super::throttle::Throttle;
use super::{Activity, Card, HalfClose, Host, Service};
use crate::Runtime;
use crate::log::AccessLog;
use crate::metrics::{Counter, Counters, Figures, Labels, Metric, Metrics};
use crate::operations::{ListenerReport, ListenerRow};
use crate::runtime::Shared;

const ACCEPTS: Metric =
    Metric::new("stillwell_listener_accepts_total", "Client connections accepted");
const PAUSES: Metric = Metric::new(
    "stillwell_listener_accept_pauses_total",
    "Times that a waiting client could not be accepted",
);
const ADMISSIONS: Metric =
    Metric::new("stillwell_listener_admissions_total", "Clients by how max_clients treated them");
const OVERLOAD: Metric = Metric::new(
    "stillwell_listener_overload_total",
    "Seats wasted on clients that gave up, and what the queue did about it",
);
const CLIENTS: Metric =
    Metric::new("stillwell_listener_clients", "Clients within max_clients, and waiting to be");
const SHED: Metric = Metric::new(
    "stillwell_listener_shed_clients_total",
    "Idle clients closed for their descriptors",
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotAdmitted {
    #[error("max_clients is reached")]
    Refused,
    #[error("max_clients is reached, and no client left within admission_timeout")]
    TimedOut,
    #[error("the client left while it waited")]
    Gone,
}

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    Immediate,
    AfterWait,
    Refused,
    TimedOut,
    Gone,
}

/// What the addresses and clients of one listener share, for as long as one has its name.
pub(crate) struct Door {
    pub(super) shared: Arc<Shared>,
    terms: ArcSwap<Terms>,
    pub(super) seats: Seats,
    pub(super) waiting: AtomicU64,
    is_closed: AtomicBool,
    admissions: Counters<Outcome>,
    pub(super) overload: Counters<Overload>,
    pub(super) accepts: Counter,
    pub(super) pauses: Counters<Pause>,
    pub(super) shed: Counter,
    pub(super) figures: Figures,
    pub(super) protocol: &'static str,
    pub(super) name: String,
    /// See [`Service::HOLDS_A_SERVER`].
    pub(super) clients_hold_servers: bool,
    /// See [`Service::KILL_GRACE`].
    pub(super) kill_grace: Duration,
    pub(super) failures_logged: Throttle,
}

/// What a reload replaces.
pub(super) struct Terms {
    pub(super) host: Arc<dyn Host>,
    pub(super) reception: Option<Reception>,
    pub(super) access_log: Option<AccessLog>,
    when_full: WhenFull,
    pub(super) timeout: Duration,
}

impl Terms {
    fn new(
        metrics: &Metrics,
        (protocol, name): (&str, &str),
        config: &Listening,
        host: Arc<dyn Host>,
    ) -> Arc<Self> {
        Arc::new(Self {
            host,
            reception: Reception::new(metrics, &config.proxies, &labels(protocol, name)),
            access_log: AccessLog::new(metrics, protocol, name, config),
            when_full: config.when_full,
            timeout: config.admission_timeout,
        })
    }
}

impl Door {
    pub(super) fn new<S: Service>(
        runtime: &Runtime,
        protocol: &'static str,
        name: &str,
        config: &Listening,
        service: Arc<S>,
    ) -> Arc<Self> {
        let (metrics, labels) = (runtime.metrics(), &labels(protocol, name));
        let door = Arc::new(Self {
            shared: Arc::clone(&runtime.shared),
            terms: Terms::new(metrics, (protocol, name), config, service).into(),
            seats: Seats::new(config.max_clients),
            waiting: AtomicU64::new(0),
            is_closed: AtomicBool::new(false),
            admissions: metrics.counters(ADMISSIONS, labels, "outcome"),
            overload: metrics.counters(OVERLOAD, labels, "reason"),
            accepts: metrics.counter(ACCEPTS, labels),
            pauses: metrics.counters(PAUSES, labels, "reason"),
            figures: Figures::new(runtime.workers()),
            shed: metrics.counter(SHED, labels),
            protocol,
            name: name.to_owned(),
            clients_hold_servers: S::HOLDS_A_SERVER,
            kill_grace: S::KILL_GRACE,
            failures_logged: Throttle::new(Instant::now()),
        });
        metrics.observe(&door, |door, snapshot| {
            let ListenerRow { admitted, waiting, .. } = door.row();
            for (state, count) in [("admitted", admitted), ("waiting", waiting)] {
                let mut labels = self::labels(door.protocol, &door.name);
                labels.push(("state", state.to_owned()));
                snapshot.gauge(CLIENTS, labels, count);
            }
        });
        door
    }

    /// Tells whether `host` is another than it had.
    pub(super) fn renew(&self, metrics: &Metrics, config: &Listening, host: Arc<dyn Host>) -> bool {
        let is_another = !Arc::ptr_eq(&host, &self.terms.load().host);
        self.terms.store(Terms::new(metrics, (self.protocol, &self.name), config, host));
        self.seats.resize(config.max_clients);
        is_another
    }

    pub(super) fn terms(&self) -> Guard<Arc<Terms>> {
        self.terms.load()
    }

    pub(super) fn host(&self) -> Arc<dyn Host> {
        Arc::clone(&self.terms().host)
    }

    /// Clients that come from now on have [`Order::Leave`](super::Order::Leave) from the start.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    /// The clients that have been told to leave still do, and count until then.
    pub(super) fn reopen(&self) {
        self.is_closed.store(false, Ordering::Relaxed);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Without its sockets.
    pub(super) fn row(&self) -> ListenerRow {
        ListenerRow {
            protocol: self.protocol,
            listener: self.name.clone(),
            sockets: Vec::new(),
            max_clients: self.seats.count(),
            admitted: self.seats.taken(),
            waiting: self.waiting.load(Ordering::Relaxed),
        }
    }

    pub(super) fn clients(&self) -> u64 {
        self.seats.taken()
    }

    pub(super) fn report(&self) -> ListenerReport {
        let (accepted, totals) = (self.accepts.get(), self.figures.totals());
        ListenerReport { row: self.row(), accepted, totals }
    }

    /// Takes the client's seats, which its presence gives back.
    pub(super) async fn admit(
        &self,
        card: &Card,
        stream: &mut Stream,
        deadline: &mut Deadline,
        half_close: HalfClose,
    ) -> Result<(), NotAdmitted> {
        let Presence { is_seated, has_common_seat, .. } = &card.presence;
        is_seated.set(self.seats.try_take());
        let common =
            self.shared.seats.in_force().filter(|_| matches!(self.protocol, "http" | "tcp"));
        has_common_seat.set(is_seated.get() && common.is_some_and(Seats::try_take));
        if is_seated.get() && has_common_seat.get() == common.is_some() {
            self.admissions.count(Outcome::Immediate);
            return Ok(());
        }
        let when_full = self.terms().when_full;
        card.begin(Activity::WaitingForSeat, Instant::now());
        let result = match when_full {
            WhenFull::Refuse => Err(NotAdmitted::Refused),
            WhenFull::Wait => {
                recycled(self.wait(&card.presence, common, stream, deadline, half_close)).await
            }
        };
        if result.is_err() && is_seated.replace(false) {
            self.vacate();
        }
        card.begin(Activity::Opening, Instant::now());
        self.admissions.count(match result {
            Ok(()) => Outcome::AfterWait,
            Err(NotAdmitted::Refused) => Outcome::Refused,
            Err(NotAdmitted::TimedOut) => Outcome::TimedOut,
            Err(NotAdmitted::Gone) => Outcome::Gone,
        });
        result
    }

    pub(super) fn vacate(&self) {
        self.seats.give_back();
    }
}

pub(super) fn labels(protocol: &str, listener: &str) -> Labels {
    vec![("protocol", protocol.to_owned()), ("listener", listener.to_owned())]
}
