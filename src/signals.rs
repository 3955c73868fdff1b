//! The signals that the process answers to.

use std::io;

use anyhow::{Context, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// From its making on, these signals are queued rather than fatal. Make it before anything that
/// needs cleaning up.
pub(crate) struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
    first_user: Signal,
    second_user: Signal,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Received {
    /// SIGINT
    Interrupt,
    /// SIGTERM
    Terminate,
    /// SIGHUP
    Reload,
    /// SIGUSR1
    ReopenLogs,
    /// SIGUSR2
    Upgrade,
}

/// The main thread's.
pub(crate) fn executor() -> Result<Runtime> {
    Builder::new_current_thread().enable_all().build().context("cannot start an executor")
}

impl Signals {
    /// Also returns the main thread's executor, on which alone [`Signals::next`] makes progress.
    pub(crate) fn install() -> Result<(Runtime, Self)> {
        let executor = executor()?;
        let signals = executor.block_on(async { Self::listen() })?;
        Ok((executor, signals))
    }

    /// On the executor that is running.
    pub(crate) fn listen() -> Result<Self> {
        let listen = || -> io::Result<_> {
            Ok(Self {
                interrupt: signal(SignalKind::interrupt())?,
                terminate: signal(SignalKind::terminate())?,
                hangup: signal(SignalKind::hangup())?,
                first_user: signal(SignalKind::user_defined1())?,
                second_user: signal(SignalKind::user_defined2())?,
            })
        };
        listen().context("cannot listen for signals")
    }

    pub(crate) async fn next(&mut self) -> Received {
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => Received::Interrupt,
            _ = self.terminate.recv() => Received::Terminate,
            _ = self.hangup.recv() => Received::Reload,
            _ = self.first_user.recv() => Received::ReopenLogs,
            _ = self.second_user.recv() => Received::Upgrade,
        }
    }

    /// The next that asks for an end. The others stay queued.
    pub(crate) async fn next_stop(&mut self) -> Received {
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => Received::Interrupt,
            _ = self.terminate.recv() => Received::Terminate,
        }
    }
}
