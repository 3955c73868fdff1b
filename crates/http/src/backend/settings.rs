//! What requests read of a backend's configuration, which a reload changes under them.
//!
//! Each value stands alone, so reading one is a plain load from a cache line that nobody writes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use stillwell_config::balance::{HashBy, Method, RetryOn};
use stillwell_config::http::{self, Reuse};

use super::declining::Unwelcome;
use super::driver;
use super::sticky::Sticky;
use crate::source_memory::SourceMemory;

#[derive(Default)]
pub(super) struct Settings {
    /// In microseconds.
    response_timeout: AtomicU64,
    reuse: AtomicU8,
    /// Whether a replayable request goes out again when a pooled connection proves stale.
    pub(super) replays_stale: Switch,
    /// Whether one ever does.
    pub(super) may_replay: Switch,
    pub(super) may_multiplex: Switch,
    /// Spares the others a look at `unwelcome`.
    pub(super) may_decline: Switch,
    pub(super) unwelcome: ArcSwapOption<Unwelcome>,
    pub(super) says_unavailable: Switch,
    /// This and the next are 0 for no limit.
    pub(super) max_requests_per_connection: AtomicU32,
    pub(super) max_idle: AtomicU32,
    pub(super) needs_origin: Switch,
    /// Spares the others a look at `sticky`.
    pub(super) is_sticky: Switch,
    pub(super) sticky: ArcSwapOption<Sticky>,
    pub(super) sources: SourceMemory,
    pub(super) hash_by: ArcSwapOption<HashBy>,
}

#[derive(Default)]
pub(super) struct Switch(AtomicBool);

impl Switch {
    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn set(&self, is_on: bool) {
        self.0.store(is_on, Relaxed);
    }
}

impl Settings {
    pub(super) fn follow(&self, config: &http::Backend) {
        let (balancing, introduces) = (&config.balancing, config.approach.send_proxy.is_some());
        let timeout = u64::try_from(config.response_timeout.as_micros()).unwrap_or(u64::MAX);
        self.response_timeout.store(timeout, Relaxed);
        self.reuse.store(if introduces { Reuse::Never } else { config.reuse } as u8, Relaxed);
        let repeats = balancing.retry_on.iter().any(|&it| it != RetryOn::Unreachable);
        let unwelcome = Unwelcome::of(config).map(Arc::new);
        self.replays_stale.set(config.reuse == Reuse::Auto || config.replay_stale);
        self.may_replay.set(self.replays_stale.is_on() || repeats || unwelcome.is_some());
        self.may_decline.set(unwelcome.is_some());
        self.unwelcome.store(unwelcome);
        self.says_unavailable.set(config.unreachable_status == 503);
        let most_requests = config.max_requests_per_connection.unwrap_or(0);
        self.max_requests_per_connection.store(most_requests, Relaxed);
        self.max_idle.store(config.max_idle_per_server.unwrap_or(0), Relaxed);
        self.may_multiplex.set(driver::may_multiplex(config));
        let hash_by = (balancing.method == Method::Hash)
            .then(|| balancing.hash_by.clone().unwrap_or(HashBy::Source));
        self.sources.follow(balancing.sticky_source);
        self.needs_origin
            .set(introduces || self.sources.is_on() || hash_by == Some(HashBy::Source));
        self.hash_by.store(hash_by.map(Arc::new));
        self.sticky.store(balancing.sticky.as_ref().map(|config| Arc::new(Sticky::new(config))));
        self.is_sticky.set(balancing.sticky.is_some());
    }

    #[inline]
    pub(super) fn response_timeout(&self) -> Duration {
        Duration::from_micros(self.response_timeout.load(Relaxed))
    }

    #[inline]
    pub(super) fn reuse(&self) -> Reuse {
        match self.reuse.load(Relaxed) {
            code if code == Reuse::Never as u8 => Reuse::Never,
            code if code == Reuse::Safe as u8 => Reuse::Safe,
            code if code == Reuse::Aggressive as u8 => Reuse::Aggressive,
            code if code == Reuse::Always as u8 => Reuse::Always,
            _ => Reuse::Auto,
        }
    }
}
