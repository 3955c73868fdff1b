//! Health checks: what a backend's lines say of them.

mod dialogues;
mod http;
mod table;
mod tcp;

use self::dialogues::{ldap, mysql, postgres, redis, smtp, tls_hello};
pub(super) use self::table::add_keys;
use super::dispatch::{Keyword, Setting, Statement, back};
use super::proxy::Proxy;
use super::server_options::IP;
use super::settings::{LITERAL, Options, PORT, Parse, Settings, TEXT};
use super::{Context, values};
use crate::import::directive::{Directive, honoured, not_needed, unsupported};
use crate::import::draft::{Place, Table};
use crate::import::report::Fault;

#[derive(Clone, Default)]
pub(super) struct Checks {
    /// `None` only connects.
    method: Option<Setting<Method>>,
    http: Rules<http::Question>,
    tcp: Rules<Vec<Setting<Table>>>,
    drains_on_404: Option<Place>,
}

#[derive(Clone)]
enum Method {
    Http,
    Tcp,
    /// With what it does, in words.
    Fixed(&'static str, Vec<Table>),
}

/// A section's first rule replaces all that it has from its `defaults`.
#[derive(Clone, Default)]
struct Rules<T> {
    is_inherited: bool,
    connect: Option<Settings>,
    content: T,
}

const ONE_EXCHANGE: &str = "write the text itself; a check has no variables";

pub(super) const DIRECTIVES: &[Directive<Keyword>] = &[
    honoured(&["option httpchk"], "a check of the kind `http`", back(http::read_option)),
    honoured(
        &["http-check send"],
        "a check's `method`, `path`, `host`, `headers` and `body`; one for each check",
        back(http::read_send),
    ),
    honoured(
        &["http-check expect"],
        "`expect_status`, `expect`, `expect_regex` and `reject_regex`; `hdr` is an error",
        back(http::read_expect),
    ),
    honoured(&["http-check disable-on-404"], "`drain_status`", back(disable_on_404)),
    honoured(
        &["http-check connect", "tcp-check connect"],
        "a check's `port` and `tls`; one for each check",
        back(connect),
    ),
    honoured(
        &["option tcp-check"],
        "a check of the kind `tcp`",
        back(|proxy, it, _| choose(proxy, it, Method::Tcp)),
    ),
    honoured(
        &["tcp-check send", "tcp-check send-binary"],
        "`send` or `send_hex` in `steps`",
        back(tcp::read_send),
    ),
    honoured(
        &["tcp-check expect"],
        "`expect` and its kin in `steps`; `rbinary` is an error",
        back(tcp::read_expect),
    ),
    honoured(
        &["option pgsql-check"],
        "`steps` that begin a login",
        back(|proxy, it, _| choose(proxy, it, postgres(it)?)),
    ),
    honoured(
        &["option mysql-check"],
        "`steps` that await the greeting, and log in if there is a `user`",
        back(|proxy, it, _| choose(proxy, it, mysql(it)?)),
    ),
    honoured(
        &["option redis-check"],
        "`steps` that send `PING`",
        back(|proxy, it, _| choose(proxy, it, redis())),
    ),
    honoured(
        &["option smtpchk"],
        "`steps` that send `HELO`",
        back(|proxy, it, _| choose(proxy, it, smtp(it))),
    ),
    honoured(
        &["option ldap-check"],
        "`steps` that bind anonymously",
        back(|proxy, it, _| choose(proxy, it, ldap())),
    ),
    honoured(
        &["option ssl-hello-chk"],
        "`steps` that send a ClientHello",
        back(|proxy, it, _| choose(proxy, it, tls_hello())),
    ),
    not_needed(
        &["http-check comment", "tcp-check comment"],
        "the log names the step that has failed",
    ),
    unsupported(
        &["http-check send-state"],
        "remove it, and read the servers' states from the stats socket",
    ),
    unsupported(
        &[
            "http-check set-var*",
            "http-check unset-var*",
            "tcp-check set-var*",
            "tcp-check unset-var*",
            "tcp-check send-lf",
            "tcp-check send-binary-lf",
        ],
        ONE_EXCHANGE,
    ),
    unsupported(
        &["option external-check", "external-check", "option spop-check"],
        "serve the command's result on an HTTP port, and use `option httpchk`",
    ),
];

pub(super) const CONNECT: Options = Options {
    line: "`connect`",
    flags: &[&[
        honoured(&["default", "ssl", "send-proxy"], "a check's `kind`, `tls` and `send_proxy`", ()),
        not_needed(&["linger"], "a check always closes in good order"),
        unsupported(&["via-socks4"], "reach the server directly"),
    ]],
    valued: &[CONNECT_VALUED],
};

const CONNECT_VALUED: &[Directive<Parse>] = &[
    honoured(&["port"], "`check_port`", PORT),
    honoured(&["addr"], "`check_ip`", IP),
    honoured(&["sni"], "`server_name` in a check's `tls`", TEXT),
    honoured(&["alpn", "proto"], "a check's `protocol`", LITERAL),
    not_needed(&["comment"], "the log names the step that has failed"),
];

impl Checks {
    pub(super) fn inherited(mut self) -> Self {
        (self.http.is_inherited, self.tcp.is_inherited) = (true, true);
        self
    }

