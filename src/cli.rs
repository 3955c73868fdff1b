//! The command line. Doc comments here are the text of `--help`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, value_parser};
use stillwell_config::http::Reuse;
use stillwell_config::postgres::{Auth, PoolMode};
use stillwell_config::{Config, LogLevel};
use strum::VariantNames;

/// A connection-pooling proxy for PostgreSQL, HTTP and TCP
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  stillwell demo
  stillwell postgres db.internal:5432
  stillwell http 10.0.0.1:8000 10.0.0.2:8000
  stillwell run stillwell.toml"
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a configuration file in the foreground
    ///
    /// SIGHUP reloads the file, SIGUSR1 reopens the logs, SIGUSR2 upgrades, SIGTERM drains, and
    /// Ctrl-C stops at once.
    Run {
        /// Stillwell's TOML, or a pgbouncer.ini, pgpool.conf or haproxy.cfg. Several run together
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Report every problem in a configuration file, without binding or connecting
    Check {
        /// Stillwell's TOML, or a pgbouncer.ini, pgpool.conf or haproxy.cfg. Several run together
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// Print every key with its value, defaults included and secrets left out
        #[arg(long)]
        print: bool,
    },
    /// Print a pgbouncer.ini, pgpool.conf or haproxy.cfg as Stillwell's TOML
    ///
    /// Reads only the text, so it needs none of the certificates, hosts and variables that it names.
    Convert {
        /// The configuration. HAProxy's may be in several files
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Pool connections to PostgreSQL, with no configuration file
    Postgres(Postgres),
    /// Balance requests over HTTP servers, with no configuration file
    Http(Http),
    /// Look into a running Stillwell, and change it
    Ctl(crate::ctl::Arguments),
    /// Print a man page, shell completions, a JSON Schema or the tables of foreign directives
    Generate(crate::generate::Arguments),
    /// Watch surges of clients go through the proxy to built-in servers
    ///
    /// Starts HTTP servers and, if initdb is installed, a throwaway PostgreSQL. Everything listens
    /// on loopback, and is removed at the end.
    Demo {
        /// Stop after this long [default: at Ctrl-C]
        #[arg(long, value_name = "N", value_parser = count())]
        seconds: Option<u32>,
    },
}

// Servers are taken as plain strings, because clap repeats a value that it rejects, and a URL may
// hold a password.

#[derive(Args)]
#[command(after_help = "\
Examples:
  stillwell postgres db.internal
  stillwell postgres postgres://app@db.internal:5432/shop --pool-size 50
  stillwell postgres /var/run/postgresql --auth trust")]
pub(crate) struct Postgres {
    /// HOST, HOST:PORT, a socket or its directory, or a postgres:// URL. Of several, the first
    /// that can be reached and is not a standby is used
    #[arg(value_name = "SERVER", required = true)]
    pub(crate) servers: Vec<String>,
    /// Where clients connect: PORT on loopback, HOST:PORT or a directory for a socket. May be
    /// repeated [default: 127.0.0.1:6432, or the next free port]
    #[arg(long, short, value_name = "ADDRESS")]
    pub(crate) listen: Vec<String>,
    /// How clients log in: `server` has PostgreSQL check their password, `trust` asks for none,
    /// and the others check it against --users-file
    #[arg(long, value_name = "METHOD", default_value_t, value_parser = choice::<Auth>())]
    pub(crate) auth: Auth,
    /// Users and passwords, in the format of PgBouncer's userlist.txt
    #[arg(long, value_name = "FILE", requires = "auth")]
    pub(crate) users_file: Option<PathBuf>,
    /// Holds the password for servers, used when neither the client nor --users-file gives one
    #[arg(long, value_name = "FILE")]
    pub(crate) password_file: Option<PathBuf>,
    /// For how long a client keeps a server connection
    #[arg(long, value_name = "MODE", default_value_t, value_parser = choice::<PoolMode>())]
    pub(crate) pool_mode: PoolMode,
    /// Server connections for each database, user and server
    #[arg(long, value_name = "N", default_value_t = default_pool_size(), value_parser = count())]
    pub(crate) pool_size: u32,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  stillwell http localhost:3000
  stillwell http http://10.0.0.1:8000 http://10.0.0.2:8000 --listen 0.0.0.0:80")]
pub(crate) struct Http {
    /// HOST, HOST:PORT, a socket's path or an http:// or https:// URL. Requests go to each in turn
    #[arg(value_name = "SERVER", required = true)]
    pub(crate) servers: Vec<String>,
    /// Where clients connect: PORT on loopback, HOST:PORT or a socket's path. May be repeated
    /// [default: 127.0.0.1:8080, or the next free port]
    #[arg(long, short, value_name = "ADDRESS")]
    pub(crate) listen: Vec<String>,
    /// Which idle server connections a request may take
    #[arg(long, value_name = "MODE", default_value_t, value_parser = choice::<Reuse>())]
    pub(crate) reuse: Reuse,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Args)]
pub(crate) struct Common {
    /// Connections to all servers together; beyond them, clients wait [default: no limit]
    #[arg(long, value_name = "N", value_parser = count())]
    pub(crate) max_connections: Option<u32>,
    /// Threads that carry traffic [default: one for each CPU]
    #[arg(long, value_name = "N", value_parser = workers())]
    pub(crate) workers: Option<NonZeroUsize>,
    /// Serve metrics, the dashboard and `ctl` here: PORT on loopback, HOST:PORT or a socket's path
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) admin: Option<String>,
    /// The least severe messages to log
    #[arg(long, value_name = "LEVEL", default_value_t, value_parser = choice::<LogLevel>())]
    pub(crate) log_level: LogLevel,
}

/// Takes the same words as the configuration file.
fn choice<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|word| word.parse())
}

fn count() -> impl TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..=i64::from(Config::MAX_COUNT))
}

fn workers() -> impl TypedValueParser<Value = NonZeroUsize> {
    let count = value_parser!(u32).range(1..=i64::from(Config::MAX_WORKERS));
    count.try_map(|count| NonZeroUsize::try_from(count as usize))
}

fn default_pool_size() -> u32 {
    stillwell_config::postgres::Backend::new(Vec::<stillwell_config::Server>::new()).pool_size
}
