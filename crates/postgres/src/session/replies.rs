//! The replies that a server owes, in order. This is how the relay knows whose each message is, and
//! when a connection can go to another client.

mod request;

use std::collections::VecDeque;

use stillwell_runtime::net::prefetch;

pub(crate) use self::request::Request;
use crate::wire::tag::server;

/// Clients wait while this many requests are unanswered. A server sends once it has 8 KiB of
/// replies, each of 5 bytes or more, so a full queue always drains.
const LIMIT: usize = 4096;
/// Room for this many is kept between leases.
const KEPT: usize = 1024;

/// Numbers a connection's requests in order, from 1.
pub(crate) type Serial = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    /// The client asked, and gets the replies.
    Forward,
    /// Stillwell asked. An error still goes to the client, whose own requests it makes the server
    /// skip.
    Swallow,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    serial: Serial,
    request: Request,
    treatment: Treatment,
}

/// What to do with one message from the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reply {
    pub(crate) forward: bool,
    /// Of the request that it answers, or 0 if that is not known.
    pub(crate) serial: Serial,
    /// Since the last ReadyForQuery, the server has at most closed statements or portals.
    pub(crate) follows_ready: bool,
}

/// The server sent a message that nothing asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Unexpected;

/// The state of a COPY FROM STDIN by the first entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum CopyIn {
    #[default]
    None,
    /// The server is reading data, and the client has not ended it.
    Open,
    Ended,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Progress {
    /// The last reply was ReadyForQuery.
    #[default]
    Ready,
    /// The first entry has had a reply, and more follow.
    Answering,
    /// An extended request has been answered, and no Sync since.
    Unsynced,
    /// After an error, the server discards whatever it is sent now, up to a Sync.
    Skipping,
}

#[derive(Debug, Default)]
pub(crate) struct Replies {
    /// The first is never a copy marker.
    owed: VecDeque<Entry>,
    progress: Progress,
    /// The tag of the latest reply, other than CloseComplete.
    last: u8,
    copy: CopyIn,
    /// How many Syncs were sent during a COPY that then failed. The server ignored those that it
    /// had read by then and answers the others, and it doesn't say how far it got. The doubt ends
    /// with the first reply to a later request.
    doubtful_syncs: usize,
    sent: Serial,
    last_batch_end: Serial,
}

impl Replies {
    /// For a reply that is about to be read.
    #[inline]
    pub(crate) fn prefetch(&self) {
        self.owed.front().into_iter().for_each(prefetch);
    }

    /// Notes a request, in the order in which the server gets them.
    #[inline]
    pub(crate) fn push(&mut self, request: Request, treatment: Treatment) -> Serial {
        self.sent += 1;
        let entry = Entry { serial: self.sent, request, treatment };
        if self.progress == Progress::Skipping {
            if request != Request::Sync {
                return entry.serial;
            }
            self.progress = Progress::Unsynced;
        }
        if request.ends_batch() {
            self.last_batch_end = entry.serial;
        }
        if self.copy == CopyIn::Open && ends_copy(&entry) {
            self.copy = CopyIn::Ended;
        }
        let needless = match (request, self.owed.back()) {
            (Request::CopyData | Request::CopyEnd, None) => true,
            (Request::CopyData, Some(last)) => last.request == Request::CopyData,
            _ => false,
        };
        if !needless {
            self.owed.push_back(entry);
        }
        entry.serial
    }

    /// Matches a server's message, other than a notice, notification or parameter report.
    #[inline]
    pub(crate) fn hear(&mut self, tag: u8) -> Result<Reply, Unexpected> {
        let (last, follows_ready) = (self.last, self.last == server::READY);
        if tag != server::CLOSE_COMPLETE {
            self.last = tag;
        }
        if self.doubtful_syncs != 0 && self.answers_doubtful_sync(tag) {
            return Ok(Reply { forward: true, serial: 0, follows_ready });
        }
        let entry = *self.owed.front().ok_or(Unexpected)?;
        if tag == server::ERROR {
            self.fail(entry.request);
            return Ok(Reply { forward: true, serial: entry.serial, follows_ready });
        }
        let completed = entry.request.is_completed_by(tag).ok_or(Unexpected)?;
        if !entry.request.allows(tag, if self.progress == Progress::Answering { last } else { 0 }) {
            return Err(Unexpected);
        }
        if tag == server::COPY_IN {
            self.copy = if self.copy_end().is_some() { CopyIn::Ended } else { CopyIn::Open };
        } else if self.copy != CopyIn::None {
            self.finish_copy()?;
        }
        let forward = entry.treatment == Treatment::Forward;
        let reply = Reply { forward, serial: entry.serial, follows_ready };
        if !completed {
            self.progress = Progress::Answering;
            return Ok(reply);
        }
        self.progress = if tag == server::READY { Progress::Ready } else { Progress::Unsynced };
        self.pop();
        Ok(reply)
    }

    #[inline]
    pub(crate) fn next_serial(&self) -> Serial {
        self.sent + 1
    }

    /// Every request before this one has been answered or skipped.
    #[inline]
    pub(crate) fn oldest_owed(&self) -> Serial {
        self.owed.front().map_or(self.next_serial(), |entry| entry.serial)
    }

