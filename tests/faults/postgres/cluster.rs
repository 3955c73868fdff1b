//! A primary and a standby, which the proxy reaches through relays.
//!
//! PostgreSQL itself loses no commit here: a standby is promoted only once it has all of the old
//! primary's WAL, which after a crash it gets while the proxy is kept away.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use super::{STATE, relay};
use crate::invariants::{no_cut_message_looks_whole, nobody_gets_anothers};
use crate::run::Run;
use crate::site::Site;
use crate::support::certificates::LOCALHOST;
use crate::support::{PATIENCE, Postgres};

const SESSIONS: &str = "pg_stat_activity where usename in ('ann', 'ben', 'cat', 'dan')";

pub(crate) struct Cluster {
    pub(crate) relays: Vec<Arc<Site>>,
    pub(crate) primary: usize,
    servers: [Postgres; 2],
}

impl Cluster {
    pub(crate) fn start(run: &Arc<Run>) -> Self {
        let primary = (Postgres::builder().replicated())
            .setting("synchronous_commit", "on")
            .setting("log_min_messages", "panic")
            .setting("log_min_error_statement", "panic")
            .setting("ssl", "on")
            .setting("ssl_cert_file", &LOCALHOST.certificate)
            .setting("ssl_key_file", &LOCALHOST.key_for_postgres())
            .start();
        // It has no key, so it takes a write as often as that comes.
        primary.sql(&format!(
            "create table ledger (id int, part int, parts int, meant text, size int, payload text,
                 seen text default {STATE});
             grant all on ledger to public;
             create role monitor login in role pg_monitor; create role red; create role blue;
             create user ann; create user ben; create user cat; create user dan;
             grant red, blue to ann, ben, cat, dan"
        ));
        let standby = primary.standby();
        let servers = [primary, standby];
        let relays = [0, 1].map(|it| relay::start(run, it, servers[it].address())).into();
        Self { relays, primary: 0, servers }
    }

    /// Takes the rows of all finished writes out of the table, and judges them.
    pub(crate) fn audit(&self, run: &Run) {
        let end = run.writes.first_open();
        let rows = self.servers[self.primary].sql(&format!(
            "with taken as (delete from ledger where id < {end} returning *)
             select id, count(*), count(distinct part), max(parts),
                 max(case when seen <> meant then meant end), max(nullif(seen, meant)),
                 bool_and(payload = repeat(id || ',', size))
             from taken group by id;
             vacuum (truncate false) ledger"
        ));
        for row in rows.lines() {
            let columns: Vec<_> = row.split('|').collect();
            let [id, rows, found, parts] = [0, 1, 2, 3].map(|it| columns[it].parse().unwrap());
            run.writes.apply(run, id, usize::div_ceil(rows, found) as u8);
            no_cut_message_looks_whole(run, format!("write {id}"), parts, found);
            nobody_gets_anothers(run, format!("the session of write {id}"), columns[4], columns[5]);
            nobody_gets_anothers(run, format!("whether write {id} is intact"), "t", columns[6]);
        }
        run.writes.audit(run, end);
    }

    /// Those of the proxy's pools, on both servers.
    pub(crate) fn sessions(&self) -> usize {
        let sql = format!("select pid from {SESSIONS}");
        self.servers.iter().map(|server| server.sql(&sql).lines().count()).sum()
    }

    /// Tells whether there were any.
    pub(crate) fn terminate_processes(&self) -> bool {
        let (sql, mut ended) = (format!("select pg_terminate_backend(pid) from {SESSIONS}"), false);
        for (relay, server) in self.relays.iter().zip(&self.servers) {
            relay.trouble(|| ended |= server.sql(&sql).contains('t'));
        }
        ended
    }

    pub(crate) fn kill_and_restart(&mut self, server: usize) {
        let (relay, server) = (&self.relays[server], &mut self.servers[server]);
        relay.trouble(|| {
            server.kill();
            relay.kill();
            server.restart();
            relay.revive();
        });
    }

    pub(crate) fn freeze(&mut self, server: usize, time: Duration) {
        self.relays[server].trouble(|| {
            self.servers[server].freeze();
            sleep(time);
            self.servers[server].thaw();
        });
    }

    pub(crate) fn fail_over_after_crash(&mut self) {
        let (old, relay) = (self.primary, Arc::clone(&self.relays[self.primary]));
        relay.trouble(|| {
            self.servers[old].kill();
            relay.kill();
            self.servers[old].restart();
            self.swap_roles();
            relay.revive();
        });
    }

    /// The proxy hears nothing more from the primary, not even a close, until `after` the promotion.
    pub(crate) fn fail_over_after_silence(&mut self, after: Duration) {
        let relay = Arc::clone(&self.relays[self.primary]);
        relay.trouble(|| {
            relay.freeze(PATIENCE * 10);
            self.swap_roles();
            sleep(after);
            relay.freeze(Duration::ZERO);
            relay.reset();
        });
    }

    pub(crate) fn switch_over(&mut self) {
        Arc::clone(&self.relays[self.primary]).trouble(|| self.swap_roles());
    }

    fn swap_roles(&mut self) {
        let [old, new] = self.servers.get_disjoint_mut([self.primary, 1 - self.primary]).unwrap();
        // A clean stop sends the rest of the WAL to a standby that is streaming, as this shows it is.
        new.catch_up_with(old);
        old.stop();
        new.promote();
        old.rejoin(new);
        self.primary = 1 - self.primary;
    }
}