    fn connect(&self) -> Option<&Settings> {
        match self.method.as_ref()?.value {
            Method::Http => self.http.connect.as_ref(),
            Method::Tcp => self.tcp.connect.as_ref(),
            Method::Fixed(..) => None,
        }
    }
}

impl<T: Default> Rules<T> {
    fn own(&mut self) -> &mut Self {
        if self.is_inherited {
            *self = Self::default();
        }
        self
    }
}

fn choose(proxy: &mut Proxy, it: &Statement<'_>, method: Method) -> Result<(), Fault> {
    proxy.checks.method = (!it.is_negated).then(|| it.setting(method));
    Ok(())
}

fn disable_on_404(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    proxy.checks.drains_on_404 = it.switch()?.then(|| it.place.clone());
    Ok(())
}

fn connect(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let mut options = Settings::default();
    options.read(&CONNECT, it.arguments, it.place, &mut context.job.report);
    let connect = match it.name.starts_with("http") {
        true => &mut proxy.checks.http.own_but_request().connect,
        false => &mut proxy.checks.tcp.own().connect,
    };
    connect.replace(options).map_or(Ok(()), |_| Err(second("connection")))
}

fn second(what: &str) -> Fault {
    let instead = "keep the one that matters most, or check an address that answers for all";
    Fault::unsupported(format!("a second {what} in one check"), instead)
}

/// What an `expect` rule asks for.
struct Expectation<'l> {
    is_negated: bool,
    kind: &'l str,
    pattern: &'l str,
}

impl<'l> Expectation<'l> {
    fn of(it: &Statement<'l>) -> Result<Self, Fault> {
        let (mut words, mut is_negated) = (it.arguments.iter().map(String::as_str), false);
        let mut found = None;
        while let Some(word) = words.next() {
            let name = word.trim_start_matches('!');
            is_negated ^= (word.len() - name.len()) % 2 == 1;
            if name.is_empty() {
                continue;
            }
            match (name, words.next().ok_or_else(|| it.expects("a kind and a pattern"))?) {
                ("ok-status" | "error-status", "L7OKC") => {
                    return Err(Fault::unsupported("`L7OKC`", "use `http-check disable-on-404`"));
                }
                // These shape only HAProxy's reports, or when it looks.
                (
                    "min-recv" | "comment" | "ok-status" | "error-status" | "tout-status"
                    | "on-success" | "on-error" | "status-code",
                    _,
                ) => {}
                ("status" | "rstatus" | "string" | "rstring" | "binary", pattern)
                    if found.is_none() =>
                {
                    found = Some((name, pattern))
                }
                _ if found.is_some() => {
                    return Err(it
                        .expects("one pattern")
                        .help("put a `\\` before each space in it"));
                }
                _ => return Err(Self::unsupported(it, name)),
            }
        }
        let (kind, pattern) = found.ok_or_else(|| it.expects("a kind and a pattern"))?;
        Ok(Self { is_negated, kind, pattern })
    }

    fn unsupported(it: &Statement<'_>, kind: &str) -> Fault {
        Fault::unsupported(format!("`{} {kind}`", it.name), "expect a `string` or an `rstring`")
    }

    /// The key of a step that asks the same of some text, and its value.
    fn as_key(&self, it: &Statement<'_>) -> Result<(&'static str, String), Fault> {
        let pattern = self.pattern.to_owned();
        Ok(match (self.kind, self.is_negated) {
            ("string", false) => ("expect", pattern),
            ("rstring", false) => ("expect_regex", pattern),
            ("binary", false) => ("expect_hex", pattern),
            ("string", true) => ("reject_regex", regex::escape(values::literal(&pattern)?)),
            ("rstring", true) => ("reject_regex", pattern),
            ("binary", true) => {
                let pairs = values::literal(&pattern)?.as_bytes().chunks(2);
                (
                    "reject_regex",
                    pairs.map(|it| format!("\\x{}", String::from_utf8_lossy(it))).collect(),
                )
            }
            (kind, _) => return Err(Self::unsupported(it, kind)),
        })
    }
}