    /// Whether a request that goes out now is skipped if this one fails or is skipped.
    #[inline]
    pub(crate) fn is_in_open_batch(&self, serial: Serial) -> bool {
        serial > self.last_batch_end
    }

    /// No request after the one being answered can run a statement.
    pub(crate) fn is_last_statement(&self) -> bool {
        self.owed
            .iter()
            .skip(usize::from(self.progress == Progress::Answering))
            .all(|entry| entry.request == Request::Sync)
    }

    /// The server is at work on a request of Stillwell's.
    #[inline]
    pub(crate) fn is_swallowing(&self) -> bool {
        self.owed.front().is_some_and(|entry| entry.treatment == Treatment::Swallow)
    }

    /// The server would ignore all but a Sync now.
    #[inline]
    pub(crate) fn is_skipping(&self) -> bool {
        self.progress == Progress::Skipping
    }

    /// Nothing is owed and nothing is unsynced.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        self.owed.is_empty() && self.progress == Progress::Ready && self.doubtful_syncs == 0
    }

    /// Only a further request can tell whether the server has more to say.
    #[inline]
    pub(crate) fn needs_fence(&self) -> bool {
        self.doubtful_syncs != 0 && self.owed.is_empty() && self.progress == Progress::Ready
    }

    /// The last thing that the server did was to fail a COPY.
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.doubtful_syncs != 0
    }

    /// The server may be running something.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.owed.is_empty()
    }

    /// A whole batch is with the server, and a further request would start another.
    pub(crate) fn awaits_ready(&self) -> bool {
        let read_by_copy = match self.copy {
            CopyIn::None => 0,
            CopyIn::Open => return false,
            CopyIn::Ended => self.copy_end().unwrap_or_default(),
        };
        let last = self.owed.range(read_by_copy..).rfind(|entry| !entry.request.is_copy());
        last.or(self.owed.front()).is_some_and(|entry| entry.request.ends_batch())
    }

    /// How many ReadyForQuery messages the client has yet to get.
    pub(crate) fn readies_owed(&self) -> usize {
        let read_by_copy = match self.copy {
            CopyIn::None => 0,
            CopyIn::Open => self.owed.len(),
            CopyIn::Ended => self.copy_end().unwrap_or_default(),
        };
        let answered =
            self.owed.front().into_iter().chain(self.owed.iter().skip(read_by_copy.max(1)));
        answered.filter(|it| it.request.ends_batch() && it.treatment == Treatment::Forward).count()
    }

    /// The server would ignore a Sync now.
    #[inline]
    pub(crate) fn is_copying_in(&self) -> bool {
        self.copy == CopyIn::Open
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.owed.len() < LIMIT || self.is_copying_in()
    }

    /// Gives back the memory of a long pipeline.
    #[inline]
    pub(crate) fn shrink(&mut self) {
        if self.owed.capacity() > KEPT {
            self.owed.shrink_to(KEPT);
        }
    }

    #[cold]
    fn answers_doubtful_sync(&mut self, tag: u8) -> bool {
        if tag != server::READY {
            self.doubtful_syncs = 0;
            return false;
        }
        let is_sync = |entry: &Entry| entry.request == Request::Sync;
        if self.progress == Progress::Answering || self.owed.front().is_some_and(is_sync) {
            return false;
        }
        self.doubtful_syncs -= 1;
        self.progress = Progress::Ready;
        true
    }

    #[cold]
    fn fail(&mut self, request: Request) {
        if self.copy != CopyIn::None {
            self.fail_copy();
        }
        if request.ends_batch() {
            self.progress = Progress::Answering;
            return;
        }
        self.pop();
        self.progress = Progress::Unsynced;
        // A doubtful Sync may have ended the skipping. Expecting too much is the safe mistake: it
        // keeps the connection from other clients.
        if self.doubtful_syncs == 0 {
            let sync = self.owed.iter().position(|entry| entry.request == Request::Sync);
            self.owed.drain(..sync.unwrap_or(self.owed.len()));
            if sync.is_none() {
                self.progress = Progress::Skipping;
            }
        }
    }

    /// The server has read everything up to the end of the data, and ignored the Syncs in it.
    fn finish_copy(&mut self) -> Result<(), Unexpected> {
        let end = self.copy_end().filter(|&end| self.owed[end].request == Request::CopyEnd);
        self.owed.drain(1..=end.ok_or(Unexpected)?);
        self.copy = CopyIn::None;
        Ok(())
    }

    /// A server that has ignored a Sync reads on, so it has read none after the last data sent.
    fn fail_copy(&mut self) {
        let end = self.copy_end().map_or(self.owed.len(), |end| end + 1);
        if let Some(last) = self.owed.range(..end).rposition(|entry| entry.request.is_copy()) {
            let sent = self.owed.drain(1..=last);
            self.doubtful_syncs = sent.filter(|entry| entry.request == Request::Sync).count();
        }
        self.copy = CopyIn::None;
    }

    fn copy_end(&self) -> Option<usize> {
        self.owed.iter().skip(1).position(ends_copy).map(|position| position + 1)
    }

    #[inline]
    fn pop(&mut self) {
        self.owed.pop_front();
        while self.owed.pop_front_if(|entry| entry.request.is_copy()).is_some() {}
    }
}

fn ends_copy(entry: &Entry) -> bool {
    !matches!(entry.request, Request::CopyData | Request::Sync)
}

#[cfg(test)]
mod tests;
