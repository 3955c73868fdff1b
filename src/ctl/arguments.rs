//! The command line of `stillwell ctl`. Doc comments here are the text of `--help`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand, value_parser};
use stillwell_config::{Server, parse_duration};

#[derive(Args)]
#[command(after_help = "\
Examples:
  stillwell ctl explain
  stillwell ctl pools
  stillwell ctl pause db && ./switch-over && stillwell ctl resume db
  stillwell ctl drain 10.0.0.2:8000 --wait
  stillwell ctl --admin 127.0.0.1:9464 clients --json

Exit status:
  0 done, 1 refused or failed, 2 wrong usage, 3 no answer from Stillwell,
  4 a wait timed out, 5 not permitted")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(super) action: Action,
    /// The admin listener: a socket's path, PORT on loopback or HOST:PORT [default: that of
    /// --config, $STILLWELL_ADMIN or /run/stillwell/admin.sock]
    #[arg(long, global = true, value_name = "ADDRESS", display_order = 100)]
    pub(super) admin: Option<String>,
    /// Take the address and the token from this configuration
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub(super) config: Option<PathBuf>,
    /// Holds the token, which a Unix socket does not need [default: that of --config, or
    /// $STILLWELL_ADMIN_TOKEN]
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub(super) token_file: Option<PathBuf>,
    /// Print JSON, with every field
    #[arg(long, global = true, display_order = 100)]
    pub(super) json: bool,
}

#[derive(Subcommand)]
pub(super) enum Action {
    /// Show the version, process id, phase and number of clients
    Status,
    /// Say what limits the service now, and which setting or client is the cause
    Explain,
    /// List the listeners, with their clients and the kernel's queues
    Listeners,
    /// List the clients, and what each is doing
    Clients,
    /// List the pools, and what their queues wait for
    Pools,
    /// List the server connections, with the client behind each server process id
    Connections,
    /// List the servers, with their state, weight, role and lag
    Servers,
    /// List what operators have paused, drained, disabled or reweighted
    Overrides,
    /// Apply the configuration file again; a bad file changes nothing
    Reload,
    /// Start the binary anew and hand it the sockets; the old process drains
    Upgrade,
    /// Drain the clients, and then end the process
    Stop,
    /// Make new work wait, and return once no server connection is in use
    ///
    /// The pause lasts until `resume`. If it has not taken hold within --timeout, or this command
    /// is interrupted, work goes on as before.
    Pause {
        #[command(flatten)]
        pools: Pools,
        /// When to give up, and name the clients that are in the way
        #[arg(long, value_name = "TIME", default_value = "10s", value_parser = time)]
        timeout: Duration,
    },
    /// End a pause
    Resume(Pools),
    /// Replace server connections as they fall idle
    Reconnect {
        #[command(flatten)]
        pools: Pools,
        /// Only those to this server
        #[arg(long)]
        server: Option<String>,
        #[command(flatten)]
        wait: Wait,
    },
    /// Give a server no new clients, and let it finish what it has
    Drain {
        #[command(flatten)]
        server: OneServer,
        #[command(flatten)]
        wait: Wait,
    },
    /// Give a server no work at all, or refuse a database's new clients
    Disable(ServerOrDatabase),
    /// Undo `drain` or `disable`
    Enable(ServerOrDatabase),
    /// Change a server's share of the work
    Weight {
        #[command(flatten)]
        server: OneServer,
        /// From 0 to 256
        #[arg(value_parser = value_parser!(u32).range(..=i64::from(Server::MAX_WEIGHT)))]
        weight: u32,
    },
    /// Drop overrides, so that the configuration holds again
    #[command(group = ArgGroup::new("what").args(["server", "backend", "database", "all"]).required(true).multiple(true))]
    Reset {
        /// Those of this server
        server: Option<String>,
        #[command(flatten)]
        home: Home,
        /// Those of this database
        #[arg(long)]
        database: Option<String>,
        /// Every override
        #[arg(long, conflicts_with_all = ["server", "backend", "database"])]
        all: bool,
    },
    /// Close a client's connection at once, or those of all clients of something
    #[command(group = ArgGroup::new("whom").args(["client", "all"]).required(true))]
    Kill {
        /// Its id, as `clients` lists it
        #[arg(conflicts_with_all = ["backend", "protocol", "server", "database", "user"])]
        client: Option<u64>,
        /// Every client that the other options leave
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        home: Home,
        /// Only those that hold a connection to this server
        #[arg(long)]
        server: Option<String>,
        /// Only those of this database
        #[arg(long)]
        database: Option<String>,
        /// Only those of this user
        #[arg(long)]
        user: Option<String>,
    },
}

#[derive(Args)]
pub(super) struct Pools {
    /// The backend's name [default: every backend]
    pub(super) backend: Option<String>,
    /// Only this database, by the name that clients ask for
    #[arg(long)]
    pub(super) database: Option<String>,
    /// Only this user
    #[arg(long)]
    pub(super) user: Option<String>,
    /// Only backends of this protocol
    #[arg(long, value_parser = PROTOCOLS)]
    pub(super) protocol: Option<String>,
}

#[derive(Args)]
pub(super) struct Home {
    /// Only in this backend [default: in every backend]
    #[arg(long)]
    pub(super) backend: Option<String>,
    /// Only in backends of this protocol
    #[arg(long, value_parser = PROTOCOLS)]
    pub(super) protocol: Option<String>,
}

#[derive(Args)]
pub(super) struct OneServer {
    /// Its name or address, as `servers` lists it
    pub(super) server: String,
    #[command(flatten)]
    pub(super) home: Home,
}

#[derive(Args)]
pub(super) struct ServerOrDatabase {
    /// Its name or address, as `servers` lists it
    #[arg(required_unless_present = "database", conflicts_with = "database")]
    pub(super) server: Option<String>,
    /// A database, by the name that clients ask for
    #[arg(long)]
    pub(super) database: Option<String>,
    #[command(flatten)]
    pub(super) home: Home,
}

#[derive(Args)]
pub(super) struct Wait {
    /// Return only once that is done
    #[arg(long)]
    pub(super) wait: bool,
    /// When to stop waiting, and name the clients that are in the way
    #[arg(long, requires = "wait", value_name = "TIME", default_value = "5m", value_parser = time)]
    pub(super) timeout: Duration,
}

const PROTOCOLS: [&str; 3] = ["postgres", "http", "tcp"];

fn time(text: &str) -> Result<Duration, &'static str> {
    let none = (text == "0").then_some(Duration::ZERO);
    none.or(parse_duration(text)).ok_or("write a duration such as 500ms, 30s, 5m or 1h")
}
