//! From the proxies to the draft.

use super::proxy::{Mode, Proxy};
use super::{Context, observing, rules};
use crate::import::draft::{Item, Table};

/// One proxy's share of the draft.
pub(super) struct Parts<'p> {
    pub(super) proxy: &'p Proxy,
    /// Its `mode`, but HTTP for a TCP frontend that leads only to HTTP backends.
    pub(super) protocol: Mode,
    /// What all of its listeners have. Nothing comes of it in a `backend`.
    pub(super) listener: Table,
    /// A frontend has a listener for each set of `bind` lines that are alike but for the address.
    pub(super) listener_names: Vec<String>,
    /// Nothing comes of it in a `frontend`, nor in a `listen` that has no server and that no other
    /// proxy leads to. It has the proxy's name.
    pub(super) backend: Table,
    /// One for each of the proxy's servers.
    pub(super) servers: Vec<Table>,
}

pub(super) fn draft(proxies: &[Proxy], context: &mut Context<'_, '_>) -> Table {
    let mut draft = std::mem::take(&mut context.global.draft);
    let mut all: Vec<_> = proxies.iter().filter(|it| !it.is_disabled).map(Parts::of).collect();
    rules::finish(&mut all, &mut draft, context);
    observing::finish(&mut all, &mut draft, context);
    all.into_iter().for_each(|parts| parts.add_to(&mut draft));
    draft
}

impl<'p> Parts<'p> {
    fn of(proxy: &'p Proxy) -> Self {
        let mut listener = Table::new();
        for bind in &proxy.binds {
            listener.push("address", &bind.value, &bind.place);
        }
        if let Some(backend) = &proxy.default_backend {
            listener.set("backend", &backend.value, &backend.place);
        } else if !proxy.servers.is_empty() {
            listener.imply("backend", &proxy.name);
        }
        let servers = (proxy.servers.iter())
            .map(|server| Table::new().with("name", &server.name).with("address", &server.address))
            .collect();
        let listener_names = proxy.binds.iter().take(1).map(|_| proxy.name.clone()).collect();
        Self {
            proxy,
            protocol: proxy.mode,
            listener,
            listener_names,
            backend: Table::new(),
            servers,
        }
    }

    fn add_to(mut self, draft: &mut Table) {
        let (proxy, protocol) = (self.proxy, self.protocol.table());
        let item = |table: Table| Item { value: table.into(), place: Some(proxy.place.clone()) };
        for name in &self.listener_names {
            draft.table(&[protocol, "listener"], None).put(name, item(self.listener.clone()));
        }
        for (table, server) in self.servers.into_iter().zip(&proxy.servers) {
            self.backend.push("servers", table, &server.place);
        }
        if !proxy.servers.is_empty() {
            draft.table(&[protocol, "backend"], None).put(&proxy.name, item(self.backend));
        }
    }
}
