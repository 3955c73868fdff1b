//! Starting a backend, and changing it in place.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use stillwell_config::balance::ServerState;
use stillwell_config::postgres as config;
use stillwell_runtime::operations::ServerOverride;
use stillwell_runtime::{Backend, Runtime, StartError, keep_running};
use tokio::task::AbortHandle;

use super::stations::Stations;
use super::{Driver, Edition, Pools, Servers, Setting, labels};
use crate::catalog::Watches;
use crate::cluster::Cluster;
use crate::login::{Credential, Verifier};
use crate::{PROTOCOL, listen, lock, routing, session, tls};

/// What only reloads and operators' commands touch.
#[derive(Default)]
pub(super) struct Upkeep {
    /// By the servers' labels.
    pub(super) overrides: BTreeMap<String, ServerOverride>,
    /// What is wanted of each listed server, by its slot, and since when.
    pub(super) states: BTreeMap<usize, (ServerState, SystemTime)>,
    ageing: Option<Task>,
    reserve: Option<Task>,
}

/// A task of the control thread, which ends when this is dropped.
pub(super) struct Task(AbortHandle);

impl Task {
    pub(super) fn spawn<F: Future<Output = ()> + Send + 'static>(
        runtime: &Runtime,
        begin: impl FnMut() -> F + Send + 'static,
    ) -> Self {
        Self(runtime.control().spawn(keep_running(begin)).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Servers {
    pub(crate) fn start(
        runtime: &Runtime,
        name: &str,
        setting: Setting<'_>,
    ) -> Result<Arc<Self>, StartError> {
        let (config, metrics, labels) = (setting.config, runtime.metrics(), labels(name));
        let (cluster, stations) =
            (Cluster::new(runtime, name), Stations::new(&config.pooling.servers));
        let connector = tls::connector(name, config)?;
        let transport =
            tls::Transport::new(connector, config, stations.addresses(), runtime.names());
        let driver = Driver::new(transport, config, Arc::clone(&cluster));
        let backend = Backend::start(runtime, PROTOCOL, name, &config.pooling, driver)?;
        let slots = stations.addresses().keys().copied().collect();
        let servers = Arc::new_cyclic(|this| Self {
            course: Default::default(),
            statements: session::Store::start(metrics, &labels, config),
            routing: routing::Router::new(metrics, &labels),
            pools: Pools::start(runtime, &labels, &backend, this.clone()),
            listening: listen::Shared::new(metrics, &labels),
            edition: ArcSwap::from_pointee(Edition::new(setting, slots)),
            open: ArcSwap::default(),
            rearranged: Default::default(),
            lobby: backend.add_server(None),
            name: name.to_owned(),
            verifier: Verifier::new(metrics, &labels, config),
            stations: Mutex::new(stations),
            upkeep: Mutex::default(),
            backend,
            cluster,
        });
        servers.backend.set_overseer(Arc::<Self>::downgrade(&servers));
        let mut upkeep = lock(&servers.upkeep);
        upkeep.overrides = runtime.operations().server_overrides(PROTOCOL, name);
        servers.take_up(runtime, &mut upkeep, None)?;
        drop(upkeep);
        Ok(servers)
    }

    /// Tells whether anything has changed, so that its clients have another pool to move to.
    pub(crate) fn reconfigure(
        self: &Arc<Self>,
        runtime: &Runtime,
        setting: Setting<'_>,
    ) -> Result<bool, StartError> {
        let (old, config, mut upkeep) =
            (self.edition.load_full(), setting.config, lock(&self.upkeep));
        self.cluster.attach(|_| true);
        if !self.backend.reinstate() && old.is_of(&setting) {
            return Ok(false);
        }
        let connector = tls::connector(&self.name, config)?;
        let mut stations = lock(&self.stations);
        let slots = stations.place(&self.backend, &config.pooling.servers);
        let transport =
            tls::Transport::new(connector, config, stations.addresses(), runtime.names());
        drop(stations);
        self.backend.driver().reconfigure(transport, config);
        let new = Arc::new(Edition::new(setting, slots));
        self.backend.change_limits(|| {
            self.edition.store(Arc::clone(&new));
            self.backend.reconfigure(&config.pooling);
            self.apply_limits();
        });
        self.statements.set_limit(config.max_prepared_bytes);
        let is_elsewhere = !old.slots.iter().any(|slot| new.slots.contains(slot));
        let asks_anew = is_elsewhere || dials_otherwise(&old.config, config);
        self.verifier.reconfigure(runtime.metrics(), &labels(&self.name), config, asks_anew);
        self.replace_passwords(&old, &new);
        self.take_up(runtime, &mut upkeep, Some(&old))?;
        self.replace_connections(&old, &new);
        if is_elsewhere {
            // What servers have said, of a password or a catalog, is not known of these.
            self.retire(None, Duration::ZERO);
            self.statements.note_schema_change();
        }
        Ok(true)
    }

    /// Starts and stops the tasks that the latest edition calls for, and sends clients its way.
    fn take_up(
        self: &Arc<Self>,
        runtime: &Runtime,
        upkeep: &mut Upkeep,
        old: Option<&Edition>,
    ) -> Result<(), StartError> {
        let edition = self.edition.load_full();
        let Edition { config, site, slots, .. } = &*edition;
        let moved_from = old.filter(|old| !Arc::ptr_eq(&old.site, site));
        moved_from.inspect(|old| old.site.leave(self));
        site.join(self);
        site.watches.serve(config);
        let interval = config.catalog_interval;
        if moved_from.is_some() || old.is_none_or(|old| old.config.catalog_interval != interval) {
            let watches = Arc::downgrade(&site.watches);
            let ageing = move || Watches::age_every(watches.clone(), interval);
            upkeep.ageing = Some(Task::spawn(runtime, ageing));
        }
        let this = Arc::downgrade(self);
        let tend = || Task::spawn(runtime, move || Self::tend_reserves(this.clone()));
        upkeep.reserve = edition.has_reserve().then(|| upkeep.reserve.take().unwrap_or_else(tend));
        self.course.is_round_robin.store(config.round_robin, Ordering::Relaxed);
        self.follow_names(runtime, slots);
        let is_monitored = config.cluster.monitor.is_some();
        if !is_monitored {
            self.in_use().inspect(|&server| _ = self.course.set_current(server));
            self.course.is_monitored.store(false, Ordering::Release);
        }
        let redials = old.is_some_and(|old| dials_otherwise(&old.config, config));
        self.cluster.reconfigure(runtime, self, &self.wanted(upkeep), redials)?;
        self.course.is_monitored.store(is_monitored, Ordering::Release);
        self.arrange(upkeep);
        Ok(())
    }

    /// Closes, as they fall idle, the connections that would now be made otherwise or not at all.
    fn replace_connections(&self, old: &Edition, new: &Edition) {
        let [was_monitored, is_monitored] =
            [old, new].map(|it| it.config.cluster.monitor.is_some());
        if is_monitored && !was_monitored {
            // None has had its server's role confirmed, and waiters are now to follow the view.
            self.turn_away(|_| true);
        } else if !is_monitored && old.slots != new.slots {
            // Whoever waits for a lone server that is down may now have another to try.
            self.turn_away(|connections| connections == 0);
        }
        let redials = dials_otherwise(&old.config, &new.config);
        let (driver, old_target) = (self.backend.driver(), old.config.target());
        let is_retargeted = old_target != new.config.target() || was_monitored != is_monitored;
        for &server in &new.slots {
            if redials || is_retargeted && driver.was_admitted_otherwise(server, old_target) {
                self.backend.retire_server(server);
            }
            if redials || is_retargeted || old.config.password != new.config.password {
                self.backend.forgive(server);
            }
        }
        for stock in self.pools.stocks(None) {
            let leads_here = |edition: &Edition| edition.leads_to(&self.name, &stock.identity);
            if leads_here(old) && !leads_here(new) {
                stock.keys_in_use().for_each(|key| self.backend.retire(key, Duration::ZERO));
            }
        }
    }

    fn replace_passwords(&self, old: &Edition, new: &Edition) {
        for stock in self.pools.stocks(None) {
            let password = new.forced_password(&stock.identity);
            if password != old.forced_password(&stock.identity) {
                stock.identity.account.reconfigure(password.map(Credential::configured).as_ref());
                stock.keys_in_use().for_each(|key| self.backend.forgive(key.server()));
            }
        }
    }

    /// A users file has other entries than before. `changed` has what it now gives servers for each
    /// of those users.
    pub(crate) fn replace_credentials(&self, changed: &BTreeMap<Vec<u8>, Option<Arc<Credential>>>) {
        let (edition, stocks) = (self.edition.load_full(), self.pools.stocks(None));
        let borrowers = stocks.iter().map(|stock| &stock.identity).filter(|identity| {
            identity.terms.forces_user && edition.forced_password(identity).is_none()
        });
        let borrowers = borrowers.map(|identity| Arc::clone(&identity.account));
        let mut is_any = false;
        for account in self.pools.accounts(None).into_iter().chain(borrowers) {
            if let Some(credential) = changed.get(&account.names.user) {
                account.reconfigure(credential.as_ref());
                is_any = true;
            }
        }
        edition.slots.iter().filter(|_| is_any).for_each(|&server| self.backend.forgive(server));
    }

    /// The configuration no longer has it. It lasts until its last client has moved or gone.
    pub(crate) fn withdraw(&self) {
        self.cluster.stop_commands();
        self.backend.withdraw();
    }
}

fn dials_otherwise(old: &config::Backend, new: &config::Backend) -> bool {
    (&old.tls, old.pooling.tcp) != (&new.tls, new.pooling.tcp)
}
