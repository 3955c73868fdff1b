//! What a line of a traffic log can show.

/// By its name after a `%`. Those in brackets are HAProxy's fetches that give the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum Variable {
    /// Its flags hold for the rest of the line.
    #[strum(serialize = "o")]
    Nothing,
    #[strum(serialize = "ci", serialize = "[src]", serialize = "[fc_src]")]
    ClientAddress,
    #[strum(serialize = "cp", serialize = "[src_port]", serialize = "[fc_src_port]")]
    ClientPort,
    #[strum(serialize = "fi", serialize = "[dst]", serialize = "[fc_dst]")]
    ListenerAddress,
    #[strum(serialize = "fp", serialize = "[dst_port]", serialize = "[fc_dst_port]")]
    ListenerPort,
    #[strum(serialize = "bi", serialize = "[bc_src]")]
    OwnAddress,
    #[strum(serialize = "bp", serialize = "[bc_src_port]")]
    OwnPort,
    #[strum(serialize = "si", serialize = "[bc_dst]")]
    ServerAddress,
    #[strum(serialize = "sp", serialize = "[bc_dst_port]")]
    ServerPort,
    #[strum(serialize = "f", serialize = "[fe_name]")]
    Listener,
    #[strum(serialize = "ft")]
    ListenerAndTransport,
    #[strum(serialize = "b", serialize = "[be_name]")]
    Backend,
    #[strum(serialize = "s", serialize = "[srv_name]")]
    Server,
    #[strum(serialize = "t")]
    AcceptDate,
    #[strum(serialize = "T")]
    AcceptDateUtc,
    #[strum(serialize = "Tl")]
    AcceptDateLocal,
    #[strum(serialize = "Ts", serialize = "[date]")]
    AcceptSeconds,
    #[strum(serialize = "ms")]
    AcceptMilliseconds,
    #[strum(serialize = "tr")]
    RequestDate,
    #[strum(serialize = "trg")]
    RequestDateUtc,
    #[strum(serialize = "trl")]
    RequestDateLocal,
    #[strum(serialize = "Th")]
    HandshakeTime,
    #[strum(serialize = "Ti")]
    IdleTime,
    #[strum(serialize = "TR")]
    HeadTime,
    #[strum(serialize = "Tq")]
    RequestTime,
    #[strum(serialize = "Tw")]
    QueueTime,
    #[strum(serialize = "Tc")]
    ConnectTime,
    #[strum(serialize = "Tr")]
    ResponseTime,
    #[strum(serialize = "Td")]
    DataTime,
    #[strum(serialize = "Ta")]
    ActiveTime,
    #[strum(serialize = "Tu")]
    UserTime,
    #[strum(serialize = "Tt")]
    TotalTime,
    #[strum(serialize = "ST", serialize = "[status]", serialize = "[txn.status]")]
    Status,
    #[strum(serialize = "B", serialize = "[bytes_out]")]
    BytesSent,
    #[strum(serialize = "U", serialize = "[bytes_in]")]
    BytesReceived,
    #[strum(serialize = "ts")]
    Termination,
    #[strum(serialize = "tsc")]
    TerminationAndCookie,
    #[strum(serialize = "ac")]
    ProcessClients,
    #[strum(serialize = "fc", serialize = "[fe_conn]")]
    ListenerClients,
    #[strum(serialize = "bc", serialize = "[be_conn]")]
    BackendLoad,
    #[strum(serialize = "sc")]
    ServerLoad,
    #[strum(serialize = "rc", serialize = "[txn.conn_retries]")]
    Retries,
    #[strum(serialize = "sq")]
    ServerQueue,
    #[strum(serialize = "bq")]
    BackendQueue,
    #[strum(serialize = "r")]
    RequestLine,
    #[strum(serialize = "HM", serialize = "[method]", serialize = "[capture.req.method]")]
    Method,
    #[strum(serialize = "HU", serialize = "[url]", serialize = "[capture.req.uri]")]
    Target,
    #[strum(serialize = "HP")]
    TargetWithoutQuery,
    #[strum(serialize = "HPO", serialize = "[path]")]
    Path,
    #[strum(serialize = "[pathq]")]
    PathAndQuery,
    #[strum(serialize = "HQ")]
    MarkedQuery,
    #[strum(serialize = "[query]")]
    Query,
    #[strum(serialize = "HV", serialize = "[capture.req.ver]")]
    Version,
    #[strum(serialize = "[req.ver]", serialize = "[req_ver]")]
    VersionNumber,
    #[strum(serialize = "CC")]
    RequestCookie,
    #[strum(serialize = "CS")]
    ResponseCookie,
    #[strum(serialize = "hr")]
    RequestHeaders,
    #[strum(serialize = "hrl")]
    RequestHeaderList,
    #[strum(serialize = "hs")]
    ResponseHeaders,
    #[strum(serialize = "hsl")]
    ResponseHeaderList,
    #[strum(serialize = "ID", serialize = "[unique-id]")]
    RequestId,
    #[strum(serialize = "rt")]
    RequestCounter,
    #[strum(serialize = "lc")]
    LineCounter,
    #[strum(serialize = "H", serialize = "[hostname]")]
    Host,
    #[strum(serialize = "pid")]
    Process,
    #[strum(serialize = "[ssl_fc]")]
    IsTls,
    #[strum(serialize = "[ssl_fc_is_resumed]")]
    IsResumed,
    #[strum(serialize = "sslv", serialize = "[ssl_fc_protocol]")]
    TlsVersion,
    #[strum(serialize = "sslc", serialize = "[ssl_fc_cipher]")]
    TlsCipher,
    #[strum(serialize = "[ssl_fc_sni]", serialize = "[req.ssl_sni]", serialize = "[req_ssl_sni]")]
    ServerName,
    #[strum(serialize = "[ssl_c_used]")]
    HasCertificate,
    #[strum(serialize = "[ssl_c_s_dn]")]
    Subject,
    #[strum(serialize = "[ssl_c_s_dn(cn)]", serialize = "[ssl_c_s_dn(CN)]")]
    CommonName,
    /// Always 0, since a failed handshake has no line.
    #[strum(serialize = "[fc_err]", serialize = "[ssl_fc_err]", serialize = "[ssl_c_verify]")]
    #[strum(serialize = "[ssl_c_err]", serialize = "[ssl_c_ca_err]")]
    HandshakeError,
}
