//! A client that sends a step's messages, and writes down all that it is owed for them.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::script::{Message, Startup, packet, text};

/// What one step showed to its client.
#[derive(Clone, Default)]
pub(crate) struct Seen {
    /// One for each message. A ReadyForQuery comes with the parameters whose values are new.
    pub(crate) replies: Vec<String>,
    /// The texts of errors. They are shown but not compared, since they may name a statement.
    pub(crate) remarks: Vec<String>,
    /// All since the login.
    pub(crate) notifications: Vec<String>,
    /// How many of those came before the step's first reply.
    pub(crate) notified_before: usize,
    pub(crate) ends_idle: bool,
    /// The parameters that the client was told, if the step began with its login.
    pub(crate) welcome: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    /// In a transaction block, or before a Sync.
    Busy,
    /// After an error, the server ignores all but a Sync.
    Skipping,
}

pub(crate) struct Client {
    socket: BufReader<TcpStream>,
    phase: Phase,
    parameters: BTreeMap<String, String>,
    parameters_when_ready: BTreeMap<String, String>,
    seen: Seen,
    process: Vec<u8>,
    /// The server has said that a transaction is open, and done nothing since that could end it.
    is_left_open: bool,
    /// If this is set, only these channels are heeded, apart from the client's own notifications.
    pub(crate) channels: Option<String>,
}

