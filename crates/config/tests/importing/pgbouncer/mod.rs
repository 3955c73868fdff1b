//! `pgbouncer.ini`.

mod databases;
mod saved;
mod settings;
mod several;

use stillwell_config::postgres::{Backend, Listener};
use stillwell_config::{Address, Config};

use crate::Sample;

/// `databases` begin on line 2. If they are one line, `settings` begin on line 5.
fn ini(databases: &str, settings: &str) -> Sample {
    let text =
        format!("[databases]\n{databases}\n[pgbouncer]\nauth_file = DIR/users\n{settings}\n");
    Sample::new(text).file("users", "\"app\" \"secret\"\n").file("pem", "a certificate")
}

fn with_settings(settings: &str) -> Config {
    ini("shop = host=10.0.0.1", settings).load()
}

fn listener(config: &Config) -> &Listener {
    &config.postgres.listener["pgbouncer"]
}

/// The one that a database leads to.
fn backend<'a>(config: &'a Config, database: &str) -> &'a Backend {
    let own = config.postgres.database.get(database).and_then(|it| it.backend.as_ref());
    &config.postgres.backend[own.or(listener(config).listening.backend.as_ref()).unwrap()]
}

fn texts<'a>(addresses: impl IntoIterator<Item = &'a Address>) -> String {
    addresses.into_iter().map(Address::to_string).collect::<Vec<_>>().join(" ")
}

fn servers(backend: &Backend) -> String {
    texts(backend.pooling.servers.iter().map(|server| &server.address))
}
