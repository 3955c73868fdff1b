//! Child processes, none of which outlives this one.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

/// Its input closes however this process ends. The last line lists the groups that are left.
/// pgpool-II gives its shared memory back only if it is asked to stop.
const UNDERTAKER: &str = r#"
trap '' HUP INT TERM
while read -r line; do groups=$line; done
[ -n "$groups" ] || exit
kill -s INT -- $groups
kill -s CONT -- $groups
sleep 1
kill -s KILL -- $groups
"#;

pub(crate) struct Undertaker {
    shell: Child,
    groups: RefCell<Vec<Pid>>,
}

impl Undertaker {
    pub(crate) fn start() -> Result<Rc<Self>> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", UNDERTAKER, "stillwell-undertaker"]).process_group(0);
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Rc::new(Self { shell: shell.spawn()?, groups: RefCell::default() }))
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Pid>)) -> Result<()> {
        let mut groups = self.groups.borrow_mut();
        change(&mut groups);
        let words: Vec<_> = groups.iter().map(|id| format!("-{}", id.as_raw_pid())).collect();
        let mut input = self.shell.stdin.as_ref().context("the undertaker has no input")?;
        Ok(input.write_all(format!("{}\n", words.join(" ")).as_bytes())?)
    }
}

/// The leader of a process group. It is reaped only when dropped, so its id stays its own.
pub(crate) struct Process {
    child: Child,
    name: String,
    log: PathBuf,
    undertaker: Rc<Undertaker>,
    /// Whether it is asked to stop before it is killed.
    pub(crate) needs_notice: bool,
}

impl Process {
    /// Its output goes to `log`, except that one which `converses` is talked to through pipes.
    /// It inherits no environment, so that the user's `PG*` settings can't change a case.
    pub(crate) fn spawn(
        mut command: Command,
        log: PathBuf,
        converses: bool,
        undertaker: &Rc<Undertaker>,
    ) -> Result<Self> {
        let file = File::options().create(true).append(true).open(&log)?;
        match converses {
            true => command.stdin(Stdio::piped()).stdout(Stdio::piped()),
            false => command.stdin(Stdio::null()).stdout(file.try_clone()?),
        };
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let name = words.collect::<Vec<_>>().join(" ".as_ref()).display().to_string();
        let own = command.get_envs().filter_map(|(key, value)| Some((key.into(), value?.into())));
        let own: Vec<(OsString, OsString)> = own.collect();
        command.env_clear().envs(own).stderr(file).process_group(0);
        let child = command.spawn().with_context(|| format!("cannot run `{name}`"))?;
        let process =
            Self { child, name, log, undertaker: undertaker.clone(), needs_notice: false };
        undertaker.change(|groups| groups.push(process.id()))?;
        Ok(process)
    }

    pub(crate) fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process_group(self.id(), signal)?)
    }

    /// Whether it has succeeded, once it has ended.
    pub(crate) fn outcome(&self) -> Result<Option<bool>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(self.id()), options)?;
        Ok(status.map(|status| status.exit_status() == Some(0)))
    }

    pub(crate) fn ensure_running(&self) -> Result<()> {
        ensure!(self.outcome()?.is_none(), self.complaint("has ended"));
        Ok(())
    }

    pub(crate) fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log)?).into_owned())
    }

    /// Says what it did, with the last of its output.
    pub(crate) fn complaint(&self, what: &str) -> String {
        let log = self.log().unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        format!("`{}` {what}:\n{}", self.name, lines[lines.len().saturating_sub(15)..].join("\n"))
    }

    pub(crate) fn tell(&self, order: &str) -> Result<()> {
        let mut input = self.child.stdin.as_ref().context("it takes no orders")?;
        input.write_all(format!("{order}\n").as_bytes()).with_context(|| self.complaint("is deaf"))
    }

    pub(crate) fn has_answered(&self) -> Result<bool> {
        let Some(output) = &self.child.stdout else { return Ok(false) };
        Ok(rustix::io::ioctl_fionread(output)? > 0)
    }

    /// Waits for a line of numbers. Only one line may be owed at a time.
    pub(crate) fn answer(&mut self) -> Result<Vec<f64>> {
        let mut line = String::new();
        let output = self.child.stdout.as_mut().context("it gives no answers")?;
        BufReader::new(output).read_line(&mut line)?;
        ensure!(line.ends_with('\n'), self.complaint("has ended"));
        Ok(line.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
    }

    pub(crate) fn ask<const N: usize>(&mut self, order: &str) -> Result<[f64; N]> {
        self.tell(order)?;
        self.answer()?.try_into().ok().with_context(|| self.complaint("gave a wrong answer"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.needs_notice {
            let _ = rustix::process::kill_process(self.id(), Signal::INT);
            let _ = wait_until(Duration::from_secs(5), || Ok(self.outcome()?.is_some()));
        }
        let _ = self.signal(Signal::KILL);
        let _ = self.undertaker.change(|groups| groups.retain(|&id| id != self.id()));
        let _ = self.child.wait();
        let _ = fs::remove_file(&self.log);
    }
}

/// Says whether the condition came to hold in time.
pub(crate) fn wait_until(limit: Duration, mut holds: impl FnMut() -> Result<bool>) -> Result<bool> {
    let deadline = Instant::now() + limit;
    while !holds()? {
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Ok(false);
        }
        thread::sleep(left.min(Duration::from_millis(10)));
    }
    Ok(true)
}
