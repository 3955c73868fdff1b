//! A Node server at its defaults, which closes connections that have been idle for about 5 s.

use std::thread;
use std::time::Duration;

use crate::scene::Setup;
use crate::support::Peer;
use crate::support::wire::POST;

const SERVER: &str = "require('http').createServer((request, response) => {
    request.resume().on('end', () => response.end(String(request.socket.remotePort)));
}).listen(PORT, '127.0.0.1')";

/// Each gap has a proxy of its own, so that no request keeps another's connection warm.
#[test]
fn posts_at_gaps_around_the_keep_alive_limit_are_all_answered() {
    let server = Peer::node(SERVER);
    thread::scope(|scope| {
        for gap in [4900, 4990, 4997, 5000, 5003, 5010, 5990, 5997, 6000, 6003, 6010] {
            scope.spawn(move || {
                let other_servers = &[server.address];
                let scene = Setup { workers: 1, servers: 0, other_servers, ..Setup::USUAL }.start();
                let mut client = scene.client();
                let first = client.ask(POST);
                thread::sleep(Duration::from_millis(gap));
                assert_ne!(client.ask(POST), first, "a connection was risked after {gap} ms");
            });
        }
    });
}
