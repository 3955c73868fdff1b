//! The admin consoles: PgBouncer's database, and pgpool-II's `SHOW` commands.
//!
//! Both are views of the runtime's operations. A `dialogue` turns messages into `statement`s, which
//! are carried out on the control thread, so that a long list holds up no client's traffic.

mod dialogue;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod layout;
mod orders;
mod pgbouncer;
mod pgpool;
mod session;
mod statement;
mod table;

use std::sync::Arc;

use arc_swap::ArcSwap;
pub(crate) use dialogue::Dialogue;
pub(crate) use pgpool::{is_asked, may_be_asked};
pub(crate) use session::Operator;
use stillwell_config::postgres::{self as config, Section};
use stillwell_runtime::Runtime;
use stillwell_runtime::operations::{ClientRow, Operations, PoolRow, ServerRow};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;

use self::layout::Layout;
use self::pgbouncer::Readings;
use self::statement::{Order, Statement, View};
use self::table::Row;
use crate::PROTOCOL;
use crate::cancel::Forwarder;
use crate::failure::{Failure, Reason};
use crate::listener::Listener;
use crate::login::Vouched;
use crate::server::Servers;
use crate::visit::{Statistics, Visit};

const DATABASE: &str = "pgbouncer";

/// Clients of the console that `max_clients` does not count.
const RESERVED_SEATS: usize = 32;

const HELP: &str = "
\tSHOW HELP|VERSION|STATE|CONFIG|LISTS|USERS
\tSHOW DATABASES|POOLS|CLIENTS|SERVERS
\tSHOW STATS|STATS_TOTALS|STATS_AVERAGES|TOTALS
\tSHOW POOL_NODES|POOL_PROCESSES|POOL_POOLS|POOL_STATUS|POOL_VERSION
\tSHOW POOL_BACKEND_STATS|POOL_HEALTH_CHECK_STATS|POOL_CACHE
\tPAUSE [database]
\tRESUME [database]
\tRECONNECT [database]
\tWAIT_CLOSE [database]
\tDISABLE database
\tENABLE database
\tKILL [database]
\tKILL_CLIENT id
\tSET key = value
\tRELOAD
\tSHUTDOWN";

/// What all listeners share. There is one, which lasts through reloads.
pub(crate) struct Console {
    pub(crate) operations: Operations,
    pub(crate) statistics: Statistics,
    pub(crate) forwarder: Forwarder,
    pub(crate) reserved_seats: Arc<Semaphore>,
    pub(crate) vouched: Vouched,
    layout: ArcSwap<Layout>,
    readings: Readings,
    /// Any client may ask for pgpool-II's views, and some cost a look at all clients.
    tenants_turn: Mutex<()>,
    control: Handle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// It sees only its own database and user.
    Tenant,
    Observer,
    Admin,
}

/// Who has sent a statement.
#[derive(Clone)]
pub(crate) struct Asker {
    role: Role,
    listener: String,
    /// Empty if its listener leads to none.
    backend: String,
    /// The place, among its backend's servers, of the one in use.
    pub(crate) server: Option<usize>,
    database: String,
    user: String,
}

pub(crate) enum Answer {
    Rows(Vec<Row>),
    Help,
    Done,
}

impl Role {
    pub(crate) fn of(listener: &config::Listener, user: &[u8]) -> Self {
        let is_in = |names: &[String]| names.iter().any(|name| name.as_bytes() == user);
        match (is_in(&listener.admin_users), is_in(&listener.stats_users)) {
            (true, _) => Self::Admin,
            (_, true) => Self::Observer,
            _ if listener.auth == config::Auth::Any => Self::Observer,
            _ => Self::Tenant,
        }
    }
}

impl Asker {
    pub(crate) fn new(
        role: Role,
        listener: &Listener,
        servers: Option<&Servers>,
        visit: &Visit,
    ) -> Self {
        let place = |servers: &Servers| {
            let slot = servers.in_use()?;
            servers.edition().slots.iter().position(|&listed| listed == slot)
        };
        Self {
            role,
            listener: listener.name.clone(),
            backend: servers.map_or("", |servers| servers.backend.name()).to_owned(),
            server: servers.and_then(place),
            database: visit.database().to_owned(),
            user: visit.user().to_owned(),
        }
    }
}

