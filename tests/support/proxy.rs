//! The built binary, running.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, kill_process};

use super::{Directory, Metrics, Process, Signal, stillwell, wait_for, wait_until};

/// Killed on drop. The test fails if the proxy panicked, and a failing test prints its log.
pub struct Proxy {
    process: Process,
}

pub struct Builder {
    config: String,
    directory: Directory,
    command: Command,
    variables: Vec<(String, String)>,
    /// The names of other programs' files, which are run along with `config`.
    foreign: Vec<String>,
}

impl Proxy {
    /// Runs `config`, and returns once every listener is bound.
    ///
    /// Give listeners port 0 and ask [`Proxy::address`]. Unless `config` says otherwise, there are
    /// two workers, and an admin listener on a port and at `admin.sock`.
    #[track_caller]
    pub fn start(config: &str) -> Self {
        Self::builder(config).start()
    }

    pub fn builder(config: &str) -> Builder {
        Builder {
            config: completed(config),
            directory: Directory::new().unwrap(),
            command: stillwell(),
            variables: Vec::new(),
            foreign: Vec::new(),
        }
    }

    /// Starts any command line that runs a proxy.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::once_ready(Process::spawn(command))
    }

    #[track_caller]
    fn once_ready(mut process: Process) -> Self {
        process.wait_for_line(" ready ");
        Self { process }
    }

    /// The first IP address of the listener with that name.
    #[track_caller]
    pub fn address(&self, listener: &str) -> SocketAddr {
        Self::first_ip(self.addresses(listener))
    }

    /// Every address of the listener with that name, Unix paths too.
    pub fn addresses(&self, listener: &str) -> Vec<String> {
        self.bound("listener", listener)
    }

    #[track_caller]
    pub fn admin_address(&self) -> SocketAddr {
        Self::first_ip(self.bound("protocol", "admin"))
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics::fetch(self.admin_address())
    }

    /// The sum of the samples of `name` that have all of `labels`.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.metrics().sum(name, labels)
    }

    /// Waits until [`Proxy::metric`] is `expected`.
    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, labels: &[(&str, &str)], expected: u64) {
        let mut last = None;
        wait_until(&format!("{name} {labels:?} to be {expected}"), || {
            let value = self.metric(name, labels);
            if last.replace(value) != Some(value) {
                eprintln!("{name} {labels:?} is {value}");
            }
            value == expected
        });
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// Returns the first line that contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        wait_for(&format!("{text:?} in the log"), || self.process.line_with(text))
    }

    pub fn stdout(&self) -> String {
        self.process.stdout()
    }

    /// Holds the configuration, so relative paths in it start here.
    pub fn directory(&self) -> &Path {
        self.process.directory()
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// A field of `/proc/PID/status`, such as `RssAnon` or `VmHWM`, in KiB.
    #[track_caller]
    pub fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        let size = size.expect("the proxy has ended, or there is no such field");
        size.trim_end_matches("kB").trim().parse().unwrap()
    }

    /// Until epoll watches so many of its sockets for their end, but not for input.
    #[track_caller]
    pub fn wait_for_muted(&self, count: usize) {
        let (input, end) = (0x1, 0x2000);
        let is_muted = |line: &&str| {
            let events = line.strip_prefix("tfd:").and_then(|it| it.split_whitespace().nth(2));
            events.is_some_and(|it| u32::from_str_radix(it, 16).unwrap() & (input | end) == end)
        };
        wait_until("sockets to be muted", || {
            let files = fs::read_dir(format!("/proc/{}/fdinfo", self.id())).unwrap().flatten();
            let all: String = files.filter_map(|it| fs::read_to_string(it.path()).ok()).collect();
            all.lines().filter(is_muted).count() == count
        });
    }

    /// How many it has open.
    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }

    /// To the process that serves, which after an upgrade is not the one that was started.
    pub fn signal(&self, signal: Signal) {
        match self.successors().pop() {
            Some(id) => self.signal_process(id, signal),
            None => self.process.signal(signal),
        }
    }

    /// To one of this proxy's processes, if that is still running.
    pub fn signal_process(&self, id: u32, signal: Signal) {
        if self.has_process(id) {
            let _ = kill_process(Pid::from_raw(id as i32).unwrap(), signal);
        }
    }

    /// An id may have passed to a stranger, who would not be writing this log.
    pub fn has_process(&self, id: u32) -> bool {
        let log = fs::read_link(format!("/proc/{id}/fd/2"));
        log.is_ok_and(|log| log == self.directory().join("stderr"))
    }

    /// The ids of the processes that upgrades have started, in order.
    pub fn successors(&self) -> Vec<u32> {
        let log = self.log();
        let lines = log.lines().filter(|line| line.contains(" upgraded "));
        lines.filter_map(|line| line.rsplit_once("pid=")?.1.parse().ok()).collect()
    }

    /// Gives the new process's id, or the log's line on why there is none.
    #[track_caller]
    pub fn try_upgrade(&self) -> Result<u32, String> {
        self.outcome_of(Signal::USR2, " upgraded ", "cannot upgrade")?;
        Ok(self.successors().pop().unwrap())
    }

    #[track_caller]
    pub fn upgrade(&self) -> u32 {
        self.try_upgrade().unwrap()
    }

    #[track_caller]
    fn outcome_of(&self, signal: Signal, success: &str, failure: &str) -> Result<(), String> {
        let outcomes = || {
            let is_outcome = |line: &&str| line.contains(success) || line.contains(failure);
            self.log().lines().filter(is_outcome).map(str::to_owned).collect::<Vec<_>>()
        };
        let before = outcomes().len();
        self.signal(signal);
        let line = wait_for(success, || outcomes().into_iter().nth(before));
        if line.contains(failure) { Err(line) } else { Ok(()) }
    }

    /// Replaces the file, with the additions that [`Proxy::start`] makes.
    pub fn rewrite(&self, config: &str) {
        fs::write(self.directory().join("stillwell.toml"), completed(config)).unwrap();
    }

    /// Runs `config` from now on, or gives the log's line on why not.
    #[track_caller]
    pub fn try_reload(&self, config: &str) -> Result<(), String> {
        self.rewrite(config);
        self.outcome_of(Signal::HUP, " reloaded", "cannot reload")
    }

    #[track_caller]
    pub fn reload(&self, config: &str) {
        self.try_reload(config).unwrap();
    }

    /// As [`Proxy::try_reload`], for a file that [`Builder::foreign`] has added.
    #[track_caller]
    pub fn try_reload_foreign(&self, name: &str, content: &str) -> Result<(), String> {
        fs::write(self.directory().join(name), content).unwrap();
        self.outcome_of(Signal::HUP, " reloaded", "cannot reload")
    }

    pub fn is_running(&mut self) -> bool {
        self.process.status().is_none()
    }

    /// Sends `signal`, and waits for the end.
    #[track_caller]
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.process.wait()
    }

    fn bound(&self, name: &str, value: &str) -> Vec<String> {
        let field = |line: &str, name: &str| {
            let value =
                line.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='))?;
            Some(value.trim_matches('"').to_owned())
        };
        let log = self.log();
        let lines = log.lines().filter(|line| line.contains(" listening "));
        lines
            .filter(|line| field(line, name).is_some_and(|found| found == value))
            .filter_map(|line| field(line, "address"))
            .collect()
    }

    #[track_caller]
    fn first_ip(addresses: Vec<String>) -> SocketAddr {
        let address = addresses.iter().find_map(|address| address.parse().ok());
        address.expect("the log shows no such listener on an IP address")
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.successors().into_iter().for_each(|id| self.signal_process(id, Signal::KILL));
    }
}

