//! A server's side of the protocol. Like a real one, it keeps its replies until it must send them.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use stillwell_runtime::net::Buffer;

use super::commands::returns_rows;
use crate::settings::Reports;
use crate::sql::{self, Dialect, Name};
use crate::wire::tag::{FAILED, IDLE, client, object, server};
use crate::wire::{Fields, Header, Malformed, cut_name, to_client};

const STRANGERS: &[u8] = b"select\0secret";

/// The request gets an error.
pub(super) struct Failed;

pub(super) type Done<T = ()> = Result<T, Failed>;

#[derive(Default)]
pub(super) struct Model {
    pub(super) reports: Reports,
    pub(super) status: u8,
    /// With whether each was made by PREPARE.
    pub(super) statements: BTreeMap<Name, (Vec<u8>, bool)>,
    pub(super) portals: BTreeMap<Name, Vec<u8>>,
    pub(super) is_copying: bool,
    pub(super) has_written: bool,
    /// Of transactions that have written.
    pub(super) commits: usize,
    pub(super) has_unseen_state: bool,
    pub(super) out: Buffer,
    flushed: Vec<u8>,
    inbox: Buffer,
    told: Reports,
    /// The statements of a Query that have yet to run.
    pub(super) script: Option<VecDeque<Vec<u8>>>,
    is_unsynced: bool,
    is_skipping: bool,
    has_closed: bool,
}

impl Model {
    pub(super) fn new() -> Self {
        Self { status: IDLE, ..Self::default() }
    }

    pub(super) fn adopt(&mut self, reports: &Reports) {
        (self.reports, self.told) = (reports.clone(), reports.clone());
    }

    /// Leaves an unnamed statement that must never be found.
    pub(super) fn serve_stranger(&mut self) {
        self.statements.insert(Name::new(), (STRANGERS.to_vec(), false));
    }

    pub(super) fn named_statements(&self) -> impl Iterator<Item = (Name, bool)> {
        let named = self.statements.iter().filter(|(name, _)| !name.is_empty());
        named.map(|(name, (_, by_sql))| (name.clone(), *by_sql))
    }

    pub(super) fn is_at_rest(&self) -> bool {
        let is_busy = self.is_unsynced || self.is_skipping || self.is_copying || self.has_closed;
        self.status == IDLE && !is_busy && self.inbox.is_empty() && self.out.is_empty()
    }

    /// Gives what it sends in return.
    pub(super) fn take(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut inbox = mem::take(&mut self.inbox);
        inbox.extend_from_slice(bytes);
        while let Some(Header { tag, length }) = Header::parse(&inbox).expect("a valid length")
            && let Some(body) = inbox[Header::SIZE..].get(..length)
            && !self.has_closed
        {
            if self.hear(tag, Fields(body)).and_then(|()| self.go_on()).is_err() {
                self.fail();
            }
            inbox.consume(Header::SIZE + length);
        }
        self.inbox = inbox;
        mem::take(&mut self.flushed)
    }

    fn hear(&mut self, tag: u8, mut fields: Fields<'_>) -> Done {
        match tag {
            _ if self.is_copying => return self.copy(tag, fields.rest()),
            client::SYNC => self.is_skipping = false,
            client::COPY_DATA | client::COPY_DONE | client::COPY_FAIL => return Ok(()),
            _ if self.is_skipping => return Ok(()),
            _ => {}
        }
        self.is_unsynced |= tag != client::FLUSH;
        if matches!(tag, client::QUERY | client::SYNC | client::FUNCTION_CALL) {
            self.script = Some(VecDeque::new());
        }
        match tag {
            client::QUERY => self.query(last_text(fields)?),
            client::SYNC => return at_end(fields),
            client::FLUSH => at_end(fields).map(|()| self.flush())?,
            client::FUNCTION_CALL if self.status == FAILED => return Err(Failed),
            client::FUNCTION_CALL => self.say(server::FUNCTION_RESULT),
            client::PARSE => self.parse(cut_name(fields.text()?), fields.text()?)?,
            client::BIND => self.bind(cut_name(fields.text()?), cut_name(fields.text()?))?,
            client::DESCRIBE => self.describe(fields.byte()?, cut_name(last_text(fields)?))?,
            client::CLOSE => self.close(fields.byte()?, cut_name(last_text(fields)?))?,
            client::EXECUTE => {
                let text = self.portals.remove(cut_name(fields.text()?)).ok_or(Failed)?;
                self.run(&text)?;
            }
            _ => panic!("the server was sent a message of type {tag}"),
        }
        Ok(())
    }

    fn query(&mut self, text: &[u8]) {
        self.statements.remove(&Name::new());
        let mut script = self.cut(text);
        if script.is_empty() {
            script.push_back(Vec::new());
        }
        self.script = Some(script);
    }

