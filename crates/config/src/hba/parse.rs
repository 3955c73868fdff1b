//! From a record of `pg_hba.conf` to a rule.
//!
//! No message repeats an option's value: those of the methods that are refused may be passwords.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use strum::VariantNames;

use super::lines::{self, Record, Word};
use super::{
    Addresses, Check, ClientCert, Database, HbaFile, Method, Network, Pattern, Rule, Source,
};
use crate::text::Text;
use crate::{Diagnostic, Diagnostics, suggest};

const KINDS: &[&str] = &["local", "host", "hostssl", "hostnossl", "hostgssenc", "hostnogssenc"];

impl HbaFile {
    pub(crate) fn parse(path: &Path, text: &Text) -> Result<Self, Diagnostics> {
        Self::of(path, lines::read(path, text, |record| rule(record, false))?)
    }

    pub(crate) fn parse_with_names(path: &Path, text: &Text) -> Result<Self, Diagnostics> {
        Self::of(path, lines::read(path, text, |record| rule(record, true))?)
    }

    fn of(path: &Path, rules: Vec<Rule>) -> Result<Self, Diagnostics> {
        if rules.is_empty() {
            let message = "the file has no rules, so nobody could log in";
            return Err(Diagnostic::new(path, None, message).into());
        }
        Ok(Self { path: path.to_owned(), rules })
    }
}

fn rule(mut record: Record, takes_names: bool) -> Result<Rule, String> {
    let kind = record.single("connection type")?.text;
    if !KINDS.contains(&&*kind) {
        return Err(format!("the connection type must be {}", suggest::either(KINDS)));
    }
    let databases = record.list("database")?.iter().map(database).collect::<Result<_, _>>()?;
    let users = record.list("user")?.iter().map(Pattern::user).collect::<Result<_, _>>()?;
    let mut addresses = || addresses(&mut record, takes_names);
    let source = match &*kind {
        "local" => Source::Local,
        "hostgssenc" => addresses().map(|_| Source::GssEncrypted)?,
        "hostssl" => Source::Host { tls: Some(true), addresses: addresses()? },
        "hostnossl" => Source::Host { tls: Some(false), addresses: addresses()? },
        _ => Source::Host { tls: None, addresses: addresses()? },
    };
    let mut check = Check::of(match &*record.single("method")?.text {
        // As on the server.
        "ident" if source == Source::Local => Method::Peer,
        name => method(name)?,
    });
    let (path, line) = (record.path.clone(), record.line);
    for word in record.rest() {
        option(&word.text, &mut check)?;
    }
    if check.method == Method::Peer && source != Source::Local {
        Err("the method `peer` works only on `local` lines".into())
    } else if check.certificate.is_some() && kind != "hostssl" {
        Err("a client certificate can be asked for only on `hostssl` lines".into())
    } else {
        Ok(Rule { path, line, source, databases, users, check })
    }
}

fn database(word: &Word) -> Result<Database, String> {
    match word.keyword() {
        Some("sameuser") => Ok(Database::SameUser),
        Some("replication") => Ok(Database::Replication),
        Some(keyword @ ("samerole" | "samegroup")) => Err(format!(
            "`{keyword}` is not supported: Stillwell does not know who is a member of a role"
        )),
        _ => Pattern::name(word).map(Database::Named),
    }
}

fn addresses(record: &mut Record, takes_names: bool) -> Result<Addresses, String> {
    let word = record.single("address")?;
    match word.keyword() {
        Some("all") => return Ok(Addresses::All),
        Some("samehost") => return Ok(Addresses::SameHost),
        Some("samenet") => return Ok(Addresses::SameNet),
        _ => {}
    }
    let text = &*word.text;
    let is_name = text.contains(|it: char| it.is_ascii_alphabetic())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    // Where the address was left out, the method has taken its place.
    if is_name && takes_names && text.parse::<Method>().is_err() {
        return Ok(Addresses::Named(text.to_ascii_lowercase()));
    }
    let (address, length) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
    let address: IpAddr = address.parse().map_err(|_| {
        let hint = "; host names are not supported without the listener's `hba_host_names`";
        let hint = if takes_names { "" } else { hint };
        format!("{text:?} is not an IP address such as 10.0.0.0/8{hint}")
    })?;
    let mask = match length {
        Some(length) => mask_of(address, length)
            .ok_or_else(|| format!("{text:?} has an invalid prefix length"))?,
        None => (record.single("mask")?.text.parse().ok())
            .filter(|mask: &IpAddr| mask.is_ipv4() == address.is_ipv4())
            .ok_or_else(|| format!("{text:?} needs a /length, or a mask of the same family"))?,
    };
    Ok(Addresses::Within(Network { address, mask }))
}

fn mask_of(address: IpAddr, length: &str) -> Option<IpAddr> {
    let length: u32 = length.parse().ok()?;
    Some(match address {
        IpAddr::V4(_) => {
            Ipv4Addr::from(u32::MAX.unbounded_shl(u32::BITS.checked_sub(length)?)).into()
        }
        IpAddr::V6(_) => {
            Ipv6Addr::from(u128::MAX.unbounded_shl(u128::BITS.checked_sub(length)?)).into()
        }
    })
}

fn method(name: &str) -> Result<Method, String> {
    name.parse().map_err(|_| match name {
        "ldap" | "radius" | "pam" | "bsd" => format!(
            "the method `{name}` is not supported; with `server`, PostgreSQL checks the password"
        ),
        "gss" | "sspi" | "ident" | "oauth" => format!("the method `{name}` is not supported"),
        _ => format!("the method must be {}", suggest::either(Method::VARIANTS)),
    })
}

fn option(text: &str, check: &mut Check) -> Result<(), String> {
    match text.split_once('=').ok_or("an option must have the form name=value")? {
        ("map", _) if !matches!(check.method, Method::Cert | Method::Peer) => {
            return Err("`map` works only with the methods `cert` and `peer`".into());
        }
        ("map", name) => check.map = Some(name.to_owned()),
        ("clientcert", value) => match value.parse() {
            Ok(ClientCert::VerifyCa) if check.method == Method::Cert => {
                return Err("the method `cert` always has `clientcert=verify-full`".into());
            }
            Ok(level) => check.certificate = Some(level),
            Err(_) => return Err("`clientcert` must be `verify-ca` or `verify-full`".into()),
        },
        ("clientname", "CN") => {}
        ("clientname", _) => return Err("only `clientname=CN` is supported".into()),
        (name, _) => return Err(format!("the option {name:?} is not supported")),
    }
    Ok(())
}
