//! Why a request was not served.

/// The variant's name is the `reason` of `stillwell_http_failures_total`, and its text is the body
/// of the answer. The text is fixed, so it can reveal nothing about a server.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
// What stands beside it in a `Result` is then moved in aligned pieces.
#[repr(usize)]
pub(crate) enum Failure {
    #[error("The first line is malformed.")]
    BadStartLine,
    #[error("The request target is not a path, an http or https URL, or * with OPTIONS.")]
    BadTarget,
    #[error("The path has a zero byte or a dot segment that servers would read differently.")]
    AmbiguousPath,
    #[error("A header is malformed.")]
    BadHeader,
    #[error("A line does not end with CR LF.")]
    BadLineEnding,
    #[error("The Host header is missing, repeated or invalid.")]
    BadHost,
    #[error("Content-Length and Transfer-Encoding do not give the body one clear length.")]
    BadFraming,
    #[error("The chunked body is malformed, or has a size line of over 4 KiB.")]
    BadChunk,
    #[error("The request ended before it was complete.")]
    IncompleteRequest,
    #[error("The request's head did not arrive in time.")]
    HeadTimeout,
    #[error("The request's body did not arrive in time.")]
    BodyTimeout,
    #[error("The request target is too long: see max_head_size.")]
    TargetTooLong,
    #[error("The headers are too large: see max_head_size. Connection may name 1 KiB.")]
    HeadTooLarge,
    #[error("There are too many headers: the limit is 256.")]
    TooManyHeaders,
    #[error("The trailers are too large: the limit is 16 KiB.")]
    TrailersTooLarge,
    #[error("The only supported transfer coding is chunked.")]
    UnknownCoding,
    #[error("CONNECT is not supported: this is not a forward proxy.")]
    ConnectMethod,
    #[error("Max-Forwards ends this TRACE at the proxy, which does not echo requests.")]
    TraceMethod,
    #[error("This version of HTTP is not supported.")]
    UnknownVersion,

    #[error("The proxy has too many clients.")]
    TooManyClients,
    #[error("No server connection became free in time.")]
    QueueTimeout,
    #[error("The client closed its connection while the request waited for a server.")]
    Abandoned,

    #[error("No server could be reached.")]
    Unreachable,
    #[error("No server is in service.")]
    NoServer,
    #[error("No backend takes this request.")]
    NoBackend,
    #[error("The server refused the request without running it.")]
    ServerRefused,
    #[error("The server was marked down in the middle of the request.")]
    ServerDown,
    #[error("The server closed the connection without a response.")]
    ServerClosed,
    #[error("The server's response was invalid.")]
    BadResponse,
    #[error("The server's response ended before it was complete.")]
    IncompleteResponse,
    #[error("The server did not respond in time.")]
    ResponseTimeout,

    #[error("A rule has closed the connection.")]
    Rejected,
    #[error("The client's connection broke.")]
    ClientGone,
    #[error("The client did not read the response in time.")]
    SendTimeout,
    #[error("The client broke the rules of HTTP/2.")]
    BadFrames,
    #[error("The client reset too many streams.")]
    TooManyResets,
}

impl Failure {
    /// The status of the answer, or `None` if the client can't be told.
    pub(crate) fn status(self) -> Option<(u16, &'static str)> {
        Some(match self {
            Self::BadStartLine
            | Self::BadTarget
            | Self::AmbiguousPath
            | Self::BadHeader
            | Self::BadLineEnding
            | Self::BadHost
            | Self::BadFraming
            | Self::BadChunk
            | Self::IncompleteRequest => (400, "Bad Request"),
            Self::HeadTimeout | Self::BodyTimeout => (408, "Request Timeout"),
            Self::TargetTooLong => (414, "URI Too Long"),
            Self::HeadTooLarge | Self::TooManyHeaders | Self::TrailersTooLarge => {
                (431, "Request Header Fields Too Large")
            }
            Self::UnknownCoding | Self::ConnectMethod | Self::TraceMethod => {
                (501, "Not Implemented")
            }
            Self::Unreachable
            | Self::ServerDown
            | Self::ServerClosed
            | Self::BadResponse
            | Self::IncompleteResponse => (502, "Bad Gateway"),
            Self::TooManyClients
            | Self::QueueTimeout
            | Self::Abandoned
            | Self::NoServer
            | Self::NoBackend
            | Self::ServerRefused => (503, "Service Unavailable"),
            Self::ResponseTimeout => (504, "Gateway Timeout"),
            Self::UnknownVersion => (505, "HTTP Version Not Supported"),
            Self::Rejected
            | Self::ClientGone
            | Self::SendTimeout
            | Self::BadFrames
            | Self::TooManyResets => {
                return None;
            }
        })
    }
}
