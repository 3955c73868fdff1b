//! What has become of a backend's members over time, and the state log that tells of it.

use std::fmt::Write;
use std::time::{Duration, Instant};

use stillwell_config::health::Schedule;
use stillwell_config::log::{Severity, StateLog};

use super::book::{Book, Standing};
use super::{Member, Roster};
use crate::health::{Finding, Layer, Progress};
use crate::log::Sinks;
use crate::runtime::lock;

#[derive(Clone, Copy, Debug)]
pub struct Downtime {
    /// How often it has gone down.
    pub spells: u64,
    pub changed: Instant,
    is_down: bool,
    /// Of the spells that have ended.
    past: Duration,
}

impl Default for Downtime {
    fn default() -> Self {
        Self { spells: 0, changed: Instant::now(), is_down: false, past: Duration::ZERO }
    }
}

impl Downtime {
    pub fn total(&self) -> Duration {
        self.past + if self.is_down { self.changed.elapsed() } else { Duration::ZERO }
    }

    /// Tells whether that is news.
    fn set(&mut self, is_down: bool) -> bool {
        let is_news = self.is_down != is_down;
        if is_news {
            let (spells, past) = (self.spells + u64::from(is_down), self.total());
            *self = Self { spells, changed: Instant::now(), is_down, past };
        }
        is_news
    }
}

/// A member's last check.
#[derive(Clone, Debug)]
pub struct Checkup {
    /// In HAProxy's terms: its short name, its number and its words.
    pub result: (&'static str, u8, &'static str),
    pub has_passed: bool,
    /// Of an HTTP response.
    pub status: Option<u16>,
    pub cause: String,
    pub took: Duration,
    /// How many in a row have passed, or failed.
    pub streak: u32,
}

impl Checkup {
    fn of(finding: &Finding, progress: &Progress, took: Duration) -> Option<Self> {
        let (layer, status) = (progress.layer.get(), progress.status.get());
        let result = match (finding, layer) {
            (Finding::Inconclusive, _) => return None,
            (Finding::Pass, Layer::Connection) => ("L4OK", 6, "Layer4 check passed"),
            (Finding::TimedOut(_), Layer::Connection) => ("L4TOUT", 7, "Layer4 timeout"),
            (Finding::Fail(_), Layer::Connection) => ("L4CON", 8, "Layer4 connection problem"),
            (Finding::Pass, Layer::Tls) => ("L6OK", 9, "Layer6 check passed"),
            (Finding::TimedOut(_), Layer::Tls) => ("L6TOUT", 10, "Layer6 timeout"),
            (Finding::Fail(_), Layer::Tls) => ("L6RSP", 11, "Layer6 invalid response"),
            (Finding::TimedOut(_), _) => ("L7TOUT", 12, "Layer7 timeout"),
            (Finding::Fail(_), _) if status.is_none() => ("L7RSP", 13, "Layer7 invalid response"),
            (Finding::Pass, _) => ("L7OK", 15, "Layer7 check passed"),
            (Finding::Drain(_), _) => ("L7OKC", 16, "Layer7 check conditionally passed"),
            (Finding::Fail(_), _) => ("L7STS", 17, "Layer7 wrong status"),
        };
        let (has_passed, cause) = match finding {
            Finding::Fail(cause) | Finding::TimedOut(cause) => (false, &**cause),
            _ => (true, ""),
        };
        let cause = cause.replace(|it: char| it.is_control() || it == '"', " ");
        Some(Self { result, has_passed, status, cause, took, streak: 1 })
    }

    fn reason(&self) -> String {
        let mut text = format!(", reason: {}", self.result.2);
        self.status.inspect(|status| _ = write!(text, ", code: {status}"));
        if !self.has_passed {
            let _ = write!(text, ", info: \"{}\"", self.cause);
        }
        text + &format!(", check duration: {}ms", self.took.as_millis())
    }
}

#[derive(Default)]
pub(super) struct History {
    pub(super) downtime: Downtime,
    pub(super) failed_checks: u64,
    pub(super) checkup: Option<Checkup>,
}

pub(super) struct Chronicle {
    sinks: Sinks,
    tells_of_checks: bool,
}

impl Chronicle {
    pub(super) fn new(config: &StateLog) -> Self {
        Self { sinks: Sinks::named(&config.sinks), tells_of_checks: config.checks }
    }
}

