//! A backend as operators see and steer it, whatever its protocol.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use stillwell_pool::{BudgetName, Census, KeyReport};

use super::{Backend, Driver, Key, PoolName};
use crate::operations::{ConnectionRow, PoolRow, Seconds, ServerOverride, ServerRow};
use crate::runtime::lock;
use crate::succession::Allot;

/// Whoever chooses among a backend's servers.
pub trait Overseer: Send + Sync {
    /// In the order of the configuration.
    fn servers(&self) -> Vec<ServerRow>;

    /// Puts these, by the servers' labels, in the place of the overrides that it had.
    fn steer(&self, overrides: &BTreeMap<String, ServerOverride>);

    /// An operator has enabled this server, which it may have been keeping out by itself.
    fn attach(&self, _label: &str) {}

    /// Gives a server another address than the configured one, and tells whether it could.
    fn move_server(&self, _label: &str, _address: &stillwell_config::Address) -> bool {
        false
    }

    /// `None` if it keeps no statistics.
    fn report(&self) -> Option<crate::operations::BackendReport> {
        None
    }

    /// Those who wait for a server to be chosen, and so are at no pool yet.
    fn queue(&self) -> Option<PoolRow> {
        None
    }

    /// Like [`Pool::share`](stillwell_pool::Pool::share), for the limits that it keeps itself. Their
    /// names must be the same in the next process. `None` ends the sharing.
    fn share(&self, _allot: Option<&mut Allot<'_>>) {}

    /// What it knows of its servers' health, for the process that takes over.
    fn verdicts(&self) -> serde_json::Value {
        serde_json::Value::Null
    }

    /// They may come from another version, and name other servers.
    fn adopt_verdicts(&self, _verdicts: &serde_json::Value) {}
}

/// Picks pools. It must not call the backend.
pub(crate) type Picker = dyn Fn(&PoolName) -> bool + Send + Sync;
pub(crate) type Choice = Box<Picker>;

/// A [`Backend`] of any protocol.
pub(crate) trait Pooled: Send + Sync {
    fn protocol(&self) -> &'static str;

    fn name(&self) -> &str;

    fn is_withdrawn(&self) -> bool;

    fn overseer(&self) -> Option<Arc<dyn Overseer>>;

    fn pools(&self) -> Vec<PoolRow>;

    fn connections(&self) -> Vec<ConnectionRow>;

    /// Pauses the pools that `paused` picks, now or when they are made, and resumes all others.
    fn set_paused(&self, paused: Choice);

    /// Replaces the connections of the pools that `chosen` picks, given their servers' labels.
    fn reconnect(&self, chosen: &dyn Fn(&str, &PoolName) -> bool);

    /// Closes up to `count` idle connections, and tells how many.
    fn shed(&self, count: usize) -> usize;

    /// Closes every idle connection, and keeps no warm minimum from now on.
    fn wind_down(&self);

    /// Has `allot` divide each limit between this process and others, or with `None` ends that.
    fn share(&self, allot: Option<&mut Allot<'_>>);
}

/// What is known of a connection, wherever it is.
pub(super) struct Tag<D: Driver> {
    key: Weak<Key<D>>,
    opened: Instant,
    process: Option<u32>,
    is_tls: bool,
}

impl<D: Driver> Backend<D> {
    pub fn set_overseer(&self, overseer: Weak<dyn Overseer>) {
        *lock(&self.overseer) = Some(overseer);
    }

    /// Lists a new connection until it is closed, and gives its id.
    pub(super) fn tag(&self, key: &Arc<Key<D>>, process: Option<u32>, is_tls: bool) -> u64 {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (id, key) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), Arc::downgrade(key));
        lock(&self.tags).insert(id, Tag { key, opened: Instant::now(), process, is_tls });
        id
    }

    fn label(&self, key: &Key<D>) -> Option<String> {
        self.server(key.server()).map(|(server, _)| server.label())
    }
}

impl<D: Driver> Pooled for Backend<D> {
    fn protocol(&self) -> &'static str {
        self.protocol
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn is_withdrawn(&self) -> bool {
        self.is_withdrawn.load(Ordering::Relaxed)
    }

    fn overseer(&self) -> Option<Arc<dyn Overseer>> {
        lock(&self.overseer).as_ref()?.upgrade()
    }

