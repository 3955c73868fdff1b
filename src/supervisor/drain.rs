//! The end of the process.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use anyhow::anyhow;
use rustix::process::{Pid, kill_process};
use stillwell_config::Drain;
use stillwell_runtime::operations::{Operations, ProcessCommand};
use stillwell_runtime::{Phase, Runtime, log};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::{Supervisor, answer, manager};
use crate::signals::{Received, Signals, Stop};

/// For each step of closing what is left, when the clients have had their time.
const LAST_WORDS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Stopped(Stop),
    /// Drained, while another process accepts. This one has stopped doing so.
    Superseded,
}

/// What keeps the process from waiting any longer.
enum Cut {
    Deadline,
    Interrupt,
}

struct Countdown<'a> {
    signals: &'a mut Signals,
    operations: &'a Operations,
    deadline: Option<Instant>,
    /// The most that is left once the process is told to stop.
    notice: Duration,
    is_superseded: bool,
    /// A second signal to stop cuts it short.
    is_impatient: bool,
    is_told_to_stop: bool,
}

impl Supervisor<'_> {
    pub(super) async fn end(&mut self, ending: Ending) {
        let is_superseded = ending == Ending::Superseded;
        if !is_superseded {
            manager::stopping();
        }
        let is_interrupted = ending == Ending::Stopped(Stop::AtOnce) || !self.drain(ending).await;
        if is_interrupted && !is_superseded {
            stop_predecessors(&self.proxy.runtime, &self.signals, Stop::AtOnce);
        }
        info!(pid = std::process::id(), "stopping");
    }

    /// Tells whether it got to the end without being interrupted.
    async fn drain(&mut self, ending: Ending) -> bool {
        let (runtime, Drain { delay, timeout: time, upgrade_timeout }) =
            (&self.proxy.runtime, self.config.drain);
        let is_superseded = ending == Ending::Superseded;
        let is_timed = ending == Ending::Stopped(Stop::Drain);
        let allowed = if is_timed { Some(delay + time) } else { upgrade_timeout };
        if let Ending::Stopped(stop) = ending {
            runtime.lifecycle().enter(Phase::Draining);
            stop_predecessors(runtime, &self.signals, stop);
        }
        info!(clients = runtime.clients(), "draining");
        let mut countdown = Countdown {
            signals: &mut self.signals,
            operations: runtime.operations(),
            deadline: allowed.map(|allowed| Instant::now() + allowed),
            notice: delay + time,
            is_superseded,
            is_impatient: self.conduct.is_impatient,
            is_told_to_stop: !is_superseded,
        };
        let all_gone = || until(|| runtime.clients() == 0);
        if !is_superseded {
            if let Err(Cut::Interrupt) = countdown.allow(sleep(delay)).await {
                return false;
            }
            match ending {
                Ending::Stopped(Stop::Outwait) => runtime.stop_accepting(),
                _ => runtime.close_doors(false).await,
            }
        }
        match countdown.allow(all_gone()).await {
            Ok(()) => {}
            Err(Cut::Interrupt) => return false,
            Err(Cut::Deadline) => {
                let clients = runtime.kill_clients().await;
                warn!(clients, "the time for draining is over; closing the clients that are left");
                let _ = timeout(LAST_WORDS, all_gone()).await;
            }
        }
        // A server counts a connection until it has seen it close, and so must a successor.
        let _ = timeout(LAST_WORDS, until(|| runtime.wind_down())).await;
        // Whoever waits for this process, to start another, must find the limits free.
        countdown.deadline = countdown.deadline.map(|deadline| deadline + LAST_WORDS);
        let is_alone = || is_superseded || runtime.succession().predecessors().is_empty();
        if let Err(Cut::Interrupt) = countdown.allow(until(is_alone)).await {
            return false;
        }
        self.proxy.parts.admin.finished().await;
        true
    }
}

/// The end of the newest process is the end of all. Operators know only its id and its sockets.
fn stop_predecessors(runtime: &Runtime, signals: &Signals, stop: Stop) {
    // They drain already, so only a way to hurry them is missed.
    let Some(signal) = signals.sending(Received::Stop(stop)) else { return };
    let earlier = runtime.succession().predecessors();
    for pid in earlier.iter().filter_map(|it| Pid::from_raw(it.pid.try_into().ok()?)) {
        // It may have ended since the last round.
        let _ = kill_process(pid, signal);
    }
}

impl Countdown<'_> {
    async fn allow(&mut self, work: impl Future<Output = ()>) -> Result<(), Cut> {
        let mut work = pin!(work);
        loop {
            let deadline = self.deadline;
            let expired = async {
                match deadline {
                    Some(deadline) => sleep_until(deadline).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                () = &mut work => return Ok(()),
                () = expired => return Err(Cut::Deadline),
                signal = self.signals.next() => match signal {
                    Received::Stop(stop) => self.hear(stop)?,
                    Received::Reload | Received::ReopenLogs => log::reopen(),
                    _ => {}
                },
                (command, reply) = self.operations.next_request() => {
                    let outcome = match command {
                        _ if self.is_superseded => {
                            Err(anyhow!("a new process has taken over: give the command again"))
                        }
                        ProcessCommand::Stop => Ok("draining".to_owned()),
                        _ => Err(anyhow!("the process is draining")),
                    };
                    answer(Some(reply), outcome);
                }
            }
        }
    }

    fn hear(&mut self, stop: Stop) -> Result<(), Cut> {
        let is_second = std::mem::replace(&mut self.is_told_to_stop, true);
        if stop == Stop::AtOnce || is_second && self.is_impatient {
            return Err(Cut::Interrupt);
        }
        if stop == Stop::Drain {
            let latest = Instant::now() + self.notice;
            self.deadline = Some(self.deadline.map_or(latest, |deadline| deadline.min(latest)));
        }
        Ok(())
    }
}

async fn until(mut is_so: impl FnMut() -> bool) {
    while !is_so() {
        sleep(Duration::from_millis(10)).await;
    }
}
