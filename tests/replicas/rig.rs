//! A primary, its standbys, and a proxy in front of them.

use std::net::SocketAddr;
use std::ops::{Deref, Index, IndexMut};
use std::thread;

use crate::support::{Postgres, Proxy, wait_for};
use crate::wire::Wire;

/// A server that refuses connections is lost within half a second, and a silent one in about six.
pub(crate) const MONITOR: &str = "monitor = { user = 'monitor', database = 'postgres', \
    interval = '100ms', timeout = '2s', retries = 2, retry_delay = '100ms' }";

/// A read that any server may answer, with its port.
pub(crate) const WHICH: &str = "select current_setting('port')";

/// Server 0 begins as the primary. Its database `postgres` has a table `t (x int)`, and its roles
/// are the superuser `app`, and `monitor`, which has only `pg_monitor`.
pub(crate) struct Cluster {
    pub(crate) servers: Vec<Postgres>,
}

pub(crate) struct Builder {
    standbys: usize,
    hba: String,
    settings: Vec<(String, String)>,
    sql: String,
}

/// A proxy with the listener `main` and the backend `db`.
pub(crate) struct Front {
    pub(crate) proxy: Proxy,
    ports: Vec<u16>,
}

impl Cluster {
    /// With two standbys.
    #[track_caller]
    pub(crate) fn start() -> Self {
        Self::builder().start()
    }

    /// Unlike other scratch servers, these have `synchronous_commit` on, so that a commit is sent
    /// to the standbys at once, and not when the WAL writer wakes.
    pub(crate) fn builder() -> Builder {
        let builder =
            Builder { standbys: 2, hba: String::new(), settings: Vec::new(), sql: String::new() };
        builder.setting("synchronous_commit", "on")
    }

    /// `backend` is further lines for that table. Unless they mention one, it has [`MONITOR`].
    #[track_caller]
    pub(crate) fn proxy(&self, backend: &str) -> Front {
        self.front(Proxy::start(&self.config("", backend)))
    }

    /// For a proxy that was started in some other way.
    pub(crate) fn front(&self, proxy: Proxy) -> Front {
        Front { proxy, ports: self.servers.iter().map(Postgres::port).collect() }
    }

    /// Lists all the servers and has [`MONITOR`], unless `backend` has lines for those.
    pub(crate) fn config(&self, listener: &str, backend: &str) -> String {
        config(self.servers.iter().map(Postgres::address), listener, backend)
    }

    /// Waits until every standby has replayed all that server 0 has committed.
    #[track_caller]
    pub(crate) fn catch_up(&self) {
        self.servers[1..].iter().for_each(|standby| standby.catch_up_with(&self[0]));
    }

    /// Rebuilds `server` as a standby of `upstream`.
    #[track_caller]
    pub(crate) fn rejoin(&mut self, server: usize, upstream: usize) {
        let [server, upstream] = self.servers.get_disjoint_mut([server, upstream]).unwrap();
        server.rejoin(upstream);
    }
}

impl Index<usize> for Cluster {
    type Output = Postgres;

    fn index(&self, server: usize) -> &Postgres {
        &self.servers[server]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, server: usize) -> &mut Postgres {
        &mut self.servers[server]
    }
}

impl Builder {
    pub(crate) fn standbys(mut self, count: usize) -> Self {
        self.standbys = count;
        self
    }

    /// Lines of `pg_hba.conf` that come before one that trusts everybody.
    pub(crate) fn hba(mut self, lines: &str) -> Self {
        self.hba = lines.to_owned();
        self
    }

    /// For every server.
    pub(crate) fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Is run on the primary before the standbys are made.
    pub(crate) fn sql(mut self, statements: &str) -> Self {
        self.sql += &format!("{statements};\n");
        self
    }

