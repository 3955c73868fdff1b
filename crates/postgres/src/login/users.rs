//! A listener's users file, ready to check against.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::sync::{Arc, LazyLock};

use sha2::{Digest, Sha256};
use stillwell_config::{Secret, postgres as config};

use super::credential::{Credential, Md5Hash};
use super::scram::{self, Salting, Verifier};

/// Random, and the same until the machine starts again.
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

#[derive(Clone)]
pub(crate) enum Entry {
    /// A password or its md5 hash: enough to log in to a server as well.
    Credential(Arc<Credential>),
    Verifier(Verifier),
}

pub(crate) struct Users {
    /// `None` where the secret is damaged.
    entries: HashMap<Vec<u8>, Option<Entry>>,
    /// The iteration count of the file's verifiers, if most of its entries are such.
    usual_iterations: Option<u32>,
    salt_key: [u8; 32],
}

impl Users {
    /// As on the server, an empty password is no password.
    pub(crate) fn new(config: &config::Listener) -> Self {
        let lines = config.users.iter().flat_map(|file| &file.entries);
        let entries: HashMap<_, _> = lines
            .filter(|(_, secret)| !secret.expose().is_empty())
            .map(|(user, secret)| {
                (
                    user.clone().into_bytes(),
                    Entry::parse(user.as_bytes(), secret.expose().as_bytes()),
                )
            })
            .collect();
        let counts = entries.values().flatten().filter_map(|entry| match entry {
            Entry::Verifier(verifier) => Some(verifier.salting.iterations),
            Entry::Credential(_) => None,
        });
        let usual_iterations = counts.clone().min().filter(|_| 2 * counts.count() >= entries.len());
        Self { entries, usual_iterations, salt_key: salt_key(config.salt_key.as_ref()) }
    }

    /// The users whose entries differ from those of `old`, with what each now has for servers.
    pub(crate) fn changes(
        &self,
        old: &config::Listener,
        new: &config::Listener,
    ) -> Vec<(Vec<u8>, Option<Arc<Credential>>)> {
        let none = BTreeMap::new();
        let [old, new] = [old, new].map(|it| it.users.as_ref().map_or(&none, |file| &file.entries));
        let changed = old.keys().chain(new.keys()).filter(|&user| old.get(user) != new.get(user));
        changed
            .map(|user| (user.clone().into(), self.credential(user.as_bytes()).cloned()))
            .collect()
    }

    pub(crate) fn has(&self, user: &[u8]) -> bool {
        self.entries.contains_key(user)
    }

    /// An unknown user gets a decoy of the usual kind.
    pub(crate) fn entry(&self, user: &[u8]) -> Entry {
        let entry = self.entries.get(user).cloned().flatten();
        entry.unwrap_or_else(|| self.decoy(user, self.usual_iterations))
    }

    /// One that nothing satisfies, and that neither its messages nor their timing tell from a real
    /// one. It is a verifier if it is given `iterations`.
    pub(super) fn decoy(&self, user: &[u8], iterations: Option<u32>) -> Entry {
        match iterations {
            Some(count) => Entry::Verifier(Verifier::unsatisfiable(self.made_up(user, count))),
            None => {
                Entry::Credential(Arc::new(Credential::password(scram::random_nonce().as_bytes())))
            }
        }
    }

    /// For a client that proves nothing.
    pub(crate) fn credential(&self, user: &[u8]) -> Option<&Arc<Credential>> {
        match self.entries.get(user)?.as_ref()? {
            Entry::Credential(credential) => Some(credential),
            Entry::Verifier(_) => None,
        }
    }

    /// For a user with no verifier.
    pub(crate) fn salting(&self, user: &[u8]) -> Salting {
        self.made_up(user, self.usual_iterations.unwrap_or(scram::ITERATIONS))
    }

    fn made_up(&self, user: &[u8], iterations: u32) -> Salting {
        Salting { salt: scram::sign(&self.salt_key, user)[..16].to_vec(), iterations }
    }
}

impl Entry {
    /// `None` for a damaged verifier: taken as a password, it would admit whoever has read it.
    pub(super) fn parse(user: &[u8], secret: &[u8]) -> Option<Self> {
        let text = str::from_utf8(secret).ok();
        if secret.starts_with(b"SCRAM-SHA-256$") {
            let verifier = text.and_then(Verifier::parse);
            if verifier.is_none() {
                let name = String::from_utf8_lossy(user);
                tracing::warn!(user = ?name, "an invalid SCRAM secret keeps this user from logging in");
            }
            return verifier.map(Self::Verifier);
        }
        let hash = text.and_then(Md5Hash::parse).map(Credential::Md5);
        Some(Self::Credential(Arc::new(hash.unwrap_or_else(|| Credential::password(secret)))))
    }
}

/// It outlasts a restart, as a real secret's salt does. It is not made from users' secrets: a
/// stranger could then test guesses at those against the salt that anybody is told.
fn salt_key(configured: Option<&Secret>) -> [u8; 32] {
    static OF_MACHINE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let id = fs::read(BOOT_ID).ok().filter(|id| !id.is_empty());
        id.unwrap_or_else(|| rand::random::<[u8; 32]>().into())
    });
    Sha256::digest(configured.map_or(&OF_MACHINE[..], |key| key.expose().as_bytes())).into()
}
