//! The commands of a failover.

use super::monitor;
use super::nodes::Node;
use super::settings::{Given, Settings};
use crate::import::draft::Table;
use crate::import::report::Report;

const PLACEHOLDERS: &str = "dhpDmHrRMPNS%";

/// Tells whether there is any.
pub(super) fn add(
    settings: &Settings,
    nodes: &[Node],
    has_standbys: bool,
    report: &mut Report,
    table: &mut Table,
) -> bool {
    let is_automatic = monitor::fails_over(settings, nodes);
    let mut has_any = false;
    for name in ["failover_command", "follow_primary_command", "failback_command"] {
        let command = settings.text(name);
        let why_idle = match () {
            () if command.value.trim().is_empty() => continue,
            () if !is_automatic => "no health check, error or shutdown is set to cause a failover",
            () if !nodes.iter().any(|node| node.allows_failover) => "no node allows a failover",
            () if name == "follow_primary_command" && !has_standbys => "there is no standby",
            () => {
                translate(command, report).put(table, name);
                has_any = true;
                continue;
            }
        };
        command.notice(report, &format!("`{name}` is never run: {why_idle}"));
    }
    if has_any {
        table.imply("command_timeout", "off");
    }
    has_any
}

/// pgpool-II drops a `%` code that it doesn't know.
fn translate(command: Given<String>, report: &mut Report) -> Given<String> {
    let (mut text, mut rest) = (String::new(), command.value.chars());
    while let Some(next) = rest.next() {
        match (next == '%').then(|| rest.next().unwrap_or('%')) {
            None => text.push(next),
            Some(letter) if PLACEHOLDERS.contains(letter) => text.extend(['%', letter]),
            Some(letter) => command.notice(
                report,
                &format!("`%{letter}` is dropped, as in pgpool-II; `%%` is a percent sign"),
            ),
        }
    }
    if text.contains("pcp_") {
        command
            .notice(report, "there is no PCP port, so the `pcp_` call in this command will fail");
    }
    command.map(|_| text)
}
