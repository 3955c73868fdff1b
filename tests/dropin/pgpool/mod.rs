//! One `pgpool.conf`, run by pgpool-II and by Stillwell.

mod failover;
mod limits;
mod logins;
mod reads;

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;
use std::time::Instant;

use crate::support::postgres_wire::Wire;
use crate::support::{Directory, PATIENCE, Peer, Postgres, Proxy, Signal, free_port, program};

const KEY: &str = "sesame\n";

const ROLES: &str = "
    create role app login superuser; create role trusted login; create role nobody login;
    create role ann login password 'secret'; create role unlisted login password 'secret';
    create role clear login password 'secret'; create role watcher login password 'secret' in role pg_monitor;
    set password_encryption = md5; create role old login password 'secret';
    create table t (x int);
    create function pure() returns int immutable language sql as 'select 1';
    create function undeclared() returns int language sql as 'select 1';
    create function add() returns int language sql as 'insert into t values (9) returning x';
    create function other() returns int immutable language sql as 'select 1'";

/// A primary and two standbys, which no test stops.
static SERVERS: LazyLock<[Postgres; 3]> = LazyLock::new(|| {
    let primary = primary();
    let standbys = [primary.standby(), primary.standby()];
    standbys.iter().for_each(|standby| standby.catch_up_with(&primary));
    let [first, second] = standbys;
    [primary, first, second]
});

fn primary() -> Postgres {
    let hba = "host all ann,unlisted,watcher 127.0.0.1/32 scram-sha-256\n\
               host all clear 127.0.0.1/32 password\n\
               host all old 127.0.0.1/32 md5\nhost all all 127.0.0.1/32 trust";
    let primary =
        Postgres::builder().hba(hba).replicated().setting("synchronous_commit", "on").start();
    primary.sql(ROLES);
    primary
}

/// A node for each weight, on the first of `servers`.
fn nodes(servers: &[Postgres], weights: &[u32]) -> String {
    let node = |(id, (server, weight)): (usize, (&Postgres, &u32))| {
        format!(
            "backend_hostname{id} = '127.0.0.1'\nbackend_port{id} = {}\nbackend_weight{id} = {weight}\n",
            server.port()
        )
    };
    servers.iter().zip(weights).enumerate().map(node).collect()
}

/// The lines of a file, in which `HOME` stands for a directory of the program's own, and the files
/// beside it.
struct Setup<'a> {
    lines: String,
    files: &'a [(&'a str, &'a str)],
}

struct Running {
    address: SocketAddr,
    program: Program,
    home: Directory,
}

enum Program {
    Original(Peer),
    Stillwell(Proxy),
}

impl<'a> Setup<'a> {
    fn new(lines: impl Into<String>) -> Self {
        Self { lines: lines.into(), files: &[] }
    }

    fn with(self, files: &'a [(&'a str, &'a str)]) -> Self {
        Self { files, ..self }
    }

    /// The original comes first.
    fn both(&self) -> [Running; 2] {
        [self.original(), self.stillwell()]
    }

    fn original(&self) -> Running {
        let home = Directory::new().unwrap();
        let peer = Peer::start(&self.text(&home, "PORT"), |file, directory| {
            for (name, content) in self.files.iter().chain(&[("key", KEY), ("pcp.conf", "")]) {
                let path = directory.path().join(name);
                fs::write(&path, content).unwrap();
                fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
            }
            let mut command = program("pgpool", "pgpool2");
            command.args(["-n", "-D", "-f", file]);
            for (flag, name) in [("-a", "pool_hba.conf"), ("-k", "key"), ("-F", "pcp.conf")] {
                command.arg(flag).arg(directory.path().join(name));
            }
            command
        });
        Running { address: peer.address, program: Program::Original(peer), home }
    }

    fn stillwell(&self) -> Running {
        let home = Directory::new().unwrap();
        let text = self.text(&home, &free_port().to_string());
        let builder = Proxy::builder("").foreign("pgpool.conf", text).file("key", KEY);
        let builder = self.files.iter().fold(builder, |it, (name, content)| it.file(name, content));
        let proxy = builder.env("PGPOOLKEYFILE", "key").start();
        Running { address: proxy.address("pgpool"), program: Program::Stillwell(proxy), home }
    }

    fn text(&self, home: &Directory, port: &str) -> String {
        let common = "listen_addresses = '127.0.0.1'\nsocket_dir = 'HOME'\npcp_listen_addresses = ''\n\
                      pcp_socket_dir = 'HOME'\npid_file_name = 'HOME/pid'\nlogdir = 'HOME'\n\
                      num_init_children = 4\nsr_check_user = 'app'\nenable_shared_relcache = off";
        format!("port = {port}\n{common}\n{}\n", self.lines)
            .replace("HOME", home.path().to_str().unwrap())
    }
}

impl Running {
    /// Sends a startup packet, as `app` for `postgres` unless `parameters` say otherwise.
    fn start(&self, parameters: &[(&str, &str)]) -> Wire {
        let mut all = vec![("user", "app"), ("database", "postgres")];
        all.retain(|(name, _)| parameters.iter().all(|(given, _)| given != name));
        Wire::start(self.address, &[&all, parameters].concat())
    }

    #[track_caller]
    fn connect(&self, parameters: &[(&str, &str)]) -> Wire {
        let mut wire = self.start(parameters);
        assert_eq!(wire.ready(), "R0 ZI", "{}: {:?}", self.name(), wire.error);
        wire
    }

    fn name(&self) -> &'static str {
        match self.program {
            Program::Original(_) => "pgpool-II",
            Program::Stillwell(_) => "Stillwell",
        }
    }

    /// Stillwell finds its standbys after it has begun to listen.
    fn wait_for_standbys(&self, count: u64) {
        if let Program::Stillwell(proxy) = &self.program {
            for (state, count) in [("primary", 1), ("standby", count)] {
                proxy.wait_for_metric(
                    "stillwell_postgres_server_state",
                    &[("state", state)],
                    count,
                );
            }
        }
    }
}

/// A kill would leave pgpool-II's children and its shared memory behind.
impl Drop for Running {
    fn drop(&mut self) {
        if let Program::Original(Peer { process, .. }) = &mut self.program {
            let began = Instant::now();
            // It can miss a signal that comes while it starts or fails over.
            while process.status().is_none() && began.elapsed() < PATIENCE {
                process.signal(Signal::INT);
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
        }
    }
}
