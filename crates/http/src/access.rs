//! What logs and statistics say of the way to a server, for HTTP and TCP alike.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stillwell_runtime::Figure;
use stillwell_runtime::balanced::{Journey, LocalMember, LocalRoster, Roster};
use stillwell_runtime::log::Line;

/// It reads the clock, so it exists only where there is a log, or statistics are kept.
pub(crate) struct Trail {
    is_counted: bool,
    pub(crate) started: Instant,
    pub(crate) backend: Option<Rc<LocalRoster>>,
    /// Of the last attempt that had a connection, and whether that had been used before.
    server: Option<(Rc<LocalMember>, bool)>,
    /// Of the last attempt, if that got no connection.
    unreachable: Option<Rc<LocalMember>>,
    pub(crate) retries: u32,
    pub(crate) is_redispatched: bool,
    pub(crate) has_met_silence: bool,
    /// Those who were waiting when it came. Only for a traffic log, since asking takes a lock.
    pub(crate) queue: usize,
    /// When it first asked for a server, was given one, had a connection and had a response.
    pub(crate) asked: Option<Instant>,
    pub(crate) seated: Option<Instant>,
    pub(crate) connected: Option<Instant>,
    pub(crate) answered: Option<Instant>,
    /// Each over all attempts.
    waiting: Stopwatch,
    service: Stopwatch,
}

impl Trail {
    pub(crate) fn new(is_counted: bool) -> Self {
        Self { is_counted, ..Self::ended(Instant::now()) }
    }

    /// It holds on to nothing.
    pub(crate) fn ended(started: Instant) -> Self {
        Self {
            is_counted: false,
            started,
            backend: None,
            server: None,
            unreachable: None,
            retries: 0,
            is_redispatched: false,
            has_met_silence: false,
            queue: 0,
            asked: None,
            seated: None,
            connected: None,
            answered: None,
            waiting: Stopwatch::default(),
            service: Stopwatch::default(),
        }
    }

    /// It is `backend`'s from now on, whose rules may yet answer it.
    pub(crate) fn choose(&mut self, backend: &Arc<Roster>) {
        if self.backend.is_none() {
            if self.is_counted {
                backend.figures().note(Figure::Begun, 1);
            }
            self.backend = Some(backend.local());
        }
    }

    /// It asks `backend` for a connection.
    pub(crate) fn ask(&mut self, backend: &Arc<Roster>) {
        let now = Instant::now();
        self.choose(backend);
        self.stop(now);
        self.asked.get_or_insert(now);
        (self.waiting.running_since, self.connected) = (Some(now), None);
    }

    /// The asking has ended, with a connection to the member in `slot` or with none.
    pub(crate) fn note_journey(&mut self, journey: &Journey, slot: Option<usize>) {
        let (tried, last) = (journey.tried(), journey.tried().last().map(|&it| it as usize));
        (self.retries, self.has_met_silence) = (journey.repeats(), journey.has_met_silence());
        self.is_redispatched = tried.iter().any(|&it| Some(it as usize) != slot.or(last));
        self.seated = journey.seated().or(self.asked.filter(|_| slot.or(last).is_some()));
        let failed = last.filter(|_| slot.is_none());
        self.unreachable = self.backend.as_ref().zip(failed).map(|(it, slot)| it.member(slot));
    }

    /// It has a connection to the member in `slot` of the backend that it has asked.
    pub(crate) fn hold(&mut self, slot: usize, is_reused: bool, since: Instant) {
        let Some(backend) = &self.backend else { return };
        let server = backend.member(slot);
        if self.is_counted {
            let way = if is_reused { Figure::Reuses } else { Figure::Connects };
            server.figures().note(Figure::Begun, 1);
            server.figures().note(way, 1);
            backend.figures().note(way, 1);
        }
        (self.server, self.connected) = (Some((server, is_reused)), Some(since));
        self.waiting.stop(since);
        self.service.running_since = Some(since);
    }

    pub(crate) fn is_counted(&self) -> bool {
        self.is_counted
    }

    /// The last that was tried.
    pub(crate) fn member(&self) -> Option<&LocalMember> {
        self.unreachable.as_deref().or(self.server.as_ref().map(|(member, _)| &**member))
    }

    /// It neither has a connection nor waits for one.
    pub(crate) fn let_go(&mut self) {
        if self.waiting.running_since.or(self.service.running_since).is_some() {
            self.stop(Instant::now());
        }
    }

    fn stop(&mut self, now: Instant) {
        self.waiting.stop(now);
        self.service.stop(now);
    }

    pub(crate) fn is_reused(&self) -> Option<bool> {
        self.server.as_ref().map(|(_, is_reused)| *is_reused)
    }

    pub(crate) fn write(&mut self, line: &mut Line) {
        self.let_go();
        if let Some(backend) = self.backend.as_ref().filter(|_| self.asked.is_some()) {
            line.text("backend", backend.name());
            if let Some((member, _)) = &self.server {
                line.display("server", member.address());
            }
            line.number("retries", self.retries.into());
            line.seconds("wait_time", self.waiting.total);
            line.seconds("service_time", self.service.total);
        }
        line.seconds("total_time", self.started.elapsed());
    }
}

#[derive(Default)]
struct Stopwatch {
    total: Duration,
    running_since: Option<Instant>,
}

impl Stopwatch {
    fn stop(&mut self, now: Instant) {
        self.total += self.running_since.take().map_or(Duration::ZERO, |since| now - since);
    }
}
