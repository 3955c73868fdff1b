//! A server's side of the simple and extended protocols, for statements that Stillwell answers.

use std::collections::HashMap;
use std::vec;

use stillwell_runtime::net::Buffer;

use super::statement::Statement;
use super::table::{Formats, Row};
use super::{Answer, HELP};
use crate::failure::{Failure, Reason, Severity};
use crate::wire::tag::{client, object, server};
use crate::wire::{Fields, Malformed, cut_name, to_client};

/// Of the statements, and of the portals, that a client may have.
const NAMES_LIMIT: usize = 64;

/// `None` is a text with no statement.
type Parsed = Option<Statement>;

pub(crate) struct Dialogue {
    /// What each ReadyForQuery says.
    status: u8,
    statements: HashMap<Vec<u8>, Parsed>,
    portals: HashMap<Vec<u8>, Portal>,
    /// A request has failed, and its Sync has not come.
    is_skipping: bool,
    is_mid_batch: bool,
}

struct Portal {
    statement: Parsed,
    formats: Formats,
    /// Once it has run.
    rows: Option<vec::IntoIter<Row>>,
}

/// Why a request has failed.
struct Fault(Failure);

impl Dialogue {
    pub(crate) fn new(status: u8) -> Self {
        let (statements, portals) = Default::default();
        Self { status, statements, portals, is_skipping: false, is_mid_batch: false }
    }

    pub(crate) fn is_mid_batch(&self) -> bool {
        self.is_mid_batch
    }

    /// Appends the replies to one message. Gives the error, if they have one.
    pub(crate) async fn take(
        &mut self,
        (tag, body): (u8, &[u8]),
        out: &mut Buffer,
        perform: impl AsyncFn(Statement) -> Result<Answer, Failure>,
    ) -> Option<Failure> {
        let fields = Fields(body);
        let done = match tag {
            client::FLUSH => return None,
            client::SYNC => Ok(()),
            _ if self.is_skipping => return None,
            client::QUERY => Self::query(fields, out, perform).await,
            client::PARSE => self.parse(fields, out),
            client::BIND => self.bind(fields, out),
            client::DESCRIBE => self.describe(fields, out),
            client::EXECUTE => self.execute(fields, out, perform).await,
            client::CLOSE => self.close(fields, out),
            _ => Err(fault("0A000", "the console takes only queries")),
        };
        let failure = done.err().map(|Fault(failure)| failure);
        failure.iter().for_each(|failure| failure.write(Severity::Error, out));
        self.is_mid_batch = !matches!(tag, client::SYNC | client::QUERY | client::FUNCTION_CALL);
        self.is_skipping = self.is_mid_batch && failure.is_some();
        if !self.is_mid_batch {
            self.portals.clear();
            to_client::ready(out, self.status);
        }
        failure
    }

    async fn query(
        mut fields: Fields<'_>,
        out: &mut Buffer,
        perform: impl AsyncFn(Statement) -> Result<Answer, Failure>,
    ) -> Result<(), Fault> {
        let statements = Statement::parse_all(&String::from_utf8_lossy(fields.text()?))?;
        if statements.is_empty() {
            to_client::bare(out, server::EMPTY_QUERY);
        } else if statements.len() > NAMES_LIMIT {
            return Err(fault("54000", "the query has too many commands"));
        }
        for statement in statements {
            let mut portal =
                Portal { statement: Some(statement), formats: Formats::default(), rows: None };
            portal.start(out, &perform).await?;
            portal.columns().into_iter().for_each(|columns| portal.formats.describe(columns, out));
            portal.send(usize::MAX, out);
        }
        Ok(())
    }

    fn parse(&mut self, mut fields: Fields<'_>, out: &mut Buffer) -> Result<(), Fault> {
        let (name, text) = (fields.text()?, String::from_utf8_lossy(fields.text()?));
        let mut statements = Statement::parse_all(&text)?;
        if statements.len() > 1 {
            return Err(fault(
                "42601",
                "cannot insert multiple commands into a prepared statement",
            ));
        }
        insert(&mut self.statements, name, statements.pop())?;
        to_client::bare(out, server::PARSE_COMPLETE);
        Ok(())
    }

