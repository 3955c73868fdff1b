//! The replies that a server owes, in order. This is how the relay knows whose each message is, and
//! when a connection can go to another client.

mod copy_in;
mod doubt;
mod request;

use std::collections::VecDeque;

use stillwell_runtime::net::prefetch;

use self::copy_in::CopyIn;
use self::doubt::Doubt;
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

impl Entry {
    fn is_clients_batch(&self) -> bool {
        self.request.ends_batch() && self.treatment == Treatment::Forward
    }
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Progress {
    /// The last reply was ReadyForQuery.
    #[default]
    Ready,
    /// The first entry has had a reply, and more follow.
    Answering,
    /// An extended request has been answered, and no Sync since.
    Unsynced,
    /// After an error, all requests are skipped up to a Sync. None of them may be sent, since a
    /// fence may have ended the server's own skipping.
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
    /// The Syncs that were sent while the COPY was open. They have no entries, being unlimited.
    syncs_in_copy: usize,
    /// The last message of a COPY that went out behind an unanswered Sync.
    copy_after_sync: Serial,
    doubt: Option<Box<Doubt>>,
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
        if request.is_copy() || self.is_copying_in() {
            self.push_for_copy(entry);
        } else {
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
        if self.is_in_doubt() {
            return Ok(Reply { forward: self.hear_in_doubt(tag)?, serial: 0, follows_ready });
        }
        let entry = *self.owed.front().ok_or(Unexpected)?;
        if tag == server::ERROR {
            self.fail(entry.request)?;
            return Ok(Reply { forward: true, serial: entry.serial, follows_ready });
        }
        let completed = entry.request.is_completed_by(tag).ok_or(Unexpected)?;
        if !entry.request.allows(tag, if self.progress == Progress::Answering { last } else { 0 }) {
            return Err(Unexpected);
        }
        if tag == server::COPY_IN {
            self.begin_copy();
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

    pub(crate) fn is_binding(&self) -> bool {
        self.owed.front().is_some_and(|entry| entry.request == Request::Bind)
    }

    /// Keeps the replies to the last request from the client after all.
    pub(crate) fn swallow_last(&mut self) {
        self.owed.back_mut().into_iter().for_each(|entry| entry.treatment = Treatment::Swallow);
    }

    /// All but a Sync is to be ignored now.
    #[inline]
    pub(crate) fn is_skipping(&self) -> bool {
        self.progress == Progress::Skipping
    }

    /// Nothing is owed and nothing is unsynced.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        self.owed.is_empty() && self.progress == Progress::Ready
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
        answered.filter(|entry| entry.is_clients_batch()).count()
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
    fn fail(&mut self, request: Request) -> Result<(), Unexpected> {
        if self.copy != CopyIn::None {
            self.fail_copy()?;
        }
        if request.ends_batch() || self.is_in_doubt() {
            self.progress = Progress::Answering;
            return Ok(());
        }
        let sync = self.owed.iter().position(|entry| entry.request == Request::Sync);
        self.owed.drain(..sync.unwrap_or(self.owed.len()));
        self.progress = if sync.is_some() { Progress::Unsynced } else { Progress::Skipping };
        Ok(())
    }

    #[inline]
    fn pop(&mut self) {
        self.owed.pop_front();
        while self.owed.pop_front_if(|entry| entry.request.is_copy()).is_some() {}
    }
}

#[cfg(test)]
mod tests;
