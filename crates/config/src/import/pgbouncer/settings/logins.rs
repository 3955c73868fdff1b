//! The settings of authentication and TLS.

use crate::import::pgbouncer::definition::Home::Listener;
use crate::import::pgbouncer::definition::{Definition, composed, key};
use crate::import::pgbouncer::values::Form::{Choice, Text};
use crate::import::pgbouncer::values::{NAMES, TEXT};

const TYPES: &[&str] =
    &["any", "trust", "plain", "md5", "scram-sha-256", "cert", "hba", "pam", "ldap"];
const MODES: &[&str] = &["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
const AUTH_QUERY: &str = "SELECT rolname, CASE WHEN rolvaliduntil < now() THEN NULL \
    ELSE rolpassword END FROM pg_authid WHERE rolname=$1 AND rolcanlogin";

pub(super) const LOGINS: &[Definition] = &[
    composed(&["auth_type"], Choice(TYPES), "md5", "`auth`, with `known_users_only`"),
    key(&["auth_file"], Text, "", (Listener, "users_file", TEXT), "`users_file`"),
    composed(&["auth_hba_file"], Text, "", "`hba_file`"),
    composed(&["auth_ident_file"], Text, "", "`ident_file`"),
    composed(&["auth_user"], Text, "", "`auth_user`"),
    composed(&["auth_query"], Text, AUTH_QUERY, "`auth_query`, with `auth_search_path = \"off\"`"),
    composed(
        &["auth_dbname"],
        Text,
        "",
        "`auth_database`, and `auth_backend` if that is on other servers",
    ),
    key(&["admin_users"], Text, "", (Listener, "admin_users", NAMES), "`admin_users`"),
    key(&["stats_users"], Text, "", (Listener, "stats_users", NAMES), "`stats_users`"),
    key(&["login_notify_message"], Text, "", (Listener, "login_notice", TEXT), "`login_notice`"),
];

pub(super) const TLS: &[Definition] = &[
    composed(&["client_tls_sslmode"], Choice(MODES), "disable", "the listener's `tls.mode`"),
    composed(&["client_tls_cert_file"], Text, "", "the listener's `tls.certificate_file`"),
    composed(&["client_tls_key_file"], Text, "", "the listener's `tls.key_file`"),
    composed(&["client_tls_ca_file"], Text, "", "the listener's `tls.ca_file`"),
    composed(
        &["client_tls_protocols"],
        Text,
        "secure",
        "`tls.min_version` and `tls.max_version`, from 1.2 up",
    ),
    composed(
        &["client_tls_ciphers"],
        Text,
        "default",
        "`tls.ciphers`: those of the list that have forward secrecy and AEAD",
    ),
    composed(&["client_tls13_ciphers"], Text, "", "`tls.ciphers`"),
    composed(&["client_tls_ecdhcurve"], Text, "auto", "`tls.curves`"),
    composed(
        &["server_tls_sslmode"],
        Choice(MODES),
        "prefer",
        "the backend's `tls.mode`; the default is that of PgBouncer 1.20 and later",
    ),
    composed(&["server_tls_cert_file"], Text, "", "the backend's `tls.certificate_file`"),
    composed(&["server_tls_key_file"], Text, "", "the backend's `tls.key_file`"),
    composed(&["server_tls_ca_file"], Text, "", "the backend's `tls.ca_file`"),
    composed(
        &["server_tls_protocols"],
        Text,
        "secure",
        "`tls.min_version` and `tls.max_version`, from 1.2 up",
    ),
    composed(
        &["server_tls_ciphers"],
        Text,
        "default",
        "`tls.ciphers`: those of the list that have forward secrecy and AEAD",
    ),
    composed(&["server_tls13_ciphers"], Text, "", "`tls.ciphers`"),
];