impl Client {
    pub(crate) fn connect(
        address: SocketAddr,
        (user, database): (&str, &str),
        startup: Startup,
        patience: Duration,
    ) -> io::Result<Self> {
        let mut socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(patience))?;
        let mut body = (3u32 << 16).to_be_bytes().to_vec();
        for (name, value) in [("user", user), ("database", database)].iter().chain(startup) {
            body.extend([text(name), text(value)].concat());
        }
        body.push(0);
        socket.write_all(&packet(&body))?;
        let mut client = Self {
            socket: BufReader::new(socket),
            phase: Phase::Busy,
            parameters: BTreeMap::new(),
            parameters_when_ready: BTreeMap::new(),
            seen: Seen::default(),
            process: Vec::new(),
            is_left_open: false,
            channels: None,
        };
        while client.receive().map_err(|_| io::Error::other(client.seen.remarks.concat()))? != b'Z'
        {
        }
        client.forget();
        Ok(client)
    }

    pub(crate) fn forget(&mut self) {
        (self.seen, self.channels) = (Seen::default(), None);
    }

    pub(crate) fn parameters(&self) -> &BTreeMap<String, String> {
        &self.parameters
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.phase == Phase::Idle
    }

    /// For the test's own statements, which must succeed. Gives the last row.
    #[track_caller]
    pub(crate) fn sql(&mut self, sql: &str) -> String {
        self.row(&[Message::Query(sql.to_owned())])
    }

    #[track_caller]
    pub(crate) fn row(&mut self, messages: &[Message]) -> String {
        let seen = self.exchange(messages, None);
        assert!(seen.remarks.is_empty(), "{messages:?}: {:?}", seen.remarks);
        seen.replies.into_iter().rfind(|reply| reply.starts_with('[')).unwrap_or_default()
    }

    /// Notifications take a longer way through a pool, so it waits for as many as `model` had.
    pub(crate) fn exchange(&mut self, messages: &[Message], model: Option<&Seen>) -> Seen {
        if let Err(error) = self.try_exchange(messages, model) {
            let is_silent = error.kind() == io::ErrorKind::WouldBlock;
            self.seen.replies.push(if is_silent { "(silence)" } else { "(closed)" }.to_owned());
            self.seen.remarks.push(error.to_string());
        }
        let next = Seen { notifications: self.seen.notifications.clone(), ..Seen::default() };
        Seen { ends_idle: self.is_idle(), ..std::mem::replace(&mut self.seen, next) }
    }

    fn try_exchange(&mut self, messages: &[Message], model: Option<&Seen>) -> io::Result<()> {
        self.await_notifications(model.map_or(0, |model| model.notified_before))?;
        let bytes: Vec<_> = messages.iter().flat_map(Message::encode).collect();
        self.socket.get_mut().write_all(&bytes)?;
        let mut is_copying = false;
        for message in messages {
            if is_copying {
                is_copying = !message.ends_copy();
            } else if self.phase != Phase::Skipping || *message == Message::Sync {
                is_copying = self.await_answer(message)?;
            }
        }
        self.await_notifications(model.map_or(0, |model| model.notifications.len()))
    }

    /// Tells whether the message began a COPY to the server, during which a Sync has no answer.
    fn await_answer(&mut self, message: &Message) -> io::Result<bool> {
        let mut began_copy = false;
        while !message.last_replies().is_empty() {
            self.phase = Phase::Busy;
            let tag = self.receive()?;
            began_copy |= tag == b'G';
            if message.last_replies().contains(&tag) {
                if tag == b'E' {
                    self.phase = Phase::Skipping;
                }
                break;
            }
        }
        Ok(began_copy)
    }

    fn await_notifications(&mut self, count: usize) -> io::Result<()> {
        while self.is_idle() && self.seen.notifications.len() < count {
            self.receive()?;
        }
        Ok(())
    }

    fn receive(&mut self) -> io::Result<u8> {
        let mut head = [0; 5];
        self.socket.read_exact(&mut head)?;
        let [tag, length @ ..] = head;
        let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
        self.socket.read_exact(&mut body)?;
        if self.seen.replies.is_empty() {
            self.seen.notified_before = self.seen.notifications.len();
        }
        match tag {
            b'S' => {
                let mut texts = texts(&body);
                self.parameters.extend(texts.next().zip(texts.next()));
            }
            b'K' => self.process = body[..4].to_vec(),
            b'A' if !self.heeds(&body) => {}
            // The sender's process id is a known difference.
            b'A' => self.seen.notifications.push(show(&body[4..]).replace("\\x00", ";")),
            _ => {
                let reply = self.describe(tag, &body);
                self.seen.replies.push(reply);
            }
        }
        Ok(tag)
    }

    fn heeds(&self, notification: &[u8]) -> bool {
        let channel = texts(&notification[4..]).next().unwrap();
        notification.starts_with(&self.process)
            || self.channels.as_ref().is_none_or(|channels| channels.contains(&channel))
    }

    fn describe(&mut self, tag: u8, body: &[u8]) -> String {
        self.is_left_open &= matches!(tag, b'3' | b'Z');
        match tag {
            b'1' => "Parsed".to_owned(),
            b'2' => "Bound".to_owned(),
            b'3' => "Closed".to_owned(),
            b'n' => "NoData".to_owned(),
            b's' => "Suspended".to_owned(),
            b'C' => format!("<{}>", texts(body).collect::<String>()),
            b'D' => format!("[{}]", values(&body[2..]).join("|")),
            b'T' => format!("Columns({})", columns(&body[2..]).join(",")),
            b't' => format!("Types{:?}", body[2..].chunks(4).map(number).collect::<Vec<_>>()),
            b'E' | b'N' => {
                let field = |code| texts(body).find_map(|f| Some(f.strip_prefix(code)?.to_owned()));
                let [severity, code, remark] = ['S', 'C', 'M'].map(field).map(Option::unwrap);
                self.seen.remarks.extend((tag == b'E').then_some(remark));
                format!("{severity}:{code}")
            }
            b'Z' => {
                // Release 18 says that it is idle, and is not, at a Sync after a pipelined Query.
                self.is_left_open |= body == b"T";
                self.phase =
                    if body == b"I" && !self.is_left_open { Phase::Idle } else { Phase::Busy };
                format!("Ready({}{})", show(body), self.new_parameters())
            }
            _ => format!("{}({})", tag as char, show(body)),
        }
    }

    fn new_parameters(&mut self) -> String {
        if self.parameters == self.parameters_when_ready {
            return String::new();
        }
        let before = std::mem::replace(&mut self.parameters_when_ready, self.parameters.clone());
        let new = self.parameters.iter().filter(|(name, value)| before.get(*name) != Some(value));
        new.map(|(name, value)| format!("; {name}={value}")).collect()
    }
}

fn show(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

fn texts(body: &[u8]) -> impl Iterator<Item = String> {
    body.split(|byte| *byte == 0).map(show)
}

fn number(bytes: &[u8]) -> i32 {
    i32::from_be_bytes(*bytes.first_chunk().unwrap())
}

fn values(mut rest: &[u8]) -> Vec<String> {
    let mut values = Vec::new();
    while !rest.is_empty() {
        let length = usize::try_from(number(rest)).ok();
        let value;
        (value, rest) = rest[4..].split_at(length.unwrap_or(0));
        values.push(if length.is_some() { show(value) } else { "NULL".to_owned() });
    }
    values
}

/// Names and types. Tables have other ids in each database.
fn columns(mut rest: &[u8]) -> Vec<String> {
    let mut columns = Vec::new();
    while let Some(end) = rest.iter().position(|byte| *byte == 0) {
        columns.push(format!("{}:{}", show(&rest[..end]), number(&rest[end + 7..])));
        rest = &rest[end + 19..];
    }
    columns
}
