//! `stats socket` and `stats timeout`.

use crate::import::directive::{self, Directive, honoured, not_needed, unsupported};
use crate::import::draft::Table;
use crate::import::haproxy::Context;
use crate::import::haproxy::dispatch::Statement;
use crate::import::haproxy::values::{self, Endpoint};
use crate::import::report::Fault;

/// Each is followed by one word. What is honoured has the key that it sets, if any.
pub(super) const OPTIONS: &[Directive<Option<&str>>] = &[
    honoured(&["level"], "`level`", Some("level")),
    honoured(&["mode"], "`socket_mode`", Some("socket_mode")),
    honoured(&["user", "uid"], "`socket_user`", Some("socket_user")),
    honoured(&["group", "gid"], "`socket_group`", Some("socket_group")),
    honoured(&["expose-fd"], "nothing, since every reload keeps the listening sockets", None),
    not_needed(&["process", "thread"], "one socket speaks for all workers"),
    not_needed(&["maxconn", "backlog"], "each stats socket takes 64 connections"),
    not_needed(&["name", "id"], "a socket is known by its address"),
    unsupported(&["severity-output"], "send the commands without it"),
    unsupported(
        &["ssl", "interface", "accept-proxy"],
        "use a Unix socket, and lead a frontend to it",
    ),
];

pub(super) fn read(it: &Statement<'_>, context: &mut Context<'_, '_>) -> Result<(), Fault> {
    let (address, options) = it.arguments.split_first().ok_or_else(|| it.expects("an address"))?;
    let address = match values::endpoint(&context.variables.expand(address)?)? {
        Endpoint::Unix(path) => {
            let prefix = context.global.settings.text("unix-bind").unwrap_or_default();
            values::unix_address(&format!("{prefix}{path}"))
        }
        Endpoint::Network { host, port: Some(port) } if host == "*" => format!("0.0.0.0:{port}"),
        Endpoint::Network { host, port: Some(port) } => format!("{host}:{port}"),
        Endpoint::Network { host, .. } if crate::import::draft::has_variable(&host) => host,
        Endpoint::Network { .. } => {
            return Err(it.expects("a whole path, or an address with a port"));
        }
    };
    let mut socket = Table::new();
    socket.set("address", address, it.place);
    for pair in
        options.chunks(2).filter(|pair| !pair[0].is_empty() && *pair != ["severity-output", "none"])
    {
        let (name, report) = (&pair[0], &mut context.job.report);
        let unknown =
            || directive::unknown("`stats socket` option", name, directive::names(OPTIONS));
        let option = directive::find(OPTIONS, name).ok_or_else(unknown)?;
        match (option.handler(name, it.place, report), pair.get(1)) {
            _ if matches!(option.kind, directive::Kind::Unsupported) => return Ok(()),
            (_, None) => return Err(Fault::new(format!("`{name}` needs a value"))),
            (Some(Some(key)), Some(value)) => _ = socket.set(key, value, it.place),
            _ => {}
        }
    }
    let sockets = &mut context.global.observing.sockets;
    // In HAProxy too, the later of two takes the path.
    sockets.retain(|known| known.value.get("address") != socket.get("address"));
    sockets.push(it.setting(socket));
    Ok(())
}

pub(super) fn timeout(it: &Statement<'_>, context: &mut Context<'_, '_>) -> Result<(), Fault> {
    let time = values::or_variable(it.one("a time")?, values::time)?;
    context.global.observing.of_sockets.set("timeout", time, it.place);
    Ok(())
}
