//! The configuration model, its TOML form and its diagnostics.
//!
//! The model is plain data with every default filled in: whoever reads it never asks which file it
//! came from, or whether a key was written down. Rules that span several keys are checked on the
//! model ([`Config::violations`]), so they hold however it was made.
//!
//! To add a key, give the model a field with its default and name it in `native/`. Reading,
//! printing and suggestions follow from that line, and a test asks for its row in the manual.

mod address;
pub mod admin;
pub mod balance;
mod cautions;
pub mod cluster;
mod common;
mod diagnostic;
pub mod dns;
pub mod failover;
mod files;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
pub mod hba;
pub mod health;
pub mod http;
mod import;
mod includes;
mod loading;
pub mod log;
mod login_rules;
mod merge;
mod model;
mod native;
pub mod policy;
mod pool_passwd;
pub mod postgres;
mod process;
pub mod routing;
mod rules;
mod secret;
pub mod stats;
mod suggest;
pub mod tcp;
mod text;
pub mod tls;
pub mod transport;
mod users;

pub use address::{Address, AddressError};
pub use admin::Admin;
pub use common::{Listening, Pooling, Server, SocketFile, TcpOptions, WhenFull};
pub use diagnostic::{Diagnostic, Diagnostics};
pub use files::Files;
pub use import::{Dialect, Flags, Notice, Setting};
pub use loading::{ConfigFile, ConfigFiles, Conversion};
pub use log::{Log, LogLevel};
pub use model::{Config, Gathering, Section};
pub use native::{Surroundings, parse_duration};
pub use process::{Drain, Process};
pub use rules::{KeyPath, Violation};
pub use secret::Secret;
