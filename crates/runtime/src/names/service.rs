//! Names such as `_http._tcp.app`, whose SRV records give hosts and ports.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hickory_resolver::proto::rr::{self, RData, RecordType};
use stillwell_config::dns::{Dns, Family};
use tokio::time::timeout;

use super::Names;
use super::lookup::{self, Question, failed};
use super::record::{MAX_ADDRESSES, Miss, Outcome};

/// What a name server has said of a service.
struct Listing {
    /// The full name that had it.
    source: String,
    /// Each with its port, and the addresses that came with the answer.
    hosts: Vec<(String, u16, Vec<IpAddr>)>,
    ttl: Duration,
}

impl Names {
    /// Keeps `name` resolved, and never ends. `tell` gets the result of the first lookup, and then
    /// each good answer that differs from the last.
    pub(crate) async fn follow_service(self, name: String, tell: impl Fn(&[SocketAddr])) {
        let (mut known, mut source, mut was_failing) = (None, None, false);
        let mut configs = self.0.config.subscribe();
        loop {
            let dns = configs.borrow_and_update().clone();
            let result = look_up(&name, &mut source, &dns).await;
            let (outcome, ttl) = match &result {
                Ok((found, ttl)) if known.as_ref() == Some(found) => (Outcome::Unchanged, *ttl),
                Ok((_, ttl)) => (Outcome::Changed, *ttl),
                Err(miss) => (Outcome::from(miss), dns.min_ttl),
            };
            match &result {
                Ok((addresses, _)) if outcome == Outcome::Changed => {
                    tracing::info!(%name, ?addresses, "resolved a name");
                    tell(known.insert(addresses.clone()));
                }
                Err(miss) if !was_failing => {
                    tracing::warn!(%name, cause = ?miss.to_string(), "cannot resolve a name");
                    tell(known.get_or_insert_default());
                }
                _ => {}
            }
            was_failing = result.is_err();
            self.0.lookups.count(outcome);
            let _ = timeout(ttl.min(dns.max_ttl).max(dns.min_ttl), configs.changed()).await;
        }
    }
}

/// Gives one address for each record, in order. A host that has none is left out.
async fn look_up(
    name: &str,
    source: &mut Option<String>,
    dns: &Dns,
) -> Result<(Vec<SocketAddr>, Duration), Miss> {
    let asking = |server, question| ask(server, question, dns);
    let listing = lookup::search(name, source.as_deref(), dns, asking).await?;
    let (mut found, mut ttl) = (Vec::new(), listing.ttl);
    for (host, port, mut addresses) in listing.hosts {
        if addresses.is_empty() {
            match lookup::look_up(&host, None, dns).await {
                Ok(own) => {
                    addresses.extend(own.ipv4.into_iter().chain(own.ipv6).flatten());
                    ttl = ttl.min(own.ttl);
                }
                Err(Miss::NotFound) => {}
                Err(miss) => return Err(miss),
            }
        }
        let is_other_family = |it: &IpAddr| it.is_ipv4() != (dns.prefer == Family::Ipv4);
        let best = addresses.into_iter().min_by_key(|it| (is_other_family(it), *it));
        found.extend(best.map(|address| SocketAddr::new(address, port)));
    }
    found.sort_unstable();
    found.dedup();
    *source = Some(listing.source);
    if found.is_empty() { Err(Miss::NotFound) } else { Ok((found, ttl)) }
}

async fn ask(server: SocketAddr, question: Question, dns: &Dns) -> Result<Listing, Miss> {
    let name = rr::Name::from_ascii(&question.full_name).or(Err(Miss::NotFound))?;
    let resolver = lookup::resolver(server, dns.timeout).map_err(failed)?;
    let answer = timeout(dns.timeout, resolver.lookup(name, RecordType::SRV)).await;
    let answer = answer.or(Err(Miss::TimedOut))?.map_err(lookup::miss)?;
    let hosts = answer.answers().iter().filter_map(|record| match &record.data {
        RData::SRV(service) if service.port != 0 && !service.target.is_root() => {
            let own = answer.additionals().iter().filter(|it| it.name == service.target);
            let addresses = own.filter_map(|it| it.data.ip_addr()).collect();
            Some((service.target.to_ascii(), service.port, addresses))
        }
        _ => None,
    });
    let ttl = answer.answers().iter().map(|record| record.ttl).min().unwrap_or(0);
    let (hosts, ttl) = (hosts.take(MAX_ADDRESSES).collect(), Duration::from_secs(ttl.into()));
    Ok(Listing { source: question.full_name, hosts, ttl })
}
