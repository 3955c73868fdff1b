//! A PostgreSQL client, or a mock server, that sends exactly what it is told to.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::PATIENCE;

pub(crate) const SYNC: &[u8] = b"S\0\0\0\x04";
pub(crate) const FLUSH: &[u8] = b"H\0\0\0\x04";
pub(crate) const COPY_DONE: &[u8] = b"c\0\0\0\x04";
pub(crate) const TERMINATE: &[u8] = b"X\0\0\0\x04";
/// The body of that packet.
pub(crate) const SSL_REQUEST: [u8; 4] = 80_877_103u32.to_be_bytes();

pub(crate) fn packet(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

pub(crate) fn message(tag: u8, body: impl AsRef<[u8]>) -> Vec<u8> {
    [&[tag], &packet(body.as_ref())[..]].concat()
}

pub(crate) fn startup(version: u32, parameters: &[(&str, &str)]) -> Vec<u8> {
    let pairs: String =
        parameters.iter().map(|(name, value)| format!("{name}\0{value}\0")).collect();
    packet(&[&version.to_be_bytes(), pairs.as_bytes(), b"\0"].concat())
}

pub(crate) fn query(sql: &str) -> Vec<u8> {
    message(b'Q', format!("{sql}\0"))
}

pub(crate) fn parse(name: &str, sql: &str) -> Vec<u8> {
    message(b'P', format!("{name}\0{sql}\0\0\0"))
}

pub(crate) fn bind(name: &str) -> Vec<u8> {
    message(b'B', format!("\0{name}\0\0\0\0\0\0\0"))
}

pub(crate) fn execute(rows: u32) -> Vec<u8> {
    message(b'E', [&[0], &rows.to_be_bytes()[..]].concat())
}

/// Parse, Bind and Execute, with no Sync.
pub(crate) fn run(sql: &str) -> Vec<u8> {
    [parse("", sql), bind(""), execute(0)].concat()
}

pub(crate) fn data(text: &str) -> Vec<u8> {
    message(b'd', text)
}

pub(crate) struct Wire {
    pub(crate) socket: BufReader<TcpStream>,
    pub(crate) key: Vec<u8>,
    pub(crate) parameters: BTreeMap<String, String>,
    /// The fields of the last ErrorResponse.
    pub(crate) error: BTreeMap<char, String>,
}

impl Wire {
    pub(crate) fn over(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        let socket = BufReader::new(socket);
        Self { socket, key: Vec::new(), parameters: BTreeMap::new(), error: BTreeMap::new() }
    }

    pub(crate) fn open(address: SocketAddr) -> Self {
        Self::over(TcpStream::connect(address).unwrap())
    }

    /// Sends a startup packet, and reads nothing.
    pub(crate) fn start(address: SocketAddr, parameters: &[(&str, &str)]) -> Self {
        let mut wire = Self::open(address);
        wire.send(&[&startup(3 << 16, parameters)]);
        wire
    }

    pub(crate) fn send(&mut self, messages: &[&[u8]]) -> &mut Self {
        self.socket.get_mut().write_all(&messages.concat()).unwrap();
        self
    }

    /// `None` once the peer has closed.
    pub(crate) fn receive(&mut self) -> Option<(u8, Vec<u8>)> {
        let mut tag = [0];
        (self.socket.read(&mut tag).unwrap() == 1).then(|| (tag[0], self.receive_packet()))
    }

    pub(crate) fn receive_packet(&mut self) -> Vec<u8> {
        let mut length = [0; 4];
        self.socket.read_exact(&mut length).unwrap();
        let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
        self.socket.read_exact(&mut body).unwrap();
        body
    }

    /// A word for each message up to the first with that tag, or up to `closed`. A row shows as
    /// `[a|b]`, an error as its severity and code, and ReadyForQuery with its status.
    pub(crate) fn until(&mut self, last: char) -> String {
        let mut words = Vec::new();
        while let Some((tag, body)) = self.receive() {
            words.extend(self.word(tag, body));
            if tag as char == last {
                return words.join(" ");
            }
        }
        words.push("closed".to_owned());
        words.join(" ")
    }

    pub(crate) fn ready(&mut self) -> String {
        self.until('Z')
    }

    pub(crate) fn sql(&mut self, sql: &str) -> String {
        self.send(&[&query(sql)]).ready()
    }

    /// The one row that `sql` must give.
    #[track_caller]
    pub(crate) fn value(&mut self, sql: &str) -> String {
        let seen = self.sql(sql);
        let row = seen.strip_prefix("T [").and_then(|rest| rest.rsplit_once("] C Z"));
        row.unwrap_or_else(|| panic!("{sql}: {seen} {:?}", self.error)).0.to_owned()
    }

    /// The id of the server process that serves this client just now.
    #[track_caller]
    pub(crate) fn process(&mut self) -> String {
        self.value("select pg_backend_pid()")
    }

    /// Returns once the request has been dealt with.
    pub(crate) fn cancel(address: SocketAddr, key: &[u8]) {
        let request = packet(&[&80_877_102u32.to_be_bytes(), key].concat());
        assert_eq!(Self::open(address).send(&[&request]).ready(), "closed");
    }

    fn word(&mut self, tag: u8, body: Vec<u8>) -> Option<String> {
        let text = String::from_utf8_lossy(&body).into_owned();
        let mut texts = text.split('\0').map(str::to_owned);
        match tag {
            b'D' => return Some(format!("[{}]", columns(&body[2..]).join("|"))),
            b'Z' => return Some(format!("Z{text}")),
            b'R' => return Some(format!("R{}", body[3])),
            b'E' => {
                let fields = texts.filter(|field| !field.is_empty());
                self.error = fields.map(|mut field| (field.remove(0), field)).collect();
                return Some(format!("{}:{}", self.error[&'S'], self.error[&'C']));
            }
            b'S' => self.parameters.extend(texts.next().zip(texts.next())),
            b'K' => self.key = body,
            b'N' => {}
            _ => return Some((tag as char).to_string()),
        }
        None
    }
}

pub(crate) fn columns(mut rest: &[u8]) -> Vec<String> {
    let mut columns = Vec::new();
    while let Some((length, after)) = rest.split_first_chunk() {
        let (value, after) = after.split_at(i32::from_be_bytes(*length).max(0) as usize);
        columns.push(String::from_utf8_lossy(value).into_owned());
        rest = after;
    }
    columns
}
