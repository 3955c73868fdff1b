//! A request on a listener that has rules. None of this is in the way of one that has none.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use stillwell_runtime::Activity;
use stillwell_runtime::net::{Buffer, recycled};

use super::{Caller, Next, Transaction};
use crate::failure::Failure;
use crate::report::Termination;
use crate::rules::{Decision, Passage, Rules};
use crate::wire::{Answer, Request, Text, Version};

impl Transaction<'_> {
    /// Out of line, so that the caller's frame needs no room for this future.
    #[inline(never)]
    pub(super) fn serve_by(
        &mut self,
        rules: &Rules,
        request: Request,
        head: Text,
    ) -> impl Future<Output = Next> {
        recycled(async move {
            let mut passage = Passage::new(rules, self.caller.origin, self.caller.badge.card);
            passage.set_version(match request.version {
                _ if self.caller.channel.is_http2() => "2.0",
                Version::Http11 => "1.1",
                Version::Http10 => "1.0",
            });
            match self.follow(&mut passage, request, head).await {
                Ok(next) => next,
                Err(failure) => {
                    if let Some(answer) = self.answer_to(failure) {
                        self.answer_in(&passage, &passage.with_error_page(answer), None);
                    }
                    self.give_up(failure).await
                }
            }
        })
    }

    async fn follow(
        &mut self,
        passage: &mut Passage<'_>,
        mut request: Request,
        mut head: Text,
    ) -> Result<Next, Failure> {
        let decision = self.in_time(passage.decide(&mut head)).await;
        let (caller, listener) = (self.caller.origin, self.listener);
        self.record(|record| record.note_passage(passage, caller, listener));
        let answer = match decision? {
            Decision::Answer(answer) => {
                let outcome = match passage.delay {
                    _ if !passage.has_denied() => Termination::LOCAL,
                    Some(_) => Termination::HELD_BACK,
                    None => Termination::DENIED,
                };
                self.record(|record| record.outcome = outcome);
                answer
            }
            Decision::Page(page) => {
                return Box::pin(self.serve_page(passage, page, request, head)).await;
            }
            Decision::Forward(_) if request.is_for_proxy => Answer::to_options(),
            Decision::Forward(backend) => {
                if request.is_chunked {
                    passage.guard_trailers(&mut request.body);
                }
                self.download.compressor = passage.compressor.take();
                let roster = backend.members.roster();
                self.server = passage.server.and_then(|name| roster.usable_of(name).pop());
                self.ignores_sticky = passage.ignores_sticky;
                let amend: &dyn Fn(&mut Text, usize) =
                    &|response, slot| passage.amend(response, Some(slot));
                let amend = passage.amends().then_some(amend);
                return self.forward(backend, request, head, passage.origin(), amend).await;
            }
        };
        if let Some(delay) = passage.delay {
            self.hold_back(delay).await?;
        }
        // A body that has all come with its head is no reason to close.
        let is_whole = request.body.relay(self.caller.input, &mut Buffer::new()).is_ok()
            && request.body.is_complete();
        let kept =
            request.keep_alive && is_whole && !self.caller.badge.is_last() && !answer.is_silent();
        let kept = kept.then_some(request.version);
        self.answer_in(passage, &answer, kept);
        self.deliver().await?;
        Ok(if kept.is_some() { Next::Request } else { self.ending(&request) })
    }

    async fn hold_back(&mut self, delay: Duration) -> Result<(), Failure> {
        let (Caller { channel, deadline, badge, .. }, now) = (&mut self.caller, Instant::now());
        deadline.set_after(now, delay);
        badge.begin(Activity::Active, now);
        poll_fn(|context| match channel.poll_broken(context) {
            Poll::Ready(()) => Poll::Ready(Err(Failure::ClientGone)),
            Poll::Pending => deadline.poll(context).map(Ok),
        })
        .await
    }

    /// Rules wait only for a password to be hashed, in a queue that strangers can make long.
    pub(super) async fn in_time<T>(
        &mut self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (Caller { channel, deadline, badge, .. }, mut work) = (&mut self.caller, pin!(work));
        let mut timeout = Some(self.listener.config.head_timeout);
        poll_fn(|context| {
            if let Poll::Ready(result) = work.as_mut().poll(context) {
                return Poll::Ready(result);
            }
            if let Some(timeout) = timeout.take() {
                let now = Instant::now();
                deadline.set_after(now, timeout);
                badge.begin(Activity::Active, now);
            }
            if channel.poll_broken(context).is_ready() {
                return Poll::Ready(Err(Failure::ClientGone));
            }
            deadline.poll(context).map(|()| Err(Failure::TooManyClients))
        })
        .await
    }

    /// No rule has seen a request that could not be read, but it still gets its id and its page.
    #[cold]
    pub(super) fn answer_unread(&mut self, rules: &Rules, answer: Answer<'_>) {
        let (caller, listener) = (self.caller.origin, self.listener);
        let passage = Passage::new(rules, caller, self.caller.badge.card);
        self.record(|record| record.note_passage(&passage, caller, listener));
        self.answer_in(&passage, &passage.with_error_page(answer), None);
    }

    fn answer_in(&mut self, passage: &Passage<'_>, answer: &Answer<'_>, kept: Option<Version>) {
        if answer.is_silent() {
            return;
        }
        let mut head = answer.head(SystemTime::now(), kept);
        passage.amend(&mut head, None);
        answer.write_after(head, !self.is_head, &mut self.download.output);
        self.count_answer(answer.status);
    }
}
