//! The end of the process.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use anyhow::anyhow;
use stillwell_config::Drain;
use stillwell_runtime::operations::{Operations, ProcessCommand};
use stillwell_runtime::{Phase, log};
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
}

impl Supervisor<'_> {
    pub(super) async fn end(&mut self, ending: Ending) {
        if ending != Ending::Superseded {
            manager::stopping();
        }
        if ending != Ending::AtOnce {
            self.drain(ending == Ending::Superseded).await;
        }
        info!(pid = std::process::id(), "stopping");
    }

    async fn drain(&mut self, is_superseded: bool) {
        let (runtime, Drain { delay, timeout: time, upgrade_timeout }) =
            (&self.proxy.runtime, self.config.drain);
        let allowed = if is_superseded { upgrade_timeout } else { Some(delay + time) };
        if !is_superseded {
            runtime.lifecycle().enter(Phase::Draining);
        }
        info!(clients = runtime.clients(), "draining");
        let mut countdown = Countdown {
            signals: &mut self.signals,
            operations: runtime.operations(),
            deadline: allowed.map(|allowed| Instant::now() + allowed),
            notice: delay + time,
        };
        let all_gone = || until(|| runtime.clients() == 0);
        if !is_superseded {
            if let Err(Cut::Interrupt) = countdown.allow(sleep(delay)).await {
                return;
            }
            runtime.close_doors(false).await;
        }
        match countdown.allow(all_gone()).await {
            Ok(()) => {}
            Err(Cut::Interrupt) => return,
            Err(Cut::Deadline) => {
                let clients = runtime.kill_clients().await;
                warn!(clients, "the time for draining is over; closing the clients that are left");
                let _ = timeout(LAST_WORDS, all_gone()).await;
            }
        }
        // A server counts a connection until it has seen it close, and so must a successor.
        let _ = timeout(LAST_WORDS, until(|| runtime.wind_down())).await;
        self.proxy.parts.admin.finished().await;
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
