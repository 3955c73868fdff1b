//! The figures of docs/overload.md.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::{LocalSet, spawn_blocking, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::clients::{Clients, Session, Speech};
use crate::server::Server;
use crate::support::{Metrics, Postgres, Proxy};

const SLOTS: usize = 4;
/// In milliseconds, like the next three.
const PEAK_FOR: u64 = 2000;
const OVERLOAD_FOR: u64 = 8000;
const PROBE_EVERY: u64 = 500;
/// The patience of a patient client.
const LONG: u64 = 5000;

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    speech: Speech,
    listener: &'static str,
    backend: &'static str,
    /// In milliseconds, as is the next.
    service: u64,
    /// The least and the most.
    patience: (u64, u64),
    /// A fixed number of clients ask again at once, rather than new ones arrive at a fixed rate.
    retries: bool,
}

fn cases() -> Vec<Case> {
    use Speech::*;
    let case = |name, speech, backend| {
        let (service, patience) = (40, (500, 500));
        Case { name, speech, listener: "", backend, service, patience, retries: false }
    };
    let (requests, connections, pool) =
        ("max_requests = 4", "max_connections = 4", "pool_size = 4");
    vec![
        case("HTTP/1, `max_connections`", Http1, connections),
        Case { patience: (80, 80), service: 20, ..case("HTTP/1, `max_requests`", Http1, requests) },
        Case { retries: true, service: 150, ..case("HTTP/1, retrying", Http1, requests) },
        Case { listener: "max_clients = 4", ..case("HTTP/1, `max_clients`", Http1, "") },
        case("HTTP/1, no limit", Http1, ""),
        case("HTTP/2, to HTTP/1", Http2, connections),
        case("HTTP/2, to HTTP/2", Http2, "max_requests = 4\nprotocol = 'http2'"),
        case("TCP, `max_connections`", Tcp, connections),
        Case { listener: "max_clients = 4", ..case("TCP, `max_clients`", Tcp, "") },
        case("PostgreSQL, disconnecting", Postgres, pool),
        case("PostgreSQL, cancelling", PostgresCancelling, pool),
        Case {
            retries: true,
            patience: (250, 750),
            ..case("PostgreSQL, retrying", Postgres, pool)
        },
    ]
}

/// `STILLWELL_CASES` picks the rows whose names contain it.
#[test]
#[ignore = "a measurement of two minutes"]
fn at_ten_times_the_capacity() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    println!(
        "\n| Clients | Service | Patience | Peak | At 10 times | Wasted | Patient client | Memory | Checks \
         passed | `ctl` | API | Console | Cancel |\n|---|{}",
        "--:|".repeat(12)
    );
    let wanted = std::env::var("STILLWELL_CASES").unwrap_or_default();
    for case in cases().into_iter().filter(|case| case.name.contains(&wanted)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        println!("| {} |", LocalSet::new().block_on(&runtime, case.measure()).join(" | "));
    }
}

/// `STILLWELL_SLOWDOWN` multiplies all times, and so lowers the rates for a busy machine.
fn time(milliseconds: u64) -> Duration {
    static FACTOR: LazyLock<u64> =
        LazyLock::new(|| std::env::var("STILLWELL_SLOWDOWN").map_or(1, |it| it.parse().unwrap()));
    Duration::from_millis(milliseconds * *FACTOR)
}

impl Case {
    async fn measure(self) -> Vec<String> {
        let service = time(self.service);
        let is_postgres = self.speech.is_postgres();
        let postgres = is_postgres.then(Postgres::start);
        let server = match &postgres {
            Some(postgres) => postgres.address(),
            None => Server::start(SLOTS, service, self.backend.contains("http2")).await,
        };
        let proxy = Proxy::start(&self.config(server));
        let clients = Rc::new(Clients::new(self.speech, proxy.address("front"), service).await);
        assert!(clients.ask(time(LONG)).await);
        let peak = Tally::new(time(PEAK_FOR));
        retrying(&clients, 2 * SLOTS, &peak, || time(LONG)).await;
        let (peak, tally) = (peak.rate(), Tally::new(time(OVERLOAD_FOR)));
        let patience = move || time(fastrand::u64(self.patience.0..=self.patience.1));
        let load = async {
            let before = lent_and_answered(&proxy, &clients);
            // As many as come ten times too fast if they give up.
            let crowd = 10.0 * peak * time(self.patience.0 + self.patience.1).as_secs_f64() / 2.0;
            match self.retries {
                true => retrying(&clients, crowd as usize, &tally, patience).await,
                false => arriving(&clients, 10.0 * peak, &tally, patience).await,
            }
            let after = lent_and_answered(&proxy, &clients);
            (tally.rate(), 1.0 - (after.1 - before.1) / (after.0 - before.0))
        };
        let memory = async {
            sleep(time(OVERLOAD_FOR / 2)).await;
            peak_memory(&proxy)
        };
        // Its answers take the servers' time like any others.
        let patient = slowest(true, || async {
            let is_answered = clients.ask(time(LONG)).await;
            tally.note(is_answered);
            is_answered
        });
        let ((goodput, wasted), halfway, patient, admins) =
            tokio::join!(load, memory, patient, probe_admins(&proxy, is_postgres));
        let mut row = vec![
            self.name.to_owned(),
            format!("{service:?}"),
            match (time(self.patience.0), time(self.patience.1)) {
                (least, most) if least == most => format!("{least:?}"),
                (least, most) => format!("{least:?} to {most:?}"),
            },
            format!("{peak:.0}/s"),
            format!("{goodput:.0}/s, {:.0}%", 100.0 * goodput / peak),
            format!("{:.0}%", 100.0 * wasted),
            patient,
            format!("{halfway}, {} MiB", peak_memory(&proxy)),
            checks(&proxy.metrics(), is_postgres),
        ];
        row.extend(admins);
        row
    }

