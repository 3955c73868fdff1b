//! TLS, the PROXY protocol and TCP mode, through the built binary. In texts, `|` stands for CR LF.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod client_certificates;
mod mistakes;
mod passthrough;
mod proxy_protocol;
mod relay;
mod rig;
mod tcp_servers;
mod termination;
mod to_servers;
