//! A client's connection: batches go out, and their replies come back.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use crate::invariants::{Invariant, ends_by_its_deadline, nobody_gets_anothers};
use crate::run::{Event, Run};
use crate::site::Site;
use crate::stage::config::TIMEOUT;
use crate::support::postgres_wire::{SSL_REQUEST, columns, message, packet, query, startup};
use crate::tls::{self, Stream};

/// What the manual says that a fault may lead to.
const EXPECTED: [&str; 10] =
    ["08006", "08007", "25P02", "25P03", "40001", "53300", "57014", "57P01", "57P02", "57P03"];
/// A statement or a temporary table that should not be there, or that should.
const OF_STATE: [&str; 3] = ["26000", "42P05", "42P07"];

pub(super) struct Connection {
    pub(super) run: Arc<Run>,
    /// Its `application_name`, which no other has.
    pub(super) name: String,
    pub(super) key: Vec<u8>,
    pub(super) has_cancelled: bool,
    stream: BufReader<Stream>,
    /// When the last batch was sent, and how it began.
    last: (Instant, String),
}

/// All up to a ReadyForQuery, or to the end of the connection.
#[derive(Default)]
pub(super) struct Reply {
    pub(super) rows: Vec<Vec<String>>,
    /// Of the last CommandComplete.
    pub(super) tag: String,
    /// The SQLSTATE and the message.
    pub(super) error: Option<(String, String)>,
    /// `None` if the connection has ended.
    pub(super) status: Option<u8>,
}

impl Reply {
    pub(super) fn has_succeeded(&self) -> bool {
        self.error.is_none() && self.status.is_some()
    }

    /// `None` unless it has succeeded.
    pub(super) fn success(self) -> Option<Self> {
        self.has_succeeded().then_some(self)
    }
}

impl Connection {
    pub(super) async fn open(
        run: &Arc<Run>,
        site: &Site,
        address: SocketAddr,
        (user, name): (&str, String),
        is_secure: bool,
    ) -> Option<Self> {
        let connecting = async {
            let mut line = site.connect(address).await?;
            if !is_secure {
                return Some(Box::new(line) as Stream);
            }
            line.write_all(&packet(&SSL_REQUEST)).await.ok()?;
            line.read_u8().await.ok()?;
            tls::connect(line, None).await
        };
        let stream = BufReader::new(ends_by_its_deadline(run, &name, connecting).await?);
        let parameters = [("user", user), ("database", "postgres"), ("application_name", &name)];
        let hello = startup(3 << 16, &parameters);
        let (run, last) = (Arc::clone(run), (Instant::now(), String::new()));
        let mut this = Self { run, name, key: Vec::new(), has_cancelled: false, stream, last };
        this.ask(&hello).await.success().map(|_| this)
    }

    pub(super) async fn sql(&mut self, sql: &str) -> Reply {
        self.ask(&query(sql)).await
    }

    pub(super) async fn ask(&mut self, batch: &[u8]) -> Reply {
        self.send(batch).await;
        self.reply().await
    }

    /// It is the next reply that tells of a failure.
    pub(super) async fn send(&mut self, bytes: &[u8]) {
        self.last = (Instant::now(), bytes[..bytes.len().min(70)].escape_ascii().to_string());
        let sending = async {
            self.stream.write_all(bytes).await.ok()?;
            self.stream.flush().await.ok()
        };
        let what = format!("sending {} of {}", self.last.1, self.name);
        ends_by_its_deadline(&self.run, what, sending).await;
    }

    pub(super) async fn reply(&mut self) -> Reply {
        let (run, mut reply) = (Arc::clone(&self.run), Reply::default());
        let what = format!("{} of {}", self.last.1, self.name);
        ends_by_its_deadline(&run, &what, self.read_into(&mut reply)).await;
        if let Some((code, text)) = &reply.error {
            // A cancel for `query_timeout` may strike the next statement of the same pipeline.
            let is_cancel = text.contains("user request") && self.last.0.elapsed() < TIMEOUT;
            if is_cancel && self.has_cancelled {
                run.count(Event::QueryCancelled);
            } else if is_cancel || OF_STATE.contains(&code.as_str()) {
                nobody_gets_anothers(&run, what, "no such error", text);
            } else if !EXPECTED.contains(&code.as_str()) {
                run.breach(Invariant::Service, format!("{what} got {code}: {text}"));
            }
        }
        reply
    }

    async fn read_into(&mut self, reply: &mut Reply) -> Option<()> {
        while reply.status.is_none() {
            let (tag, length) =
                (self.stream.read_u8().await.ok()?, self.stream.read_u32().await.ok()?);
            if !b"123CDEGKNRSTZnt".contains(&tag) || !(4..1 << 24).contains(&length) {
                let header = format!("{tag:#x} of {length} bytes");
                nobody_gets_anothers(&self.run, &self.name, "a message", &header);
                return None;
            }
            let mut body = vec![0; length as usize - 4];
            self.stream.read_exact(&mut body).await.ok()?;
            let texts = || body.split(|&byte| byte == 0).map(String::from_utf8_lossy);
            let field = |code| texts().find_map(|it| Some(it.strip_prefix(code)?.to_owned()));
            match tag {
                b'C' => reply.tag = texts().next()?.into_owned(),
                b'D' => reply.rows.push(columns(&body[2..])),
                b'E' => reply.error = reply.error.take().or(field('C').zip(field('M'))),
                b'K' => self.key = body,
                b'Z' => reply.status = Some(body[0]),
                _ => {}
            }
        }
        Some(())
    }
}

/// With parameters in text form.
pub(super) fn bind(statement: &str, values: &[&str]) -> Vec<u8> {
    let mut body = format!("\0{statement}\0\0\0").into_bytes();
    body.extend((values.len() as u16).to_be_bytes());
    for value in values {
        body.extend((value.len() as u32).to_be_bytes());
        body.extend_from_slice(value.as_bytes());
    }
    message(b'B', [&body[..], b"\0\0"].concat())
}
