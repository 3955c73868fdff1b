//! `stillwell http`.

use anyhow::{Context, Result, bail, ensure};
use stillwell_config::http::{Backend, Listener};
use stillwell_config::tls::ServerTls;
use stillwell_config::{Address, Config};

use super::url::Url;
use super::{NAME, addresses, connect};
use crate::cli;

const SERVER_PORT: u16 = 80;
const SERVER_TLS_PORT: u16 = 443;
const LISTEN_PORT: u16 = 8080;

pub(crate) fn run(arguments: &cli::Http) -> Result<()> {
    super::serve(
        |held| config(arguments, held),
        |proxy| {
            Some(format!(
                "\nConnect with:\n\n    {}\n",
                connect::curl(&proxy.address("http")?, "/")
            ))
        },
    )
}

fn config(arguments: &cli::Http, held: Option<Address>) -> Result<Config> {
    let count = arguments.servers.len();
    let (servers, uses_tls): (Vec<_>, Vec<_>) = (arguments.servers.iter().enumerate())
        .map(|(index, text)| server(text).with_context(|| super::which_server(index, count)))
        .collect::<Result<_>>()?;
    let is_encrypted = uses_tls.contains(&true);
    ensure!(
        !is_encrypted || !uses_tls.contains(&false),
        "either all of the servers begin with https://, or none"
    );
    let listener =
        Listener::new(addresses::listeners(&arguments.listen, held, LISTEN_PORT, &servers)?, NAME);
    let mut backend = Backend::new(servers);
    backend.approach.tls = is_encrypted.then(ServerTls::default);
    backend.reuse = arguments.reuse;
    backend.pooling.max_connections = arguments.common.max_connections;

    let mut config = super::base(&arguments.common)?;
    config.http.listener.insert(NAME.into(), listener);
    config.http.backend.insert(NAME.into(), backend);
    Ok(config)
}

/// Tells too whether the server is to be spoken to over TLS.
fn server(text: &str) -> Result<(Address, bool)> {
    let Some(url) = Url::split(text)? else {
        let is_path = text.starts_with(['/', '.']) || text.starts_with("unix:");
        let text = if is_path { text } else { text.trim_end_matches('/') };
        return Ok((addresses::server(text, SERVER_PORT)?, false));
    };
    let (port, uses_tls) = match url.scheme.as_str() {
        "http" => (SERVER_PORT, false),
        "https" => (SERVER_TLS_PORT, true),
        "postgres" | "postgresql" => bail!("this is a PostgreSQL URL; use `stillwell postgres`"),
        _ => bail!("the URL must begin with http:// or https://"),
    };
    ensure!(
        url.login.is_none(),
        "the URL has a user or password, which would not be added to requests"
    );
    ensure!(
        url.path.is_empty() && url.query.is_empty(),
        "the URL has a path or a query, but requests keep their own; give only the host and port"
    );
    Ok((addresses::server(url.hosts, port)?, uses_tls))
}
