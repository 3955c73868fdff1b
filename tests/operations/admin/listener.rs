//! The admin listener under a flood, and at the end of the process.

use std::fs;
use std::io::Write;

use super::rig::{answer, connect, get, has, origin, web};
use crate::support::{Proxy, Signal, stillwell, wait_until};

#[test]
fn idle_connections_keep_nobody_out_and_take_few_descriptors() {
    let proxy = Proxy::start(&web("app", &[origin("a")], "", ""));
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", proxy.id())).unwrap().count();
    let before = descriptors();
    let mut idle: Vec<_> = (0..300).map(|_| connect(proxy.admin_address())).collect();
    idle.iter_mut().step_by(2).for_each(|stream| _ = stream.write_all(b"GET /healthz HT"));
    assert_eq!(get(proxy.admin_address(), "/healthz").0, 200);
    assert!(descriptors() < before + 80);
    proxy.ctl(&["drain", "a"]).success();
}

#[test]
fn while_it_drains_it_is_alive_and_not_ready() {
    let proxy = Proxy::start(&(web("app", &[origin("a")], "", "") + "[drain]\ndelay = '1m'"));
    let admin = proxy.admin_address();
    assert_eq!(get(admin, "/readyz").0, 200);
    proxy.signal(Signal::TERM);
    wait_until("readiness to end", || get(admin, "/readyz") == (503, "draining\n".to_owned()));
    assert_eq!(get(admin, "/healthz").0, 200);
    has(&proxy.ctl(&["status"]).success(), "draining");
}

#[test]
fn a_stop_is_answered_and_so_is_a_request_that_was_half_sent() {
    let mut proxy = Proxy::start(&web("app", &[origin("a")], "", ""));
    let mut slow = connect(proxy.admin_address());
    slow.write_all(b"GET /healthz HTTP/1.1\r\n").unwrap();
    get(proxy.admin_address(), "/healthz");
    proxy.ctl(&["stop"]).success();
    slow.write_all(b"Host: localhost\r\nConnection: close\r\n\r\n").unwrap();
    assert_eq!(answer(slow).0, 200);
    wait_until("the process to end", || !proxy.is_running());
}

#[test]
fn a_quick_mode_takes_commands_on_its_socket() {
    let directory = crate::support::Directory::new().unwrap();
    let (socket, server) = (directory.path().join("admin.sock"), origin("a").to_string());
    let mut command = stillwell();
    command.args(["http", &server, "--listen", "0", "--workers", "1", "--admin"]).arg(&socket);
    let _proxy = Proxy::spawn(&mut command);
    let mut drain = stillwell();
    drain.args(["ctl", "drain", &server, "--admin"]).arg(&socket);
    has(&crate::support::finish(&mut drain).success(), "draining server");
}
