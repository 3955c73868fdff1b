//! A client that logs in again and again, and does something else at each turn.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use crate::invariants::ends_by_its_deadline;
use crate::run::{Event, Run, milliseconds};
use crate::site::Site;
use crate::stage::config::POOL_SIZE;
use crate::support::postgres_wire::{TERMINATE, packet, query};

/// In milliseconds, between turns. It sets the pace of the traffic.
const MOST_PAUSE: u64 = 60;

pub(crate) struct Client {
    run: Arc<Run>,
    site: Arc<Site>,
    address: SocketAddr,
    user: &'static str,
    chance: Rng,
}

/// Its methods give `None` when it can't go on.
pub(super) struct Session {
    pub(super) connection: Connection,
    pub(super) chance: Rng,
    pub(super) has_prepared: bool,
    user: &'static str,
    tenant: String,
    role: &'static str,
}

impl Client {
    pub(crate) fn new(
        run: &Arc<Run>,
        site: &Arc<Site>,
        address: SocketAddr,
        user: &'static str,
    ) -> Self {
        let (chance, run, site) = (run.fork_chance(), Arc::clone(run), Arc::clone(site));
        Self { run, site, address, user, chance }
    }

    pub(crate) async fn work(mut self) {
        while !self.run.is_over() {
            sleep(milliseconds(&mut self.chance, MOST_PAUSE)).await;
            let chance = self.chance.fork();
            self.visit(chance).await;
        }
    }

    /// In place of [`Self::work`]: again and again, more clients than a pool has room for leave
    /// while the server is busy for them.
    pub(crate) async fn desert(mut self) {
        while !self.run.is_over() {
            sleep(milliseconds(&mut self.chance, 2000)).await;
            let chances = [(); 2 * POOL_SIZE].map(|()| self.chance.fork());
            let deserters = chances.map(async |mut chance| {
                let mut connection = self.log_in(&mut chance).await?;
                let batches = [query("begin"), query("select pg_sleep(1.8)")];
                connection.ask(&batches.concat()).await.success()?;
                self.run.count(Event::QueryDeserted);
                Some(())
            });
            join_all(deserters).await;
            sleep(Duration::from_secs(2)).await;
        }
    }

    async fn log_in(&self, chance: &mut Rng) -> Option<Connection> {
        let names = (self.user, format!("{}-{:x}", self.user, chance.u64(..)));
        Connection::open(&self.run, &self.site, self.address, names, chance.u8(..4) == 0).await
    }

    async fn visit(&self, mut chance: Rng) -> Option<()> {
        let Self { run, user, .. } = self;
        let connection = self.log_in(&mut chance).await?;
        let (chance_of_session, tenant) = (chance.fork(), String::new());
        let mut session = Session {
            connection,
            chance: chance_of_session,
            has_prepared: false,
            user,
            tenant,
            role: user,
        };
        // This user is in session mode, and keeps others waiting.
        for _ in 0..chance.u8(1..if *user == "dan" { 8 } else { 80 }) {
            match chance.u8(..100) {
                0..6 => self.drop_during(session.take_turn(), &mut chance).await?,
                6..9 => self.cancel(&mut session, &mut chance).await?,
                9 if chance.u8(..8) == 0 => session.sleep(3.0).await?,
                _ => session.take_turn().await?,
            }
            sleep(milliseconds(&mut chance, MOST_PAUSE)).await;
            if run.is_over() {
                break;
            }
        }
        session.connection.send(TERMINATE).await;
        Some(())
    }

    async fn drop_during(
        &self,
        turn: impl Future<Output = Option<()>>,
        chance: &mut Rng,
    ) -> Option<()> {
        let patience = milliseconds(chance, 100) / chance.u32(1..20);
        timeout(patience, turn).await.inspect_err(|_| self.run.count(Event::ClientDropped)).ok()?
    }

    /// The request may come before, during or after a turn.
    async fn cancel(&self, session: &mut Session, chance: &mut Rng) -> Option<()> {
        session.connection.has_cancelled = true;
        let request = packet(&[&80_877_102u32.to_be_bytes(), &session.connection.key[..]].concat());
        let (delay, sleeps) = (milliseconds(chance, 10), chance.bool());
        let cancelling = async {
            sleep(delay).await;
            let mut line = self.site.connect(self.address).await?;
            line.write_all(&request).await.ok()?;
            line.read_u8().await.ok()
        };
        let turn =
            async { if sleeps { session.sleep(0.3).await } else { session.take_turn().await } };
        tokio::join!(turn, ends_by_its_deadline(&self.run, "a cancel request", cancelling)).0
    }
}

impl Session {
    async fn take_turn(&mut self) -> Option<()> {
        match self.chance.u8(..100) {
            0..12 => self.change_state().await,
            12..14 => self.write_while_pinned().await,
            14..40 => self.read(None).await,
            40..48 => self.read_in_transaction().await,
            48..60 => self.write_in_transaction().await,
            60..66 => self.write_as_a_script().await,
            66..72 => self.write_in_pipeline().await,
            _ => self.write().await,
        }
    }

    /// As [`super::STATE`] must come out.
    pub(super) fn state(&self) -> String {
        format!("{}/{}/{}/{}", self.tenant, self.role, self.user, self.connection.name)
    }

    /// A change that has failed must not hold.
    async fn change_state(&mut self) -> Option<()> {
        let (mut tenant, mut role) = (format!("t{}", self.chance.u32(..)), self.role);
        let sql = match self.chance.u8(..8) {
            0..3 => format!("set app.tenant = '{tenant}'"),
            3 => format!("select set_config('app.tenant', '{tenant}', false)"),
            4 => {
                (tenant, role) = (String::new(), self.user);
                "reset role; reset app.tenant".to_owned()
            }
            _ => {
                role = if self.chance.bool() { "red" } else { "blue" };
                format!("set role {role}; set app.tenant = '{tenant}'")
            }
        };
        let reply = self.connection.sql(&sql).await;
        if reply.has_succeeded() {
            (self.tenant, self.role) = (tenant, role);
        }
        reply.status.map(drop)
    }

    /// Half of the time it leaves with the table still there.
    async fn write_while_pinned(&mut self) -> Option<()> {
        self.connection.sql("create temporary table own ()").await.success()?;
        self.write().await?;
        self.chance.bool().then_some(())?;
        self.connection.sql("drop table own").await.success().map(drop)
    }

    async fn sleep(&mut self, seconds: f32) -> Option<()> {
        self.connection.sql(&format!("select pg_sleep({seconds})")).await.status.map(drop)
    }

    /// After an error in a block that has this `status`.
    pub(super) async fn roll_back(&mut self, mut status: Option<u8>) -> Option<()> {
        while status? != b'I' && !self.connection.run.is_over() {
            status = self.connection.sql("rollback").await.status;
        }
        (status? == b'I').then_some(())
    }
}
