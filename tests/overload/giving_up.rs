//! That each protocol tells its queues who has given up, and nobody else.

use std::rc::Rc;
use std::thread;
use std::time::Duration;

use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep};

use crate::clients::{Clients, Speech};
use crate::server::Server;
use crate::support::wire::{GET, OK, Puppet, Wire};
use crate::support::{PATIENCE, Postgres, Proxy};

const POOL: &str = "stillwell_pool_overload_total";
const LISTENER: &str = "stillwell_listener_overload_total";
const SERVICE: Duration = Duration::from_millis(40);
/// Longer than a wait that is too short to matter, and than a FIN that is prompt.
const A_WHILE: Duration = Duration::from_millis(30);

#[test]
fn newcomers_go_first_once_http_clients_give_up() {
    storm(Speech::Http1, "", "max_connections = 1", |proxy| {
        let diagnoses = proxy.rows("explain");
        diagnoses.iter().any(|it| it["kind"] == "overload" && it["subject"] == "http backend back")
    });
    storm(Speech::Http2, "", "max_requests = 1", |proxy| passes(proxy, POOL));
}

#[test]
fn a_backend_whose_clients_give_up_at_the_server_is_told_which_limit_it_lacks() {
    let limits = [
        (Speech::Http1, "max_requests_per_server"),
        (Speech::Http2, "max_requests_per_server"),
        (Speech::Tcp, "max_connections_per_server"),
    ];
    thread::scope(|scope| {
        for (speech, key) in limits {
            scope.spawn(move || run(collapse(speech, key)));
        }
    });
}

/// A little more is asked than the server can do, and its queue outgrows the clients' patience.
async fn collapse(speech: Speech, key: &str) {
    let proxy = Proxy::start(&speech.config(Server::start(1, SERVICE, false).await, "", ""));
    let clients = Rc::new(Clients::new(speech, proxy.address("front"), SERVICE).await);
    for _ in 0..10 {
        let clients = Rc::clone(&clients);
        spawn_local(async move {
            loop {
                clients.ask(7 * SERVICE).await;
            }
        });
    }
    until(|| {
        let diagnoses = proxy.rows("explain");
        let mut advice = diagnoses.iter().filter(|it| it["kind"] == "queue_in_server");
        advice.any(|it| it["advice"].as_str().unwrap().starts_with(&format!("set {key} ")))
    })
    .await;
}

#[test]
fn under_overload_a_closed_http_client_leaves_the_queue_and_a_half_closed_one_is_answered() {
    let server = Puppet::new();
    let proxy = Proxy::start(&Speech::Http1.config(server.address, "", "max_requests = 1"));
    let ask = || {
        let mut client = Wire::connect(proxy.address("front"));
        client.send(GET);
        client
    };
    let wait_for_queued = |count| proxy.wait_for_metric("stillwell_pool_waiters", &[], count);
    let (holder, mut held) = (ask(), server.accept());
    held.expect(GET);
    let mut clients: Vec<_> = (1..7).map(|place| (ask(), wait_for_queued(place)).0).collect();
    // What a queue has seen is kept for twice the wait, which so outlasts a slow machine's pauses.
    thread::sleep(Duration::from_secs(3));
    for quitter in [holder].into_iter().chain(clients.drain(..4)) {
        quitter.reset();
        held = server.accept();
        held.expect(GET);
    }
    proxy.wait_for_metric(POOL, &[("reason", "wasted")], 4);
    drop(ask());
    proxy.wait_for_metric("stillwell_pool_wait_ends_total", &[("outcome", "left")], 1);
    clients.push(ask());
    clients[2].half_close().expect("H");
    held.send(OK).expect(GET).send(OK).expect(GET).send(OK);
    clients[2].expect(&OK[1..]);
}

#[test]
fn tcp_clients_that_have_closed_stand_aside_once_their_answers_draw_resets() {
    storm(Speech::Tcp, "", "max_connections = 1", |proxy| {
        passes(proxy, POOL) && proxy.metric(POOL, &[("reason", "set_aside")]) > 0
    });
}

