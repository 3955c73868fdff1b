//! The destinations of lines that have HAProxy's forms.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::Write;
use std::process;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Instant;

use arc_swap::ArcSwapOption;
use crossbeam_utils::CachePadded;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use stillwell_config::log::{self as config, Header, Severity};

use super::device::Place;
use super::events::LOST;
use super::spool::{LANES, Lane, Outlet};
use crate::runtime::lock;
use crate::{StartError, worker};

type Slot = ArcSwapOption<Open>;

/// By name. One that a reload has removed lasts as long as the logs that have it.
static KNOWN: Mutex<BTreeMap<String, Weak<Slot>>> = Mutex::new(BTreeMap::new());

static LOCAL_ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);
pub static HOST_NAME: LazyLock<String> =
    LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());

/// The machine's, as it is at `time`. A copy of the whole zone would change a shared reference count.
pub fn local_zone(time: Timestamp) -> TimeZone {
    TimeZone::fixed(LOCAL_ZONE.to_offset(time))
}

/// The sinks of one log. They follow what a reload makes of their names.
pub struct Sinks(Vec<Arc<Slot>>);

impl Sinks {
    pub fn named(names: &[String]) -> Self {
        // It reads files, which a worker must not wait for.
        LazyLock::force(&LOCAL_ZONE);
        let mut known = lock(&KNOWN);
        known.retain(|_, slot| slot.strong_count() > 0);
        let slot = |name: &String| {
            let entry = known.entry(name.clone()).or_default();
            let slot = entry.upgrade().unwrap_or_default();
            *entry = Arc::downgrade(&slot);
            slot
        };
        Self(names.iter().map(slot).collect())
    }

    pub(super) fn install(opened: BTreeMap<String, Open>) -> Self {
        let sinks = Self::named(&opened.keys().cloned().collect::<Vec<_>>());
        for (slot, open) in sinks.0.iter().zip(opened.into_values()) {
            slot.store(Some(Arc::new(open)));
        }
        sinks
    }

    /// `message` has no line feed.
    pub fn write(&self, severity: Severity, message: &[u8]) {
        self.write_with_data(severity, b"", message);
    }

    /// `data` is the structured data of RFC 5424, for the sinks that have its header.
    pub fn write_with_data(&self, severity: Severity, data: &[u8], message: &[u8]) {
        thread_local!(static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
        let lane = if worker::row() == 0 { Lane::MAIN } else { Lane::of_this_worker() };
        let mut line = SPARE.try_with(Cell::take).unwrap_or_default();
        for slot in &self.0 {
            let open = slot.load();
            let Some(open) =
                open.as_ref().filter(|it| severity <= it.config.level && it.takes(lane))
            else {
                continue;
            };
            line.clear();
            open.write_header(severity, data, &mut line);
            line.extend_from_slice(message);
            line.truncate(open.config.max_length as usize - 1);
            line.push(b'\n');
            if !open.outlet.offer(lane, &line) {
                LOST.fetch_add(1, Ordering::Relaxed);
            }
        }
        let _ = SPARE.try_with(|spare| spare.set(line));
    }
}

pub(super) struct Open {
    config: config::Sink,
    outlet: Arc<Outlet>,
    /// What follows the time in a header of syslog's.
    sender: String,
    /// The lines that have come by each lane. Empty unless it takes a sample.
    counts: Vec<CachePadded<AtomicU64>>,
}

impl Open {
    pub(super) fn new(config: &config::Sink, until: Instant) -> Result<Self, StartError> {
        let (tag, process) = (&config.tag, process::id());
        let host = config.hostname.as_ref().unwrap_or(&HOST_NAME);
        let sender = match config.header {
            Header::Rfc5424 => format!("{host} {tag} {process} - "),
            Header::Local if config.hostname.is_none() => format!("{tag}[{process}]: "),
            _ => format!("{host} {tag}[{process}]: "),
        };
        Ok(Self {
            outlet: Outlet::to(Place::of_sink(config), until)?,
            config: config.clone(),
            sender,
            counts: config
                .sample
                .iter()
                .flat_map(|_| 0..LANES)
                .map(|_| CachePadded::default())
                .collect(),
        })
    }

    fn takes(&self, lane: Lane) -> bool {
        let count = || self.counts[lane.0].fetch_add(1, Ordering::Relaxed);
        self.config.sample.as_ref().is_none_or(|sample| sample.takes(count()))
    }

    fn write_header(&self, severity: Severity, data: &[u8], line: &mut Vec<u8>) {
        let (severity, sender) = (severity.max(self.config.ceiling) as u8, &self.sender);
        let priority = self.config.facility as u8 * 8 + severity;
        let now = Timestamp::now();
        let now = now.to_zoned_datetime(local_zone(now));
        let exact = now.strftime("%Y-%m-%dT%H:%M:%S%.6f%:z");
        // A vector takes any text.
        let _ = match self.config.header {
            Header::Local | Header::Rfc3164 => {
                write!(line, "<{priority}>{} {sender}", now.strftime("%b %e %H:%M:%S"))
            }
            Header::Rfc5424 => write!(line, "<{priority}>1 {exact} {sender}")
                .and_then(|()| line.write_all(if data.is_empty() { b"-" } else { data }))
                .and_then(|()| line.write_all(b" ")),
            Header::Priority => write!(line, "<{priority}>"),
            Header::Short => write!(line, "<{severity}>"),
            Header::Timed => write!(line, "<{severity}>{exact} "),
            Header::Iso => write!(line, "{exact} "),
            Header::Raw => Ok(()),
        };
    }
}
