//! The bytes of a connected socket, moved with as few system calls as epoll allows.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown};

use crate::Buffer;
use crate::event_loop::{
    BYTES_PER_READ, Readiness, Registration, flush_outbox, poll_share, use_share,
};

/// What lies under a [`Stream`](crate::Stream), whose methods say what these do.
pub(crate) struct Socket {
    /// The loop shares it while a write is posted, so its number can't pass to another connection.
    pub(crate) descriptor: Arc<OwnedFd>,
    pub(crate) registration: Registration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    Server,
}

impl Socket {
    pub(crate) fn register(descriptor: OwnedFd, peer: Side) -> io::Result<Self> {
        let descriptor = Arc::new(descriptor);
        Ok(Self { registration: register(&descriptor, peer, EventFlags::empty())?, descriptor })
    }

    pub(crate) fn move_here(&mut self) -> io::Result<()> {
        if self.has_posted() {
            return Err(io::Error::other("its last worker has yet to send what was written"));
        }
        self.registration.withdraw(self.descriptor.as_fd())?;
        self.registration = register(&self.descriptor, Side::Server, EventFlags::IN)?;
        Ok(())
    }

    #[inline]
    pub(crate) fn poll_read(
        &self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.registration.poll_to_read(context));
            ready!(poll_share(context));
            if let read @ Poll::Ready(_) = self.receive(buffer) {
                return read;
            }
        }
    }

    #[inline]
    pub(crate) fn try_read(&self, buffer: &mut Buffer) -> Poll<io::Result<usize>> {
        if self.registration.is(Readiness::Readable) { self.receive(buffer) } else { Poll::Pending }
    }

    /// Ready when there may be input, but a task that never runs dry still lets others run.
    pub(crate) fn poll_readable(&self, context: &mut Context<'_>) -> Poll<()> {
        ready!(self.registration.poll(Readiness::Readable, context));
        poll_share(context)
    }

    #[inline]
    fn receive(&self, buffer: &mut Buffer) -> Poll<io::Result<usize>> {
        let count = match self.registration.take_ahead(buffer) {
            Some(count) => count,
            None => match buffer.receive(&self.descriptor) {
                Ok((count @ 1.., is_short)) => {
                    if is_short {
                        self.registration.read_short(&self.descriptor);
                    }
                    count
                }
                other => return self.find_nothing(other.err()),
            },
        };
        if count >= BYTES_PER_READ {
            use_share(count / BYTES_PER_READ);
        }
        Poll::Ready(Ok(count))
    }

    /// What looks like the end of input is none if the loop has been told of an error.
    #[inline(never)]
    fn find_nothing(&self, error: Option<Errno>) -> Poll<io::Result<usize>> {
        if error == Some(Errno::AGAIN) {
            self.registration.used_up(EventFlags::PRI | EventFlags::ERR);
            self.registration.read_short(&self.descriptor);
            return Poll::Pending;
        }
        Poll::Ready(self.registration.take_error().or(error).map_or(Ok(0), |it| Err(it.into())))
    }

    /// Copies what has arrived, and leaves it to be read. Only before the first read.
    pub(crate) fn poll_peek(
        &self,
        context: &mut Context<'_>,
        room: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.poll_readable(context));
            match net::recv(&self.descriptor, &mut *room, RecvFlags::PEEK) {
                Err(Errno::AGAIN) => self.registration.used_up(EventFlags::IN | EventFlags::ERR),
                peeked => return Poll::Ready(Ok(peeked?.0)),
            }
        }
    }

    /// Takes bytes that have been peeked at.
    pub(crate) fn skip(&self, peeked: &mut [u8]) -> io::Result<()> {
        let (count, _) = net::recv(&self.descriptor, &mut *peeked, RecvFlags::empty())?;
        if count == peeked.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    #[inline]
    pub(crate) fn poll_write(
        &self,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if !self.has_posted() && self.registration.post(&self.descriptor, bytes) {
            return Poll::Ready(Ok(bytes.len()));
        }
        self.poll_send(context, |socket| net::send(socket, bytes, SendFlags::NOSIGNAL))
    }

    pub(crate) fn poll_write_last(
        &self,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let flags = SendFlags::NOSIGNAL | SendFlags::MORE;
        let count = ready!(self.poll_send(context, |socket| net::send(socket, bytes, flags)))?;
        if count == bytes.len() {
            self.shutdown();
        }
        Poll::Ready(Ok(count))
    }

    pub(crate) fn poll_write_vectored(
        &self,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(context, |socket| {
            net::sendmsg(socket, parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)
        })
    }

    /// Sends what there is room for, and forgets the rest.
    pub(crate) fn try_write(&self, bytes: &[u8]) {
        if self.flush() {
            let _ = net::send(&self.descriptor, bytes, SendFlags::NOSIGNAL);
        }
    }

    pub(crate) fn shutdown(&self) {
        if self.flush() {
            let _ = net::shutdown(&self.descriptor, Shutdown::Write);
        } else {
            self.registration.end_after_arrears();
        }
    }

    /// Tells whether the kernel has all that has been written, which it lacks only for want of memory.
    #[inline]
    pub(crate) fn flush(&self) -> bool {
        if !self.has_posted() {
            return true;
        }
        flush_outbox();
        !self.has_posted()
    }

    #[inline]
    pub(crate) fn poll_flush(&self, context: &mut Context<'_>) -> Poll<()> {
        if self.flush() {
            return Poll::Ready(());
        }
        self.registration.wait_for_arrears(context);
        Poll::Pending
    }

    #[inline]
    fn has_posted(&self) -> bool {
        Arc::strong_count(&self.descriptor) > 1
    }

    #[inline]
    pub(crate) fn poll_send(
        &self,
        context: &mut Context<'_>,
        send: impl Fn(&OwnedFd) -> Result<usize, Errno>,
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_flush(context));
        self.registration.forget_room();
        loop {
            match send(&self.descriptor) {
                Err(Errno::AGAIN) => self.registration.used_up(EventFlags::OUT | EventFlags::ERR),
                sent => return Poll::Ready(Ok(sent?)),
            }
            ready!(self.registration.poll(Readiness::Writable, context));
        }
    }
}

/// Its owner may count the connection as gone, or end the process.
impl Drop for Socket {
    #[inline]
    fn drop(&mut self) {
        self.flush();
    }
}

fn register(
    descriptor: &Arc<OwnedFd>,
    peer: Side,
    assumed: EventFlags,
) -> io::Result<Registration> {
    Registration::new(descriptor.as_fd(), Arc::downgrade(descriptor), peer, assumed)
}
