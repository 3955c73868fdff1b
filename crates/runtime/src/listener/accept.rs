//! Emptying the kernel's queue, and spreading its clients over the workers.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use stillwell_net::{Accepted, Acceptor, Claim, Listener, check_descriptors, sleep, yield_now};
use strum::{IntoStaticStr, VariantArray};

use super::admission::Door;
use super::client::Presence;
use super::{Client, Stop};
use crate::panics::keep_running;

/// Accepts before the worker's other tasks get a turn. A busy worker comes back to its listener
/// only after all of them, so a small batch would leave a surge in the kernel's queue.
const BATCH: usize = 1024;
/// The kernel doesn't say when a descriptor comes free, so accepting is tried again this often.
const PAUSE: Duration = Duration::from_millis(10);

/// Why a waiting client was left in the kernel's queue for now.
#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Pause {
    /// The descriptors that are left are kept for server connections.
    DescriptorsReserved,
    DescriptorsExhausted,
    AcceptFailed,
}

/// Accepts until `stop` is ready. If no other process has the socket, those who are in the kernel's
/// queue by then are taken too, since closing it would reset them.
pub(super) async fn run(socket: Arc<Listener>, door: Arc<Door>, stop: Stop) {
    let acceptor = loop {
        match socket.acceptor() {
            Ok(acceptor) => break acceptor,
            Err(error) => {
                tracing::error!(%error, address = %socket.address(), "cannot watch a listener")
            }
        }
        sleep(100 * PAUSE).await;
    };
    let is_handed_over = tokio::select! {
        biased;
        is_handed_over = stop.wait() => is_handed_over,
        () = keep_running(|| accept(&socket, &acceptor, &door)) => false,
    };
    let waiting = socket.kernel_queue().filter(|_| !is_handed_over).map_or(0, |queue| queue.depth);
    (0..waiting).map_while(|_| acceptor.try_accept().ok()).for_each(|it| hand_over(it, &door));
}

async fn accept(socket: &Listener, acceptor: &Acceptor<'_>, door: &Arc<Door>) {
    loop {
        let Err(pause) = accept_batch(acceptor, door).await else {
            yield_now().await;
            continue;
        };
        door.pauses.count(pause);
        let waiting = socket.kernel_queue().map_or(1, |queue| queue.depth.max(1)) as usize;
        match pause {
            Pause::DescriptorsReserved => door.shared.shed_clients(waiting),
            Pause::DescriptorsExhausted => door.shared.free_descriptors(waiting),
            Pause::AcceptFailed => {}
        }
        sleep(PAUSE).await;
    }
}

/// Fails only when a client is waiting that can't be accepted.
async fn accept_batch(acceptor: &Acceptor<'_>, door: &Arc<Door>) -> Result<(), Pause> {
    let is_full = || Presence::descriptors(&door.shared) >= door.shared.descriptors.for_clients;
    let is_short = || check_descriptors(Claim::Usual).is_err();
    for _ in 0..BATCH {
        if is_full() || is_short() {
            poll_fn(|context| acceptor.poll_waiting(context))
                .await
                .map_err(|_| Pause::AcceptFailed)?;
            if is_full() {
                return Err(Pause::DescriptorsReserved);
            } else if is_short() {
                return Err(Pause::DescriptorsExhausted);
            }
        }
        let mut accepted = poll_fn(|context| acceptor.poll_accept(context)).await;
        // Without a descriptor to give, `accept` fails even if nobody is there.
        if accepted.is_err() && poll_fn(|context| acceptor.poll_waiting(context)).await.is_ok() {
            accepted = poll_fn(|context| acceptor.poll_accept(context)).await;
        }
        match accepted {
            Ok(accepted) => hand_over(accepted, door),
            Err(error) if stillwell_net::is_exhaustion(&error) => {
                return Err(Pause::DescriptorsExhausted);
            }
            Err(error) => {
                tracing::debug!(%error, "accept failed");
                return Err(Pause::AcceptFailed);
            }
        }
    }
    Ok(())
}

fn hand_over(accepted: Accepted, door: &Arc<Door>) {
    door.accepts.count();
    let worker = door.shared.workers.assign();
    let presence = Presence::new(Arc::clone(door), worker);
    door.shared.workers.run(worker, move || match Client::new(accepted, presence) {
        Ok(client) if client.door().terms().reception.is_some() => receive_first(client),
        Ok(client) => client.door().host().host(client),
        Err(error) => tracing::warn!(%error, "cannot watch a new client's socket"),
    });
}

/// The header has a task of its own, so that it adds nothing to the task that stays.
#[cold]
fn receive_first(client: Client) {
    client.spawn(async |mut client| {
        let terms = Arc::clone(&client.door().terms());
        if let Some(reception) = &terms.reception
            && !reception.receive(&mut client).await
        {
            return;
        }
        client.door().host().host(client);
    });
}
