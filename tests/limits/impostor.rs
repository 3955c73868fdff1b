//! A PostgreSQL server that lets anybody in, and misbehaves as its user's name or a query asks.
//!
//! It refuses the extended protocol, so the proxy can't read its catalog and probes each session.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use crate::support::postgres_wire::{SSL_REQUEST, message};

/// More than the memory cap.
const FLOOD: usize = 320 << 20;
const CANCEL_REQUEST: [u8; 4] = 80_877_102u32.to_be_bytes();

/// The start of a message of 2 GiB, with enough of it for the proxy to act on.
pub(crate) fn huge(tag: u8) -> Vec<u8> {
    [&[tag], &i32::MAX.to_be_bytes()[..], &[b'x'; 16 << 10]].concat()
}

pub(crate) fn play(socket: TcpStream) -> io::Result<()> {
    let (mut input, mut output) = (BufReader::new(&socket), &socket);
    let mut startup = packet(&mut input)?;
    if startup == SSL_REQUEST {
        output.write_all(b"N")?;
        startup = packet(&mut input)?;
    }
    if startup.starts_with(&CANCEL_REQUEST) {
        return Ok(());
    }
    let (welcome, ready) = (message(b'R', [0; 4]), message(b'Z', "I"));
    let user = startup[4..].split(|&byte| byte == 0).nth(1).unwrap_or_default();
    match user {
        b"liar" => output.write_all(&huge(b'R'))?,
        b"reporter" => {
            output.write_all(&welcome)?;
            (0..FLOOD >> 10).try_for_each(|number| output.write_all(&report(number, 1 << 10)))?;
        }
        _ => output.write_all(&[welcome, report(0, 1), ready.clone()].concat())?,
    }
    let (mut before_next_sync, mut has_catalog) = (Vec::new(), user == b"hoarder");
    loop {
        let mut tag = [0];
        input.read_exact(&mut tag)?;
        let (body, done) = (packet(&mut input)?, message(b'C', "SELECT 0\0"));
        let answer = match (&tag, &body[..]) {
            (b"Q", [b'!', tag, 0]) => return output.write_all(&huge(*tag)),
            (b"Q", b"long report\0") => [report(0, 60_000), done].concat(),
            (b"Q", b"notifications\0") => {
                let payload = "x".repeat(7000);
                before_next_sync = message(b'A', format!("1234channel\0{payload}\0"));
                done
            }
            (b"Q", b"settings\0") => {
                let value = |text: &[u8]| [&(text.len() as u32).to_be_bytes(), text].concat();
                let row = [vec![0, 2], value(b"a.b"), value(&[b'x'; 60_000])];
                before_next_sync = message(b'D', row.concat());
                done
            }
            (b"Q", _) => done,
            (b"S", _) if std::mem::take(&mut has_catalog) => {
                // A reading has four statements before its query, and one after. Rows without
                // columns are the cheapest to count.
                [done.repeat(4), message(b'D', [0; 2]).repeat(2_000_001), done.repeat(2)].concat()
            }
            (b"S", _) if before_next_sync.is_empty() => message(b'E', "SERROR\0C42501\0Mno\0\0"),
            (b"S", _) => {
                let block = std::mem::take(&mut before_next_sync).repeat(16);
                (0..FLOOD / block.len()).try_for_each(|_| output.write_all(&block))?;
                done
            }
            (b"X", _) => return Ok(()),
            _ => continue,
        };
        output.write_all(&[&answer[..], &ready].concat())?;
    }
}

fn report(number: usize, size: usize) -> Vec<u8> {
    message(b'S', format!("setting{number}\0{}\0", "x".repeat(size)))
}

fn packet(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut length, mut body) = ([0; 4], Vec::new());
    input.read_exact(&mut length)?;
    input.take(u64::from(u32::from_be_bytes(length)) - 4).read_to_end(&mut body)?;
    Ok(body)
}
