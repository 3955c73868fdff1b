//! One TCP client, from its admission to its close.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use stillwell_runtime::net::{Buffer, recycled};
use stillwell_runtime::pool::CloseReason;
use stillwell_runtime::{Client, Departure, HalfClose, Service};

use super::backend::{Backend, Lease};
use super::ending::Ending;
use super::listener::{Direction, Listener};
use crate::tunnel::{End, Tunnel};

/// How long a client whose server has gone may go on sending before it is reset.
const LINGER: Duration = Duration::from_secs(5);

impl Service for Listener {
    const HOLDS_A_SERVER: bool = true;

    #[expect(clippy::manual_async_fn, reason = "an async fn would hold `client` twice")]
    fn serve(self: Arc<Self>, mut client: Client) -> impl Future<Output = ()> + 'static {
        async move {
            let ending = run(&self, &mut client).await;
            self.endings.count(ending);
            tracing::debug!(client = client.id, peer = %client.peer(), ending = <&str>::from(ending), "a connection ended");
        }
    }
}

/// A client's server, and what has been read for it.
struct Opened<'a> {
    backend: &'a Backend,
    lease: Lease<'a>,
    input: Buffer,
}

async fn run(listener: &Listener, client: &mut Client) -> Ending {
    let mut opened = match recycled(open(listener, client)).await {
        Ok(opened) => opened,
        Err(ending) => return ending,
    };
    let ending = relay(listener, client, &mut opened).await;
    opened.lease.close(match ending {
        Ending::ServerReset => CloseReason::ServerLost,
        _ => CloseReason::NotReusable,
    });
    if matches!(ending, Ending::Closed | Ending::IdleTimeout) {
        recycled(part(client, ending)).await;
    }
    ending
}

async fn open<'a>(listener: &'a Listener, client: &mut Client) -> Result<Opened<'a>, Ending> {
    client.admit(HalfClose::AnyTime).await?;
    let mut input = Buffer::new();
    if let Some(entrance) = &listener.entrance
        && !recycled(entrance.enter(client, &mut input)).await
    {
        return Err(Ending::TlsFailed);
    }
    let (backend, origin) = listener.route(client, &mut input).await?;
    let mut lease = pin!(backend.connect(&origin, &mut client.deadline));
    let mut departure = Departure::of_stream(Instant::now(), !input.is_empty());
    let lease = poll_fn(|context| match departure.poll(context, &mut client.stream) {
        Poll::Ready(()) => Poll::Ready(Err(Ending::Abandoned)),
        Poll::Pending => lease.as_mut().poll(context).map_err(Ending::from),
    });
    Ok(Opened { backend, lease: lease.await?, input })
}

fn relay<'a>(
    listener: &'a Listener,
    client: &'a mut Client,
    opened: &'a mut Opened<'_>,
) -> impl Future<Output = Ending> {
    let Opened { backend, lease, input } = opened;
    let mut cut_off = backend.members.roster().cut_off(lease.key().server());
    let to_server = End::new(&mut lease.stream, mem::take(input));
    let mut tunnel = Tunnel::new(End::new(&mut client.stream, Buffer::new()), to_server);
    let deadline = &mut client.deadline;
    poll_fn(move |context| {
        if cut_off.as_mut().is_some_and(|cut_off| cut_off.as_mut().poll(context).is_ready()) {
            tunnel.reset();
            return Poll::Ready(Ending::ServerDown);
        }
        let ending = tunnel.poll(context, deadline, listener.timeouts);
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

/// Closes so that the client gets what is on its way, even if it is still sending.
async fn part(client: &mut Client, ending: Ending) {
    let Client { stream, deadline, .. } = client;
    deadline.set_after(Instant::now(), LINGER);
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