    fn parse(&mut self, name: &[u8], text: &[u8]) -> Done {
        if name.is_empty() {
            self.statements.remove(name);
        }
        let mut texts = self.cut(text);
        let text = texts.pop_front().unwrap_or_default();
        self.admit(&text)?;
        if !texts.is_empty() || text == b"nonsense" || self.statements.contains_key(name) {
            return Err(Failed);
        }
        self.statements.insert(name.to_vec(), (text, false));
        self.say(server::PARSE_COMPLETE);
        Ok(())
    }

    fn bind(&mut self, portal: &[u8], name: &[u8]) -> Done {
        let text = self.statement(name)?;
        self.admit(&text)?;
        if !portal.is_empty() && self.portals.contains_key(portal) {
            return Err(Failed);
        }
        self.portals.insert(portal.to_vec(), text);
        self.say(server::BIND_COMPLETE);
        Ok(())
    }

    fn describe(&mut self, kind: u8, name: &[u8]) -> Done {
        let text = match kind {
            object::STATEMENT => self.statement(name)?,
            object::PORTAL => self.portals.get(name).ok_or(Failed)?.clone(),
            _ => return Err(Failed),
        };
        if kind == object::STATEMENT {
            to_client::parameter_description(&mut self.out, &[0, 0]);
        }
        match returns_rows(&text) {
            true if self.status == FAILED => return Err(Failed),
            true => to_client::row_description(&mut self.out, &[]),
            false => self.say(server::NO_DATA),
        }
        Ok(())
    }

    fn close(&mut self, kind: u8, name: &[u8]) -> Done {
        match kind {
            object::STATEMENT => drop(self.statements.remove(name)),
            object::PORTAL => drop(self.portals.remove(name)),
            _ => return Err(Failed),
        }
        self.say(server::CLOSE_COMPLETE);
        Ok(())
    }

    fn copy(&mut self, tag: u8, body: &[u8]) -> Done {
        match tag {
            client::COPY_DATA if body == b"bad" => return Err(Failed),
            client::COPY_DATA | client::FLUSH | client::SYNC => {}
            client::COPY_FAIL => return Err(Failed),
            client::COPY_DONE => {
                self.is_copying = false;
                to_client::command_complete(&mut self.out, "COPY 0");
            }
            _ => {
                to_client::error(&mut self.out, &[(b'S', "FATAL"), (b'C', "08P01")]);
                self.has_closed = true;
                self.flush();
            }
        }
        Ok(())
    }

    /// Runs what is left of a request that ends a batch, and then says that it is ready.
    fn go_on(&mut self) -> Done {
        while !self.is_copying
            && let Some(script) = &mut self.script
        {
            let Some(text) = script.pop_front() else {
                self.be_ready();
                break;
            };
            self.run(&text)?;
        }
        Ok(())
    }

    fn fail(&mut self) {
        to_client::error(&mut self.out, &[(b'S', "ERROR"), (b'C', "XX000")]);
        let status = if self.status == IDLE { IDLE } else { FAILED };
        self.end_transaction(false);
        (self.status, self.is_copying, self.is_skipping) = (status, false, self.script.is_none());
        if !self.is_skipping {
            self.be_ready();
        }
        self.flush();
    }

    fn be_ready(&mut self) {
        if self.status == IDLE {
            self.end_transaction(true);
        }
        self.reports.write_changes(&self.told, &mut self.out);
        (self.told, self.script, self.is_unsynced) = (self.reports.clone(), None, false);
        to_client::ready(&mut self.out, self.status);
        self.flush();
    }

    fn statement(&self, name: &[u8]) -> Done<Vec<u8>> {
        let (text, _) = self.statements.get(name).ok_or(Failed)?;
        assert_ne!(text, STRANGERS, "a client has found another's statement");
        Ok(text.clone())
    }

    fn cut(&self, text: &[u8]) -> VecDeque<Vec<u8>> {
        let mut texts = VecDeque::new();
        sql::statements(text, Dialect::of(&self.reports), |it| texts.push_back(it.text().to_vec()));
        texts
    }

    pub(super) fn say(&mut self, tag: u8) {
        to_client::bare(&mut self.out, tag);
    }

    pub(super) fn flush(&mut self) {
        self.flushed.extend_from_slice(&self.out);
        self.out.clear();
    }
}

fn last_text(mut fields: Fields<'_>) -> Done<&[u8]> {
    let text = fields.text()?;
    at_end(fields).map(|()| text)
}

fn at_end(fields: Fields<'_>) -> Done {
    fields.rest().is_empty().then_some(()).ok_or(Failed)
}

impl From<Malformed> for Failed {
    fn from(Malformed: Malformed) -> Self {
        Self
    }
}
