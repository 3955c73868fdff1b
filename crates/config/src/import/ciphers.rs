//! What OpenSSL's lists of ciphers and curves leave of those that Stillwell has.

use strum::VariantArray;

use crate::import::report::Fault;
use crate::tls::{Cipher, Curve, Version};

/// The aliases that stand for every cipher of TLS 1.2 here.
const COMMON: [&str; 9] =
    ["ALL", "DEFAULT", "HIGH", "ECDHE", "EECDH", "ECDH", "kECDHE", "kEECDH", "TLSv1.2"];

/// The lists are for TLS 1.3 and for TLS 1.2. One that is not given allows all.
pub(super) fn choose([new, old]: [Option<&str>; 2]) -> Result<Vec<String>, Fault> {
    let of = |version| Cipher::VARIANTS.iter().copied().filter(move |it| it.version() == version);
    let mut chosen: Vec<_> = match new {
        Some(list) => list.split(':').filter_map(|name| name.parse().ok()).collect(),
        None => of(Version::Tls13).collect(),
    };
    chosen.retain(|cipher| cipher.version() == Version::Tls13);
    let older = evaluate(old.unwrap_or("ALL"), of(Version::Tls12).collect());
    if older.is_empty() {
        let instead = "add one such as `ECDHE-RSA-AES128-GCM-SHA256`";
        return Err(Fault::unsupported("a list without a cipher that has ECDHE and AEAD", instead));
    }
    Ok(chosen.iter().chain(&older).map(Cipher::to_string).collect())
}

fn evaluate(list: &str, mut allowed: Vec<Cipher>) -> Vec<Cipher> {
    let mut chosen = Vec::new();
    for element in list.split([':', ',', ' ']) {
        let aliases =
            element.trim_start_matches(['!', '-', '+']).split('@').next().unwrap_or_default();
        let is_meant = |cipher: &Cipher| aliases.split('+').all(|alias| stands_for(alias, *cipher));
        match element.chars().next() {
            Some('!') => {
                allowed.retain(|it| !is_meant(it));
                chosen.retain(|it| !is_meant(it));
            }
            Some('-') => chosen.retain(|it| !is_meant(it)),
            Some('+') => chosen.sort_by_key(is_meant),
            _ => {
                let new = allowed.iter().filter(|it| is_meant(it) && !chosen.contains(*it));
                chosen.extend(new.copied().collect::<Vec<_>>());
            }
        }
    }
    chosen
}

fn stands_for(alias: &str, cipher: Cipher) -> bool {
    let name = cipher.to_string();
    match alias {
        "aRSA" => name.contains("-RSA-"),
        "aECDSA" | "ECDSA" => name.contains("-ECDSA-"),
        "AES" | "AESGCM" | "FIPS" => name.contains("AES"),
        "AES128" | "AES256" | "CHACHA20" => name.contains(alias),
        // Red Hat's policies allow every one of these.
        "PROFILE=SYSTEM" => true,
        _ => alias == name || COMMON.contains(&alias),
    }
}

pub(super) fn curves(list: &str) -> Result<Vec<String>, Fault> {
    let curve = |name: &str| match name.to_ascii_lowercase().as_str() {
        "x25519mlkem768" => Some(Curve::X25519MlKem768),
        "x25519" => Some(Curve::X25519),
        "p-256" | "prime256v1" | "secp256r1" => Some(Curve::P256),
        "p-384" | "secp384r1" => Some(Curve::P384),
        _ => None,
    };
    let known: Vec<_> = list.split(':').filter_map(curve).map(|it| it.to_string()).collect();
    let fault =
        || Fault::unsupported("a list with only these curves", "add `X25519`, `P-256` or `P-384`");
    Some(known).filter(|it| !it.is_empty()).ok_or_else(fault)
}