impl Console {
    pub(crate) fn start(runtime: &Runtime) -> Arc<Self> {
        Arc::new(Self {
            operations: runtime.operations().clone(),
            statistics: Statistics::default(),
            forwarder: Forwarder::start(runtime),
            reserved_seats: Arc::new(Semaphore::new(RESERVED_SEATS)),
            vouched: Vouched::new(),
            layout: ArcSwap::default(),
            readings: Readings::new(),
            tenants_turn: Mutex::new(()),
            control: runtime.control().clone(),
        })
    }

    pub(crate) fn configure(&self, section: &Section) {
        self.forwarder.configure(section);
        self.layout.store(Arc::new(Layout(section.clone())));
    }

    /// Whether a client that asks this listener for that database means the console.
    pub(crate) fn is_meant(listener: &config::Listener, database: &[u8]) -> bool {
        database == DATABASE.as_bytes() && listener.has_console()
    }

    /// Dropping the future undoes a pause that has not taken hold.
    pub(crate) async fn perform(
        self: &Arc<Self>,
        statement: Statement,
        asker: Asker,
    ) -> Result<Answer, Failure> {
        let _turn = match asker.role {
            Role::Tenant => Some(self.tenants_turn.lock().await),
            _ => None,
        };
        let console = Arc::clone(self);
        let mut task = JoinSet::new();
        task.spawn_on(async move { console.answer(statement, &asker).await }, &self.control);
        let answer = task.join_next().await.and_then(Result::ok);
        answer.ok_or_else(|| Failure::new(Reason::ConsoleCommand, "the command was cut short"))?
    }

    async fn answer(&self, statement: Statement, asker: &Asker) -> Result<Answer, Failure> {
        let layout = self.layout.load_full();
        match (statement, asker.role) {
            (Statement::Show(View::Pgpool(view)), _) => {
                Ok(Answer::Rows(view.rows(self, &layout, asker).await))
            }
            (Statement::Order(Order::Set(..)), Role::Observer | Role::Admin)
                if self.operations.settings(&asker.listener).is_none() =>
            {
                Err(Failure::new(
                    Reason::Unsupported,
                    "the console changes only a pgbouncer.ini's settings",
                )
                .with_hint("Change the configuration file, and run RELOAD."))
            }
            (_, Role::Tenant) | (Statement::Order(_), Role::Observer) => {
                Err(Failure::new(Reason::NotAllowed, "admin access needed")
                    .with_sqlstate("42501")
                    .with_hint(
                        "That takes one of the listener's admin_users, who has proved who it is \
                         or is on this host.",
                    ))
            }
            (Statement::Show(View::Pgbouncer(view)), _) => {
                Ok(Answer::Rows(view.rows(self, &layout, asker).await))
            }
            (Statement::Help, _) => Ok(Answer::Help),
            (Statement::Set, _) => Ok(Answer::Done),
            (Statement::Order(order), Role::Admin) => {
                orders::run(&self.operations, order, asker).await.map(|()| Answer::Done)
            }
        }
    }

    /// Those that have logged in, and then the rest. A stranger's names must make no row.
    async fn clients(&self) -> (Vec<ClientRow>, Vec<ClientRow>) {
        let clients = self.operations.clients().await.into_iter();
        clients.filter(|client| client.protocol == PROTOCOL).partition(|it| it.process.is_some())
    }

    fn pools(&self) -> Vec<PoolRow> {
        let mut pools = self.operations.pools();
        pools.retain(|pool| pool.protocol == PROTOCOL && pool.database.is_some());
        pools
    }

    /// In the order of the configuration.
    fn servers(&self, backend: &str) -> Vec<ServerRow> {
        let mut servers = self.operations.servers();
        servers.retain(|server| server.protocol == PROTOCOL && server.backend == backend);
        servers
    }
}
