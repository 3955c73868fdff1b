//! What is known of one name, and when to ask again. No socket, no clock.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use stillwell_config::dns::{Dns, Family};
use strum::{IntoStaticStr, VariantArray};

/// Of each family. Each address may become a server with checks and connections of its own.
pub(super) const MAX_ADDRESSES: usize = 1024;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// A lookup that has given at least one address.
#[derive(Debug)]
pub(super) struct Found {
    /// The full name that had them.
    pub(super) source: String,
    /// `None` for a family that the name server did not answer for.
    pub(super) ipv4: Option<Vec<IpAddr>>,
    pub(super) ipv6: Option<Vec<IpAddr>>,
    pub(super) ttl: Duration,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Miss {
    #[error("there is no such name, or it has no address")]
    NotFound,
    #[error("no name server answered within the timeout")]
    TimedOut,
    #[error("{0}")]
    Failed(String),
}

/// The `outcome` label of `stillwell_dns_lookups_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Outcome {
    Changed,
    Unchanged,
    NotFound,
    Timeout,
    Error,
}

impl From<&Miss> for Outcome {
    fn from(miss: &Miss) -> Self {
        match miss {
            Miss::NotFound => Self::NotFound,
            Miss::TimedOut => Self::Timeout,
            Miss::Failed(_) => Self::Error,
        }
    }
}

#[derive(Default)]
pub(super) struct Record {
    addresses: Vec<IpAddr>,
    source: Option<String>,
    misses: u32,
}

impl Record {
    /// The last good answer. An address keeps its place for as long as it stays.
    pub(super) fn addresses(&self) -> &[IpAddr] {
        &self.addresses
    }

    pub(super) fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    pub(super) fn is_failing(&self) -> bool {
        self.misses > 0
    }

    /// Tells what the lookup came to, and how long to wait before the next.
    pub(super) fn note(&mut self, result: Result<Found, Miss>, dns: &Dns) -> (Outcome, Duration) {
        let found = match result {
            Ok(found) => found,
            Err(miss) => {
                let pause = FIRST_RETRY.saturating_mul(2u32.saturating_pow(self.misses));
                self.misses = self.misses.saturating_add(1);
                return (Outcome::from(&miss), pause.min(LONGEST_RETRY).min(dns.max_ttl));
            }
        };
        let ipv4 = self.merge(IpAddr::is_ipv4, found.ipv4);
        let ipv6 = self.merge(IpAddr::is_ipv6, found.ipv6);
        let addresses = match dns.prefer {
            Family::Ipv4 => [ipv4, ipv6].concat(),
            Family::Ipv6 => [ipv6, ipv4].concat(),
        };
        let outcome =
            if addresses == self.addresses { Outcome::Unchanged } else { Outcome::Changed };
        *self = Self { addresses, source: Some(found.source), misses: 0 };
        (outcome, found.ttl.min(dns.max_ttl).max(dns.min_ttl))
    }

    /// One family's addresses: those that stay, and then the new.
    fn merge(&self, is_of_family: fn(&IpAddr) -> bool, answer: Option<Vec<IpAddr>>) -> Vec<IpAddr> {
        let known = self.addresses.iter().copied().filter(is_of_family);
        let Some(answer) = answer else { return known.collect() };
        let mut unplaced: HashSet<_> = answer.iter().copied().collect();
        known.chain(answer).filter(|address| unplaced.remove(address)).take(MAX_ADDRESSES).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, Ipv6Addr};

    use super::*;

    const IPV6: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);

    fn ipv4(numbers: impl IntoIterator<Item = u32>) -> Vec<IpAddr> {
        numbers.into_iter().map(|number| Ipv4Addr::from(number).into()).collect()
    }

    fn found(numbers: impl IntoIterator<Item = u32>, ttl: u64) -> Found {
        let (ipv4, ttl) = (Some(ipv4(numbers)), Duration::from_secs(ttl));
        Found { source: "app.".into(), ipv4, ipv6: Some(Vec::new()), ttl }
    }

    #[test]
    fn another_order_or_a_repeated_address_is_no_change() {
        let (mut record, dns) = (Record::default(), Dns::default());
        assert_eq!(record.note(Ok(found([2, 1], 5)), &dns).0, Outcome::Changed);
        assert_eq!(record.note(Ok(found([1, 2, 1], 5)), &dns).0, Outcome::Unchanged);
        assert_eq!(record.note(Ok(found([3, 1], 5)), &dns).0, Outcome::Changed);
        assert_eq!(record.addresses(), ipv4([1, 3]));
    }

    #[test]
    fn the_ttl_is_kept_within_its_bounds() {
        let pause = |ttl| Record::default().note(Ok(found([1], ttl)), &Dns::default()).1.as_secs();
        assert_eq!([0, 7, 600].map(pause), [1, 7, 30]);
    }

    #[test]
    fn misses_keep_the_addresses_and_are_retried_ever_more_slowly() {
        let (mut record, dns) = (Record::default(), Dns::default());
        record.note(Ok(found([1], 5)), &dns);
        let pauses: Vec<_> =
            (0..100).map(|_| record.note(Err(Miss::NotFound), &dns).1.as_millis()).collect();
        assert_eq!((&pauses[..6], pauses[99]), (&[250, 500, 1000, 2000, 4000, 5000][..], 5000));
        assert_eq!(record.addresses(), ipv4([1]));
    }

    #[test]
    fn a_family_that_goes_unanswered_keeps_its_addresses_and_its_place() {
        let (mut record, dns) = (Record::default(), Dns { prefer: Family::Ipv6, ..Dns::default() });
        record.note(Ok(Found { ipv6: Some(vec![IPV6]), ..found([1], 5) }), &dns);
        record.note(Ok(Found { ipv6: None, ..found([2], 5) }), &dns);
        assert_eq!(record.addresses(), [IPV6, ipv4([2])[0]]);
    }

    #[test]
    fn of_too_many_addresses_the_same_are_kept_each_time() {
        let (mut record, dns) = (Record::default(), Dns::default());
        record.note(Ok(found(0..3000, 5)), &dns);
        assert_eq!(record.note(Ok(found((0..3000).rev(), 5)), &dns).0, Outcome::Unchanged);
        assert_eq!(record.addresses().len(), MAX_ADDRESSES);
    }
}
