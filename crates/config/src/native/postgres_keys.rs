//! The keys of `[postgres]`.

use super::forms::{Addresses, Choice, Identifier, Name, OneOrMore, OrOff, OrUnset};
use super::keys::{LIMIT, NO_SERVERS, Table, Visitor, listening};
use super::login_forms::{IDENT, Settings, Verbatim, hba};
use super::server_keys::pooling;
use super::units::{Count, Flag, Size, Time};
use super::{cluster_keys, failover_keys, routing_keys, users_keys};
use crate::postgres;

impl Table for postgres::Section {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.named_tables("listener", &mut self.listener);
        keys.named_tables("backend", &mut self.backend);
        keys.named_tables("database", &mut self.database);
        keys.named_tables("user", &mut self.user);
        keys.named_tables("scope", &mut self.scope);
    }
}

impl Table for postgres::Scope {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.named_tables("database", &mut self.database);
        keys.named_tables("user", &mut self.user);
    }
}

impl Table for postgres::Listener {
    fn blank() -> Self {
        let mut listener = Self::new(Vec::new(), "");
        listener.listening.backend = None;
        listener
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        listening(&mut self.listening, keys, |backend, keys| {
            keys.key("backend", backend, OrUnset(Name));
        });
        keys.key("scope", &mut self.scope, OrUnset(Name));
        keys.key("other_databases", &mut self.other_databases, Choice::new());
        keys.key("auth", &mut self.auth, Choice::new());
        keys.key("unencrypted_logins", &mut self.unencrypted_logins, Choice::new());
        keys.key("mirror_challenges", &mut self.mirror_challenges, Flag);
        keys.key("unlisted_users", &mut self.unlisted_users, Choice::new());
        users_keys::users(&mut self.users_format, &mut self.users, keys);
        keys.key("known_users_only", &mut self.known_users_only, Flag);
        keys.key("hba_host_names", &mut self.hba_host_names, Flag);
        keys.key("hba_file", &mut self.hba, OrUnset(hba(self.hba_host_names)));
        keys.key("ident_file", &mut self.ident, OrUnset(IDENT));
        keys.secret("salt_key", "salt_key_file", &mut self.salt_key);
        keys.key("auth_cache_ttl", &mut self.auth_cache_ttl, Time::FROM_ZERO);
        keys.key("login_timeout", &mut self.login_timeout, Time::POSITIVE);
        keys.key("query_timeout", &mut self.query_timeout, OrOff(Time::POSITIVE));
        keys.key(
            "idle_transaction_timeout",
            &mut self.idle_transaction_timeout,
            OrOff(Time::POSITIVE),
        );
        keys.key("idle_client_timeout", &mut self.idle_client_timeout, OrOff(Time::POSITIVE));
        keys.key("transaction_timeout", &mut self.transaction_timeout, OrOff(Time::POSITIVE));
        keys.key(
            "max_prepared_bytes_per_client",
            &mut self.max_prepared_bytes_per_client,
            Size::MEMORY,
        );
        keys.key("max_message_size", &mut self.max_message_size, OrOff(Size(1..=2 << 30)));
        keys.key("simple_queries", &mut self.simple_queries, Flag);
        keys.key("address_in_application_name", &mut self.address_in_application_name, Flag);
        keys.key("ignored_parameters", &mut self.ignored_parameters, OneOrMore(Identifier));
        keys.key("login_notice", &mut self.login_notice, OrUnset(Verbatim));
        keys.key("admin_users", &mut self.admin_users, OneOrMore(Identifier));
        keys.key("stats_users", &mut self.stats_users, OneOrMore(Identifier));
        keys.key("socket_admin", &mut self.socket_admin, OrUnset(Identifier));
        keys.key("trust_remote_admins", &mut self.trust_remote_admins, Flag);
        keys.key("peers", &mut self.peers, Addresses);
        keys.optional_table("tls", &mut self.tls);
    }
}

