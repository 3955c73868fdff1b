//! The end of the process.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use anyhow::anyhow;
use rustix::process::{Pid, Signal, kill_process};
use stillwell_config::Drain;
use stillwell_runtime::operations::{Operations, ProcessCommand};
use stillwell_runtime::{Phase, Runtime, log};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::{Supervisor, answer, manager};
use crate::signals::{Received, Signals};

/// For each step of closing what is left, when the clients have had their time.
const LAST_WORDS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    AtOnce,
    Drained,
    /// Drained too, while another process accepts. This one has stopped doing so.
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
}

impl Supervisor<'_> {
    pub(super) async fn end(&mut self, ending: Ending) {
        let is_superseded = ending == Ending::Superseded;
        if !is_superseded {
            manager::stopping();
        }
        let is_interrupted = ending == Ending::AtOnce || !self.drain(is_superseded).await;
        if is_interrupted && !is_superseded {
            signal_predecessors(&self.proxy.runtime, Signal::INT);
        }
        info!(pid = std::process::id(), "stopping");
    }

    /// Tells whether it got to the end without being interrupted.
    async fn drain(&mut self, is_superseded: bool) -> bool {
        let (runtime, Drain { delay, timeout: time, upgrade_timeout }) =
            (&self.proxy.runtime, self.config.drain);
        let allowed = if is_superseded { upgrade_timeout } else { Some(delay + time) };
        if !is_superseded {
            runtime.lifecycle().enter(Phase::Draining);
            signal_predecessors(runtime, Signal::TERM);
        }
        info!(clients = runtime.clients(), "draining");
        let mut countdown = Countdown {
            signals: &mut self.signals,
            operations: runtime.operations(),
            deadline: allowed.map(|allowed| Instant::now() + allowed),
            notice: delay + time,
            is_superseded,
        };
        let all_gone = || until(|| runtime.clients() == 0);
        if !is_superseded {
            if let Err(Cut::Interrupt) = countdown.allow(sleep(delay)).await {
                return false;
            }
            runtime.close_doors(false).await;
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
fn signal_predecessors(runtime: &Runtime, signal: Signal) {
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
                    Received::Interrupt => return Err(Cut::Interrupt),
                    Received::Terminate => self.give_notice(),
                    Received::Reload | Received::ReopenLogs => log::reopen(),
                    Received::Upgrade => {}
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

    fn give_notice(&mut self) {
        let latest = Instant::now() + self.notice;
        self.deadline = Some(self.deadline.map_or(latest, |deadline| deadline.min(latest)));
    }
}

async fn until(mut is_so: impl FnMut() -> bool) {
    while !is_so() {
        sleep(Duration::from_millis(10)).await;
    }
}
