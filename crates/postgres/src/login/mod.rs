//! From a new connection to its first ReadyForQuery, towards clients and towards servers.

mod apart;
mod challenge;
mod console;
mod credential;
mod dialer;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod gate;
mod hold;
mod lookup;
mod opening;
mod passage;
mod policy;
mod pooled;
mod review;
mod scout;
mod scram;
mod server;
mod startup;
mod target;
mod unpooled;
mod users;
mod verifier;
mod visitor;

use std::mem;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use apart::Apart;
pub(crate) use console::Vouched;
pub(crate) use credential::{Credential, same_secret};
pub(crate) use dialer::Dialer;
pub(crate) use gate::Gate;
pub(crate) use passage::Passenger;
pub(crate) use policy::Exchange;
pub(crate) use review::Review;
pub(crate) use scout::scout_for;
pub(crate) use server::Welcome;
pub(crate) use startup::Names;
use stillwell_runtime::net::{Buffer, Deadline, Elapsed, Peer, enter_background, recycled};
use stillwell_runtime::{Client, HalfClose, NotAdmitted};
use strum::{IntoStaticStr, VariantArray};
pub(crate) use target::Target;
use tokio::sync::OwnedSemaphorePermit;
pub(crate) use users::Users;
pub(crate) use verifier::Verifier;

use self::opening::read_startup;
use self::policy::{Applicant, Proof};
use self::startup::Startup;
use self::visitor::Visitor;
use crate::PROTOCOL;
use crate::cancel::Registration;
use crate::console::{Console, Operator};
use crate::failure::{Failure, Reason};
use crate::listener::Listener;
use crate::replication::Link;
use crate::server::{Pool, Profile, Seat, no_server_for_login};
use crate::session::Session;
use crate::visit::Visit;
use crate::wire::{Channel, ChannelError, Malformed, to_client};

/// How long a login that could be answered from memory waits for a server to say otherwise.
const PATIENCE: Duration = Duration::from_secs(2);

/// The `outcome` label of `stillwell_postgres_logins_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Outcome {
    Accepted,
    Failed,
    /// The client left after its startup packet, as psql does to prompt for a password.
    Abandoned,
}

/// Why a connection doesn't become a session.
enum Halt {
    Quietly,
    With(Failure),
}

/// What a session begins with.
struct Greeted {
    profile: Profile,
    cancels: Registration,
    /// Whatever the client has sent beyond its login.
    inbox: Buffer,
}

enum Admitted {
    Pooled(Arc<Pool>, Greeted, Seat),
    Replication(Box<Link>, Seat),
    /// With its seat, unless that is one of `max_clients`.
    Console(Box<Operator>, Option<OwnedSemaphorePermit>),
}

/// A client of the console or of replication is served to its end in here, so that it adds nothing
/// to other clients' tasks.
pub(crate) async fn run(
    listener: &Listener,
    client: &mut Client,
) -> Option<(Arc<Pool>, Session, Seat)> {
    let (mut inbox, mut visit) = (Buffer::new(), None);
    let login = async {
        // Not in the background, where it would hear too late that it is to give way.
        inbox = opening::first_bytes(listener, client).await?;
        let _behind_running_clients = enter_background().await;
        let startup = read_startup(listener, client, &mut inbox).await?;
        let (card, inbox) = (Rc::clone(&client.card), mem::take(&mut inbox));
        let visit = visit.insert(Visit::begin(&card, &startup.names));
        Visit::unless_killed(&card, pin!(enter(listener, client, inbox, &startup, visit))).await?
    };
    let (outcome, visit) = (login.await, visit);
    match outcome {
        Ok(admitted) => {
            let visit = visit?;
            listener.logins.count(Outcome::Accepted);
            // An idle client needs no timer.
            client.deadline = Deadline::new();
            match admitted {
                Admitted::Pooled(pool, Greeted { profile, cancels, inbox }, seat) => {
                    visit.count_in(&listener.console.statistics);
                    return Some((pool, Session::new(profile, cancels, inbox, visit), seat));
                }
                Admitted::Replication(link, _seat) => Box::pin(link.run(client, visit)).await,
                Admitted::Console(operator, _seat) => {
                    Box::pin(operator.run(listener, client, visit)).await;
                }
            }
        }
        Err(Halt::With(failure)) => {
            listener.logins.count(Outcome::Failed);
            Visit::end_login(visit, &client.card, failure.reason());
            recycled(listener.dismiss(client, failure)).await;
        }
        Err(Halt::Quietly) => {
            client.card.note_given_up();
            visit?.note_end();
            listener.logins.count(Outcome::Abandoned);
        }
    }
    None
}

