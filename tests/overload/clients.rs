//! Clients that ask one thing, and give up when their patience ends.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use crate::server::ANSWER;
use crate::support::postgres_wire::{packet, query, startup};

/// Enough for all who wait to have a stream, so that none queues in the client.
const HTTP2_CONNECTIONS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Speech {
    Http1,
    Http2,
    /// HTTP/1 through a TCP listener.
    Tcp,
    /// It gives up by closing its connection.
    Postgres,
    PostgresCancelling,
}

impl Speech {
    pub(crate) fn is_postgres(self) -> bool {
        matches!(self, Self::Postgres | Self::PostgresCancelling)
    }

    /// A listener `front` and a backend `back`, each with further keys.
    pub(crate) fn config(self, server: SocketAddr, listener: &str, backend: &str) -> String {
        let protocol = match self {
            Self::Http1 | Self::Http2 => "http",
            Self::Tcp => "tcp",
            Self::Postgres | Self::PostgresCancelling => "postgres",
        };
        format!(
            "[{protocol}.listener.front]\naddress = '127.0.0.1:0'\nbackend = 'back'\n{listener}\n\
             [{protocol}.backend.back]\nservers = ['{server}']\n{backend}\n"
        )
    }
}

pub(crate) struct Clients {
    speech: Speech,
    address: SocketAddr,
    sql: String,
    multiplexed: Vec<SendRequest<Bytes>>,
    asked: AtomicUsize,
    pub(crate) answered: AtomicUsize,
}

impl Clients {
    pub(crate) async fn new(speech: Speech, address: SocketAddr, service: Duration) -> Self {
        let mut multiplexed = Vec::new();
        while speech == Speech::Http2 && multiplexed.len() < HTTP2_CONNECTIONS {
            let socket = connect(address).await.unwrap();
            let (sender, connection) = h2::client::handshake(socket).await.unwrap();
            tokio::spawn(connection);
            multiplexed.push(sender);
        }
        let sql = format!("select pg_sleep({})", service.as_secs_f64());
        Self { speech, address, sql, multiplexed, asked: 0.into(), answered: 0.into() }
    }

    /// Tells whether the answer came in time. All but an HTTP/2 client connect anew for it.
    pub(crate) async fn ask(&self, patience: Duration) -> bool {
        let (deadline, mut session) = (Instant::now() + patience, None);
        let asking = async {
            match self.speech {
                Speech::Http1 | Speech::Tcp => self.ask_http1().await,
                Speech::Http2 => self.ask_http2().await,
                Speech::Postgres | Speech::PostgresCancelling => {
                    let session = session.insert(Session::open(self.address, "postgres").await?);
                    session.send(&self.sql).await?;
                    session.is_answered().await?.then_some(())
                }
            }
        };
        let is_answered = timeout_at(deadline, asking).await == Ok(Some(()));
        self.answered.fetch_add(is_answered.into(), Ordering::Relaxed);
        if let Some(session) = session
            && !is_answered
            && self.speech == Speech::PostgresCancelling
        {
            session.cancel().await;
        }
        is_answered
    }

    async fn ask_http1(&self) -> Option<()> {
        let (mut socket, mut answer) = (connect(self.address).await?, [0; ANSWER.len()]);
        socket.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").await.ok()?;
        socket.read_exact(&mut answer).await.ok()?;
        answer.starts_with(b"HTTP/1.1 200").then_some(())
    }

    async fn ask_http2(&self) -> Option<()> {
        let next = self.asked.fetch_add(1, Ordering::Relaxed) % HTTP2_CONNECTIONS;
        let mut sender = self.multiplexed[next].clone().ready().await.ok()?;
        let request = http::Request::get("http://a/").body(()).unwrap();
        let response = sender.send_request(request, true).ok()?.0.await.ok()?;
        response.status().is_success().then_some(())
    }
}

pub(crate) struct Session {
    address: SocketAddr,
    socket: BufReader<TcpStream>,
    key: Vec<u8>,
}

impl Session {
    pub(crate) async fn open(address: SocketAddr, database: &str) -> Option<Self> {
        let mut socket = BufReader::new(connect(address).await?);
        let login = startup(3 << 16, &[("user", "postgres"), ("database", database)]);
        socket.write_all(&login).await.ok()?;
        let mut session = Self { address, socket, key: Vec::new() };
        session.is_answered().await?.then_some(session)
    }

    pub(crate) async fn send(&mut self, sql: &str) -> Option<()> {
        self.socket.write_all(&query(sql)).await.ok()
    }

    /// Reads up to ReadyForQuery, and tells whether there was no error.
    pub(crate) async fn is_answered(&mut self) -> Option<bool> {
        let mut has_failed = false;
        loop {
            let tag = self.socket.read_u8().await.ok()?;
            let mut body = vec![0; self.socket.read_u32().await.ok()? as usize - 4];
            self.socket.read_exact(&mut body).await.ok()?;
            match tag {
                b'Z' => return Some(!has_failed),
                b'E' => has_failed = true,
                b'K' => self.key = body,
                _ => {}
            }
        }
    }

    /// Returns once the request has been dealt with.
    pub(crate) async fn cancel(&self) -> Option<()> {
        let mut socket = connect(self.address).await?;
        let request = packet(&[&80_877_102u32.to_be_bytes(), &self.key[..]].concat());
        socket.write_all(&request).await.ok()?;
        socket.read_to_end(&mut Vec::new()).await.ok().map(drop)
    }
}

async fn connect(address: SocketAddr) -> Option<TcpStream> {
    let socket = TcpStream::connect(address).await.ok()?;
    socket.set_nodelay(true).ok().map(|()| socket)
}
