//! Routes and rules, through the built binary. In message texts, `|` stands for CR LF.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod answers;
mod auth;
mod compression;
mod conditions;
mod forwarded;
mod headers;
mod paths;
mod rate;
mod secure;
mod site;
mod tcp;
mod values;
