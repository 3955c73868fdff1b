//! A connection over TCP or a Unix socket, plain or encrypted.

mod encryption;

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::net::{self, AddressFamily, sockopt};

use crate::event_loop::Readiness;
use crate::socket::{Side, Socket};
use crate::tls::Session;
use crate::{Buffer, Deadline, kernel_queue};

/// A connection, registered with the worker that uses it.
///
/// A read waits for epoll to report bytes, and a read that doesn't fill its buffer has drained the
/// socket, so a `recv` seldom returns `EAGAIN`. A write is tried before the loop next waits, and
/// is pending only if the socket is full.
///
/// All of this holds under TLS. Its input ends with or without a `close_notify`, so a protocol must
/// know where its own messages end, or ask [`Self::was_cut`].
pub struct Stream {
    socket: Socket,
    tls: Option<Box<Session>>,
}

impl Stream {
    /// Registers a non-blocking socket with the calling worker.
    pub(crate) fn register(descriptor: OwnedFd, peer: Side) -> io::Result<Self> {
        Ok(Self { socket: Socket::register(descriptor, peer)?, tls: None })
    }

    pub(crate) fn socket(&self) -> &Socket {
        &self.socket
    }

    pub(crate) fn encrypt(&mut self, session: Box<Session>) {
        self.tls = Some(session);
    }

    /// Moves a server's socket from another worker to the calling one.
    ///
    /// What the other worker knew of it is lost, so the next read makes a real `recv`. That worker
    /// must have [flushed](Self::flushed) it, and no task there may still wait to read it.
    pub fn move_here(&mut self) -> io::Result<()> {
        self.socket.move_here()
    }

    pub async fn read(&mut self, buffer: &mut Buffer) -> io::Result<usize> {
        poll_fn(|context| self.poll_read(context, buffer)).await
    }

    /// Appends what has arrived to `buffer`, and tells how much that was: 0 at the end of input.
    #[inline]
    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<usize>> {
        match &mut self.tls {
            None => self.socket.poll_read(context, buffer),
            Some(tls) => tls.poll_read(context, &self.socket, buffer),
        }
    }

    /// Like [`Self::poll_read`], but wakes no task later, and is never put off to let others run.
    /// Makes no system call if epoll has reported nothing.
    #[inline]
    pub fn try_read(&mut self, buffer: &mut Buffer) -> Poll<io::Result<usize>> {
        match &mut self.tls {
            None => self.socket.try_read(buffer),
            Some(tls) => tls.try_read(&self.socket, buffer),
        }
    }

    /// For a stream that will not be read until a slow peer has made room: each packet would wake the
    /// worker for nothing. Reads go on as ever, and undo this when they have emptied the socket.
    #[cold]
    pub fn mute(&mut self) {
        self.socket.registration.mute(&self.socket.descriptor);
    }

