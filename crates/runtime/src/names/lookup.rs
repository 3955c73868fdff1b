//! One lookup of one name: the hosts file, and then the name servers for each search domain.
//!
//! The search is ours, not the resolver library's, which moves on to the next domain after any
//! error. During an outage that could turn a name into another host's.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;
use std::{fmt, io};

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError, NoRecords};
use hickory_resolver::proto::op::ResponseCode;
use hickory_resolver::proto::rr::{Name, RecordType};
use stillwell_config::Address;
use stillwell_config::dns::{Dns, Family};
use tokio::net::lookup_host;
use tokio::time::timeout;

use super::record::{Found, Miss};
use super::system::{self, Search};

/// Stands in for the TTL that a hosts file does not have.
const HOSTS_TTL: Duration = Duration::from_secs(5);
/// Some name servers never answer for one family, which must not hold up the preferred.
const OTHER_FAMILY_PATIENCE: Duration = Duration::from_millis(250);

/// One family's addresses, and their TTL.
type Addresses = (Vec<IpAddr>, Duration);

#[derive(Clone)]
pub(super) struct Question {
    pub(super) full_name: String,
    /// It gave the last good answer.
    is_source: bool,
}

/// `source` is the full name that gave the last good answer. The files are read anew each time.
pub(super) async fn look_up(name: &str, source: Option<&str>, dns: &Dns) -> Result<Found, Miss> {
    let listed = match &dns.hosts_file {
        Some(path) => system::in_hosts(&read(path).await?, name),
        None => Vec::new(),
    };
    if !listed.is_empty() {
        let (ipv4, ipv6) = listed.into_iter().partition(IpAddr::is_ipv4);
        let source = name.to_owned();
        return Ok(Found { source, ipv4: Some(ipv4), ipv6: Some(ipv6), ttl: HOSTS_TTL });
    }
    search(name, source, dns, |server, question| ask(server, question, dns)).await
}

/// Has `ask` put the question for each full name of `name`, until one is there.
pub(super) async fn search<T, F: Future<Output = Result<T, Miss>>>(
    name: &str,
    source: Option<&str>,
    dns: &Dns,
    ask: impl Fn(SocketAddr, Question) -> F,
) -> Result<T, Miss> {
    let mut search = Search::new(dns, &read(&dns.resolv_conf).await?);
    let is_excepted = dns.system_names.iter().flatten().any(|it| it == name);
    if let Some(own) = dns.nameservers.as_ref().filter(|_| !is_excepted) {
        search.nameservers = locate(own, dns.timeout).await?;
    }
    let mut worst = Miss::NotFound;
    for full_name in search.full_names(name) {
        let question = Question { is_source: source == Some(&full_name), full_name };
        match ask_in_turn(&mut search.nameservers, |server| ask(server, question.clone())).await {
            Err(Miss::NotFound) => {}
            Err(miss @ Miss::Failed(_)) if !question.is_source => worst = miss,
            result => return result,
        }
    }
    Err(worst)
}

/// The system finds those that are names, and one that it can't find is left out.
async fn locate(nameservers: &[Address], patience: Duration) -> Result<Vec<SocketAddr>, Miss> {
    let mut found = Vec::new();
    for nameserver in nameservers {
        match nameserver {
            Address::Ip(address) => found.push(*address),
            Address::Host { name, port } => {
                let lookup = timeout(patience, lookup_host((name.as_str(), *port))).await;
                found.extend(lookup.into_iter().flatten().flatten());
            }
            Address::Unix(_) => {}
        }
    }
    if found.is_empty() { Err(failed("no name server's own name resolves")) } else { Ok(found) }
}

async fn read(path: &Path) -> Result<String, Miss> {
    let owned = path.to_owned();
    let text = tokio::task::spawn_blocking(move || system::read(&owned)).await;
    text.unwrap_or_else(|error| Err(io::Error::other(error)))
        .map_err(|error| failed(format_args!("cannot read {}: {error}", path.display())))
}

/// Leaves the name server that has answered in front, for the rest of the search.
async fn ask_in_turn<T, F: Future<Output = Result<T, Miss>>>(
    servers: &mut [SocketAddr],
    ask: impl Fn(SocketAddr) -> F,
) -> Result<T, Miss> {
    let mut worst = Miss::TimedOut;
    for _ in 0..servers.len() {
        match ask(servers[0]).await {
            Err(Miss::TimedOut) => {}
            Err(miss @ Miss::Failed(_)) => worst = miss,
            result => return result,
        }
        servers.rotate_left(1);
    }
    Err(worst)
}

