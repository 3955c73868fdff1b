//! One request, from its first byte to the last of its answer, over as many attempts as it takes.

mod attempts;
mod page;
mod record;
mod ruled;
mod setback;
mod switched;

use std::future::poll_fn;
use std::mem;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::Poll;
use std::time::{Instant, SystemTime};

use stillwell_runtime::net::{Buffer, Deadline};
use stillwell_runtime::{Activity, Origin};

use self::record::Record;
pub(crate) use self::record::Witness;
use crate::backend::Affinity;
use crate::badge::Badge;
use crate::channel::Channel;
use crate::exchange::{Download, Stage, deliver};
use crate::failure::Failure;
use crate::listener::Listener;
use crate::report::Termination;
use crate::wire::{Answer, HeadScan, Request, Text};

/// What becomes of the client's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Request,
    Close,
    /// The client may still be sending, and a plain close could destroy what it has yet to read.
    Linger,
}

/// Whoever sent the request: an HTTP/1 connection, or one stream of an HTTP/2 connection.
pub(crate) struct Caller<'a> {
    pub(crate) channel: Channel<'a>,
    /// Bytes from the client that no request has taken yet.
    pub(crate) input: &'a mut Buffer,
    pub(crate) deadline: &'a mut Deadline,
    pub(crate) affinity: &'a mut Affinity,
    /// Known only if [`Listener::needs_origin`].
    pub(crate) origin: &'a Origin,
    pub(crate) badge: Badge<'a>,
    /// Names the owner of private server connections.
    pub(crate) id: u64,
    /// It has sent no request before.
    pub(crate) is_first: bool,
}

pub(crate) struct Transaction<'a> {
    caller: Caller<'a>,
    listener: &'a Listener,
    download: Download,
    /// Judged by the first bytes, so that it is known of a malformed request too.
    is_head: bool,
    /// Its backend answers 503 when it can dial no server.
    says_unavailable: bool,
    /// `None` without a log or statistics.
    record: Option<Box<Record>>,
    /// The slot of the member that a rule prefers.
    server: Option<usize>,
    /// A rule has its server chosen as if it had none before.
    ignores_sticky: bool,
}

impl<'a> Transaction<'a> {
    #[inline]
    pub(crate) fn new(caller: Caller<'a>, listener: &'a Listener) -> Self {
        let is_head = caller.input.starts_with(b"HEAD ");
        let mut download = Download::default();
        download.traffic.received = caller.input.len() as u64;
        let is_recorded = listener.access_log.is_some() || listener.reporter.is_some();
        let record = is_recorded.then(|| Record::new(&caller, listener));
        Self {
            caller,
            listener,
            download,
            is_head,
            says_unavailable: false,
            record,
            server: None,
            ignores_sticky: false,
        }
    }

    /// Serves the request that has begun in the caller's input.
    #[inline]
    pub(crate) async fn run(&mut self) -> Next {
        match self.serve().await {
            Ok(next) => {
                self.record(Record::complete);
                next
            }
            Err(failure) => self.fail(failure).await,
        }
    }

    /// Turns the request away. Its head is read only for the access log, and is not waited for.
    pub(crate) async fn refuse(&mut self, failure: Failure) -> Next {
        if self.record.is_some() {
            let head = {
                let mut reading = pin!(self.read_head());
                poll_fn(|context| Poll::Ready(reading.as_mut().poll(context))).await
            };
            if let Poll::Ready(Ok((request, head))) = head {
                self.record_head(&request, &head);
            }
        }
        self.fail(failure).await
    }

    async fn serve(&mut self) -> Result<Next, Failure> {
        let (mut request, head) = self.read_head().await?;
        request.keep_alive &= self.listener.config.keep_alive;
        self.record_head(&request, &head);
        if let Some(rules) = &self.listener.rules {
            return Ok(self.serve_by(rules, request, head).await);
        }
        if request.is_for_proxy {
            self.answer(&Answer::to_options());
            return self.deliver().await.map(|()| Next::Linger);
        }
        let backend = self.listener.backend.as_ref().ok_or(Failure::NoBackend)?;
        self.forward(backend, request, head, self.caller.origin, None).await
    }

