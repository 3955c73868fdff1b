//! A diagnosis, and the kinds that there are.

use std::fmt::Display;

use serde::Serialize;

use crate::operations::{Seconds, legible};

/// In the order in which they are told.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DiagnosisKind {
    Paused,
    DatabaseDisabled,
    NoServers,
    NoPrimary,
    ServerDown,
    ServerUnreachable,
    LoginRefused,
    Descriptors,
    Ports,
    IdleInTransaction,
    PinnedClients,
    LongQueries,
    EarlierProcess,
    Load,
    Overload,
    QueueInServer,
    DialLimit,
    SlowConnect,
    MaxClients,
    ListenOverflow,
    ServerTimeouts,
    LaggingStandby,
    ReloadFailed,
    CertificateExpiring,
    LogDropped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub kind: DiagnosisKind,
    pub subject: String,
    pub message: String,
    pub advice: String,
    /// In RFC 3339.
    pub since: String,
    pub lasted: Seconds,
}

/// What one look shows. Its text is fit for a log's line.
#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub(super) kind: DiagnosisKind,
    pub(super) subject: String,
    pub(super) message: String,
    pub(super) advice: String,
}

impl DiagnosisKind {
    /// The causes of a full limit take each other's place, rather than stand side by side.
    pub(super) fn topic(self) -> Self {
        match self {
            Self::IdleInTransaction
            | Self::PinnedClients
            | Self::LongQueries
            | Self::EarlierProcess => Self::Load,
            other => other,
        }
    }

    pub(super) fn of(
        self,
        subject: impl Display,
        message: String,
        advice: impl Display,
    ) -> Finding {
        let [subject, message, advice] =
            [subject.to_string(), message, advice.to_string()].map(|text| legible(&text));
        Finding { kind: self, subject, message, advice }
    }
}
