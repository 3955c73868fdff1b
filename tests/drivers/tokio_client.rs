//! tokio-postgres, which names every statement and pipelines whatever is polled together.

use std::future::poll_fn;
use std::pin::pin;

use futures_util::SinkExt;
use futures_util::future::{join_all, try_join_all};
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, NoTls};

use crate::rig::Rig;

const CLIENTS: i32 = 8;

pub(crate) async fn connect(rig: &Rig<'_>) -> Client {
    let (client, connection) =
        tokio_postgres::connect(&rig.connection_string(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

#[tokio::test]
async fn statements_settings_portals_and_copies_stay_with_their_client() {
    let rig = Rig::new("tokio");
    rig.sql("create type mood as enum ('calm')");
    let work = async |number: i32| {
        let mut client = connect(&rig).await;
        client.batch_execute(&format!("set app.client = {number}")).await.unwrap();
        // The enum makes the driver prepare statements of its own, to look the type up.
        let sql = format!("select $1 + {number}, current_setting('app.client')::int, 'calm'::mood");
        let statement = client.prepare(&sql).await.unwrap();
        let ask = async |term: i32| client.query_one(&statement, &[&term]).await;
        for (term, row) in (0..).zip(try_join_all((0..20).map(ask)).await.unwrap()) {
            assert_eq!((row.get(0), row.get(1)), (term + number, number));
        }

        for expected in [Ok(3), Err(Some(SqlState::UNIQUE_VIOLATION))] {
            let mut sink = pin!(client.copy_in("copy items from stdin").await.unwrap());
            let rows: String = (1..=3).map(|value| format!("{number}\t{value}\n")).collect();
            sink.send(std::io::Cursor::new(rows)).await.unwrap();
            assert_eq!(sink.finish().await.map_err(|error| error.code().cloned()), expected);
        }
        let transaction = client.transaction().await.unwrap();
        let select = "select from items where client = $1";
        let portal = transaction.bind(select, &[&number]).await.unwrap();
        for expected in [2, 1] {
            assert_eq!(transaction.query_portal(&portal, 2).await.unwrap().len(), expected);
        }
        transaction.commit().await.unwrap();
        (client, statement)
    };
    for (number, (client, statement)) in (0..).zip(join_all((0..CLIENTS).map(work)).await) {
        assert_eq!(client.query_one(&statement, &[&0]).await.unwrap().get::<_, i32>(1), number);
    }
    rig.gave_no_error();
}

#[tokio::test]
async fn every_listener_is_notified() {
    let rig = Rig::new("tokio_listen");
    let listen = async |_| {
        let (client, mut connection) =
            tokio_postgres::connect(&rig.connection_string(), NoTls).await.unwrap();
        let heard = tokio::spawn(poll_fn(move |context| connection.poll_message(context)));
        client.execute("listen news", &[]).await.unwrap();
        (client, heard)
    };
    let listeners = join_all((0..CLIENTS).map(listen)).await;
    connect(&rig).await.execute("select pg_notify('news', $1)", &[&"extra"]).await.unwrap();
    for (_client, heard) in listeners {
        let heard = tokio::time::timeout(crate::support::PATIENCE, heard).await.unwrap().unwrap();
        assert!(
            matches!(heard, Some(Ok(AsyncMessage::Notification(news))) if news.payload() == "extra")
        );
    }
}
