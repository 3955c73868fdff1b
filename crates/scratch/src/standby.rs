//! Servers that stream from another, which must trust `postgres` with replication on loopback.

use std::fs;

use crate::programs::run;
use crate::{Cluster, Error, Server, Shutdown};

impl Server {
    /// Starts a standby of this server, with the same options.
    pub fn standby(&self) -> Result<Self, Error> {
        let cluster = Cluster::empty(self.cluster.installation.clone())?;
        self.back_up_into(&cluster)?;
        Self::start(cluster, self.options.clone())
    }

    /// Discards its data, and starts it at the same addresses as a standby of `upstream`.
    pub fn rejoin(&mut self, upstream: &Self) -> Result<(), Error> {
        self.stop(Shutdown::Immediate)?;
        fs::remove_dir_all(self.cluster.data())?;
        self.cluster.installation.make_directory(&self.cluster.data())?;
        upstream.back_up_into(&self.cluster)?;
        self.resume()
    }

    fn back_up_into(&self, cluster: &Cluster) -> Result<(), Error> {
        let mut backup = cluster.installation.command("pg_basebackup");
        backup.args(["--host=127.0.0.1", "--username=postgres", "--no-password"]);
        backup.args(["--checkpoint=fast", "--wal-method=fetch", "--no-sync", "--no-manifest"]);
        backup.arg("--write-recovery-conf").arg(format!("--port={}", self.port));
        run(backup.arg("--pgdata").arg(cluster.data())).map(drop)
    }
}
