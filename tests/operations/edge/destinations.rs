//! Where logs go, and what happens when that takes nothing.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::unix::net::UnixDatagram;

use rustix::fs::{CWD, Mode, mkfifoat};

use super::{HELLO, Stage};
use crate::support::certificates::LOCALHOST;
use crate::support::wire::{GET, Wire};
use crate::support::{
    Directory, Metrics, PATIENCE, Process, Signal, finish, free_port, program, stillwell, wait_for,
    wait_until,
};

const DROPPED: &str = "stillwell_log_dropped_lines_total";

fn logging_to(keys: &str) -> String {
    format!("access_log = {{ {keys} }}\n{HELLO}")
}

/// Sends more than a log can hold, and tells how many requests that took and how many it dropped.
fn overflow(stage: &Stage) -> (usize, usize) {
    let (mut client, mut sent) = (stage.client(), 0);
    let request = format!("GET /{} HTTP/1.1|Host: a||", "\u{9b}".repeat(1000));
    wait_until("lines to be dropped", || {
        (0..100).for_each(|_| assert_eq!(client.ask(&request), "hello"));
        sent += 100;
        stage.proxy.metric(DROPPED, &[("log", "http.front")]) > 0
    });
    drop(client);
    stage.wait_for_states(&[]);
    (sent, stage.proxy.metric(DROPPED, &[("log", "http.front")]) as usize)
}

#[test]
fn a_fifo_without_a_reader_stalls_nothing_and_every_line_is_either_written_or_counted() {
    let directory = Directory::new().unwrap();
    let fifo = directory.path().join("fifo");
    mkfifoat(CWD, &fifo, Mode::RUSR | Mode::WUSR).unwrap();
    let keys = logging_to(&format!("destination = {fifo:?}, format = 'json'"));
    let mut stage = Stage::new("http", &keys);
    let (sent, dropped) = overflow(&stage);
    stage.reload(&format!("idle_timeout = '1m'\n{keys}"));

    let mut lines = BufReader::new(File::open(&fifo).unwrap()).lines().map(Result::unwrap);
    for line in lines.by_ref().take(sent - dropped) {
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap()["status"], 200);
    }
    assert!(stage.proxy.stop(Signal::TERM).success());
    assert_eq!(lines.count(), 0);
}

#[test]
fn a_full_pipe_holds_up_neither_a_reload_nor_the_exit() {
    let directory = Directory::new().unwrap();
    let fifo = directory.path().join("fifo");
    mkfifoat(CWD, &fifo, Mode::RUSR | Mode::WUSR).unwrap();
    let _unread = File::options().read(true).write(true).open(&fifo).unwrap();
    let mut stage = Stage::new("http", &logging_to(&format!("destination = {fifo:?}")));
    overflow(&stage);
    stage.reload(&logging_to("destination = 'access.log'"));
    stage.client().ask(GET);
    assert!(stage.proxy.stop(Signal::TERM).success());
    assert_eq!(stage.lines("access.log", 1).len(), 1);
    assert_eq!(stage.proxy.log().matches("cannot write").count(), 0);
}