    /// Keys that differ in nothing that an operator can name are one pool.
    fn pools(&self) -> Vec<PoolRow> {
        let (now, mut rows) = (Instant::now(), BTreeMap::<_, PoolRow>::new());
        for report in self.pool.reports(now) {
            let KeyReport { key, census, closing, obstacle, last_error, .. } = report;
            let (server, PoolName { database, user }) = (self.label(&key), D::name(key.identity()));
            let member = self.roster().and_then(|roster| roster.find_member(key.server()));
            let is_gone = member.is_some_and(|member| member.is_withdrawn());
            if (server.is_none() || is_gone) && census == Census::default() {
                continue;
            }
            let row =
                rows.entry((database.clone(), user.clone(), server.clone())).or_insert_with(|| {
                    let (protocol, backend) = (self.protocol, self.name.clone());
                    PoolRow { protocol, backend, server, database, user, ..PoolRow::default() }
                });
            row.size = row.size.max(report.limit);
            row.opening += census.opening;
            row.busy += census.busy;
            row.idle += census.idle;
            row.closing += closing;
            row.waiting += census.waiting;
            row.paused |= report.is_paused;
            row.is_refused |= matches!(last_error.as_deref(), Some(super::DialError::Refused(_)));
            row.last_error = row.last_error.take().or(last_error.map(|error| error.to_string()));
            let wait =
                report.waiting_since.map(|since| Seconds(now.saturating_duration_since(since)));
            if let Some((waiting_for, limit)) = obstacle.filter(|_| wait > row.longest_wait) {
                (row.longest_wait, row.waiting_for, row.limit) = (wait, Some(waiting_for), limit);
            }
        }
        rows.into_values().chain(self.overseer().and_then(|overseer| overseer.queue())).collect()
    }

    fn connections(&self) -> Vec<ConnectionRow> {
        let copy =
            |(&id, tag): (&u64, &Tag<D>)| (id, Tag::<D> { key: Weak::clone(&tag.key), ..*tag });
        let tags: Vec<_> = lock(&self.tags).iter().map(copy).collect();
        let row = |(id, tag): (u64, Tag<D>)| {
            let key = tag.key.upgrade()?;
            let ((server, address), name) = (self.server(key.server())?, D::name(key.identity()));
            Some(ConnectionRow {
                id,
                protocol: self.protocol,
                backend: self.name.clone(),
                server: server.label(),
                address: address.to_string(),
                database: name.database,
                user: name.user,
                process: tag.process,
                age: Seconds(tag.opened.elapsed()),
                tls: tag.is_tls,
                ..ConnectionRow::default()
            })
        };
        tags.into_iter().filter_map(row).collect()
    }

    fn set_paused(&self, paused: Choice) {
        let (is_whole, paused) = (paused(&PoolName::default()), Arc::<Picker>::from(paused));
        let of_keys = Arc::clone(&paused);
        self.visit(|pool, call| {
            pool.set_paused(call, move |key| of_keys(&D::name(key.identity())))
        });
        self.roster().inspect(|roster| roster.set_paused(is_whole));
        self.pauses.send_replace(Some(paused));
    }

    fn reconnect(&self, chosen: &dyn Fn(&str, &PoolName) -> bool) {
        for KeyReport { key, .. } in self.pool.reports(Instant::now()) {
            if self.label(&key).is_some_and(|server| chosen(&server, &D::name(key.identity()))) {
                D::note_reconnect(key.identity());
                self.retire(&key, Duration::ZERO);
            }
        }
    }

    fn shed(&self, count: usize) -> usize {
        self.visit(|pool, call| pool.shed(call, count))
    }

    fn wind_down(&self) {
        self.visit(|pool, call| pool.wind_down(call));
    }

    /// Processes of different versions meet by these names, so they must never change.
    fn share(&self, allot: Option<&mut Allot<'_>>) {
        let (protocol, backend, overseer) = (self.protocol, &self.name, self.overseer());
        let Some(allot) = allot else {
            overseer.inspect(|overseer| overseer.share(None));
            return self.visit(|pool, call| pool.stop_sharing(call));
        };
        let mut allot = |name: &dyn Display, standing| {
            allot(&format_args!("{protocol} {backend} {name}"), standing)
        };
        overseer.inspect(|overseer| overseer.share(Some(&mut allot)));
        let servers: Vec<_> = (0..self.pool.servers()).map(|slot| self.server(slot)).collect();
        self.visit(|pool, call| {
            pool.share(call, |name, standing| match name {
                BudgetName::Backend => allot(&"connections", standing),
                BudgetName::Server(slot) => match servers.get(slot) {
                    Some(Some((_, address))) => allot(&format_args!("server {address}"), standing),
                    _ => 0,
                },
                BudgetName::Group(name) => {
                    allot(&format_args!("group {}", name.escape_ascii()), standing)
                }
            });
        });
    }
}
