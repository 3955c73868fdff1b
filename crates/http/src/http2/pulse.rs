//! Whether a connection to a server is still alive.
//!
//! An HTTP/1 connection ends with a request that is given up. This kind stays, and if it is dead it
//! would swallow every later request too. So a request that is given up has the server pinged.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use h2::{Ping, PingPong};
use stillwell_runtime::net::Deadline;

use super::pipe::Pipe;

/// A false alarm costs only a dial, since the streams that are running go on.
const PATIENCE: Duration = Duration::from_secs(2);
/// gRPC servers drop a connection whose pings come more often, unless they have answered between.
const PAUSE: Duration = Duration::from_mins(5);

/// What streams, on any thread, tell their connection's task.
#[derive(Default)]
pub(super) struct Signs {
    has_answered: AtomicBool,
    is_doubted: AtomicBool,
    task: OnceLock<Waker>,
}

impl Signs {
    pub(super) fn note_answer(&self) {
        if !self.has_answered.load(SeqCst) {
            self.has_answered.store(true, SeqCst);
        }
    }

    pub(super) fn note_giving_up(&self) {
        if !self.is_doubted.swap(true, SeqCst) {
            self.task.get().inspect(|task| task.wake_by_ref());
        }
    }
}

pub(super) struct Pulse {
    signs: Arc<Signs>,
    pings: Option<PingPong>,
    last_ping: Option<Instant>,
    owes_pong: bool,
    /// Set while an answer is awaited.
    deadline: Deadline,
    has_stopped: bool,
}

impl Pulse {
    pub(super) fn new(signs: Arc<Signs>, pings: Option<PingPong>) -> Self {
        Self {
            signs,
            pings,
            last_ping: None,
            owes_pong: false,
            deadline: Deadline::new(),
            has_stopped: false,
        }
    }

    /// Goes before the connection is polled, which sends the ping.
    pub(super) fn ask(&mut self, context: &mut Context<'_>, pipe: &Pipe) {
        let Signs { has_answered, is_doubted, task } = &*self.signs;
        task.get_or_init(|| context.waker().clone());
        if self.deadline.at().is_some() || !is_doubted.load(SeqCst) {
            return;
        }
        is_doubted.store(false, SeqCst);
        let Some(pings) = &mut self.pings else { return };
        let now = Instant::now();
        self.owes_pong = self.owes_pong && pings.poll_pong(context).is_pending();
        if !self.owes_pong
            && (has_answered.swap(false, SeqCst)
                || self.last_ping.is_none_or(|at| now - at >= PAUSE))
        {
            (self.owes_pong, self.last_ping) = (pings.send_ping(Ping::opaque()).is_ok(), Some(now));
        }
        if self.owes_pong {
            pipe.take_heard();
            self.deadline.set_after(now, PATIENCE);
        }
    }

    /// Any bytes will do for an answer, which may be behind much data.
    pub(super) fn listen(&mut self, context: &mut Context<'_>, pipe: &Pipe) {
        if self.deadline.poll(context).is_ready() {
            self.deadline.clear();
            self.has_stopped |= !pipe.take_heard();
            // Another request may have been given up meanwhile.
            context.waker().wake_by_ref();
        }
    }

    /// How many are open. Each holds the signs, as do this and the handle.
    pub(super) fn streams(&self) -> usize {
        Arc::strong_count(&self.signs).saturating_sub(2)
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.has_stopped
    }
}