    /// The deadline is set once, so a client gains nothing by dribbling.
    #[inline]
    fn read_head(&mut self) -> impl Future<Output = Result<(Request, Text), Failure>> {
        let (Caller { channel, input, deadline, origin, badge, .. }, config) =
            (&mut self.caller, &self.listener.config);
        let (is_head, limit) = (&mut self.is_head, config.max_head_size);
        let received = &mut self.download.traffic.received;
        let (mut scan, mut is_timed) = (HeadScan::default(), false);
        poll_fn(move |context| {
            loop {
                let (mut head, default_host) = (Buffer::new(), || own_address(channel, origin));
                if scan.is_worth_parsing(input, limit)
                    && let Some(request) = Request::forward(input, limit, default_host, &mut head)?
                {
                    return Poll::Ready(Ok((request, Text(head))));
                }
                if !mem::replace(&mut is_timed, true) {
                    let now = Instant::now();
                    deadline.set_after(now, config.head_timeout);
                    badge.begin(Activity::Active, now);
                }
                match channel.poll_read(context, input) {
                    Poll::Ready(Ok(0)) => return Poll::Ready(Err(Failure::IncompleteRequest)),
                    Poll::Ready(Ok(count)) => {
                        *received += count as u64;
                        *is_head = input.starts_with(b"HEAD ");
                    }
                    Poll::Ready(Err(_)) => return Poll::Ready(Err(Failure::ClientGone)),
                    Poll::Pending => {
                        input.compact();
                        return deadline.poll(context).map(|()| Err(Failure::HeadTimeout));
                    }
                }
            }
        })
    }

    /// A client that asked for the close and has sent nothing since is spared the system calls of lingering.
    #[inline]
    fn ending(&mut self, request: &Request) -> Next {
        self.allow_close();
        let Caller { channel, input, badge, .. } = &mut self.caller;
        let is_done = !request.keep_alive && request.body.is_complete() && !badge.is_last();
        if is_done
            && input.is_empty()
            && !matches!(
                channel.socket().map(|it| it.try_read(&mut Buffer::new())),
                Some(Poll::Ready(Ok(1..)))
            )
        {
            Next::Close
        } else {
            Next::Linger
        }
    }

    /// The client has all that it will get, so its connection may end in good order.
    #[inline]
    fn allow_close(&mut self) {
        if self.download.ends_by_close() {
            self.caller.channel.reset_on_close(false);
        }
    }

    /// Answers if the response has not begun, and otherwise sees to it that it can't be taken for whole.
    async fn fail(&mut self, failure: Failure) -> Next {
        match (self.answer_to(failure), &self.listener.rules) {
            (Some(answer), Some(rules)) => self.answer_unread(rules, answer),
            (Some(answer), None) => self.answer(&answer),
            (None, _) => {}
        }
        self.give_up(failure).await
    }

    fn answer_to(&self, failure: Failure) -> Option<Answer<'static>> {
        let is_unavailable = failure == Failure::Unreachable && self.says_unavailable;
        let failure = if is_unavailable { Failure::NoServer } else { failure };
        Answer::to_failure(failure).filter(|_| !self.download.has_begun())
    }

    async fn give_up(&mut self, failure: Failure) -> Next {
        self.listener.counters.failures.count(failure);
        self.record(|record| record.fail(failure));
        tracing::debug!(
            client = self.caller.id,
            reason = <&str>::from(failure),
            "a request failed"
        );
        let would_look_whole = matches!(&self.download.stage, Stage::Body(response) if response.body.would_look_whole());
        if failure.status().is_some() && self.deliver().await.is_ok() && !would_look_whole {
            self.allow_close();
            return Next::Linger;
        }
        self.caller.channel.reset();
        Next::Close
    }

    fn answer(&mut self, answer: &Answer<'_>) {
        answer.write(!self.is_head, SystemTime::now(), &mut self.download.output);
        self.count_answer(answer.status);
    }

    fn count_answer(&mut self, status: u16) {
        self.listener.counters.count_response(status);
        self.record(|record| {
            record.notes.status = Some(status);
            if record.outcome == Termination::NORMAL {
                record.outcome = Termination::LOCAL;
            }
        });
    }

    #[inline]
    fn deliver(&mut self) -> impl Future<Output = Result<(), Failure>> {
        deliver(
            self.caller.channel.reborrow(),
            &mut self.download,
            self.caller.deadline,
            self.listener.config.body_timeout,
        )
    }
}

/// Names the site for a client that doesn't: the address by which it reached us (RFC 9112, section 3.3).
fn own_address(client: &mut Channel<'_>, origin: &Origin) -> String {
    match origin.destination.or_else(|| client.socket()?.local_address()) {
        // Rebuilt without an IPv6 scope, which has no place in a Host header.
        Some(address) => SocketAddr::new(address.ip().to_canonical(), address.port()).to_string(),
        None => "localhost".to_owned(),
    }
}
