//! A ledger of writes, kept by clients that each have a session state of their own.

mod client;
mod cluster;
mod connection;
mod reads;
mod relay;
mod writes;

pub(crate) use client::Client;
pub(crate) use cluster::Cluster;

/// What tells one session from all others, as the server sees it.
const STATE: &str = "concat(current_setting('app.tenant', true), '/', current_user, '/', \
    session_user, '/', current_setting('application_name'))";
