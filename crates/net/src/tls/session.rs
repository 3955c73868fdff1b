//! The records of one connection.
//!
//! Nothing waits inside rustls in either direction. Every whole record that is read is decrypted
//! into the caller's buffer at once, and a write is not reported until the socket has taken all of it.

use std::io::{self, BufRead, IoSlice, Write};
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use rustls::pki_types::UnixTime;
use rustls::{Connection, HandshakeKind};

use super::Subject;
use super::certificate::Certificate;
use super::fault::{explain, refuses_certificate};
use crate::Buffer;
use crate::socket::Socket;

/// Is told why a connection's TLS has failed after its handshake.
pub type Witness = Arc<dyn Fn(&io::Error) + Send + Sync>;

pub(crate) struct Session {
    connection: Connection,
    pub(crate) end_point: Option<Box<[u8]>>,
    /// Plaintext that came with the end of the handshake.
    early: Vec<u8>,
    /// How the input ended, if a record has said so. What came before it is delivered first.
    end: Option<Result<(), rustls::Error>>,
    /// The plaintext of records that the socket had no room for, which the writer must offer again.
    unreported: Buffer,
    /// The socket's input ended before a `close_notify`.
    pub(crate) was_cut: bool,
    /// Our output is not whole, so no `close_notify` may say that it is.
    pub(crate) is_aborted: bool,
    pub(crate) witness: Option<Witness>,
}

impl Session {
    pub(super) fn new(connection: Connection) -> Box<Self> {
        Box::new(Self {
            connection,
            end_point: None,
            early: Vec::new(),
            end: None,
            unreported: Buffer::new(),
            was_cut: false,
            is_aborted: false,
            witness: None,
        })
    }

    pub(crate) fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        socket: &Socket,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<usize>> {
        let read = self.read(buffer, |records| socket.poll_read(context, records));
        // A peer that has asked to renegotiate sends nothing more until it has our refusal.
        if self.unreported.is_empty() {
            let _ = self.poll_flush(context, socket);
        }
        read
    }

