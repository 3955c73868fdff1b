//! An HTTP server with one answer, for requests that are not pipelined. A `POST` ends with
//! [`END_OF_BODY`], and no other has a body.
//!
//! It prints its ports. For each line of input it then prints how many connections have carried a
//! request, and how many requests there have been.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::Timespec;
use rustix::event::epoll::EventFlags;
use rustix::net::{SocketFlags, accept_with};
use stillwell_scratch::free_port;

use super::{Poll, Slots, listen, number};

pub(crate) const END_OF_BODY: &str = "end.";

static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
static REQUESTS: AtomicU64 = AtomicU64::new(0);

struct Answers {
    usual: Vec<u8>,
    last: Vec<u8>,
    /// With 0, no answer is the last.
    close_after: u64,
}

struct Connection<'a> {
    stream: TcpStream,
    /// The last four bytes that were read.
    tail: u32,
    /// Those with which the request will end, once it has begun.
    end: Option<&'static str>,
    served: u64,
    unsent: &'a [u8],
    due: Option<Instant>,
}

pub(super) fn run(ports: usize, body: usize, delay_ms: u64, close_after: u64) -> Result<()> {
    let poll = Poll::new()?;
    let mut listeners = Slots(Vec::new());
    for _ in 0..ports {
        let port = free_port()?;
        let listener = listen(port)?;
        let key = number(&listener);
        poll.add(&listener, key, EventFlags::IN)?;
        *listeners.at(key) = Some(listener);
        print!("{port} ");
    }
    println!();
    thread::spawn(|| {
        for _ in io::stdin().lines().map_while(Result::ok) {
            println!("{} {}", CONNECTIONS.load(Relaxed), REQUESTS.load(Relaxed));
        }
    });
    let (usual, last) = (response(body, ""), response(body, "Connection: close\r\n"));
    serve(&poll, listeners, &Answers { usual, last, close_after }, Duration::from_millis(delay_ms))
}

fn response(body: usize, header: &str) -> Vec<u8> {
    let mut response = format!(
        "HTTP/1.1 200 OK\r\nDate: Mon, 02 Mar 2026 09:41:07 GMT\r\nServer: bench\r\n\
         Cache-Control: no-cache\r\nContent-Type: text/plain\r\n{header}\
         Content-Length: {body}\r\n\r\n"
    );
    response.push_str(&"x".repeat(body));
    response.into_bytes()
}

fn serve(
    poll: &Poll,
    mut listeners: Slots<TcpListener>,
    answers: &Answers,
    delay: Duration,
) -> Result<()> {
    let mut connections = Slots::<Connection>(Vec::new());
    let mut delayed = VecDeque::<(Instant, usize)>::new();
    let (mut events, mut buffer) = (Vec::with_capacity(1024), vec![0; 256 << 10]);
    let tick = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
    loop {
        poll.wait(&mut events, delayed.front().map(|_| &tick))?;
        let now = Instant::now();
        for event in &events {
            let key = event.data.u64() as usize;
            if let Some(listener) = listeners.at(key) {
                while let Ok(socket) = accept_with(&*listener, SocketFlags::NONBLOCK) {
                    let (key, stream) = (number(&socket), TcpStream::from(socket));
                    poll.add(&stream, key, EventFlags::IN | EventFlags::OUT | EventFlags::ET)?;
                    *connections.at(key) = Some(Connection::new(stream));
                }
                continue;
            }
            let is_readable = { event.flags }.contains(EventFlags::IN);
            connections.at(key).take_if(|connection| {
                match if is_readable { connection.read(&mut buffer) } else { Some(false) } {
                    None => return true,
                    Some(false) => {}
                    Some(true) if delay.is_zero() => connection.answer(answers),
                    Some(true) => {
                        connection.due = Some(now + delay);
                        delayed.push_back((now + delay, key));
                    }
                }
                !connection.flush(answers)
            });
        }
        while let Some((due, key)) = delayed.pop_front_if(|(due, _)| *due <= now) {
            connections.at(key).take_if(|connection| {
                // The number may have passed to another connection.
                if connection.due == Some(due) {
                    connection.answer(answers);
                }
                !connection.flush(answers)
            });
        }
    }
}

impl<'a> Connection<'a> {
    fn new(stream: TcpStream) -> Self {
        Self { stream, tail: 0, end: None, served: 0, unsent: &[], due: None }
    }

    /// Whether a request has ended, or `None` if the connection has.
    fn read(&mut self, buffer: &mut [u8]) -> Option<bool> {
        loop {
            let size = match self.stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Some(false),
                Ok(0) | Err(_) => return None,
                Ok(size) => size,
            };
            self.end.get_or_insert(if buffer[0] == b'P' { END_OF_BODY } else { "\r\n\r\n" });
            let last = &buffer[size.saturating_sub(4)..size];
            self.tail = last.iter().fold(self.tail, |tail, &byte| tail << 8 | u32::from(byte));
            if self.end.take_if(|end| end.as_bytes() == self.tail.to_be_bytes()).is_some() {
                return Some(true);
            }
        }
    }

    fn answer(&mut self, answers: &'a Answers) {
        CONNECTIONS.fetch_add(u64::from(self.served == 0), Relaxed);
        REQUESTS.fetch_add(1, Relaxed);
        self.served += 1;
        self.due = None;
        self.unsent = if self.is_spent(answers) { &answers.last } else { &answers.usual };
    }

    /// Says whether the connection is to stay open.
    fn flush(&mut self, answers: &Answers) -> bool {
        while !self.unsent.is_empty() {
            match self.stream.write(self.unsent) {
                Ok(size) => self.unsent = &self.unsent[size..],
                Err(error) => return error.kind() == ErrorKind::WouldBlock,
            }
        }
        !self.is_spent(answers)
    }

    fn is_spent(&self, answers: &Answers) -> bool {
        answers.close_after != 0 && self.served == answers.close_after
    }
}
