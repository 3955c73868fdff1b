//! The directives of proxies that are about neither rules, logs nor checks.

use std::time::Duration;

use super::dispatch::{Keyword, Statement, back, either, front};
use super::proxy::{Mode, Proxy};
use super::settings::{self, COUNT, Parse, TIME};
use super::{Context, balancing, binds, servers, values};
use crate::import::directive::{Directive, honoured, not_needed, unsupported};
use crate::import::draft;
use crate::import::report::Fault;

/// Where the last of `option http-keep-alive` and its rivals is kept.
pub(super) const CLOSING: &str = "closing";

pub(super) const DIRECTIVES: &[Directive<Keyword>] = &[
    honoured(&["mode"], "`[http.…]` or `[tcp.…]` tables; the other modes are errors", either(mode)),
    honoured(&["bind"], "a listener's `address`", front(binds::read)),
    honoured(&["server"], "one of `servers`", back(servers::read)),
    honoured(
        &["server-template"],
        "one of `servers`, with `max_addresses`",
        back(servers::read_template),
    ),
    honoured(&["default-server"], "the defaults of the servers below", back(servers::read_default)),
    honoured(&["default_backend"], "a listener's `backend`", front(default_backend)),
    honoured(&["disabled", "enabled"], "no listener, and servers in maintenance", either(disabled)),
    honoured(&["description"], "a comment", either(description)),
    honoured(&["maxconn"], "`max_clients`", front(|proxy, it, _| keep(proxy, it, COUNT))),
    honoured(&["backlog"], "`backlog`", front(|proxy, it, _| keep(proxy, it, COUNT))),
    honoured(&["balance"], "`balance` and `hash_by`", back(balancing::read_method)),
    honoured(&["option allbackups"], "`use_backups`", back(switch)),
    honoured(
        &["source"],
        "`source_ip`; `usesrc` and `interface` are errors",
        back(servers::read_source),
    ),
    honoured(
        &["retries"],
        "`retries`, with `retry_pause`",
        back(|proxy, it, _| keep(proxy, it, COUNT)),
    ),
    honoured(
        &["retry-on"],
        "`retry_on` and `retry_statuses`; a POST or PATCH that was sent is never sent again",
        back(balancing::read_retry_on),
    ),
    honoured(
        &["option redispatch", "redispatch", "redisp"],
        "nothing: a retry goes to another server if there is one, also without it",
        back(|_, _, _| Ok(())),
    ),
    honoured(
        &["http-reuse"],
        "`reuse`, with `replay_stale`",
        back(|proxy, it, _| {
            keep(proxy, it, |word| {
                settings::one_of(word, &["never", "safe", "aggressive", "always"])
            })
        }),
    ),
    honoured(&["option http-keep-alive"], "the default", either(closing)),
    honoured(&["option http-server-close"], "`max_requests_per_connection = 1`", either(closing)),
    honoured(
        &["option httpclose", "option forceclose"],
        "that, and `keep_alive = false`",
        either(closing),
    ),
    honoured(
        &["option disable-h2-upgrade"],
        "`http2 = false`, unless `alpn` offers it",
        front(switch),
    ),
    honoured(
        &["timeout client", "timeout clitimeout", "clitimeout"],
        "a listener's timeouts, unless others replace it",
        front(timeout),
    ),
    honoured(
        &["timeout server", "timeout srvtimeout", "srvtimeout"],
        "`response_timeout`, and with `timeout client` those of bodies and tunnels",
        back(timeout),
    ),
    honoured(
        &["timeout connect", "timeout contimeout", "contimeout"],
        "`connect_timeout`",
        back(timeout),
    ),
    honoured(&["timeout queue"], "`queue_timeout`", back(timeout)),
    honoured(&["timeout check"], "a check's `timeout`", back(timeout)),
    honoured(
        &["timeout tunnel"],
        "`tunnel_timeout`, or a TCP listener's `idle_timeout`",
        back(timeout),
    ),
    honoured(&["timeout http-request"], "`head_timeout`", either(timeout)),
    honoured(&["timeout http-keep-alive"], "an HTTP listener's `idle_timeout`", either(timeout)),
    honoured(&["timeout client-hs"], "`handshake_timeout`", front(timeout)),
    honoured(
        &["timeout client-fin", "timeout server-fin"],
        "a TCP listener's `half_closed_timeout`",
        either(timeout),
    ),
    honoured(
        &["option tcpka", "option clitcpka", "option srvtcpka"],
        "`tcp_keepalive`, which is on anyway",
        either(switch),
    ),
    honoured(&["clitcpka-idle", "srvtcpka-idle"], "`tcp_keepalive`", either(seconds)),
    honoured(&["clitcpka-intvl", "srvtcpka-intvl"], "`tcp_keepalive_interval`", either(seconds)),
    honoured(
        &["clitcpka-cnt", "srvtcpka-cnt"],
        "`tcp_keepalive_probes`",
        either(|proxy, it, _| keep(proxy, it, COUNT)),
    ),
    honoured(
        &["rate-limit sessions"],
        "nothing, if it is 0; a limit is an error",
        front(|_, it, _| {
            it.only_if_zero(
                "limit each source's rate with a stick table, or the clients with `maxconn`",
            )
        }),
    ),
    honoured(
        &["hash-balance-factor"],
        "nothing, if it is 0; a factor is an error",
        back(|_, it, _| it.only_if_zero("remove it, and each key always goes to its own server")),
    ),
    honoured(
        &["hash-type"],
        "nothing: hashing is always consistent, and gives keys other servers than HAProxy's does",
        back(|_, _, _| Ok(())),
    ),
    not_needed(&["fullconn"], "a server's limit is always its `maxconn`"),
    not_needed(&["option abortonclose"], "a client that has gone always leaves the queue"),
    not_needed(
        &["option prefer-last-server", "max-keep-alive-queue", "max-session-srv-conns"],
        "connections are shared by all clients, and one that NTLM has logged in stays its client's",
    ),
    not_needed(
        &["option http-pretend-keepalive"],
        "a response that ends by closing is sent on in chunks",
    ),
    not_needed(
        &["option http-buffer-request"],
        "bodies stream, and each pause in one has a timeout",
    ),
    not_needed(
        &["option http-use-htx", "option http-tunnel"],
        "every request is read in the same way",
    ),
    not_needed(
        &["option h1-case-adjust-bogus-client", "option h1-case-adjust-bogus-server"],
        "the names of headers keep their case",
    ),
    not_needed(
        &["option idle-close-on-response", "grace"],
        "a drain gives an idle client time for one more request",
    ),
    not_needed(
        &[
            "option tcp-smart-accept",
            "option tcp-smart-connect",
            "option http-no-delay",
            "option nolinger",
            "option independent-streams",
            "option splice-auto",
            "option splice-request",
            "option splice-response",
            "option use-small-buffers",
        ],
        "sockets tune themselves",
    ),
    not_needed(
        &["load-server-state-from-file", "server-state-file-name"],
        "reloads and upgrades keep the servers' states",
    ),
    not_needed(&["option http-use-proxy-header"], "`Connection` alone says whether one is kept"),
    not_needed(&["bind-process"], "every worker serves every listener"),
    not_needed(&["id", "guid"], "proxies are known by their names"),
    unsupported(
        &[
            "option accept-invalid-http-request",
            "option accept-invalid-http-response",
            "option accept-unsafe-violations-in-http-request",
            "option accept-unsafe-violations-in-http-response",
        ],
        "remove it, and mend whatever sends malformed messages",
    ),
    unsupported(
        &[
            "option http-restrict-req-hdr-names",
            "option http-drop-request-trailers",
            "option http-drop-response-trailers",
            "option checkcache",
        ],
        "remove it, or delete the headers by name",
    ),
    unsupported(&["option http_proxy"], "use a forward proxy"),
    unsupported(
        &["option transparent", "transparent", "dispatch"],
        "name the destination in a `server` line",
    ),
    unsupported(
        &["option persist", "persist", "appsession", "hash-preserve-affinity"],
        "use `cookie` or `balance source`",
    ),
    unsupported(&["monitor-net"], "use `monitor-uri`"),
    unsupported(&["use-fcgi-app"], "put a web server in front of the application"),
    unsupported(&["email-alert"], "alert on `stillwell_server_state` in the metrics"),
    unsupported(&["tcp-response"], "remove it: what servers send in TCP mode is not read"),
    unsupported(&["quic-initial", "ssl-f-use"], "use a `bind` line with `ssl crt`"),
];

