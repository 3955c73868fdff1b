//! Stillwell's configuration: its defaults, but for what the case is about.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{CIPHER, CURVE, Protocol, Site};
use crate::rig::program;

pub(super) fn command(site: &Site, binary: &Path) -> Result<Command> {
    let mut command = Command::new(binary);
    if let Some(calls) = site.setup.traced {
        // With the filter, no other call stops the process.
        command = program("strace")?;
        command.args(["-f", "--seccomp-bpf", "-o", "/dev/stderr", "-e"]);
        command.arg(format!("trace={calls}")).arg(binary);
    }
    command.arg("run").arg(site.rig.write("stillwell.toml", &configuration(site)?)?);
    Ok(command)
}

fn configuration(site: &Site) -> Result<String> {
    let setup = &site.setup;
    let (table, limit) = match setup.protocol {
        Protocol::Http => ("http", "max_connections"),
        Protocol::Tcp => ("tcp", "max_connections"),
        Protocol::Postgres => ("postgres", "pool_size"),
    };
    let mut lines = vec![
        format!("workers = {}", setup.workers),
        format!("[{table}.listener.front]"),
        format!("address = '127.0.0.1:{}'", site.port),
        "backend = 'back'".into(),
    ];
    lines.extend(setup.backlog.map(|backlog| format!("backlog = {backlog}")));
    if setup.has_scram {
        lines.push(format!("auth = 'scram-sha-256'\nusers_file = {:?}", site.users()?));
    } else if setup.protocol == Protocol::Postgres {
        lines.push("auth = 'trust'".into());
    }
    if setup.has_access_log {
        lines.push(format!("access_log.destination = {:?}", site.log));
    }
    if setup.has_tls {
        lines.push(format!("tls.certificate_file = {:?}", site.rig.certificate()?));
        lines.push(format!("tls.ciphers = ['{CIPHER}']\ntls.curves = ['{CURVE}']"));
        lines.push("tls.min_version = '1.3'\ntls.resumption = false".into());
    }
    let servers: Vec<_> = site.servers.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    lines.push(format!("[{table}.backend.back]\nservers = {servers:?}\n{}", setup.backend));
    lines.extend(setup.connections.map(|count| format!("{limit} = {count}")));
    if setup.has_admin {
        lines.push(format!("[admin]\naddress = '127.0.0.1:{}'", site.admin_port));
    }
    Ok(lines.join("\n"))
}
