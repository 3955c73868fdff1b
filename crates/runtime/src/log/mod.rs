//! The main log, which is the whole process's, and the listeners' access logs.
//!
//! Whoever logs makes a [`line`] and leaves it in the [`spool`] of its destination, whose thread
//! hands it to a [`device`]. Only that thread ever waits for a destination.

mod access;
mod device;
mod escape;
mod events;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod line;
mod sink;
mod spool;

use std::collections::BTreeMap;
use std::env;
use std::io::IsTerminal;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use stillwell_config::log::Output;
use stillwell_config::{Config, LogLevel};
use tracing::Level;

pub use self::access::AccessLog;
use self::device::Place;
pub use self::line::Line;
use self::line::Style;
pub use self::sink::{HOST_NAME, Sinks, local_zone};
use self::spool::{Lane, Outlet};
use crate::runtime::lock;
use crate::{Metric, Metrics, StartError};

const DROPPED: Metric = Metric::new(
    "stillwell_log_dropped_lines_total",
    "Lines that were dropped because their destination did not keep up",
);

/// How long opening or flushing waits for all destinations together.
const PATIENCE: Duration = Duration::from_secs(2);

/// The destinations of a configuration, opened and not yet in use.
pub struct Logs {
    level: LogLevel,
    main: Pen,
    /// Kept open until the next are installed, for listeners to find.
    all: Vec<Arc<Outlet>>,
    sinks: BTreeMap<String, sink::Open>,
}

impl Logs {
    /// A destination that is only slow to open is no error: its lines wait.
    pub fn open(config: &Config) -> Result<Self, StartError> {
        let until = Instant::now() + PATIENCE;
        config.log_outputs().for_each(|(_, output)| device::make_directory(output));
        let all = config.log_outputs().map(|(_, output)| Outlet::to(Place::of(output), until));
        let sinks = config.log.sinks.iter();
        let sinks = sinks.map(|(name, sink)| Ok((name.clone(), sink::Open::new(sink, until)?)));
        Ok(Self {
            all: all.collect::<Result<_, _>>()?,
            sinks: sinks.collect::<Result<_, StartError>>()?,
            level: config.log.level,
            main: Pen::new(&config.log.output)?,
        })
    }

    /// Takes the place of the main log that there was.
    pub fn install(self) {
        static INSTALLED: Mutex<Vec<Arc<Outlet>>> = Mutex::new(Vec::new());
        static SINKS: Mutex<Option<Sinks>> = Mutex::new(None);
        events::direct(self.level, self.main);
        *lock(&SINKS) = Some(Sinks::install(self.sinks));
        *lock(&INSTALLED) = self.all;
    }
}

/// Opens each log's file anew, by its name. What is logged from now on goes to the new file.
pub fn reopen() {
    spool::all().iter().for_each(|spool| spool.reopen());
}

/// Waits a short while for what is buffered to be written.
pub fn flush() {
    let (spools, until) = (spool::all(), Instant::now() + PATIENCE);
    let tickets: Vec<_> = spools.iter().map(|spool| spool.ask_for_flush()).collect();
    spools.iter().zip(tickets).for_each(|(spool, ticket)| spool.await_flush(ticket, until));
}

pub(crate) fn observe(metrics: &Metrics) {
    metrics.observe(&events::LOST, |lost, snapshot| {
        let count = lost.load(Ordering::Relaxed);
        snapshot.counter(DROPPED, vec![("log", "main".to_owned())], count);
    });
}

pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_none_or(|terminal| terminal != "dumb")
}

/// Writes one log's lines.
struct Pen {
    style: Style,
    outlet: Arc<Outlet>,
    copy: Option<Arc<Outlet>>,
}

impl Pen {
    /// It never waits.
    fn new(output: &Output) -> Result<Self, StartError> {
        let outlet = Outlet::to(Place::of(output), Instant::now())?;
        let copy = output.copy_to_stderr.then(|| Outlet::to(Place::Stderr, Instant::now()));
        Ok(Self { style: Style::of(output), outlet, copy: copy.transpose()? })
    }

    /// Tells whether there was room for the line.
    fn write(&self, lane: Lane, level: Level, fill: impl FnOnce(&mut Line)) -> bool {
        let mut line = Line::begin(&self.style, level);
        fill(&mut line);
        let line = line.end();
        self.copy.iter().for_each(|copy| _ = copy.offer(lane, line));
        self.outlet.offer(lane, line)
    }
}
