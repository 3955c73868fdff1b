//! The thread that empties a spool.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use tracing::warn;

use super::{BATCH, Spool};
use crate::log::device::{Device, Place};
use crate::log::events::LOST;
use crate::runtime::lock;

/// How long a line of an access log waits for others to be written with.
const GATHERING: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// How long a destination that no log has any more may take nothing, before it is given up.
const LAST_CHANCE: Duration = Duration::from_secs(5);

/// Tells `report` whether the destination can be opened, and goes on until the spool is closed.
pub(super) fn run(spool: &Spool, report: &SyncSender<io::Result<()>>) {
    let (device, outcome) = match spool.place.open() {
        Ok(device) => (Some(device), Ok(())),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => (None, Ok(())),
        Err(_) if matches!(spool.place, Place::Collector { .. }) => (None, Ok(())),
        Err(error) => (None, Err(error)),
    };
    let _ = report.send(outcome);
    let mut scribe = Scribe { spool, device, has_complained: false };
    while scribe.take_turn() {}
    spool.note_flushed(u64::MAX);
}

struct Scribe<'a> {
    spool: &'a Spool,
    device: Option<Device>,
    /// Once for each spell of failures, since the complaint may itself be bound for this spool.
    has_complained: bool,
}

impl Scribe<'_> {
    /// Tells whether there is to be another.
    fn take_turn(&mut self) -> bool {
        let spool = self.spool;
        thread::park();
        let until = Instant::now() + GATHERING;
        while !spool.is_urgent.swap(false, SeqCst)
            && let Some(left) = until.checked_duration_since(Instant::now())
        {
            thread::park_timeout(left);
        }
        let (is_last, ticket) = (spool.is_closed.load(SeqCst), spool.flushes_asked.load(SeqCst));
        self.reopen_if_told();
        for lane in &spool.lanes {
            // The next batch is likely to be as large, and a lane that falls quiet keeps no memory.
            let size = lock(lane).len();
            let empty = Vec::with_capacity(size.min(2 * BATCH));
            let lines = mem::replace(&mut *lock(lane), empty);
            if let Err(unwritten) = self.write(&lines) {
                let waiting = spool.lanes.iter().map(|lane| count_lines(&lock(lane)));
                let (log, lines) = (&spool.place, count_lines(unwritten) + waiting.sum::<usize>());
                warn!(%log, lines, "giving up the last lines of a log that is no longer in use");
                return false;
            }
        }
        spool.note_flushed(ticket);
        !is_last
    }

    /// Tries for as long as the destination is in use, so lines are lost only where they are counted.
    fn write<'l>(&mut self, mut lines: &'l [u8]) -> Result<(), &'l [u8]> {
        let (mut stalled_since, mut has_reopened) = (None, false);
        while !lines.is_empty() {
            self.reopen_if_told();
            let had_device = self.device.is_some();
            let count = match self.try_write(lines) {
                Ok(count) => count,
                Err(error) if matches!(self.spool.place, Place::Collector { .. }) => {
                    self.note_failure(&error);
                    if had_device && !mem::replace(&mut has_reopened, true) {
                        continue;
                    }
                    LOST.fetch_add(count_lines(lines) as u64, SeqCst);
                    return Ok(());
                }
                Err(error) => {
                    self.note_failure(&error);
                    thread::sleep(RETRY_AFTER);
                    0
                }
            };
            lines = &lines[count..];
            if count > 0 {
                (stalled_since, self.has_complained) = (None, false);
            } else if self.spool.is_closed.load(SeqCst)
                && stalled_since.get_or_insert_with(Instant::now).elapsed() > LAST_CHANCE
            {
                return Err(lines);
            }
        }
        Ok(())
    }

    fn try_write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let device = self.device.take().map_or_else(|| self.spool.place.open(), Ok)?;
        self.device.insert(device).write(lines, &self.spool.place)
    }

    fn note_failure(&mut self, error: &io::Error) {
        // A daemon that has been restarted has another socket.
        if let Place::Syslog(_) | Place::Collector { .. } = self.spool.place {
            self.device = None;
        }
        if !mem::replace(&mut self.has_complained, true) {
            warn!(log = %self.spool.place, %error, "cannot write a log");
        }
    }

    fn reopen_if_told(&mut self) {
        let Spool { place, must_reopen, .. } = self.spool;
        if !must_reopen.swap(false, SeqCst)
            || self.device.as_ref().is_none_or(|device| place.is_still(device))
        {
            return;
        }
        match place.open() {
            Ok(device) => self.device = Some(device),
            Err(error) => warn!(log = %place, %error, "cannot reopen a log, so the old one stays"),
        }
    }
}

fn count_lines(lines: &[u8]) -> usize {
    lines.iter().filter(|&&byte| byte == b'\n').count()
}
