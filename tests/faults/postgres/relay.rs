//! Puts lines between the proxy and a PostgreSQL server, and asks that server what it has.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::net::TcpStream;
use tokio::time::sleep;
use tokio_postgres::{Config, NoTls};

use crate::invariants::Budget;
use crate::line::{Control, Line};
use crate::run::{Run, TICK};
use crate::site::Site;
use crate::stage::config::{POOL_SIZE, USERS};

/// No cancel request is as long, even with its handshake. A close is the answer to one.
const MORE_THAN_A_CANCEL: usize = 4096;

struct Relay {
    server: SocketAddr,
    /// The last line to use each port, by which the server knows it.
    lines: Mutex<HashMap<u16, Control>>,
}

pub(super) fn start(run: &Arc<Run>, number: usize, server: SocketAddr) -> Arc<Site> {
    let site = Site::new(run, format!("PostgreSQL {number}"));
    let relay = Arc::new(Relay { server, lines: Mutex::default() });
    let (run, name, counted) = (Arc::clone(run), site.name.clone(), Arc::clone(&relay));
    tokio::spawn(async move {
        loop {
            counted.keep_count(&run, &name).await;
            sleep(TICK * 2).await;
        }
    });
    tokio::spawn(Arc::clone(&site).listen(move |line| Arc::clone(&relay).pass(line)));
    site
}

impl Relay {
    async fn pass(self: Arc<Self>, mut line: Line) {
        line.control.state().must_reset_before = MORE_THAN_A_CANCEL;
        let passing = async {
            let mut server = TcpStream::connect(self.server).await?;
            server.set_nodelay(true)?;
            self.lines.lock().unwrap().insert(server.local_addr()?.port(), line.control.clone());
            tokio::io::copy_bidirectional(&mut line, &mut server).await
        };
        if passing.await.is_err() {
            line.control.state().reset();
        }
    }

    /// Returns when the server has gone.
    async fn keep_count(&self, run: &Run, name: &str) -> Option<()> {
        let socket = TcpStream::connect(self.server).await.ok()?;
        let (client, connection) =
            Config::new().user("postgres").connect_raw(socket, NoTls).await.ok()?;
        tokio::spawn(connection);
        let pools = USERS.iter().flat_map(|(users, _)| users.chunks(1).map(|it| (it, POOL_SIZE)));
        let mut budgets: Vec<_> = (pools
            .chain(USERS.iter().map(|(all, limit)| (&all[..], *limit))))
        .map(|(users, limit)| (users, Budget::new(format!("{users:?} at {name}"), limit)))
        .collect();
        let sql =
            "select pid, usename::text, client_port from pg_stat_activity where client_port > 0";
        let statement = client.prepare(sql).await.ok()?;
        loop {
            sleep(TICK * 2).await;
            let mut rows = client.query(&statement, &[]).await.ok()?;
            rows.retain(|row| !self.is_written_off(row.get::<_, i32>(2) as u16));
            for (users, budget) in &mut budgets {
                let own = rows.iter().filter(|row| users.contains(&row.try_get(1).unwrap_or("")));
                budget.is_not_exceeded(run, own.map(|row| row.get::<_, i32>(0) as u64));
            }
        }
    }

    /// A fault has parted that process from the proxy, which can't know how long it lives on.
    fn is_written_off(&self, port: u16) -> bool {
        self.lines.lock().unwrap().get(&port).map(Control::state).is_some_and(|line| {
            line.is_tainted && (line.is_impeded() || !line.is_open_at_both_ends())
        })
    }
}
