//! A statement ends by itself, while the cancel for its `query_timeout` is still on its way.

use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;

use super::*;

/// Gives the client, which has sent its next query, the server's connection, and the cancel's.
fn overtaken() -> (Play, [Wire; 3]) {
    let (play, mut clients) =
        Play::with_clients(1, "query_timeout = '2s'", "connect_timeout = '1m'");
    let mut client = clients.remove(0);
    let mut server = play.ask(&mut client);
    let cancel = play.stage.accept().0;
    server.send(&[DONE, READY]);
    assert_eq!(client.ready(), "C ZI");
    client.send(&[&query("select 2")]);
    thread::sleep(Duration::from_millis(200));
    assert_eq!(rustix::io::ioctl_fionread(server.socket.get_ref()), Ok(0));
    (play, [client, server, cancel])
}

#[test]
fn the_next_query_waits_until_the_server_has_closed_the_request() {
    let (_play, [mut client, mut server, cancel]) = overtaken();
    drop(cancel);
    assert_eq!(server.until('Q'), "Q");
    server.send(&[DONE, READY]);
    assert_eq!(client.ready(), "C ZI");
}

#[test]
fn it_takes_another_connection_if_the_request_is_lost() {
    let (play, [mut client, mut server, cancel]) = overtaken();
    set_socket_linger(cancel.socket.get_ref(), Some(Duration::ZERO)).unwrap();
    drop(cancel);
    assert_eq!(server.until('Q'), "X closed");
    drop(server);
    let mut other = play.admit();
    assert_eq!(other.until('Q'), "Q");
    other.send(&[DONE, READY]);
    assert_eq!(client.ready(), "C ZI");
}