    fn bind(&mut self, mut fields: Fields<'_>, out: &mut Buffer) -> Result<(), Fault> {
        let (name, statement) = (fields.text()?, self.statement(fields.text()?)?.clone());
        let formats_of_parameters = usize::from(fields.u16()?);
        fields.bytes(2 * formats_of_parameters)?;
        if fields.u16()? != 0 {
            return Err(fault("08P01", "the console's commands take no parameters"));
        }
        let codes = (0..fields.u16()?).map(|_| fields.u16().map(|code| code == 1));
        let formats = Formats(codes.collect::<Result<_, _>>()?);
        insert(&mut self.portals, name, Portal { statement, formats, rows: None })?;
        to_client::bare(out, server::BIND_COMPLETE);
        Ok(())
    }

    fn describe(&mut self, mut fields: Fields<'_>, out: &mut Buffer) -> Result<(), Fault> {
        let (statement, formats) = match (fields.byte()?, fields.text()?) {
            (object::STATEMENT, name) => {
                let statement = self.statement(name)?;
                to_client::parameter_description(out, &[0, 0]);
                (statement, &Formats::default())
            }
            (_, name) => {
                let portal = self.portal(name)?;
                (&portal.statement, &portal.formats)
            }
        };
        match statement.as_ref().and_then(Statement::columns) {
            Some(columns) => formats.describe(columns, out),
            None => to_client::bare(out, server::NO_DATA),
        }
        Ok(())
    }

    async fn execute(
        &mut self,
        mut fields: Fields<'_>,
        out: &mut Buffer,
        perform: impl AsyncFn(Statement) -> Result<Answer, Failure>,
    ) -> Result<(), Fault> {
        let (portal, limit) = (self.portal(fields.text()?)?, fields.u32()?);
        portal.start(out, &perform).await?;
        portal.send(if limit == 0 { usize::MAX } else { limit as usize }, out);
        Ok(())
    }

    fn close(&mut self, mut fields: Fields<'_>, out: &mut Buffer) -> Result<(), Fault> {
        match (fields.byte()?, cut_name(fields.text()?)) {
            (object::STATEMENT, name) => drop(self.statements.remove(name)),
            (_, name) => drop(self.portals.remove(name)),
        }
        to_client::bare(out, server::CLOSE_COMPLETE);
        Ok(())
    }

    fn statement(&self, name: &[u8]) -> Result<&Parsed, Fault> {
        let statement = self.statements.get(cut_name(name));
        statement.ok_or_else(|| fault("26000", "that prepared statement does not exist"))
    }

    fn portal(&mut self, name: &[u8]) -> Result<&mut Portal, Fault> {
        let portal = self.portals.get_mut(cut_name(name));
        portal.ok_or_else(|| fault("34000", "that portal does not exist"))
    }
}

impl Portal {
    fn columns(&self) -> Option<&'static str> {
        self.statement.as_ref()?.columns()
    }

    /// Runs it, unless that has been done.
    async fn start(
        &mut self,
        out: &mut Buffer,
        perform: &impl AsyncFn(Statement) -> Result<Answer, Failure>,
    ) -> Result<(), Failure> {
        let Some(statement) = self.statement.clone().filter(|_| self.rows.is_none()) else {
            return Ok(());
        };
        let mut rows = Vec::new();
        match perform(statement).await? {
            Answer::Rows(found) => rows = found,
            Answer::Help => to_client::notice(out, "Console usage", HELP),
            Answer::Done => {}
        }
        self.rows = Some(rows.into_iter());
        Ok(())
    }

    fn send(&mut self, limit: usize, out: &mut Buffer) {
        let (Some(statement), Some(rows)) = (&self.statement, &mut self.rows) else {
            return to_client::bare(out, server::EMPTY_QUERY);
        };
        let columns = statement.columns().unwrap_or_default();
        rows.by_ref().take(limit).for_each(|row| self.formats.write(columns, row, out));
        match rows.len() {
            0 => to_client::command_complete(out, &statement.tag()),
            _ => to_client::bare(out, server::PORTAL_SUSPENDED),
        }
    }
}

fn insert<T>(map: &mut HashMap<Vec<u8>, T>, name: &[u8], value: T) -> Result<(), Fault> {
    if !name.is_empty() && map.len() >= NAMES_LIMIT {
        return Err(fault("54000", "too many prepared statements or portals in the console"));
    }
    map.insert(cut_name(name).to_vec(), value);
    Ok(())
}

fn fault(sqlstate: &str, message: &str) -> Fault {
    Fault(Failure::new(Reason::ConsoleCommand, message).with_sqlstate(sqlstate))
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self(failure)
    }
}

impl From<Malformed> for Fault {
    fn from(error: Malformed) -> Self {
        Self(Failure::client_protocol(error.to_string()))
    }
}