impl Roster {
    /// Call before the member's health has heard of it.
    pub(crate) fn note_check(
        &self,
        member: &Member,
        (finding, progress): (&Finding, &Progress),
        took: Duration,
        Schedule { rise, fall, .. }: Schedule,
    ) {
        let book = &mut *lock(&self.book);
        let checkup = Checkup::of(finding, progress, took).filter(|_| !member.is_withdrawn());
        let Some(mut checkup) = checkup else { return };
        let (standing, history) =
            (book.standing(member.slot), &mut book.members[member.slot].history);
        let (last, is_up) = (history.checkup.take(), standing != Some(Standing::Down));
        let alike = last.as_ref().filter(|last| last.has_passed == checkup.has_passed);
        checkup.streak = alike.map_or(1, |last| last.streak.saturating_add(1));
        history.failed_checks += u64::from(is_up && !checkup.has_passed);
        let is_news =
            is_up != checkup.has_passed || last.is_none_or(|it| it.result != checkup.result);
        if let Some(chronicle) = book.chronicle.as_ref().filter(|it| it.tells_of_checks && is_news)
        {
            let is_settled = matches!(standing, Some(Standing::Ready | Standing::Drain));
            let health = match (checkup.has_passed, checkup.streak) {
                (true, streak) if is_up || streak >= rise => format!("{fall}/{fall} UP"),
                (true, streak) => format!("{streak}/{rise} DOWN"),
                (false, streak) if is_settled && streak < fall => {
                    format!("{}/{fall} UP", fall - streak)
                }
                (false, _) => format!("0/{rise} DOWN"),
            };
            let (server, reason) = (member.server(), checkup.reason());
            let (kind, label) =
                (if server.backup { "backup server" } else { "server" }, server.label());
            let (name, verb) =
                (self.name(), if checkup.has_passed { "succeeded" } else { "failed" });
            let line =
                format!("Health check for {kind} {name}/{label} {verb}{reason}, status: {health}.");
            chronicle.sinks.write(Severity::Notice, line.as_bytes());
        }
        history.checkup = Some(checkup);
    }

    /// `changes` are slots, each with the standing that it had before.
    pub(super) fn note_changes(&self, book: &mut Book, changes: &[(usize, Option<Standing>)]) {
        let mut left = [0; 2];
        for slot in 0..book.members.len() {
            if book.candidate(slot).is_some_and(|it| it.weight > 0) {
                left[usize::from(book.server_of(slot).is_some_and(|it| it.config.backup))] += 1;
            }
        }
        for &(slot, before) in changes {
            let Some(after) = book.standing(slot) else { continue };
            let is_down = matches!(after, Standing::Down | Standing::Maintenance);
            book.members[slot].history.downtime.set(is_down);
            if let Some((chronicle, before)) = book.chronicle.as_ref().zip(before)
                && let Some((severity, line)) = self.tell_of(book, slot, (before, after), left)
            {
                chronicle.sinks.write(severity, line.as_bytes());
            }
        }
        let is_awaited = book.servers.iter().any(|server| server.is_unresolved);
        let is_down = left == [0; 2] && !book.servers.is_empty() && !is_awaited;
        if book.downtime.set(is_down)
            && is_down
            && let Some(chronicle) = &book.chronicle
        {
            let line = format!("backend {} has no server available!", self.name());
            chronicle.sinks.write(Severity::Emerg, line.as_bytes());
        }
    }

    fn tell_of(
        &self,
        book: &Book,
        slot: usize,
        change: (Standing, Standing),
        [active, backup]: [usize; 2],
    ) -> Option<(Severity, String)> {
        let (row, waiting) = (&book.members[slot], self.waiting());
        let reason = row.history.checkup.as_ref().map(Checkup::reason).unwrap_or_default();
        let (count, load) =
            (format!("{active} active and {backup} backup servers"), self.in_flight(slot));
        let left = format!(
            "{count} left. {load} sessions active, 0 requeued, {waiting} remaining in queue."
        );
        let online = format!("{count} online. 0 sessions requeued, {waiting} total in queue.");
        let (severity, news) = match change {
            (Standing::Down, Standing::Maintenance) => {
                (Severity::Notice, "was DOWN and now enters maintenance.".to_owned())
            }
            (_, Standing::Maintenance) => {
                (Severity::Alert, format!("is going DOWN for maintenance. {left}"))
            }
            (Standing::Maintenance, _) => {
                (Severity::Notice, "is UP/READY (leaving forced maintenance).".to_owned())
            }
            (_, Standing::Down) => (Severity::Alert, format!("is DOWN{reason}. {left}")),
            (_, Standing::Drain) => (Severity::Notice, format!("enters drain state. {online}")),
            (Standing::Drain, _) => (Severity::Notice, "is UP (leaving forced drain).".to_owned()),
            (Standing::Down, _) => (Severity::Notice, format!("is UP{reason}. {online}")),
            _ => return None,
        };
        let server = row.member.server();
        let kind = if server.backup { "Backup Server" } else { "Server" };
        Some((severity, format!("{kind} {}/{} {news}", self.name(), server.label())))
    }
}
