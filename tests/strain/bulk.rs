//! Relays that never look at their bytes still take turns with the rest of their worker.

use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::UnixListener;
use std::task::Poll;

use rustix::net::sockopt::set_socket_send_buffer_size;
use stillwell_config::{Address, TcpOptions};
use stillwell_runtime::net::{self, Pipe};

use crate::rig::{at_once, place_in_access_log};
use crate::support::origin::Origin;
use crate::support::postgres_wire::{self, message};
use crate::support::wire::{GET, Wire};
use crate::support::{Directory, PATIENCE, Proxy, wait_for};

#[test]
fn a_replication_stream_lets_another_client_in_between() {
    // Over two turns' worth, and little enough for the kernel to hold.
    const BACKLOG: usize = 352 << 10;
    // A Unix socket has no window, so all that is sent can be read at once.
    let directory = Directory::new().unwrap();
    let path = directory.path().join("primary");
    let server = UnixListener::bind(&path).unwrap();
    let log = "access_log = { destination = 'access.log' }";
    let proxy = Proxy::start(&format!(
        "workers = 1\n[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\n\
         auth = 'trust'\n{log}\n[postgres.backend.db]\nservers = ['unix:{}']\n{}",
        path.display(),
        Origin::start().config(&format!("{log}\nrule = [{{ respond = {{ body = 'x' }} }}]"), ""),
    ));
    let parameters = [("user", "standby"), ("replication", "true")];
    let mut standby = postgres_wire::Wire::start(proxy.address("main"), &parameters);
    server.set_nonblocking(true).unwrap();
    let (mut primary, _) = wait_for("the proxy to connect", || server.accept().ok());
    primary.set_write_timeout(Some(PATIENCE)).unwrap();
    set_socket_send_buffer_size(&primary, BACKLOG).unwrap();
    let welcome = [message(b'R', [0; 4]), message(b'K', [1; 8]), message(b'Z', "I")];
    primary.write_all(&welcome.concat()).unwrap();
    assert_eq!(standby.ready(), "R0 ZI");
    let mut modest = Wire::connect(proxy.address("web"));
    assert_eq!(modest.ask(GET), "x");

    at_once(&proxy, || {
        primary.write_all(&vec![0; BACKLOG]).unwrap();
        primary.shutdown(Shutdown::Write).unwrap();
        modest.send("GET /modest HTTP/1.1|Host: a||");
    });
    assert_eq!(io::copy(&mut standby.socket, &mut io::sink()).unwrap(), BACKLOG as u64);
    assert!(place_in_access_log(&proxy, "/modest") < place_in_access_log(&proxy, "standby"));
}

/// No peer of a process can be sure to outrun its `splice`, so this one runs between the calls.
#[test]
fn splicing_from_a_socket_that_never_runs_dry_ends_its_turn_at_about_a_mebibyte() {
    const PIECE: usize = 64 << 10;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address: Address = listener.local_addr().unwrap().to_string().parse().unwrap();
    let moved = net::block_on(async move {
        let stream = net::connect(&address, &TcpOptions::default()).await.unwrap();
        let (mut peer, _) = listener.accept().unwrap();
        peer.set_nodelay(true).unwrap();
        peer.write_all(&vec![0; PIECE]).unwrap();
        let (mut pipe, mut moved) = (Pipe::borrow().unwrap(), 0);
        poll_fn(|context| {
            while moved < 100 * PIECE {
                let Poll::Ready(count) = pipe.poll_fill(context, &stream) else { break };
                let mut echo = vec![0; count.unwrap()];
                assert!(pipe.poll_drain(context, &stream).is_ready());
                peer.read_exact(&mut echo).unwrap();
                peer.write_all(&echo).unwrap();
                moved += echo.len();
            }
            if moved == 0 { Poll::Pending } else { Poll::Ready(moved) }
        })
        .await
    });
    let moved = moved.unwrap();
    assert!(moved <= 16 * PIECE, "{moved}");
}
