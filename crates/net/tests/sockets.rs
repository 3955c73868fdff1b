//! Listeners and streams against the real kernel, on loopback.
#![cfg(test)]

use std::future::poll_fn;
use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::os::unix::net::{UnixListener, UnixStream};
use std::task::Poll;
use std::time::Duration;

use rustix::net::sockopt;
use stillwell_config::{Address, TcpOptions};
use stillwell_net::{
    Binding, Buffer, Deadline, KernelQueue, Listener, Peer, Stream, backlog_limit, block_on,
    connect, sleep, spawn,
};

const TCP: TcpOptions = TcpOptions {
    keepalive: Some(Duration::from_secs(30)),
    keepalive_interval: None,
    keepalive_probes: 3,
    user_timeout: Some(Duration::from_secs(70)),
    source: None,
};

fn run<T: 'static>(test: impl Future<Output = T> + 'static) -> T {
    let resolver = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let _entered = resolver.enter();
    block_on(test).unwrap()
}

fn listen(address: &str, backlog: Option<u32>) -> Listener {
    let binding = stillwell_net::Binding { backlog, tcp: TCP, ..Default::default() };
    Listener::bind(&address.parse().unwrap(), &binding, &[]).unwrap().remove(0)
}

async fn accept(listener: &Listener) -> (Stream, Peer) {
    let acceptor = listener.acceptor().unwrap();
    let accepted = poll_fn(|context| acceptor.poll_accept(context)).await.unwrap();
    let peer = accepted.peer;
    (accepted.into_stream().unwrap(), peer)
}

async fn pair() -> (Stream, Stream) {
    let listener = listen("127.0.0.1:0", None);
    (connect(listener.address(), &TCP).await.unwrap(), accept(&listener).await.0)
}

async fn read_to_end(stream: &mut Stream) -> Vec<u8> {
    let mut buffer = Buffer::new();
    while stream.read(&mut buffer).await.unwrap() > 0 {}
    buffer.to_vec()
}

#[test]
fn both_ends_notice_a_silent_peer() {
    run(async {
        let (dialled, accepted) = pair().await;
        for stream in [dialled, accepted] {
            assert!(sockopt::tcp_nodelay(&stream).unwrap());
            assert!(sockopt::socket_keepalive(&stream).unwrap());
            assert_eq!(sockopt::tcp_keepidle(&stream).unwrap(), Duration::from_secs(30));
            assert_eq!(sockopt::tcp_keepintvl(&stream).unwrap(), Duration::from_secs(10));
            assert_eq!(sockopt::tcp_user_timeout(&stream).unwrap(), 70_000);
        }
    });
}

#[test]
fn what_follows_urgent_data_is_not_left_waiting() {
    run(async {
        let listener = listen("127.0.0.1:0", None);
        let mut peer = TcpStream::connect(listener.address().to_string()).unwrap();
        peer.set_nodelay(true).unwrap();
        peer.write_all(b"before ").unwrap();
        rustix::net::send(&peer, b"!", rustix::net::SendFlags::OOB).unwrap();
        peer.write_all(b"after").unwrap();
        let (mut stream, mut heard) = (accept(&listener).await.0, Buffer::new());
        let mut deadline = Deadline::after(Duration::from_secs(20));
        while !heard.ends_with(b"after") {
            deadline.bound(stream.read(&mut heard)).await.unwrap().unwrap();
        }
        assert!(heard.starts_with(b"before "));
    });
}

#[test]
fn more_than_the_socket_holds_arrives_whole() {
    run(async {
        let (mut writer, mut reader) = pair().await;
        let bytes: Vec<u8> = (0..16_000_000_u32).map(|index| (index % 251) as u8).collect();
        let write = async {
            writer.write_all(&bytes).await.unwrap();
            writer.shutdown();
        };
        assert!(tokio::join!(write, read_to_end(&mut reader)).1 == bytes);
    });
}

#[test]
fn watching_for_the_end_loses_no_byte() {
    run(async {
        let (mut writer, mut reader) = pair().await;
        writer.write_all(b"early").await.unwrap();
        let mut deadline = Deadline::after(Duration::from_millis(20));
        assert!(deadline.bound(poll_fn(|context| reader.poll_eof(context))).await.is_err());
        let mut buffer = Buffer::new();
        reader.read(&mut buffer).await.unwrap();
        assert_eq!(*buffer, *b"early");

        writer.write_all(b"late").await.unwrap();
        writer.shutdown();
        poll_fn(|context| reader.poll_eof(context)).await;
        assert_eq!(read_to_end(&mut reader).await, b"late");
    });
}

