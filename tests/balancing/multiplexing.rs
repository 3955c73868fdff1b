//! Balancing over servers that speak HTTP/2.

use crate::support::farm::{answer, proxy};
use crate::support::wire::{GET, POST, Wire};
use crate::support::{Peer, Proxy};

/// Holds requests until it has `count`, and answers each with the number of connections so far.
fn gathering(count: usize) -> Peer {
    Peer::node(&format!(
        "let sessions = 0, held = [];
         require('http2').createServer((request, response) => {{
           request.resume();
           if (held.push(response) == {count}) held.splice(0).forEach(it => {{
             it.setHeader('content-length', String(sessions).length); it.end(String(sessions));
           }});
         }}).on('session', () => sessions++).listen(PORT, '127.0.0.1');"
    ))
}

fn in_front_of(server: &Peer, keys: &str) -> Proxy {
    proxy(2, &[format!("\"{}\"", server.address)], &format!("protocol = \"http2\"\n{keys}"))
}

fn burst(proxy: &Proxy, count: usize) -> Vec<String> {
    let mut clients: Vec<_> = (0..count).map(|_| Wire::connect(proxy.address("web"))).collect();
    for (client, request) in clients.iter_mut().zip([GET, POST].into_iter().cycle()) {
        client.send(request);
    }
    clients.iter_mut().map(answer).collect()
}

#[test]
fn a_first_burst_shares_one_connection_in_every_reuse_mode() {
    for mode in ["auto", "never"] {
        let server = gathering(100);
        let proxy = in_front_of(&server, &format!("reuse = \"{mode}\""));
        assert_eq!(burst(&proxy, 100), ["1"; 100]);
    }
}

#[test]
fn a_limit_on_connections_leaves_room_for_all_their_streams() {
    let server = gathering(8);
    let proxy = in_front_of(&server, "max_connections_per_server = 2\nmax_streams = 4");
    assert_eq!(burst(&proxy, 24), ["2"; 24]);
}
