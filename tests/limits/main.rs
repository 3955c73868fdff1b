//! The built binary under a memory cap, just below and past its limits. In HTTP texts, `|` stands
//! for CR LF.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod files;
mod growth;
mod http;
mod impostor;
mod postgres;
mod rig;
