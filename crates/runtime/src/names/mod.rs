//! Servers' names, kept resolved on the control thread so that no dial makes a lookup.

mod dial;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod lookup;
mod record;
mod service;
mod system;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use stillwell_config::dns::Dns;
use stillwell_net::survive;
use tokio::runtime::Handle;
use tokio::sync::watch;

pub(crate) use self::dial::twin;
use self::record::{Outcome, Record};
use crate::runtime::lock;
use crate::{Counters, Metric, Metrics};

const LOOKUPS: Metric = Metric::new("stillwell_dns_lookups_total", "Lookups of servers' names");
const ADDRESSES: Metric =
    Metric::new("stillwell_dns_addresses", "Addresses in the last good answer for each name");

/// Every name that some backend uses.
#[derive(Clone)]
pub struct Names(Arc<Directory>);

struct Directory {
    control: Handle,
    config: watch::Sender<Dns>,
    followed: Mutex<HashMap<String, Arc<Entry>>>,
    lookups: Counters<Outcome>,
}

struct Entry {
    answer: watch::Sender<Answer>,
    /// For each port, the address at which dials begin.
    first_to_try: Mutex<HashMap<u16, IpAddr>>,
}

/// A name is kept resolved for as long as one of these exists.
#[derive(Clone)]
pub struct Name {
    entry: Arc<Entry>,
    answer: watch::Receiver<Answer>,
}

#[derive(Clone, Debug, PartialEq)]
enum Answer {
    Awaited,
    /// No lookup has succeeded yet, and this is why the last did not.
    Missing(String),
    /// Never empty. The preferred family comes first.
    Found(Arc<[IpAddr]>),
}

impl Names {
    pub(crate) fn new(control: Handle, metrics: &Metrics) -> Self {
        let directory = Arc::new(Directory {
            control,
            config: watch::Sender::default(),
            followed: Mutex::default(),
            lookups: metrics.counters(LOOKUPS, &Vec::new(), "outcome"),
        });
        metrics.observe(&directory, |observed, snapshot| {
            let followed = lock(&observed.followed);
            for (name, entry) in followed.iter().filter(|(_, entry)| !entry.answer.is_closed()) {
                let count = entry.answer.borrow().addresses().len() as u64;
                snapshot.gauge(ADDRESSES, vec![("name", name.clone())], count);
            }
        });
        Self(directory)
    }

    /// If that is a change, every name is looked up again at once, and keeps its addresses meanwhile.
    pub fn configure(&self, config: &Dns) {
        self.0.config.send_if_modified(|old| std::mem::replace(old, config.clone()) != *config);
    }

    pub fn follow(&self, name: &str) -> Name {
        let mut followed = lock(&self.0.followed);
        let entry = followed.entry(name.to_owned()).or_insert_with(|| {
            let answer = watch::Sender::new(Answer::Awaited);
            let resolving = Arc::clone(&self.0).keep_resolved(name.to_owned(), answer.clone());
            self.0.control.spawn(resolving);
            Arc::new(Entry { answer, first_to_try: Mutex::default() })
        });
        let mut answer = entry.answer.subscribe();
        answer.mark_changed();
        Name { entry: Arc::clone(entry), answer }
    }
}

impl Directory {
    async fn keep_resolved(self: Arc<Self>, name: String, answer: watch::Sender<Answer>) {
        let (mut record, mut configs) = (Record::default(), self.config.subscribe());
        loop {
            let config = configs.borrow_and_update().clone();
            let result = survive(lookup::look_up(&name, record.source(), &config)).await;
            let result = result.unwrap_or_else(|| Err(lookup::failed("the lookup was cut short")));
            let (was_failing, cause) =
                (record.is_failing(), result.as_ref().err().map(ToString::to_string));
            let (outcome, pause) = record.note(result, &config);
            let addresses = record.addresses();
            match &cause {
                Some(_) if was_failing => {}
                Some(cause) if addresses.is_empty() => {
                    tracing::warn!(%name, ?cause, "cannot resolve a name");
                }
                Some(cause) => {
                    tracing::warn!(%name, ?cause, "cannot resolve a name; keeping its addresses");
                }
                None if was_failing || outcome == Outcome::Changed => {
                    tracing::info!(%name, ?addresses, "resolved a name");
                }
                None => {}
            }
            if outcome == Outcome::Changed {
                answer.send_replace(Answer::Found(addresses.into()));
            } else if let Some(cause) = cause.filter(|_| addresses.is_empty()) {
                answer.send_replace(Answer::Missing(cause));
            }
            self.lookups.count(outcome);
            let _ = tokio::time::timeout(pause, configs.changed()).await;
            let mut followed = lock(&self.followed);
            if answer.is_closed() {
                followed.remove(&name);
                return;
            }
        }
    }
}

impl Name {
    /// Waits for an answer that this handle has not given yet. It is empty only while no lookup
    /// has succeeded.
    pub async fn next(&mut self) -> Vec<IpAddr> {
        // The entry holds the sender, so this can't fail.
        while self.answer.changed().await.is_ok() {
            match &*self.answer.borrow_and_update() {
                Answer::Awaited => {}
                answer => return answer.addresses().to_vec(),
            }
        }
        Vec::new()
    }

    /// Whether a connection to `peer`, once made by this name, is at an address that it has lost.
    pub fn has_withdrawn(&self, peer: SocketAddr) -> bool {
        let answer = self.answer.borrow();
        matches!(&*answer, Answer::Found(addresses) if !addresses.contains(&peer.ip()))
    }
}

impl Answer {
    fn addresses(&self) -> &[IpAddr] {
        match self {
            Self::Found(addresses) => addresses,
            Self::Awaited | Self::Missing(_) => &[],
        }
    }
}
