//! A worker's event loop: its tasks, its sockets' readiness and its timers.
//!
//! A proxy that is not saturated sleeps between most events, and wakes with cold caches. What it
//! spends then is decided by how much code lies between `epoll_wait` and `recv`. So all state here
//! is thread-local, a task's waker is only its number, and the wait has no timeout.

mod mailbox;
mod sources;
mod tasks;
mod timers;
mod waker;

use std::cell::RefCell;
use std::io;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::sync::Arc;

use rustix::event::{Timespec, epoll};
use rustix::io::Errno;
pub(crate) use sources::{Readiness, Registration};
pub(crate) use tasks::{BYTES_PER_READ, use_share};
pub use tasks::{Background, Task, enter_background, poll_share, spawn, yield_now};
pub(crate) use timers::Timer;

use self::mailbox::{Mailbox, Message};
use crate::contain;

const EVENTS_PER_TURN: usize = 1024;
/// What epoll reports for the loop's own descriptors. No socket's token is this high.
const MAIL: u64 = u64::MAX;
const ALARM: u64 = u64::MAX - 1;

thread_local! {
    static CURRENT: RefCell<Option<Arc<Mailbox>>> = const { RefCell::new(None) };
}

/// A loop that has yet to be given its thread.
pub struct EventLoop {
    mailbox: Arc<Mailbox>,
    alarm: timers::Alarm,
}

/// Reaches a loop from any thread.
#[derive(Clone)]
pub struct Handle(Arc<Mailbox>);

impl EventLoop {
    pub fn new() -> io::Result<Self> {
        let mailbox = Mailbox::open(MAIL)?;
        Ok(Self { alarm: timers::Alarm::new(&mailbox.epoll, ALARM)?, mailbox })
    }

    pub fn handle(&self) -> Handle {
        Handle(Arc::clone(&self.mailbox))
    }

    /// Runs tasks on the calling thread until [`Handle::stop`], and then drops those that are left.
    pub fn run(self) -> io::Result<()> {
        let Self { mailbox, alarm } = self;
        assert!(
            CURRENT.replace(Some(Arc::clone(&mailbox))).is_none(),
            "one thread runs one loop at a time"
        );
        waker::enter(mailbox.id);
        timers::enter(alarm);
        let result = turn_until_stopped(&mailbox);
        mailbox.close();
        tasks::drop_all();
        timers::leave();
        sources::leave();
        waker::leave();
        CURRENT.set(None);
        result
    }
}

fn turn_until_stopped(mailbox: &Mailbox) -> io::Result<()> {
    let mut events = vec![MaybeUninit::uninit(); EVENTS_PER_TURN];
    let (mut mail, mut foreign) = (Vec::new(), Vec::new());
    loop {
        let timeout = tasks::run_queued().then_some(Timespec::default());
        let events = match epoll::wait(&mailbox.epoll, &mut events[..], timeout.as_ref()) {
            Ok((events, _)) => events,
            Err(Errno::INTR) => continue,
            Err(error) => return Err(error.into()),
        };
        for event in events {
            match event.data.u64() {
                MAIL => mailbox.collect(&mut mail),
                ALARM => timers::fire(&mut foreign),
                token => sources::note(token, event.flags, &mut foreign),
            }
        }
        // These may run any code, so they are woken only now that nothing is borrowed.
        while let Some(waker) = foreign.pop() {
            contain(|| waker.wake());
        }
        if !mail.is_empty() && !deliver(&mut mail) {
            return Ok(());
        }
    }
}

/// Tells whether the loop goes on.
fn deliver(mail: &mut Vec<Message>) -> bool {
    mail.drain(..).all(|message| {
        match message {
            Message::Wake(task) => tasks::queue(task),
            Message::Run(start) => _ = contain(start),
            Message::Stop => return false,
        }
        true
    })
}

impl Handle {
    /// Makes a task on the loop's own thread, so it need not be `Send`. A stopped loop drops `task`.
    pub fn spawn<F: Future<Output = ()> + 'static>(
        &self,
        task: impl FnOnce() -> F + Send + 'static,
    ) {
        self.run(|| spawn(task()));
    }

    /// Calls `work` on the loop's thread: at once, if that is the calling one. A panic in it ends
    /// nothing else.
    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        if waker::is_current(self.0.id) {
            contain(work);
        } else {
            self.0.post(Message::Run(Box::new(work)));
        }
    }

    pub fn stop(&self) {
        self.0.post(Message::Stop);
    }
}

/// Runs `future` on a loop of its own, on the calling thread. A panic in it is an error.
pub fn block_on<T: 'static>(future: impl Future<Output = T> + 'static) -> io::Result<T> {
    struct StopOnDrop(Handle);

    impl Drop for StopOnDrop {
        fn drop(&mut self) {
            self.0.stop();
        }
    }

    let (event_loop, output) = (EventLoop::new()?, Rc::new(RefCell::new(None)));
    let (stop, place) = (StopOnDrop(event_loop.handle()), Rc::clone(&output));
    spawn(async move {
        let _stop = stop;
        place.replace(Some(future.await));
    });
    event_loop.run()?;
    output.take().ok_or_else(|| io::Error::other("the future panicked"))
}
