//! The least that a proxy on epoll can do: a server connection for each client, and no parsing.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};

use anyhow::Result;
use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::{Poll, Slots, listen, number};

pub(super) fn run(port: u16, server: u16) -> Result<()> {
    let (poll, listener) = (Poll::new()?, listen(port)?);
    poll.add(&listener, number(&listener), EventFlags::IN)?;
    // A pair has its client's number, and the lowest bit of an event's key says which end it is of.
    let mut pairs = Slots::<[TcpStream; 2]>(Vec::new());
    let (mut events, mut buffer) = (Vec::with_capacity(1024), vec![0; 64 << 10]);
    let door = number(&listener);
    loop {
        poll.wait(&mut events, None)?;
        for event in &events {
            let key = event.data.u64() as usize;
            if key == door {
                while let Ok((client, _)) = listener.accept() {
                    let pair = [client, TcpStream::connect((Ipv4Addr::LOCALHOST, server))?];
                    pair[1].set_nodelay(true)?;
                    let slot = number(&pair[0]);
                    for (end, stream) in pair.iter().enumerate() {
                        let flags = EventFlags::IN | EventFlags::RDHUP | EventFlags::ET;
                        poll.add(stream, slot << 1 | end, flags)?;
                    }
                    *pairs.at(slot) = Some(pair);
                }
                continue;
            }
            let (slot, end) = (pairs.at(key >> 1), key & 1);
            let is_ending = { event.flags }.contains(EventFlags::RDHUP);
            slot.take_if(|pair| !pass_on(&pair[end], &pair[1 - end], &mut buffer, is_ending));
        }
    }
}

/// Says whether both are still open. Writes block, which holds up only the one load that it serves.
fn pass_on(from: &TcpStream, mut to: &TcpStream, buffer: &mut [u8], is_ending: bool) -> bool {
    loop {
        match recv(from, &mut *buffer, RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN) => return true,
            Ok((0, _)) | Err(_) => return false,
            Ok((size, _)) if to.write_all(&buffer[..size]).is_err() => return false,
            Ok((size, _)) if size < buffer.len() && !is_ending => return true,
            Ok(_) => {}
        }
    }
}
