//! The wait for a seat under `max_clients`, and what its queue hears of those who give up.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::Instant;

use stillwell_net::{Deadline, Stream};
use stillwell_pool::{Overload, Turn};

use super::admission::Door;
use super::client::Presence;
use super::seats::Seats;
use super::{Card, Departure, HalfClose, NotAdmitted};

/// A client that is watched while it waits.
struct Waiter<'a> {
    stream: &'a mut Stream,
    deadline: &'a mut Deadline,
    half_close: HalfClose,
    departure: Departure,
}

impl Door {
    /// Takes the seats that `presence` lacks.
    pub(super) async fn wait(
        &self,
        presence: &Presence,
        common: Option<&Seats>,
        stream: &mut Stream,
        deadline: &mut Deadline,
        half_close: HalfClose,
    ) -> Result<(), NotAdmitted> {
        let (_counted, now) = (Counted::new(&self.waiting), Instant::now());
        deadline.set_after(now, self.terms().timeout);
        let departure = Departure::new(half_close, now);
        let mut waiter = Waiter { stream, deadline, half_close, departure };
        if !presence.is_seated.get() {
            let turn = self.take(&self.seats, &mut waiter).await?;
            presence.is_seated.set(true);
            presence.turn.set(turn);
        }
        if let Some(common) = common {
            let turn = self.take(common, &mut waiter).await?;
            presence.has_common_seat.set(true);
            if turn.is_some() {
                presence.end_turn();
                presence.turn.set(turn.map(Turn::marked));
            }
        }
        if waiter.departure.has_closed_promptly() {
            presence.end_turn();
        }
        Ok(())
    }

    async fn take(
        &self,
        seats: &Seats,
        Waiter { stream, deadline, half_close, departure }: &mut Waiter<'_>,
    ) -> Result<Option<Turn>, NotAdmitted> {
        let mut claim = seats.claim();
        let turn = poll_fn(|context| {
            // Nothing has been read yet where half-closing is allowed, so no bytes means no request.
            if departure.poll(context, stream).is_ready()
                || *half_close == HalfClose::Allowed
                    && departure.is_half_closed()
                    && !stream.has_unread()
            {
                return Poll::Ready(Err(NotAdmitted::Gone));
            }
            if departure.is_doubtful() && !claim.stands_aside && claim.is_overloaded() {
                if *half_close != HalfClose::AnyTime || !claim.stand_aside() {
                    return Poll::Ready(Err(NotAdmitted::Gone));
                }
                self.overload.count(Overload::SetAside);
            }
            match claim.poll(context) {
                Poll::Ready(turn) => Poll::Ready(Ok(turn)),
                Poll::Pending => deadline.poll(context).map(|()| Err(NotAdmitted::TimedOut)),
            }
        })
        .await?;
        turn.and_then(Turn::reason).inspect(|&reason| self.overload.count(reason));
        Ok(turn)
    }
}

impl Card {
    /// Whether it has waited so long for its seat that the queue wants to hear if it gives up.
    #[inline]
    pub fn has_waited(&self) -> bool {
        self.presence.turn.get().is_some()
    }

    /// It has given up without an answer.
    #[cold]
    pub fn note_given_up(&self) {
        let presence = &self.presence;
        let Some(turn) = presence.turn.get() else { return };
        let served_for = self.connected().elapsed().saturating_sub(turn.waited());
        if turn.is_wasted_after(served_for) {
            presence.turn.set(None);
            presence.door.overload.count(Overload::Wasted);
            presence.seats_of(turn).at_desk(|desk, _| desk.note_wasted(turn, served_for));
        }
    }

    /// Whether its listener could admit as many clients again as it has.
    pub fn has_seats_to_spare(&self) -> bool {
        let door = self.door();
        let mut all = door.shared.seats.in_force().into_iter().chain([&door.seats]);
        all.all(|seats| 2 * seats.taken() <= seats.count().into())
    }
}

impl Presence {
    /// Its wait, if it had one, has done no harm.
    pub(super) fn end_turn(&self) {
        if let Some(turn) = self.turn.take().filter(|turn| turn.is_trial()) {
            self.seats_of(turn).at_desk(|desk, _| desk.note_unwasted(turn));
        }
    }

    fn seats_of(&self, turn: Turn) -> &Seats {
        if turn.is_marked() { &self.door.shared.seats.seats } else { &self.door.seats }
    }
}

/// Counts one waiter for as long as it lives.
struct Counted<'a>(&'a AtomicU64);

impl<'a> Counted<'a> {
    fn new(count: &'a AtomicU64) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