    pub async fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let written = poll_fn(|context| self.poll_write(context, bytes)).await?;
            bytes = &bytes[written..];
        }
        Ok(())
    }

    /// Writes and consumes `buffer`; ready once it is empty.
    #[inline]
    pub fn poll_drain(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<()>> {
        buffer.poll_drain(|bytes| self.poll_write(context, bytes))
    }

    /// What this reports as written is offered to the kernel before the loop's turn ends.
    ///
    /// Under TLS, bytes that it was pending on may be partly sent. The next write must start with
    /// the same bytes, and fails otherwise.
    #[inline]
    pub fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match &mut self.tls {
            None => self.socket.poll_write(context, bytes),
            Some(tls) => tls.poll_write(context, &self.socket, bytes),
        }
    }

    /// Offers the kernel at once what has been written.
    #[inline]
    pub fn flush(&mut self) {
        self.socket.flush();
    }

    /// Like [`Self::flush`], but waits for a kernel that is short of memory.
    pub async fn flushed(&mut self) {
        poll_fn(|context| self.socket.poll_flush(context)).await;
    }

    /// Has the next write made at once, for a caller that must know if none of it has left.
    pub fn write_next_at_once(&mut self) {
        self.socket.registration.forget_room();
    }

    /// Like [`Self::poll_write`], for the last of our output. Without TLS its end goes out with it,
    /// which saves a packet.
    pub fn poll_write_last(
        &mut self,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match &mut self.tls {
            None => self.socket.poll_write_last(context, bytes),
            Some(tls) => tls.poll_write(context, &self.socket, bytes),
        }
    }

    /// One `sendmsg`, which costs more than copying a few kilobytes together for a `send`.
    pub fn poll_write_vectored(
        &mut self,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Some(tls) = &mut self.tls else {
            return self.socket.poll_write_vectored(context, parts);
        };
        let mut joined = Buffer::new();
        for part in parts {
            joined.extend_from_slice(&part[..part.len().min(Buffer::BLOCK - joined.len())]);
        }
        tls.poll_write(context, &self.socket, &joined)
    }

    /// Ready once the peer has stopped sending, by a FIN or a reset. Reads nothing, so a client can
    /// be watched while it waits without buffering what it sends.
    pub fn poll_eof(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.tls.as_ref().is_some_and(|tls| tls.has_ended()) {
            return Poll::Ready(());
        }
        self.socket.registration.poll(Readiness::InputEnded, context)
    }

    /// Ready once nothing more can be sent to the peer: a reset or a timeout, but not a mere FIN.
    #[inline]
    pub fn poll_broken(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.socket.registration.poll(Readiness::Broken, context)
    }

    /// Why the connection has broken, unless a read or a write has told already.
    pub fn take_error(&mut self) -> Option<io::Error> {
        let from_kernel = || sockopt::socket_error(&self.socket.descriptor).ok()?.err();
        self.socket.registration.take_error().or_else(from_kernel).map(Into::into)
    }

    /// Whether bytes have arrived that have not been read. Under TLS they may hold no data.
    pub fn has_unread(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.has_unread())
            || self.socket.registration.is(Readiness::ReadAhead)
            || rustix::io::ioctl_fionread(&self.socket.descriptor).is_ok_and(|count| count > 0)
    }

    /// Waits for the outcome of a non-blocking `connect`.
    pub(crate) async fn connected(&self) -> io::Result<()> {
        poll_fn(|context| self.socket.registration.poll(Readiness::Writable, context)).await;
        if self.socket.registration.is(Readiness::Broken) {
            sockopt::socket_error(&self.socket.descriptor)??;
        }
        Ok(())
    }

    /// Ends our output and leaves the input open. A connection that is already dead ignores this.
    pub fn shutdown(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.close(&self.socket);
        }
        self.socket.shutdown();
    }

    /// Like [`Self::shutdown`], but a `close_notify` is not given up for lack of room.
    pub fn poll_shutdown(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Some(tls) = &mut self.tls {
            ready!(tls.poll_close(context, &self.socket));
        }
        self.socket.shutdown();
        Poll::Ready(())
    }

    /// Goes before an orderly close: under TLS, tells the peer that it has had everything.
    pub async fn finish(&mut self, deadline: &mut Deadline) {
        if let Some(tls) = &mut self.tls {
            let _ = deadline.bound(poll_fn(|context| tls.poll_close(context, &self.socket))).await;
        }
    }

    /// Ends our output, then discards input until the peer closes or `deadline` passes.
    ///
    /// Closing a socket with unread input resets it, and a reset can destroy our last words.
    pub async fn linger(&mut self, deadline: &mut Deadline) {
        let (mut is_shut, mut has_ended) = (false, false);
        poll_fn(|context| {
            is_shut = is_shut || self.poll_shutdown(context).is_ready();
            while !has_ended
                && let Poll::Ready(read) = self.socket.poll_read(context, &mut Buffer::new())
            {
                has_ended = !matches!(read, Ok(1..));
            }
            if is_shut && has_ended { Poll::Ready(()) } else { deadline.poll(context) }
        })
        .await;
    }

    /// Makes the coming close a reset, so that the peer can't take it for the end of a message.
    pub fn reset(&mut self) {
        self.withhold_close_notify();
        self.reset_on_close(true);
    }

    /// While this is on, even the close that follows the death of this process is a reset.
    pub fn reset_on_close(&mut self, is_on: bool) {
        let linger = is_on.then_some(Duration::ZERO);
        let _ = sockopt::set_socket_linger(&self.socket.descriptor, linger);
    }

    /// For a connection that is given up. A close would wait behind output that the peer is not
    /// taking, so the peer would go on counting the connection, and get that output much later.
    pub fn reset_if_backed_up(&mut self) {
        if !self.socket.flush() || kernel_queue::has_unsent(self.socket.descriptor.as_fd()) {
            self.reset();
        }
    }

    /// The address that a TCP connection really reached, whatever name was dialled.
    pub fn peer_address(&self) -> Option<SocketAddr> {
        net::getpeername(&self.socket.descriptor).ok()??.try_into().ok()
    }

    /// Our own end of a TCP connection.
    pub fn local_address(&self) -> Option<SocketAddr> {
        net::getsockname(&self.socket.descriptor).ok()?.try_into().ok()
    }

    /// The user that the process at the other end of a Unix socket ran as when it connected.
    pub fn peer_user_id(&self) -> Option<u32> {
        let is_unix = sockopt::socket_domain(self).ok()? == AddressFamily::UNIX;
        is_unix.then(|| sockopt::socket_peercred(self).ok())?.map(|peer| peer.uid.as_raw())
    }
}

/// A connection to a server is closed from many places and threads, so it takes its leave itself.
impl Drop for Stream {
    #[inline]
    fn drop(&mut self) {
        if let Some(tls) = self.tls.as_mut().filter(|tls| !tls.is_server()) {
            tls.close(&self.socket);
        }
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.descriptor.as_fd()
    }
}
