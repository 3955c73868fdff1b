//! The peers' configurations, each the fastest that does the same work as Stillwell's.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use stillwell_scratch::{free_port, unprivileged};

use super::{CIPHER, CURVE, Protocol, Site};
use crate::rig::program;

/// Without resumption, OpenSSL would still spend time on tickets that it will not honour.
const NO_TICKETS: &str = "openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = defaults
[defaults]
NumTickets = 0
";

fn only_if(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

pub(super) fn haproxy(site: &Site) -> Result<Command> {
    let Site { setup, port, .. } = site;
    let mut tls = String::new();
    if setup.has_tls {
        tls = format!(
            "ssl crt {} alpn h2,http/1.1 ssl-min-ver TLSv1.3 ciphersuites {CIPHER} \
             curves {CURVE} no-tls-tickets",
            site.rig.certificate()?.display()
        );
    }
    let limit = setup.connections.map(|count| format!("maxconn {count}")).unwrap_or_default();
    let mut lines = vec![
        format!("global\nnbthread {}\nmaxconn 9000\ntune.ssl.cachesize 0", setup.workers),
        // By default it closes idle connections once they take a quarter of its descriptors.
        "tune.pool-low-fd-ratio 90\ntune.pool-high-fd-ratio 95".into(),
        only_if(setup.is_bulk, "maxpipes 64\ntune.pipesize 1048576").into(),
        "defaults\ntimeout client 5m\ntimeout server 5m\ntimeout connect 1m".into(),
        format!("listen front\nbind 127.0.0.1:{port} {tls}\nbalance roundrobin"),
        only_if(setup.protocol == Protocol::Http, "mode http\nhttp-reuse always").into(),
        only_if(setup.is_bulk, "option splice-request\noption splice-response").into(),
        only_if(setup.has_access_log, "log stdout format raw daemon\noption httplog").into(),
    ];
    lines.extend(site.servers.iter().map(|at| format!("server at{at} 127.0.0.1:{at} {limit}")));
    let mut command = program("haproxy")?;
    command.env("OPENSSL_CONF", site.rig.write("openssl.cnf", NO_TICKETS)?);
    command.args(["-db", "-f"]).arg(site.rig.write("haproxy.cfg", &(lines.join("\n") + "\n"))?);
    Ok(command)
}

pub(super) fn nginx(site: &Site) -> Result<Command> {
    let Site { setup, port, rig, .. } = site;
    let mut lines = vec![
        format!("daemon off; pid {:?}; worker_processes {};", rig.path("pid"), setup.workers),
        "events { worker_connections 16384; }".into(),
        "http { keepalive_requests 1000000000;".into(),
        match setup.has_access_log {
            true => format!("access_log {:?} combined buffer=64k flush=1s;", site.log),
            false => "access_log off;".into(),
        },
    ];
    for module in ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"] {
        lines.push(format!("{module}_temp_path {:?};", rig.path(module)));
    }
    lines.push("upstream back {".into());
    lines.extend(site.servers.iter().map(|at| format!("server 127.0.0.1:{at};")));
    lines.push("keepalive 8192; keepalive_requests 1000000000; }".into());
    let tls = only_if(setup.has_tls, "ssl http2");
    lines.push(format!("server {{ listen 127.0.0.1:{port} {tls} backlog=4096 reuseport;"));
    if setup.has_tls {
        lines.push(format!(
            "ssl_certificate {0:?}; ssl_certificate_key {0:?}; ssl_protocols TLSv1.3;
             ssl_conf_command Ciphersuites {CIPHER}; ssl_ecdh_curve {CURVE};
             ssl_session_tickets off; ssl_session_cache off;",
            rig.certificate()?
        ));
    }
    lines.extend([
        "location / { proxy_pass http://back; proxy_http_version 1.1; proxy_buffering off;".into(),
        only_if(setup.is_bulk, "proxy_buffer_size 256k; proxy_buffers 4 256k;").into(),
        only_if(setup.is_bulk, "proxy_request_buffering off; client_body_buffer_size 256k;").into(),
        "proxy_set_header Connection ''; proxy_set_header Host $http_host; } } }".into(),
    ]);
    let mut command = program("nginx")?;
    command.env("OPENSSL_CONF", rig.write("openssl.cnf", NO_TICKETS)?);
    command.args(["-e", "stderr", "-c"]).arg(rig.write("nginx.conf", &lines.join("\n"))?);
    Ok(command)
}

pub(super) fn pgbouncer(site: &Site) -> Result<Command> {
    let Site { setup, port, rig, .. } = site;
    let lines = [
        format!("[databases]\nbench = host=127.0.0.1 port={}", site.servers[0]),
        format!("[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir ="),
        format!("listen_backlog = {}", setup.backlog.unwrap_or(4096)),
        format!("auth_type = {}", if setup.has_scram { "scram-sha-256" } else { "trust" }),
        format!("auth_file = {}", site.users()?.display()),
        format!("default_pool_size = {}", setup.connections.context("a pool needs a size")?),
        "pool_mode = transaction\nmax_client_conn = 12000\nserver_tls_sslmode = disable".into(),
        "log_connections = 0\nlog_disconnections = 0\nlog_stats = 0".into(),
        only_if(setup.is_bulk, "pkt_buf = 65536\n").into(),
    ];
    let mut command = unprivileged(program("pgbouncer")?, &rig.path("pgbouncer"))?;
    command.arg(rig.write("pgbouncer.ini", &lines.join("\n"))?);
    Ok(command)
}

/// It has a process for each server connection, which serves one client at a time.
pub(super) fn pgpool(site: &Site) -> Result<Command> {
    let Site { setup, port, rig, .. } = site;
    let children = setup.connections.context("a pool needs a size")?;
    let home = rig.path("pgpool");
    fs::create_dir(&home)?;
    let mut lines = vec![
        format!("listen_addresses = '127.0.0.1'\nport = {port}"),
        format!("pcp_listen_addresses = ''\npcp_port = {}", free_port()?),
        format!("backend_hostname0 = '127.0.0.1'\nbackend_port0 = {}", site.servers[0]),
        "backend_clustering_mode = 'raw'\nload_balance_mode = off\npool_passwd = ''".into(),
        format!("num_init_children = {children}"),
        format!("listen_backlog_multiplier = {}", setup.backlog.unwrap_or(4096) / children),
        format!("pid_file_name = '{}/pid'", home.display()),
    ];
    // The first was given the second's name in version 4.4.
    for key in ["socket_dir", "unix_socket_directories", "pcp_socket_dir", "logdir"] {
        lines.push(format!("{key} = '{}'\n", home.display()));
    }
    let mut command = program("pgpool")?;
    command.args(["-n", "-f"]).arg(rig.write("pgpool.conf", &lines.join("\n"))?);
    Ok(command)
}
