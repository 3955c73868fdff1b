//! A loop reads ahead, posts short writes and leaves muted sockets unwatched, and no task can tell.
#![cfg(test)]

use std::future::poll_fn;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::task::Poll;
use std::time::Duration;
use std::{fs, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{SendFlags, send, sockopt};
use stillwell_config::{Address, TcpOptions};
use stillwell_net::{Buffer, Deadline, Pipe, Stream, block_on, connect, sleep, yield_now};

struct Pair {
    stream: Stream,
    peer: TcpStream,
}

impl Pair {
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = Address::Ip(listener.local_addr().unwrap());
        let stream = connect(&address, &TcpOptions::default()).await.unwrap();
        let peer = listener.accept().unwrap().0;
        peer.set_nodelay(true).unwrap();
        peer.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        Self { stream, peer }
    }

    /// Has the stream wait for `bytes`, which the loop then finds there.
    async fn expect(&mut self, bytes: &[u8]) {
        poll_fn(|context| {
            while self.stream.poll_read(context, &mut Buffer::new()).is_ready() {}
            Poll::Ready(())
        })
        .await;
        self.peer.write_all(bytes).unwrap();
        wait(&self.stream, PollFlags::IN);
    }

    /// Goes on in a turn in which `bytes` have come, along with another socket's event.
    async fn hear_in_batch(&mut self, bytes: &[u8], other: &mut Self) {
        self.expect(bytes).await;
        other.expect(b"?").await;
        yield_now().await;
    }
}

async fn in_batch(bytes: &[u8]) -> Pair {
    let (mut pair, mut other) = (Pair::new().await, Pair::new().await);
    pair.hear_in_batch(bytes, &mut other).await;
    pair
}

/// Blocks the whole loop.
fn wait(stream: &Stream, flags: PollFlags) {
    poll(&mut [PollFd::new(stream, flags)], None).unwrap();
}

fn in_kernel(socket: impl std::os::fd::AsFd) -> u64 {
    rustix::io::ioctl_fionread(socket).unwrap()
}

