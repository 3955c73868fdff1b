//! The built binary between peers that speak HTTP/2. In message texts, `|` stands for CR LF.
#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "it is shared with the tests of HTTP/1")]
#[path = "../http/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;

mod bounds;
mod client;
mod combinations;
mod grpc;
mod misbehaving;
mod servers;
mod translation;

use support::frames;
