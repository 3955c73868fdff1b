//! One run of a command.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, copy, sink};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tracing::{Instrument, error, info, warn};

use super::Outcome;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long the end of the output is waited for, which a background process may put off for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(50);
const MAX_LINES: usize = 500;
const MAX_LINE: u64 = 1024;

pub(super) async fn run(text: &str, variables: Vec<(&str, OsString)>, limit: Duration) -> Outcome {
    let start = Instant::now();
    let ending = async {
        let (mut shell, output) = spawn(text, variables)?;
        let logging = tokio::spawn(log(output).in_current_span());
        let status = timeout(limit, shell.wait()).await.ok();
        if status.is_none() {
            end_group(shell).await;
        }
        let _ = timeout(LAST_OUTPUT, logging).await;
        status.transpose()
    };
    match ending.await {
        Ok(Some(status)) if status.success() => {
            info!(took = ?start.elapsed(), "command succeeded");
            Outcome::Succeeded
        }
        Ok(Some(status)) => {
            error!(error = %status, "command failed");
            Outcome::Failed
        }
        Err(error) => {
            error!(%error, "command failed");
            Outcome::Failed
        }
        Ok(None) => {
            error!(command_timeout = ?limit, "command timed out, and was ended");
            Outcome::TimedOut
        }
    }
}

fn spawn(text: &str, variables: Vec<(&str, OsString)>) -> io::Result<(Child, Receiver)> {
    let (reader, writer) = io::pipe()?;
    let output = Receiver::from_owned_fd(reader.into())?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "--", text]).envs(variables).process_group(0);
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    Ok((command.spawn()?, output))
}

/// The shell is reaped only afterwards, so that the group's id can't pass to another meanwhile.
async fn end_group(shell: Child) {
    let Some(group) = shell.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return };
    let _ = kill_process_group(group, Signal::TERM);
    sleep(GRACE).await;
    let _ = kill_process_group(group, Signal::KILL);
}

/// Reads to the end even when it logs no more, or a background process would block or get SIGPIPE.
async fn log(output: Receiver) -> io::Result<()> {
    let mut output = BufReader::new(output);
    for _ in 0..MAX_LINES {
        let mut line = Vec::new();
        if (&mut output).take(MAX_LINE).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        info!(text = ?String::from_utf8_lossy(line.trim_ascii_end()), "command wrote");
    }
    if !output.fill_buf().await?.is_empty() {
        warn!("the rest of the command's output is not logged");
    }
    copy(&mut output, &mut sink()).await.map(drop)
}
