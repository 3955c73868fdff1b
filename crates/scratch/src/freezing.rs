//! A server that falls silent, as when its machine does.

use std::time::Duration;
use std::{fs, io, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Error, Server, Shutdown};

impl Server {
    /// Stops all its processes, until it is thawed or stopped. Its sockets stay open.
    pub fn freeze(&mut self) -> Result<(), Error> {
        self.thaw()?;
        let Some(postmaster) = &self.postmaster else { return Ok(()) };
        let postmaster = Pid::from_child(postmaster);
        self.freeze_also(vec![postmaster])?;
        // Each child leads a process group of its own, so they must be looked for.
        self.freeze_also(children(postmaster)?)
    }

    pub fn thaw(&mut self) -> Result<(), Error> {
        for process in self.frozen.drain(..) {
            kill_process(process, Signal::CONT).map_err(io::Error::from)?;
        }
        Ok(self.cluster.directory.watch_frozen(&[])?)
    }

    /// Ends it without a word to its clients or its standbys.
    pub fn kill(&mut self) -> Result<(), Error> {
        self.freeze()?;
        // The postmaster is spared so that it gives back its shared memory.
        for &child in self.frozen.iter().rev().skip(1) {
            kill_process(child, Signal::KILL).map_err(io::Error::from)?;
        }
        self.stop(Shutdown::Immediate)
    }

    fn freeze_also(&mut self, processes: Vec<Pid>) -> Result<(), Error> {
        self.frozen.splice(..0, processes.iter().copied());
        self.cluster.directory.watch_frozen(&self.frozen)?;
        for &process in &processes {
            kill_process(process, Signal::STOP).map_err(io::Error::from)?;
        }
        let is_running =
            |&process: &Pid| status(process).is_some_and(|(state, _)| !"TtZX".contains(state));
        while processes.iter().any(is_running) {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

fn children(parent: Pid) -> io::Result<Vec<Pid>> {
    let entries = fs::read_dir("/proc")?.flatten();
    Ok(entries
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(|&process| status(process).is_some_and(|(_, id)| id == parent.as_raw_pid()))
        .collect())
}

/// The letter for its state, and its parent's id.
fn status(process: Pid) -> Option<(char, i32)> {
    let text = fs::read_to_string(format!("/proc/{}/stat", process.as_raw_pid())).ok()?;
    let mut fields = text.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}
