//! The signals that the process answers to.

use std::future::poll_fn;
use std::task::Poll;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{self, SignalKind};

/// What each signal means. Of two that are pending, the one that is listed first is taken.
pub(crate) type Meanings = &'static [(Signal, Received)];

pub(crate) const OWN: Meanings = &[
    (Signal::INT, Received::Stop(Stop::AtOnce)),
    (Signal::TERM, Received::Stop(Stop::Drain)),
    (Signal::HUP, Received::Reload),
    (Signal::USR1, Received::ReopenLogs),
    (Signal::USR2, Received::Upgrade),
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Received {
    Stop(Stop),
    Reload,
    ReopenLogs,
    Upgrade,
    Pause,
    Resume,
    /// One of another program's, which would otherwise end or suspend the process.
    Nothing,
}

/// How the process is to end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stop {
    AtOnce,
    /// With `delay` and `timeout`.
    Drain,
    /// Drains with as much time as after an upgrade.
    Finish,
    /// Has as much time, and waits for clients to leave by themselves.
    Outwait,
}

/// From the time that they are listened for, signals are queued rather than fatal. Listen before
/// making anything that needs cleaning up.
pub(crate) struct Signals {
    meanings: Meanings,
    streams: Vec<(unix::Signal, Received)>,
}

/// The main thread's.
pub(crate) fn executor() -> Result<Runtime> {
    Builder::new_current_thread().enable_all().build().context("cannot start an executor")
}

impl Signals {
    /// Also returns the main thread's executor, on which alone [`Signals::next`] makes progress.
    pub(crate) fn install(meanings: Meanings) -> Result<(Runtime, Self)> {
        let executor = executor()?;
        let signals = executor.block_on(async { Self::routine(meanings)?.with_stops() })?;
        Ok((executor, signals))
    }

    /// Listens, on the executor that is running, for those that ask for no end. They can be queued
    /// from the very start, while the others must still end a process that is stuck in reading a file.
    pub(crate) fn routine(meanings: Meanings) -> Result<Self> {
        Self { meanings, streams: Vec::new() }.with(false)
    }

    pub(crate) fn with_stops(self) -> Result<Self> {
        self.with(true)
    }

    fn with(mut self, stops: bool) -> Result<Self> {
        let wanted =
            self.meanings.iter().filter(|(_, it)| matches!(it, Received::Stop(_)) == stops);
        for (index, &(signal, meaning)) in wanted.enumerate() {
            let stream = unix::signal(SignalKind::from_raw(signal.as_raw()));
            self.streams.insert(index, (stream.context("cannot listen for signals")?, meaning));
        }
        Ok(self)
    }

    pub(crate) async fn next(&mut self) -> Received {
        self.next_of(Some).await
    }

    /// The next that asks for an end. The others stay queued.
    pub(crate) async fn next_stop(&mut self) -> Stop {
        self.next_of(|it| if let Received::Stop(stop) = it { Some(stop) } else { None }).await
    }

    async fn next_of<T>(&mut self, pick: fn(Received) -> Option<T>) -> T {
        poll_fn(|context| {
            let ready = self.streams.iter_mut().find_map(|(stream, meaning)| {
                pick(*meaning).filter(|_| stream.poll_recv(context).is_ready())
            });
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// The signal that tells a process like this one `meaning`.
    pub(crate) fn sending(&self, meaning: Received) -> Option<Signal> {
        self.meanings.iter().find(|(_, it)| *it == meaning).map(|&(signal, _)| signal)
    }
}
