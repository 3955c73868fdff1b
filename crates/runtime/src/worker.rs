//! The threads: an event loop for each worker, and tokio for everything else.

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use stillwell_net::{EventLoop, Handle, sleep};
use tokio::sync::oneshot;

use crate::panics::keep_running;

/// How often a worker frees spare buffers. Having a near timer at all times has a second use: a new
/// timer costs a system call only if it is the earliest.
const HOUSEKEEPING: Duration = Duration::from_secs(1);

thread_local! {
    static ROW: Cell<usize> = const { Cell::new(0) };
}

/// The calling worker's number. Other threads, which touch pools rarely, pass for worker 0.
#[inline]
pub(crate) fn current() -> usize {
    row().saturating_sub(1)
}

/// One more than the calling worker's number, and 0 on any other thread.
#[inline]
pub(crate) fn row() -> usize {
    ROW.get()
}

/// Stops its thread, and waits for it, when it is dropped.
pub(crate) struct Thread(Option<(Stop, JoinHandle<()>)>);

type Stop = Box<dyn FnOnce() + Send + Sync>;

impl Thread {
    pub(crate) fn control() -> io::Result<(Self, tokio::runtime::Handle)> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        // Blocking threads only read the resolver's files and hash passwords.
        let runtime =
            builder.enable_all().max_blocking_threads(64).thread_name("blocking").build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel::<()>());
        let run = move || {
            let _ = runtime.block_on(stopped);
            // Their work can't be interrupted, and must not hold up the exit.
            runtime.shutdown_background();
        };
        Ok((Self::start("control".to_owned(), run, || drop(stop))?, handle))
    }

    /// Off the warm path, its tasks may use tokio: `control` runs their timers and blocking calls.
    pub(crate) fn worker(
        index: usize,
        control: tokio::runtime::Handle,
    ) -> io::Result<(Self, Handle)> {
        Self::with_event_loop(format!("worker-{index}"), index + 1, control)
    }

    pub(crate) fn checks(control: tokio::runtime::Handle) -> io::Result<(Self, Handle)> {
        Self::with_event_loop("checks".to_owned(), 0, control)
    }

    fn with_event_loop(
        name: String,
        row: usize,
        control: tokio::runtime::Handle,
    ) -> io::Result<(Self, Handle)> {
        let event_loop = EventLoop::new()?;
        let (handle, stopper) = (event_loop.handle(), event_loop.handle());
        handle.spawn(|| keep_running(keep_house));
        let run = move || {
            ROW.set(row);
            let _entered = control.enter();
            if let Err(error) = event_loop.run() {
                // Clients would still be handed to this worker, and never served.
                tracing::error!(%error, "a worker cannot wait for events");
                crate::log::flush();
                std::process::abort();
            }
            crate::balanced::release_local(false);
        };
        Ok((Self::start(name, run, move || stopper.stop())?, handle))
    }

    fn start(
        name: String,
        run: impl FnOnce() + Send + 'static,
        stop: impl FnOnce() + Send + Sync + 'static,
    ) -> io::Result<Self> {
        Ok(Self(Some((Box::new(stop), thread::Builder::new().name(name).spawn(run)?))))
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            stop();
            let _ = thread.join();
        }
    }
}

async fn keep_house() {
    loop {
        sleep(HOUSEKEEPING).await;
        stillwell_net::trim_stocks();
        crate::balanced::release_local(true);
    }
}

/// How to reach each worker, and how many clients it has.
pub(crate) struct Workers {
    handles: Box<[Handle]>,
    loads: Box<[CachePadded<AtomicUsize>]>,
}

impl Workers {
    pub(crate) fn new(handles: Vec<Handle>) -> Self {
        Self {
            loads: handles.iter().map(|_| CachePadded::default()).collect(),
            handles: handles.into(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.handles.len()
    }

    pub(crate) fn handles(&self) -> impl Iterator<Item = &Handle> {
        self.handles.iter()
    }

    pub(crate) fn spawn<F: Future<Output = ()> + 'static>(
        &self,
        worker: usize,
        task: impl FnOnce() -> F + Send + 'static,
    ) {
        self.handles[worker].spawn(task);
    }

    pub(crate) fn run(&self, worker: usize, work: impl FnOnce() + Send + 'static) {
        self.handles[worker].run(work);
    }

    /// Has every worker call `work`, after the tasks that have been woken so far have run. They do
    /// so whether or not the answers are awaited.
    pub(crate) fn on_each<T: Send + 'static, W: FnOnce() -> T + Clone + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Vec<T>> + Send + use<T, W> {
        let ask = |handle: &Handle| {
            let (work, (reply, answer)) = (work.clone(), oneshot::channel());
            handle.spawn(async move || drop(reply.send(work())));
            answer
        };
        let answers: Vec<_> = self.handles.iter().map(ask).collect();
        async move {
            let mut all = Vec::new();
            for answer in answers {
                all.extend(answer.await.ok());
            }
            all
        }
    }

    pub(crate) fn loads(&self) -> impl Iterator<Item = usize> {
        self.loads.iter().map(|load| load.load(Ordering::Relaxed))
    }

    /// Counts a new client against the worker that has the fewest. The calling worker wins a tie,
    /// which saves waking another thread.
    pub(crate) fn assign(&self) -> usize {
        let here = current();
        let lightest =
            self.loads().enumerate().min_by_key(|&(worker, load)| (load, worker != here));
        let worker = lightest.map_or(here, |(worker, _)| worker);
        self.loads[worker].fetch_add(1, Ordering::Relaxed);
        worker
    }

    pub(crate) fn unassign(&self, worker: usize) {
        self.loads[worker].fetch_sub(1, Ordering::Relaxed);
    }
}
