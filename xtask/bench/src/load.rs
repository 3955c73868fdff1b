//! The load generators.

use anyhow::{Context, Result, ensure};

use crate::process::Process;
use crate::proxy::Proxy;
use crate::reports::{self, Report};
use crate::rig::{Rig, database, program};
use crate::tools::{self, END_OF_BODY};

/// Its own timeout would count the time for which it is stopped, and it sends only `Host`.
const WRK: &[&str] = &["--timeout=2m", "-HUser-Agent: wrk", "-HAccept: */*"];

/// Other programs come with their flags.
#[derive(Clone, Copy)]
pub(crate) enum Load {
    Wrk(&'static [&'static str]),
    H2load(&'static [&'static str]),
    /// By h2load, with a body of so many bytes.
    Upload(&'static [&'static str], usize),
    Pgbench(&'static [&'static str]),
    Driver(Clients),
}

/// What the benchmark's own driver does.
#[derive(Clone, Copy)]
pub(crate) struct Clients {
    pub(crate) count: usize,
    pub(crate) users: usize,
    /// It is empty for HTTP.
    pub(crate) sql: &'static str,
}

impl Clients {
    /// Returns the driver once each client has had an answer.
    pub(crate) fn connect(self, rig: &Rig, proxy: &Proxy) -> Result<Process> {
        let mut command = tools::command("driver")?;
        command.args(format!("{} {} {}", proxy.port, self.count, self.users).split(' '));
        command.arg(self.sql);
        Ok(rig.converse(command, proxy.setup.other_cores())?.0)
    }

    /// Also has the proxy open the server connections that it will need.
    pub(crate) fn warm_up(self, rig: &Rig, proxy: &Proxy) -> Result<Process> {
        let mut driver = self.connect(rig, proxy)?;
        let room = proxy.setup.connections.unwrap_or(0) * self.users;
        if !self.sql.is_empty() && room >= self.count {
            driver.ask::<0>("all BEGIN; SELECT 1")?;
            driver.ask::<0>("all COMMIT")?;
        }
        driver.ask::<2>("run 0.5 0")?;
        Ok(driver)
    }
}

impl Load {
    /// Does what comes before the measuring. Only the driver can do any.
    pub(crate) fn prepare(self, rig: &Rig, proxy: &Proxy) -> Result<Option<Process>> {
        let Self::Driver(clients) = self else { return Ok(None) };
        clients.warm_up(rig, proxy).map(Some)
    }

    /// It goes on for `seconds` by the clock, even if it is stopped for some of them.
    pub(crate) fn start(
        self,
        rig: &Rig,
        proxy: &Proxy,
        prepared: Option<Process>,
        seconds: u32,
    ) -> Result<Running> {
        let scheme = if proxy.setup.has_tls { "https" } else { "http" };
        let url = format!("{scheme}://127.0.0.1:{}/", proxy.port);
        let (name, usual, flags, duration, target) = match self {
            Self::Wrk(flags) => ("wrk", WRK, flags, "-d", url),
            Self::H2load(flags) | Self::Upload(flags, _) => ("h2load", &[][..], flags, "-D", url),
            Self::Pgbench(flags) => ("pgbench", &[][..], flags, "-T", database(proxy.port)),
            Self::Driver(_) => {
                let process = prepared.context("the driver was not prepared")?;
                process.tell(&format!("run {seconds} 0"))?;
                return Ok(Running { load: self, process });
            }
        };
        let mut command = program(name)?;
        if let Self::Upload(_, size) = self {
            let body = "x".repeat(size - END_OF_BODY.len()) + END_OF_BODY;
            command.arg("-d").arg(rig.write("body", &body)?);
        }
        command.args(usual).args(flags).arg(format!("{duration}{seconds}")).arg(target);
        Ok(Running { load: self, process: rig.spawn(command, proxy.setup.other_cores())? })
    }
}

pub(crate) struct Running {
    load: Load,
    pub(crate) process: Process,
}

impl Running {
    pub(crate) fn is_over(&self) -> Result<bool> {
        Ok(self.process.has_answered()? || self.process.outcome()?.is_some())
    }

    /// Of a load that is over.
    pub(crate) fn report(&mut self) -> Result<Report> {
        let parse = match self.load {
            Load::Wrk(_) => reports::wrk,
            Load::H2load(_) => reports::http2,
            Load::Upload(..) => reports::h2load,
            Load::Pgbench(_) => reports::pgbench,
            Load::Driver(_) => {
                let requests = *self.process.answer()?.first().context("it gave no total")?;
                return Ok(Report { requests: requests as u64, errors: 0 });
            }
        };
        ensure!(self.process.outcome()? == Some(true), self.process.complaint("failed"));
        parse(&self.process.log()?).with_context(|| self.process.complaint("can't be understood"))
    }

    /// Of a load that is over, and must have had no error.
    pub(crate) fn requests(&mut self) -> Result<f64> {
        let Report { requests, errors } = self.report()?;
        let outcome = format!("had {errors} errors and {requests} answers");
        ensure!(errors == 0 && requests > 0, self.process.complaint(&outcome));
        Ok(requests as f64)
    }
}
