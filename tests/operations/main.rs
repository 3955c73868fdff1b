//! Reloads, upgrades, draining, and all that operators see and do.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod console;
mod edge;
mod process;
mod reload_http;
mod reload_postgres;
mod shipping;
