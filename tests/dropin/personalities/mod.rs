//! The binary under another program's name: its flags, pid file, daemon mode and signals.

mod haproxy;
mod postgres;

use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, kill_process};

use crate::support::{
    Directory, Finished, Process, Signal, finish, free_port, stillwell, wait_until,
};

/// A directory with a link named `name`. Whatever still runs in it is killed on drop.
struct Installation {
    directory: Directory,
    name: &'static str,
    address: SocketAddr,
}

impl Installation {
    fn new(name: &'static str) -> Self {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let this = Self { directory: Directory::new().unwrap(), name, address };
        this.link_to(stillwell().get_program());
        this
    }

    fn link_to(&self, program: &OsStr) {
        let _ = fs::remove_file(self.path(self.name));
        symlink(program, self.path(self.name)).unwrap();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// `DIR` and `PORT` stand for its own.
    fn write(&self, name: &str, text: &str) {
        let text = text.replace("DIR", self.directory.path().to_str().unwrap());
        fs::write(self.path(name), text.replace("PORT", &self.address.port().to_string())).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.path(self.name));
        command.args(arguments.split(' ')).current_dir(self.directory.path());
        command
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Finished {
        finish(&mut self.command(arguments))
    }

    /// Returns once the pid file names it, and it listens.
    #[track_caller]
    fn spawn(&self, arguments: &str) -> Process {
        let process = Process::spawn(&mut self.command(arguments));
        wait_until("the pid file", || self.try_id() == Some(process.id()));
        wait_until("it to listen", || self.listens());
        process
    }

    /// What the file `pid` holds.
    #[track_caller]
    fn id(&self) -> u32 {
        self.try_id().unwrap()
    }

    fn try_id(&self) -> Option<u32> {
        fs::read_to_string(self.path("pid")).ok()?.trim().parse().ok()
    }

    fn listens(&self) -> bool {
        TcpStream::connect(self.address).is_ok()
    }

    /// An id may have passed to a stranger, who would not be in this directory.
    fn has_process(&self, id: u32) -> bool {
        fs::read_link(format!("/proc/{id}/cwd")).is_ok_and(|it| it == self.directory.path())
    }

    fn processes(&self) -> Vec<u32> {
        let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
        names
            .filter_map(|it| it.to_str()?.parse().ok())
            .filter(|&id| self.has_process(id))
            .collect()
    }

    fn signal(&self, id: u32, signal: Signal) {
        if self.has_process(id) {
            let _ = kill_process(Pid::from_raw(id as i32).unwrap(), signal);
        }
    }

    #[track_caller]
    fn wait_for_end(&self, id: u32) {
        wait_until("a process to end", || !self.has_process(id));
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        self.processes().into_iter().for_each(|id| self.signal(id, Signal::KILL));
    }
}
