//! What a surge leaves behind.

use std::io::Write;
use std::net::TcpStream;

use crate::support::origin::{Client, Origin};
use crate::support::{Proxy, wait_until};

const MEBIBYTE: u64 = 1024;

#[test]
fn the_memory_of_a_surge_goes_back_to_the_system_while_later_clients_stay() {
    let origin = Origin::start();
    let proxy = Proxy::start(&origin.config("", ""));
    let unfinished = format!("GET / HTTP/1.1\r\nHost: a\r\nX: {}", "y".repeat(60_000));
    let (before, mut surge, mut staying) = (proxy.memory("RssAnon"), Vec::new(), Vec::new());
    for _ in 0..200 {
        let mut socket = TcpStream::connect(proxy.address("web")).unwrap();
        socket.write_all(unfinished.as_bytes()).unwrap();
        surge.push(socket);
        staying.push(Client::of(&proxy).served());
    }
    wait_until("the heads to be held", || proxy.memory("RssAnon") > before + 10 * MEBIBYTE);
    drop(surge);
    wait_until("their memory to go", || proxy.memory("RssAnon") < before + 5 * MEBIBYTE);
}
