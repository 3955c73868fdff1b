//! The task that looks at one server, over a connection that it keeps.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::{Duration, Instant};

use stillwell_config::cluster::Monitor;
use stillwell_config::{Secret, postgres as config};
use stillwell_runtime::net::{self, Buffer, Deadline, Stream};
use stillwell_runtime::recover;
use tokio::sync::oneshot;

use super::machine::{Contact, Finding};
use super::survey::{Fault, Survey};
use super::{Cluster, Round};
use crate::failure::{Failure, Reason, Symptom};
use crate::login::{Credential, Names};
use crate::server::Servers;
use crate::settings::Reports;
use crate::wire::to_server;

/// These outrank what a role or the owner of a database has set as defaults.
const PARAMETERS: &[(&[u8], &[u8])] = &[
    (b"application_name", b"stillwell monitor"),
    (b"client_encoding", b"SQL_ASCII"),
    (b"default_transaction_isolation", b"read committed"),
    (b"statement_timeout", b"0"),
];

/// How soon a privilege that has been granted is noticed.
const SURVEY_AGAIN_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Watch {
    cluster: Arc<Cluster>,
    server: usize,
    names: Names,
    credential: Option<Arc<Credential>>,
    link: Option<Link>,
}

/// Who the monitor logs in as.
#[derive(Clone, PartialEq)]
pub(super) struct Login {
    names: Names,
    password: Option<Secret>,
}

impl Login {
    pub(super) fn new(config: &config::Backend, monitor: &Monitor) -> Self {
        let (database, user) = (monitor.database.clone().into(), monitor.user.clone().into());
        let password = monitor.secret().or(config.password.as_ref()).cloned();
        Self { names: Names { database, user }, password }
    }
}

struct Link {
    stream: Stream,
    survey: Survey,
    surveyed: Instant,
    is_prepared: bool,
}

impl Watch {
    pub(super) fn new(cluster: Arc<Cluster>, server: usize, login: &Login) -> Self {
        let credential = login.password.as_ref().map(Credential::password_or_hash);
        Self { cluster, server, names: login.names.clone(), credential, link: None }
    }

    /// Ends with the backend, or when the sender of `stopped` is dropped.
    pub(super) async fn run(mut self, servers: Weak<Servers>, stopped: oneshot::Receiver<()>) {
        let looking = async {
            while net::survive(self.keep_looking(servers.clone())).await.is_none() {
                recover().await;
            }
        };
        tokio::select! {
            biased;
            _ = stopped => {}
            () = looking => {}
        }
        if let Some(mut link) = self.link {
            let farewell = link.stream.write_all(to_server::TERMINATE);
            let _ = Deadline::after(Duration::from_secs(1)).bound(farewell).await;
        }
    }

    async fn keep_looking(&mut self, servers: Weak<Servers>) {
        let (cluster, server) = (Arc::clone(&self.cluster), self.server);
        let (mut pause, mut patience) = (Deadline::new(), Deadline::new());
        loop {
            if !self.wait(&mut pause).await {
                self.link = None;
                let cause = "the server closed it".to_owned();
                cluster.note(server, Finding::Missed(Contact::Interrupted, cause), Instant::now());
                continue;
            }
            let Some(servers) = servers.upgrade() else { return };
            let began = Instant::now();
            let Some((round, timeout)) = cluster.begin_look(server, began) else { return };
            let mut look = pin!(self.look(&servers, round));
            patience.set_after(began, timeout / 2);
            let mut finding = patience.bound(&mut look).await;
            if finding.is_err() {
                cluster.update(|books, _| {
                    books
                        .place(server)
                        .into_iter()
                        .for_each(|place| books.machine.note_overdue(place))
                });
                // From now, since it may be this process that has stood still.
                patience.set_after(Instant::now(), timeout / 2);
                finding = patience.bound(&mut look).await;
            }
            let cause = || "no answer within the monitor's timeout".to_owned();
            let finding = finding.unwrap_or_else(|_| Finding::Missed(Contact::Silent, cause()));
            cluster.note(server, finding, began);
        }
    }

    /// Until the next look is due, or with `false` until the connection ends. A server speaks
    /// unasked only to say that it is closing.
    async fn wait(&mut self, pause: &mut Deadline) -> bool {
        net::yield_now().await;
        poll_fn(|context| {
            if let Some(link) = &mut self.link
                && link.stream.poll_read(context, &mut Buffer::new()).is_ready()
            {
                return Poll::Ready(false);
            }
            let Some(due) = self.cluster.due(self.server, context) else {
                return Poll::Ready(true);
            };
            pause.set(due);
            pause.poll(context).map(|()| true)
        })
        .await
    }

    /// The connection is kept only by a look that ends well.
    async fn look(&mut self, servers: &Servers, round: Round) -> Finding {
        let link = self.link.take().filter(|link| !servers.is_withdrawn(self.server, &link.stream));
        let on_loss = if link.is_some() { Contact::Interrupted } else { Contact::Silent };
        let mut stream = match link {
            Some(mut link)
                if link.survey.is_whole || link.surveyed.elapsed() < SURVEY_AGAIN_AFTER =>
            {
                match link.survey.repeat(&mut link.stream, link.is_prepared).await {
                    Ok(sight) => {
                        self.link = Some(Link { is_prepared: true, ..link });
                        return Finding::Seen(sight, round);
                    }
                    Err(Fault::Lost(cause)) => return Finding::Missed(on_loss, cause),
                    Err(Fault::Refused(_)) => link.stream,
                }
            }
            Some(link) => link.stream,
            None => match self.log_in(servers).await {
                Ok(stream) => stream,
                Err(finding) => return finding,
            },
        };
        match Survey::first(&mut stream, &mut Reports::default()).await {
            Ok((survey, sight)) => {
                self.link =
                    Some(Link { stream, survey, surveyed: Instant::now(), is_prepared: false });
                Finding::Seen(sight, round)
            }
            Err(Fault::Lost(cause)) => Finding::Missed(on_loss, cause),
            Err(Fault::Refused(failure)) => Finding::Missed(Contact::Refusing, failure.to_string()),
        }
    }

    async fn log_in(&self, servers: &Servers) -> Result<Stream, Finding> {
        let mut stream = servers.backend.connect(self.server).await.map_err(of_connect)?;
        let (dialer, credentials) = (&servers.backend.driver().dialer, self.credential.as_slice());
        let login =
            dialer.log_in_with(self.server, &mut stream, &self.names, credentials, PARAMETERS);
        login.await.map_err(|failure| of_login(&failure))?;
        Ok(stream)
    }
}

fn of_connect(error: io::Error) -> Finding {
    let cause = error.to_string();
    match error.kind() {
        _ if net::is_exhaustion(&error) => Finding::Unasked(cause),
        // No local port is free.
        ErrorKind::AddrNotAvailable | ErrorKind::AddrInUse => Finding::Unasked(cause),
        // A Unix socket's backlog is full, or it is not for this user.
        ErrorKind::WouldBlock | ErrorKind::PermissionDenied => {
            Finding::Missed(Contact::Refusing, cause)
        }
        _ => Finding::Missed(Contact::Silent, cause),
    }
}

fn of_login(failure: &Failure) -> Finding {
    let contact = match (failure.reason(), failure.symptom()) {
        (Reason::ServerUnavailable, Some(Symptom::NoAnswer)) => Contact::Silent,
        (Reason::ServerUnavailable, None) => Contact::Unready,
        _ => Contact::Refusing,
    };
    Finding::Missed(contact, failure.to_string())
}
