//! Addresses as they are typed on a command line, where more may be left out than in a file.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path;

use anyhow::{Context, Result};
use stillwell_config::{Address, AddressError};

/// How many ports are tried, from the default up.
const PORTS_TRIED: u16 = 20;

/// As [`listener`], but `:PORT` is on loopback too.
pub(super) fn server(text: &str, default_port: u16) -> Result<Address> {
    listener(text.strip_prefix(':').filter(|port| is_number(port)).unwrap_or(text), default_port)
}

/// Besides a file's forms, takes a port alone (on loopback), a host alone and `./socket`.
pub(crate) fn listener(text: &str, default_port: u16) -> Result<Address> {
    let bare_ip = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let address = if let Ok(ip) = bare_ip.parse::<IpAddr>() {
        SocketAddr::new(ip, default_port).into()
    } else if is_number(text) {
        format!("127.0.0.1:{text}").parse()?
    } else if text.starts_with("./") || text.starts_with("../") {
        Address::unix(text)?
    } else {
        match text.parse() {
            Err(AddressError::NoPort) => format!("{text}:{default_port}").parse(),
            parsed => parsed,
        }?
    };
    match address {
        Address::Unix(path) => Ok(Address::unix(path::absolute(path)?)?),
        address => Ok(address),
    }
}

/// What `--listen` gave. Without it, the address that is `held` already, or else the first loopback
/// port from `default_port` up that is free, and is not that of a server which has yet to start.
pub(super) fn listeners(
    given: &[String],
    held: Option<Address>,
    default_port: u16,
    servers: &[Address],
) -> Result<Vec<Address>> {
    if !given.is_empty() {
        return given.iter().map(|text| listener(text, default_port).context("--listen")).collect();
    }
    if let Some(held) = held {
        return Ok(vec![held]);
    }
    let is_a_servers =
        |port| servers.iter().any(|server| server.is_local() && server.port() == Some(port));
    let last = default_port + PORTS_TRIED - 1;
    let free = (default_port..=last)
        .filter(|&port| !is_a_servers(port))
        .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .find(|address| TcpListener::bind(address).is_ok())
        .with_context(|| {
            format!("no port from {default_port} to {last} is free; choose one with --listen")
        })?;
    Ok(vec![free.into()])
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_out_of_a_server_is_filled_in() {
        for (typed, meant) in [
            ("db", "db:5432"),
            ("db:1", "db:1"),
            ("10.0.0.1", "10.0.0.1:5432"),
            ("::1", "[::1]:5432"),
            ("[::1]", "[::1]:5432"),
            ("7000", "127.0.0.1:7000"),
            (":7000", "127.0.0.1:7000"),
        ] {
            assert_eq!(server(typed, 5432).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn the_default_listener_avoids_a_busy_port_and_the_servers_own() {
        let first = stillwell_scratch::free_port().unwrap();
        let _busy = TcpListener::bind((Ipv4Addr::LOCALHOST, first)).unwrap();
        let servers = [server("localhost", first + 1).unwrap()];
        assert!(listeners(&[], None, first, &servers).unwrap()[0].port() > Some(first + 1));
    }
}
