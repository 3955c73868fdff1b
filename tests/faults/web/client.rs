//! A client that visits one backend again and again, each time in another way.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;
use futures_util::future::join_all;
use h2::client::SendRequest;
use http::Request;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::time::{sleep, timeout};

use super::http1::{self, Head};
use super::http2;
use super::order::{Answer, ECHO, Framing, Order};
use crate::invariants::{Invariant, ends_by_its_deadline, nobody_gets_anothers};
use crate::ledger::{Claim, Ticket};
use crate::run::{Event, Run, milliseconds};
use crate::site::Site;
use crate::stage::config::TIMEOUT;
use crate::tls::{self, Stream};

/// In milliseconds, between bursts of requests. It sets the pace of the traffic.
const MOST_PAUSE: u64 = 120;

pub(crate) struct Client {
    run: Arc<Run>,
    site: Arc<Site>,
    /// Without TLS, and with it.
    addresses: [SocketAddr; 2],
    is_tcp: bool,
    chance: Rng,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Version {
    /// It takes no chunks, so only a reset can show it that some responses are cut.
    Old,
    Http1,
    Http2,
}

struct Visit<'a> {
    run: &'a Run,
    is_tcp: bool,
    version: Version,
    name: String,
}

impl Client {
    pub(crate) fn new(
        run: &Arc<Run>,
        site: &Arc<Site>,
        addresses: [SocketAddr; 2],
        is_tcp: bool,
    ) -> Self {
        let (chance, run, site) = (run.fork_chance(), Arc::clone(run), Arc::clone(site));
        Self { run, site, addresses, is_tcp, chance }
    }

    pub(crate) async fn work(mut self) {
        while !self.run.is_over() {
            sleep(milliseconds(&mut self.chance, MOST_PAUSE)).await;
            let chance = self.chance.fork();
            self.visit(chance).await;
        }
    }

    async fn visit(&self, mut chance: Rng) -> Option<()> {
        let version = match chance.u8(..10) {
            _ if self.is_tcp => Version::Http1,
            0..3 => Version::Old,
            3..8 => Version::Http1,
            _ => Version::Http2,
        };
        let is_secure = chance.u8(..4) == 0;
        let address = self.addresses[usize::from(is_secure)];
        let name = format!("{version:?} client of {address}, TLS {is_secure}, TCP {}", self.is_tcp);
        let connecting = async {
            let line = self.site.connect(address).await?;
            match is_secure {
                true => tls::connect(line, (version == Version::Http2).then_some("h2")).await,
                false => Some(Box::new(line) as Stream),
            }
        };
        let stream = ends_by_its_deadline(&self.run, &name, connecting).await?;
        let visit = Visit { run: &self.run, is_tcp: self.is_tcp, version, name };
        match version {
            Version::Http2 => visit.in_http2(stream, &mut chance).await,
            _ => visit.in_http1(stream, &mut chance).await,
        }
    }
}

impl<'a> Visit<'a> {
    async fn in_http1(&self, stream: Stream, chance: &mut Rng) -> Option<()> {
        let (input, mut output) = tokio::io::split(stream);
        let mut input = BufReader::with_capacity(32 * 1024, input);
        for _ in 0..if self.version == Version::Old { 1 } else { chance.u8(1..20) } {
            let is_pipeline = self.version == Version::Http1 && chance.u8(..4) == 0;
            let orders = self.orders(if is_pipeline { 3 } else { 1 }, chance);
            let sending = async {
                for (order, _) in &orders {
                    let _ = output.write_all(&self.write(order)).await;
                }
                let _ = output.flush().await;
                std::future::pending().await
            };
            let began = Instant::now();
            let receiving = async {
                for (order, ticket) in &orders {
                    let answer = self.in_time(order, read_answer(&mut input)).await?;
                    self.judge(order, ticket, answer, began.elapsed())?;
                }
                Some(())
            };
            let burst = async {
                tokio::select! { ended = receiving => ended, never = sending => never }
            };
            self.unless_dropped(burst, chance).await?;
            self.rest(chance).await?;
        }
        output.shutdown().await.ok()
    }

    fn write(&self, order: &Order) -> Vec<u8> {
        let (minor, framing) = match self.version {
            Version::Old => (0, Framing::Length),
            _ => (1, order.upload_framing),
        };
        let head = format!("{} {} HTTP/1.{minor}\r\nhost: localhost", order.method, order.path());
        http1::write(&head, framing, order.upload, order.seed)
    }

