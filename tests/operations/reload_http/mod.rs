//! HTTP and TCP backends that change while they serve.

mod dialling;
mod health;
mod limits;
mod load;
mod servers;
mod settings;
mod steering;

use std::ops::Deref;

use serde_json::Value;

use crate::support::farm::{Farm, Server, tally};
use crate::support::wire::GET;
use crate::support::{Proxy, wait_until};

/// Servers `a`, `b` and `c`, of which the backend `app` has some.
struct Site {
    farm: Farm,
    protocol: &'static str,
}

impl Site {
    /// Each of `servers` is a letter, and may go on with keys of its table.
    fn start(protocol: &'static str, servers: &[&str], keys: &str) -> Self {
        let started: Vec<_> = ['a', 'b', 'c'].map(Server::start).into();
        let proxy = Proxy::start(&config(protocol, &started, servers, keys));
        Self { farm: Farm { proxy, servers: started }, protocol }
    }

    fn http(servers: &[&str], keys: &str) -> Self {
        Self::start("http", servers, keys)
    }

    #[track_caller]
    fn reload(&self, servers: &[&str], keys: &str) {
        self.proxy.reload(&config(self.protocol, &self.servers, servers, keys));
    }

    /// Which servers answer twelve requests of one client, as in `a8 b4`.
    fn shares(&self) -> String {
        tally(&self.ask(GET, 12))
    }

    /// How many connections each server has ever had, apart from checks.
    fn connections(&self) -> Vec<usize> {
        self.servers.iter().map(|it| it.log(|log| log.connections - log.checks)).collect()
    }

    #[track_caller]
    fn wait_for_ended(&self, server: usize, count: usize) {
        wait_until("connections to end", || self.servers[server].log(|log| log.ended) == count);
    }

    #[track_caller]
    fn wait_for_state(&self, server: &str, state: &str) {
        let labels = [("server", server), ("state", state)];
        self.proxy.wait_for_metric("stillwell_server_state", &labels, 1);
    }

    fn waiters(&self) -> u64 {
        self.proxy.metric("stillwell_pool_waiters", &[])
    }

    #[track_caller]
    fn row(&self, server: &str) -> Value {
        self.proxy.rows("servers").into_iter().find(|row| row["server"] == server).unwrap()
    }
}

impl Deref for Site {
    type Target = Farm;

    fn deref(&self) -> &Farm {
        &self.farm
    }
}

fn config(protocol: &str, started: &[Server], servers: &[&str], keys: &str) -> String {
    let table = |server: &&str| {
        let (name, keys) = server.split_at(1);
        let address = started[usize::from(name.as_bytes()[0] - b'a')].address;
        let name = if keys.contains("name") { String::new() } else { format!(", name = '{name}'") };
        format!("{{ address = '{address}'{name}{keys} }}")
    };
    let servers = servers.iter().map(table).collect::<Vec<_>>().join(", ");
    with_backend(protocol, &format!("servers = [{servers}]\n{keys}"))
}

fn with_backend(protocol: &str, keys: &str) -> String {
    format!(
        "[{protocol}.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'\n\
         [{protocol}.backend.app]\n{keys}\n"
    )
}