impl Table for postgres::Backend {
    fn blank() -> Self {
        Self::new(NO_SERVERS)
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        pooling(&mut self.pooling, keys);
        keys.key("pool_mode", &mut self.pool_mode, Choice::new());
        keys.key("pool_size", &mut self.pool_size, Count::POSITIVE);
        keys.key("min_pool_size", &mut self.min_pool_size, Count::FROM_ZERO);
        keys.key("reserve_pool_size", &mut self.reserve_pool_size, Count::FROM_ZERO);
        keys.key("reserve_pool_timeout", &mut self.reserve_pool_timeout, Time::POSITIVE);
        keys.key("round_robin", &mut self.round_robin, Flag);
        keys.key("rotate_idle", &mut self.rotate_idle, Flag);
        keys.key("reset_query", &mut self.reset_query, OrUnset(Verbatim));
        keys.key("end_stale_sessions", &mut self.end_stale_sessions, Flag);
        keys.secret("password", "password_file", &mut self.password);
        keys.key("auth_user", &mut self.auth_user, OrUnset(Identifier));
        keys.secret("auth_password", "auth_password_file", &mut self.auth_password);
        keys.key("auth_database", &mut self.auth_database, OrUnset(Identifier));
        keys.key("auth_query", &mut self.auth_query, OrUnset(Verbatim));
        keys.key("auth_search_path", &mut self.auth_search_path, OrOff(Verbatim));
        keys.key("auth_rate", &mut self.auth_rate, Count::POSITIVE);
        keys.key("max_prepared_bytes", &mut self.max_prepared_bytes, Size::MEMORY);
        keys.key(
            "max_prepared_per_connection",
            &mut self.max_prepared_per_connection,
            Count::POSITIVE,
        );
        keys.key("prepare_repeated", &mut self.prepare_repeated, Flag);
        keys.key("repeated_lifetime", &mut self.repeated_lifetime, Time::POSITIVE);
        keys.key("probe_every_transaction", &mut self.probe_every_transaction, Flag);
        keys.key("catalog_interval", &mut self.catalog_interval, Time::POSITIVE);
        keys.key("max_notification_backlog", &mut self.max_notification_backlog, Size::MEMORY);
        routing_keys::routing(&mut self.routing, keys);
        failover_keys::commands(&mut self.commands, keys);
        cluster_keys::cluster(&mut self.cluster, keys);
        keys.table("tls", &mut self.tls);
    }
}

impl Table for postgres::Database {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("backend", &mut self.backend, OrUnset(Name));
        keys.key("dbname", &mut self.dbname, OrUnset(Identifier));
        keys.key("user", &mut self.user, OrUnset(Identifier));
        keys.secret("password", "password_file", &mut self.password);
        keys.key("auth_backend", &mut self.auth_backend, OrUnset(Name));
        keys.key("settings", &mut self.settings, Settings);
        keys.key("connect_query", &mut self.connect_query, OrUnset(Verbatim));
        keys.key("pool_mode", &mut self.pool_mode, OrUnset(Choice::new()));
        keys.key("pool_size", &mut self.pool_size, OrUnset(Count::POSITIVE));
        keys.key("min_pool_size", &mut self.min_pool_size, OrUnset(Count::FROM_ZERO));
        keys.key("reserve_pool_size", &mut self.reserve_pool_size, OrUnset(Count::FROM_ZERO));
        keys.key("queue_timeout", &mut self.queue_timeout, OrUnset(Time::POSITIVE));
        keys.key("max_connections", &mut self.max_connections, LIMIT);
        keys.key("max_clients", &mut self.max_clients, LIMIT);
    }

    fn broken_rule(name: &str) -> Option<&'static str> {
        (!Identifier::is_valid(name)).then_some(Identifier::RULE)
    }
}

impl Table for postgres::User {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("pool_mode", &mut self.pool_mode, OrUnset(Choice::new()));
        keys.key("pool_size", &mut self.pool_size, OrUnset(Count::POSITIVE));
        keys.key("reserve_pool_size", &mut self.reserve_pool_size, OrUnset(Count::FROM_ZERO));
        for (name, timeout) in [
            ("queue_timeout", &mut self.queue_timeout),
            ("query_timeout", &mut self.timeouts.query),
            ("idle_transaction_timeout", &mut self.timeouts.idle_transaction),
            ("idle_client_timeout", &mut self.timeouts.idle_client),
            ("transaction_timeout", &mut self.timeouts.transaction),
        ] {
            keys.key(name, timeout, OrUnset(Time::POSITIVE));
        }
        keys.key("max_connections", &mut self.max_connections, LIMIT);
        keys.key("max_total_connections", &mut self.max_total_connections, LIMIT);
        keys.key("max_clients", &mut self.max_clients, LIMIT);
    }

    fn broken_rule(name: &str) -> Option<&'static str> {
        (!Identifier::is_valid(name)).then_some(Identifier::RULE)
    }
}
