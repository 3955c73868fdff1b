//! From hosts, directories and ports to addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use super::definition::{Values, refuse};
use super::entries::Entry;
use super::values::{Given, with_likely_cause};
use crate::import::report::{Fault, Report};
use crate::{Address, AddressError};

/// `None` if a problem has been reported.
pub(super) fn of_listener(settings: &Values, report: &mut Report) -> Option<Vec<Address>> {
    let port = settings.get("listen_port").and_then(|given| port("listen_port", given, 0, report));
    let (hosts, directory) = (settings.get("listen_addr"), settings.get("unix_socket_dir"));
    let mut found = Vec::new();
    for (given, name) in hosts.iter().flat_map(|&given| given.members().map(move |it| (given, it)))
    {
        let everywhere = [Ipv4Addr::UNSPECIFIED.into(), IpAddr::from(Ipv6Addr::UNSPECIFIED)];
        match name {
            "*" => found.extend(everywhere.map(|ip| Some(Address::Ip((ip, port?).into())))),
            _ => found.push(check("listen_addr", given, host(name, port.unwrap_or(0)), report)),
        }
    }
    if let Some(given) = directory {
        found.push(socket("unix_socket_dir", &given.text, port?, given, report));
    }
    let mut addresses: Vec<Address> = Vec::new();
    for address in found.into_iter().collect::<Option<Vec<_>>>()? {
        if !addresses.iter().any(|known| covers(known, &address)) {
            addresses.retain(|known| !covers(&address, known));
            addresses.push(address);
        }
    }
    port.map(|_| addresses)
}

/// Whether listening on `one` leaves no room for `other`, which has the same port.
fn covers(one: &Address, other: &Address) -> bool {
    match (one, other) {
        (Address::Ip(one), Address::Ip(other)) if one.ip().is_unspecified() => {
            one.is_ipv4() == other.is_ipv4()
        }
        (Address::Ip(one), Address::Host { .. }) => one.ip() == Ipv4Addr::UNSPECIFIED,
        (Address::Host { .. }, Address::Ip(other)) if one.is_local() => {
            other.ip() == Ipv4Addr::LOCALHOST || other.ip() == Ipv6Addr::LOCALHOST
        }
        _ => one == other,
    }
}

/// Those of a database or a peer. Without a `host`, it is in `directory`. `None` if a problem has
/// been reported.
pub(super) fn of_entry(
    entry: &Entry,
    usual_port: u16,
    directory: Option<&Given>,
    report: &mut Report,
) -> Option<Vec<Address>> {
    let own = entry.values.get("port");
    let port = own.map_or(Some(usual_port), |given| port("port", given, 1, report))?;
    let Some(given) = entry.values.get("host").filter(|it| it.members().next().is_some()) else {
        if directory.is_none() && !entry.is_faulty {
            report.error(&entry.place, Fault::new("this line needs a `host`"));
        }
        let directory = directory?;
        return Some(vec![socket("unix_socket_dir", &directory.text, port, directory, report)?]);
    };
    let mut addresses = Vec::new();
    for name in given.members() {
        let address = match name {
            _ if name.starts_with(['/', '@']) => socket("host", name, port, given, report),
            // The kernel takes these for loopback.
            "0.0.0.0" => Some(Address::Ip((Ipv4Addr::LOCALHOST, port).into())),
            "::" => Some(Address::Ip((Ipv6Addr::LOCALHOST, port).into())),
            _ => check("host", given, host(name, port), report),
        }?;
        addresses.extend((!addresses.contains(&address)).then_some(address));
    }
    Some(addresses)
}

fn port(name: &str, given: &Given, least: u16, report: &mut Report) -> Option<u16> {
    let port = u16::try_from(given.number()).ok().filter(|&port| port >= least);
    let fault = || Fault::new(format!("`{name}` must be from {least} to 65535"));
    port.or_else(|| report.check(given.place.as_ref()?, Err(fault())))
}

fn host(name: &str, port: u16) -> Result<Address, AddressError> {
    if name.contains(':') {
        let address = format!("[{name}]:{port}").parse().map(Address::Ip);
        return address.map_err(|_| AddressError::HostName);
    }
    match name.parse::<Ipv4Addr>() {
        Ok(ip) => Ok(Address::Ip((ip, port).into())),
        Err(_) => crate::address::check_host_name(name)
            .map(|()| Address::Host { name: name.to_ascii_lowercase(), port }),
    }
}

fn socket(
    name: &str,
    directory: &str,
    port: u16,
    given: &Given,
    report: &mut Report,
) -> Option<Address> {
    if directory.starts_with('@') {
        refuse("@NAME", given, report);
        return None;
    }
    check(name, given, Address::unix(Path::new(directory).join(format!(".s.PGSQL.{port}"))), report)
}

fn check(
    name: &str,
    given: &Given,
    address: Result<Address, AddressError>,
    report: &mut Report,
) -> Option<Address> {
    let fault =
        |error| with_likely_cause(Fault::new(format!("invalid `{name}`: {error}")), &given.text);
    address.map_or_else(|error| report.check(given.place.as_ref()?, Err(fault(error))), Some)
}
