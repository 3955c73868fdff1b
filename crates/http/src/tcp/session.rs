//! One TCP client, from its admission to its close.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use stillwell_runtime::balanced::Journey;
use stillwell_runtime::net::{Buffer, recycled};
use stillwell_runtime::pool::CloseReason;
use stillwell_runtime::{Activity, Client, Departure, HalfClose, Order, Service};

use super::backend::{Backend, Lease};
use super::ending::Ending;
use super::listener::{Direction, Listener};
use super::patience::Patience;
use super::record::Record;
use crate::badge::BackendName;
use crate::transport::Entrance;
use crate::tunnel::{End, Tunnel};

/// How long a client whose server has gone may go on sending before it is reset.
const LINGER: Duration = Duration::from_secs(5);

impl Service for Listener {
    const HOLDS_A_SERVER: bool = true;

    /// Not an `async fn`, which would keep its arguments twice in every task.
    fn serve(self: Arc<Self>, client: Client) -> impl Future<Output = ()> + 'static {
        let record = Record::new(&self, &client);
        let mut session = Session { listener: self, client, record, ending: None };
        async move { session.run().await }
    }
}

/// A client follows reloads until it is routed. From then on it keeps its listener.
struct Session {
    listener: Arc<Listener>,
    client: Client,
    /// `None` without a log or statistics.
    record: Option<Box<Record>>,
    /// `None` while it is under way.
    ending: Option<Ending>,
}

/// So a connection is counted and logged even if its task is dropped.
impl Drop for Session {
    fn drop(&mut self) {
        let Self { listener, client, record, ending } = self;
        let cut = if client.card.has(Order::Kill) { Ending::Killed } else { Ending::Shutdown };
        let ending = ending.unwrap_or(cut);
        listener.endings.count(ending);
        tracing::debug!(client = client.id, peer = %client.peer(), ending = <&str>::from(ending), "a connection ended");
        if let Some(record) = record {
            record.end(listener, &client.card, ending);
        }
    }
}

/// A client's server, and what has been read for it.
struct Opened<'a> {
    backend: &'a Backend,
    lease: Lease<'a>,
    input: Buffer,
    patience: Patience,
}

impl Session {
    async fn run(&mut self) {
        let input = match recycled(self.enter()).await {
            Ok(input) => input,
            Err(ending) => return self.ending = Some(ending),
        };
        self.record.iter_mut().for_each(|record| record.note_entry(&self.listener, &self.client));
        let opening = open(&self.listener, &mut self.client, input, &mut self.record);
        let mut opened = match recycled(opening).await {
            Ok(opened) => opened,
            Err(ending) => return self.ending = Some(ending),
        };
        let ending = relay(&self.listener, &mut self.client, &mut opened, &mut self.record).await;
        self.ending = Some(ending);
        recycled(close(&mut self.client, opened, &mut self.record, ending)).await;
    }

    /// Gives what the client has sent beyond its handshake.
    async fn enter(&mut self) -> Result<Buffer, Ending> {
        self.client.admit(HalfClose::AnyTime).await?;
        if let Some(renewed) = self.client.renewed() {
            self.listener = renewed;
        }
        if self.listener.connection_rules.as_ref().is_some_and(|it| !it.admit(&mut self.client)) {
            return Err(Ending::Denied);
        }
        let mut input = Buffer::new();
        let Some(entrance) = &self.listener.entrance else { return Ok(input) };
        if !recycled(entrance.enter(&mut self.client, &mut input)).await {
            return Err(Ending::TlsFailed);
        }
        if let Some(renewed) = self.client.renewed::<Listener>() {
            if !Entrance::admit_alike(Some(entrance), renewed.entrance.as_deref()) {
                return Err(Ending::TlsFailed);
            }
            self.listener = renewed;
        }
        Ok(input)
    }
}

async fn open<'a>(
    listener: &'a Listener,
    client: &mut Client,
    mut input: Buffer,
    record: &mut Option<Box<Record>>,
) -> Result<Opened<'a>, Ending> {
    let (backend, server, origin) = listener.route(client, &mut input).await?;
    let (roster, now) = (backend.members.roster(), Instant::now());
    client.card.set_note(BackendName::of(roster.name()));
    client.card.begin(Activity::Waiting, now);
    let log = listener.reporter.as_ref().and_then(|it| it.log_of_ends());
    if let Some(record) = record {
        record.trail.ask(roster);
        log.inspect(|_| record.trail.queue = roster.queue_length());
        record.server_name =
            origin.server_name.as_deref().or(client.stream.server_name()).map(str::to_owned);
    }
    let source = backend.sources.source_of(&origin);
    let home = source.and_then(|source| backend.sources.recall(source));
    let mut journey = Journey::new(home, backend.members.hash_of_source(origin.source));
    if let Some(slot) = server.and_then(|name| roster.usable_of(name).pop()) {
        journey.prefer(slot);
    }
    let mut departure = Departure::of_stream(now, !input.is_empty());
    let lease = connect(backend, client, &mut journey, &mut departure).await;
    let slot = lease.as_ref().ok().map(|lease| lease.key().server());
    record.iter_mut().for_each(|record| record.trail.note_journey(&journey, slot));
    let mut lease = lease.inspect_err(|&ending| {
        if ending == Ending::Abandoned {
            client.card.note_given_up();
        }
    })?;
    if departure.has_closed_promptly() {
        drop(lease.take_wait());
    }
    let has_waited = lease.has_waited() || client.card.has_waited();
    let patience = if has_waited { Patience::Unanswered } else { Patience::Unquestioned };
    source.inspect(|&source| backend.sources.note(source, lease.key().server()));
    client.card.hold(lease.connection_id(), lease.since());
    client.card.begin(Activity::Tunnel, lease.since());
    if let Some(record) = record {
        record.trail.hold(lease.key().server(), false, lease.since());
        if log.is_some_and(|log| log.shows_own_address) {
            record.notes.own_address = lease.stream.local_address();
        }
        record.note_server(listener, &client.card);
    }
    Ok(Opened { backend, lease, input, patience })
}

