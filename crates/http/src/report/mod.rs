//! Traffic logs and statistics, for HTTP and TCP alike.
//!
//! When a request or a connection ends, its owner gives an [`Account`] of it. That is added to the
//! [`figures`], and becomes a [`line`] with a [`termination`] state.

mod account;
mod figures;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod line;
mod notes;
mod termination;
mod values;

use std::cell::Cell;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use stillwell_config::log::{Layout, Severity, TrafficLog, Variable};
use stillwell_config::stats::Reporting;
use stillwell_runtime::log::Sinks;
use stillwell_runtime::operations::Pages;
use stillwell_runtime::{Card, Client, Figure};

pub(crate) use self::account::Account;
pub(crate) use self::notes::{Asked, Notes, Service};
pub(crate) use self::termination::Termination;
use crate::access::Trail;
use crate::tcp::Ending;

/// There is one exactly while statistics are kept.
pub(crate) type Statistics<'a> = Option<&'a Arc<dyn Pages>>;

/// One listener's.
pub(crate) struct Reporter {
    name: String,
    is_http: bool,
    pub(crate) log: Option<Log>,
    pub(crate) pages: Option<Arc<dyn Pages>>,
}

pub(crate) struct Log {
    config: TrafficLog,
    /// Those of the message, and then those of the structured data.
    layout: Layout,
    parts_of_message: usize,
    /// The listener's, as `%ft` has it then.
    name_with_tls: String,
    sinks: Sinks,
    lines: AtomicU64,
    /// That costs a system call.
    pub(crate) shows_own_address: bool,
}

impl Reporter {
    /// `None` if it would have nothing to do.
    pub(crate) fn new(
        name: &str,
        config: &Reporting,
        is_http: bool,
        statistics: Statistics<'_>,
    ) -> Option<Box<Self>> {
        let name = config.name.as_deref().unwrap_or(name).to_owned();
        let log = config.traffic_log.as_ref().map(|config| {
            let mut layout = config.format.clone().unwrap_or_else(|| Layout::of_protocol(is_http));
            let parts_of_message = layout.parts.len();
            layout.parts.extend(config.structured_data.iter().flat_map(|it| it.parts.clone()));
            Log {
                parts_of_message,
                name_with_tls: format!("{name}~"),
                shows_own_address: layout.shows(Variable::OwnAddress)
                    || layout.shows(Variable::OwnPort),
                sinks: Sinks::named(&config.sinks),
                config: config.clone(),
                lines: AtomicU64::new(0),
                layout,
            }
        });
        let pages = statistics.cloned();
        (log.is_some() || pages.is_some()).then(|| Box::new(Self { name, is_http, log, pages }))
    }

    pub(crate) fn fits(this: Option<&Self>, statistics: Statistics<'_>) -> bool {
        this.is_some_and(|it| it.pages.is_some()) == statistics.is_some()
    }

    /// For a request or a connection that begins now, and whose end will be [reported](Self::end).
    pub(crate) fn begin(this: Option<&Self>, card: &Card) -> Trail {
        let is_counted = this.is_some_and(|it| it.pages.is_some());
        if is_counted {
            card.figures().note(Figure::Begun, 1);
        }
        Trail::new(is_counted)
    }

    /// For a TCP connection or a tunnel.
    pub(crate) fn termination(this: Option<&Self>, ending: Ending, trail: &Trail) -> Termination {
        let blames_server =
            this.and_then(Self::log_of_ends).is_some_and(|it| it.config.blame_server);
        Termination::of_ending(ending, trail, blames_server)
    }

    /// The log that has a line for each end.
    pub(crate) fn log_of_ends(&self) -> Option<&Log> {
        self.log.as_ref().filter(|log| !log.layout.is_connect())
    }

    /// A client is past its handshake.
    #[cold]
    pub(crate) fn connected(&self, client: &Client) {
        let Some(log) = self.log.as_ref().filter(|log| log.layout.is_connect()) else { return };
        let (origin, mode) = (client.origin(), if self.is_http { "HTTP" } else { "TCP" });
        log.write(Severity::Info, |line| {
            let _ = match origin.source.zip(origin.destination) {
                Some((from, to)) => {
                    let [from, to] = [from, to].map(|it| (it.ip().to_canonical(), it.port()));
                    write!(line, "Connect from {}:{} to {}:{}", from.0, from.1, to.0, to.1)
                }
                None => write!(line, "Connect to unix:1"),
            };
            let _ = write!(line, " ({}/{mode})", self.name);
            line.len()
        });
    }

    /// Writes the line now if it is to be early, and tells whether it was.
    pub(crate) fn answered(&self, account: &Account<'_>) -> bool {
        let log = self.log_of_ends().filter(|log| log.config.early);
        log.inspect(|log| self.write(log, account, true)).is_some()
    }

    /// `this` may be another than that of the beginning, after a reload.
    pub(crate) fn end(this: Option<&Self>, account: &Account<'_>, is_logged: bool) {
        if account.trail.is_counted() {
            figures::count(account, this.is_some_and(|it| it.is_http));
        }
        if let Some((this, log)) = this.and_then(|it| Some((it, it.log_of_ends()?)))
            && !is_logged
            && !(log.config.skip_silent && account.traffic.received == 0)
        {
            this.write(log, account, false);
        }
    }

    fn write(&self, log: &Log, account: &Account<'_>, is_early: bool) {
        let is_error = account.is_error();
        if is_error || !log.config.skip_normal {
            let usual =
                if is_error && log.config.raise_errors { Severity::Err } else { Severity::Info };
            let values = values::Values { listener: &self.name, log, account, is_early };
            let (message, data) = log.layout.parts.split_at(log.parts_of_message);
            log.write(account.notes.severity.unwrap_or(usual), |line| {
                let mut place = 0;
                line::render(message, &mut place, &values, line);
                let length = line.len();
                line::render(data, &mut place, &values, line);
                length
            });
        }
    }
}

impl Log {
    /// `fill` tells where the message ends, and the structured data begins.
    fn write(&self, severity: Severity, fill: impl FnOnce(&mut Vec<u8>) -> usize) {
        thread_local!(static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
        let mut line = SPARE.try_with(Cell::take).unwrap_or_default();
        line.clear();
        let length = fill(&mut line);
        self.sinks.write_with_data(severity, &line[length..], &line[..length]);
        let _ = SPARE.try_with(|spare| spare.set(line));
    }
}