#[test]
fn a_reset_breaks_a_stream_and_a_half_close_does_not() {
    run(async {
        let (mut peer, mut stream) = pair().await;
        peer.shutdown();
        poll_fn(|context| stream.poll_eof(context)).await;
        assert!(poll_fn(|context| Poll::Ready(stream.poll_broken(context))).await.is_pending());
        peer.reset();
        drop(peer);
        poll_fn(|context| stream.poll_broken(context)).await;
    });
}

#[test]
fn a_moved_stream_sees_what_arrived_before_the_move() {
    let mut moved = run(async {
        let (mut writer, mut moved) = pair().await;
        writer.write_all(b"stray").await.unwrap();
        writer.shutdown();
        poll_fn(|context| moved.poll_eof(context)).await;
        moved
    });
    run(async move {
        moved.move_here().unwrap();
        assert!(matches!(moved.try_read(&mut Buffer::new()), Poll::Ready(Ok(5))));
        assert_eq!(read_to_end(&mut moved).await, b"");
    });
}

#[test]
fn a_task_that_always_has_input_lets_the_others_run() {
    run(async {
        let (mut writer, mut reader) = pair().await;
        writer.shutdown();
        // The end of input can be read again and again.
        spawn(async move { while reader.read(&mut Buffer::new()).await.is_ok() {} });
        let (mut writer, mut reader) = pair().await;
        sleep(Duration::from_millis(5)).await;
        writer.write_all(b"mine").await.unwrap();
        assert_eq!(reader.read(&mut Buffer::new()).await.unwrap(), 4);
    });
}

#[test]
fn a_closed_port_is_refused() {
    run(async {
        let address = listen("127.0.0.1:0", None).address().clone();
        assert_eq!(
            connect(&address, &TCP).await.err().unwrap().kind(),
            ErrorKind::ConnectionRefused
        );
    });
}

#[test]
fn a_name_reaches_whichever_of_its_addresses_listens() {
    run(async {
        let listener = listen("127.0.0.1:0", None);
        let Address::Ip(bound) = *listener.address() else { panic!("not an IP listener") };
        let stream = connect(&Address::Host { name: "localhost".into(), port: bound.port() }, &TCP)
            .await
            .unwrap();
        assert_eq!(stream.peer_address(), Some(bound));
        assert!(accept(&listener).await.1.is_local());
    });
}

#[test]
fn the_kernel_reports_depth_and_overflows() {
    assert_eq!(
        listen("127.0.0.1:0", None).kernel_queue().map(|queue| queue.limit),
        backlog_limit()
    );

    let listener = listen("127.0.0.1:0", Some(2));
    let Address::Ip(address) = *listener.address() else { panic!("not an IP listener") };
    // Linux queues one more than the backlog.
    let _queued: Vec<_> = (0..3).map(|_| TcpStream::connect(address).unwrap()).collect();
    while listener.kernel_queue() != Some(KernelQueue { depth: 3, limit: 2, overflows: 0 }) {
        std::thread::yield_now();
    }
    assert!(TcpStream::connect_timeout(&address, Duration::from_millis(100)).is_err());
    assert!(listener.kernel_queue().unwrap().overflows > 0);
}

#[test]
fn a_unix_listener_replaces_a_stale_socket_but_not_a_live_one_or_a_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    let binding = Binding { backlog: Some(8), ..Binding::default() };
    let bind = || Listener::bind(&Address::Unix(path.clone()), &binding, &[]);

    drop(UnixListener::bind(&path).unwrap());
    let listener = bind().unwrap().remove(0);
    UnixStream::connect(&path).unwrap().write_all(b"hello").unwrap();
    if let Some(queue) = listener.kernel_queue() {
        assert_eq!((queue.depth, queue.limit), (1, 8));
    }
    assert_eq!(bind().unwrap_err().kind(), ErrorKind::AddrInUse);
    drop(listener);
    assert!(!path.exists());

    std::fs::write(&path, "precious").unwrap();
    assert_eq!(bind().unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(std::fs::read(&path).unwrap(), b"precious");
}
