//! The errors that Stillwell itself gives to clients.

use std::fmt;

use stillwell_runtime::net::Buffer;
use strum::{IntoStaticStr, VariantArray};

use crate::wire::{error_field, to_client};

/// The `reason` label of `stillwell_postgres_errors_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Reason {
    // The client is at fault.
    ClientProtocol,
    Unsupported,
    LoginTimeout,
    TlsHandshake,
    WrongPassword,
    UnknownDatabase,
    WrongIdentity,
    BadSetting,
    OpenTransaction,
    StaleStatement,
    Cancelled,
    // A limit or the configuration is.
    MaxClients,
    AdmissionTimeout,
    QueueTimeout,
    QueryTimeout,
    IdleTransactionTimeout,
    IdleClientTimeout,
    TransactionTimeout,
    ForbiddenMessage,
    PreparedLimit,
    InsecureTransport,
    NotAllowed,
    Unchallenged,
    NoCredential,
    LookupFailed,
    // An operator is.
    Draining,
    Killed,
    Disabled,
    ConsoleCommand,
    // The server is.
    ServerRejected,
    ServerBusy,
    ServerUnavailable,
    ServerLost,
    ServerProtocol,
    // Any of them may be.
    ListenFailed,
}

impl Reason {
    fn sqlstate(self) -> &'static str {
        match self {
            Self::ClientProtocol
            | Self::TlsHandshake
            | Self::ServerProtocol
            | Self::ForbiddenMessage => "08P01",
            Self::Unsupported | Self::OpenTransaction | Self::StaleStatement => "0A000",
            Self::LoginTimeout | Self::QueryTimeout | Self::Cancelled => "57014",
            Self::IdleTransactionTimeout => "25P03",
            Self::IdleClientTimeout => "57P05",
            Self::TransactionTimeout => "25P04",
            Self::Draining | Self::Killed => "57P01",
            Self::Disabled | Self::ConsoleCommand => "55000",
            Self::PreparedLimit => "54000",
            Self::WrongPassword => "28P01",
            Self::UnknownDatabase => "3D000",
            Self::BadSetting => "22023",
            Self::MaxClients | Self::AdmissionTimeout | Self::QueueTimeout | Self::ServerBusy => {
                "53300"
            }
            Self::WrongIdentity
            | Self::NotAllowed
            | Self::InsecureTransport
            | Self::Unchallenged
            | Self::NoCredential => "28000",
            Self::ServerRejected | Self::LookupFailed => "08004",
            Self::ServerUnavailable => "57P03",
            Self::ServerLost | Self::ListenFailed => "08006",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    /// The session goes on.
    Error,
    Fatal,
}

/// What Stillwell itself has found of a server that is unavailable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symptom {
    NoAnswer,
    /// It did answer, but not with TLS that we could use.
    UnusableTls,
}

/// An ErrorResponse to be. Boxed, so that it weighs nothing in the results of the warm path.
#[derive(Clone, Debug)]
pub(crate) struct Failure(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    reason: Reason,
    sqlstate: String,
    message: String,
    detail: String,
    hint: String,
    routine: &'static str,
    symptom: Option<Symptom>,
}

impl Failure {
    #[cold]
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            reason,
            sqlstate: reason.sqlstate().to_owned(),
            message: message.into(),
            detail: String::new(),
            hint: String::new(),
            routine: "",
            symptom: None,
        }))
    }

    /// Repeats a server's ErrorResponse. What it lacks comes from `reason`.
    pub(crate) fn from_server(reason: Reason, body: &[u8]) -> Self {
        let field = |kind| error_field(body, kind).map(String::from_utf8_lossy);
        let message = field(b'M').unwrap_or("the server gave an error with no message".into());
        let failure = Self::new(reason, message)
            .with_detail(field(b'D').unwrap_or_default())
            .with_hint(field(b'H').unwrap_or_default());
        match field(b'C') {
            Some(sqlstate) if sqlstate.len() == 5 => failure.with_sqlstate(&sqlstate),
            _ => failure,
        }
    }

    pub(crate) fn client_protocol(message: impl Into<String>) -> Self {
        Self::new(Reason::ClientProtocol, message)
            .with_hint("This port speaks version 3 of the PostgreSQL protocol.")
    }

    pub(crate) fn server_protocol(what: impl fmt::Display) -> Self {
        Self::new(Reason::ServerProtocol, format!("the server broke the protocol: {what}"))
            .with_hint("Check that the backend's servers are PostgreSQL servers.")
    }

    pub(crate) fn unavailable(cause: impl fmt::Display) -> Self {
        Self::new(Reason::ServerUnavailable, format!("no server is available: {cause}"))
            .with_hint("Check that the backend's servers are running and can be reached.")
            .with_symptom(Symptom::NoAnswer)
    }

    pub(crate) fn server_lost(cause: impl fmt::Display) -> Self {
        Self::new(Reason::ServerLost, format!("lost the connection to the server: {cause}"))
            .with_hint("Connect again.")
    }

    /// The same words whether the password is wrong or the user is unknown.
    pub(crate) fn wrong_password(user: &[u8]) -> Self {
        let user = String::from_utf8_lossy(user);
        let message = format!("password authentication failed for user \"{user}\"");
        Self::new(Reason::WrongPassword, message).with_hint("Check the user name and the password.")
    }

    pub(crate) fn with_reason(mut self, reason: Reason) -> Self {
        self.0.reason = reason;
        self
    }

    pub(crate) fn with_sqlstate(mut self, sqlstate: &str) -> Self {
        sqlstate.clone_into(&mut self.0.sqlstate);
        self
    }

    pub(crate) fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = detail.into();
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = hint.into();
        self
    }

    pub(crate) fn with_routine(mut self, routine: &'static str) -> Self {
        self.0.routine = routine;
        self
    }

    pub(crate) fn with_symptom(mut self, symptom: Symptom) -> Self {
        self.0.symptom = Some(symptom);
        self
    }

    /// `None` for a server's own words.
    pub(crate) fn symptom(&self) -> Option<Symptom> {
        self.0.symptom
    }

    pub(crate) fn reason(&self) -> Reason {
        self.0.reason
    }

    pub(crate) fn sqlstate(&self) -> &str {
        &self.0.sqlstate
    }

    pub(crate) fn routine(&self) -> &str {
        self.0.routine
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn write(&self, severity: Severity, out: &mut Buffer) {
        let severity = match severity {
            Severity::Error => "ERROR",
            Severity::Fatal => "FATAL",
        };
        let Parts { sqlstate, message, detail, hint, routine, .. } = &*self.0;
        let fields = [
            (b'S', severity),
            (b'V', severity),
            (b'C', sqlstate),
            (b'M', message),
            (b'D', detail),
            (b'H', hint),
            (b'R', routine),
        ];
        to_client::error(out, &fields);
    }
}

/// For logs. The message may quote a client, so control characters are escaped.
impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().chars().try_for_each(|character| match character.is_control() {
            true => write!(formatter, "{}", character.escape_default()),
            false => write!(formatter, "{character}"),
        })
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_error_with_no_fields_still_gets_a_sqlstate_and_a_message() {
        for body in [&b""[..], b"\0", b"Cunterminated", b"C1\0\0"] {
            let failure = Failure::from_server(Reason::ServerRejected, body);
            assert_eq!(failure.sqlstate(), "08004");
            assert!(failure.message().contains("no message"));
        }
    }

    #[test]
    fn a_user_name_cannot_forge_a_log_line() {
        assert!(Failure::wrong_password(b"a\nb").to_string().ends_with(r#""a\nb""#));
    }
}
