//! Basic authentication (RFC 7617).

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha_crypt::{PasswordVerifier, ShaCrypt};
use sha2::{Digest, Sha256};
use stillwell_config::Secret;
use stillwell_config::policy::BasicAuth;
use stillwell_runtime::net::Offload;
use subtle::ConstantTimeEq;

use crate::failure::Failure;
use crate::wire::Text;

/// The work of SHA-crypt grows with the square of this.
const MAX_HASHED_PASSWORD: usize = 256;

type Fingerprint = [u8; 32];

pub(super) struct Gate {
    realm: String,
    /// Sorted by name.
    accounts: Vec<(String, Arc<Account>)>,
}

struct Account {
    /// `None` if the password was configured in the clear.
    hash: Option<Secret>,
    /// Of the password that is known to be right. So the cache has one entry for each user.
    known: RwLock<Option<Fingerprint>>,
    /// Held while a password for it waits to be hashed, so that users take turns.
    turn: tokio::sync::Mutex<()>,
}

impl Gate {
    /// A user whose hash is the same in one of the gates `before` need not be verified again.
    pub(super) fn new(config: &BasicAuth, before: &[&Self]) -> Self {
        let with_hash = |name: &str, hash: &Secret| {
            let mut known = before.iter().filter_map(|gate| gate.account(name));
            let same = known.find(|account| account.hash.as_ref() == Some(hash));
            same.cloned().unwrap_or_else(|| Account::new(Some(hash), None))
        };
        let hashed = config.file.iter().flat_map(|file| &file.hashes);
        let mut accounts: BTreeMap<_, _> =
            hashed.map(|(name, hash)| (name.clone(), with_hash(name, hash))).collect();
        for user in &config.users {
            let known = user.password.as_ref().map(|it| fingerprint(it.expose().as_bytes()));
            let account = match &user.password_hash {
                Some(hash) => with_hash(&user.name, hash),
                None => Account::new(None, known),
            };
            accounts.insert(user.name.clone(), account);
        }
        let realm = config.realm.replace('\\', "\\\\").replace('"', "\\\"");
        Self { realm, accounts: accounts.into_iter().collect() }
    }

    fn account(&self, name: &str) -> Option<&Arc<Account>> {
        let index = self.accounts.binary_search_by(|(known, _)| known.as_str().cmp(name)).ok()?;
        Some(&self.accounts[index].1)
    }

    pub(super) fn challenge(&self) -> Vec<u8> {
        format!("Basic realm=\"{}\"", self.realm).into_bytes()
    }

    /// The user whose name and password `head` has.
    pub(super) async fn admit(&self, head: &Text) -> Result<Option<&str>, Failure> {
        static HASHING: Offload = Offload::new();
        let Some((name, password)) = credentials(head) else { return Ok(None) };
        let found = self.accounts.binary_search_by(|(known, _)| known.as_bytes().cmp(&name));
        // An unknown name costs what some user's wrong password does, and always the same user's.
        let [first, second, ..] = fingerprint(&name);
        let stand_in =
            usize::from(u16::from_le_bytes([first, second])) % self.accounts.len().max(1);
        let Some((user, account)) = self.accounts.get(found.unwrap_or(stand_in)) else {
            return Ok(None);
        };
        let (given, is_user) = (fingerprint(&password), found.is_ok());
        let mut is_right = account.knows(&given) & is_user;
        if !is_right && account.hash.is_some() && password.len() <= MAX_HASHED_PASSWORD {
            let _turn = account.turn.lock().await;
            let account = Arc::clone(account);
            // A page's many requests queue up together, and only the first needs to hash.
            let check = move || {
                account.knows(&given) & is_user || account.verify(&password, given) & is_user
            };
            is_right = HASHING.run(check).await.map_err(|_| Failure::TooManyClients)?;
        }
        Ok(is_right.then_some(user))
    }
}

impl Account {
    fn new(hash: Option<&Secret>, known: Option<Fingerprint>) -> Arc<Self> {
        Arc::new(Self { hash: hash.cloned(), known: RwLock::new(known), turn: Default::default() })
    }

    fn knows(&self, given: &Fingerprint) -> bool {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        known.is_some_and(|known| known.ct_eq(given).into())
    }

    /// Slow by design.
    fn verify(&self, password: &[u8], given: Fingerprint) -> bool {
        let is_right = self.hash.as_ref().map(Secret::expose).is_some_and(|hash| {
            if hash.starts_with("$2") {
                bcrypt::verify(password, hash).unwrap_or(false)
            } else {
                ShaCrypt::default().verify_password(password, hash).is_ok()
            }
        });
        if is_right {
            *self.known.write().unwrap_or_else(PoisonError::into_inner) = Some(given);
        }
        is_right
    }
}

fn fingerprint(text: &[u8]) -> Fingerprint {
    static SALT: LazyLock<[u8; 32]> = LazyLock::new(rand::random);
    Sha256::new().chain_update(*SALT).chain_update(text).finalize().into()
}

/// With two Authorization headers, the server might go by the one that we did not check.
fn credentials(head: &Text) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut values = head.values("authorization");
    let (Some(value), None) = (values.next(), values.next()) else { return None };
    let (scheme, token) = value.split_at_checked("Basic ".len())?;
    let token = scheme.eq_ignore_ascii_case(b"Basic ").then(|| token.trim_ascii())?;
    let mut name = STANDARD.decode(token).ok()?;
    let password = name.split_off(name.iter().position(|&byte| byte == b':')? + 1);
    name.pop();
    Some((name, password))
}
