//! What a [`super::Channel`] needs of a connection, so that a peer can also be played in memory.

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use stillwell_runtime::net::{Buffer, Stream};

/// Each method is as on a [`Stream`].
pub(crate) trait Conduit {
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        into: &mut Buffer,
    ) -> Poll<io::Result<usize>>;
    fn poll_drain(&mut self, context: &mut Context<'_>, from: &mut Buffer) -> Poll<io::Result<()>>;
    fn poll_eof(&mut self, context: &mut Context<'_>) -> Poll<()>;
    fn peer_address(&self) -> Option<SocketAddr>;
    fn is_tls(&self) -> bool;
    fn server_end_point(&self) -> Option<&[u8]>;
}

impl Conduit for Stream {
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        into: &mut Buffer,
    ) -> Poll<io::Result<usize>> {
        Stream::poll_read(self, context, into)
    }

    fn poll_drain(&mut self, context: &mut Context<'_>, from: &mut Buffer) -> Poll<io::Result<()>> {
        Stream::poll_drain(self, context, from)
    }

    fn poll_eof(&mut self, context: &mut Context<'_>) -> Poll<()> {
        Stream::poll_eof(self, context)
    }

    fn peer_address(&self) -> Option<SocketAddr> {
        Stream::peer_address(self)
    }

    fn is_tls(&self) -> bool {
        Stream::is_tls(self)
    }

    fn server_end_point(&self) -> Option<&[u8]> {
        Stream::server_end_point(self)
    }
}
