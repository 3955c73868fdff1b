//! What the machine's own files say about names. As in libc, a line that makes no sense is skipped.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::{fs, io};

use stillwell_config::dns::Dns;

/// Whom to ask, and for which full names.
#[derive(Debug, PartialEq)]
pub(super) struct Search {
    pub(super) nameservers: Vec<SocketAddr>,
    domains: Vec<String>,
    ndots: usize,
}

impl Search {
    /// The name servers, and what `dns` leaves open, come from the text of a `resolv.conf`.
    pub(super) fn new(dns: &Dns, resolv_conf: &str) -> Self {
        let (mut nameservers, mut domains, mut ndots) = (Vec::new(), Vec::new(), 1);
        for mut words in lines(resolv_conf) {
            match words.next() {
                Some("nameserver") => nameservers.extend(
                    words.next().and_then(address).map(|ip| SocketAddr::new(ip, Dns::PORT)),
                ),
                Some("search" | "domain") => domains = words.map(str::to_owned).collect(),
                Some("options") => {
                    let value = words.rev().find_map(|it| it.strip_prefix("ndots:")?.parse().ok());
                    ndots = value.unwrap_or(ndots);
                }
                _ => {}
            }
        }
        if nameservers.is_empty() {
            nameservers.push((Ipv4Addr::LOCALHOST, Dns::PORT).into());
        }
        Self {
            nameservers,
            domains: dns.search.clone().unwrap_or(domains),
            ndots: dns.ndots.unwrap_or(ndots) as usize,
        }
    }

    /// In the order in which they are tried, each with its final dot.
    pub(super) fn full_names(&self, name: &str) -> Vec<String> {
        if name.ends_with('.') {
            return vec![name.to_owned()];
        }
        let domains = self.domains.iter().map(|domain| domain.trim_matches('.'));
        let mut names: Vec<_> = (domains.filter(|domain| !domain.is_empty()))
            .map(|domain| format!("{name}.{domain}."))
            .collect();
        let place = if name.matches('.').count() >= self.ndots { 0 } else { names.len() };
        names.insert(place, format!("{name}."));
        names
    }
}

/// Every address that the text of a hosts file gives `name`.
pub(super) fn in_hosts(hosts: &str, name: &str) -> Vec<IpAddr> {
    let name = name.trim_end_matches('.');
    let is_name = |word: &str| word.trim_end_matches('.').eq_ignore_ascii_case(name);
    let entry = |mut words: std::str::SplitWhitespace<'_>| {
        let first = words.next()?;
        words.any(is_name).then(|| address(first))?
    };
    lines(hosts).filter_map(entry).collect()
}

/// A file that is missing or forbidden is empty. Other faults pass, such as a lack of descriptors,
/// and must not send the lookup elsewhere meanwhile.
pub(super) fn read(path: &Path) -> io::Result<String> {
    use io::ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied};
    match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) => match error.kind() {
            NotFound | PermissionDenied | IsADirectory | NotADirectory => Ok(String::new()),
            _ => Err(error),
        },
    }
}

fn lines(text: &str) -> impl Iterator<Item = std::str::SplitWhitespace<'_>> {
    text.lines().map(|line| line.split(['#', ';']).next().unwrap_or_default().split_whitespace())
}

fn address(word: &str) -> Option<IpAddr> {
    word.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_resolv_conf_gives_what_it_can() {
        let text = "# comment\nnameserver\nnameserver bad\nnameserver 10.0.0.2 # ours\r\n\0\n\
                    domain old\nsearch a.example b.example. .\noptions edns0 ndots:x ndots:2\n";
        let search = Search::new(&Dns::default(), text);
        assert_eq!(search.nameservers, ["10.0.0.2:53".parse().unwrap()]);
        assert_eq!(search.full_names("db.x"), ["db.x.a.example.", "db.x.b.example.", "db.x."]);
        assert_eq!(search.full_names("db.x.y")[0], "db.x.y.");
        assert_eq!(search.full_names("db."), ["db."]);
    }

    #[test]
    fn without_a_resolv_conf_this_machine_is_asked() {
        let search = Search::new(&Dns::default(), &read(Path::new("/no/such/file")).unwrap());
        assert_eq!(search.nameservers, ["127.0.0.1:53".parse().unwrap()]);
        assert_eq!(search.full_names("db"), ["db."]);
    }

    #[test]
    fn a_hosts_file_gives_every_line_that_has_the_name() {
        let hosts = "10.0.0.1 web My_App # db\nbad my_app\n10.0.0.2 db\n::1\tmy_app.\n10.0.0.3\n";
        let found = in_hosts(hosts, "my_app");
        assert_eq!(found, ["10.0.0.1", "::1"].map(|text| address(text).unwrap()));
    }
}
