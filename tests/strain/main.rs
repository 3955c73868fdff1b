//! Greedy tenants, slow peers, shortages of the host's, and panics: the others are still served.

#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod bulk;
mod descriptors;
mod floods;
mod panics;
mod ports;
mod rig;
mod slow;
mod strangers;
mod tenants;
