//! Loading a file, by a reload. No server in them is ever dialled.

use super::{Case, Cost, measure};
use crate::rig::numbered;
use crate::support::{Proxy, free_port};

const WEB: &str = "[http.listener.web]\naddress = '127.0.0.1:0'\nbackend = 'app'\n\
                   [http.backend.app]\nservers = 'unix:app.sock'\n";
const POSTGRES: &str = "[postgres.backend.db]\nservers = 'unix:db.sock'\n\
                        [postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\n";
const SITE: &str = "defaults\nmode http\nfrontend site\nbind unix@web.sock\n";

pub(super) const CASES: &[Case] = &[
    ("TOML: servers of one backend", 1000, |count| {
        let servers = numbered(count, |it| format!("'unix:{it}.sock',\n"));
        native(&format!("[http.backend.many]\nservers = [{servers}]"), true)
    }),
    ("TOML: backends, each with a route", 500, |count| {
        native(&numbered(count, |it| route(it, "b") + &backend(it)), true)
    }),
    ("TOML: databases and users", 1000, |count| {
        let pair = |it| format!("[postgres.database.d{it}]\n[postgres.user.u{it}]\n");
        native(&format!("{POSTGRES}{}", numbered(count, pair)), true)
    }),
    ("TOML: unknown keys", 1000, |count| {
        native(&numbered(count, |it| format!("idle_timeout{it} = 1\n")), false)
    }),
    ("TOML: routes to misspelt backends", 500, |count| {
        native(&numbered(count, |it| route(it, "x") + &backend(it)), false)
    }),
    ("TOML: syntax errors on one line", 10_000, |count| {
        native(&format!("a = [{}]", "=,".repeat(count)), false)
    }),
    ("Lines of `users_file` and of `hba_file`", 5000, |count| {
        let proxy = Proxy::builder(WEB)
            .file("users", numbered(count, |it| format!("\"u{it}\" \"secret\"\n")))
            .file("hba", numbered(count, |it| format!("host all u{it} 127.0.0.1/32 md5\n")))
            .start();
        let keys = "auth = 'hba'\nhba_file = 'hba'\nusers_file = 'users'";
        measure(&proxy, || proxy.reload(&format!("{WEB}{POSTGRES}{keys}")))
    }),
    ("PgBouncer: databases and users", 1000, |count| {
        let databases = numbered(count, |it| format!("d{it} = host=/nowhere pool_size=5\n"));
        let users = numbered(count, |it| format!("u{it} = pool_mode=session\n"));
        foreign(&pgbouncer(), &format!("{databases}[users]\n{users}"), true)
    }),
    ("PgBouncer: databases, each on its own server", 200, |count| {
        foreign(&pgbouncer(), &numbered(count, |it| format!("d{it} = host=/nowhere/{it}\n")), true)
    }),
    ("pgpool-II: lines, half of them unknown", 2000, |count| {
        let start = format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = 'HERE'\n\
             pid_file_name = 'HERE/pid'\nbackend_hostname0 = '/nowhere'\nbackend_port0 = 1\n\
             backend_clustering_mode = 'raw'\n",
            free_port()
        );
        foreign(&start, &numbered(count / 2, |it| format!("max_pool = 4\nname{it} = 1\n")), true)
    }),
    ("HAProxy: servers of one backend", 1000, |count| {
        let start = format!("{SITE}default_backend many\nbackend many\n");
        foreign(&start, &numbered(count, |it| format!("server s{it} unix@{it}.sock\n")), true)
    }),
    ("HAProxy: backends, each with an ACL and a route", 500, |count| {
        let route = |it| format!("acl a{it} path_beg /{it}/\nuse_backend b{it} if a{it}\n");
        let backend = |it| format!("backend b{it}\nserver s unix@{it}.sock\n");
        foreign(SITE, &(numbered(count, route) + &numbered(count, backend)), true)
    }),
    ("HAProxy: `listen` sections", 200, |count| {
        let section = |it| format!("listen l{it}\nbind unix@l{it}.sock\nserver s unix@{it}.sock\n");
        foreign(SITE, &numbered(count, section), true)
    }),
    ("HAProxy: lines of one ACL", 2000, |count| {
        let lines = numbered(count, |it| format!("acl bad src 10.0.{}.{}\n", it >> 8, it & 255));
        foreign(SITE, &(lines + "http-request deny if bad\n"), true)
    }),
    ("HAProxy: rules that set a header", 500, |count| {
        foreign(SITE, &numbered(count, |it| format!("http-request set-header X{it} y\n")), true)
    }),
    ("HAProxy: unknown keywords", 1000, |count| {
        foreign(SITE, &numbered(count, |it| format!("keyword{it}\n")), false)
    }),
];

fn route(number: usize, prefix: &str) -> String {
    let when = format!("when.path_prefix = '/{number}/'");
    format!("[[http.listener.web.rule]]\n{when}\nbackend = '{prefix}{number}'\n")
}

fn backend(number: usize) -> String {
    format!("[http.backend.b{number}]\nservers = 'unix:{number}.sock'\n")
}

fn pgbouncer() -> String {
    "[pgbouncer]\nunix_socket_dir = HERE\nauth_type = trust\n[databases]\n".to_owned()
}

fn native(more: &str, is_valid: bool) -> Cost {
    let proxy = Proxy::start(WEB);
    measure(&proxy, || expect(proxy.try_reload(&format!("{WEB}{more}")), is_valid))
}

/// In `start`, `HERE` stands for the proxy's directory.
fn foreign(start: &str, more: &str, is_valid: bool) -> Cost {
    let builder = Proxy::builder(WEB);
    let start = start.replace("HERE", builder.directory().to_str().unwrap());
    let proxy = builder.foreign("file", &start).start();
    measure(&proxy, || expect(proxy.try_reload_foreign("file", &(start + more)), is_valid))
}

fn expect(outcome: Result<(), String>, is_valid: bool) {
    assert_eq!(outcome.is_ok(), is_valid, "{outcome:?}");
}
