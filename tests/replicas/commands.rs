//! The commands that a failover runs.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use crate::rig::{Cluster, Front, config, start};
use crate::support::{
    Directory, Finished, Proxy, Signal, finish, free_port, stillwell, wait_until,
};
use crate::wire::query;

const ALL: &str = "%d %h %p %D %m %H %M %P %r %R %N %S";

/// Commands run in `$SCRATCH`. There, `note` adds a line to `notes` with its arguments in brackets.
struct Stage {
    front: Front,
    scratch: Directory,
}

impl Stage {
    /// Server `n` has the data directory `/data/n`.
    fn new(cluster: &Cluster, commands: &[(&str, &str)]) -> Self {
        let servers = cluster.servers.iter().enumerate().map(|(id, server)| {
            format!("{{ address = '{}', data_directory = '/data/{id}' }}", server.address())
        });
        Self::with(
            cluster,
            &format!("servers = [{}]", servers.collect::<Vec<_>>().join(",")),
            commands,
        )
    }

    fn with(cluster: &Cluster, backend: &str, commands: &[(&str, &str)]) -> Self {
        let prelude = r#"cd "$SCRATCH"; note() { echo "$(printf '[%%s]' "$@")" >> notes; }"#;
        let commands: String = (commands.iter())
            .map(|(kind, text)| format!("{kind}_command = '''{prelude}; {text} '''\n"))
            .collect();
        let scratch = Directory::new().unwrap();
        let psql = stillwell_scratch::find_program("psql").unwrap();
        let proxy = Proxy::builder(&cluster.config("", &format!("{backend}\n{commands}")))
            .env("SCRATCH", scratch.path().to_str().unwrap())
            .env("PSQL", &format!("{} -XAtqw -U postgres", psql.display()));
        Self { front: cluster.front(proxy.start()), scratch }
    }

    /// Returns once the monitor has found every server in its role.
    fn ready(self, cluster: &Cluster) -> Self {
        assert_eq!(self.front.write(&mut self.front.connect(), 0), 0);
        let (standby, count) = ([("state", "standby")], cluster.servers.len() as u64 - 1);
        self.front.wait_for_metric("stillwell_postgres_server_state", &standby, count);
        self
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.scratch.path().join(name)).unwrap_or_default()
    }

    fn notes(&self) -> Vec<String> {
        self.file("notes").lines().map(str::to_owned).collect()
    }

    fn touch(&self, name: &str) {
        fs::write(self.scratch.path().join(name), "").unwrap();
    }

    #[track_caller]
    fn wait_for_runs(&self, command: &str, outcome: &str, count: u64) {
        let labels = [("backend", "db"), ("command", command), ("outcome", outcome)];
        self.front.wait_for_metric("stillwell_postgres_failover_commands_total", &labels, count);
    }
}

/// What `note WORD` makes of [`ALL`], given `%d`, `%m`, `%M` and `%P`.
fn noted(word: &str, cluster: &Cluster, [node, main, old_main, primary]: [usize; 4]) -> String {
    let [node_port, main_port, primary_port] = [node, main, primary].map(|id| cluster[id].port());
    format!(
        "[{word}][{node}][127.0.0.1][{node_port}][/data/{node}][{main}][127.0.0.1][{old_main}]\
         [{primary}][{main_port}][/data/{main}][127.0.0.1][{primary_port}]"
    )
}

/// Holds a command up until the test makes the file `go`, or ends.
const UNTIL_GO: &str = "while [ -d \"$SCRATCH\" ] && [ ! -e go ]; do sleep 0.02; done";

#[test]
fn commands_promote_the_furthest_standby_and_repoint_the_other_while_a_client_waits() {
    let mut cluster = Cluster::start();
    let failover = format!(
        "note failover {ALL}; {UNTIL_GO}; [ %d != %P ] || $PSQL -h %H -p %r -c 'select pg_promote()'"
    );
    let follow = format!(
        "note follow {ALL}; $PSQL -h %h -p %p \
         -c \"alter system set primary_conninfo = 'host=%H port=%r user=postgres'\" \
         -c 'select pg_reload_conf()'"
    );
    let failback = format!("note failback {ALL}");
    let commands = [("failover", &*failover), ("follow_primary", &follow), ("failback", &failback)];
    let stage = Stage::new(&cluster, &commands).ready(&cluster);
    let mut client = stage.front.connect();
    cluster[1].follow(free_port());
    wait_until("one standby", || cluster[0].sql("select count(*) from pg_stat_replication") == "1");
    stage.front.write(&mut client, 1);
    cluster[2].catch_up_with(&cluster[0]);

    cluster[0].kill();
    wait_until("the command", || stage.notes().len() == 1);
    client.send(&[&query("insert into t values (2) returning inet_server_port()")]);
    stage.touch("go");
    assert_eq!(client.ready(), format!("T [{}] C ZI", cluster[2].port()), "{:?}", client.error);
    stage.wait_for_runs("follow_primary", "succeeded", 1);
    stage.wait_for_runs("follow_primary", "failed", 1);
    cluster[1].catch_up_with(&cluster[2]);
    assert_eq!(cluster[1].sql("select string_agg(x::text, '' order by x) from t"), "012");

    cluster.rejoin(0, 2);
    stage.wait_for_runs("failback", "succeeded", 1);
    let expected = [
        noted("failover", &cluster, [0, 2, 0, 0]),
        noted("follow", &cluster, [1, 2, 0, 0]),
        noted("follow", &cluster, [0, 2, 0, 0]),
        noted("failback", &cluster, [0, 0, 1, 2]),
    ];
    assert_eq!(stage.notes(), expected);
}

