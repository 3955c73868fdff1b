//! Hearing the replies to a batch of Stillwell's own.

use super::tag::{self, client, server};
use super::{Channel, ChannelError, Conduit, Header, Malformed, Message};

impl<S: Conduit> Channel<'_, S> {
    /// Sends the one batch in the outbox, and gives the status with which the server is ready again.
    /// `hear` gets the tag and body of every other message.
    ///
    /// A ReadyForQuery counts only once each statement has ended or one has failed. One that was left
    /// over from earlier would otherwise pass for their success.
    pub(crate) async fn inquire(
        &mut self,
        mut hear: impl FnMut(u8, &[u8]) -> Result<(), Malformed>,
    ) -> Result<u8, ChannelError> {
        let mut tally = Tally::of(&self.outbox);
        loop {
            let Message { tag, body } = self.receive().await?;
            let counted = tally.count(tag, &body);
            // An error that comes out of turn tells why the server is closing.
            if tag == server::ERROR || counted.is_ok() && tag != server::READY {
                hear(tag, &body)?;
            }
            counted?;
            // Reading on to the end of what has arrived leaves no half of a message behind.
            if let Some(status) = tally.status.filter(|_| self.inbox.is_empty()) {
                return Ok(status);
            }
        }
    }
}

/// How far the server has come with a batch.
struct Tally {
    /// The Queries and Executes that have yet to end.
    running: usize,
    /// A result has begun, and not ended.
    has_rows: bool,
    has_failed: bool,
    status: Option<u8>,
}

impl Tally {
    fn of(mut requests: &[u8]) -> Self {
        let mut running = 0;
        while let Ok(Some(Header { tag, length })) = Header::parse(requests) {
            running += usize::from(matches!(tag, client::QUERY | client::EXECUTE));
            requests = requests.get(Header::SIZE + length..).unwrap_or_default();
        }
        Self { running, has_rows: false, has_failed: false, status: None }
    }

    fn count(&mut self, tag: u8, body: &[u8]) -> Result<(), ChannelError> {
        use server::*;
        match tag {
            _ if is_asynchronous(tag) => {}
            _ if self.status.is_some() => return Err(ChannelError::OutOfTurn(tag)),
            ERROR => self.has_failed = true,
            READY if self.has_failed || self.running == 0 && !self.has_rows => {
                self.status = Some(tag::status(body)?);
            }
            _ if self.has_failed => return Err(ChannelError::OutOfTurn(tag)),
            COMMAND_COMPLETE | EMPTY_QUERY => {
                (self.running, self.has_rows) = (self.running.saturating_sub(1), false);
            }
            ROW_DESCRIPTION | DATA_ROW | COPY_OUT | COPY_DATA | COPY_DONE => self.has_rows = true,
            PARSE_COMPLETE | BIND_COMPLETE | CLOSE_COMPLETE => {}
            _ => return Err(ChannelError::OutOfTurn(tag)),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use stillwell_runtime::net::Buffer;

    use super::*;
    use crate::wire::to_server;

    /// Whether a batch of two statements takes these replies, and is then over.
    fn ends_with(replies: &str) -> bool {
        let mut requests = Buffer::new();
        ["a", "b"].iter().for_each(|sql| to_server::run(&mut requests, sql, &[]));
        to_server::sync(&mut requests);
        let mut tally = Tally::of(&requests);
        replies.bytes().all(|tag| tally.count(tag, b"I").is_ok()) && tally.status.is_some()
    }

    #[test]
    fn a_batch_ends_when_each_statement_has_or_one_has_failed() {
        for replies in ["12DC12IZ", "N12CS12DAENZ", "EZ", "12C12CZNSA"] {
            assert!(ends_with(replies), "{replies}");
        }
    }

    #[test]
    fn a_ready_that_comes_early_or_is_followed_by_a_reply_is_no_success() {
        for replies in ["Z", "12CZ", "12C12CDZ", "ECZ", "CCZZ", "CCZD", "CCZE", "C?CZ", "GCCZ"] {
            assert!(!ends_with(replies), "{replies}");
        }
    }
}