    /// Returns once all the standbys stream.
    #[track_caller]
    pub(crate) fn start(self) -> Cluster {
        let hba = format!("{}\nhost all all 127.0.0.1/32 trust", self.hba);
        let mut builder = Postgres::builder().hba(&hba).replicated();
        for (name, value) in &self.settings {
            builder = builder.setting(name, value);
        }
        let primary = builder.start();
        primary.sql(&format!(
            "create role app login superuser; create role monitor login in role pg_monitor;
             create table t (x int); {}",
            self.sql
        ));
        let mut servers: Vec<_> = thread::scope(|scope| {
            let making: Vec<_> =
                (0..self.standbys).map(|_| scope.spawn(|| primary.standby())).collect();
            making.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        servers.insert(0, primary);
        let cluster = Cluster { servers };
        cluster.catch_up();
        cluster
    }
}

impl Front {
    #[track_caller]
    pub(crate) fn connect(&self) -> Wire {
        self.connect_with(&[])
    }

    /// As `app` to `postgres`, unless `parameters` say otherwise.
    #[track_caller]
    pub(crate) fn connect_with(&self, parameters: &[(&str, &str)]) -> Wire {
        let mut wire = start(self.address("main"), parameters);
        assert_eq!(wire.ready(), "R0 ZI", "{:?}", wire.error);
        wire
    }

    /// The server that answers a plain read of this client just now.
    #[track_caller]
    pub(crate) fn reader(&self, client: &mut Wire) -> usize {
        self.server(&client.value(WHICH))
    }

    /// Inserts `x` into `t`, and gives the server that did it.
    #[track_caller]
    pub(crate) fn write(&self, client: &mut Wire, x: i32) -> usize {
        let sql = format!("insert into t values ({x}) returning current_setting('port')");
        self.server(&client.value(&sql))
    }

    /// The server that listens on `port`.
    #[track_caller]
    pub(crate) fn server(&self, port: &str) -> usize {
        let server = self.ports.iter().position(|known| known.to_string() == port);
        server.unwrap_or_else(|| panic!("{port:?} is not among the ports {:?}", self.ports))
    }

    /// Waits until a new client's read reaches any server but 0, and gives that server.
    #[track_caller]
    pub(crate) fn wait_for_standby(&self) -> usize {
        wait_for("a read on a standby", || {
            Some(self.reader(&mut self.connect())).filter(|&server| server != 0)
        })
    }

    /// Waits until new clients' reads have reached each of `servers`.
    #[track_caller]
    pub(crate) fn wait_for_reads_on(&self, servers: &[usize]) {
        let mut missing = servers.to_vec();
        wait_for(&format!("reads on {servers:?}"), || {
            let reader = self.reader(&mut self.connect());
            missing.retain(|&server| server != reader);
            missing.is_empty().then_some(())
        });
    }
}

impl Deref for Front {
    type Target = Proxy;

    fn deref(&self) -> &Proxy {
        &self.proxy
    }
}

/// As [`Cluster::config`], for any servers.
pub(crate) fn config(
    servers: impl IntoIterator<Item = SocketAddr>,
    listener: &str,
    backend: &str,
) -> String {
    let addresses: Vec<_> = servers.into_iter().map(|address| address.to_string()).collect();
    let unless_given = |key, line: String| {
        let is_given = backend.lines().any(|line| line.trim_start().starts_with(key));
        if is_given { String::new() } else { line }
    };
    let servers = unless_given("servers", format!("servers = {addresses:?}"));
    let monitor = unless_given("monitor", MONITOR.to_owned());
    format!(
        "[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'trust'\n\
         {listener}\n[postgres.backend.db]\n{servers}\n{monitor}\n{backend}\n"
    )
}

/// Sends a startup packet, as `app` for `postgres` unless `parameters` say otherwise.
pub(crate) fn start(address: SocketAddr, parameters: &[(&str, &str)]) -> Wire {
    let mut all = vec![("user", "app"), ("database", "postgres")];
    all.retain(|(name, _)| parameters.iter().all(|(given, _)| given != name));
    Wire::start(address, &[&all, parameters].concat())
}
