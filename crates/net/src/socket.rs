//! The bytes of a connected socket, moved with as few system calls as epoll allows.

use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use rustix::buffer::spare_capacity;
use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags};

use crate::Buffer;
use crate::event_loop::{BYTES_PER_READ, Readiness, Registration, use_share};

/// What lies under a [`Stream`](crate::Stream), whose methods say what these do.
pub(crate) struct Socket {
    pub(crate) descriptor: OwnedFd,
    pub(crate) registration: Registration,
}

impl Socket {
    #[inline]
    pub(crate) fn poll_read(
        &self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.registration.poll_fair_read(context));
            if let read @ Poll::Ready(_) = self.receive(buffer) {
                return read;
            }
        }
    }

    #[inline]
    pub(crate) fn try_read(&self, buffer: &mut Buffer) -> Poll<io::Result<usize>> {
        if self.registration.is(Readiness::Readable) { self.receive(buffer) } else { Poll::Pending }
    }

    #[inline]
    fn receive(&self, buffer: &mut Buffer) -> Poll<io::Result<usize>> {
        let (received, room) = buffer.fill(|block| {
            let room = block.capacity() - block.len();
            (net::recv(&self.descriptor, spare_capacity(block), RecvFlags::empty()), room)
        });
        match received {
            Ok((count, _)) => {
                if 0 < count && count < room {
                    self.registration.read_short();
                }
                if count >= BYTES_PER_READ {
                    use_share(count / BYTES_PER_READ);
                }
                Poll::Ready(Ok(count))
            }
            Err(Errno::AGAIN) => {
                self.registration.used_up(EventFlags::IN | EventFlags::PRI | EventFlags::ERR);
                Poll::Pending
            }
            Err(error) => Poll::Ready(Err(error.into())),
        }
    }

    /// Copies what has arrived, and leaves it to be read.
    pub(crate) fn poll_peek(
        &self,
        context: &mut Context<'_>,
        room: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.registration.poll_fair_read(context));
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
        self.poll_send(context, |socket| net::send(socket, bytes, SendFlags::NOSIGNAL))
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
        let _ = net::send(&self.descriptor, bytes, SendFlags::NOSIGNAL);
    }

    #[inline]
    pub(crate) fn poll_send(
        &self,
        context: &mut Context<'_>,
        send: impl Fn(&OwnedFd) -> Result<usize, Errno>,
    ) -> Poll<io::Result<usize>> {
        loop {
            match send(&self.descriptor) {
                Err(Errno::AGAIN) => self.registration.used_up(EventFlags::OUT | EventFlags::ERR),
                sent => return Poll::Ready(Ok(sent?)),
            }
            ready!(self.registration.poll(Readiness::Writable, context));
        }
    }
}
