//! `stillwell demo`: real servers, the real proxy, and surges of real clients.
//!
//! The HTTP servers and all clients share the main thread. The proxy has its own workers.

mod clients;
mod readings;
mod servers;
mod view;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, bail};
use rustix::process::{Resource, getrlimit};
use stillwell_config::postgres::Auth;
use stillwell_config::{Address, Admin, Config, LogLevel, Server, http, postgres};
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use self::clients::Crowd;
use self::readings::Readings;
use self::view::View;
use crate::output::say;
use crate::proxy::Proxy;
use crate::signals::{self, Signals};

/// The name of the database and its user, and the host that is asked for.
const NAME: &str = "demo";

const HTTP_SERVERS: usize = 4;
const HTTP_CONNECTIONS: u32 = 32;
const POSTGRES_CONNECTIONS: u32 = 10;

#[derive(Clone, Copy, PartialEq, strum::Display)]
enum Protocol {
    #[strum(to_string = "HTTP")]
    Http,
    #[strum(to_string = "PostgreSQL")]
    Postgres,
}

impl Protocol {
    /// As it is spelt in metrics.
    fn label(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Postgres => "postgres",
        }
    }
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Weather {
    Calm,
    Surge,
}

impl Weather {
    /// The first surge comes early, so that a short demo has one.
    fn during(second: u32) -> Self {
        if (1..5).contains(&(second % 8)) { Self::Surge } else { Self::Calm }
    }
}

pub(crate) fn run(seconds: Option<u32>) -> Result<()> {
    let mut quiet = Config::default();
    // Each surge would put its diagnoses into the table as warnings.
    quiet.log.level = LogLevel::Error;
    stillwell_runtime::log::Logs::open(&quiet)?.install();
    let (executor, mut signals) = Signals::install(signals::OWN)?;
    let database = servers::start_postgres()?;
    let web = executor.block_on(servers::start_http(HTTP_SERVERS))?;
    let proxy = Proxy::start(&config(web, database.as_ref().map(|server| server.address())))?;

    // Two thirds of the clients speak HTTP.
    let third = affordable_clients() / 3;
    let mut crowds = Vec::new();
    for (protocol, size) in [(Protocol::Http, 2 * third), (Protocol::Postgres, third)] {
        if let Some(Address::Ip(address)) = proxy.address(protocol.label()) {
            crowds.push(Crowd::new(protocol, address, size));
        }
    }
    let mut view = View::new(&crowds, proxy.admin_address());
    view.introduce();
    executor.block_on(async {
        tokio::select! {
            () = watch(&proxy, &mut crowds, &mut view, seconds) => {}
            _ = signals.next() => {}
        }
        for crowd in &mut crowds {
            crowd.disperse().await;
        }
    });
    view.summarise(&crowds, &Readings::take(&proxy));

    drop(proxy);
    drop(database);
    say("Everything is stopped and cleaned up.");
    match crowds.iter().find_map(Crowd::first_failure) {
        Some(failure) => bail!("some requests failed; the first: {failure}"),
        None => Ok(()),
    }
}

/// Sets the weather for each second, and shows what came of it.
async fn watch(proxy: &Proxy, crowds: &mut [Crowd], view: &mut View, seconds: Option<u32>) {
    const SECOND: Duration = Duration::from_secs(1);
    let mut ticks = interval_at(Instant::now() + SECOND, SECOND);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut before = Readings::take(proxy);
    for second in 0..seconds.unwrap_or(u32::MAX) {
        let weather = Weather::during(second);
        for crowd in &mut *crowds {
            crowd.follow(weather);
        }
        ticks.tick().await;
        let now = Readings::take(proxy);
        view.show(second + 1, weather, &before, &now);
        before = now;
    }
}

fn config(web: Vec<SocketAddr>, database: Option<SocketAddr>) -> Config {
    let any_port = || Address::Ip((Ipv4Addr::LOCALHOST, 0).into());
    let mut config = Config { admin: Some(Admin::new(any_port())), ..Config::default() };
    // A few are enough for this load, and each worker needs descriptors of its own.
    config.workers = std::num::NonZeroUsize::new(2);

    let named =
        |name: String, address| Server { name: Some(name), ..Server::new(Address::Ip(address)) };
    let web = (1..).zip(web).map(|(number, address)| named(format!("web-{number}"), address));
    let mut backend = http::Backend::new(web);
    backend.pooling.max_connections_per_server = Some(HTTP_CONNECTIONS / HTTP_SERVERS as u32);
    config.http.backend.insert("web".into(), backend);
    config.http.listener.insert("web".into(), http::Listener::new(vec![any_port()], "web"));

    if let Some(address) = database {
        let mut backend = postgres::Backend::new([named("pg-1".into(), address)]);
        backend.pool_size = POSTGRES_CONNECTIONS;
        config.postgres.backend.insert("db".into(), backend);
        let mut listener = postgres::Listener::new(vec![any_port()], "db");
        listener.auth = Auth::Trust;
        config.postgres.listener.insert("db".into(), listener);
    }
    config
}

/// Both ends of a client's connection are in this process. Ask once the proxy has raised the limit.
fn affordable_clients() -> usize {
    const MOST: u64 = 1500;
    const FOR_ALL_ELSE: u64 = 200;
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (limit.saturating_sub(FOR_ALL_ELSE) / 5 * 2).clamp(3, MOST) as usize
}
