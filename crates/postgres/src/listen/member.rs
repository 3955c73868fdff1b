//! One client's place at a shared connection.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use stillwell_runtime::net::Buffer;
use tokio::sync::oneshot::Receiver;

use super::board::MemberId;
use super::hub::Exchange;
use super::inbox::Inbox;
use super::loss::Loss;
use super::shared::Presence;
use super::unlistens::{Outcome, Unlistens};
use super::{Notification, encoding};
use crate::failure::Failure;
use crate::lock;
use crate::sql::Name;

/// The server looks through all of a connection's channels for each notification.
const CHANNEL_LIMIT: usize = 10_000;

pub(super) struct Member {
    pub(super) exchange: Arc<Exchange>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) unlistens: Unlistens,
    id: MemberId,
    channels: BTreeSet<Name>,
    _presence: Presence,
}

impl Member {
    /// `None` if the connection is closed.
    pub(super) fn join(exchange: Arc<Exchange>) -> Option<Self> {
        let shared = &exchange.servers.listening;
        let inbox =
            Arc::new(Inbox::new(exchange.servers.edition().config.max_notification_backlog));
        let id = lock(&exchange.board).join(&inbox)?;
        Some(Self {
            _presence: shared.clients.enter(),
            exchange,
            inbox,
            unlistens: Unlistens::default(),
            id,
            channels: BTreeSet::new(),
        })
    }

    pub(super) fn channels(&self) -> &BTreeSet<Name> {
        &self.channels
    }

    pub(super) fn has(&self, channel: &[u8]) -> bool {
        self.channels.contains(channel)
    }

    pub(super) fn note_tag(&mut self, tag: &[u8], unlisten: Option<&Option<Name>>) {
        self.unlistens.note_tag(tag);
        match (tag, unlisten) {
            (b"UNLISTEN", Some(Some(channel))) if !self.has(channel) => {}
            (b"UNLISTEN", Some(channel)) => self.unlistens.note_unlisten(channel.clone()),
            (b"UNLISTEN", None) => self.unlistens.note_unknown(),
            _ => {}
        }
    }

    /// Names are compared with those in the client's statements and notifications, so they must be
    /// the same bytes in both encodings.
    pub(super) fn vet(&self, added: &[Name], client_encoding: &[u8]) -> Result<(), Loss> {
        let Exchange { server_encoding, marker_channel, .. } = &*self.exchange;
        if !encoding::agree(server_encoding, client_encoding)
            && !self.channels.iter().chain(added).all(|channel| channel.is_ascii())
        {
            return Err(Loss::encoding("the name of a channel", server_encoding, client_encoding));
        }
        if added.iter().any(|channel| channel == marker_channel.as_bytes()) {
            return Err(Loss::channels("that channel is Stillwell's own"));
        }
        Ok(())
    }

    /// Gives up the channels whose UNLISTEN has committed, except those listened to `again`. As on a
    /// server, their notifications that still wait are not delivered.
    pub(super) fn apply_unlistens(&mut self, again: &[Name]) -> Result<(), Loss> {
        let outcome = self.unlistens.take();
        if outcome == Outcome::default() {
            return Ok(());
        }
        let again: HashSet<_> = again.iter().collect();
        let mut gone = Vec::new();
        for channel in self.channels.iter().filter(|channel| !again.contains(channel)) {
            if outcome.surely.has(channel) {
                gone.push(channel.clone());
            } else if outcome.perhaps.has(channel) {
                return Err(Loss::unclear_unlisten());
            }
        }
        lock(&self.exchange.board).unsubscribe(self.id, gone.iter());
        for channel in &gone {
            self.channels.remove(channel);
        }
        self.inbox.retain(|body| Notification::parse(body).is_some_and(|it| self.has(it.channel)));
        Ok(())
    }

    /// Returns once the shared connection listens to `channels`, with the wait for `marker`.
    pub(super) async fn subscribe(
        &mut self,
        channels: Vec<Name>,
        marker: &[u8],
    ) -> Result<Receiver<()>, Loss> {
        if self.channels.len() + channels.len() > CHANNEL_LIMIT {
            return Err(Loss::channels(&format!("a client may have {CHANNEL_LIMIT} channels")));
        }
        self.channels.extend(channels.iter().cloned());
        let marked = lock(&self.exchange.board).subscribe(self.id, channels, marker);
        self.catch_up().await?;
        Ok(marked)
    }

    pub(super) async fn catch_up(&self) -> Result<(), Loss> {
        let fence = lock(&self.exchange.board).fence();
        self.wait_for(fence).await
    }

    pub(super) async fn wait_for(&self, event: Receiver<()>) -> Result<(), Loss> {
        let waited = self.exchange.servers.errand_deadline().bound(event).await;
        match (self.inbox.loss(), waited) {
            (Some(loss), _) => Err(loss),
            (None, Ok(Ok(()))) => Ok(()),
            (None, _) => Err(Loss::connection("no answer within connect_timeout")),
        }
    }

    /// Appends waiting notifications until they come to `budget` bytes.
    pub(super) fn deliver(
        &self,
        client_encoding: &[u8],
        budget: usize,
        out: &mut Buffer,
    ) -> Result<(), Loss> {
        let Exchange { servers, server_encoding, .. } = &*self.exchange;
        let unfit = || Loss::encoding("a notification", server_encoding, client_encoding);
        self.inbox.drain(budget, |body| {
            let Some(Notification { process, channel, payload }) = Notification::parse(body) else {
                return Ok(());
            };
            let convert = |text| encoding::convert(text, server_encoding, client_encoding);
            let (channel, payload) = convert(channel).zip(convert(payload)).ok_or_else(unfit)?;
            Notification { process, channel: &channel, payload: &payload }.write(out);
            servers.listening.delivered.count();
            Ok(())
        })
    }

    pub(super) fn report(&self, loss: &Loss) -> Failure {
        self.exchange.servers.listening.report(loss)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        lock(&self.exchange.board).leave(self.id, self.channels.iter());
    }
}
