//! The words that may follow a server's address.

use super::backends::PURGES;
use super::settings::{self, COUNT, LITERAL, Options, PORT, Parse, TEXT, TIME};
use super::tls;
use super::values::{self, Endpoint};
use crate::import::directive::{Directive, honoured, not_needed, unsupported};
use crate::import::draft::Value;
use crate::import::report::Fault;

pub(super) const OPTIONS: Options =
    Options { line: "`server`", flags: &[FLAGS, tls::FLAGS], valued: &[VALUED, tls::VALUED] };

const NO_AGENT: &str = "have the check answer 404 under `http-check disable-on-404`, or steer the server through the stats socket";

pub(super) const NO_SPOOFING: &str =
    "give one of this host's addresses to `source`, or pass the client's on with `send-proxy`";

const FLAGS: &[Directive<()>] = &[
    honoured(&["backup", "no-backup"], "`backup`", ()),
    honoured(&["disabled", "enabled"], "`state`", ()),
    honoured(&["check", "no-check"], "the `check` table", ()),
    honoured(&["check-ssl", "no-check-ssl"], "a check's `kind` and `tls`", ()),
    honoured(&["check-send-proxy", "no-check-send-proxy"], "a check's `send_proxy`", ()),
    honoured(
        &["send-proxy", "no-send-proxy", "send-proxy-v2", "no-send-proxy-v2"],
        "`send_proxy`, in one version for all servers of a backend",
        (),
    ),
    honoured(&["ssl-reuse", "no-ssl-reuse"], "`resumption`", ()),
    honoured(&["strict-maxconn"], "`max_connections`", ()),
    honoured(
        &[
            "no-verifyhost",
            "no-agent-check",
            "no-send-proxy-v2-ssl",
            "no-send-proxy-v2-ssl-cn",
            "no-sni-auto",
            "no-check-sni-auto",
        ],
        "the default",
        (),
    ),
    not_needed(
        &["tfo", "no-tfo", "check-reuse-pool", "no-check-reuse-pool"],
        "connections are opened in the usual way",
    ),
    not_needed(&["stick"], "every server can keep its clients"),
    unsupported(&["non-stick"], "remove it, and clients stay with this server as with the others"),
    not_needed(&["renegotiate", "no-renegotiate"], "TLS is never renegotiated"),
    unsupported(&["agent-check"], NO_AGENT),
    unsupported(
        &["send-proxy-v2-ssl", "send-proxy-v2-ssl-cn"],
        "use `send-proxy-v2`, and pass what TLS tells in a header",
    ),
    unsupported(&["sni-auto", "check-sni-auto"], "give the name: `sni str(NAME)`"),
    unsupported(&["check-via-socks4"], "reach the server directly"),
];

