//! Whether a client that is logged in may follow its database's name to another place.
//!
//! A reload takes nothing from a client, but must give it nothing that a login would be refused.

use stillwell_runtime::net::{Deadline, Peer, Stream};

use super::policy::{Applicant, Proof};
use super::scram::Purpose;
use super::users::Entry;
use super::verifier::Claim;
use super::{Credential, Names, Target, same_secret};
use crate::listener::Listener;
use crate::server::Pool;

pub(crate) struct Passenger<'a> {
    pub(crate) stream: &'a Stream,
    pub(crate) peer: Peer,
    /// The names in its startup packet.
    pub(crate) asked: &'a Names,
}

impl Passenger<'_> {
    /// Whether what it has shown to the `old` listener would satisfy the `new` one.
    pub(crate) async fn is_still_welcome(&self, old: &Listener, new: &Listener) -> bool {
        let user = str::from_utf8(&self.asked.user).ok();
        let [old_secret, new_secret] =
            [old, new].map(|it| it.config.users.as_ref()?.entries.get(user?));
        let [old_ca, new_ca] = [old, new]
            .map(|it| it.config.tls.as_ref().and_then(|tls| Some((tls.ca.as_ref()?, &tls.crl))));
        if old_ca != new_ca && self.stream.client_certificate().is_some() {
            return false;
        }
        let [old_rules, new_rules] = [&old.config, &new.config].map(|it| {
            let mode = it.tls.as_ref().map(|tls| tls.mode);
            (it.auth, it.known_users_only, it.unlisted_users, &it.hba, &it.ident, mode)
        });
        let [had_table, has_table] = [old, new]
            .map(|it| it.config.known_users_only && it.rules.tables.names_user(&self.asked.user));
        if (old_rules, old_secret, had_table) == (new_rules, new_secret, has_table) {
            return true;
        }
        match self.proof(new).await {
            None => false,
            Some(Proof::None) if new.config.known_users_only => {
                let was_found = old_secret.is_none() && !had_table && old.config.known_users_only;
                new_secret.is_some() || has_table || was_found
            }
            Some(Proof::None) => true,
            Some(Proof::Secret(_)) if old_secret != new_secret => false,
            proof => self.proof(old).await == proof,
        }
    }

    /// Where it is for servers to say who may log in, and `target` has others or another database,
    /// they are asked about the credential that `old` last had vouched for. Silence is a refusal.
    pub(crate) async fn may_enter(&self, listener: &Listener, old: &Pool, target: &Target) -> bool {
        let (user, servers) = (&self.asked.user, &target.servers);
        if old.edition.config.pooling.servers == servers.edition().config.pooling.servers
            && old.account.names.database == target.names.database
        {
            return true;
        }
        let before = Names { database: old.account.names.database.clone(), user: user.clone() };
        let vouched = old.servers().pools.find(&before).and_then(|account| account.vouched());
        let names = target.as_user(user);
        let claim = Claim { servers, names: &names, ttl: listener.config.auth_cache_ttl };
        let verdict = async {
            match self.proof(listener).await? {
                Proof::None => Some(true),
                Proof::Secret(_) if listener.users.has(user) => Some(true),
                Proof::Secret(_) => {
                    let (credential, lookups) = (vouched?, target.directory().verifier.lookups()?);
                    let found =
                        lookups.find(target.directory(), listener, names.clone()).await.ok()?;
                    fits(&credential, found.entry(user, &listener.users), user).await
                }
                Proof::Passthrough if claim.needs_no_password().await.ok()? => Some(true),
                Proof::Server | Proof::Passthrough => {
                    Some(claim.verify(vouched?.cleartext()?).await.is_ok())
                }
            }
        };
        let mut deadline = Deadline::after(listener.config.login_timeout);
        matches!(deadline.bound(Box::pin(verdict)).await, Ok(Some(true)))
    }

    async fn proof(&self, listener: &Listener) -> Option<Proof> {
        let Self { stream, peer, asked: names } = *self;
        let config = &listener.config;
        Applicant { config, stream, peer, names, replication: None }.judge().await.ok()
    }
}

/// `None` if the two are of kinds that can't be compared.
async fn fits(credential: &Credential, entry: Entry, user: &[u8]) -> Option<bool> {
    Some(match entry {
        Entry::Verifier(verifier) => {
            verifier.accepts(&credential.scram(&verifier.salting, Purpose::Check).await?)
        }
        Entry::Credential(known) => {
            same_secret(known.md5(user)?.as_bytes(), credential.md5(user)?.as_bytes())
        }
    })
}
