//! The load: ordinary clients, each with its own connection to the proxy.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use hyper::Request;
use hyper::header::HOST;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::servers::WORK;
use super::{NAME, Protocol, Weather};

/// One client in this many stays while it is calm.
const CALM_SHARE: usize = 25;
/// How long the first PostgreSQL client sits in each transaction, for the dashboard to point it out.
const DAWDLING: Duration = Duration::from_secs(45);

/// All the clients of one protocol.
pub(super) struct Crowd {
    pub(super) protocol: Protocol,
    pub(super) address: SocketAddr,
    /// At the height of a surge.
    pub(super) size: usize,
    /// Clients whose number is below this should be connected.
    wanted: watch::Sender<usize>,
    tally: Arc<Tally>,
    tasks: JoinSet<()>,
}

/// What the clients saw for themselves.
#[derive(Default)]
struct Tally {
    answered: AtomicU64,
    failed: AtomicU64,
    first_failure: OnceLock<String>,
}

impl Crowd {
    pub(super) fn new(protocol: Protocol, address: SocketAddr, size: usize) -> Self {
        let wanted = watch::Sender::new(0);
        Self { protocol, address, size, wanted, tally: Arc::default(), tasks: JoinSet::new() }
    }

    /// In a surge, all who are missing connect at the same moment.
    pub(super) fn follow(&mut self, weather: Weather) {
        for number in self.tasks.len()..self.size {
            let (wanted, tally) = (self.wanted.subscribe(), Arc::clone(&self.tally));
            let client = Client { number, address: self.address, wanted, tally };
            self.tasks.spawn(client.run(self.protocol));
        }
        self.wanted.send_replace(match weather {
            Weather::Calm => self.size.div_ceil(CALM_SHARE),
            Weather::Surge => self.size,
        });
    }

    /// Lets requests in flight finish, for a moment, so that the summary's figures agree.
    pub(super) async fn disperse(&mut self) {
        self.wanted.send_replace(0);
        self.wanted = watch::Sender::new(0);
        let finished = async { while self.tasks.join_next().await.is_some() {} };
        let _ = timeout(Duration::from_secs(3), finished).await;
        self.tasks.shutdown().await;
    }

    pub(super) fn answered(&self) -> u64 {
        self.tally.answered.load(Ordering::Relaxed)
    }

    pub(super) fn failed(&self) -> u64 {
        self.tally.failed.load(Ordering::Relaxed)
    }

    pub(super) fn first_failure(&self) -> Option<&str> {
        self.tally.first_failure.get().map(String::as_str)
    }
}

struct Client {
    number: usize,
    address: SocketAddr,
    wanted: watch::Receiver<usize>,
    tally: Arc<Tally>,
}

impl Client {
    /// Ends when its crowd has dispersed.
    async fn run(mut self, protocol: Protocol) {
        while self.wanted.wait_for(|wanted| self.number < *wanted).await.is_ok() {
            let visit = match protocol {
                Protocol::Http => self.visit_http().await,
                Protocol::Postgres if self.number == 0 => self.dawdle().await,
                Protocol::Postgres => self.visit_postgres().await,
            };
            if let Err(error) = visit {
                self.tally.failed.fetch_add(1, Ordering::Relaxed);
                self.tally.first_failure.get_or_init(|| format!("{protocol}: {error:#}"));
                sleep(Duration::from_secs(1)).await;
            }
        }
    }

    async fn visit_http(&self) -> Result<()> {
        let stream = TcpStream::connect(self.address).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        while self.is_wanted() {
            sender.ready().await?;
            let request = Request::get("/").header(HOST, NAME).body(Body::empty())?;
            let (head, body) = sender.send_request(request).await?.into_parts();
            ensure!(head.status.is_success(), "the answer was {}", head.status);
            to_bytes(Body::new(body), 1024).await?;
            self.count_and_think().await;
        }
        Ok(())
    }

    async fn log_in(&self, application: &str) -> Result<tokio_postgres::Client> {
        let stream = TcpStream::connect(self.address).await?;
        let mut login = tokio_postgres::Config::new();
        login.user(NAME).dbname(NAME).application_name(application);
        let (client, connection) = login.connect_raw(stream, NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    async fn dawdle(&mut self) -> Result<()> {
        let client = self.log_in("slow-report").await?;
        while self.is_wanted() {
            client.batch_execute("begin; select 1").await?;
            let _ = timeout(DAWDLING, self.wanted.wait_for(|wanted| *wanted == 0)).await;
            client.batch_execute("commit").await?;
            self.count_and_think().await;
        }
        Ok(())
    }

    async fn visit_postgres(&self) -> Result<()> {
        let client = self.log_in("storefront").await?;
        let number = self.number.to_string();
        let query = format!("select {number}, pg_sleep({})", WORK.as_secs_f64());
        while self.is_wanted() {
            let messages = client.simple_query(&query).await?;
            let answer = messages.iter().find_map(|message| match message {
                SimpleQueryMessage::Row(row) => row.get(0),
                _ => None,
            });
            ensure!(answer.context("there was no row")? == number, "the row was another client's");
            self.count_and_think().await;
        }
        Ok(())
    }

    fn is_wanted(&self) -> bool {
        self.number < *self.wanted.borrow()
    }

    async fn count_and_think(&self) {
        self.tally.answered.fetch_add(1, Ordering::Relaxed);
        sleep(Duration::from_millis(fastrand::u64(20..100))).await;
    }
}
