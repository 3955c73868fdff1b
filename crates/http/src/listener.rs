//! What the clients of one listener share.

use std::collections::BTreeMap;
use std::sync::Arc;

use stillwell_config::{Section, http};
use stillwell_runtime::log::AccessLog;
use stillwell_runtime::{Client, Rollout, Runtime, StartError};

use crate::backend::Backend;
use crate::metrics::ListenerCounters;
use crate::report::{Reporter, Statistics};
use crate::rules::{Commons, Route, Routes, Rules, TcpRules, Venue};
use crate::transport::Entrance;
use crate::{Backends, PROTOCOL};

/// One that a reload has not changed stays the same `Arc`, so its clients notice nothing.
#[derive(Default)]
pub(crate) struct Listeners {
    by_name: BTreeMap<String, Arc<Listener>>,
    routes: Routes,
}

impl Listeners {
    pub(crate) fn apply(
        &mut self,
        rollout: &mut Rollout<'_>,
        section: &Section<http::Listener, http::Backend>,
        backends: &Backends,
        commons: &Arc<Commons>,
        statistics: Statistics<'_>,
    ) -> Result<(), StartError> {
        let (routes, mut by_name) = (self.routes.next(section, backends), BTreeMap::new());
        for (name, config) in &section.listener {
            let before = self.by_name.get(name);
            let same = before.filter(|it| Reporter::fits(it.reporter.as_deref(), statistics));
            let listener = match same.filter(|it| it.is_made_of(config, &routes)) {
                Some(listener) => Arc::clone(listener),
                None => {
                    let before = before.map(Arc::as_ref);
                    let venue = Venue { listener: name.clone(), commons: Arc::clone(commons) };
                    Arc::new(Listener::new(
                        rollout.runtime(),
                        &venue,
                        config,
                        &routes,
                        statistics,
                        before,
                    )?)
                }
            };
            by_name.insert(name.clone(), listener);
        }
        for (name, listener) in &by_name {
            rollout.listen(PROTOCOL, name, &listener.config.listening, Arc::clone(listener));
        }
        *self = Self { by_name, routes };
        Ok(())
    }
}

pub(crate) struct Listener {
    pub(crate) config: http::Listener,
    /// `None` if clients begin with HTTP itself.
    pub(crate) entrance: Option<Arc<Entrance>>,
    pub(crate) connection_rules: Option<TcpRules>,
    /// `None` if every request goes to `backend` as it is.
    pub(crate) rules: Option<Rules>,
    pub(crate) backend: Option<Arc<Backend>>,
    pub(crate) counters: ListenerCounters,
    pub(crate) access_log: Option<AccessLog>,
    pub(crate) reporter: Option<Box<Reporter>>,
    /// To all the backends that it names.
    routes: BTreeMap<String, Route>,
}

impl Listener {
    /// It takes over from the one `before` whatever that has learned and is still true.
    fn new(
        runtime: &Runtime,
        venue: &Venue,
        config: &http::Listener,
        routes: &Routes,
        statistics: Statistics<'_>,
        before: Option<&Self>,
    ) -> Result<Self, StartError> {
        let name = &venue.listener;
        let find = |backend: &str| match routes.get(backend) {
            Some(route) => Ok((backend.to_owned(), route.clone())),
            None => Err(StartError::UnknownBackend {
                protocol: PROTOCOL,
                part: "listener",
                name: name.to_owned(),
                backend: backend.to_owned(),
            }),
        };
        let default = config.listening.backend.as_deref();
        let named = config.policy.backends().chain(default);
        let routes = named.map(find).collect::<Result<BTreeMap<_, _>, _>>()?;
        let (entrance, rules) =
            (before.and_then(|it| it.entrance.as_ref()), before.and_then(|it| it.rules.as_ref()));
        let (guards, old_guards) =
            (&config.policy.connection_rules, before.and_then(|it| it.connection_rules.as_ref()));
        Ok(Self {
            config: config.clone(),
            reporter: Reporter::new(name, &config.reporting, true, statistics),
            entrance: Entrance::for_http(runtime, name, config, entrance)?,
            connection_rules: TcpRules::new(runtime, venue, guards, old_guards),
            rules: Rules::new(runtime.metrics(), venue, config, &routes, rules),
            backend: default.and_then(|name| routes.get(name)).map(|it| Arc::clone(&it.backend)),
            counters: ListenerCounters::new(runtime.metrics(), name),
            access_log: AccessLog::new(runtime.metrics(), PROTOCOL, name, &config.listening),
            routes,
        })
    }

    fn is_made_of(&self, config: &http::Listener, routes: &Routes) -> bool {
        self.config == *config
            && self.routes.iter().all(|(name, own)| routes.get(name).is_some_and(|it| it.is(own)))
    }

    /// Moves a client that is past its handshake to the listener that has replaced its own, if one
    /// has. If the handshake might not have passed there, the client is to leave and make another.
    #[cold]
    pub(crate) fn follow(self: &mut Arc<Self>, client: &Client) {
        let Some(renewed) = client.renewed::<Self>() else { return };
        if !Entrance::admit_alike(self.entrance.as_deref(), renewed.entrance.as_deref()) {
            client.card.dismiss();
        }
        *self = renewed;
    }

    /// Whether anything will ask where a client comes from.
    #[inline]
    pub(crate) fn needs_origin(&self) -> bool {
        self.rules.is_some()
            || self.reporter.as_ref().is_some_and(|it| it.log.is_some())
            || self.backend.as_ref().is_some_and(|backend| backend.needs_origin())
    }
}