fn completed(config: &str) -> String {
    let has = |start| config.lines().any(|line| line.trim_start().starts_with(start));
    let workers = if has("workers") { "" } else { "workers = 2\n" };
    let admin = "\n[admin]\naddress = ['127.0.0.1:0', 'unix:admin.sock']\n";
    let admin = if has("[admin]") { "" } else { admin };
    format!("{workers}{config}{admin}")
}

impl Builder {
    /// Writes a file beside the configuration, which can name it by a relative path.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.directory.path().join(name), content).unwrap();
        self
    }

    /// Adds a file of PgBouncer, pgpool-II or HAProxy to those that are run. The process starts in
    /// their directory.
    pub fn foreign(mut self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.foreign.push(name.to_owned());
        self.file(name, content)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets both the soft and the hard limit, so the proxy cannot raise it.
    pub fn descriptor_limit(mut self, limit: u32) -> Self {
        self.command = super::stillwell_with_descriptors(limit);
        self
    }

    /// See [`super::with_memory_limit`]. Call it after whatever else chooses the command.
    pub fn memory_limit(self, mebibytes: u32) -> Self {
        Self { command: super::with_memory_limit(&self.command, mebibytes), ..self }
    }

    /// `command` is given `run` and the file as its last arguments.
    pub fn command(self, command: Command) -> Self {
        Self { command, ..self }
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    #[track_caller]
    pub fn start(mut self) -> Proxy {
        let file = self.directory.path().join("stillwell.toml");
        fs::write(&file, self.config).unwrap();
        self.command.arg("run").arg(file).args(&self.foreign).envs(self.variables);
        if !self.foreign.is_empty() {
            self.command.current_dir(self.directory.path());
        }
        Proxy::once_ready(Process::spawn_in(self.directory, &mut self.command))
    }
}
