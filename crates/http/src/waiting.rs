//! Keeping an eye on a client whose request waits for a server connection.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use stillwell_runtime::net::{Buffer, Deadline};
use stillwell_runtime::{Activity, Departure, HalfClose};

use crate::backend::{Backend, Lease};
use crate::badge::Badge;
use crate::channel::Channel;
use crate::exchange::{Download, Upload};
use crate::failure::Failure;

/// How often the request of a client that has closed its side asks whether there is overload.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// After this many looks it is put to the test anyway, or those that have gone could fill the queue.
const LOOKS_ON_TRUST: u8 = 10;

/// Runs `checkout` unless the client leaves first. A checkout that needn't wait costs nothing more.
#[inline]
pub(crate) fn unless_gone<'b>(
    mut checkout: Pin<&mut impl Future<Output = Result<Lease<'b>, Failure>>>,
    backend: &Backend,
    client: &mut Channel<'_>,
    input: &mut Buffer,
    upload: &mut Upload,
    download: &mut Download,
    badge: Badge<'_>,
) -> impl Future<Output = Result<Lease<'b>, Failure>> {
    let (mut watch, mut next_look, mut looks) = (None, Deadline::new(), 0);
    poll_fn(move |context| {
        let has_waited = watch.is_some();
        if !has_waited && let ready @ Poll::Ready(_) = checkout.as_mut().poll(context) {
            return ready;
        }
        let departure = watch.get_or_insert_with(|| {
            input.compact();
            let now = Instant::now();
            badge.begin(Activity::Waiting, now);
            Departure::new(HalfClose::Allowed, now)
        });
        // When a connection and the client's farewell come together, the farewell wins.
        let received = &mut download.traffic.received;
        let gone = poll_gone(context, departure, client, input, upload, received);
        if gone.is_ready() {
            badge.card.note_given_up();
        } else if departure.has_closed_promptly() || departure.is_doubtful() {
            // Only a byte sent to it can show whether it still listens.
            while download.traffic.sent == 0
                && (next_look.at().is_none() || next_look.poll(context).is_ready())
            {
                next_look.set_after(Instant::now(), LOOK_EVERY);
                looks = (looks + 1).min(LOOKS_ON_TRUST + 1);
                if looks > LOOKS_ON_TRUST || backend.members.is_overloaded() {
                    download.herald(context, client);
                }
            }
        }
        if gone.is_ready() || !has_waited {
            return gone.map(Err);
        }
        let mut lease = ready!(checkout.as_mut().poll(context))?;
        if departure.has_closed_promptly() {
            drop(lease.take_wait());
        }
        Poll::Ready(Ok(lease))
    })
}

/// At the end of an attempt, tells the queues in which a client has waited whether it has given up.
/// One that has closed its side meanwhile is still sent its answer.
#[cold]
pub(crate) fn note_if_given_up(
    lease: &mut Lease<'_>,
    client: &mut Channel<'_>,
    badge: Badge<'_>,
    download: &Download,
    failure: Option<Failure>,
) {
    // It has not given up in a server's queue. Ours still hears of it: a server may send its head
    // at once and work afterwards, and then the wait here has used up the client's patience.
    if download.was_awaited {
        lease.unwatch_client();
    }
    let context = &mut Context::from_waker(Waker::noop());
    if matches!(failure, Some(Failure::ClientGone | Failure::IncompleteRequest))
        || client.socket().is_some_and(|socket| socket.poll_eof(context).is_ready())
    {
        lease.note_given_up();
        badge.card.note_given_up();
    }
}

/// Reads ahead in the body, because a half-close is told from giving up by how soon it follows the
/// request's last byte.
fn poll_gone(
    context: &mut Context<'_>,
    departure: &mut Departure,
    client: &mut Channel<'_>,
    input: &mut Buffer,
    upload: &mut Upload,
    received: &mut u64,
) -> Poll<Failure> {
    while upload.has_room() {
        match ready!(upload.poll_receive(context, client, input)) {
            Ok(count) => *received += count as u64,
            Err(failure) => return Poll::Ready(failure),
        }
        *departure = Departure::new(HalfClose::Allowed, Instant::now());
    }
    ready!(client.poll_departure(context, departure));
    Poll::Ready(if client.poll_broken(context).is_ready() {
        Failure::ClientGone
    } else {
        Failure::Abandoned
    })
}
