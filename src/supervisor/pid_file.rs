//! The file that names the process to send signals to.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::process;

use anyhow::{Context, Result, ensure};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use stillwell_runtime::net::Account;

/// Removed when it is dropped, unless another process has written it since.
pub(crate) struct PidFile(PathBuf);

impl PidFile {
    /// It is given to `owner`, so that the next process can write it without being root.
    pub(crate) fn write(path: &Path, owner: Option<&Account>) -> Result<Self> {
        put(path, owner).with_context(|| format!("cannot write `pid_file` {path:?}"))?;
        Ok(Self(path.to_owned()))
    }

    /// The id in the file at `path`, if a process has it.
    pub(crate) fn read(path: &Path) -> Result<Pid> {
        let content =
            fs::read(path).with_context(|| format!("cannot read the pid file {path:?}"))?;
        // pgpool-II ends it with a zero byte.
        let text = String::from_utf8_lossy(&content);
        let id = text.split(['\n', '\0']).next().and_then(|id| id.trim().parse::<u32>().ok());
        let id = id.and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.with_context(|| format!("the pid file {path:?} holds no process id"))?;
        ensure!(
            test_kill_process(id) != Err(Errno::SRCH),
            "process {id}, which {path:?} names, has ended"
        );
        Ok(id)
    }

    /// After a process that did not last has written it.
    pub(super) fn restore(&self) {
        if let Err(error) = put(&self.0, None) {
            tracing::warn!(%error, path = ?self.0, "cannot write `pid_file`");
        }
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        if fs::read_to_string(&self.0).is_ok_and(|text| text == content()) {
            let _ = fs::remove_file(&self.0).or_else(|_| fs::write(&self.0, ""));
        }
    }
}

fn content() -> String {
    format!("{}\n", process::id())
}

/// Replaces the file in one step where its directory allows. Root never follows a link there, as
/// that may be the user's.
fn put(path: &Path, owner: Option<&Account>) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let _ = fs::remove_file(&draft);
    match File::create_new(&draft) {
        Ok(mut file) => {
            file.write_all(content().as_bytes())?;
            fchown(&file, owner.map(|it| it.user), owner.map(|it| it.group))?;
            fs::rename(&draft, path)
        }
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.exists() => {
            let mut options = File::options();
            options.write(true).truncate(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
            options.open(path)?.write_all(content().as_bytes())
        }
        Err(error) => Err(error),
    }
}
