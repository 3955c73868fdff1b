//! A database cluster's files.

use std::path::PathBuf;
use std::process::Command;

use crate::programs::{Installation, run};
use crate::{Directory, Error};

/// An initialised data directory, whose superuser is `postgres`.
pub struct Cluster {
    pub(crate) installation: Installation,
    pub(crate) directory: Directory,
}

impl Cluster {
    pub fn init() -> Result<Self, Error> {
        let cluster = Self::empty(Installation::find()?)?;
        let mut initdb = cluster.installation.command("initdb");
        initdb.args(["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"]);
        run(initdb.args(["--no-sync", "--wal-segsize=1", "--pgdata"]).arg(cluster.data()))?;
        Ok(cluster)
    }

    /// Several times quicker than [`Cluster::init`].
    pub fn copy(&self) -> Result<Self, Error> {
        let copy = Self::empty(self.installation.clone())?;
        let mut cp = self.installation.unprivileged(Command::new("cp"));
        run(cp.arg("-Rp").arg(self.data().join(".")).arg(copy.data()))?;
        Ok(copy)
    }

    pub(crate) fn empty(installation: Installation) -> Result<Self, Error> {
        let cluster = Self { installation, directory: Directory::new()? };
        cluster.installation.make_directory(&cluster.data())?;
        cluster.installation.make_directory(&cluster.sockets())?;
        Ok(cluster)
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    pub(crate) fn sockets(&self) -> PathBuf {
        self.directory.path().join("run")
    }
}
