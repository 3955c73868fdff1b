//! Whole messages in turn, for the exchanges in which Stillwell is a party and not a relay.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;

use stillwell_runtime::net::{Buffer, Stream};

use super::{Conduit, Fields, Header, Malformed};

/// As the server limits a startup packet.
const PACKET_LIMIT: usize = 10_000;
/// As the server limits a password message; also ample for an error or a parameter report.
const MESSAGE_LIMIT: usize = 65_535;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ChannelError {
    #[error("the connection was closed")]
    Closed,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a message has an invalid length or layout")]
    Malformed,
    #[error("a message has an invalid length: it claims {length} bytes, and the limit is {limit}")]
    TooLong { length: usize, limit: usize },
    #[error("unexpected message {:?}", char::from(*.0))]
    OutOfTurn(u8),
}

impl From<Malformed> for ChannelError {
    fn from(Malformed: Malformed) -> Self {
        Self::Malformed
    }
}

pub(crate) struct Message {
    pub(crate) tag: u8,
    pub(crate) body: Buffer,
}

pub(crate) struct Channel<'a, S = Stream> {
    pub(crate) stream: &'a mut S,
    /// What has been read beyond the last message taken.
    pub(crate) inbox: Buffer,
    /// Sent by [`Self::flush`], and before each wait for a message.
    pub(crate) outbox: Buffer,
    /// The longest body that is taken.
    pub(crate) limit: usize,
}

impl<'a, S: Conduit> Channel<'a, S> {
    pub(crate) fn new(stream: &'a mut S) -> Self {
        Self { stream, inbox: Buffer::new(), outbox: Buffer::new(), limit: MESSAGE_LIMIT }
    }

    pub(crate) async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|context| self.stream.poll_drain(context, &mut self.outbox)).await
    }

    pub(crate) async fn receive(&mut self) -> Result<Message, ChannelError> {
        self.flush().await?;
        self.fill(Header::SIZE).await?;
        let Header { tag, length } = Header::parse(&self.inbox)?.ok_or(Malformed)?;
        if length > self.limit {
            return Err(ChannelError::TooLong { length, limit: self.limit });
        }
        Ok(Message { tag, body: self.take(Header::SIZE, Header::SIZE + length).await? })
    }

    /// The body of a packet without a tag, which is how a connection starts.
    pub(crate) async fn receive_packet(&mut self) -> Result<Buffer, ChannelError> {
        self.flush().await?;
        self.fill(4).await?;
        match Fields(&self.inbox).u32()? as usize {
            ..8 => Err(ChannelError::Malformed),
            length @ ..=PACKET_LIMIT => self.take(4, length).await,
            length => Err(ChannelError::TooLong { length, limit: PACKET_LIMIT }),
        }
    }

    /// Waits for something else, and gives up if the peer does.
    pub(crate) async fn unless_closed<F: Future>(
        &mut self,
        future: F,
    ) -> Result<F::Output, ChannelError> {
        self.inbox.compact();
        let mut future = pin!(future);
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => self.stream.poll_eof(context).map(|()| Err(ChannelError::Closed)),
        })
        .await
    }

    async fn take(&mut self, start: usize, end: usize) -> Result<Buffer, ChannelError> {
        self.fill(end).await?;
        let body = Buffer::from(&self.inbox[start..end]);
        self.inbox.consume(end);
        Ok(body)
    }

    /// Reads until the inbox holds `length` bytes.
    pub(crate) async fn fill(&mut self, length: usize) -> Result<(), ChannelError> {
        while self.inbox.len() < length {
            self.inbox.compact();
            if poll_fn(|context| self.stream.poll_read(context, &mut self.inbox)).await? == 0 {
                return Err(ChannelError::Closed);
            }
        }
        Ok(())
    }
}
