//! The other end of a channel, played in memory.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use stillwell_runtime::net::Buffer;

use super::Cuts;
use crate::wire::Conduit;

/// Sends its messages, no two in one piece, and then closes.
pub(crate) struct Peer {
    unsent: VecDeque<Vec<u8>>,
    cuts: Cuts,
    pub(crate) received: Vec<u8>,
    /// The connection is encrypted, and can be bound to.
    pub(crate) is_tls: bool,
}

impl Peer {
    pub(crate) fn new(mut messages: Vec<Vec<u8>>, cuts: Cuts) -> Self {
        messages.retain(|message| !message.is_empty());
        Self { unsent: messages.into(), cuts, received: Vec::new(), is_tls: false }
    }
}

impl Conduit for Peer {
    fn poll_read(&mut self, _: &mut Context<'_>, into: &mut Buffer) -> Poll<io::Result<usize>> {
        let Some(message) = self.unsent.front_mut() else { return Poll::Ready(Ok(0)) };
        let length = self.cuts.piece(message.len());
        into.extend_from_slice(message.drain(..length).as_slice());
        self.unsent.pop_front_if(|message| message.is_empty());
        Poll::Ready(Ok(length))
    }

    fn poll_drain(&mut self, _: &mut Context<'_>, from: &mut Buffer) -> Poll<io::Result<()>> {
        self.received.extend_from_slice(from);
        from.clear();
        Poll::Ready(Ok(()))
    }

    fn poll_eof(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Pending
    }

    fn peer_address(&self) -> Option<SocketAddr> {
        None
    }

    fn is_tls(&self) -> bool {
        self.is_tls
    }

    fn server_end_point(&self) -> Option<&[u8]> {
        self.is_tls.then_some(b"end point")
    }
}

/// Nothing in memory has anything to wait for.
pub(crate) fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("it waits for something other than its peer"),
    }
}
