//! Requests of Stillwell's own that go out among a client's.

use stillwell_runtime::net::Buffer;

use super::replies::{Replies, Request, Serial, Treatment};
use super::statements::Slot;
use crate::wire::tag::object;
use crate::wire::to_server;

/// Writes each request, and notes that its replies are not for the client.
pub(super) struct Outgoing<'a> {
    pub(super) out: &'a mut Buffer,
    pub(super) replies: &'a mut Replies,
}

impl Outgoing<'_> {
    pub(super) fn parse(&mut self, name: &[u8], text: &[u8], types: &[u8]) -> Serial {
        to_server::parse(self.out, name, text, types);
        self.owe(Request::Parse)
    }

    #[inline]
    pub(super) fn describe(&mut self, name: &[u8]) -> Serial {
        to_server::describe(self.out, object::STATEMENT, name);
        self.owe(Request::Describe)
    }

    pub(super) fn close(&mut self, name: &[u8]) -> Serial {
        to_server::close(self.out, object::STATEMENT, name);
        self.owe(Request::Close)
    }

    /// Runs a statement without touching the unnamed statement or portal. Gives the serial of its
    /// Execute.
    pub(super) fn run(&mut self, sql: &[u8]) -> Serial {
        run(self.out, sql);
        let [.., execute, _, _] = RUN.map(|request| self.owe(request));
        execute
    }

    pub(super) fn query(&mut self, sql: &str) -> Serial {
        to_server::query(self.out, sql);
        self.owe(Request::Query)
    }

    pub(super) fn sync(&mut self) -> Serial {
        to_server::sync(self.out);
        self.owe(Request::Sync)
    }

    pub(super) fn copy_fail(&mut self, cause: &str) {
        to_server::copy_fail(self.out, cause);
        self.owe(Request::CopyEnd);
    }

    /// Finds out which Syncs a failed COPY has ignored. The Close does nothing, and is answered
    /// whatever state the session is in.
    #[cold]
    pub(super) fn fence(&mut self) {
        to_server::sync(self.out);
        to_server::close(self.out, object::PORTAL, &Slot::ERRAND.name());
        to_server::sync(self.out);
        self.replies.note_fence();
    }

    #[inline]
    fn owe(&mut self, request: Request) -> Serial {
        self.replies.push(request, Treatment::Swallow)
    }
}

/// The requests that [`run`] writes.
const RUN: [Request; 6] = {
    use Request::{Bind, Close, Execute, Parse};
    [Close, Parse, Bind, Execute, Close, Close]
};

/// Its rows come in binary form. If it fails, the statement is left until the next one runs.
pub(super) fn run(out: &mut Buffer, sql: &[u8]) {
    let name = &Slot::ERRAND.name();
    to_server::close(out, object::STATEMENT, name);
    to_server::parse(out, name, sql, to_server::NO_TYPES);
    to_server::bind_for_binary_rows(out, name);
    to_server::execute(out, name);
    to_server::close(out, object::PORTAL, name);
    to_server::close(out, object::STATEMENT, name);
}