#[test]
fn a_standard_error_that_nobody_reads_holds_up_neither_traffic_nor_a_reload_nor_the_exit() {
    let directory = Directory::new().unwrap();
    let [fifo, file, socket] = ["fifo", "config", "admin"].map(|it| directory.path().join(it));
    mkfifoat(CWD, &fifo, Mode::RUSR | Mode::WUSR).unwrap();
    let _unread = File::options().read(true).write(true).open(&fifo).unwrap();
    let [web, admin] = [(); 2].map(|()| SocketAddr::from(([127, 0, 0, 1], free_port())));
    // The long name makes each failed handshake's line long.
    let (name, tls) = ("n".repeat(10_000), LOCALHOST.keys());
    let config = format!(
        "workers = 1\nlog.level = 'debug'\nadmin.address = ['{admin}', {socket:?}]\n\
         [http.listener.{name}]\naddress = '{web}'\n{HELLO}\n[http.listener.{name}.tls]\n{tls}"
    );
    fs::write(&file, config).unwrap();
    let mut shell = program("sh", "dash");
    shell.args(["-c", r#"exec "$0" run "$1" 2>"$2""#]).arg(stillwell().get_program());
    let mut proxy = Process::spawn(shell.args([&file, &fifo]));
    wait_until("it to listen", || [web, admin].iter().all(|it| TcpStream::connect(it).is_ok()));
    wait_until("lines to be dropped", || {
        (0..50).for_each(|_| drop(Wire::connect(web).send(GET).expect_failure(400)));
        Metrics::fetch(admin).sum(DROPPED, &[("log", "main")]) > 0
    });
    finish(stillwell().args(["ctl", "--admin"]).arg(&socket).arg("reload")).success();
    proxy.signal(Signal::TERM);
    assert!(proxy.wait().success());
}

#[test]
fn a_rotated_file_is_made_anew_on_sigusr1() {
    let stage = Stage::new("http", &logging_to("destination = 'access.log'"));
    let path = |name| stage.proxy.directory().join(name);
    stage.client().ask(GET);
    stage.lines("access.log", 1);
    fs::rename(path("access.log"), path("access.log.1")).unwrap();
    stage.proxy.signal(Signal::USR1);
    wait_until("a new file", || path("access.log").exists());
    stage.client().ask("GET /later HTTP/1.1|Host: a||");
    assert!(stage.lines("access.log", 1)[0].contains(" target=/later "));
    assert_eq!(stage.lines("access.log.1", 1).len(), 1);
}

#[test]
fn the_main_log_changes_its_level_format_and_destination_on_a_reload() {
    let stage = Stage::new("http", "");
    let refusal = stage.proxy.try_reload(&stage.config("[log]\ndestination = 'no/such.log'"));
    assert!(refusal.unwrap_err().contains("cannot open the log"));

    let log = "[log]\nlevel = 'debug'\nformat = 'json'\ndestination = 'main.log'";
    stage.proxy.rewrite(&stage.config(log));
    stage.proxy.ctl(&["reload"]).success();
    stage.client().send("nonsense||").expect_failure(400);
    let failure = wait_for("a line of the new level", || {
        stage
            .json_lines("main.log", 1)
            .into_iter()
            .find(|line| line["message"] == "a request failed")
    });
    assert!(failure["level"] == "debug" && failure["client"].is_u64(), "{failure}");
    assert_eq!(failure["reason"], "bad_start_line");
    assert!(!stage.proxy.log().contains("a request failed"));
}

#[test]
fn a_local_syslog_gets_a_datagram_for_each_line_also_after_its_restart() {
    let directory = Directory::new().unwrap();
    let path = directory.path().join("log");
    let mut daemon = UnixDatagram::bind(&path).unwrap();
    let keys = format!("destination = 'syslog', syslog_address = {path:?}");
    let stage = Stage::new("http", &logging_to(&keys));
    for _ in 0..2 {
        stage.client().ask(GET);
        let mut datagram = [0; 2000];
        daemon.set_read_timeout(Some(PATIENCE)).unwrap();
        let length = daemon.recv(&mut datagram).unwrap();
        let line = str::from_utf8(&datagram[..length]).unwrap();
        assert!(line.starts_with(&format!("<30>stillwell[{}]: ", stage.proxy.id())), "{line}");
        assert!(line.ends_with(" ending=complete"), "{line}");
        fs::remove_file(&path).unwrap();
        daemon = UnixDatagram::bind(&path).unwrap();
    }
}

#[test]
fn a_syslog_over_udp_gets_the_main_log_with_its_facility_and_severity() {
    let (daemon, stage) = (UdpSocket::bind("127.0.0.1:0").unwrap(), Stage::new("http", ""));
    let address = daemon.local_addr().unwrap();
    let keys = format!("[log]\nsyslog_address = '{address}'\nsyslog_facility = 'local3'");
    let refusal = stage.proxy.try_reload(&stage.config(&keys));
    assert!(refusal.unwrap_err().contains("`syslog_address` needs"));

    stage.proxy.rewrite(&stage.config(&format!("{keys}\ndestination = 'syslog'")));
    stage.proxy.ctl(&["reload"]).success();
    let mut datagram = [0; 2000];
    daemon.set_read_timeout(Some(PATIENCE)).unwrap();
    let length = daemon.recv(&mut datagram).unwrap();
    let line = str::from_utf8(&datagram[..length]).unwrap();
    assert!(line.starts_with("<158>1 - ") && line.contains(" INFO "), "{line}");
    assert!(line.contains(&format!(" stillwell {} - - ", stage.proxy.id())), "{line}");
}
