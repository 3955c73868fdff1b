//! HAProxy's master: a parent that stays root, so that each reload can read root's keys and bind
//! low ports. It serves nobody. A reload is a new worker, which takes over from the last.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};

use super::starter::{self, Role, Starter};
use crate::output::caution;
use crate::signals::{Received, Signals};
use crate::supervisor::{Conduct, PidFile, manager};

struct Master<'a> {
    conduct: &'a Conduct,
    /// In the order of their starts. The last one serves, and the others drain.
    workers: Vec<Worker>,
    /// One that is not ready yet.
    starting: Option<Worker>,
    is_reload_due: bool,
    is_stopping: bool,
}

/// It ends when `link` is closed.
struct Worker {
    id: Pid,
    link: UnixStream,
    /// It has hung up without being ready.
    has_failed: bool,
}

/// `once_ready` is called when the first worker is.
pub(super) fn run(
    conduct: &Conduct,
    pid_file: Option<&Path>,
    once_ready: impl FnOnce(),
) -> Result<ExitCode> {
    let mut first_time = Some((Starter::find()?, once_ready));
    let (executor, mut signals) = Signals::install(conduct.signals)?;
    executor.block_on(async {
        let mut ends = signal(SignalKind::child())?;
        let (workers, mut _pid_file) = (Vec::new(), None);
        let mut master =
            Master { conduct, workers, starting: None, is_reload_due: false, is_stopping: false };
        master.start_worker()?;
        loop {
            tokio::select! {
                biased;
                () = readiness(&mut master.starting) => {
                    master.workers.extend(master.starting.take());
                    if let Some((starter, once_ready)) = first_time.take() {
                        _pid_file = pid_file.map(|path| PidFile::write(path, None)).transpose()?;
                        once_ready();
                        starter.into_iter().for_each(Starter::report_ready);
                    }
                    manager::ready();
                }
                _ = ends.recv() => if let Some(code) = master.reap() {
                    return Ok(code);
                },
                received = signals.next() => master.obey(received, signals.sending(received)),
            }
            master.reload_if_due();
        }
    })
}

async fn readiness(starting: &mut Option<Worker>) {
    if let Some(worker) = starting.as_mut().filter(|it| !it.has_failed) {
        match worker.link.read_u8().await {
            Ok(_) => return,
            Err(_) => worker.has_failed = true,
        }
    }
    pending().await
}

impl Master<'_> {
    fn obey(&mut self, received: Received, signal: Option<Signal>) {
        match (received, signal) {
            (Received::Reload, _) => self.is_reload_due = true,
            (Received::Stop(_), Some(signal)) => {
                self.is_stopping = true;
                manager::stopping();
                for worker in self.workers.iter().chain(&self.starting) {
                    let _ = kill_process(worker.id, signal);
                }
            }
            _ => {}
        }
    }

    /// One at a time, since each worker takes over from the one before.
    fn reload_if_due(&mut self) {
        if self.starting.is_none() && !self.is_stopping && std::mem::take(&mut self.is_reload_due) {
            manager::reloading();
            if let Err(error) = self.start_worker() {
                caution(format_args!("cannot reload: {error:#}"));
                manager::ready();
            }
        }
    }

    fn start_worker(&mut self) -> Result<()> {
        let serving = self.workers.last().map(|it| it.id.as_raw_pid().unsigned_abs());
        let (child, link) = Role::Worker(serving).start(&self.conduct.program)?;
        link.set_nonblocking(true)?;
        let (id, link) = (Pid::from_child(&child), UnixStream::from_std(link)?);
        self.starting = Some(Worker { id, link, has_failed: false });
        Ok(())
    }

    /// Gives the status to end with, once no worker serves or is waited for.
    fn reap(&mut self) -> Option<ExitCode> {
        while let Ok(Some((id, status))) = wait(WaitOptions::NOHANG) {
            let status = ExitStatus::from_raw(status.as_raw());
            // It may have made way for one that has yet to say that it is ready.
            let was_serving = self.workers.last().is_some_and(|it| it.id == id);
            let has_crashed = was_serving && !status.success();
            self.workers.retain(|it| it.id != id);
            let has_failed = self.starting.take_if(|it| it.id == id).is_some();
            if self.is_stopping {
                continue;
            } else if has_crashed || has_failed && self.workers.is_empty() {
                return Some(starter::failure(status));
            } else if has_failed {
                caution("cannot reload; nothing has changed");
                manager::ready();
            }
            self.is_stopping = was_serving && self.starting.is_none();
        }
        (self.workers.is_empty() && self.starting.is_none()).then_some(ExitCode::SUCCESS)
    }
}
