//! A private connection between two processes of one instance.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;

const LARGEST_MESSAGE: u32 = 64 << 20;

/// Carries descriptors, and messages in JSON behind their length.
///
/// The other end may be of another version: a message may gain fields that have a default, and
/// never loses one. Nothing is read ahead, so the socket can change hands between messages.
pub struct Link(UnixStream);

impl Link {
    /// With the socket for the other process.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (near, far) = net::UnixStream::pair()?;
        Ok((Self::new(near.into())?, far.into()))
    }

    /// It is driven by the calling thread's executor.
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        let socket = net::UnixStream::from(socket);
        socket.local_addr()?;
        socket.set_nonblocking(true)?;
        UnixStream::from_std(socket).map(Self)
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        self.0.write_all(&[&(json.len() as u32).to_be_bytes()[..], &json].concat()).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let length = self.0.read_u32().await?;
        if length > LARGEST_MESSAGE {
            return Err(io::Error::other("the other end is not Stillwell"));
        }
        let mut json = vec![0; length as usize];
        self.0.read_exact(&mut json).await?;
        Ok(serde_json::from_slice(&json)?)
    }

    pub async fn send_descriptor(&self, descriptor: BorrowedFd<'_>) -> io::Result<()> {
        let send = || stillwell_net::send_descriptor(&self.0, descriptor);
        self.0.async_io(Interest::WRITABLE, send).await
    }

    pub async fn receive_descriptor(&self) -> io::Result<OwnedFd> {
        self.0.async_io(Interest::READABLE, || stillwell_net::receive_descriptor(&self.0)).await
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
