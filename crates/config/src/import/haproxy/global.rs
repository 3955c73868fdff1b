//! The `global` section.

use std::path::Path;

use super::dispatch::Statement;
use super::settings::{self, COUNT, LITERAL, Parse, Settings, TEXT, TIME};
use super::{Context, binds, observing, resolvers, rules, server_options, values};
use crate::Config;
use crate::import::directive::{Directive, honoured};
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

pub(super) const DIRECTIVES: &[Directive<Handler>] = &[
    honoured(&["daemon"], "going into the background, under the name `haproxy`", daemon),
    honoured(&["user", "uid"], "`user`", |it, context| top(it, context, "user")),
    honoured(&["group", "gid"], "`group`", |it, context| top(it, context, "group")),
    honoured(&["pidfile"], "`pid_file`", |it, context| top(it, context, "pid_file")),
    honoured(
        &["maxconn"],
        "`max_http_tcp_clients`, and each listener's `max_clients`",
        |it, context| keep(it, context, COUNT),
    ),
    honoured(&["nbthread", "nbproc"], "`workers`, which is their product", |it, context| {
        keep(it, context, COUNT)
    }),
    honoured(
        &["hard-stop-after"],
        "`timeout` and `upgrade_timeout` in `[drain]`",
        |it, context| keep(it, context, TIME),
    ),
    honoured(&["grace"], "`delay` in `[drain]`", |it, context| keep(it, context, TIME)),
    honoured(&["setenv", "presetenv"], "the variables of the lines below", |it, _| {
        it.exactly::<2>("a name and a value").map(drop)
    }),
    honoured(&["unsetenv", "resetenv"], "the variables of the lines below", |_, _| Ok(())),
    honoured(&["ca-base", "crt-base"], "the start of relative paths", |it, context| {
        keep(it, context, TEXT)
    }),
    honoured(&["default-path"], "where relative paths start, in all of the files", default_path),
    honoured(&["unix-bind"], "the defaults of Unix sockets", unix_bind),
    honoured(&["ssl-server-verify"], "the default of `verify`", server_verify),
    honoured(
        &[
            "ssl-default-bind-ciphers",
            "ssl-default-bind-ciphersuites",
            "ssl-default-bind-curves",
            "ssl-default-bind-options",
            "ssl-default-server-ciphers",
            "ssl-default-server-ciphersuites",
            "ssl-default-server-curves",
            "ssl-default-server-options",
        ],
        "the defaults of those options",
        tls_default,
    ),
    honoured(
        &["tune.bufsize"],
        "`max_head_size`, if it is above that key's default",
        |it, context| keep(it, context, |word| values::size(word).map(Value::Size)),
    ),
    honoured(
        &["tune.h2.max-concurrent-streams", "tune.h2.fe.max-concurrent-streams"],
        "a listener's `max_streams`",
        |it, context| keep(it, context, COUNT),
    ),
    honoured(
        &["maxconnrate", "maxsessrate", "maxsslrate", "maxsslconn"],
        "nothing, if it is 0; a limit is an error",
        no_rate,
    ),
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

fn default_path(it: &Statement<'_>, context: &mut Context<'_, '_>) -> Result<(), Fault> {
    let own = it.place.file.parent().unwrap_or(Path::new(""));
    let start = match it.arguments {
        [word] if word == "current" => None,
        [word] if word == "config" => Some(own.to_owned()),
        [word] if word == "parent" => Some(own.join("..")),
        [word, path] if word == "origin" => Some(path.into()),
        _ => return Err(it.expects("`current`, `config`, `parent`, or `origin` and a path")),
    };
    if context.global.settings.is_on(&it.name) && context.job.start != start {
        return Err(Fault::unsupported("a second `default-path`", "write whole paths"));
    }
    context.global.settings.0.set(&it.name, true, it.place);
    context.job.start = start;
    Ok(())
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
