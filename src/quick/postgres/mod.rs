//! `stillwell postgres`.

mod encryption;
mod target;

use anyhow::{Context, Result, ensure};
use stillwell_config::postgres::{Auth, Backend, Listener, UsersFile};
use stillwell_config::{Address, Secret};

use self::target::Target;
use super::connect::{self, Login};
use super::{NAME, addresses};
use crate::cli;

const LISTEN_PORT: u16 = 6432;

pub(crate) fn run(arguments: &cli::Postgres) -> Result<()> {
    let mut target = Target::default();
    for (index, text) in arguments.servers.iter().enumerate() {
        target.add(text).with_context(|| super::which_server(index, arguments.servers.len()))?;
    }
    let config = |held| {
        let mut config = super::base(&arguments.common)?;
        config.postgres.listener.insert(NAME.into(), listener(arguments, held, &target)?);
        config.postgres.backend.insert(NAME.into(), backend(arguments, &target)?);
        Ok(config)
    };
    super::serve(config, |proxy| {
        let line = connect::psql(&proxy.address("postgres")?, &target.login)?;
        let note = match arguments.auth {
            Auth::Server => {
                "\nLog in with your PostgreSQL password. \
                 If the server asks for none, start Stillwell with --auth trust.\n"
            }
            _ => "",
        };
        Some(format!("\nConnect with:\n\n    {line}\n{note}"))
    })
}

fn listener(arguments: &cli::Postgres, held: Option<Address>, target: &Target) -> Result<Listener> {
    let addresses = addresses::listeners(&arguments.listen, held, LISTEN_PORT, &target.servers)?;
    let addresses: Vec<Address> = (addresses.into_iter())
        .map(|address| target::socket_in_directory(address, LISTEN_PORT).context("--listen"))
        .collect::<Result<_>>()?;
    ensure!(
        addresses.iter().all(|address| connect::psql(address, &Login::default()).is_some()),
        "--listen: clients look for a socket named .s.PGSQL.PORT; give that, or an existing directory"
    );
    let auth = arguments.auth;
    ensure!(
        !auth.needs_users() || arguments.users_file.is_some(),
        "--auth {auth} needs --users-file"
    );
    let users = arguments.users_file.as_deref().map(UsersFile::load).transpose()?;
    Ok(Listener { auth, users, ..Listener::new(addresses, NAME) })
}

fn backend(arguments: &cli::Postgres, target: &Target) -> Result<Backend> {
    let mut backend = Backend::new(target.servers.clone());
    backend.pool_mode = arguments.pool_mode;
    backend.pool_size = arguments.pool_size;
    backend.pooling.max_connections = arguments.common.max_connections;
    backend.pooling.connect_timeout =
        target.connect_timeout.unwrap_or(backend.pooling.connect_timeout);
    backend.tls = target.encryption.load()?;
    backend.password = target.password.clone();
    if let Some(file) = &arguments.password_file {
        ensure!(
            backend.password.is_none(),
            "give a password in the URL or by --password-file, not both"
        );
        backend.password = Some(Secret::load(file)?);
    }
    Ok(backend)
}
