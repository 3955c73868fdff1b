//! The signals that the process answers to.

use anyhow::{Context, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// From its making on, these signals are queued rather than fatal. Make it before anything that
/// needs cleaning up.
pub(crate) struct Signals {
    interrupt: Signal,
    terminate: Signal,
    routine: RoutineSignals,
}

/// Those that ask for no end. They can be queued from the very start, while SIGINT and SIGTERM must
/// still be able to end a process that is stuck in reading a file.
pub(crate) struct RoutineSignals {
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

fn listen(kind: SignalKind) -> Result<Signal> {
    signal(kind).context("cannot listen for signals")
}

impl RoutineSignals {
    /// On the executor that is running.
    pub(crate) fn listen() -> Result<Self> {
        Ok(Self {
            hangup: listen(SignalKind::hangup())?,
            first_user: listen(SignalKind::user_defined1())?,
            second_user: listen(SignalKind::user_defined2())?,
        })
    }
}

impl Signals {
    /// Also returns the main thread's executor, on which alone [`Signals::next`] makes progress.
    pub(crate) fn install() -> Result<(Runtime, Self)> {
        let executor = executor()?;
        let signals = executor.block_on(async { Self::listen(RoutineSignals::listen()?) })?;
        Ok((executor, signals))
    }

    /// On the executor that is running.
    pub(crate) fn listen(routine: RoutineSignals) -> Result<Self> {
        let interrupt = listen(SignalKind::interrupt())?;
        Ok(Self { interrupt, terminate: listen(SignalKind::terminate())?, routine })
    }

    pub(crate) async fn next(&mut self) -> Received {
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => Received::Interrupt,
            _ = self.terminate.recv() => Received::Terminate,
            _ = self.routine.hangup.recv() => Received::Reload,
            _ = self.routine.first_user.recv() => Received::ReopenLogs,
            _ = self.routine.second_user.recv() => Received::Upgrade,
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
