//! What follows a panic: it is logged and counted, and a service that it has ended begins again.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::panic::{self, PanicHookInfo};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::thread;
use std::time::Duration;

use stillwell_net::survive;
use tracing::Level;

use crate::metrics::{Metric, Metrics};

const PANICS: Metric =
    Metric::new("stillwell_panics_total", "Panics, each of which is a bug in Stillwell");

/// Keeps a service that panics whenever it begins from being a busy loop.
const PAUSE: Duration = Duration::from_millis(250);

static COUNT: LazyLock<Arc<AtomicU64>> = LazyLock::new(Arc::default);

/// Runs what `begin` gives, and again whenever that has panicked. It is for work that nobody would
/// miss until something had stopped: any thread of the runtime may run it.
pub async fn keep_running<F: Future<Output = ()>>(mut begin: impl FnMut() -> F) {
    while survive(begin()).await.is_none() {
        recover().await;
    }
}

/// The pause of [`keep_running`], for a loop that keeps its own state.
pub async fn recover() {
    tokio::time::sleep(PAUSE).await;
}

/// The usual hook writes to standard error itself, and so waits for whoever reads that.
pub(crate) fn observe(metrics: &Metrics) {
    static IS_HOOKED: Once = Once::new();
    IS_HOOKED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            COUNT.fetch_add(1, Ordering::Relaxed);
            // A panic of the main thread ends the process, and the log's thread with it.
            match thread::current().name() {
                Some(name) if name != "main" && tracing::enabled!(Level::ERROR) => log(name, panic),
                _ => usual(panic),
            }
        }));
    });
    metrics.observe(&COUNT, |count, snapshot| {
        snapshot.counter(PANICS, Vec::new(), count.load(Ordering::Relaxed));
    });
}

fn log(thread: &str, panic: &PanicHookInfo<'_>) {
    let place = panic.location().map(ToString::to_string).unwrap_or_default();
    let (cause, backtrace) = (panic.payload_as_str().unwrap_or_default(), Backtrace::capture());
    let backtrace =
        (backtrace.status() == BacktraceStatus::Captured).then(|| backtrace.to_string());
    tracing::error!(%thread, cause, backtrace, "a task panicked at {place}, which is a bug");
}
