//! What Stillwell shows a server that asks for a password.

use std::fmt::Write;
use std::sync::{Arc, Mutex};

use md5::{Digest, Md5};
use sha2::Sha256;
use stillwell_config::Secret;
use subtle::ConstantTimeEq;

use super::scram::{Keys, Purpose, Salting};
use crate::lock;

/// No `Debug`: all of it is secret.
pub(crate) enum Credential {
    Password(Password),
    Md5(Md5Hash),
    /// Recovered from a client's proof, and good for a server that holds the same verifier.
    Scram(Keys),
}

impl Credential {
    pub(crate) fn password(text: &[u8]) -> Self {
        Self::Password(Password { text: text.to_vec(), keys: Mutex::default() })
    }

    pub(crate) fn configured(password: &Secret) -> Arc<Self> {
        Arc::new(Self::password(password.expose().as_bytes()))
    }

    pub(crate) fn password_or_hash(secret: &Secret) -> Arc<Self> {
        let hash = Md5Hash::parse(secret.expose()).map(Self::Md5);
        hash.map_or_else(|| Self::configured(secret), Arc::new)
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Password(one), Self::Password(other)) => same_secret(&one.text, &other.text),
            (Self::Md5(one), Self::Md5(other)) => same_secret(one.as_bytes(), other.as_bytes()),
            (Self::Scram(one), Self::Scram(other)) => one.is_same_as(other),
            _ => false,
        }
    }

    pub(crate) fn cleartext(&self) -> Option<&[u8]> {
        match self {
            Self::Password(password) => Some(&password.text),
            Self::Md5(_) | Self::Scram(_) => None,
        }
    }

    pub(crate) fn md5(&self, user: &[u8]) -> Option<Md5Hash> {
        match self {
            Self::Password(password) => Some(Md5Hash::of(&password.text, user)),
            Self::Md5(hash) => Some(hash.clone()),
            Self::Scram(_) => None,
        }
    }

    /// Whether [`Self::scram`] will have to stretch a password.
    pub(crate) fn is_slow_for(&self, salting: &Salting) -> bool {
        matches!(self, Self::Password(password) if password.known_keys(salting).is_none())
    }

    pub(crate) async fn scram(&self, salting: &Salting, purpose: Purpose) -> Option<Keys> {
        match self {
            Self::Password(password) => Some(password.stretched(salting, purpose).await),
            Self::Scram(keys) => (keys.salting == *salting).then(|| keys.clone()),
            Self::Md5(_) => None,
        }
    }
}

pub(crate) struct Password {
    text: Vec<u8>,
    /// The latest two, which are for the salt that clients are given and for the server's. So it is
    /// stretched once for each, and not for every login or dial.
    keys: Mutex<[Option<Keys>; 2]>,
}

impl Password {
    async fn stretched(&self, salting: &Salting, purpose: Purpose) -> Keys {
        if let Some(keys) = self.known_keys(salting) {
            return keys;
        }
        let keys = Keys::derive(&self.text, salting.clone(), purpose).await;
        let [latest, earlier] = &mut *lock(&self.keys);
        if latest.as_ref().is_none_or(|latest| latest.salting != *salting) {
            *earlier = latest.replace(keys.clone());
        }
        keys
    }

    fn known_keys(&self, salting: &Salting) -> Option<Keys> {
        lock(&self.keys).iter().flatten().find(|keys| keys.salting == *salting).cloned()
    }
}

/// `md5` and 32 hexadecimal digits.
#[derive(Clone)]
pub(crate) struct Md5Hash(String);

impl Md5Hash {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix("md5").filter(|digits| digits.len() == 32)?;
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        digits.bytes().all(is_digit).then(|| Self(text.to_owned()))
    }

    /// As `pg_authid` holds it, when `salt` is the user's name.
    pub(crate) fn of(secret: &[u8], salt: &[u8]) -> Self {
        let mut text = String::from("md5");
        for byte in Md5::new().chain_update(secret).chain_update(salt).finalize() {
            let _ = write!(text, "{byte:02x}");
        }
        Self(text)
    }

    /// The answer to a challenge.
    pub(crate) fn salted(&self, salt: [u8; 4]) -> Self {
        Self::of(&self.as_bytes()["md5".len()..], &salt)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// Compares in a time that tells neither where two secrets differ nor whether their lengths do.
pub(crate) fn same_secret(left: &[u8], right: &[u8]) -> bool {
    Sha256::digest(left).ct_eq(&Sha256::digest(right)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_md5_hash_is_of_the_password_and_then_the_user() {
        // MD5("abc"), from RFC 1321.
        assert_eq!(Md5Hash::of(b"ab", b"c").0, "md5900150983cd24fb0d6963f7d28e17f72");
    }

    #[test]
    fn a_password_that_only_starts_like_a_hash_is_not_one() {
        assert!(Md5Hash::parse("md5900150983cd24fb0d6963f7d28e17f72").is_some());
        assert!(Md5Hash::parse("md5900150983cd24fb0d6963f7d28e17f7z").is_none());
        assert!(Md5Hash::parse("md5").is_none());
    }
}