    fn config(self, server: SocketAddr) -> String {
        let (console, check) = match self.speech {
            Speech::Http1 | Speech::Http2 => {
                ("", "check = { path = '/health', interval = '500ms' }")
            }
            Speech::Tcp => ("", "check = { interval = '500ms' }"),
            _ => ("admin_users = ['postgres']\nauth = 'trust'", "monitor = { user = 'postgres' }"),
        };
        let Self { speech, listener, backend, .. } = self;
        speech.config(server, &[listener, console].join("\n"), &[backend, check].join("\n"))
    }
}

/// `count` clients ask again at once, for as long as `tally` counts.
async fn retrying(
    clients: &Rc<Clients>,
    count: usize,
    tally: &Rc<Tally>,
    patience: impl Fn() -> Duration + Copy + 'static,
) {
    let client = |_| {
        let (clients, tally) = (Rc::clone(clients), Rc::clone(tally));
        spawn_local(async move {
            while Instant::now() < tally.end {
                tally.note(clients.ask(patience()).await);
            }
        })
    };
    join_all((0..count).map(client)).await;
}

/// The same for clients that come at random, `rate` a second.
async fn arriving(
    clients: &Rc<Clients>,
    rate: f64,
    tally: &Rc<Tally>,
    patience: impl Fn() -> Duration,
) {
    let mut next = Instant::now();
    while next < tally.end {
        sleep_until(next).await;
        let (clients, tally, patience) = (Rc::clone(clients), Rc::clone(tally), patience());
        spawn_local(async move { tally.note(clients.ask(patience).await) });
        next += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / rate);
    }
}

struct Tally {
    start: Instant,
    end: Instant,
    answers: Cell<u32>,
    last: Cell<Instant>,
}

impl Tally {
    fn new(span: Duration) -> Rc<Self> {
        let start = Instant::now();
        Rc::new(Self { start, end: start + span, answers: 0.into(), last: start.into() })
    }

    fn note(&self, is_answered: bool) {
        if is_answered && Instant::now() <= self.end {
            self.answers.update(|count| count + 1);
            self.last.set(Instant::now());
        }
    }

    /// Answers come in rounds, so the time that the end cuts off the last one is left out.
    fn rate(&self) -> f64 {
        let end = self.last.get().max(self.end - time(150));
        f64::from(self.answers.get()) / (end - self.start).as_secs_f64()
    }
}

/// The times of `ctl`, the API, the console and a cancel request.
async fn probe_admins(proxy: &Proxy, is_postgres: bool) -> [String; 4] {
    let (admin, address) = (proxy.admin_address(), proxy.address("front"));
    let ctl = || {
        let mut command = proxy.ctl_command(&["pools"]);
        async { spawn_blocking(move || command.output().unwrap().status.success()).await.unwrap() }
    };
    let api = || async move { spawn_blocking(move || Metrics::fetch(admin)).await.is_ok() };
    let console = || async move {
        let Some(mut session) = Session::open(address, "pgbouncer").await else { return false };
        session.send("show pools").await;
        session.is_answered().await == Some(true)
    };
    let cancel = || async move {
        let Some(mut session) = Session::open(address, "postgres").await else { return false };
        session.send("select pg_sleep(60)").await;
        // A request that comes before its query finds nothing to cancel.
        sleep(time(10)).await;
        session.cancel().await;
        session.is_answered().await == Some(false)
    };
    let (console, cancel) = (slowest(is_postgres, console), slowest(is_postgres, cancel));
    tokio::join!(slowest(true, ctl), slowest(true, api), console, cancel).into()
}

/// The longest that `probe` takes during the overload, or how often it fails.
async fn slowest<F: Future<Output = bool>>(applies: bool, probe: impl Fn() -> F) -> String {
    let probes = if applies { OVERLOAD_FOR / PROBE_EVERY } else { 0 };
    let probe = &probe;
    let times = join_all((1..probes).map(|number| async move {
        sleep(time(PROBE_EVERY * number)).await;
        let start = Instant::now();
        (timeout(time(LONG), probe()).await == Ok(true)).then(|| start.elapsed())
    }));
    let times = times.await;
    match (times.iter().filter(|time| time.is_none()).count(), times.iter().flatten().max()) {
        (0, None) => String::new(),
        (0, Some(longest)) => format!("{} ms", longest.as_millis()),
        (failures, _) => format!("{failures} of {} failed", times.len()),
    }
}

/// Leases that have ended, and answers that came in time.
fn lent_and_answered(proxy: &Proxy, clients: &Clients) -> (f64, f64) {
    let lent = proxy.metric("stillwell_pool_service_seconds_count", &[]);
    (lent as f64, clients.answered.load(Ordering::Relaxed) as f64)
}

fn checks(metrics: &Metrics, is_postgres: bool) -> String {
    if is_postgres {
        let is_up = metrics.sum("stillwell_postgres_server_monitored", &[]) == 1;
        let rounds = metrics.sum("stillwell_postgres_monitor_rounds_total", &[]);
        return if is_up { format!("{rounds} looks") } else { "lost".to_owned() };
    }
    let count = |labels| metrics.sum("stillwell_health_checks_total", labels);
    format!("{} of {}", count(&[("result", "passed")]), count(&[]))
}

/// The most that has been resident so far, in MiB.
fn peak_memory(proxy: &Proxy) -> u64 {
    proxy.memory("VmHWM") / 1024
}