#[test]
fn newcomers_go_first_once_postgres_clients_disconnect_or_cancel() {
    for speech in [Speech::Postgres, Speech::PostgresCancelling] {
        storm(speech, "auth = 'trust'", "pool_size = 1", |proxy| passes(proxy, POOL));
    }
}

#[test]
fn newcomers_are_admitted_first_once_clients_give_up_on_their_seats() {
    for speech in [Speech::Http1, Speech::Tcp] {
        storm(speech, "max_clients = 1", "", |proxy| passes(proxy, LISTENER));
    }
    storm(Speech::Postgres, "max_clients = 1\nauth = 'trust'", "", |proxy| passes(proxy, LISTENER));
}

#[test]
fn a_tcp_client_that_half_closes_late_and_takes_its_answer_has_not_given_up() {
    let server = Puppet::new();
    let proxy = Proxy::start(&Speech::Tcp.config(server.address, "", "max_connections = 1"));
    let holder = (Wire::connect(proxy.address("front")), server.accept());
    proxy.wait_for_metric("stillwell_pool_leases_total", &[], 1);
    let join = |place| {
        let mut client = Wire::connect(proxy.address("front"));
        client.send("question");
        proxy.wait_for_metric("stillwell_pool_waiters", &[], place);
        client
    };
    let mut waiters: Vec<_> = (1..6).map(join).collect();
    thread::sleep(A_WHILE);
    waiters.iter_mut().for_each(|client| _ = client.half_close());
    drop(holder);
    for mut client in waiters {
        server.accept().expect("question").send("answer").expect_close();
        client.expect("answer").expect_close();
    }
    proxy.wait_for_metric("stillwell_tcp_connections_total", &[], 6);
    assert_eq!(proxy.metric(POOL, &[]), 0);
}

#[test]
fn a_queued_http2_stream_may_be_reset_however_many_others_were() {
    let server = Puppet::new();
    let proxy = Proxy::start(&Speech::Http2.config(
        server.address,
        "max_streams = 1000",
        "max_requests = 1",
    ));
    let mut holder = Wire::connect(proxy.address("front"));
    holder.send(GET);
    let mut held = server.accept();
    run(async {
        let socket = tokio::net::TcpStream::connect(proxy.address("front")).await.unwrap();
        let (mut sender, connection) = h2::client::handshake(socket).await.unwrap();
        spawn_local(connection);
        for _ in 0..4 {
            let mut streams = Vec::new();
            while streams.len() < 500 {
                sender = sender.ready().await.unwrap();
                let request = http::Request::get("http://a/").body(()).unwrap();
                streams.push(sender.send_request(request, true).unwrap());
            }
            until(|| proxy.metric("stillwell_pool_waiters", &[]) == 500).await;
            sleep(A_WHILE).await;
            drop(streams);
            until(|| proxy.metric("stillwell_pool_waiters", &[]) == 0).await;
        }
    });
    assert_eq!(proxy.metric("stillwell_http_failures_total", &[("reason", "too_many_resets")]), 0);
    held.expect(GET).send(OK);
    holder.expect(OK);
}

/// Impatient clients ask again and again until `is_seen`, and then until a patient one is answered.
fn storm(speech: Speech, listener: &str, backend: &str, is_seen: impl Fn(&Proxy) -> bool) {
    let postgres = speech.is_postgres().then(Postgres::start);
    run(async {
        let server = match &postgres {
            Some(postgres) => postgres.address(),
            None => Server::start(1, SERVICE, false).await,
        };
        let proxy = Proxy::start(&speech.config(server, listener, backend));
        let clients = Rc::new(Clients::new(speech, proxy.address("front"), SERVICE).await);
        for number in 0..20 {
            let clients = Rc::clone(&clients);
            spawn_local(async move {
                sleep(SERVICE * number / 4).await;
                loop {
                    clients.ask(5 * SERVICE).await;
                }
            });
        }
        until(|| is_seen(&proxy)).await;
        assert!(clients.ask(PATIENCE).await);
    });
}

fn passes(proxy: &Proxy, metric: &str) -> bool {
    proxy.metric(metric, &[("reason", "passed_over")]) > 0
}

fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    LocalSet::new().block_on(&runtime, test);
}

/// Lets the clients run between its looks.
async fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting");
        sleep(Duration::from_millis(100)).await;
    }
}