#[test]
fn standbys_are_told_to_follow_a_primary_that_somebody_else_promoted() {
    let mut cluster = Cluster::start();
    let stage = Stage::new(&cluster, &[("follow_primary", "note %d %m %P")]).ready(&cluster);
    cluster[0].stop();
    cluster[1].promote();
    stage.wait_for_runs("follow_primary", "succeeded", 2);
    assert_eq!(stage.notes(), ["[2][1][0]", "[0][1][0]"]);
}

#[test]
fn each_outage_of_a_standby_runs_one_failover_and_one_failback() {
    let mut cluster = Cluster::builder().standbys(1).start();
    let (failover, failback) = (format!("note lost {ALL}"), format!("note back {ALL}"));
    let commands = [("failover", &*failover), ("failback", &failback), ("follow_primary", "note")];
    let stage = Stage::new(&cluster, &commands).ready(&cluster);
    for outages in 1..=2 {
        cluster[1].crash();
        stage.wait_for_runs("failover", "succeeded", outages);
        cluster[1].restart();
        stage.wait_for_runs("failback", "succeeded", outages);
    }
    let outage = ["lost", "back"].map(|word| noted(word, &cluster, [1, 0, 0, 0]));
    assert_eq!(stage.notes(), [outage.clone(), outage].concat());
}

#[test]
fn a_promotion_that_had_to_wait_is_skipped_if_the_primary_is_back() {
    let mut cluster = Cluster::start();
    let commands =
        [("failover", &*format!("note lost %d; {UNTIL_GO}")), ("failback", "note back %d")];
    let stage = Stage::new(&cluster, &commands).ready(&cluster);
    cluster[2].crash();
    wait_until("the first command", || stage.notes().len() == 1);
    cluster[0].stop();
    wait_until("both losses", || stage.front.log().matches("the server is lost").count() == 2);
    cluster[0].restart();
    stage.wait_for_runs("failover", "skipped", 1);
    stage.touch("go");
    stage.wait_for_runs("failback", "succeeded", 1);
    assert_eq!(stage.notes(), ["[lost][2]", "[back][0]"]);
}

#[test]
fn a_command_is_ended_with_its_children_at_the_timeout_but_may_leave_one_if_it_exits() {
    let mut cluster = Cluster::builder().standbys(1).start();
    let stubborn = format!("trap '' TERM; ({UNTIL_GO}) & echo $! > child; wait");
    let starter = format!("({UNTIL_GO}; echo still here; note alive) &");
    let commands = [("failover", &*stubborn), ("failback", &starter)];
    let stage = Stage::with(&cluster, "command_timeout = '2s'", &commands).ready(&cluster);
    cluster[1].crash();
    stage.wait_for_runs("failover", "timed_out", 1);
    let child: u32 = stage.file("child").trim().parse().unwrap();
    wait_until("the child to end", || {
        fs::read_to_string(format!("/proc/{child}/stat")).map_or(true, |stat| stat.contains(") Z "))
    });

    cluster[1].restart();
    stage.wait_for_runs("failback", "succeeded", 1);
    stage.touch("go");
    stage.front.wait_for_log("still here");
    wait_until("the background process", || stage.notes() == ["[alive]"]);
}

#[test]
fn values_and_output_stay_text_and_a_command_inherits_nothing() {
    let mut cluster = Cluster::builder().standbys(0).start();
    let odd = r#"/a b;touch x'$(touch x)"`touch x` * \ %h"#;
    let servers =
        format!("servers = [{{ address = '{}', data_directory = {odd:?} }}]", cluster[0].address());
    let command = r#"note %D "%D" '%D' a%Db %m %H %r %R 100%%
        ls -l /proc/self/fd/ > descriptors; grep SigBlk /proc/self/status > signals
        printf 'one\033[0m\rtwo\377\n' >&2; seq 100000; exit 3"#;
    let stage = Stage::with(&cluster, &servers, &[("failover", command)]).ready(&cluster);
    cluster[0].stop();
    stage.wait_for_runs("failover", "failed", 1);
    assert_eq!(stage.notes(), [format!("[{odd}][{odd}][{odd}][a{odd}b][-1][][][][100%]")]);
    assert!(!stage.scratch.path().join("x").exists());
    let descriptors = stage.file("descriptors");
    assert!(descriptors.contains("pipe:"), "{descriptors}");
    assert!(!descriptors.contains("socket:") && !descriptors.contains("anon_"), "{descriptors}");
    assert_eq!(stage.file("signals"), "SigBlk:\t0000000000000000\n");
    stage.front.wait_for_log("is not logged");
    stage.front.wait_for_log("exit status: 3");
    stage.front.wait_for_log("\"one\\u{1b}[0m\\rtwo\u{fffd}\"");
    assert_eq!(stage.front.log().matches("command wrote").count(), 500);
}