async fn enter(
    listener: &Listener,
    client: &mut Client,
    inbox: Buffer,
    startup: &Startup,
    visit: &Visit,
) -> Result<Admitted, Halt> {
    // Its startup packet may have been long in coming.
    let latest = client.card.renewal::<Listener>();
    let listener = latest.as_deref().unwrap_or(listener);
    if startup.replication.is_none() && Console::is_meant(&listener.config, &startup.names.database)
    {
        return Box::pin(console::enter(listener, client, inbox, startup, visit)).await;
    }
    admit(listener, client).await?;
    let latest = hold::while_paused(listener, client, &startup.names).await?;
    let listener = latest.as_deref().unwrap_or(listener);
    let peer = client.peer();
    let Client { stream, deadline, .. } = client;
    let mut channel = Channel::new(stream);
    channel.inbox = inbox;
    let welcomed = deadline.bound(welcome(listener, channel, startup, peer, visit)).await;
    welcomed.map_err(|elapsed| explain_timeout(listener, startup, elapsed))?
}

/// The time spent waiting for a seat doesn't count against `login_timeout`.
async fn admit(listener: &Listener, client: &mut Client) -> Result<(), Halt> {
    let before = client.deadline.at();
    let (reason, hint) = match client.admit(HalfClose::MeansGone).await {
        Ok(()) => {
            if client.deadline.at() != before {
                client.deadline.set_after(Instant::now(), listener.config.login_timeout);
            }
            return Ok(());
        }
        Err(NotAdmitted::Gone) => return Err(Halt::Quietly),
        Err(NotAdmitted::Refused) => (Reason::MaxClients, "Raise the listener's max_clients."),
        Err(NotAdmitted::TimedOut) => {
            (Reason::AdmissionTimeout, "Raise the listener's max_clients or admission_timeout.")
        }
    };
    Err(Failure::new(reason, "sorry, too many clients already").with_hint(hint).into())
}

async fn welcome<'a>(
    listener: &'a Listener,
    mut channel: Channel<'a>,
    startup: &'a Startup,
    peer: Peer,
    visit: &'a Visit,
) -> Result<Admitted, Halt> {
    let proof = judge(listener, &mut channel, startup, peer).await?;
    let target = Target::of(listener, &startup.names)?;
    let backend = target.servers.backend.name();
    visit.note_backend(backend);
    if listener.console.operations.is_disabled(PROTOCOL, backend, visit.database()) {
        return Err(disabled(visit.database()).into());
    }
    let mut visitor = Visitor { listener, channel, peer, startup, visit, target };
    match startup.replication {
        None => {
            let (pool, greeted, seat) = pooled::log_in(&mut visitor, proof).await?;
            Ok(Admitted::Pooled(pool, greeted, seat))
        }
        Some(kind) => {
            let (link, seat) = Box::pin(unpooled::log_in(&mut visitor, proof, kind)).await?;
            Ok(Admitted::Replication(Box::new(link), seat))
        }
    }
}

/// Settles the protocol's version, and what the client has to show.
async fn judge(
    listener: &Listener,
    channel: &mut Channel<'_>,
    startup: &Startup,
    peer: Peer,
) -> Result<Proof, Failure> {
    if let Some(options) = &startup.negotiate {
        to_client::negotiate_version(&mut channel.outbox, startup.version, options);
    }
    let (config, names, replication) = (&listener.config, &startup.names, startup.replication);
    Applicant { config, stream: channel.stream, peer, names, replication }.judge().await
}

fn disabled(database: &str) -> Failure {
    let message = format!("database \"{database}\" is not currently accepting connections");
    Failure::new(Reason::Disabled, message)
        .with_detail("An operator of the pooler has disabled it.")
        .with_hint("`stillwell ctl enable`, or ENABLE in the console, lets clients in again.")
}

/// `login_timeout` is as a rule shorter than `queue_timeout`, so it is what ends a login in an outage.
#[cold]
fn explain_timeout(listener: &Listener, startup: &Startup, elapsed: Elapsed) -> Halt {
    let target = Target::of(listener, &startup.names).ok();
    let outage = target.and_then(|target| no_server_for_login(target.servers.cluster()?));
    outage.map_or_else(|| elapsed.into(), |it| it.with_reason(Reason::LoginTimeout).into())
}

/// Whether what a server said `at` that time holds for a client that `arrived` at that one.
pub(crate) fn is_fresh(at: Instant, arrived: Instant, ttl: Duration) -> bool {
    at >= arrived || arrived - at < ttl
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::With(failure)
    }
}

impl From<ChannelError> for Halt {
    fn from(error: ChannelError) -> Self {
        match error {
            ChannelError::Closed | ChannelError::Io(_) => Self::Quietly,
            ChannelError::Malformed | ChannelError::TooLong { .. } | ChannelError::OutOfTurn(_) => {
                Failure::client_protocol(error.to_string()).into()
            }
        }
    }
}

impl From<Malformed> for Halt {
    fn from(error: Malformed) -> Self {
        ChannelError::from(error).into()
    }
}

impl From<Elapsed> for Halt {
    fn from(_: Elapsed) -> Self {
        Failure::new(Reason::LoginTimeout, "canceling authentication due to timeout")
            .with_hint("The login took longer than the listener's login_timeout.")
            .into()
    }
}
