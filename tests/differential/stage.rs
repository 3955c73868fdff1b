//! A server with two like databases, one of them behind a proxy.

use std::env;
use std::time::Duration;

use crate::client::Client;
use crate::compare::Difference;
use crate::direct::{Crash, Direct};
use crate::pooled::Pooled;
use crate::script::{Script, Step};
use crate::support::{PATIENCE, Postgres, Proxy};

pub(crate) const POOL_SIZE: usize = 3;
const SCRIPTS_BETWEEN_VACUUMS: usize = 500;

/// With `pool`, a client is owed all that the others have written, as it is directly.
const ROUTING: &str = "monitor = { user = 'postgres', timeout = '1m' }
    route_reads = true
    read_your_writes = 'pool'
    max_replay_wait = '20ms'";

/// So that what is served does not depend on the machine's speed.
const REPEATING: &str = "prepare_repeated = true\nrepeated_lifetime = '1h'";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    Single,
    /// With `prepare_repeated`, and clients that repeat themselves.
    Repeating,
    /// The server has a standby, to which the proxy sends reads.
    Replicated,
}

pub(crate) struct Stage {
    layout: Layout,
    direct: Direct,
    pooled: Pooled,
    proxy: Proxy,
    /// Those of the stages that this one replaces, whose servers a script has crashed.
    earlier_feats: usize,
    _servers: Vec<Postgres>,
}

impl Stage {
    pub(crate) fn start(layout: Layout) -> Self {
        // A vacuum would have statements parsed anew, at a moment of its own.
        let server = Postgres::builder().setting("autovacuum", "off");
        let server = server.setting("max_connections", "200").setting("jit", "off");
        let mut server = server.setting("log_min_messages", "fatal");
        if layout == Layout::Replicated {
            // Only a keeper's commits wait for the standby.
            server = server.replicated().setting("synchronous_commit", "local");
            server = server.setting("synchronous_standby_names", "*");
        }
        let server = server.start();
        server.sql(
            "create role bob; create role alice in role bob; create role owner login superuser;
             create role member login in role alice, bob; create database model",
        );
        server.sql_in("model", include_str!("schema.sql"));
        server.sql_in("model", "alter table shape owner to member");
        let database = |name: &str, startup| {
            server.sql(&format!("create database {name} template model"));
            let keeper = Client::connect(server.address(), ("postgres", name), startup, PATIENCE);
            Database { name: name.to_owned(), keeper: keeper.unwrap(), scripts: 0 }
        };
        let direct = Direct::new(server.address(), database("direct", &[]));
        let (pooled, standby, routing) = match layout {
            Layout::Single | Layout::Repeating => (database("pooled", &[]), None, ""),
            Layout::Replicated => {
                let pooled = database("pooled", &[("synchronous_commit", "remote_apply")]);
                (pooled, Some(server.standby()), ROUTING)
            }
        };
        let servers: Vec<_> = [server].into_iter().chain(standby).collect();
        let addresses: Vec<_> = servers.iter().map(|it| it.address().to_string()).collect();
        let repeats = layout == Layout::Repeating || env::var_os("STILLWELL_REPEATED").is_some();
        let repeating = if repeats { REPEATING } else { "" };
        // With one worker, the same script is lent the same connections.
        let proxy = Proxy::start(&format!(
            "workers = 1\n\
             [postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'trust'\n\
             [postgres.backend.db]\nservers = {addresses:?}\npool_size = {POOL_SIZE}\n\
             {repeating}\n{routing}"
        ));
        let pooled = Pooled::new(proxy.address("main"), pooled, layout);
        Self { layout, direct, pooled, proxy, earlier_feats: 0, _servers: servers }
    }

    pub(crate) fn run(&mut self, script: &Script) -> Result<Option<Difference>, Crash> {
        self.run_within(script, PATIENCE / 4)
    }

    /// How often scripts have met what the layout is there for: requests that went to the standby, or
    /// statements that were served from prepared ones.
    pub(crate) fn feats(&self) -> usize {
        let metrics = self.proxy.metrics();
        let own = match self.layout {
            Layout::Repeating => {
                metrics.sum("stillwell_postgres_repeats_total", &[("outcome", "served")]) as usize
            }
            _ => (metrics.sum("stillwell_postgres_routes_total", &[("route", "standby")]) as usize)
                .saturating_sub(self.pooled.own_reads),
        };
        self.earlier_feats + own
    }

    /// `patience` is how long a reply through the pool may take.
    pub(crate) fn run_within(
        &mut self,
        script: &Script,
        patience: Duration,
    ) -> Result<Option<Difference>, Crash> {
        let (script, expected) = self.direct.run(script).inspect_err(|_| {
            *self = Self { earlier_feats: self.feats(), ..Self::start(self.layout) };
        })?;
        Ok(self.pooled.run(script, expected, patience))
    }
}

pub(crate) struct Database {
    pub(crate) name: String,
    keeper: Client,
    scripts: usize,
}

impl Database {
    pub(crate) fn advisory_locks(&mut self) -> String {
        self.keeper.sql(
            "select 'advisory locks', count(*) from pg_locks join pg_database on oid = database
             where locktype = 'advisory' and datname = current_database()",
        )
    }

    /// Returns once a standby, if there is one, has all that the server has written.
    pub(crate) fn replicate(&mut self) {
        self.keeper.sql("select pg_logical_emit_message(true, 'test', '')");
    }

    /// Undoes what the script may have done. Its clients must have left, and their locks are
    /// waited for.
    pub(crate) fn restore(&mut self, script: &Script) {
        self.keeper.sql(
            "select pg_advisory_xact_lock(1), pg_advisory_xact_lock(2), pg_advisory_xact_lock(3);
             delete from notes; select setval('counter', 1)",
        );
        if script.steps.iter().any(Step::changes_schema) {
            self.keeper.sql(
                "drop table shape; create table shape as select 1 as a;
                 alter table shape owner to member; grant all on shape to public",
            );
        }
        self.scripts += 1;
        if self.scripts.is_multiple_of(SCRIPTS_BETWEEN_VACUUMS) {
            self.keeper.sql("vacuum notes, pg_class, pg_attribute, pg_type, pg_depend");
        }
    }
}