/// Has the primary turn the monitor away by `sql`, with no standby to vouch for it.
fn no_command_runs_after(sql: &str, complaint: &str) {
    let cluster = Cluster::builder().standbys(0).start();
    let stage = Stage::new(&cluster, &[("failover", "note %d")]).ready(&cluster);
    cluster[0].sql(&format!(
        "{sql}; select pg_terminate_backend(pid) from pg_stat_activity where usename = 'monitor'"
    ));
    wait_until("many refusals", || cluster[0].log().matches(complaint).count() >= 6);
    assert_eq!(stage.front.write(&mut stage.front.connect(), 1), 0);
    assert_eq!(stage.notes(), [""; 0]);
}

#[test]
fn no_command_runs_for_a_full_server() {
    no_command_runs_after("alter role monitor connection limit 0", "too many connections");
}

#[test]
fn no_command_runs_for_a_failed_login() {
    no_command_runs_after("alter role monitor nologin", "not permitted to log in");
}

#[test]
fn no_command_runs_for_a_primary_that_only_the_proxy_cannot_reach() {
    let mut cluster = Cluster::builder().standbys(1).start();
    let mut relay = Proxy::start(&format!(
        "[tcp.listener.main]\naddress = '127.0.0.1:{}'\nbackend = 'db'\n\
         [tcp.backend.db]\nservers = ['{}']",
        free_port(),
        cluster[0].address()
    ));
    let servers = format!("servers = ['{}', '{}']", relay.address("main"), cluster[1].address());
    let backend = format!("{servers}\nqueue_timeout = '3s'");
    let stage = Stage::with(&cluster, &backend, &[("failover", "note %d %m")]).ready(&cluster);
    relay.stop(Signal::KILL);

    // This outlasts the retries several times over.
    let mut client = start(stage.front.address("main"), &[("database", "template1")]);
    assert!(client.ready().contains("FATAL"));
    assert_eq!(stage.notes(), [""; 0]);
    cluster[0].kill();
    stage.wait_for_runs("failover", "succeeded", 1);
    assert_eq!(stage.notes(), ["[0][1]"]);
}

#[test]
fn commands_that_cannot_work_are_refused() {
    let directory = Directory::new().unwrap();
    let file = directory.path().join("stillwell.toml");
    let servers: [SocketAddr; 2] = ["127.0.0.1:1", "127.0.0.1:2"].map(|it| it.parse().unwrap());
    let with = |backend: &str| config(servers, "", backend);
    let spaced = |command: &str| {
        with(&format!(
            "servers = [{{ address = '127.0.0.1:1', data_directory = '/a b' }}]\n{command}"
        ))
    };
    let second = "[postgres.backend.other]\nservers = ['127.0.0.1:2']\nmonitor = { user = 'm' }";
    for (text, complaint) in [
        (with("failover_command = 'date +%s'"), "`%s`, which is no placeholder"),
        (with("failover_command = 'a `b %h`'"), "`%h` in backquotes"),
        (with("failover_command = ''"), "is empty"),
        (with("command_timeout = '1s'"), "no effect without a command"),
        (with("failback_command = 'a'").replace("monitor =", "# "), "needs a `monitor`"),
        (spaced("follow_primary_command = 'a'"), "only one server"),
        (spaced("failover_command = 'ssh %H pg_ctl promote -D %R'"), "`%R` through `ssh`"),
        (spaced("failover_command = '/bin/sh -ec \"a %D\"'"), "`%D` through `sh`"),
        (with("failover_command = 'a'") + second + "\nfailback_command = 'b'", "both have"),
    ] {
        let report = check(&file, &text).failure();
        assert!(report.contains(complaint), "expected {complaint:?} in\n{report}");
    }
    check(&file, &spaced("failover_command = 'sh -c script name %R'")).success();
    check(&file, &spaced("failover_command = 'ssh %H promote $${HOME}'")).success();
}

fn check(file: &Path, text: &str) -> Finished {
    fs::write(file, text).unwrap();
    finish(stillwell().arg("check").arg(file))
}

#[test]
fn after_an_upgrade_only_the_new_process_runs_commands() {
    let mut cluster = Cluster::builder().standbys(1).start();
    let commands = [("failover", "note lost $PPID"), ("failback", "note back $PPID")];
    let stage = Stage::new(&cluster, &commands).ready(&cluster);
    let mut holder = stage.front.connect();
    assert_eq!(holder.sql("begin; select"), "C T [] C ZT");
    let new = stage.front.upgrade();
    let stage = stage.ready(&cluster);

    cluster[1].stop();
    stage.wait_for_runs("failover", "succeeded", 1);
    cluster[1].restart();
    stage.wait_for_runs("failback", "succeeded", 1);
    assert!(stage.front.has_process(stage.front.id()));
    assert_eq!(stage.notes(), [format!("[lost][{new}]"), format!("[back][{new}]")]);
}
