//! Rules that make sure that a listener has what its way of authenticating needs.

use crate::hba::Check;
use crate::postgres::{
    Auth, Backend, Listener, OTHERS, Section, UnencryptedLogins, UnlistedUsers, UsersSyntax,
};
use crate::{KeyPath, Violation};

pub(crate) fn of_listener(
    table: &KeyPath,
    listener: &Listener,
    section: &Section,
) -> Vec<Violation> {
    let mut broken = Vec::new();
    for (key, is_set) in
        [("hba_file", listener.hba.is_some()), ("ident_file", listener.ident.is_some())]
    {
        if is_set && listener.auth != Auth::Hba {
            let message = format!("`{key}` is used only with `auth = \"hba\"`");
            broken.push(Violation::new(table.join(key), message).related(table.join("auth")));
        }
    }
    broken.extend(without_effect(table, listener));
    let others = section.tables_of_listener(listener).backends();
    let mut backends = listener.listening.backend.as_deref().into_iter().chain(others);
    // A backend that is missing is a mistake of its own.
    let has_lookup =
        backends.any(|it| section.backend.get(it).is_none_or(|it| it.auth_user.is_some()));
    let lets_nobody_in = listener.users.is_none() && !has_lookup && listener.socket_admin.is_none();
    let has_tables = section.tables_of_listener(listener).users.keys().any(|name| name != OTHERS);
    if lets_nobody_in && listener.known_users_only && !has_tables {
        let message = "`known_users_only` needs a `users_file` or an `auth_user`";
        broken.push(
            Violation::new(table.join("known_users_only"), message)
                .related(table.join("users_file")),
        );
    }
    let needs = Needs { table, listener, lets_nobody_in };
    match (listener.auth.method(), &listener.hba) {
        (Some(method), _) => {
            let subject = format!("`auth = \"{method}\"`");
            broken.extend(needs.unmet(&Check::of(method), "auth", &subject));
        }
        (None, Some(file)) => broken.extend(file.rules.iter().filter_map(|rule| {
            needs.unmet(&rule.check, "hba_file", &format!("line {} of {:?}", rule.line, rule.path))
        })),
        (None, None) => broken.push(
            Violation::new(table.join("auth"), "`auth = \"hba\"` needs an `hba_file`")
                .related(table.join("hba_file")),
        ),
    }
    if listener.auth == Auth::Cert
        && !(listener.offers_tls() && listener.tls.as_ref().is_some_and(|tls| tls.ca.is_some()))
    {
        let message = "`auth = \"cert\"` needs TLS with a `ca_file`";
        let help =
            "name the authority that signs clients' certificates in the listener's `tls` table";
        broken.push(Violation::new(table.join("auth"), message).help(help));
    }
    if listener.auth == Auth::Peer
        && listener.listening.addresses.iter().any(|address| address.port().is_some())
    {
        let message = "`auth = \"peer\"` works only on Unix sockets";
        let help = "give TCP clients a listener of their own, or use `auth = \"hba\"`";
        let violation = Violation::new(table.join("auth"), message).help(help);
        broken.push(violation.related(table.join("address")));
    }
    broken
}

fn without_effect(table: &KeyPath, listener: &Listener) -> impl Iterator<Item = Violation> {
    let Listener { auth, unencrypted_logins, unlisted_users, users_format, .. } = listener;
    let passes_on = *unlisted_users == UnlistedUsers::Passthrough;
    let asks_server = passes_on || matches!(auth, Auth::Server | Auth::Passthrough | Auth::Hba);
    let keys = [
        (
            passes_on && !matches!(auth, Auth::Password | Auth::Trust | Auth::Hba),
            ["unlisted_users", "auth"],
            "the method `password` or `trust`",
        ),
        (
            listener.mirror_challenges
                && !(passes_on || matches!(auth, Auth::Passthrough | Auth::Hba)),
            ["mirror_challenges", "auth"],
            "the method `passthrough`",
        ),
        (
            listener.hba_host_names && *auth != Auth::Hba,
            ["hba_host_names", "auth"],
            "`auth = \"hba\"`",
        ),
        (
            *unencrypted_logins != UnencryptedLogins::Refuse && !asks_server,
            ["unencrypted_logins", "auth"],
            "the method `server` or `passthrough`",
        ),
        (
            users_format.syntax != UsersSyntax::Userlist && listener.users.is_none(),
            ["users_format", "users_file"],
            "a `users_file`",
        ),
        (
            users_format.key_file.is_some() && users_format.syntax == UsersSyntax::Userlist,
            ["users_key_file", "users_format"],
            "`users_format = \"pool_passwd\"`",
        ),
    ];
    keys.into_iter().filter(|(is_idle, ..)| *is_idle).map(|(_, [key, related], need)| {
        let message = format!("`{key}` has no effect without {need}");
        Violation::new(table.join(key), message).related(table.join(related))
    })
}

pub(crate) fn of_backend(table: &KeyPath, backend: &Backend) -> Vec<Violation> {
    let mut broken = Vec::new();
    for (key, is_set) in [
        ("auth_query", backend.auth_query.is_some()),
        ("auth_database", backend.auth_database.is_some()),
        ("auth_password", backend.auth_password.is_some()),
    ] {
        if is_set && backend.auth_user.is_none() {
            let violation =
                Violation::new(table.join(key), format!("`{key}` needs an `auth_user`"));
            broken.push(violation.related(table.join("auth_user")));
        }
    }
    if backend.auth_query.as_ref().is_some_and(|query| !query.contains("$1")) {
        let message = "`auth_query` must take the user's name as `$1`";
        broken.push(Violation::new(table.join("auth_query"), message));
    }
    broken
}

struct Needs<'a> {
    table: &'a KeyPath,
    listener: &'a Listener,
    /// It knows no user, and has no way to find one.
    lets_nobody_in: bool,
}

impl Needs<'_> {
    fn unmet(&self, check: &Check, key: &str, subject: &str) -> Option<Violation> {
        let Self { table, listener, lets_nobody_in } = *self;
        let needs = |what: &str, related| {
            Violation::new(table.join(key), format!("{subject} needs {what}"))
                .related(table.join(related))
        };
        if check.method.needs_secret() && lets_nobody_in {
            return Some(needs("a `users_file`", "users_file").help(
                "name one, give the backend an `auth_user` to look users up, \
                 or use `server` to let the server check passwords",
            ));
        }
        let map = check.map.as_ref()?;
        let is_defined = listener.ident.as_ref().is_some_and(|ident| ident.has(map));
        (!is_defined).then(|| needs(&format!("an `ident_file` with the map {map:?}"), "ident_file"))
    }
}
