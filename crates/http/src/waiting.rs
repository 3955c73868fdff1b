//! Keeping an eye on a client whose request waits for a server connection.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use stillwell_runtime::net::Buffer;
use stillwell_runtime::{Activity, Departure, HalfClose};

use crate::badge::Badge;
use crate::channel::Channel;
use crate::exchange::Upload;
use crate::failure::Failure;

/// Runs `checkout` unless the client leaves first. A checkout that needn't wait costs nothing more.
#[inline]
pub(crate) fn unless_gone<T>(
    mut checkout: Pin<&mut impl Future<Output = Result<T, Failure>>>,
    client: &mut Channel<'_>,
    input: &mut Buffer,
    upload: &mut Upload,
    received: &mut u64,
    badge: Badge<'_>,
) -> impl Future<Output = Result<T, Failure>> {
    let mut watch = None;
    poll_fn(move |context| match &mut watch {
        None => match checkout.as_mut().poll(context) {
            Poll::Pending => {
                input.compact();
                let now = Instant::now();
                badge.begin(Activity::Waiting, now);
                let departure = watch.insert(Departure::new(HalfClose::Allowed, now));
                poll_gone(context, departure, client, input, upload, received).map(Err)
            }
            ready => ready,
        },
        // When a connection and the client's farewell come together, the farewell wins.
        Some(departure) => match poll_gone(context, departure, client, input, upload, received) {
            Poll::Pending => checkout.as_mut().poll(context),
            gone => gone.map(Err),
        },
    })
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
