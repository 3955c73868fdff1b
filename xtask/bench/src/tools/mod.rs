//! The servers and clients that this program runs as processes of their own, so that each has its
//! own limit on descriptors and can be stopped. They take orders in lines on standard input.

mod client;
mod driver;
mod origin;
mod relay;

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::process::Command;
use std::{env, io};

use anyhow::{Result, bail};
use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::io::Errno;

pub(crate) use self::origin::END_OF_BODY;

pub(crate) const FLAG: &str = "--tool";

pub(crate) fn command(name: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args([FLAG, name]);
    Ok(command)
}

pub(crate) fn run(arguments: &[String]) -> Result<()> {
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["origin", ports, body, delay, close_after] => {
            origin::run(ports.parse()?, body.parse()?, delay.parse()?, close_after.parse()?)
        }
        ["relay", port, server] => relay::run(port.parse()?, server.parse()?),
        ["driver", port, clients, users, sql] => {
            driver::run(port.parse()?, clients.parse()?, users.parse()?, sql)
        }
        _ => bail!("there is no tool {arguments:?}"),
    }
}

/// Its connections inherit `TCP_NODELAY`.
fn listen(port: u16) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    rustix::net::listen(&listener, i32::MAX)?;
    rustix::net::sockopt::set_tcp_nodelay(&listener, true)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Values that are each known by the number of a descriptor.
struct Slots<T>(Vec<Option<T>>);

impl<T> Slots<T> {
    fn at(&mut self, number: usize) -> &mut Option<T> {
        if number >= self.0.len() {
            self.0.resize_with(number + 1, || None);
        }
        &mut self.0[number]
    }
}

fn number(descriptor: &impl AsRawFd) -> usize {
    descriptor.as_raw_fd() as usize
}

struct Poll(OwnedFd);

impl Poll {
    fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    fn add(&self, source: impl AsFd, key: usize, flags: EventFlags) -> io::Result<()> {
        Ok(epoll::add(&self.0, source, EventData::new_u64(key as u64), flags)?)
    }

    /// Fills `events`, up to its capacity. It is left empty only if the time has run out.
    fn wait(&self, events: &mut Vec<Event>, timeout: Option<&Timespec>) -> io::Result<()> {
        events.clear();
        loop {
            match epoll::wait(&self.0, spare_capacity(events), timeout) {
                // A process that was stopped sees this when it goes on.
                Err(Errno::INTR) => {}
                outcome => return Ok(outcome.map(drop)?),
            }
        }
    }
}
