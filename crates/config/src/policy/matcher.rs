//! Comparing a value with a list, which may be long.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use ipnet::IpNet;
use strum::{Display, EnumString, VariantNames};

use super::{Pattern, Template};

/// Holds if `value` is known and is like one of the list. Without a list, it need only be known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comparison {
    pub value: Template,
    pub by: Method,
    pub with: Vec<String>,
    pub with_file: Option<ListFile>,
    pub ignore_case: bool,
}

impl Comparison {
    /// `None` without a list.
    pub fn matcher(&self) -> Option<Result<Matcher, Unfit>> {
        let of_file = self.with_file.iter().flat_map(|file| &file.entries);
        let list = self.with.iter().chain(of_file).cloned().collect();
        (!self.with.is_empty() || self.with_file.is_some())
            .then(|| Matcher::new(self.by, self.ignore_case, list))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListFile {
    pub path: PathBuf,
    /// Its lines, but for those that are empty or comments.
    pub entries: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Method {
    #[default]
    Exact,
    Prefix,
    Suffix,
    Contains,
    /// Whole labels of a host's name.
    Labels,
    /// Whole segments of a path.
    Segments,
    Regex,
    Network,
    Number,
}

/// An entry that its method can't compare with.
#[derive(Debug)]
pub struct Unfit {
    pub index: usize,
    pub fault: String,
}

#[derive(Clone, Debug)]
pub struct Matcher {
    method: Method,
    ignores_case: bool,
    list: Vec<String>,
    index: Index,
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        (self.method, self.ignores_case, &self.list)
            == (other.method, other.ignores_case, &other.list)
    }
}

#[derive(Clone, Debug)]
enum Index {
    /// The list itself is searched.
    None,
    Texts(HashMap<Vec<u8>, usize>),
    Patterns(Vec<Pattern>),
    /// With the lengths of their prefixes.
    Networks(HashMap<IpNet, usize>, BTreeSet<u8>),
    Numbers(Vec<RangeInclusive<i64>>),
}

impl Matcher {
    pub fn new(method: Method, ignores_case: bool, mut list: Vec<String>) -> Result<Self, Unfit> {
        if ignores_case && method != Method::Regex {
            list.iter_mut().for_each(|entry| entry.make_ascii_lowercase());
        }
        let index = match method {
            Method::Exact => Index::Texts(first_places(list.iter().map(|it| it.clone().into()))),
            Method::Regex => Index::Patterns(each(&list, |text| {
                let pattern = Pattern::new(text);
                let pattern = pattern.map_err(|it| format!("is no regular expression: {it}"))?;
                Ok(if ignores_case { pattern.ignoring_case() } else { pattern })
            })?),
            Method::Network => {
                let fault = || "is not an IP address or a network".to_owned();
                let networks = each(&list, |text| network(text).ok_or_else(fault))?;
                let lengths = networks.iter().map(IpNet::prefix_len).collect();
                Index::Networks(first_places(networks.into_iter()), lengths)
            }
            Method::Number => {
                let fault = || "is not a number or a range such as `>5` or `1:9`".to_owned();
                Index::Numbers(each(&list, |text| range(text).ok_or_else(fault))?)
            }
            _ => Index::None,
        };
        Ok(Self { method, ignores_case, list, index })
    }

    /// The place of the first entry that `value` is like, or of the longest such prefix or network.
    pub fn find(&self, value: &[u8]) -> Option<usize> {
        let lowered = (self.ignores_case && value.iter().any(u8::is_ascii_uppercase))
            .then(|| value.to_ascii_lowercase());
        let value = lowered.as_deref().unwrap_or(value);
        match &self.index {
            Index::Texts(places) => places.get(value).copied(),
            Index::Patterns(patterns) => patterns.iter().position(|it| it.is_match(value)),
            Index::Networks(places, lengths) => {
                let address = address_in(value)?;
                let within = |&length| places.get(&IpNet::new(address, length).ok()?.trunc());
                lengths.iter().rev().find_map(within).copied()
            }
            Index::Numbers(ranges) => {
                let number = number_in(value)?;
                ranges.iter().position(|range| range.contains(&number))
            }
            Index::None => self.search(value),
        }
    }

    fn search(&self, value: &[u8]) -> Option<usize> {
        let mut entries = self.list.iter().map(String::as_bytes);
        match self.method {
            Method::Prefix => {
                let found = entries.enumerate().filter(|(_, it)| value.starts_with(it));
                found.rev().max_by_key(|(_, it)| it.len()).map(|(index, _)| index)
            }
            Method::Suffix => entries.position(|it| value.ends_with(it)),
            Method::Labels => entries.position(|it| has_between(value, it, b"/?.:")),
            Method::Segments => entries.position(|it| has_between(value, it, b"/?")),
            _ => entries.position(|it| it.is_empty() || value.windows(it.len()).any(|w| w == it)),
        }
    }
}

fn each<T>(list: &[String], read: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, Unfit> {
    let read = |(index, text): (usize, &String)| read(text).map_err(|fault| Unfit { index, fault });
    list.iter().enumerate().map(read).collect()
}

fn first_places<K: Eq + std::hash::Hash>(
    keys: impl DoubleEndedIterator<Item = K> + ExactSizeIterator,
) -> HashMap<K, usize> {
    keys.enumerate().rev().map(|(index, key)| (key, index)).collect()
}

/// Whether `value` has `part` with one of `delimiters`, or nothing, on each side.
fn has_between(value: &[u8], part: &[u8], delimiters: &[u8]) -> bool {
    let is_inner = |byte: &u8| !delimiters.contains(byte);
    let (Some(first), Some(last)) =
        (part.iter().position(is_inner), part.iter().rposition(is_inner))
    else {
        return false;
    };
    let part = &part[first..=last];
    value.windows(part.len()).enumerate().any(|(at, window)| {
        window == part
            && !value[..at].last().is_some_and(is_inner)
            && !value.get(at + part.len()).is_some_and(is_inner)
    })
}

/// Some proxies write a port after an IPv4 address.
pub fn address_in(value: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(value).ok()?;
    let with_port = || Some(IpAddr::V4(*text.parse::<SocketAddrV4>().ok()?.ip()));
    Some(text.parse().ok().or_else(with_port)?.to_canonical())
}

/// Its leading digits, as most servers read a number, so that `900x` gets past no limit that `900` meets.
pub fn number_in(value: &[u8]) -> Option<i64> {
    let (sign, rest) = match value {
        [] => return None,
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] | rest => (1, rest),
    };
    let digits = rest.iter().take_while(|it| it.is_ascii_digit()).map(|it| i64::from(it - b'0'));
    Some(digits.fold(0i64, |sum, digit| sum.saturating_mul(10).saturating_add(sign * digit)))
}

/// An address, perhaps with the length of a prefix or with a mask.
pub(crate) fn network(text: &str) -> Option<IpNet> {
    let Some((address, mask)) = text.split_once('/') else {
        return Some(text.parse::<IpAddr>().ok()?.to_canonical().into());
    };
    let address: IpAddr = address.parse().ok()?;
    let length = mask.parse().ok().or_else(|| ipnet::ip_mask_to_prefix(mask.parse().ok()?).ok())?;
    let network = match (address.to_canonical(), length.checked_sub(96)) {
        (unmapped @ IpAddr::V4(_), Some(length)) if address.is_ipv6() => {
            IpNet::new(unmapped, length)
        }
        _ => IpNet::new(address, length),
    };
    Some(network.ok()?.trunc())
}

/// `5`, `1:9`, `>5`, `>=5`, `<5` or `<=5`.
pub(crate) fn range(text: &str) -> Option<RangeInclusive<i64>> {
    let (sign, rest) = text.split_at(text.find(|it| !"<>=".contains(it))?);
    let number = || rest.trim_start().parse::<i64>().ok();
    let bound = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
    Some(match (sign, rest.split_once(':')) {
        ("", Some((low, high))) => bound(low, i64::MIN)?..=bound(high, i64::MAX)?,
        ("", None) => number()?..=number()?,
        (">", _) => number()?.checked_add(1)?..=i64::MAX,
        (">=", _) => number()?..=i64::MAX,
        ("<", _) => i64::MIN..=number()?.checked_sub(1)?,
        ("<=", _) => i64::MIN..=number()?,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(method: Method, list: &[&str], value: &str) -> Option<usize> {
        let list = list.iter().map(|it| it.to_string()).collect();
        Matcher::new(method, true, list).unwrap().find(value.as_bytes())
    }

    #[test]
    fn the_most_particular_prefix_or_network_is_found() {
        assert_eq!(find(Method::Prefix, &["/", "/A/b", "/a", "/a/b"], "/a/Bc"), Some(1));
        let networks = ["10.0.0.0/255.0.0.0", "::ffff:10.1.0.0/112", "::/0"];
        let found = ["10.2.0.1", "::ffff:10.1.0.1", "::1", "11.0.0.1", "x"]
            .map(|address| find(Method::Network, &networks, address));
        assert_eq!(found, [Some(0), Some(1), Some(2), None, None]);
    }

    #[test]
    fn labels_are_whole_and_ranges_have_their_bounds() {
        let found = ["a.Example.com:80", "example.com", "badexample.com"]
            .map(|host| find(Method::Labels, &[".example.com"], host).is_some());
        assert_eq!(found, [true, true, false]);
        let found =
            ["0", "1", "3", "9", "10"].map(|it| find(Method::Number, &["<1", "2:3", ">9"], it));
        assert_eq!(found, [Some(0), None, Some(1), None, Some(2)]);
    }
}
