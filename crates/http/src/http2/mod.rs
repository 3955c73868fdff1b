//! HTTP/2 on the h2 crate, towards clients and servers.
//!
//! Each stream is a [`Translated`](crate::channel::Translated) channel: what arrives on it becomes
//! HTTP/1.1 text in an [`inflow`], and what is written to it becomes frames in an [`outflow`].

mod client;
mod client_stream;
mod fields;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod inflow;
#[cfg(any(test, feature = "fuzzing"))]
mod joined;
mod outflow;
mod pipe;
mod pulse;
mod resets;
mod running;
mod server;
mod server_stream;
#[cfg(test)]
mod tests;

pub(crate) use client::{PREFACE_START, serve};
pub(crate) use server::{Connected, Handle, connect};

/// What a peer may send on one stream before the other end of the exchange has taken it.
const STREAM_WINDOW: u32 = 256 * 1024;
/// What one stream may have queued for a socket that is full.
const SEND_BUFFER: usize = 64 * 1024;

/// Has room for every stream's window, so that streams which wait never hold up those that run.
fn connection_window(streams: u32) -> u32 {
    streams.saturating_mul(STREAM_WINDOW).min(i32::MAX as u32)
}
