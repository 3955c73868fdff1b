//! Noticing that a client has left while it waits.

use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use stillwell_net::Stream;

/// A FIN doesn't say whether its sender still listens. A client that half-closes does so right after
/// its request, and one that gives up does so later.
const HALF_CLOSE_WITHIN: Duration = Duration::from_millis(100);
/// The same, when so many clients give up that a FIN is likelier to mean that.
const PROMPTLY: Duration = Duration::from_millis(20);

/// Whether a protocol lets a client stop sending and still expect an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HalfClose {
    /// Right after its request.
    Allowed,
    /// Also later, if it has sent anything: where nothing marks a request's end, a FIN may. So may
    /// a prompt reset, which is what a close becomes if TLS's tickets are still unread.
    AnyTime,
    MeansGone,
}

/// Watches a waiting client, without reading what it sends.
#[derive(Debug)]
pub struct Departure {
    state: State,
    /// `None` while it may still send.
    was_prompt: Option<bool>,
}

#[derive(Debug)]
enum State {
    /// Until this time, the end of its input is only a half-close.
    Sending(Option<Instant>),
    HalfClosed,
    /// See [`HalfClose::AnyTime`].
    Streaming {
        grace: Instant,
        has_sent: bool,
    },
    /// It has gone without waiting, and what it has sent is still to be delivered.
    Posted,
}

impl Departure {
    /// For a client whose request arrived at `since`.
    pub fn new(half_close: HalfClose, since: Instant) -> Self {
        let state = match half_close {
            HalfClose::Allowed => State::Sending(Some(since + HALF_CLOSE_WITHIN)),
            HalfClose::AnyTime => return Self::of_stream(since, false),
            HalfClose::MeansGone => State::Sending(None),
        };
        Self { state, was_prompt: None }
    }

    /// With [`HalfClose::AnyTime`]. `has_sent` tells of bytes that have been read already.
    pub fn of_stream(since: Instant, has_sent: bool) -> Self {
        let state = State::Streaming { grace: since + HALF_CLOSE_WITHIN, has_sent };
        Self { state, was_prompt: None }
    }

    /// Ready once the client has gone.
    pub fn poll(&mut self, context: &mut Context<'_>, stream: &mut Stream) -> Poll<()> {
        match &mut self.state {
            State::Sending(grace) => {
                ready!(stream.poll_eof(context));
                let Some(grace) = grace.filter(|&grace| Instant::now() <= grace) else {
                    return Poll::Ready(());
                };
                (self.state, self.was_prompt) = (State::HalfClosed, Some(is_prompt(grace)));
                stream.poll_broken(context)
            }
            State::HalfClosed => stream.poll_broken(context),
            State::Streaming { grace, has_sent } => {
                if self.was_prompt.is_none() {
                    ready!(stream.poll_eof(context));
                    self.was_prompt = Some(is_prompt(*grace));
                    *has_sent = *has_sent || stream.has_unread();
                    if !*has_sent && Instant::now() > *grace {
                        return Poll::Ready(());
                    }
                }
                ready!(stream.poll_broken(context));
                if !*has_sent || Instant::now() > *grace {
                    return Poll::Ready(());
                }
                self.state = State::Posted;
                Poll::Pending
            }
            State::Posted => Poll::Pending,
        }
    }

    /// Whether it stopped sending at once, so that its FIN says nothing of its patience.
    pub fn has_closed_promptly(&self) -> bool {
        self.was_prompt == Some(true)
    }

    /// Whether it stopped sending later than that, and has been given the benefit of the doubt.
    pub fn is_doubtful(&self) -> bool {
        self.was_prompt == Some(false)
    }

    pub(super) fn is_half_closed(&self) -> bool {
        matches!(self.state, State::HalfClosed)
    }
}

fn is_prompt(grace: Instant) -> bool {
    Instant::now() + (HALF_CLOSE_WITHIN - PROMPTLY) <= grace
}
