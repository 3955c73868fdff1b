//! Commands that could not run, or not safely.

use std::ffi::OsStr;

use super::{Commands, Script};
use crate::postgres::{Backend, Section};
use crate::{KeyPath, Server, Violation};

pub(crate) fn violations(table: &KeyPath, backend: &Backend) -> Vec<Violation> {
    let unsafe_values = (backend.commands.by_key()).filter_map(|(key, script)| {
        second_shell(table.join(key), script, &backend.pooling.servers)
    });
    without_effect(table, backend).into_iter().chain(unsafe_values).collect()
}

fn without_effect(table: &KeyPath, backend: &Backend) -> Option<Violation> {
    let commands = &backend.commands;
    let Some((key, _)) = commands.by_key().next() else {
        let message = "`command_timeout` has no effect without a command";
        let help = "it limits `failover_command`, `follow_primary_command` and `failback_command`; \
                    queries are limited by a listener's `query_timeout`";
        return (commands.timeout != Commands::default().timeout)
            .then(|| Violation::new(table.join("command_timeout"), message).help(help));
    };
    if backend.cluster.monitor.is_none() {
        let violation = Violation::new(table.join(key), format!("`{key}` needs a `monitor`"));
        return Some(violation.help("it is the monitor that finds a server lost, or back"));
    }
    (commands.follow_primary.is_some() && backend.pooling.servers.len() == 1).then(|| {
        let message = "`follow_primary_command` has no effect with only one server";
        Violation::new(table.join("follow_primary_command"), message)
    })
}

/// Is reported for the later of the two backends.
pub(crate) fn shared_server(section: &Section, name: &str, backend: &Backend) -> Option<Violation> {
    let (key, _) = backend.commands.by_key().next()?;
    let mut earlier = section.backend.iter().take_while(|(other, _)| *other != name);
    earlier.find_map(|(other_name, other)| {
        let (other_key, _) = other.commands.by_key().next()?;
        let is_shared =
            |server: &&Server| other.pooling.servers.iter().any(|it| it.address == server.address);
        let address = &backend.pooling.servers.iter().find(is_shared)?.address;
        let message =
            format!("backends `{other_name}` and `{name}` both have commands for {address}");
        let violation = Violation::new(KeyPath::of(&["postgres", "backend", name, key]), message);
        Some(
            violation
                .related(KeyPath::of(&["postgres", "backend", other_name, other_key]))
                .help("each could promote a different standby, so give the commands to only one"),
        )
    })
}

/// Every value comes from the configuration, so all that a second shell could be given are known.
fn second_shell(key: KeyPath, script: &Script, servers: &[Server]) -> Option<Violation> {
    script.parsed_again().find_map(|(placeholder, program)| {
        let id = (0..servers.len()).find(|&id| !is_plain(&placeholder.value(servers, Some(id))))?;
        let message = format!(
            "`{}` passes `%{}` through `{program}`, where its value for server {id} would be \
             shell syntax",
            key.name(),
            placeholder.letter
        );
        let help =
            "keep the value to letters, digits and `_-./:,+@`, or call a script that quotes it";
        Some(Violation::new(key.clone(), message).help(help))
    })
}

fn is_plain(value: &OsStr) -> bool {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-./:,+@".contains(byte);
    value.as_encoded_bytes().iter().all(is_plain)
}
