//! One `pgbouncer.ini`, run by PgBouncer and by Stillwell.

mod access;
mod console;
mod databases;
mod limits;
mod sockets;

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::postgres_wire::{Wire, query};
use crate::support::{Peer, Postgres, Proxy, finish, free_port, program, psql, wait_until};

/// It asks only `locked` and `finder` for their passwords.
static SERVER: LazyLock<Postgres> = LazyLock::new(|| {
    let hba = "host all locked,finder 127.0.0.1/32 md5\nhost all all 127.0.0.1/32 trust\nlocal all all trust";
    let server = Postgres::builder().hba(hba).setting("max_connections", "200").start();
    server.sql(
        "create role app login; create role other login; set password_encryption = md5;\
         create role locked login password 'key'; create role finder login superuser password 'look'",
    );
    server
});

const USERS: &str = "\"app\" \"secret\"\n\"other\" \"\"\n\"boss\" \"chief\"\n\"finder\" \"look\"\n";

/// Either program, running.
struct Pooler {
    address: SocketAddr,
    /// On the server. Nothing else uses it.
    database: String,
    running: Running,
}

enum Running {
    Original(#[expect(dead_code, reason = "it is killed on drop")] Peer),
    Own(Box<Proxy>),
}

/// In `databases`, `SERVER` stands for the host and port, and `DB` for a new database.
struct Ini<'a> {
    databases: &'a str,
    settings: &'a str,
    files: &'a [(&'a str, &'a str)],
}

fn ini<'a>(databases: &'a str, settings: &'a str) -> Ini<'a> {
    Ini { databases, settings, files: &[] }
}

impl Ini<'_> {
    /// Expects the same of both programs.
    fn on_both(&self, scenario: impl Fn(&Pooler)) {
        eprintln!("on PgBouncer");
        scenario(&self.original());
        eprintln!("on Stillwell");
        scenario(&self.own());
    }

    fn original(&self) -> Pooler {
        let database = new_database();
        let peer = Peer::start(&self.text(&database), |file, directory| {
            fs::set_permissions(directory.path(), Permissions::from_mode(0o777)).unwrap();
            for (name, content) in [("users", USERS)].iter().chain(self.files) {
                fs::write(directory.path().join(name), content).unwrap();
            }
            let mut command = program("pgbouncer", "pgbouncer");
            if rustix::process::geteuid().is_root() {
                command.args(["-u", "nobody"]);
            }
            command.arg(file).current_dir(directory.path());
            command
        });
        Pooler { address: peer.address, database, running: Running::Original(peer) }
    }

    fn own(&self) -> Pooler {
        let database = new_database();
        let text = self.text(&database).replace("PORT", &free_port().to_string());
        let mut builder = Proxy::builder("").file("users", USERS).foreign("pgbouncer.ini", text);
        for (name, content) in self.files {
            builder = builder.file(name, content);
        }
        let proxy = builder.start();
        Pooler {
            address: proxy.address("pgbouncer"),
            database,
            running: Running::Own(Box::new(proxy)),
        }
    }

    fn text(&self, database: &str) -> String {
        let server = format!("host=127.0.0.1 port={}", SERVER.port());
        let databases = self.databases.replace("SERVER", &server).replace("DB", database);
        format!(
            "[databases]\n{databases}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = PORT\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = users\nadmin_users = boss\n{}\n",
            self.settings
        )
    }
}

fn new_database() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let name = format!("db{}", NEXT.fetch_add(1, Ordering::Relaxed));
    SERVER.sql(&format!("create database {name} owner app"));
    name
}

impl Pooler {
    /// For a user who is asked for no password.
    fn try_client(&self, user: &str, database: &str) -> Option<Wire> {
        let mut wire = Wire::start(self.address, &[("user", user), ("database", database)]);
        wire.ready().ends_with("ZI").then_some(wire)
    }

    #[track_caller]
    fn client(&self, user: &str, database: &str) -> Wire {
        self.try_client(user, database).expect("the login has failed")
    }

    /// A client that holds a server connection.
    #[track_caller]
    fn holder(&self, user: &str, database: &str) -> Wire {
        let mut client = self.client(user, database);
        assert_eq!(client.sql("begin"), "C ZT");
        client
    }

    /// A client whose `select 1` has been kept waiting. It is the only one of its database that waits.
    #[track_caller]
    fn waiter(&self, user: &str, database: &str) -> Wire {
        let (mut client, mut console) =
            (self.client(user, database), self.client("boss", "pgbouncer"));
        client.send(&[&query("select 1")]);
        wait_until("a long wait", || {
            let pools = console.sql("show pools");
            pools.split(&format!("[{database}|")).skip(1).any(|row| {
                let cells: Vec<_> = row.split('|').collect();
                let [seconds, microseconds] = [12, 13].map(|at| cells[at].parse::<u32>().unwrap());
                seconds > 0 || microseconds > 400_000
            })
        });
        client
    }

    /// `None` if the login or the query fails.
    fn ask(&self, [user, password]: [&str; 2], database: &str, sql: &str) -> Option<String> {
        let done = finish(
            psql(self.address, user, database).env("PGPASSWORD", password).args(["-c", sql]),
        );
        eprint!("{}", done.stderr);
        done.status.success().then(|| done.success())
    }

    fn proxy(&self) -> &Proxy {
        match &self.running {
            Running::Own(proxy) => proxy,
            Running::Original(_) => panic!("this is PgBouncer"),
        }
    }
}
