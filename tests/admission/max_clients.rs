//! Clients beyond `max_clients`.

use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;

use crate::support::origin::{Client, Origin};
use crate::support::{Postgres, Proxy};

const CLIENTS: &str = "stillwell_listener_clients";
const ADMISSIONS: &str = "stillwell_listener_admissions_total";

#[test]
fn they_wait_and_are_let_in_by_order_of_arrival() {
    let origin = Origin::start();
    let proxy = Proxy::start(&origin.config("max_clients = 1", ""));
    let mut seated = Client::of(&proxy).served();
    let waiting = [1, 2, 3].map(|count| {
        let client = Client::of(&proxy).send();
        proxy.wait_for_metric(CLIENTS, &[("state", "waiting")], count);
        client
    });
    for client in waiting {
        seated = client;
        seated.served_by();
    }
    assert_eq!(proxy.metric(CLIENTS, &[("state", "admitted")]), 1);
    assert_eq!(proxy.metric(ADMISSIONS, &[("outcome", "after_wait")]), 3);
    drop(seated);
}

#[test]
fn one_that_leaves_gives_up_its_place() {
    let origin = Origin::start();
    let proxy = Proxy::start(&origin.config("max_clients = 1", ""));
    let _seated = Client::of(&proxy).served();
    let leaver = Client::of(&proxy);
    proxy.wait_for_metric(CLIENTS, &[("state", "waiting")], 1);
    drop(leaver);
    proxy.wait_for_metric(ADMISSIONS, &[("outcome", "gone")], 1);
    assert_eq!(proxy.metric(CLIENTS, &[("state", "waiting")]), 0);
}

const REFUSALS: [(&str, &str); 2] =
    [("when_full = 'refuse'", "refused"), ("admission_timeout = '50ms'", "timed_out")];

#[test]
fn an_http_client_that_gets_no_seat_is_told_to_retry() {
    for (key, outcome) in REFUSALS {
        let origin = Origin::start();
        let proxy = Proxy::start(&origin.config(&format!("max_clients = 1\n{key}"), ""));
        let seated = Client::of(&proxy).served();
        let head = Client::of(&proxy).send().head();
        assert!(head.starts_with("http/1.1 503") && head.contains("\r\nretry-after: "), "{head}");
        assert_eq!(proxy.metric(ADMISSIONS, &[("outcome", outcome)]), 1);
        seated.served();
    }
}

#[tokio::test]
async fn a_postgres_client_that_gets_no_seat_has_sqlstate_53300() {
    let server = Postgres::start();
    for (key, outcome) in REFUSALS {
        let proxy = Proxy::start(&format!(
            "[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'trust'\n\
             max_clients = 1\n{key}\n[postgres.backend.db]\nservers = ['{}']",
            server.address()
        ));
        let url = format!("postgres://postgres@{}/postgres", proxy.address("main"));
        let _seated = tokio_postgres::connect(&url, NoTls).await.unwrap();
        let error = tokio_postgres::connect(&url, NoTls).await.err().unwrap();
        assert_eq!(error.code(), Some(&SqlState::TOO_MANY_CONNECTIONS), "{error:?}");
        assert_eq!(proxy.metric(ADMISSIONS, &[("outcome", outcome)]), 1);
    }
}
