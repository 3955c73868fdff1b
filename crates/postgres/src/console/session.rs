//! A client of the `pgbouncer` database.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use stillwell_runtime::net::Buffer;
use stillwell_runtime::{Activity, Client, Order};

use super::statement::Statement;
use super::{Answer, Asker, Dialogue, Role};
use crate::cancel::{self, Registration};
use crate::failure::{Failure, Reason, Severity};
use crate::listener::{Listener, part};
use crate::visit::{Figure, Visit};
use crate::wire::tag::{IDLE, client};
use crate::wire::{Channel, ChannelError, Message};

pub(crate) struct Operator {
    pub(crate) user: Vec<u8>,
    /// The most that its login has earned. A reload may lower its role, but not raise it.
    pub(crate) ceiling: Role,
    /// It has come in as the `socket_admin`.
    pub(crate) is_owner: bool,
    pub(crate) cancels: Registration,
    /// Whatever it has sent beyond the last message taken.
    pub(crate) inbox: Buffer,
}

impl Operator {
    pub(crate) async fn run(mut self, listener: &Listener, client: &mut Client, visit: Visit) {
        let (card, mut out) = (Rc::clone(&client.card), Buffer::new());
        let served = {
            let serve = pin!(self.serve(listener, client, &visit, &mut out));
            Visit::unless_killed(&card, serve).await
        };
        if let Err(failure) = served.flatten() {
            visit.note_ending(failure.reason());
            listener.report(client, &failure, Severity::Fatal, &mut out);
            part(client, out).await;
        }
        visit.note_end();
    }

    /// `out` has the replies that have not been sent.
    async fn serve(
        &mut self,
        first: &Listener,
        client: &mut Client,
        visit: &Visit,
        out: &mut Buffer,
    ) -> Result<(), Failure> {
        let (mut dialogue, mut renewed) = (Dialogue::new(IDLE), None::<Arc<Listener>>);
        loop {
            if poll_fn(|context| client.stream.poll_drain(context, out)).await.is_err() {
                return Ok(());
            }
            poll_fn(stillwell_runtime::net::poll_share).await;
            visit.stand_at(Activity::Idle);
            let Some(message) = self.receive(client, visit, dialogue.is_mid_batch()).await? else {
                return Ok(());
            };
            visit.stand_at(Activity::Active);
            // A reload may have taken its rights away.
            renewed = client.renewed().or(renewed);
            let listener = renewed.as_deref().unwrap_or(first);
            let role = Self::role(listener, &self.user, self.is_owner)?.min(self.ceiling);
            let servers = listener.servers.as_ref().or_else(|| listener.rules.first_backend());
            let asker = Asker::new(role, listener, servers.map(|it| &**it), visit);
            let perform = async |statement| self.perform(listener, statement, asker.clone()).await;
            if let Some(failure) = dialogue.take((message.tag, &message.body), out, perform).await {
                listener.note(client, &failure);
            }
            visit.add(Figure::Transactions, usize::from(!dialogue.is_mid_batch()));
        }
    }

    /// `None` if the client has left.
    async fn receive(
        &mut self,
        client: &mut Client,
        visit: &Visit,
        is_mid_batch: bool,
    ) -> Result<Option<Message>, Failure> {
        let Client { stream, deadline, card, .. } = client;
        let mut channel = Channel::new(stream);
        channel.inbox = mem::take(&mut self.inbox);
        let interruption = poll_fn(|context| {
            if let Some(request) = self.cancels.take_request() {
                request.answer(cancel::Outcome::Idle);
            }
            match card.has(Order::Leave) && !is_mid_batch {
                true => visit.poll_leave(context, deadline),
                false => Poll::Pending,
            }
        });
        let received = tokio::select! {
            biased;
            received = channel.receive() => received,
            failure = interruption => return Err(failure),
        };
        self.inbox = channel.inbox;
        match received {
            Ok(message) => Ok(Some(message).filter(|message| message.tag != client::TERMINATE)),
            Err(ChannelError::Closed | ChannelError::Io(_)) => Ok(None),
            Err(error) => Err(Failure::client_protocol(error.to_string())),
        }
    }

    /// Fails for a user who has no business in the console.
    pub(crate) fn role(listener: &Listener, user: &[u8], is_owner: bool) -> Result<Role, Failure> {
        match Role::of(&listener.config, user) {
            _ if is_owner && Self::is_socket_admin(listener, user) => Ok(Role::Admin),
            Role::Tenant => {
                let user = String::from_utf8_lossy(user);
                let message = format!("user \"{user}\" may not use the console");
                Err(Failure::new(Reason::NotAllowed, message)
                    .with_hint("It is in neither the listener's admin_users nor its stats_users."))
            }
            role => Ok(role),
        }
    }

    pub(crate) fn is_socket_admin(listener: &Listener, user: &[u8]) -> bool {
        listener.config.socket_admin.as_ref().is_some_and(|name| name.as_bytes() == user)
    }

    async fn perform(
        &self,
        listener: &Listener,
        statement: Statement,
        asker: Asker,
    ) -> Result<Answer, Failure> {
        let cancelled = poll_fn(|_| self.cancels.take_request().map_or(Poll::Pending, Poll::Ready));
        tokio::select! {
            biased;
            answer = listener.console.perform(statement, asker) => answer,
            request = cancelled => {
                request.answer(cancel::Outcome::Dequeued);
                Err(Failure::new(Reason::Cancelled, "canceling statement due to user request"))
            }
        }
    }
}
