//! SCRAM-SHA-256 (RFC 5802 and 7677), both ends, with `tls-server-end-point` channel binding.

mod acceptor;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod prover;
mod saslprep;

pub(crate) use acceptor::{Acceptor, Hello};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
pub(crate) use prover::{Binding, Prover};
use sha2::{Digest, Sha256};
use stillwell_runtime::net::Offload;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

pub(crate) const MECHANISM: &[u8] = b"SCRAM-SHA-256";
pub(crate) const BOUND_MECHANISM: &[u8] = b"SCRAM-SHA-256-PLUS";
/// How a client's first message starts if it binds the channel, if it could but sees no offer, and
/// if it won't.
const BOUND: &str = "p=tls-server-end-point,,";
const UNOFFERED: &str = "y,,";
const UNBOUND: &str = "n,,";
/// The server's default.
pub(crate) const ITERATIONS: u32 = 4096;
/// Bounds the work that a server or a users file can ask for.
pub(crate) const ITERATIONS_LIMIT: u32 = 1_000_000;

type Key = [u8; 32];

/// A peer's message breaks the rules, in the way that the text names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid SCRAM message: {0}")]
pub(crate) struct Invalid(&'static str);

/// How a password is stretched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Salting {
    pub(crate) salt: Vec<u8>,
    pub(crate) iterations: u32,
}

impl Salting {
    fn parse(salt: &str, iterations: &str) -> Result<Self, Invalid> {
        let salt = BASE64.decode(salt).map_err(|_| Invalid("the salt is not base64"))?;
        match iterations.parse() {
            Ok(iterations @ 1..=ITERATIONS_LIMIT) => Ok(Self { salt, iterations }),
            _ => Err(Invalid("the iteration count is not between 1 and 1000000")),
        }
    }
}

/// What checks a proof, and can't make one.
#[derive(Clone)]
pub(crate) struct Verifier {
    pub(crate) salting: Salting,
    stored_key: Key,
    server_key: Key,
}

impl Verifier {
    /// Reads `SCRAM-SHA-256$iterations:salt$StoredKey:ServerKey`, as in `pg_authid`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (salting, keys) = text.strip_prefix("SCRAM-SHA-256$")?.split_once('$')?;
        let ((iterations, salt), (stored, server)) =
            (salting.split_once(':')?, keys.split_once(':')?);
        Some(Self {
            salting: Salting::parse(salt, iterations).ok()?,
            stored_key: decode_key(stored).ok()?,
            server_key: decode_key(server).ok()?,
        })
    }

    /// One that no password satisfies.
    pub(crate) fn unsatisfiable(salting: Salting) -> Self {
        Self { salting, stored_key: rand::random(), server_key: rand::random() }
    }

    pub(crate) fn accepts(&self, keys: &Keys) -> bool {
        stored_key(&keys.client_key).ct_eq(&self.stored_key).into()
    }
}

/// Why a password is stretched. Each has its own queue, so a storm of logins holds up no dial.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// To check what a client says.
    Check,
    /// To log in to a server.
    Prove,
}

/// What makes a proof, for one salting.
#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) salting: Salting,
    client_key: Key,
    server_key: Key,
}

impl Keys {
    /// Stretches `password` away from the workers, a few at a time in the whole process.
    pub(crate) async fn derive(password: &[u8], salting: Salting, purpose: Purpose) -> Self {
        static CHECKS: Offload = Offload::new();
        static PROOFS: Semaphore = Semaphore::const_new(2);
        let useless = Self {
            salting: salting.clone(),
            client_key: rand::random(),
            server_key: rand::random(),
        };
        let password = password.to_vec();
        let stretch = move || Self::derive_here(&password, salting);
        let keys = match purpose {
            Purpose::Check => CHECKS.run(stretch).await.ok(),
            Purpose::Prove => {
                let turn = PROOFS.acquire().await;
                let stretch = move || {
                    let _held_even_if_the_dial_ends = turn;
                    stretch()
                };
                tokio::task::spawn_blocking(stretch).await.ok()
            }
        };
        // It fails only while the process is ending.
        keys.unwrap_or(useless)
    }

    fn derive_here(password: &[u8], salting: Salting) -> Self {
        let prepared = saslprep::prepare(password);
        let password = prepared.as_ref().map_or(password, String::as_bytes);
        let salted =
            pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password, &salting.salt, salting.iterations);
        Self {
            salting,
            client_key: sign(&salted, b"Client Key"),
            server_key: sign(&salted, b"Server Key"),
        }
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.client_key.ct_eq(&other.client_key).into()
    }

    pub(crate) fn verifier(&self) -> Verifier {
        let stored_key = stored_key(&self.client_key);
        Verifier { salting: self.salting.clone(), stored_key, server_key: self.server_key }
    }
}

/// The list of mechanisms that a client may choose from.
pub(crate) fn offer(can_bind: bool) -> &'static [u8] {
    if can_bind { b"SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0" } else { b"SCRAM-SHA-256\0\0" }
}

pub(crate) fn random_nonce() -> String {
    BASE64.encode(rand::random::<[u8; 18]>())
}

pub(crate) fn sign(key: &Key, text: &[u8]) -> Key {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().into()
}

fn stored_key(client_key: &Key) -> Key {
    Sha256::digest(client_key).into()
}

fn xor(left: &Key, right: &Key) -> Key {
    std::array::from_fn(|index| left[index] ^ right[index])
}

fn decode_key(text: &str) -> Result<Key, Invalid> {
    let key = BASE64.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
    key.ok_or(Invalid("a proof or signature is not 32 bytes in base64"))
}

fn as_text(message: &[u8]) -> Result<&str, Invalid> {
    str::from_utf8(message).map_err(|_| Invalid("it is not UTF-8"))
}

/// The value of the next attribute, which must start with `prefix`.
fn attribute<'a>(
    parts: &mut impl Iterator<Item = &'a str>,
    prefix: &str,
) -> Result<&'a str, Invalid> {
    let value = parts.next().and_then(|part| part.strip_prefix(prefix));
    value.ok_or(Invalid("an attribute is missing or out of order"))
}

fn check_nonce(nonce: &str) -> Result<&str, Invalid> {
    let valid =
        (1..=1024).contains(&nonce.len()) && nonce.bytes().all(|byte| byte.is_ascii_graphic());
    valid.then_some(nonce).ok_or(Invalid("the nonce is empty, too long or not printable"))
}

#[cfg(test)]
mod tests;
