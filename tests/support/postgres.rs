//! A real PostgreSQL of the test's own.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::LazyLock;

use stillwell_scratch::{Cluster, Error, Options, Server, Shutdown};

use super::wait_until;

/// `initdb` runs once for each test binary, and every server starts from a copy.
static TEMPLATE: LazyLock<Result<Cluster, Error>> = LazyLock::new(Cluster::init);

/// Has the superuser `postgres` and its database, and no other until [`Postgres::sql`] makes them.
///
/// It may be shared between tests in a static: it still goes when the test binary ends.
pub struct Postgres {
    server: Server,
}

pub struct Builder {
    options: Options,
    is_unrelated: bool,
}

impl Postgres {
    /// A server that trusts everybody.
    #[track_caller]
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> Builder {
        let hba = "local all all trust\nhost all all 127.0.0.1/32 trust".to_owned();
        Builder { options: Options { hba, settings: Vec::new() }, is_unrelated: false }
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    pub fn port(&self) -> u16 {
        self.address().port()
    }

    /// The path of the Unix socket itself.
    pub fn socket(&self) -> PathBuf {
        self.server.socket()
    }

    pub fn data_directory(&self) -> PathBuf {
        self.server.data_directory()
    }

    /// Runs statements directly, as the superuser, in the database `postgres`. Returns their rows,
    /// one a line, with `|` between columns.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.sql_in("postgres", statements)
    }

    #[track_caller]
    pub fn sql_in(&self, database: &str, statements: &str) -> String {
        expect(self.server.sql(database, statements))
    }

    pub fn log(&self) -> String {
        self.server.log()
    }

    /// A fast shutdown: each client is sent a FATAL error.
    #[track_caller]
    pub fn stop(&mut self) {
        expect(self.server.stop(Shutdown::Fast));
    }

    /// An immediate shutdown: each client is sent at most a warning.
    #[track_caller]
    pub fn crash(&mut self) {
        expect(self.server.stop(Shutdown::Immediate));
    }

    /// Stops it if it runs, and starts it with the same data and addresses.
    #[track_caller]
    pub fn restart(&mut self) {
        expect(self.server.resume());
    }

    /// As in a power cut, but that sockets close: neither clients nor standbys are sent anything.
    #[track_caller]
    pub fn kill(&mut self) {
        expect(self.server.kill());
    }

    /// It answers nothing and closes nothing, until it is thawed, stopped or dropped.
    #[track_caller]
    pub fn freeze(&mut self) {
        expect(self.server.freeze());
    }

    #[track_caller]
    pub fn thaw(&mut self) {
        expect(self.server.thaw());
    }
}

/// For servers that began with [`Builder::replicated`].
impl Postgres {
    /// Starts a standby of this server, with the same settings.
    #[track_caller]
    pub fn standby(&self) -> Self {
        Self { server: expect(self.server.standby()) }
    }

    /// Discards its data, and starts it at the same addresses as a standby of `upstream`.
    #[track_caller]
    pub fn rejoin(&mut self, upstream: &Self) {
        expect(self.server.rejoin(&upstream.server));
    }

    /// Returns once it takes writes.
    #[track_caller]
    pub fn promote(&self) {
        self.sql("select pg_promote(wait => false)");
        wait_until("the promotion", || !self.is_standby());
    }

    #[track_caller]
    pub fn is_standby(&self) -> bool {
        self.sql("select pg_is_in_recovery()") == "t"
    }

    /// Has a running standby stream from that loopback port, and does not wait until it does.
    #[track_caller]
    pub fn follow(&self, port: u16) {
        self.reconfigure("primary_conninfo", &format!("host=127.0.0.1 port={port} user=postgres"));
    }

    /// It goes on receiving.
    #[track_caller]
    pub fn pause_replay(&self) {
        self.sql("select pg_wal_replay_pause()");
        wait_until("the pause", || self.sql("select pg_get_wal_replay_pause_state()") == "paused");
    }

    #[track_caller]
    pub fn resume_replay(&self) {
        self.sql("select pg_wal_replay_resume()");
    }

    #[track_caller]
    pub fn delay_replay(&self, milliseconds: u32) {
        self.reconfigure("recovery_min_apply_delay", &milliseconds.to_string());
    }

    /// Waits until this standby has replayed all that `primary` has committed.
    #[track_caller]
    pub fn catch_up_with(&self, primary: &Self) {
        // Only a commit that has written something is flushed, and with it all that came before.
        let position = primary.sql(
            "set synchronous_commit = local; select pg_logical_emit_message(true, 'test', '')",
        );
        let sql = format!("select pg_last_wal_replay_lsn() >= '{position}'");
        wait_until("the standby to catch up", || self.sql(&sql) == "t");
    }

    /// Changes a setting that [`Builder::setting`] has not fixed, without a restart.
    #[track_caller]
    pub fn reconfigure(&self, name: &str, value: &str) {
        self.sql(&format!("alter system set {name} = '{value}'; select pg_reload_conf()"));
        let sql = format!("select setting from pg_settings where name = '{name}'");
        wait_until(&format!("{name} to be {value}"), || self.sql(&sql) == value);
    }
}

impl Builder {
    /// Replaces the lines of `pg_hba.conf`, but for one that keeps [`Postgres::sql`] working.
    pub fn hba(mut self, lines: &str) -> Self {
        self.options.hba = lines.to_owned();
        self
    }

    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.options.settings.push(format!("{name}={value}"));
        self
    }

    /// Lets it have standbys. Call it after [`Builder::hba`].
    pub fn replicated(mut self) -> Self {
        self.options.hba += "\nhost replication postgres 127.0.0.1/32 trust";
        self.setting("wal_keep_size", "128MB").setting("wal_retrieve_retry_interval", "50ms")
    }

    /// Gives it a system identifier of its own, which takes longer. All others share one.
    pub fn unrelated(mut self) -> Self {
        self.is_unrelated = true;
        self
    }

    #[track_caller]
    pub fn start(self) -> Postgres {
        let cluster = expect(match self.is_unrelated {
            true => Cluster::init(),
            false => expect(TEMPLATE.as_ref()).copy(),
        });
        Postgres { server: expect(Server::start(cluster, self.options)) }
    }
}

#[track_caller]
fn expect<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