fn rest_of(mut peer: TcpStream) -> String {
    let mut text = String::new();
    peer.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn what_is_read_ahead_waits_for_its_task_and_comes_before_what_follows() {
    let test = async {
        let Pair { mut stream, mut peer } = in_batch(b"first ").await;
        assert_eq!((in_kernel(&stream), stream.has_unread()), (0, true));
        peer.write_all(b"second").unwrap();
        wait(&stream, PollFlags::IN);
        yield_now().await;
        let mut pipe = Pipe::borrow().unwrap();
        assert_eq!(poll_fn(|context| pipe.poll_fill(context, &stream)).await.unwrap(), 0);
        let mut heard = Buffer::new();
        assert_eq!(stream.read(&mut heard).await.unwrap(), 6);
        assert_eq!(stream.read(&mut heard).await.unwrap(), 6);
        assert_eq!(*heard, *b"first second");
    };
    block_on(test).unwrap();
}

#[test]
fn a_posted_write_leaves_when_the_turn_ends() {
    let test = async {
        let Pair { mut stream, mut peer } = in_batch(b"?").await;
        stream.write_all(b"!").await.unwrap();
        assert_eq!(in_kernel(&peer), 0);
        yield_now().await;
        assert_eq!(peer.read(&mut [0; 2]).unwrap(), 1);
    };
    block_on(test).unwrap();
}

#[test]
fn nothing_overtakes_a_posted_write() {
    let test = async {
        let Pair { mut stream, peer } = in_batch(b"?").await;
        stream.write_all(b"one ").await.unwrap();
        stream.write_all(b"two").await.unwrap();
        stream.shutdown();
        assert_eq!(rest_of(peer), "one two");

        let Pair { mut stream, peer } = in_batch(b"?").await;
        stream.write_all(b"shut").await.unwrap();
        stream.shutdown();
        assert_eq!(rest_of(peer), "shut");

        let Pair { mut stream, peer } = in_batch(b"?").await;
        stream.write_all(b"dropped").await.unwrap();
        drop(stream);
        assert_eq!(rest_of(peer), "dropped");
    };
    block_on(test).unwrap();
}

#[test]
fn a_socket_does_not_move_until_it_is_flushed() {
    let test = async {
        let mut pair = in_batch(b"?").await;
        pair.stream.write_all(b"!").await.unwrap();
        assert!(pair.stream.move_here().is_err());
        pair.stream.flush();
        pair.stream.move_here().unwrap();
    };
    block_on(test).unwrap();
}

#[test]
fn a_reset_that_a_posted_write_meets_follows_the_last_words_and_is_no_orderly_end() {
    let test = async {
        let Pair { mut stream, mut peer } = in_batch(b"last ").await;
        peer.write_all(b"words").unwrap();
        sockopt::set_socket_linger(&peer, Some(Duration::ZERO)).unwrap();
        drop(peer);
        wait(&stream, PollFlags::HUP);
        stream.write_all(b"!").await.unwrap();
        yield_now().await;
        let mut heard = Buffer::new();
        while heard.len() < 10 {
            assert_ne!(stream.read(&mut heard).await.unwrap(), 0);
        }
        assert_eq!(*heard, *b"last words");
        assert_eq!(stream.read(&mut heard).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    };
    block_on(test).unwrap();
}

#[test]
fn a_write_that_is_to_be_made_at_once_meets_the_reset_itself() {
    let test = async {
        let Pair { mut stream, peer } = in_batch(b"?").await;
        sockopt::set_socket_linger(&peer, Some(Duration::ZERO)).unwrap();
        drop(peer);
        wait(&stream, PollFlags::HUP);
        stream.write_next_at_once();
        assert_eq!(stream.write_all(b"!").await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    };
    block_on(test).unwrap();
}

#[test]
fn a_peer_that_asks_without_reading_holds_the_writer_back_and_loses_nothing() {
    let test = async {
        let (mut pair, mut other, mut sent) = (Pair::new().await, Pair::new().await, 0);
        sockopt::set_socket_send_buffer_size(&pair.stream, 1).unwrap();
        loop {
            pair.hear_in_batch(b"?", &mut other).await;
            let write =
                poll_fn(|context| Poll::Ready(pair.stream.poll_write(context, &[b'x'; 2048])));
            let Poll::Ready(count) = write.await else { break };
            sent += count.unwrap();
        }
        pair.stream.shutdown();
        assert_eq!(rest_of(pair.peer).len(), sent);
    };
    block_on(test).unwrap();
}

/// The kernel will refuse the posted word, as it does when it has no memory.
async fn refused(word: &str) -> Pair {
    let mut pair = in_batch(b"?").await;
    pair.stream.read(&mut Buffer::new()).await.unwrap();
    sockopt::set_socket_send_buffer_size(&pair.stream, 1).unwrap();
    sockopt::set_socket_recv_buffer_size(&pair.peer, 1 << 16).unwrap();
    let fill = || send(&pair.stream, &[b' '; 4096], SendFlags::empty()).is_ok();
    // A delayed acknowledgement makes room once more.
    while fill() {
        while fill() {}
        thread::sleep(Duration::from_millis(100));
    }
    pair.stream.write_all(word.as_bytes()).await.unwrap();
    yield_now().await;
    pair
}

/// Lets the loop run meanwhile.
async fn words_of(mut peer: TcpStream) -> Result<String, ErrorKind> {
    let reader = thread::spawn(move || {
        let mut text = String::new();
        peer.read_to_string(&mut text).map_err(|error| error.kind())?;
        Ok(text.trim().to_owned())
    });
    while !reader.is_finished() {
        sleep(Duration::from_millis(1)).await;
    }
    reader.join().unwrap()
}

#[test]
fn a_posted_write_that_the_kernel_refuses_waits_and_so_does_all_that_follows() {
    let test = async {
        let Pair { mut stream, peer } = refused("one").await;
        stillwell_net::spawn(async move { stream.write_all(b" two").await.unwrap() });
        assert_eq!(words_of(peer).await.unwrap(), "one two");

        let Pair { mut stream, peer } = refused("moved").await;
        assert!(stream.move_here().is_err());
        stillwell_net::spawn(async move {
            stream.flushed().await;
            stream.move_here().unwrap();
            stream.write_all(b" on").await.unwrap();
        });
        assert_eq!(words_of(peer).await.unwrap(), "moved on");

        let Pair { mut stream, peer } = refused("shut").await;
        stream.shutdown();
        assert_eq!(words_of(peer).await.unwrap(), "shut");

        let Pair { stream, peer } = refused("dropped").await;
        drop(stream);
        assert_eq!(words_of(peer).await.unwrap(), "dropped");
    };
    block_on(test).unwrap();
}

#[test]
fn a_refused_write_that_is_given_up_ends_in_a_reset() {
    let mut peer = block_on(async { refused("lost").await.peer }).unwrap();
    assert_eq!(peer.read_to_end(&mut Vec::new()).unwrap_err().kind(), ErrorKind::ConnectionReset);

    let test = async {
        let Pair { mut stream, peer } = refused("lost").await;
        stream.reset_if_backed_up();
        drop(stream);
        assert_eq!(words_of(peer).await, Err(ErrorKind::ConnectionReset));
    };
    block_on(test).unwrap();
}

/// Whether this process's epoll watches the socket for input.
fn is_watched(stream: &Stream) -> bool {
    let inode = format!(" ino:{:x} ", rustix::fs::fstat(stream).unwrap().st_ino);
    let files = fs::read_dir("/proc/self/fdinfo").unwrap().flatten();
    let all: String = files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect();
    let line = all.lines().find(|line| line.starts_with("tfd:") && line.contains(&inode)).unwrap();
    u32::from_str_radix(line.split_whitespace().nth(3).unwrap(), 16).unwrap() & 1 == 1
}

async fn muted() -> Pair {
    let mut pair = Pair::new().await;
    pair.stream.mute();
    assert!(!is_watched(&pair.stream));
    pair
}

#[test]
fn a_muted_socket_is_read_as_ever_and_watched_again_once_it_is_empty() {
    let test = async {
        let mut pair = muted().await;
        pair.peer.write_all(b"early").unwrap();
        assert_eq!(pair.stream.read(&mut Buffer::new()).await.unwrap(), 5);
        assert!(is_watched(&pair.stream));
        pair.stream.mute();
        pair.expect(b"late").await;
        assert!(is_watched(&pair.stream));
        assert_eq!(pair.stream.read(&mut Buffer::new()).await.unwrap(), 4);
    };
    block_on(test).unwrap();
}

#[test]
fn a_muted_socket_loses_neither_its_end_nor_what_follows_urgent_data() {
    let test = async {
        let Pair { mut stream, mut peer } = muted().await;
        peer.write_all(b"first ").unwrap();
        send(&peer, b"!", SendFlags::OOB).unwrap();
        peer.write_all(b"last").unwrap();
        let mut heard = Buffer::new();
        while *heard != *b"first last" {
            stream.read(&mut heard).await.unwrap();
        }
        stream.mute();
        drop(peer);
        poll_fn(|context| stream.poll_eof(context)).await;
    };
    block_on(async { Deadline::after(Duration::from_secs(20)).bound(test).await })
        .unwrap()
        .unwrap();
}

/// What comes of splicing more than fits to a peer that has closed, if the first bytes draw its reset.
async fn splice_to_closed(is_close_known: bool) -> Poll<Result<(), ErrorKind>> {
    let (mut source, mut sink, mut pipe) =
        (Pair::new().await, Pair::new().await, Pipe::borrow().unwrap());
    sockopt::set_socket_send_buffer_size(&sink.stream, 1).unwrap();
    source.expect(&[0; 60_000]).await;
    poll_fn(|context| pipe.poll_fill(context, &source.stream)).await.unwrap();
    drop(sink.peer);
    if is_close_known {
        poll_fn(|context| sink.stream.poll_eof(context)).await;
    }
    let drained = poll_fn(|context| Poll::Ready(pipe.poll_drain(context, &sink.stream))).await;
    drained.map_err(|error| error.kind())
}

#[test]
fn a_reset_that_a_splice_swallows_passes_for_a_close_only_after_the_peers_end() {
    for (is_close_known, kind) in
        [(false, ErrorKind::ConnectionReset), (true, ErrorKind::BrokenPipe)]
    {
        // A busy kernel may put the reset off.
        let mut outcomes = (0..100).map(|_| block_on(splice_to_closed(is_close_known)).unwrap());
        assert_eq!(
            outcomes.find(|it| matches!(it, Poll::Ready(Err(_)))),
            Some(Poll::Ready(Err(kind)))
        );
    }
}
