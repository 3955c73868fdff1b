//! The part of a loop that other threads may touch.

use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, Weak};
use std::{io, mem};

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};

/// By loop id. Ids are never used again, so a stale waker reaches nobody.
static MAILBOXES: RwLock<Vec<Weak<Mailbox>>> = RwLock::new(Vec::new());

pub(super) enum Message {
    Wake(u32),
    Run(Box<dyn FnOnce() + Send>),
    Stop,
}

pub(super) struct Mailbox {
    pub(super) id: u32,
    pub(super) epoll: OwnedFd,
    /// Edge-triggered, so each write is an event and nobody has to read it.
    bell: OwnedFd,
    inbox: Mutex<Inbox>,
    /// For events to gather, in microseconds.
    pub(super) longest_delay: AtomicU64,
    pub(super) delays: AtomicU64,
}

#[derive(Default)]
struct Inbox {
    messages: Vec<Message>,
    /// The slots of sockets that other threads have taken or closed. Not worth a wake-up.
    vacated: Vec<u32>,
    is_closed: bool,
}

impl Mailbox {
    pub(super) fn open(token: u64) -> io::Result<Arc<Self>> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        epoll::add(&epoll, &bell, EventData::new_u64(token), EventFlags::IN | EventFlags::ET)?;
        let mut all = MAILBOXES.write().unwrap_or_else(PoisonError::into_inner);
        let (id, (inbox, longest_delay, delays)) = (all.len() as u32, Default::default());
        let mailbox = Arc::new(Self { id, epoll, bell, inbox, longest_delay, delays });
        all.push(Arc::downgrade(&mailbox));
        Ok(mailbox)
    }

    pub(super) fn find(id: u32) -> Option<Arc<Self>> {
        MAILBOXES.read().unwrap_or_else(PoisonError::into_inner).get(id as usize)?.upgrade()
    }

    /// Only the first message since the loop last looked costs a system call.
    pub(super) fn post(&self, message: Message) {
        let mut inbox = self.inbox();
        if inbox.is_closed {
            // Dropping the message may post another.
            drop(inbox);
            return;
        }
        inbox.messages.push(message);
        let is_first = inbox.messages.len() == 1;
        drop(inbox);
        if is_first {
            let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        }
    }

    /// Swaps the messages for `empty`, so that neither side allocates once it is warm.
    pub(super) fn collect(&self, empty: &mut Vec<Message>) {
        mem::swap(&mut self.inbox().messages, empty);
    }

    pub(super) fn vacate(&self, slot: u32) {
        self.inbox().vacated.push(slot);
    }

    pub(super) fn take_vacated(&self) -> Option<u32> {
        self.inbox().vacated.pop()
    }

    pub(super) fn close(&self) {
        let undelivered =
            mem::replace(&mut *self.inbox(), Inbox { is_closed: true, ..Inbox::default() });
        drop(undelivered);
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