fn mode(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    proxy.mode = match it.one("`http` or `tcp`")? {
        "http" => Mode::Http,
        "tcp" => Mode::Tcp,
        other @ ("health" | "log" | "spop" | "cli") => {
            return Err(Fault::unsupported(format!("`mode {other}`"), "use `http` or `tcp`"));
        }
        other => return Err(values::literal(other).err().unwrap_or(it.expects("`http` or `tcp`"))),
    };
    Ok(())
}

fn default_backend(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let name = values::name(it.one("a backend's name")?)?;
    proxy.default_backend = Some(it.setting(name.to_owned()));
    Ok(())
}

fn disabled(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    proxy.is_disabled = it.switch()? && it.name == "disabled";
    Ok(())
}

fn description(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    proxy.description = Some(it.arguments.join(" "));
    Ok(())
}

fn keep(proxy: &mut Proxy, it: &Statement<'_>, parse: Parse) -> Result<(), Fault> {
    proxy.settings.0.set(&it.name, parse(it.one("one value")?)?, it.place);
    Ok(())
}

fn switch(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    proxy.settings.0.set(&it.name, it.switch()?, it.place);
    Ok(())
}

fn seconds(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    keep(proxy, it, |word| Ok(values::time_in(word, Duration::from_secs(1))?.into()))
}

fn closing(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    let name = it.name.trim_start_matches("option ").replace("forceclose", "httpclose");
    if it.switch()? {
        proxy.settings.0.set(CLOSING, name, it.place);
    } else if proxy.settings.text(CLOSING) == Some(&name) {
        proxy.settings.0.remove(CLOSING);
    }
    Ok(())
}

fn timeout(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let name = match it.name.trim_start_matches("timeout ") {
        "clitimeout" => "client",
        "srvtimeout" => "server",
        "contimeout" => "connect",
        name => name,
    };
    let word = it.one("a time")?;
    if draft::has_variable(word) {
        let message =
            format!("`{word}` needs a unit now, and decides each key that it has a part in");
        context.job.report.notice(it.place, message);
    }
    proxy.settings.0.set(&format!("timeout {name}"), TIME(word)?, it.place);
    Ok(())
}
