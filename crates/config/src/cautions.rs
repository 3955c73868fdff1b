//! Settings that are valid, but are seldom what their author wants.

use std::collections::BTreeSet;

use crate::health::{Eject, Health};
use crate::postgres::{Auth, Listener, UnencryptedLogins};
use crate::tls::TlsMode;
use crate::transport::Proxies;
use crate::{Address, Config, KeyPath, Server, tcp};

impl Config {
    /// One sentence for each, which names its table.
    pub fn cautions(&self) -> Vec<String> {
        let mut cautions = Vec::new();
        for (name, listener) in &self.postgres.listener {
            let table = KeyPath::of(&["postgres", "listener", name]);
            cautions.extend(about_auth(listener).map(|caution| format!("`[{table}]` {caution}")));
        }
        let http =
            self.http.backend.iter().map(|(name, it)| ("http", name, &it.health, &it.pooling));
        let tcp = self.tcp.backend.iter().map(|(name, it)| ("tcp", name, &it.health, &it.pooling));
        let used = self.backends_in_use();
        for (protocol, name, health, pooling) in http.chain(tcp) {
            let table = KeyPath::of(&[protocol, "backend", name]);
            let caution = match used.contains(&(protocol, name)) {
                true => about_health(health, &pooling.servers),
                // It is there for its row in the statistics.
                false if pooling.servers.is_empty() => None,
                false => {
                    Some("is used by no listener or rule, so it is not checked and has no effect")
                }
            };
            cautions.extend(caution.map(|caution| format!("`[{table}]` {caution}")));
        }
        cautions.extend(self.unused_timeouts());
        cautions
    }

    /// Timeouts that were changed on a listener that never waits for their thing.
    fn unused_timeouts(&self) -> impl Iterator<Item = String> {
        let header = (self.postgres.listener.iter())
            .map(|(name, it)| ("postgres", name, &it.listening.proxies))
            .chain(
                self.http.listener.iter().map(|(name, it)| ("http", name, &it.listening.proxies)),
            )
            .chain(self.tcp.listener.iter().map(|(name, it)| ("tcp", name, &it.listening.proxies)))
            .filter(|(.., it)| it.header_senders().is_none())
            .filter(|(.., it)| it.header_timeout != Proxies::default().header_timeout)
            .map(|(protocol, name, _)| {
                (protocol, name, "`proxy_header_timeout`, but no `accept_proxy`")
            });
        let hello = (self.tcp.listener.iter())
            .filter(|(_, it)| !it.reads_hello() && it.policy.payload_size().is_none())
            .filter(|(_, it)| it.hello_timeout != tcp::Listener::HELLO_TIMEOUT)
            .map(|(name, _)| {
                ("tcp", name, "`hello_timeout`, but no rule that waits for a ClientHello")
            });
        header.chain(hello).map(|(protocol, name, caution)| {
            format!("`[{}]` has a {caution}", KeyPath::of(&[protocol, "listener", name]))
        })
    }

    /// Each with its protocol.
    fn backends_in_use(&self) -> BTreeSet<(&str, &str)> {
        let http = (self.http.listener.values())
            .flat_map(|it| it.policy.backends().chain(it.listening.backend.as_deref()));
        let tcp = (self.tcp.listener.values())
            .flat_map(|it| it.policy.backends().chain(it.listening.backend.as_deref()));
        let (http, tcp) = (http.chain(self.watched_backends()), tcp.chain(self.watched_backends()));
        http.map(|name| ("http", name)).chain(tcp.map(|name| ("tcp", name))).collect()
    }
}

/// These are no errors, since a list of servers may be generated and short for a while.
fn about_health(health: &Health, servers: &[Server]) -> Option<&'static str> {
    let may_grow = |server: &Server| {
        matches!(server.address, Address::Host { .. }) && !server.address.is_local()
    };
    let is_too_short = |eject: &Eject| servers.len() <= eject.min_servers as usize;
    if health.check.is_some() && !servers.iter().any(|server| health.checks(server)) {
        Some("has a `check` table, but every server has `check = false`")
    } else if health.eject.as_ref().is_some_and(is_too_short) && !servers.iter().any(may_grow) {
        Some("will never eject a server, since it has no more than `min_servers`")
    } else {
        None
    }
}

fn about_auth(listener: &Listener) -> Option<String> {
    let exposed = listener.listening.addresses.iter().find(|address| !address.is_local());
    let requires_tls = listener.tls.as_ref().is_some_and(|tls| tls.mode >= TlsMode::Require);
    let requires_certificate =
        listener.tls.as_ref().is_some_and(|tls| tls.mode >= TlsMode::VerifyCa);
    let is_strict = listener.unencrypted_logins == UnencryptedLogins::Refuse;
    match (listener.auth, exposed) {
        (Auth::Trust, Some(address)) if !requires_certificate => Some(format!(
            "has `auth = \"trust\"`: anybody who can reach {address} can log in as any user"
        )),
        (Auth::Any, Some(address)) if !requires_certificate => Some(format!(
            "has `auth = \"any\"`: anybody who can reach {address} can log in as a forced user"
        )),
        (Auth::Password, Some(address)) if !requires_tls => Some(format!(
            "has `auth = \"password\"`: passwords cross the network to {address} unencrypted; \
             use `auth = \"scram-sha-256\"`"
        )),
        (Auth::Server, Some(address)) if !listener.offers_tls() && is_strict => Some(format!(
            "listens on {address}, but `auth = \"server\"` refuses clients on other machines; \
             add a `tls` table, or use `auth = \"scram-sha-256\"` with a `users_file`"
        )),
        (Auth::Server, Some(address)) if !is_strict && !requires_tls => Some(format!(
            "has `unencrypted_logins = \"cleartext\"`: passwords may cross the network to {address} \
             unencrypted"
        )),
        (Auth::Passthrough, Some(address)) if !requires_certificate => Some(format!(
            "has `auth = \"passthrough\"`: anybody who can reach {address} can log in as any user \
             whom the server trusts from Stillwell's address"
        )),
        (Auth::Server, _) if listener.users.is_some() => Some(
            "has a `users_file`, but under `auth = \"server\"` it does not decide who logs in; \
             use `auth = \"scram-sha-256\"`"
                .into(),
        ),
        _ => None,
    }
}
