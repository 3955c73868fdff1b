//! What access logs say of the way to a server, for HTTP and TCP alike.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stillwell_runtime::balanced::Member;
use stillwell_runtime::log::Line;

/// It reads the clock, so it exists only where there is an access log.
pub(crate) struct Trail {
    started: Instant,
    backend: Option<String>,
    /// Of the last attempt, and whether its connection had been used before.
    server: Option<(Arc<Member>, bool)>,
    pub(crate) retries: u32,
    /// Each over all attempts.
    waiting: Stopwatch,
    service: Stopwatch,
}

impl Trail {
    pub(crate) fn new() -> Self {
        let (waiting, service) = Default::default();
        Self { started: Instant::now(), backend: None, server: None, retries: 0, waiting, service }
    }

    /// It asks `backend` for a connection.
    pub(crate) fn ask(&mut self, backend: &str) {
        self.backend.get_or_insert_with(|| backend.to_owned());
        self.let_go();
        self.waiting.running_since = Some(Instant::now());
    }

    pub(crate) fn hold(&mut self, server: Arc<Member>, is_reused: bool, since: Instant) {
        self.server = Some((server, is_reused));
        self.waiting.stop(since);
        self.service.running_since = Some(since);
    }

    /// It neither has a connection nor waits for one.
    pub(crate) fn let_go(&mut self) {
        let now = Instant::now();
        self.waiting.stop(now);
        self.service.stop(now);
    }

    pub(crate) fn is_reused(&self) -> Option<bool> {
        self.server.as_ref().map(|(_, is_reused)| *is_reused)
    }

    pub(crate) fn write(&mut self, line: &mut Line) {
        self.let_go();
        if let Some(backend) = &self.backend {
            line.text("backend", backend);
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