const VALUED: &[Directive<Parse>] = &[
    honoured(&["weight"], "`weight`", COUNT),
    honoured(&["maxconn"], "`max_requests`, or in TCP mode `max_connections`", COUNT),
    honoured(
        &["minconn"],
        "the limit, if it is above `maxconn`; the limit does not vary with the load",
        COUNT,
    ),
    honoured(
        &["maxqueue"],
        "nothing, since clients wait in the backend's queue; an error where a cookie, a table or a hash has them wait for one server",
        COUNT,
    ),
    honoured(&["source"], "`source_ip`, the same for all servers of a backend", SOURCE),
    honoured(&["cookie"], "`cookie`", TEXT),
    honoured(&["slowstart"], "`slow_start`: the longest of a backend's servers", TIME),
    honoured(
        &["inter", "fastinter", "downinter"],
        "a check's `interval`, `changing_interval` and `down_interval`",
        TIME,
    ),
    honoured(&["rise", "fall"], "a check's `rise` and `fall`", COUNT),
    honoured(&["port"], "`check_port`", PORT),
    honoured(&["addr"], "`check_ip`", IP),
    honoured(&["track"], "a check like that server's", LITERAL),
    honoured(&["check-sni"], "`server_name` in a check's `tls`", TEXT),
    honoured(&["check-alpn", "check-proto"], "a check's `protocol`", LITERAL),
    honoured(&["on-marked-down"], "`on_down`, for the whole backend", |word| {
        settings::one_of(word, &["shutdown-sessions"])
    }),
    honoured(&["on-marked-up"], "`on_up`, for the whole backend", |word| {
        settings::one_of(word, &["shutdown-backup-sessions"])
    }),
    honoured(&["observe"], "the `eject` table", |word| {
        settings::one_of(word, &["none", "layer4", "layer7"])
    }),
    honoured(&["error-limit"], "`failures` in that", COUNT),
    honoured(&["on-error"], "an ejection, whichever it is", |word| {
        settings::one_of(word, &["fastinter", "fail-check", "sudden-death", "mark-down"])
    }),
    honoured(&["verify"], "`mode` in `tls`", |word| settings::one_of(word, &["none", "required"])),
    honoured(&["ca-file"], "`ca_file`", TEXT),
    honoured(&["crt"], "`certificate_file`", TEXT),
    honoured(
        &["sni"],
        "`server_name`, if it is `str(NAME)`; other expressions are errors",
        fixed_name,
    ),
    honoured(&["verifyhost"], "`server_name`", TEXT),
    honoured(&["proto"], "`protocol`; `fcgi` is an error", |word| {
        settings::one_of(word, &["h1", "h2"])
    }),
    honoured(&["pool-max-conn"], "`max_idle_per_server`", |word| {
        if word == "-1" { Ok(false.into()) } else { COUNT(word) }
    }),
    honoured(&["pool-purge-delay"], "a backend's `idle_timeout`, of three times as long", |word| {
        Ok(values::time(word)?.saturating_mul(PURGES).into())
    }),
    honoured(&["max-reuse"], "`max_requests_per_connection`, which is for HTTP/1", |word| {
        Ok(if word == "-1" { false.into() } else { values::count(word)?.saturating_add(1).into() })
    }),
    honoured(&["resolvers"], "`[dns]`", LITERAL),
    honoured(&["resolve-prefer"], "`prefer` in `[dns]`", |word| {
        settings::one_of(word, &["ipv4", "ipv6"])
    }),
    honoured(&["tcp-ut"], "`tcp_user_timeout`", TIME),
    not_needed(
        &["pool-low-conn"],
        "an idle connection of any worker is always taken before a new one is made",
    ),
    not_needed(
        &["init-addr"],
        "a name is resolved in the background, and its server waits for that",
    ),
    not_needed(&["init-state"], "a server gets clients once its first check has passed"),
    not_needed(&["resolve-opts"], "each address of a name is one server"),
    not_needed(&["id", "guid", "hash-key"], "servers are known by their names"),
    not_needed(&["ws"], "a WebSocket always takes an HTTP/1.1 connection"),
    not_needed(
        &["agent-port", "agent-addr", "agent-inter", "agent-send"],
        "it does nothing without `agent-check`",
    ),
    not_needed(
        &["log-proto", "log-bufsize", "idle-ping", "ktls", "cc", "shard"],
        "sockets tune themselves",
    ),
    unsupported(
        &["pool-conn-name", "check-pool-conn-name"],
        "use a backend for each kind of connection",
    ),
    unsupported(&["usesrc", "interface", "namespace"], NO_SPOOFING),
    unsupported(&["redir"], "use `http-request redirect prefix`"),
    unsupported(&["resolve-net"], "use a name that has only the wanted addresses"),
    unsupported(&["proxy-v2-options"], "remove it: the header has only addresses"),
    unsupported(&["crl-file"], "remove it: servers' certificates are not checked for revocation"),
    unsupported(&["socks4", "tcp-md5sig"], "reach the server directly"),
];

pub(super) const IP: Parse = |word| match values::endpoint(word)? {
    Endpoint::Network { host, .. } if host == "localhost" => Ok("127.0.0.1".into()),
    Endpoint::Network { host, port: None } => Ok(host.trim_matches(['[', ']']).into()),
    _ => Err(Fault::new("expected an IP address; give the port by `port`")),
};

/// `false` leaves it to the kernel.
pub(super) const SOURCE: Parse = |word| match values::endpoint(word)? {
    Endpoint::Network { host, port } if port.as_deref().is_none_or(|it| it == "0") => {
        Ok(if matches!(&*host, "*" | "0.0.0.0" | "[::]") { false.into() } else { IP(&host)? })
    }
    _ => Err(Fault::unsupported("a `source` with a port", "give only the IP address")),
};

fn fixed_name(word: &str) -> Result<Value, Fault> {
    let name = word.strip_prefix("str(").and_then(|rest| rest.strip_suffix(')'));
    name.map(|name| name.trim_matches(['"', '\'']).into()).ok_or_else(|| {
        let instead = "write `sni str(NAME)`, in a backend for each name";
        Fault::unsupported("an `sni` that depends on the request", instead)
    })
}