    async fn in_http2(&self, stream: Stream, chance: &mut Rng) -> Option<()> {
        let (opener, connection) = h2::client::handshake(stream).await.ok()?;
        let bursts = async {
            for _ in 0..chance.u8(1..20) {
                let orders = self.orders(chance.usize(1..5), chance);
                let streams = orders.iter().map(async |(order, ticket)| {
                    let answer = self.in_time(order, ask(opener.clone(), order)).await?;
                    self.judge(order, ticket, answer, Duration::ZERO)
                });
                // Dropping streams leaves the connection.
                self.unless_dropped(async { Some(join_all(streams).await) }, chance).await;
                self.rest(chance).await?;
            }
            Some(())
        };
        tokio::select! { ended = bursts => ended, _ = connection => None }
    }

    fn orders(&self, count: usize, chance: &mut Rng) -> Vec<(Order, Ticket<'a>)> {
        let tickets = (0..count).map(|_| self.run.posts.open(self.run, Claim::Unknown));
        tickets.map(|ticket| (Order::new(ticket.id, chance.u64(..)), ticket)).collect()
    }

    async fn in_time(
        &self,
        order: &Order,
        answer: impl Future<Output = Option<Answer>>,
    ) -> Option<Answer> {
        ends_by_its_deadline(self.run, self.describe(order), answer).await
    }

    async fn unless_dropped<T>(
        &self,
        burst: impl Future<Output = Option<T>>,
        chance: &mut Rng,
    ) -> Option<T> {
        if chance.u8(..8) != 0 {
            return burst.await;
        }
        let patience = milliseconds(chance, 200) / chance.u32(1..50);
        timeout(patience, burst).await.inspect_err(|_| self.run.count(Event::ClientDropped)).ok()?
    }

    async fn rest(&self, chance: &mut Rng) -> Option<()> {
        sleep(milliseconds(chance, MOST_PAUSE)).await;
        (!self.run.is_over()).then_some(())
    }

    /// `None` if the connection can't go on.
    fn judge(
        &self,
        order: &Order,
        ticket: &Ticket<'_>,
        mut answer: Answer,
        took: Duration,
    ) -> Option<()> {
        let (run, what) = (self.run, self.describe(order));
        let Some(echo) = &answer.echo else {
            match answer.status {
                503 => ticket.claim(Claim::Refused),
                408 | 502 | 504 => {}
                other => run.breach(Invariant::Service, format!("{what} got {other}")),
            }
            return None;
        };
        nobody_gets_anothers(run, &what, &order.path(), echo);
        (answer.status == 200).then_some(())?;
        if order.is_post() {
            ticket.claim(Claim::Acknowledged);
        }
        // A TCP listener knows nothing of messages, and its idle timeout is an ordinary close.
        answer.body.looks_whole &= !(self.is_tcp && answer.ends_by_close && took >= TIMEOUT);
        answer.body.check(run, what, order.download);
        answer.body.looks_whole.then_some(())?;
        run.count(match self.version {
            _ if self.is_tcp => Event::TcpAnswered,
            Version::Http2 => Event::Http2Answered,
            _ => Event::Http1Answered,
        });
        (!answer.ends_by_close).then_some(())
    }

    fn describe(&self, order: &Order) -> impl Display {
        std::fmt::from_fn(move |formatter| write!(formatter, "{order} of an {}", self.name))
    }
}

async fn read_answer(input: &mut (impl tokio::io::AsyncBufRead + Unpin)) -> Option<Answer> {
    let head = Head::read(input).await?;
    Some(Answer {
        status: head.start.get(1).and_then(|status| status.parse().ok()).unwrap_or(0),
        echo: head.field(ECHO).map(str::to_owned),
        ends_by_close: head.ends_by_close(),
        body: head.read_body(input).await,
    })
}

async fn ask(opener: SendRequest<Bytes>, order: &Order) -> Option<Answer> {
    let uri = format!("http://localhost{}", order.path());
    let mut head = Request::builder().method(order.method).uri(uri);
    if order.has_body() && order.upload_framing == Framing::Length {
        head = head.header("content-length", order.upload.len());
    }
    let mut opener = opener.ready().await.ok()?;
    let (response, mut stream) =
        opener.send_request(head.body(()).ok()?, !order.has_body()).ok()?;
    if order.has_body() {
        http2::send(&mut stream, order.upload, order.seed)?;
        stream.send_data(Bytes::new(), true).ok()?;
    }
    let (head, body) = response.await.ok()?.into_parts();
    Some(Answer {
        status: head.status.as_u16(),
        echo: head.headers.get(ECHO).map(|echo| echo.to_str().unwrap().to_owned()),
        ends_by_close: false,
        body: http2::receive(body).await,
    })
}
