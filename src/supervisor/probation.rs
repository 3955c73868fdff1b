//! A new process, for as long as it may still have to be killed.
//!
//! systemd can wait only for its own children. It would miss the crash of one that is this process's,
//! and at a stop would kill it without letting it drain. So under systemd a shell stands in between,
//! and is taken away once the new process has passed: that makes it an orphan, which systemd adopts.

use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::manager;

/// Kills the process when it is dropped, unless that has passed.
pub(super) struct Probation {
    /// `None` once it has passed.
    child: Option<Child>,
    /// `child` is the shell, and leads a group with the new process.
    has_shell: bool,
}

impl Probation {
    /// `prepare` gives the program its arguments and the like.
    pub(super) fn start(program: &Path, prepare: impl FnOnce(&mut Command)) -> io::Result<Self> {
        let has_shell = manager::is_present();
        let mut command = Command::new(if has_shell { Path::new("/bin/sh") } else { program });
        if has_shell {
            command.args(["-c", r#""$@"; exit"#, "sh"]).arg(program).process_group(0);
        }
        prepare(&mut command);
        Ok(Self { child: Some(command.spawn()?), has_shell })
    }

    /// Gives its status, if it has ended by itself or does so within a second.
    pub(super) async fn fail(&mut self) -> Option<ExitStatus> {
        let status = timeout(Duration::from_secs(1), self.child.as_mut()?.wait()).await;
        self.kill();
        let _ = self.child.as_mut()?.wait().await;
        status.ok()?.ok()
    }

    pub(super) async fn pass(mut self) {
        let Some(mut child) = self.child.take() else { return };
        if self.has_shell {
            let _ = child.kill().await;
        } else {
            // It may be superseded in turn, and end before this one.
            tokio::spawn(async move { child.wait().await });
        }
    }

    fn kill(&mut self) {
        let Some(child) = &mut self.child else { return };
        let leader = child.id().filter(|_| self.has_shell).and_then(|id| Pid::from_raw(id as i32));
        match leader {
            Some(leader) => _ = kill_process_group(leader, Signal::KILL),
            None => _ = child.start_kill(),
        }
    }
}

impl Drop for Probation {
    fn drop(&mut self) {
        self.kill();
    }
}