    pub(crate) fn try_read(
        &mut self,
        socket: &Socket,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<usize>> {
        self.read(buffer, |records| socket.try_read(records))
    }

    fn read(
        &mut self,
        buffer: &mut Buffer,
        mut receive: impl FnMut(&mut Buffer) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let before = buffer.len();
        buffer.extend_from_slice(&mem::take(&mut self.early));
        while buffer.len() == before {
            if let Some(end) = self.end.clone() {
                return Poll::Ready(end.map(|()| 0).map_err(|error| self.report(error)));
            }
            let mut records = Buffer::new();
            if ready!(receive(&mut records))? == 0 {
                self.was_cut = true;
                break;
            }
            self.decrypt(&records, |plaintext| buffer.extend_from_slice(plaintext))?;
        }
        Poll::Ready(Ok(buffer.len() - before))
    }

    #[cold]
    fn report(&mut self, error: rustls::Error) -> io::Error {
        let error = explain(error);
        self.witness.take().inspect(|witness| witness(&error));
        error
    }

    pub(super) fn hear_handshake(&mut self, records: &[u8]) -> io::Result<()> {
        let mut early = mem::take(&mut self.early);
        self.decrypt(records, |plaintext| early.extend_from_slice(plaintext))?;
        self.early = early;
        match self.end.clone() {
            Some(Err(error)) => Err(explain(error)),
            Some(Ok(())) if self.is_handshaking() => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    fn decrypt(&mut self, mut records: &[u8], mut deliver: impl FnMut(&[u8])) -> io::Result<()> {
        while !records.is_empty() && self.end.is_none() {
            self.connection.read_tls(&mut records)?;
            self.end = match self.connection.process_new_packets() {
                Ok(state) => state.peer_has_closed().then_some(Ok(())),
                Err(error) => Some(Err(error)),
            };
            let mut reader = self.connection.reader();
            while let Ok(plaintext @ [_, ..]) = reader.fill_buf() {
                deliver(plaintext);
                let count = plaintext.len();
                reader.consume(count);
            }
        }
        Ok(())
    }

    pub(crate) fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        socket: &Socket,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.unreported.is_empty() {
            let count = self.connection.writer().write(&bytes[..bytes.len().min(Buffer::BLOCK)])?;
            let flushed = self.poll_flush(context, socket);
            if flushed.is_pending() {
                self.unreported.extend_from_slice(&bytes[..count]);
            }
            return flushed.map_ok(|()| count);
        }
        let count = bytes.len().min(self.unreported.len());
        if bytes[..count] != self.unreported[..count] {
            return Poll::Ready(Err(io::Error::other("an encrypted write was left unfinished")));
        }
        ready!(self.poll_flush(context, socket))?;
        self.unreported.consume(count);
        Poll::Ready(Ok(count))
    }

    pub(super) fn poll_flush(
        &mut self,
        context: &mut Context<'_>,
        socket: &Socket,
    ) -> Poll<io::Result<()>> {
        while self.connection.wants_write() {
            match self.connection.write_tls(&mut Outlet { context, socket }) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Poll::Pending,
                written => written?,
            };
        }
        Poll::Ready(Ok(()))
    }

    /// For an alert, which is not worth waiting for.
    pub(super) fn try_flush(&mut self, socket: &Socket) {
        let mut records = Vec::new();
        while self.connection.write_tls(&mut records).is_ok_and(|count| count > 0) {}
        if !records.is_empty() {
            socket.try_write(&records);
        }
    }

    pub(crate) fn close(&mut self, socket: &Socket) {
        if !self.is_aborted {
            self.connection.send_close_notify();
            self.try_flush(socket);
        }
    }

    /// Like [`Self::close`], but waits for room.
    pub(crate) fn poll_close(&mut self, context: &mut Context<'_>, socket: &Socket) -> Poll<()> {
        if self.is_aborted {
            return Poll::Ready(());
        }
        self.connection.send_close_notify();
        self.poll_flush(context, socket).map(drop)
    }

    /// Each resumed session brings new tickets, so a client could outlast its certificate for ever.
    pub(super) fn check_resumed_client(&self) -> io::Result<()> {
        let Some(der) = self.peer_certificate().filter(|_| self.is_resumed()) else {
            return Ok(());
        };
        let dates = Certificate::parse(der).and_then(|own| own.check_dates(UnixTime::now()));
        dates.map_err(|flaw| explain(flaw.into()))
    }

    pub(crate) fn is_resumed(&self) -> bool {
        self.connection.handshake_kind() == Some(HandshakeKind::Resumed)
    }

    pub(crate) fn terms(&self) -> Option<super::Terms> {
        Some(super::Terms::of(self.connection.negotiated_cipher_suite()?, self.is_resumed()))
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    pub(crate) fn was_refused(&self) -> bool {
        matches!(&self.end, Some(Err(error)) if refuses_certificate(error))
    }

    pub(crate) fn has_unread(&self) -> bool {
        !self.early.is_empty()
    }

    pub(crate) fn protocol(&self) -> Option<&[u8]> {
        self.connection.alpn_protocol()
    }

    pub(crate) fn server_name(&self) -> Option<&str> {
        match &self.connection {
            Connection::Server(connection) => connection.server_name(),
            Connection::Client(_) => None,
        }
    }

    pub(crate) fn client_certificate(&self) -> Option<Subject> {
        let der = self.peer_certificate().filter(|_| self.is_server())?;
        Subject::parse(Certificate::parse(der).ok()?.subject)
    }

    pub(super) fn peer_certificate(&self) -> Option<&[u8]> {
        self.connection.peer_certificates()?.first().map(AsRef::as_ref)
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.connection.is_handshaking()
    }

    pub(crate) fn is_server(&self) -> bool {
        matches!(self.connection, Connection::Server(_))
    }
}

/// The socket as rustls writes to it.
struct Outlet<'a, 'b> {
    context: &'a mut Context<'b>,
    socket: &'a Socket,
}

impl Write for Outlet<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let written = match parts {
            [only] => self.socket.poll_write(self.context, only),
            _ => self.socket.poll_write_vectored(self.context, parts),
        };
        match written {
            Poll::Ready(written) => written,
            Poll::Pending => Err(io::ErrorKind::WouldBlock.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
