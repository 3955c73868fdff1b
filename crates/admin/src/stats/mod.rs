//! HAProxy's statistics, page and runtime API.
//!
//! A [`survey`] joins the configuration with what the runtime reports. [`rows`] makes HAProxy's
//! table of that, which [`table`] and [`exporter`] print for a [`page`] or a [`socket`].

mod exporter;
mod form;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod info;
mod options;
mod orders;
mod page;
mod rows;
mod socket;
mod survey;
mod table;
mod trends;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use stillwell_config::Config;
use stillwell_runtime::Runtime;
use stillwell_runtime::operations::Operations;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::time::MissedTickBehavior;

pub(crate) use self::page::Site;
pub(crate) use self::socket::accept;
use self::survey::Proxy;
use self::trends::{Idleness, Subject, Trend};

/// Each takes memory in proportion to the servers, and strangers may ask for them.
const PAGES_AT_ONCE: usize = 4;

pub(crate) struct Statistics {
    operations: Operations,
    control: Handle,
    /// Empty while nothing shows statistics.
    config: watch::Sender<Arc<Config>>,
    trends: Mutex<HashMap<Subject, Trend>>,
    idleness: Mutex<Idleness>,
    turns: Arc<Semaphore>,
}

impl Statistics {
    pub(crate) fn start(runtime: &Runtime) -> Arc<Self> {
        let this = Arc::new(Self {
            operations: runtime.operations().clone(),
            control: runtime.control().clone(),
            config: watch::Sender::default(),
            trends: Mutex::default(),
            idleness: Mutex::new(Idleness::new()),
            turns: Arc::new(Semaphore::new(PAGES_AT_ONCE)),
        });
        this.control.spawn(follow_trends(Arc::downgrade(&this), this.config.subscribe()));
        this
    }

    pub(crate) fn configure(&self, config: &Config) {
        let kept = if config.keeps_stats() { config.clone() } else { Config::default() };
        self.config.send_replace(Arc::new(kept));
    }

    fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.borrow())
    }

    fn survey<'c>(&self, config: &'c Config) -> Vec<Proxy<'c>> {
        let mut proxies = survey::take(config, &self.operations);
        trends::note(&mut self.trends(), &mut proxies, false);
        proxies
    }

    fn idleness(&self) -> MutexGuard<'_, Idleness> {
        self.idleness.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn trends(&self) -> MutexGuard<'_, HashMap<Subject, Trend>> {
        self.trends.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn follow_trends(statistics: Weak<Statistics>, mut config: watch::Receiver<Arc<Config>>) {
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        seconds.tick().await;
        let Ok(config) = config.wait_for(|it| it.keeps_stats()).await.map(|it| Arc::clone(&it))
        else {
            return;
        };
        let Some(statistics) = statistics.upgrade() else { return };
        let mut proxies = survey::take(&config, &statistics.operations);
        trends::note(&mut statistics.trends(), &mut proxies, true);
        statistics.idleness().note(statistics.operations.status().workers);
    }
}