async fn connect<'a>(
    backend: &'a Backend,
    client: &mut Client,
    journey: &mut Journey,
    departure: &mut Departure,
) -> Result<Lease<'a>, Ending> {
    loop {
        let lease = {
            let stands_aside = journey.stands_aside();
            let mut lease = pin!(backend.checkout(journey, &mut client.deadline));
            poll_fn(|context| match departure.poll(context, &mut client.stream) {
                Poll::Ready(()) => Poll::Ready(Err(Ending::Abandoned)),
                Poll::Pending
                    if departure.is_doubtful()
                        && !stands_aside
                        && backend.members.is_overloaded() =>
                {
                    Poll::Ready(Ok(None))
                }
                Poll::Pending => lease.as_mut().poll(context).map_ok(Some).map_err(Ending::from),
            })
            .await?
        };
        let Some(lease) = lease else {
            // One that has probably left must not keep others from being admitted.
            if client.card.has_seats_to_spare() && backend.members.set_aside(journey) {
                continue;
            }
            return Err(Ending::Abandoned);
        };
        if let Some(lease) = backend.introduce(lease, journey, client).await? {
            return Ok(lease);
        }
    }
}

fn relay<'a>(
    listener: &'a Listener,
    client: &'a mut Client,
    opened: &'a mut Opened<'_>,
    record: &'a mut Option<Box<Record>>,
) -> impl Future<Output = Ending> {
    let Opened { backend, lease, input, patience } = opened;
    let mut cut_off = backend.members.roster().cut_off(lease.key().server());
    let to_server = End::new(&mut lease.stream, mem::take(input));
    let mut tunnel = Tunnel::new(End::new(&mut client.stream, Buffer::new()), to_server);
    let deadline = &mut client.deadline;
    poll_fn(move |context| {
        if cut_off.as_mut().is_some_and(|cut_off| cut_off.as_mut().poll(context).is_ready()) {
            return Poll::Ready(Ending::ServerDown);
        }
        patience.look(context, &mut tunnel.client);
        let ending = tunnel.poll(context, deadline, listener.timeouts);
        patience.follow(backend, &tunnel.client);
        if let Some(record) = record {
            record.traffic.received += tunnel.server.written;
            record.traffic.sent += tunnel.client.written;
        }
        for (direction, end) in
            [(Direction::ToServer, &mut tunnel.server), (Direction::ToClient, &mut tunnel.client)]
        {
            if end.written > 0 {
                listener.bytes.add(direction, mem::take(&mut end.written));
            }
        }
        ending.map(Ending::from)
    })
}

async fn close(
    client: &mut Client,
    Opened { backend, mut lease, patience, .. }: Opened<'_>,
    record: &mut Option<Box<Record>>,
    ending: Ending,
) {
    let waited = (patience != Patience::Unquestioned).then(|| lease.take_wait()).flatten();
    lease.close(match ending {
        Ending::ServerReset => CloseReason::ServerLost,
        _ => CloseReason::NotReusable,
    });
    record.iter_mut().for_each(|record| record.trail.let_go());
    patience.report(backend, client, waited).await;
    if matches!(ending, Ending::Closed | Ending::IdleTimeout) {
        part(client, ending).await;
    }
}

/// Closes so that the client gets what is on its way, even if it is still sending.
async fn part(client: &mut Client, ending: Ending) {
    let (Client { stream, deadline, card, .. }, now) = (client, Instant::now());
    card.rest(now);
    deadline.set_after(now, LINGER);
    if ending == Ending::IdleTimeout {
        stream.finish(deadline).await;
    } else if !matches!(stream.try_read(&mut Buffer::new()), Poll::Ready(Ok(0) | Err(_))) {
        stream.linger(deadline).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_clients_task_is_small() {
        fn size_of_task<F>(_: fn(Arc<Listener>, Client) -> F) -> usize {
            size_of::<F>()
        }
        let size = size_of_task(Listener::serve);
        assert!(size < 700, "{size} bytes");
    }
}
