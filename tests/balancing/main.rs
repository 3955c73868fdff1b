//! The built binary spreading requests over servers. In message texts, `|` stands for CR LF.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod configuration;
mod limits;
mod methods;
mod multiplexing;
mod retries;
mod states;
mod sticky;
mod tcp;
