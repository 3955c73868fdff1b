//! The `[log]` table.

use strum::{Display, EnumString, VariantNames};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Log {
    pub level: LogLevel,
}

/// The least severe kind of message that is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
    Trace,
}
