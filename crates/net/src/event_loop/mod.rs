//! A worker's event loop: its tasks, its sockets' readiness and its timers.
//!
//! A proxy that is not saturated sleeps between most events, and wakes with cold caches. What it
//! spends then is decided by how much code lies between `epoll_wait` and `recv`. So all state here
//! is thread-local, a task's waker is only its number, and the wait has no timeout.
//!
//! A turn makes its reads, then runs its tasks, and then sends what they have [posted](outbox).

mod arrears;
mod clock;
mod mailbox;
mod outbox;
mod pace;
mod registration;
mod share;
mod sources;
mod tasks;
mod timers;
mod waker;

use std::cell::RefCell;
use std::io;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

pub use clock::now;
pub(crate) use outbox::flush as flush_outbox;
pub use pace::note_lease;
pub(crate) use registration::{Readiness, Registration};
use rustix::event::{Timespec, epoll};
use rustix::io::Errno;
pub(crate) use share::{BYTES_PER_READ, use_share};
pub use share::{poll_share, yield_now};
pub(crate) use tasks::note_block;
pub use tasks::{Background, Task, enter_background, spawn};
pub(crate) use timers::Timer;

use self::mailbox::{Mailbox, Message};
use self::pace::Pace;
use self::sources::{SOURCES, Token};
use crate::contain;

const EVENTS_PER_TURN: usize = 1024;
/// By how much the kernel lengthens a sleep, unless it has been told otherwise.
const TIMER_SLACK: Duration = Duration::from_micros(50);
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
    let (mut mail, mut foreign, mut readers) = (Vec::new(), Vec::new(), Vec::new());
    let mut began = Instant::now();
    let mut pace = Pace::new(began);
    loop {
        let has_work = tasks::run_queued(began);
        if !has_work {
            let_events_gather(mailbox, &mut pace, began);
        }
        let timeout = has_work.then_some(Timespec::default());
        let events = match epoll::wait(&mailbox.epoll, &mut events[..], timeout.as_ref()) {
            Ok((events, _)) => events,
            Err(Errno::INTR) => &mut [],
            Err(error) => return Err(error.into()),
        };
        began = Instant::now();
        for event in &*events {
            match event.data.u64() {
                MAIL => mailbox.collect(&mut mail),
                ALARM => timers::fire(began, &mut foreign),
                token => note(token.into(), event.flags, &mut foreign, &mut readers),
            }
        }
        // Several tasks run faster with no kernel code between them.
        if events.len() > 1 {
            SOURCES.with_borrow_mut(|it| readers.iter().for_each(|&slot| it.read_ahead(slot)));
        }
        readers.clear();
        // These may run any code, so they are woken only now that nothing is borrowed.
        while let Some(waker) = foreign.pop() {
            contain(|| waker.wake());
        }
        if !mail.is_empty() && !deliver(&mut mail) {
            return Ok(());
        }
    }
}

#[inline]
fn note(token: Token, flags: epoll::EventFlags, foreign: &mut Vec<Waker>, readers: &mut Vec<u32>) {
    if SOURCES.with_borrow_mut(|it| it.note(token, flags, foreign)) {
        readers.push(token.slot);
    }
}

/// They have gathered anyway during a turn that took longer, so a saturated worker never sleeps.
#[inline]
fn let_events_gather(mailbox: &Mailbox, pace: &mut Pace, began: Instant) {
    let longest = Duration::from_micros(mailbox.longest_delay.load(Relaxed));
    if let Some(delay) = pace.delay(began, longest, tasks::take_waits)
        && began.elapsed() < delay
    {
        mailbox.delays.fetch_add(1, Relaxed);
        thread::sleep(delay - TIMER_SLACK);
    }
}

/// Tells whether the loop goes on.
fn deliver(mail: &mut Vec<Message>) -> bool {
    mail.drain(..).all(|message| {
        match message {
            Message::Wake(task) => _ = tasks::queue(task),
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

    /// Lets the loop delay events by up to `longest` where that saves wake-ups and adds little to
    /// any wait. At first it doesn't.
    pub fn limit_gather_delay(&self, longest: Option<Duration>) {
        self.0.longest_delay.store(longest.map_or(0, |it| it.as_micros() as u64), Relaxed);
    }

    /// How often it has done so.
    pub fn gather_delays(&self) -> u64 {
        self.0.delays.load(Relaxed)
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
