//! HTTP clients and servers that check every byte, through HTTP and TCP listeners.

mod client;
mod http1;
mod http2;
mod order;
mod origin;

pub(crate) use client::Client;
pub(crate) use origin::start_origin;
