//! The bytes of protocols 3.0 and 3.2: framing, fields, and the messages that Stillwell writes itself.

mod channel;
mod conduit;
mod fields;
mod inquiry;
mod lane;
pub(crate) mod tag;
pub(crate) mod to_client;
pub(crate) mod to_server;

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub(crate) use channel::{Channel, ChannelError, Message};
pub(crate) use conduit::Conduit;
pub(crate) use fields::{Fields, Malformed, error_field};
pub(crate) use lane::{Header, Lane};
use stillwell_runtime::net::Buffer;

pub(crate) const CANCEL_REQUEST: u32 = 80_877_102;
pub(crate) const SSL_REQUEST: u32 = 80_877_103;
pub(crate) const GSS_REQUEST: u32 = 80_877_104;
/// Stillwell's own: a cancel request that one instance passes to another. It spells "SW" after
/// the same upper half.
pub(crate) const PEER_CANCEL_REQUEST: u32 = 1234 << 16 | 0x5357;

/// The server cuts the names of roles, databases and statements to this many bytes.
pub(crate) const NAME_LIMIT: usize = 63;

#[inline]
pub(crate) fn cut_name(name: &[u8]) -> &[u8] {
    &name[..name.len().min(NAME_LIMIT)]
}

/// A version of the protocol, with the major number in its upper half.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub(crate) u32);

impl Version {
    pub(crate) const OLDEST: Self = Self(3 << 16);
    /// It differs only in that a cancel key may be long.
    pub(crate) const LATEST: Self = Self(3 << 16 | 2);
}

/// What a cancel request must quote. It has no `Debug`, being a secret.
#[derive(Clone, Default)]
pub(crate) struct CancelKey {
    pub(crate) process: u32,
    pub(crate) secret: Arc<[u8]>,
    /// It came over TLS, so it is not to be passed on in clear.
    pub(crate) is_encrypted: bool,
    /// The address of the server that gave it, over TCP.
    pub(crate) issuer: Option<Box<SocketAddr>>,
}

impl CancelKey {
    const SECRET_LENGTHS: RangeInclusive<usize> = 4..=256;

    /// From the rest of a BackendKeyData or of a cancel request.
    pub(crate) fn parse(mut fields: Fields<'_>) -> Result<Self, Malformed> {
        let (process, secret) = (fields.u32()?, fields.rest());
        let key = || Self { process, secret: secret.into(), is_encrypted: false, issuer: None };
        Self::SECRET_LENGTHS.contains(&secret.len()).then(key).ok_or(Malformed)
    }

    pub(crate) fn write(&self, out: &mut Buffer) {
        put_u32(out, self.process);
        out.extend_from_slice(&self.secret);
    }
}

/// Appends a message whose body `fill` writes.
fn message(out: &mut Buffer, tag: u8, fill: impl FnOnce(&mut Buffer)) {
    out.push(tag);
    packet(out, fill);
}

/// Appends a length that counts itself, and then what `fill` writes.
fn packet(out: &mut Buffer, fill: impl FnOnce(&mut Buffer)) {
    let start = out.len();
    put_u32(out, 0);
    fill(out);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

fn put_u32(out: &mut Buffer, value: u32) {
    out.extend_from_slice(&value.to_be_bytes());
}

/// A NUL inside `text` ends it, so that it can never start another field.
fn put_text(out: &mut Buffer, text: &[u8]) {
    out.extend_from_slice(&text[..memchr::memchr(0, text).unwrap_or(text.len())]);
    out.push(0);
}

/// A whole message, for tests that play a peer.
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) fn framed(tag: u8, body: &[u8]) -> Vec<u8> {
    let mut out = Buffer::new();
    message(&mut out, tag, |out| out.extend_from_slice(body));
    out.to_vec()
}
