//! A temporary directory that is removed however its owner ends.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::Pid;

/// Destructors don't run for a static or after SIGKILL, but a pipe always closes. This waits for
/// that, and remembers the last lines: the signal and the id of the process to end, if there is
/// one, and the ids of those that are frozen.
const JANITOR: &str = r#"
trap '' HUP INT TERM
while read -r line; do
    case $line in frozen*) frozen=${line#frozen} ;; *) process=$line ;; esac
done
[ -n "$process" ] && kill -s $process
[ -n "$frozen" ] && kill -s CONT $frozen
for attempt in 1 2 3 4 5; do rm -rf -- "$1" && exit; sleep 1; done
"#;

pub struct Directory {
    path: PathBuf,
    janitor: Child,
}

impl Directory {
    /// Other users can't list it, but can reach what is in it: a server may run as one of them.
    pub fn new() -> io::Result<Self> {
        let directory = tempfile::Builder::new().prefix("stillwell-").tempdir_in(parent())?;
        fs::set_permissions(&directory, Permissions::from_mode(0o711))?;
        let janitor = Command::new("/bin/sh")
            .args(["-c", JANITOR, "stillwell-janitor"])
            .arg(directory.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { path: directory.keep(), janitor })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Has `child` sent the signal of that name (`KILL`, `QUIT`) before the directory goes.
    ///
    /// Call [`Directory::forget_child`] on reaping it, when its id may pass to another process.
    pub fn watch_child(&self, child: &Child, signal: &str) -> io::Result<()> {
        self.tell_janitor(&format!("{signal} {}\n", child.id()))
    }

    pub fn forget_child(&self) -> io::Result<()> {
        self.tell_janitor("\n")
    }

    /// Has these processes, and no others, thawed in that order before the directory goes.
    pub(crate) fn watch_frozen(&self, processes: &[Pid]) -> io::Result<()> {
        let ids: String = processes.iter().map(|id| format!(" {}", id.as_raw_pid())).collect();
        self.tell_janitor(&format!("frozen{ids}\n"))
    }

    fn tell_janitor(&self, line: &str) -> io::Result<()> {
        self.janitor.stdin.as_ref().ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes())
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.janitor.wait();
    }
}

/// `TMPDIR`, unless a socket's path in it would be too long or another user could not enter it.
fn parent() -> PathBuf {
    let parent = std::env::temp_dir();
    let is_open =
        |path: &Path| path.metadata().is_ok_and(|meta| meta.permissions().mode() & 1 != 0);
    let is_reachable = !rustix::process::geteuid().is_root() || parent.ancestors().all(is_open);
    if parent.is_absolute() && parent.as_os_str().len() <= 60 && is_reachable {
        parent
    } else {
        "/tmp".into()
    }
}
