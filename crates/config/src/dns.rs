//! The `[dns]` table.

use std::path::PathBuf;
use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use crate::{Address, KeyPath, Violation};

/// How servers' names are resolved. What is `None` comes from `resolv_conf`.
#[derive(Clone, Debug, PartialEq)]
pub struct Dns {
    /// The system resolves those that are names.
    pub nameservers: Option<Vec<Address>>,
    /// Names for which the name servers of `resolv_conf` are asked all the same.
    pub system_names: Option<Vec<String>>,
    pub search: Option<Vec<String>>,
    /// A name with at least this many dots is tried as it is before the search domains.
    pub ndots: Option<u32>,
    pub resolv_conf: PathBuf,
    /// `None` means that there is none.
    pub hosts_file: Option<PathBuf>,
    /// How long one name server may take over one question.
    pub timeout: Duration,
    pub min_ttl: Duration,
    pub max_ttl: Duration,
    pub prefer: Family,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Family {
    #[default]
    Ipv4,
    Ipv6,
}

impl Default for Dns {
    fn default() -> Self {
        Self {
            nameservers: None,
            system_names: None,
            search: None,
            ndots: None,
            resolv_conf: Self::RESOLV_CONF.into(),
            hosts_file: Some(Self::HOSTS_FILE.into()),
            timeout: Duration::from_secs(2),
            min_ttl: Duration::from_secs(1),
            max_ttl: Duration::from_secs(30),
            prefer: Family::default(),
        }
    }
}

impl Dns {
    pub const PORT: u16 = 53;
    pub(crate) const RESOLV_CONF: &str = "/etc/resolv.conf";
    pub(crate) const HOSTS_FILE: &str = "/etc/hosts";

    pub(crate) fn violations(&self, table: &KeyPath) -> Vec<Violation> {
        let mut broken = Vec::new();
        if self.nameservers.as_ref().is_some_and(Vec::is_empty) {
            let empty = Violation::new(table.join("nameservers"), "`nameservers` is empty");
            broken.push(empty.help("leave it out to use those of /etc/resolv.conf"));
        }
        if self.min_ttl > self.max_ttl {
            // The one to point at is one that was written.
            let keys = ["min_ttl", "max_ttl"].map(|key| table.join(key));
            let [key, other] = match (keys, self.min_ttl == Self::default().min_ttl) {
                ([least, most], true) => [most, least],
                (keys, false) => keys,
            };
            broken.push(Violation::new(key, "`min_ttl` is longer than `max_ttl`").related(other));
        }
        broken
    }
}
