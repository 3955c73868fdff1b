//! Checks that only connect, and checks that send and expect.

use std::net::TcpListener;

use crate::rig::{BRISK, first_result, start, wait_for_servers};
use crate::support::free_port;
use crate::support::wire::Puppet;

const REDIS: &str = r#"[.check]
timeout = "60s"
steps = [
    { send = "AUTH hunter2\r\n", expect = "+OK" },
    { send = "INFO replication\r\n", expect_regex = "role:(master|primary)" },
    { send = "QUIT\r\n", expect = "+OK" },
]"#;

#[test]
fn a_tcp_check_follows_whether_the_port_is_open() {
    let address = ([127, 0, 0, 1], free_port()).into();
    let proxy = start("tcp", &[address], &format!("[.check]\n{BRISK}"));
    assert!(first_result(&proxy).contains("refused"));
    let listener = TcpListener::bind(address).unwrap();
    wait_for_servers(&proxy, "up", 1);
    drop(listener);
    wait_for_servers(&proxy, "down", 1);
}

#[test]
fn steps_find_the_primary_however_its_answers_are_split() {
    let redis = Puppet::new();
    let proxy = start("tcp", &[redis.address], REDIS);
    let mut check = redis.accept();
    check.expect("AUTH hunter2|").send("+O").send("K|");
    check.expect("INFO replication|").send("$99|# Replication|role:mas").send("ter|more|");
    check.expect("QUIT|").send("+OK|");
    assert_eq!(first_result(&proxy), "up");
}

#[test]
fn a_step_that_fails_is_named_and_its_text_is_not() {
    let redis = Puppet::new();
    let proxy = start("tcp", &[redis.address], REDIS);
    let mut check = redis.accept();
    check.expect("AUTH hunter2|").send("+OK|");
    check.expect("INFO replication|").send("role:slave|").half_close();
    assert!(first_result(&proxy).contains("step 2"));
    assert!(!proxy.log().contains("hunter2"));
}

#[test]
fn bytes_can_be_given_in_hexadecimal_and_a_greeting_can_be_expected() {
    let server = Puppet::new();
    let keys = "[.check]\ntimeout = '60s'\nsend_hex = '00 01 7F'\nexpect_hex = 'c3a900'";
    let proxy = start("tcp", &[server.address], keys);
    server.accept().expect("\0\x01\x7f").send("..é\0");
    assert_eq!(first_result(&proxy), "up");

    let server = Puppet::new();
    let proxy = start("tcp", &[server.address], "[.check]\ntimeout = '60s'\nexpect = '220 '");
    server.accept().send("554 go away|");
    assert!(first_result(&proxy).contains("step 1"));
}
