//! Checking that a new connection has reached what the monitor says is there.

use std::sync::Arc;
use std::time::Instant;

use stillwell_runtime::net::Stream;

use super::machine::Finding;
use super::sight::{Lsn, Sight};
use super::survey::{self, Fault, Survey};
use super::{Cluster, Tether};
use crate::failure::Failure;
use crate::lock;
use crate::login::Welcome;

/// What a connection that is about to be opened must find.
pub(crate) struct Expectation<'a> {
    cluster: &'a Cluster,
    server: usize,
    pub(crate) tether: Arc<Tether>,
    /// How much a standby has been seen to replay.
    replayed: Option<Lsn>,
    began: Instant,
}

impl Cluster {
    /// Fails if the server has no term.
    pub(crate) fn expect(&self, server: usize) -> Result<Expectation<'_>, Failure> {
        let mut books = lock(&self.books);
        let unused = || Failure::unavailable("the server is not in use");
        let books = books.as_mut().ok_or_else(unused)?;
        let place = books.place(server).ok_or_else(unused)?;
        let member = &books.machine.members[place];
        let (term, sight) = member.term.zip(member.sight.as_ref()).ok_or_else(unused)?;
        let (is_standby, replayed) = (sight.is_standby, sight.replayed);
        let tether = books.posts[place].tethers.add(term, is_standby);
        Ok(Expectation { cluster: self, server, tether, replayed, began: Instant::now() })
    }

    /// Takes clients' word, since `began`, for servers that keep the monitor out. They come
    /// together, so that the first primary among them is not written to unexamined.
    pub(crate) fn hear_witnesses(&self, sights: Vec<(usize, Sight)>, began: Instant) {
        self.update(|books, now| {
            for (server, sight) in sights {
                if let Some(place) = books.place(server) {
                    books.machine.note(place, Finding::Witnessed(sight), began, now);
                }
            }
        });
    }
}

impl Expectation<'_> {
    /// Gives up on `work` when the term ends, so that a frozen server holds no budget for long.
    pub(crate) async fn within_term<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            () = Tether::ended(Some(&self.tether)) => {
                Err(Failure::unavailable("the server is no longer in use"))
            }
            done = work => done,
        }
    }

    /// For a connection that has just logged in.
    pub(crate) async fn confirm(
        &self,
        stream: &mut Stream,
        welcome: &mut Welcome,
        is_replication: bool,
    ) -> Result<(), Failure> {
        let sight = if is_replication {
            let is_standby = welcome.is_standby().unwrap_or(self.tether.is_standby);
            let sight = survey::identify(stream, &mut welcome.reports, is_standby).await;
            or_reported(sight, Some(is_standby))?
        } else {
            look(stream, welcome).await?
        };
        let is_behind =
            sight.is_standby && sight.replayed.is_some() && sight.replayed < self.replayed;
        let agrees = lock(&self.cluster.books).as_ref().is_some_and(|books| {
            let known =
                books.place(self.server).and_then(|it| books.machine.members[it].sight.as_ref());
            known.is_some_and(|known| known.agrees_with(&sight))
        });
        if agrees && !is_behind {
            return Ok(());
        }
        self.cluster.hear_witnesses(vec![(self.server, sight)], self.began);
        self.cluster.suspect(self.server);
        Err(Failure::unavailable("the server is not what the monitor last saw"))
    }
}

/// What a connection that has just logged in can see of its server.
pub(crate) async fn look(stream: &mut Stream, welcome: &mut Welcome) -> Result<Sight, Failure> {
    let sight = Survey::first(stream, &mut welcome.reports).await.map(|(_, sight)| sight);
    or_reported(sight, welcome.is_standby())
}

/// A role's own defaults can fail any statement, and then the server's report has to do.
fn or_reported(sight: Result<Sight, Fault>, is_standby: Option<bool>) -> Result<Sight, Failure> {
    match (sight, is_standby) {
        (Ok(sight), _) => Ok(sight),
        (Err(Fault::Refused(_)), Some(is_standby)) => Ok(Sight { is_standby, ..Sight::default() }),
        (Err(Fault::Refused(failure)), None) => Err(failure),
        (Err(Fault::Lost(cause)), _) => {
            Err(Failure::unavailable(format_args!("its role cannot be confirmed: {cause}")))
        }
    }
}
