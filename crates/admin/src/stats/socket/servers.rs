//! The commands about one server.

use std::net::{IpAddr, SocketAddr};

use stillwell_config::Config;
use stillwell_config::balance::ServerState;
use stillwell_config::stats::Level;

use super::Session;
use super::commands::DENIED;
use crate::stats::orders::Order;
use crate::stats::survey::{Proxy, Server, is_meant};

const MAX_WEIGHT: u32 = stillwell_config::Server::MAX_WEIGHT;

/// What to do, if anything, and what to say once it is done.
type Plan = Result<(Option<Order>, String), &'static str>;

impl Session {
    /// `None` if `words` are no such command.
    pub(super) async fn about_a_server(
        &self,
        words: &[&str],
        level: Level,
        config: &Config,
        proxies: &[Proxy<'_>],
    ) -> Option<Result<String, String>> {
        let (plan, arguments): (fn(&Server<'_>, &[&str]) -> Plan, _) = match words {
            ["get", "weight", rest @ ..] => {
                return Some(find(proxies, rest).map(|Server { report, config, .. }| {
                    format!("{} (initial {})\n", report.row.weight, config.weight)
                }));
            }
            ["set", "server", rest @ ..] => (set_server, rest),
            ["set", "weight", rest @ ..] => (set_weight, rest),
            ["enable", "server", rest @ ..] => {
                (|_, _| silently(Order::State(ServerState::Ready)), rest)
            }
            ["disable", "server", rest @ ..] => {
                (|_, _| silently(Order::State(ServerState::Maintenance)), rest)
            }
            ["shutdown", "sessions", "server", rest @ ..] => {
                (|_, _| silently(Order::EndSessions), rest)
            }
            ["enable", "health", rest @ ..] => (enable_health, rest),
            ["disable", "health", rest @ ..] => {
                (|_, _| Err("Checks stop only for a server in maintenance."), rest)
            }
            ["enable", "agent", rest @ ..] => {
                (|_, _| Err("Agent was not configured on this server, cannot enable."), rest)
            }
            ["disable", "agent", rest @ ..] => (|_, _| Ok((None, String::new())), rest),
            _ => return None,
        };
        let outcome = async {
            if level < Level::Admin {
                return Err(DENIED.to_owned());
            }
            let server = find(proxies, arguments)?;
            let (order, answer) = plan(server, &arguments[1..]).map_err(|it| format!("{it}\n"))?;
            let Some(order) = order else { return Ok(answer) };
            let given = order.give(server, config, &self.statistics.operations, &self.caller).await;
            given.map(|()| answer).map_err(|refusal| format!("{refusal}\n"))
        };
        Some(outcome.await)
    }
}

fn find<'p, 'c>(proxies: &'p [Proxy<'c>], arguments: &[&str]) -> Result<&'p Server<'c>, String> {
    let names = arguments.first().and_then(|it| it.split_once('/'));
    let (backend, server) = names.ok_or("Require 'backend/server'.\n")?;
    let found = proxies.iter().find(|it| is_meant(backend, it.name, it.id));
    let back = found.and_then(|it| it.back.as_ref()).ok_or("No such backend.\n")?;
    Ok(back.server(server).ok_or("No such server.\n")?)
}

fn silently(order: Order) -> Plan {
    Ok((Some(order), String::new()))
}

/// Nothing turns a server's checks off, so there is nothing to undo.
fn enable_health(server: &Server<'_>, _: &[&str]) -> Plan {
    let plan = server.schedule.map(|_| (None, String::new()));
    plan.ok_or("Health check was not configured on this server, cannot enable.")
}

fn set_server(server: &Server<'_>, arguments: &[&str]) -> Plan {
    match arguments {
        ["state", rest @ ..] => silently(
            (rest.first().and_then(|word| Order::of_state(word)))
                .ok_or("'set server <srv> state' expects 'ready', 'drain' and 'maint'.")?,
        ),
        ["weight", rest @ ..] => set_weight(server, rest),
        ["addr", address] => set_address(server, address, None),
        ["addr", address, "port", port] => set_address(server, address, Some(port)),
        _ => Err("usage: set server <backend>/<server> addr | state | weight"),
    }
}

fn set_weight(server: &Server<'_>, arguments: &[&str]) -> Plan {
    let text = arguments.first().ok_or("Require <weight> or <weight%>.")?;
    let weight = match text.strip_suffix('%').map(str::parse::<u32>) {
        Some(Ok(percent)) => (server.config.weight.saturating_mul(percent) / 100).min(MAX_WEIGHT),
        Some(Err(_)) => return Err("Relative weight must be positive."),
        None => (text.parse().ok().filter(|&weight| weight <= MAX_WEIGHT))
            .ok_or("Absolute weight can only be between 0 and 256 inclusive.")?,
    };
    silently(Order::Weight(weight))
}

fn set_address(server: &Server<'_>, address: &str, port: Option<&str>) -> Plan {
    let old = server.report.row.address.parse::<SocketAddr>().ok();
    let old_port = old.map(|it| it.port()).or(server.config.address.port());
    let old_port = old_port.ok_or("A server on a Unix socket cannot be given an address.")?;
    let ip =
        address.parse::<IpAddr>().ok().filter(|it| !it.is_unspecified()).ok_or("Invalid addr.")?;
    let new_port = port.map_or(Some(old_port), |it| it.parse().ok().filter(|&port| port != 0));
    let new_port = new_port.ok_or("provided port is not an integer from 1 to 65535.")?;
    let mut answer = match old.map(|it| it.ip()) {
        Some(old) if old == ip => "no need to change the addr".to_owned(),
        old => format!(
            "IP changed from '{}' to '{ip}'",
            old.map_or("(none)".into(), |it| it.to_string())
        ),
    };
    match port {
        Some(_) if new_port == old_port => answer += ", no need to change the port",
        Some(_) => answer += &format!(", port changed from '{old_port}' to '{new_port}'"),
        None => {}
    }
    Ok((Some(Order::Move((ip, new_port).into())), answer + " by 'stats socket command'\n"))
}
