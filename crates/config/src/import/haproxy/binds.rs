//! `bind` lines.

use super::dispatch::Statement;
use super::proxy::{Kind, Proxy};
use super::settings::{self, COUNT, LITERAL, Options, Parse, Settings, TEXT, TIME};
use super::values::{self, Endpoint};
use super::{Context, tls};
use crate::import::directive::{Directive, honoured, not_needed, unsupported};
use crate::import::draft::{self, Place};
use crate::import::report::Fault;

/// Each port is a socket.
const MOST_PORTS: u32 = 4096;

/// One address of a `bind` line.
#[derive(Clone)]
pub(super) struct Bind {
    /// As the draft has it.
    pub(super) address: String,
    /// `None` for a Unix socket, and where one variable is the whole address.
    pub(super) port: Option<String>,
    pub(super) is_unix: bool,
    pub(super) options: Settings,
    pub(super) place: Place,
}

pub(super) const OPTIONS: Options =
    Options { line: "`bind`", flags: &[FLAGS, tls::FLAGS], valued: &[VALUED, tls::VALUED] };

const FLAGS: &[Directive<()>] = &[
    honoured(&["accept-proxy"], "`accept_proxy`, from any peer", ()),
    honoured(&["strict-sni", "no-strict-sni"], "`strict_sni`", ()),
    honoured(&["v4v6"], "the default of `[::]`", ()),
    honoured(&["v6only"], "`v6_only`", ()),
    honoured(&["transparent"], "`free_bind`; what TPROXY diverts is not accepted", ()),
    not_needed(
        &["defer-accept", "tfo"],
        "clients are accepted at once, and connect in the usual way",
    ),
    not_needed(
        &["prefer-client-ciphers", "no-ca-names"],
        "every cipher is a strong one, and a client picks its certificate itself",
    ),
    unsupported(&["generate-certificates"], "give a certificate for each name"),
    unsupported(&["quic-force-retry"], "remove it: there is no QUIC"),
];

const VALUED: &[Directive<Parse>] = &[
    honoured(&["crt"], "`certificates`: a file or a directory", TEXT),
    honoured(
        &["crt-list"],
        "`certificate_lists`; of a line's own options, `alpn` is skipped and the others are errors",
        TEXT,
    ),
    honoured(&["ca-file", "ca-verify-file"], "`ca_file`", TEXT),
    honoured(&["crl-file"], "`crl_file`", TEXT),
    honoured(&["verify"], "`client_certificate`", |word| {
        settings::one_of(word, &["none", "optional", "required"])
    }),
    honoured(&["ecdhe"], "`curves`", LITERAL),
    honoured(&["backlog"], "`backlog`", COUNT),
    honoured(&["maxconn"], "`max_clients`", COUNT),
    honoured(&["mode"], "`socket_mode`", TEXT),
    honoured(&["user", "uid"], "`socket_user`", TEXT),
    honoured(&["group", "gid"], "`socket_group`", TEXT),
    honoured(&["tcp-ut"], "`tcp_user_timeout`", TIME),
    honoured(&["proto"], "`http2`, beside which HTTP/1 is served too", |word| {
        settings::one_of(word, &["h1", "h2"])
    }),
    not_needed(&["name", "id", "guid-prefix", "label"], "a socket is known by its address"),
    not_needed(&["process", "thread", "shards", "nice"], "every worker serves every listener"),
    not_needed(&["mss", "idle-ping", "ktls", "cc"], "sockets tune themselves"),
    not_needed(
        &["tls-ticket-keys"],
        "each process makes its own keys, and a client of another makes a full handshake",
    ),
    not_needed(&["expose-fd", "level", "severity-output"], "it is for the stats socket"),
    unsupported(&["interface", "namespace"], "listen on an address of that interface"),
    unsupported(&["accept-netscaler-cip"], "use `accept-proxy`"),
    unsupported(
        &["ca-ignore-err", "crt-ignore-err"],
        "remove it: a certificate that can't be verified is always refused",
    ),
    unsupported(
        &["ca-sign-file", "ca-sign-pass", "default-crt"],
        "give a certificate for each name, the default first",
    ),
    unsupported(
        &["quic-cc-algo", "quic-socket", "nbconn", "tcp-md5sig"],
        "remove it: there is only ordinary TCP",
    ),
];

pub(super) fn read(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let Some((addresses, words)) = it.arguments.split_first() else {
        return Err(it.expects("an address"));
    };
    if proxy.kind == Kind::Defaults {
        return Err(Fault::new("`bind` cannot stand in `defaults`"));
    }
    let mut options = context.global.bind.clone();
    options.read(&OPTIONS, words, it.place, &mut context.job.report);
    proxy.has_bind_line = true;
    let mut add = |address, port, is_unix| {
        let (options, place) = (options.clone(), it.place.clone());
        proxy.binds.push(Bind { address, port, is_unix, options, place });
    };
    for word in context.variables.expand(addresses)?.split(',') {
        match values::endpoint(word)? {
            Endpoint::Unix(path) => {
                let prefix = context.global.settings.text("unix-bind");
                let prefix = prefix.filter(|_| !path.starts_with('@')).unwrap_or_default();
                add(values::unix_address(&format!("{prefix}{path}")), None, true);
            }
            Endpoint::Network { host, port: None } if draft::has_variable(&host) => {
                add(host, None, false)
            }
            Endpoint::Network { port: None, .. } => {
                return Err(Fault::new("the port is missing: write `address:port`"));
            }
            Endpoint::Network { host, port: Some(port) } => {
                let ports = ports(&port)?;
                context.ranges.count(ports.len() - 1)?;
                for port in ports {
                    add(format!("{host}:{port}"), Some(port), false);
                }
            }
        }
    }
    Ok(())
}

fn ports(text: &str) -> Result<Vec<String>, Fault> {
    if draft::has_variable(text) || text == "0" {
        return Ok(vec![text.to_owned()]);
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (values::port(first)?, values::port(last)?);
    match last.checked_sub(first) {
        Some(..MOST_PORTS) => Ok((first..=last).map(|port| port.to_string()).collect()),
        Some(_) => Err(Fault::unsupported(
            format!("a range of more than {MOST_PORTS} ports"),
            "redirect the range to one port in the firewall",
        )),
        None => Err(Fault::new("this range of ports ends before it begins")),
    }
}
