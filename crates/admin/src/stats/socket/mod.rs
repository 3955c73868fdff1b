//! A socket that speaks HAProxy's runtime API: lines of commands, each answered up to an empty line.

pub(super) mod commands;
mod servers;
mod state;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use stillwell_config::stats::Level;
use stillwell_runtime::net::Listener;
use stillwell_runtime::{Stop, keep_running};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use super::Statistics;
use crate::server::{Acceptor, MAX_CONNECTIONS, PAUSE, Stream};

const LONGEST_LINE: u64 = 16 << 10;

/// One connection's.
struct Session {
    statistics: Arc<Statistics>,
    /// The socket's, as it is configured.
    address: String,
    /// What its commands are logged with.
    caller: String,
    /// The most that it has left itself.
    level: Level,
    timeout: Option<Duration>,
    is_interactive: bool,
    has_quit: bool,
}

/// Serves the socket that is configured with `address`. Each command holds a receiver of `is_ending`.
pub(crate) async fn accept(
    statistics: Arc<Statistics>,
    (socket, address): (Arc<Listener>, String),
    is_ending: watch::Sender<bool>,
    stop: Stop,
) {
    let accept_for_ever = || async {
        let (acceptor, seats) =
            (Acceptor::watch(&socket).await, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        while let Ok(seat) = Arc::clone(&seats).acquire_owned().await {
            let Ok((stream, caller)) = acceptor.accept().await else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            let session = Session {
                statistics: Arc::clone(&statistics),
                address: address.clone(),
                caller: format!("stats socket, {}", caller.name.trim_start_matches("token ")),
                level: Level::Admin,
                timeout: None,
                is_interactive: false,
                has_quit: false,
            };
            let is_ending = is_ending.clone();
            tokio::spawn(async move { (session.serve(stream, is_ending).await, seat).0 });
        }
    };
    tokio::select! {
        biased;
        _ = stop.wait() => {}
        () = keep_running(accept_for_ever) => {}
    }
}

impl Session {
    async fn serve(
        mut self,
        stream: Box<dyn Stream>,
        is_ending: watch::Sender<bool>,
    ) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        while let Some((_, patience)) = self.terms() {
            let mut line = Vec::new();
            let mut limited = (&mut stream).take(LONGEST_LINE);
            let count = timeout(patience, limited.read_until(b'\n', &mut line)).await??;
            // Any web page can have a browser send a form here, whose lines would be taken for commands.
            let is_request = line.windows(8).any(|it| it == b" HTTP/1.");
            if count == 0 || is_request {
                break;
            } else if count as u64 == LONGEST_LINE {
                let refusal = format!("A line has at most {} KiB.\n\n", LONGEST_LINE >> 10);
                return timeout(patience, stream.write_all(refusal.as_bytes())).await?;
            }
            let _is_awaited = is_ending.subscribe();
            for words in commands(&String::from_utf8_lossy(&line)) {
                let mut answer = self.answer(&words).await;
                if self.has_quit {
                    return Ok(());
                }
                answer += if self.is_interactive { "\n> " } else { "\n" };
                timeout(patience, stream.write_all(answer.as_bytes())).await??;
            }
            if !self.is_interactive && stream.buffer().is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Its level and its timeout, as they are after any reload. `None` if the socket is gone.
    fn terms(&self) -> Option<(Level, Duration)> {
        let config = self.statistics.config();
        let socket =
            config.stats.sockets.iter().find(|it| it.address.to_string() == self.address)?;
        Some((socket.level.min(self.level), self.timeout.unwrap_or(socket.timeout)))
    }
}

/// A `;` parts commands and blanks part words, unless a backslash precedes them.
pub(super) fn commands(line: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let mut characters = line.trim_end().trim_end_matches(';').chars().chain([';']);
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            ' ' | '\t' | ';' => {
                words.extend(Some(std::mem::take(&mut word)).filter(|it| !it.is_empty()));
                commands.extend((character == ';').then(|| std::mem::take(&mut words)));
            }
            _ => word.push(character),
        }
    }
    commands
}
