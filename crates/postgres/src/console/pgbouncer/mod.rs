//! PgBouncer's views. Each has the columns of version 1.18 in their order, and then later ones.

mod connections;
mod pools;
mod statistics;

use std::collections::BTreeSet;

pub(super) use statistics::Readings;
use stillwell_config::Address;
use strum::EnumString;

use super::layout::Layout;
use super::table::{Row, row};
use super::{Asker, Console};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum View {
    Version,
    State,
    Config,
    Lists,
    Users,
    Databases,
    Pools,
    Clients,
    Servers,
    Stats,
    StatsTotals,
    StatsAverages,
    Totals,
}

impl View {
    pub(super) fn columns(self) -> &'static str {
        match self {
            Self::Version => "version",
            Self::State => "key value",
            Self::Config => "key value default changeable",
            Self::Lists => "list #items",
            Self::Users => pools::USERS,
            Self::Databases => pools::DATABASES,
            Self::Pools => pools::POOLS,
            Self::Clients | Self::Servers => connections::COLUMNS,
            Self::Stats => statistics::STATS,
            Self::StatsTotals | Self::StatsAverages => statistics::HALF,
            Self::Totals => "name #value",
        }
    }

    pub(super) async fn rows(self, console: &Console, layout: &Layout, asker: &Asker) -> Vec<Row> {
        match self {
            // Monitoring takes the first number for the version whose columns it may expect.
            Self::Version => {
                vec![row![concat!("PgBouncer 1.18.0 (Stillwell ", env!("CARGO_PKG_VERSION"), ")")]]
            }
            Self::State => {
                let is_paused = pools::is_paused(console, &asker.backend, None);
                let word = |holds| if holds { "yes" } else { "no" };
                let states = [("active", !is_paused), ("paused", is_paused), ("suspended", false)];
                states.map(|(state, holds)| row![state, word(holds)]).into()
            }
            Self::Config => config(console, layout, asker),
            Self::Lists => lists(console, layout, asker).await,
            Self::Users => pools::users(console, layout, asker, &console.clients().await.0),
            Self::Databases => pools::databases(console, layout, &console.clients().await.0),
            Self::Pools => pools::pools(console, layout, &console.clients().await),
            Self::Clients => console.clients().await.0.iter().map(connections::client).collect(),
            Self::Servers => connections::servers(console, &console.clients().await.0),
            Self::Stats | Self::StatsTotals | Self::StatsAverages | Self::Totals => {
                statistics::rows(self, console).await
            }
        }
    }
}

/// All of a pgbouncer.ini's settings, or those keys of any other file that have a name there.
fn config(console: &Console, layout: &Layout, asker: &Asker) -> Vec<Row> {
    let word = |is_changeable| if is_changeable { "yes" } else { "no" };
    match console.operations.settings(&asker.listener) {
        Some(settings) => (settings.into_iter())
            .map(|it| row![it.name, it.value, it.default, word(it.is_changeable)])
            .collect(),
        None => (layout.settings(&asker.listener, &asker.backend).into_iter())
            .map(|it| row![it.name, it.value, it.default, word(!it.key.is_empty())])
            .collect(),
    }
}

/// Nothing is allocated ahead, and no lookup is ever waited for, so several are always 0.
async fn lists(console: &Console, layout: &Layout, asker: &Asker) -> Vec<Row> {
    let all @ (clients, logins) = &console.clients().await;
    let connections: usize = console.pools().iter().map(|pool| pool.busy + pool.idle).sum();
    let servers = layout.0.backend.values().flat_map(|backend| &backend.pooling.servers);
    let names = servers.filter_map(|server| match &server.address {
        Address::Host { name, .. } if !server.address.is_local() => Some(name),
        _ => None,
    });
    let lists = [
        ("databases", pools::databases(console, layout, clients).len()),
        ("users", pools::users(console, layout, asker, clients).len()),
        ("pools", pools::pools(console, layout, all).len()),
        ("free_clients", 0),
        ("used_clients", clients.len()),
        ("login_clients", logins.len()),
        ("free_servers", 0),
        ("used_servers", connections),
        ("dns_names", names.collect::<BTreeSet<_>>().len()),
        ("dns_zones", 0),
        ("dns_queries", 0),
        ("dns_pending", 0),
    ];
    lists.map(|(list, items)| row![list, items]).into()
}
