//! What a reload does to the process and its sockets, and what a bad one leaves alone.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};

use super::{ANY_PORT, Origin, get, reloads};
use crate::support::{Proxy, Signal, finish, free_port, stillwell, wait_until};

#[test]
fn a_bad_file_changes_nothing_and_says_why() {
    let (old, new) = (Origin::start("old"), Origin::start("new"));
    let proxy = Proxy::start(&old.config(ANY_PORT));
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses = format!("[{ANY_PORT}, 'unix:web.sock', '{}']", busy.local_addr().unwrap());
    let good = new.config(ANY_PORT);
    let bad = [
        (format!("{good}reuze = 'never'"), "did you mean `reuse`"),
        (new.config(&addresses), "already in use"),
        (format!("workers = 3\n{good}"), "`workers` has changed"),
        (format!("user = 'nobody'\n{good}"), "`user` has changed"),
        (format!("pid_file = 'missing/pid'\n{good}"), "cannot write `pid_file`"),
    ];
    for (config, reason) in &bad {
        let line = proxy.try_reload(config).unwrap_err();
        assert!(line.contains(reason), "{line}");
        assert_eq!(get(proxy.address("web")), "old");
    }
    assert!(!proxy.directory().join("web.sock").exists());
    assert_eq!(reloads(&proxy), ([0, bad.len() as u64], 0));

    proxy.reload(&good);
    assert_eq!(get(proxy.address("web")), "new");
    assert_eq!(reloads(&proxy), ([1, bad.len() as u64], 1));
}

#[test]
fn addresses_come_and_go_and_a_port_passes_to_another_name() {
    let origin = Origin::start("hello");
    let [first, second] = [(); 2].map(|()| SocketAddr::from(([127, 0, 0, 1], free_port())));
    let proxy = Proxy::start(&origin.config(&format!("['{first}', 'unix:web.sock']")));
    proxy.reload(&origin.config(&format!("['{second}']")));
    assert_eq!(get(second), "hello");
    wait_until("the first to be closed", || TcpStream::connect(first).is_err());
    wait_until("the socket's file to go", || !proxy.directory().join("web.sock").exists());

    proxy.reload(&origin.config(&format!("'localhost:{}'", second.port())));
    assert_eq!(get(second), "hello");
}

#[test]
fn the_pid_file_moves_with_its_key_and_goes_with_the_process() {
    let config = Origin::start("").config(ANY_PORT);
    let mut proxy = Proxy::start(&format!("pid_file = 'first'\n{config}"));
    let [first, second] = ["first", "second"].map(|name| proxy.directory().join(name));
    assert_eq!(fs::read_to_string(&first).unwrap(), format!("{}\n", proxy.id()));
    proxy.reload(&format!("pid_file = 'second'\n{config}"));
    assert_eq!((first.exists(), second.exists()), (false, true));

    let twin = proxy.directory().join("twin.toml");
    let same_port = Origin::start("").config(&format!("'{}'", proxy.address("web")));
    fs::write(&twin, format!("pid_file = 'second'\n{same_port}")).unwrap();
    finish(stillwell().arg("run").arg(twin)).failure();
    assert_eq!(fs::read_to_string(&second).unwrap(), format!("{}\n", proxy.id()));

    proxy.stop(Signal::TERM);
    assert!(!second.exists());
}
