//! PostgreSQL listeners and backends that change while they serve.

mod access;
mod credentials;
mod limits;
mod load;
mod servers;
mod settings;

use std::ops::Deref;

use crate::rig::{SERVER, TRUST, config, unique};
use crate::support::{Proxy, wait_until};
use crate::wire::{Wire, query};

/// A proxy in front of a database of the test's own.
struct Shop {
    proxy: Proxy,
    database: String,
}

impl Shop {
    /// `backend` is further lines for that table, in which `DATABASE` stands for the database.
    fn start(backend: &str) -> Self {
        let database = unique("reloaded");
        SERVER.sql(&format!("create database {database}"));
        let proxy = Proxy::start(&text(&database, "", backend));
        Self { proxy, database }
    }

    #[track_caller]
    fn change(&self, listener: &str, backend: &str) {
        self.reload(&text(&self.database, listener, backend));
    }

    #[track_caller]
    fn connect(&self) -> Wire {
        log_in(&self.proxy, "app", &self.database)
    }

    /// A client in a transaction.
    #[track_caller]
    fn hold(&self) -> Wire {
        let mut client = self.connect();
        assert_eq!(client.sql("begin; select"), "C T [] C ZT");
        client
    }

    /// A client that has sent `sql`, and is the last of `place` in the queue.
    #[track_caller]
    fn queue(&self, sql: &str, place: u64) -> Wire {
        let mut client = self.connect();
        client.send(&[&query(sql)]);
        self.wait_for_metric("stillwell_pool_waiters", &[], place);
        client
    }

    /// As the server counts them.
    #[track_caller]
    fn wait_for_connections(&self, count: usize) {
        let sql =
            format!("select count(*) from pg_stat_activity where datname = '{}'", self.database);
        wait_until(&format!("{count} connections"), || SERVER.sql(&sql) == count.to_string());
    }
}

impl Deref for Shop {
    type Target = Proxy;

    fn deref(&self) -> &Proxy {
        &self.proxy
    }
}

fn text(database: &str, listener: &str, backend: &str) -> String {
    config(&[SERVER.address()], &format!("{TRUST}\n{listener}"), backend)
        .replace("DATABASE", database)
}

#[track_caller]
fn log_in(proxy: &Proxy, user: &str, database: &str) -> Wire {
    let mut client = Wire::start(proxy.address("main"), &[("user", user), ("database", database)]);
    assert_eq!(client.ready(), "R0 ZI", "{:?}", client.error);
    client
}
