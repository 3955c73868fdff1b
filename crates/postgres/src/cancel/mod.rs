//! Cancel keys, and the way from a cancel request to the task of the client that it names.
//!
//! That task knows what the client is doing and holds its server connection, so it acts on the
//! request itself. Nothing has to be published for each transaction, and nothing can go stale.

mod forward;

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::task::Waker;

use foldhash::HashSet;
pub(crate) use forward::{Forwarder, Origin};
use stillwell_runtime::net::prefetch;
use strum::{IntoStaticStr, VariantArray};
use subtle::ConstantTimeEq;
use tokio::sync::oneshot;

use crate::lock;
use crate::wire::{CancelKey, Version};

const SHARDS: usize = 64;

type Shard = Mutex<HashSet<Listed>>;

/// By the process id that each client was given, whatever its listener.
static CLIENTS: LazyLock<[Shard; SHARDS]> =
    LazyLock::new(|| std::array::from_fn(|_| Shard::default()));

/// The `outcome` label of `stillwell_postgres_cancels_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Outcome {
    Forwarded,
    /// The query was still waiting for a connection.
    Dequeued,
    Idle,
    /// Another request for the same client was already waiting.
    Duplicate,
    UnknownKey,
    /// The server could not be told.
    Failed,
    /// A process that this one has taken over from had the client.
    Predecessor,
    /// Another instance had.
    Peer,
    /// No instance that answered had, and some did not.
    PeerFailed,
    /// A peer has asked for a client that is not here.
    NotHere,
}

/// Its sender waits until it is answered or dropped.
pub(crate) struct Request(oneshot::Sender<Outcome>);

impl Request {
    pub(crate) fn answer(self, outcome: Outcome) {
        let _ = self.0.send(outcome);
    }
}

/// Every idle client has one, so what few of them need is boxed.
struct Mailbox {
    process: u32,
    secret: Secret,
    task: Waker,
    /// Spares the task the lock.
    flagged: AtomicBool,
    request: Mutex<Option<Box<Request>>>,
}

enum Secret {
    Short([u8; 4]),
    Long(Box<[u8; 32]>),
}

impl Mailbox {
    fn secret(&self) -> &[u8] {
        match &self.secret {
            Secret::Short(bytes) => bytes,
            Secret::Long(bytes) => &**bytes,
        }
    }
}

/// Is found by its process id, in half the room of a map's entry.
struct Listed(Arc<Mailbox>);

impl Borrow<u32> for Listed {
    fn borrow(&self) -> &u32 {
        &self.0.process
    }
}

impl Hash for Listed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.process.hash(state);
    }
}

impl PartialEq for Listed {
    fn eq(&self, other: &Self) -> bool {
        self.0.process == other.0.process
    }
}

impl Eq for Listed {}

/// Returns once the client's task has dealt with the request.
async fn deliver(key: CancelKey) -> Outcome {
    let mailbox = lock(shard(key.process)).get(&key.process).map(|it| Arc::clone(&it.0));
    let Some(mailbox) = mailbox.filter(|mailbox| mailbox.secret().ct_eq(&key.secret).into()) else {
        return Outcome::UnknownKey;
    };
    let (sender, answer) = oneshot::channel();
    match &mut *lock(&mailbox.request) {
        Some(earlier) if !earlier.0.is_closed() => return Outcome::Duplicate,
        place => *place = Some(Box::new(Request(sender))),
    }
    mailbox.flagged.store(true, Ordering::Release);
    mailbox.task.wake_by_ref();
    drop(mailbox);
    answer.await.unwrap_or(Outcome::Idle)
}

/// One client's key, valid until this is dropped.
pub(crate) struct Registration(Arc<Mailbox>);

impl Registration {
    /// `task` is woken for each request. The key is as long as a server's would be in `version`.
    pub(crate) fn new(task: Waker, version: Version) -> Self {
        let secret = if version >= Version::LATEST {
            Secret::Long(Box::new(rand::random()))
        } else {
            Secret::Short(rand::random())
        };
        loop {
            // Clients read the process id as a positive signed number.
            let process = rand::random_range(1..=i32::MAX as u32);
            let mut listed = lock(shard(process));
            if !listed.contains(&process) {
                let (flagged, request) = Default::default();
                let mailbox = Arc::new(Mailbox { process, secret, task, flagged, request });
                listed.insert(Listed(Arc::clone(&mailbox)));
                return Self(mailbox);
            }
        }
    }

    pub(crate) fn key(&self) -> CancelKey {
        CancelKey {
            process: self.0.process,
            secret: self.0.secret().into(),
            is_encrypted: false,
            issuer: None,
        }
    }

    /// For a [`Self::take_request`] that comes after a system call.
    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch(&self.0.flagged);
    }

    /// A request whose sender has given up is not returned: it could only hit a later query.
    #[inline]
    pub(crate) fn take_request(&self) -> Option<Request> {
        let flagged = &self.0.flagged;
        if !(flagged.load(Ordering::Relaxed) && flagged.swap(false, Ordering::Acquire)) {
            return None;
        }
        lock(&self.0.request).take().map(|request| *request).filter(|it| !it.0.is_closed())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(shard(self.0.process)).remove(&self.0.process);
    }
}

fn shard(process: u32) -> &'static Shard {
    &CLIENTS[process as usize % SHARDS]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mailbox_of_an_idle_client_is_small() {
        assert!(size_of::<Mailbox>() <= 56, "{}", size_of::<Mailbox>());
    }
}
