//! The `global` section.

use super::dispatch::Statement;
use super::settings::{self, COUNT, LITERAL, Parse, Settings, TEXT, TIME};
use super::{Context, binds, observing, resolvers, rules, server_options, values};
use crate::Config;
use crate::import::directive::{Directive, honoured, not_needed, unsupported};
use crate::import::draft::{Table, Value};
use crate::import::report::Fault;

pub(super) type Handler = fn(&Statement<'_>, &mut Context<'_, '_>) -> Result<(), Fault>;

/// What the sections say that are not proxies.
#[derive(Default)]
pub(super) struct Global {
    /// The draft begins as this.
    pub(super) draft: Table,
    pub(super) settings: Settings,
    /// What every `bind` line and every server starts from.
    pub(super) bind: Settings,
    pub(super) server: Settings,
    pub(super) resolvers: Vec<resolvers::Resolvers>,
    pub(super) rules: rules::Shared,
    pub(super) observing: observing::Shared,
}

const RATES: &str = "limit each source's rate with a stick table, or the clients with `maxconn`";

#[rustfmt::skip]
pub(super) const DIRECTIVES: &[Directive<Handler>] = &[
    honoured(&["daemon"], "going into the background, under the name `haproxy`", daemon),
    honoured(&["user", "uid"], "`user`", |it, context| top(it, context, "user")),
    honoured(&["group", "gid"], "`group`", |it, context| top(it, context, "group")),
    honoured(&["pidfile"], "`pid_file`", |it, context| top(it, context, "pid_file")),
    honoured(&["maxconn"], "`max_http_tcp_clients`, and each listener's `max_clients`", |it, context| keep(it, context, COUNT)),
    honoured(&["nbthread", "nbproc"], "`workers`, which is their product", |it, context| keep(it, context, COUNT)),
    honoured(&["hard-stop-after"], "`timeout` and `upgrade_timeout` in `[drain]`", |it, context| keep(it, context, TIME)),
    honoured(&["grace"], "`delay` in `[drain]`", |it, context| keep(it, context, TIME)),
    honoured(&["setenv", "presetenv"], "the variables of the lines below", |it, _| it.exactly::<2>("a name and a value").map(drop)),
    honoured(&["unsetenv", "resetenv"], "the variables of the lines below", |_, _| Ok(())),
    honoured(&["ca-base", "crt-base"], "the start of relative paths", |it, context| keep(it, context, TEXT)),
    honoured(&["default-path"], "nothing, if it is `current`; the others are errors", default_path),
    honoured(&["unix-bind"], "the defaults of Unix sockets", unix_bind),
    honoured(&["ssl-server-verify"], "the default of `verify`", server_verify),
    honoured(
        &[
            "ssl-default-bind-ciphers", "ssl-default-bind-ciphersuites", "ssl-default-bind-curves", "ssl-default-bind-options",
            "ssl-default-server-ciphers", "ssl-default-server-ciphersuites", "ssl-default-server-curves", "ssl-default-server-options",
        ],
        "the defaults of those options",
        tls_default,
    ),
    honoured(&["tune.bufsize"], "`max_head_size`, if it is above that key's default", |it, context| keep(it, context, |word| values::size(word).map(Value::Size))),
    honoured(&["tune.h2.max-concurrent-streams", "tune.h2.fe.max-concurrent-streams"], "a listener's `max_streams`", |it, context| keep(it, context, COUNT)),
    honoured(&["maxconnrate", "maxsessrate", "maxsslrate", "maxsslconn"], "nothing, if it is 0; a limit is an error", no_rate),
    not_needed(&["chroot"], "a reload reads its files in the running process, so confine that by `user` and systemd's `ProtectSystem`"),
    not_needed(&["tune.*", "maxpipes", "maxzlibmem", "maxcomprate", "maxcompcpuusage", "no-memory-trimming", "ssl-mode-async", "ssl-engine"], "buffers, pools and polling tune themselves"),
    not_needed(&["master-worker", "mworker-max-reloads", "close-spread-time"], "one process reloads in place, and keeps its connections"),
    not_needed(&["server-state-file", "server-state-base", "stats-file", "shm-stats-file", "shm-stats-file-max-objects"], "reloads and upgrades keep the servers' states"),
    not_needed(&["ulimit-n", "fd-hard-limit", "strict-limits"], "the limit on descriptors is raised to the hard limit"),
    not_needed(&["cpu-map", "cpu-policy", "cpu-set", "cpu-affinity", "numa-cpu-mapping", "thread-group", "thread-groups", "thread-hard-limit", "max-threads-per-group"], "the kernel places the workers"),
    not_needed(&["noepoll", "nopoll", "nokqueue", "noevports", "nosplice", "nogetaddrinfo", "noktls", "busy-polling", "no-quic", "limited-quic"], "there is one way to do each of these things"),
    not_needed(&["noreuseport"], "an address is shared only under the name `haproxy`, where `-dR` turns that off"),
    not_needed(&["spread-checks", "max-spread-checks"], "checks are always spread out in time"),
    not_needed(&["ssl-dh-param-file"], "keys are exchanged on elliptic curves only"),
    not_needed(&["ssl-load-extra-files", "ssl-load-extra-del-ext", "ssl-skip-self-issued-ca"], "a chain is sent as it is, and its key is found beside it"),
    not_needed(&["h1-case-adjust", "h1-case-adjust-file"], "the names of headers keep their case"),
    not_needed(&["h2-workaround-bogus-websocket-clients", "h1-accept-payload-with-any-method", "h1-do-not-close-on-insecure-transfer-encoding"], "the case that it is for does not arise"),
    not_needed(&["debug", "quiet", "zero-warning", "set-dumpable", "profiling.*", "anonkey", "warn-blocked-traffic-after", "force-cfg-parser-pause", "stress-level"], "it is for debugging HAProxy itself"),
    not_needed(
        &["expose-experimental-directives", "expose-deprecated-directives", "insecure-fork-wanted", "insecure-setuid-wanted", "external-check", "cluster-secret", "lua-prepend-path", "httpclient.*", "harden.*", "setcap", "localpeer", "dns-accept-family"],
        "it only prepares for features that have their own lines",
    ),
    unsupported(&["lua-load", "lua-load-per-thread"], "move the script's work into rules, or into the application"),
    unsupported(&["set-var", "set-var-fmt"], "write the value where it is used"),
    unsupported(&["issuers-chain-path", "key-base"], "put each certificate's chain and key in its own file"),
    unsupported(&["ssl-provider", "ssl-provider-path", "ssl-propquery", "ssl-security-level", "ssl-passphrase-cmd", "ssl-default-bind-sigalgs", "ssl-default-bind-client-sigalgs", "ssl-default-server-sigalgs", "ssl-default-server-client-sigalgs"], "remove it: TLS does not use OpenSSL, and has only modern algorithms"),
    unsupported(&["ocsp-update.*", "acme.*"], "renew certificates with a tool such as certbot, and reload"),
    unsupported(&["pp2-never-send-local"], "remove it, or use `send-proxy`, whose checks name their own addresses"),
    unsupported(&["http-err-codes", "http-fail-codes"], "remove it, and the usual statuses count"),
    unsupported(&["51degrees-*", "deviceatlas-*", "wurfl-*"], "detect devices in the application"),
];

/// The keys at the top of the draft that follow from several lines.
pub(super) fn finish(global: &Settings, draft: &mut Table) {
    match ["nbproc", "nbthread"].map(|name| global.limit(name)) {
        [Some(one), Some(other)]
            if let (Value::Integer(processes), Value::Integer(threads)) =
                (&one.value, &other.value) =>
        {
            let workers = processes.saturating_mul(*threads).min(Config::MAX_WORKERS.into());
            draft.put("workers", settings::recast(other, Value::Integer(workers)));
        }
        [processes, threads] => settings::put(draft, "workers", threads.or(processes)),
    }
    for (name, key) in
        [("grace", "delay"), ("hard-stop-after", "timeout"), ("hard-stop-after", "upgrade_timeout")]
    {
        if let Some(item) = global.limit(name) {
            draft.table(&["drain"], None).put(key, item.clone());
        }
    }
}

fn daemon(it: &Statement<'_>, context: &mut Context<'_, '_>) -> Result<(), Fault> {
    context.job.is_daemon = it.switch()?;
    Ok(())
}

fn top(it: &Statement<'_>, context: &mut Context<'_, '_>, key: &str) -> Result<(), Fault> {
    context.global.draft.set(key, it.one("one value")?, it.place);
    Ok(())
}

fn keep(it: &Statement<'_>, context: &mut Context<'_, '_>, parse: Parse) -> Result<(), Fault> {
    context.global.settings.0.set(&it.name, parse(it.one("one value")?)?, it.place);
    Ok(())
}

fn default_path(it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    let instead = "write whole paths, or start in that directory";
    let fault = || Fault::unsupported("a `default-path` other than `current`", instead);
    (it.arguments == ["current"]).then_some(()).ok_or_else(fault)
}

fn unix_bind(it: &Statement<'_>, context: &mut Context<'_, '_>) -> Result<(), Fault> {
    for pair in it.arguments.chunks(2) {
        match pair {
            [name, path] if name == "prefix" => {
                _ = context.global.settings.0.set("unix-bind", path, it.place)
            }
            _ => context.global.bind.read(&binds::OPTIONS, pair, it.place, &mut context.job.report),
        }
    }
    Ok(())
}

fn server_verify(it: &Statement<'_>, context: &mut Context<'_, '_>) -> Result<(), Fault> {
    let value = settings::one_of(it.one("`none` or `required`")?, &["none", "required"])?;
    context.global.server.0.set("verify", value, it.place);
    Ok(())
}

fn tls_default(it: &Statement<'_>, context: &mut Context<'_, '_>) -> Result<(), Fault> {
    let (defaults, options) = match it.name.starts_with("ssl-default-bind-") {
        true => (&mut context.global.bind, &binds::OPTIONS),
        false => (&mut context.global.server, &server_options::OPTIONS),
    };
    match it.name.rsplit('-').next().unwrap_or_default() {
        "options" => defaults.read(options, it.arguments, it.place, &mut context.job.report),
        name => _ = defaults.0.set(name, LITERAL(it.one("one list")?)?, it.place),
    }
    Ok(())
}

fn no_rate(it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    it.only_if_zero(RATES)
}
