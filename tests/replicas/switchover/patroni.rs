//! Three servers under real Patroni, whose members agree by Raft among themselves.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::process::Child;
use std::thread;
use std::time::Instant;

use rustix::process::{Pid, kill_process};
use stillwell_scratch::{postgres_directory, unprivileged};

use crate::support::{
    Directory, Signal, curl, finish, free_port, program, psql, wait_for, wait_until,
};

pub(super) struct Patroni {
    members: Vec<Member>,
}

struct Member {
    name: String,
    postgres: SocketAddr,
    api: SocketAddr,
    process: Child,
    directory: Directory,
}

impl Patroni {
    /// With the roles of a [`crate::rig::Cluster`].
    pub(super) fn start() -> Self {
        let rafts = [(); 3].map(|()| free_address());
        let patroni = Self { members: (0..3).map(|index| Member::start(index, &rafts)).collect() };
        let roles = "create role app login superuser; create role monitor login in role pg_monitor";
        patroni.settled_leader().sql(roles).unwrap();
        patroni
    }

    pub(super) fn addresses(&self) -> Vec<SocketAddr> {
        self.members.iter().map(|member| member.postgres).collect()
    }

    /// Gives a moment at which the old primary had ended, and the new one's address. Returns once
    /// the old primary is a standby.
    pub(super) fn switch_over(&self) -> (Instant, SocketAddr) {
        let old = self.settled_leader();
        let new = self.members.iter().find(|member| member.name != old.name).unwrap();
        let postmaster = old.postmaster();
        let body = format!(r#"{{"leader": "{}", "candidate": "{}"}}"#, old.name, new.name);
        let url = format!("http://{}/switchover", old.api);
        let gone = thread::scope(|scope| {
            // The answer comes only after the promotion.
            scope.spawn(|| eprintln!("{}", finish(curl().args(["--data", &body, &url])).success()));
            wait_until("the old primary to end", || old.postmaster() != postmaster);
            Instant::now()
        });
        assert_eq!(self.settled_leader().name, new.name);
        (gone, new.postgres)
    }

    /// Waits until both standbys stream from it, and Patroni knows that they run.
    fn settled_leader(&self) -> &Member {
        let streaming = "select count(*) from pg_stat_replication where state = 'streaming'";
        wait_for("a leader with two standbys", || {
            let leader =
                self.members.iter().find(|it| it.sql(streaming).as_deref() == Some("2"))?;
            let known = finish(curl().arg(format!("http://{}/cluster", leader.api))).stdout;
            let is_known =
                known.contains(r#""leader""#) && known.matches(r#""lag": "#).count() == 2;
            (is_known && !known.contains("unknown") && !known.contains("stop")).then_some(leader)
        })
    }
}

impl Member {
    fn start(index: usize, rafts: &[SocketAddr]) -> Self {
        let (name, postgres, api) = (format!("member{index}"), free_address(), free_address());
        let mut partners: Vec<_> = rafts.iter().map(ToString::to_string).collect();
        let raft = partners.remove(index);
        let directory = Directory::new().unwrap();
        let [own, file, log] =
            ["own", "patroni.yml", "log"].map(|name| directory.path().join(name));
        let mut command = unprivileged(program("patroni", "patroni"), &own).unwrap();
        let programs = postgres_directory().unwrap();
        let (own, programs) = (own.display(), programs.display());
        let config = format!(
            "
scope: test
name: {name}
restapi: {{ listen: '{api}', connect_address: '{api}' }}
raft: {{ self_addr: '{raft}', partner_addrs: {partners:?}, data_dir: '{own}' }}
watchdog: {{ mode: 'off' }}
bootstrap:
  dcs: {{ loop_wait: 1, retry_timeout: 10, ttl: 60 }}
  initdb: [no-sync, {{ auth: trust }}, {{ encoding: UTF8 }}, {{ wal-segsize: '1' }}]
postgresql:
  listen: '{postgres}'
  connect_address: '{postgres}'
  data_dir: '{own}/data'
  bin_dir: '{programs}'
  pgpass: '{own}/pgpass'
  authentication: {{ superuser: {{ username: postgres }}, replication: {{ username: replicator }} }}
  basebackup: [no-sync, {{ checkpoint: fast }}]
  parameters:
    unix_socket_directories: '{own}'
    fsync: 'off'
    shared_buffers: 16MB
    dynamic_shared_memory_type: mmap
    wal_retrieve_retry_interval: 100ms
"
        );
        fs::write(&file, config).unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        let log = File::create(log).unwrap();
        let process =
            command.arg(file).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        // Killed outright, it would leave its server running.
        directory.watch_child(&process, "TERM").unwrap();
        Self { name, postgres, api, process, directory }
    }

    fn sql(&self, sql: &str) -> Option<String> {
        let finished = finish(psql(self.postgres, "postgres", "postgres").args(["-c", sql]));
        finished.status.success().then(|| finished.success())
    }

    /// `None` while none runs.
    fn postmaster(&self) -> Option<Pid> {
        let file =
            fs::read_to_string(self.directory.path().join("own/data/postmaster.pid")).ok()?;
        Pid::from_raw(file.lines().next()?.parse().ok().filter(|&id| id > 0)?)
    }
}

impl Drop for Member {
    /// Asked to stop, the last members would wait for a majority that is no longer there.
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        let _ = self.directory.forget_child();
        if let Some(postmaster) = self.postmaster() {
            let _ = kill_process(postmaster, Signal::QUIT);
        }
        if thread::panicking() {
            let log = fs::read_to_string(self.directory.path().join("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- the last output of {} ---\n{last}", self.name);
        }
    }
}

fn free_address() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, free_port()).into()
}
