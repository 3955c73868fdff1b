//! In a process of its own, since it takes ports that another test would be given.
#![cfg(test)]

use std::net::{Ipv4Addr, TcpListener};

use stillwell_scratch::free_port;

#[test]
fn a_long_run_of_taken_ports_is_passed_over() {
    let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let first = free_port().unwrap();
    let _taken: Vec<_> = (first..first + 300).map(listen).collect();
    listen(free_port().unwrap()).unwrap();
}