async fn ask(server: SocketAddr, question: Question, dns: &Dns) -> Result<Found, Miss> {
    // A search domain may make a name too long to exist.
    let name = Name::from_ascii(&question.full_name).or(Err(Miss::NotFound))?;
    let resolver = resolver(server, dns.timeout).map_err(failed)?;
    let kinds = match dns.prefer {
        Family::Ipv4 => [RecordType::A, RecordType::AAAA],
        Family::Ipv6 => [RecordType::AAAA, RecordType::A],
    };
    let [preferred, other] = kinds.map(|kind| ask_family(&resolver, &name, kind, dns.timeout));
    let (mut preferred, mut other) = (pin!(preferred), pin!(other));
    let (preferred, other) = tokio::select! {
        first = &mut other => (preferred.await, first),
        first = &mut preferred => {
            let patience = if has_any(&first) { OTHER_FAMILY_PATIENCE } else { dns.timeout };
            (first, timeout(patience, other).await.unwrap_or(Err(Miss::TimedOut)))
        }
    };
    if !has_any(&preferred) && !has_any(&other) {
        // The other family's fault counts only for a name that is known to be there, since a
        // search must get past one that is not.
        let doubt = other.err().filter(|_| question.is_source);
        return Err(preferred.err().or(doubt).unwrap_or(Miss::NotFound));
    }
    let ttls = [&preferred, &other].into_iter().flatten().map(|(_, ttl)| *ttl);
    let ttl = ttls.min().unwrap_or_default();
    let [preferred, other] = [preferred, other].map(|answer| answer.ok().map(|found| found.0));
    let (ipv4, ipv6) = match dns.prefer {
        Family::Ipv4 => (preferred, other),
        Family::Ipv6 => (other, preferred),
    };
    Ok(Found { source: question.full_name, ipv4, ipv6, ttl })
}

fn has_any(answer: &Result<Addresses, Miss>) -> bool {
    answer.as_ref().is_ok_and(|(addresses, _)| !addresses.is_empty())
}

/// That there are none is an answer too.
async fn ask_family(
    resolver: &TokioResolver,
    name: &Name,
    kind: RecordType,
    patience: Duration,
) -> Result<Addresses, Miss> {
    match timeout(patience, resolver.lookup(name.clone(), kind)).await {
        Ok(Ok(lookup)) => {
            let records = lookup.answers();
            let addresses = records.iter().filter(|record| record.record_type() == kind);
            let ttl = records.iter().map(|record| record.ttl).min().unwrap_or(u32::MAX);
            let addresses = addresses.filter_map(|record| record.data.ip_addr()).collect();
            Ok((addresses, Duration::from_secs(ttl.into())))
        }
        Ok(Err(error)) => match miss(error) {
            Miss::NotFound => Ok((Vec::new(), Duration::MAX)),
            miss => Err(miss),
        },
        Err(_) => Err(Miss::TimedOut),
    }
}

/// The library has one error for an answer that there are no records, and for a referral, which is
/// no answer. Only a referral has NS records and neither an SOA nor NXDOMAIN (RFC 2308, section 2.2).
pub(super) fn miss(error: NetError) -> Miss {
    match error {
        NetError::Dns(DnsError::NoRecordsFound(NoRecords {
            response_code: ResponseCode::NoError,
            ns: Some(_),
            soa: None,
            ..
        })) => failed("the name server does not recurse, and only refers to others"),
        NetError::Dns(DnsError::NoRecordsFound(_)) => Miss::NotFound,
        NetError::Timeout => Miss::TimedOut,
        error => failed(error),
    }
}

/// It lives for one question, so that nothing is cached behind our back.
pub(super) fn resolver(server: SocketAddr, patience: Duration) -> Result<TokioResolver, NetError> {
    let mut nameserver = NameServerConfig::udp_and_tcp(server.ip());
    nameserver.connections.iter_mut().for_each(|connection| connection.port = server.port());
    let config = ResolverConfig::from_name_servers(vec![nameserver]);
    let mut builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
    let options = builder.options_mut();
    options.timeout = patience;
    options.attempts = 0;
    options.cache_size = 0;
    options.use_hosts_file = ResolveHosts::Never;
    builder.build()
}

pub(super) fn failed(cause: impl fmt::Display) -> Miss {
    Miss::Failed(cause.to_string())
}
