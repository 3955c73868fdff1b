//! Running each member's checks, in a task of its own on the thread for checks.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stillwell_config::Server;
use stillwell_config::health::Schedule;
use stillwell_net::{Deadline, Handle, sleep, sleep_until};
use tokio::sync::oneshot;

use super::ward::Ward;
use super::{Probe, Progress};
use crate::balanced::{Member, Terms};
use crate::names::Names;
use crate::panics::keep_running;
use crate::{Runtime, StartError};

/// The longest wait of a member that has no result yet, and can't be checked now.
const PENDING_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Checks<P> {
    ward: Arc<Ward>,
    names: Names,
    /// By the servers' indexes. `None` for one that is left unchecked.
    orders: Vec<Option<Arc<Order<P>>>>,
    /// By the members' slots.
    running: HashMap<usize, Running<P>>,
}

struct Order<P> {
    probe: P,
    schedule: Schedule,
    thread: Handle,
}

/// Dropping it ends the task.
struct Running<P> {
    member: Arc<Member>,
    order: Arc<Order<P>>,
    _stop: oneshot::Sender<()>,
}

impl<P: Probe> Checks<P> {
    pub(super) fn new(runtime: &Runtime, ward: &Arc<Ward>) -> Self {
        let (ward, names) = (Arc::clone(ward), runtime.names().clone());
        Self { ward, names, orders: Vec::new(), running: HashMap::new() }
    }

    /// Takes effect by [`Self::follow`].
    pub(super) fn prescribe(
        &mut self,
        runtime: &Runtime,
        Terms { pooling, health, .. }: Terms<'_>,
        probes: Vec<P>,
    ) -> Result<(), StartError> {
        self.orders = match &health.check {
            Some(check) => {
                let thread = runtime.checks()?;
                let order = |(server, probe): (&Server, P)| {
                    let schedule = server.check.schedule(check.schedule);
                    let order = Order { probe, schedule, thread: thread.clone() };
                    health.checks(server).then(|| Arc::new(order))
                };
                pooling.servers.iter().zip(probes).map(order).collect()
            }
            None => Vec::new(),
        };
        Ok(())
    }

    /// From now on checks `members` and no others. A check that is new or changed is made at once.
    pub(super) fn follow(&mut self, members: Vec<(usize, Arc<Member>)>) {
        let order_of = |server: usize| self.orders.get(server)?.as_ref();
        let schedules = members.iter().map(|(at, it)| (it, order_of(*at).map(|it| it.schedule)));
        self.ward.reschedule(schedules);
        let mut before = mem::take(&mut self.running);
        for (server, member) in members {
            let (Some(order), slot) = (order_of(server), member.slot()) else { continue };
            let kept = before.remove(&slot).filter(|running| {
                Arc::ptr_eq(&running.member, &member)
                    && (Arc::ptr_eq(&running.order, order)
                        || running.order.schedule == order.schedule
                            && running.order.probe == order.probe)
            });
            let running = kept.unwrap_or_else(|| self.start(member, order));
            self.running.insert(slot, running);
        }
    }

    pub(super) fn stop(&mut self) {
        self.orders.clear();
        self.running.clear();
    }

    fn start(&self, member: Arc<Member>, order: &Arc<Order<P>>) -> Running<P> {
        let (_stop, mut stopped) = oneshot::channel();
        let running = Running { member: Arc::clone(&member), order: Arc::clone(order), _stop };
        let (order, ward, names) = (Arc::clone(order), Arc::clone(&self.ward), self.names.clone());
        running.order.thread.spawn(move || async move {
            loop {
                tokio::select! {
                    biased;
                    _ = &mut stopped => return,
                    () = Ward::chart(&member).recheck.notified() => {}
                    () = keep_running(|| repeat(&order, &names, &ward, &member)) => return,
                }
            }
        });
        running
    }
}

async fn repeat(order: &Order<impl Probe>, names: &Names, ward: &Ward, member: &Arc<Member>) {
    let (Order { probe, schedule, .. }, mut is_first) = (order, true);
    while let Some(is_resting) = member.roster().map(|roster| roster.is_in_maintenance(member)) {
        let started = Instant::now();
        if is_resting {
            ward.forget(member);
        } else {
            let deadline = &mut Deadline::after(schedule.timeout);
            let progress = Progress::default();
            let finding = probe.check(names, member.address(), deadline, &progress).await;
            if let Some(roster) = member.roster() {
                roster.note_check(member, (&finding, &progress), started.elapsed(), *schedule);
            }
            ward.note_check(member, finding).await;
        }
        match ward.interval(member) {
            // Members start together. Cutting each one's first pause short parts them for good.
            Some(interval) if mem::take(&mut is_first) => {
                sleep(interval.mul_f64(1.0 - fastrand::f64() / 2.0)).await;
            }
            Some(interval) => sleep_until(started + interval).await,
            None => sleep(PENDING_INTERVAL.min(schedule.interval)).await,
        }
    }
}
