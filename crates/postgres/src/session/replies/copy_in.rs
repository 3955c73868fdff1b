//! COPY FROM STDIN, during which the server reads on by itself and ignores Syncs.

use std::mem;

use super::doubt::{Doubt, Heard};
use super::{Entry, Progress, Replies, Request, Treatment, Unexpected};

/// The state of a COPY by the first entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum CopyIn {
    #[default]
    None,
    /// The server is reading data, and the client has not ended it.
    Open,
    Ended,
}

impl Replies {
    /// The server would ignore a Sync now, unless the COPY has just failed.
    #[inline]
    pub(crate) fn is_copying_in(&self) -> bool {
        self.copy == CopyIn::Open
    }

    /// A Sync is on its way into a COPY, and it is not yet known whether that fails. Only Syncs and
    /// the COPY's own messages may follow it, since a fence could not be put before anything else.
    #[inline]
    pub(crate) fn may_fall_in_doubt(&self) -> bool {
        self.syncs_in_copy != 0 || self.oldest_owed() <= self.copy_after_sync
    }

    /// It has failed. Nothing but the fence may be sent.
    #[inline]
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    #[inline]
    pub(crate) fn needs_fence(&self) -> bool {
        self.doubt.as_deref().is_some_and(Doubt::needs_fence)
    }

    pub(crate) fn note_fence(&mut self) {
        self.doubt.as_deref_mut().into_iter().for_each(Doubt::note_fence);
    }

    /// Of a request that goes out during a COPY, or is one of a COPY's own.
    #[inline(never)]
    pub(super) fn push_for_copy(&mut self, entry: Entry) {
        let last = self.owed.back().map(|last| last.request);
        if self.copy == CopyIn::Open && ends_copy(&entry) {
            self.copy = CopyIn::Ended;
        }
        if entry.request.is_copy() && last == Some(Request::Sync) {
            self.copy_after_sync = entry.serial;
        }
        match (entry.request, last) {
            (Request::Sync, _) => self.syncs_in_copy += 1,
            (Request::CopyData | Request::CopyEnd, None)
            | (Request::CopyData, Some(Request::CopyData)) => {}
            _ => self.owed.push_back(entry),
        }
    }

    pub(super) fn begin_copy(&mut self) {
        self.copy = if self.copy_end().is_some() { CopyIn::Ended } else { CopyIn::Open };
    }

    /// The server has read everything up to the end of the data, and ignored the Syncs in it.
    pub(super) fn finish_copy(&mut self) -> Result<(), Unexpected> {
        let end = self.copy_end().filter(|&end| self.owed[end].request == Request::CopyEnd);
        self.owed.drain(1..=end.ok_or(Unexpected)?);
        (self.copy, self.syncs_in_copy) = (CopyIn::None, 0);
        Ok(())
    }

    /// A server that has ignored a Sync reads on, so it has read none after the last data sent.
    pub(super) fn fail_copy(&mut self) -> Result<(), Unexpected> {
        let end = self.copy_end().map_or(self.owed.len(), |end| end + 1);
        let last = self.owed.range(..end).rposition(|entry| entry.request.is_copy()).unwrap_or(0);
        let counted = mem::take(&mut self.syncs_in_copy);
        self.copy = CopyIn::None;
        if counted == 0 && self.owed.range(1..=last).all(|entry| entry.request.is_copy()) {
            self.owed.drain(1..=last);
            return Ok(());
        }
        if self.owed.iter().skip(1).any(|it| !it.request.is_copy() && it.request != Request::Sync) {
            return Err(Unexpected);
        }
        let queued = self.owed.drain(..).filter(Entry::is_clients_batch).count();
        self.doubt = Some(Box::new(Doubt::new(counted + queued)));
        // It stands for the fence.
        let (serial, treatment) = (self.sent, Treatment::Swallow);
        self.owed.push_back(Entry { serial, request: Request::Sync, treatment });
        Ok(())
    }

    /// Tells whether the client gets the message.
    #[cold]
    pub(super) fn hear_in_doubt(&mut self, tag: u8) -> Result<bool, Unexpected> {
        match self.doubt.as_mut().ok_or(Unexpected)?.hear(tag)? {
            Heard::More { forward } => Ok(forward),
            Heard::Last { is_clients } => {
                self.doubt = None;
                self.owed.clear();
                self.progress = if is_clients { Progress::Ready } else { Progress::Skipping };
                Ok(is_clients)
            }
        }
    }

    /// The place of the first entry that the COPY does not just read past.
    pub(super) fn copy_end(&self) -> Option<usize> {
        self.owed.iter().skip(1).position(ends_copy).map(|position| position + 1)
    }
}

fn ends_copy(entry: &Entry) -> bool {
    !matches!(entry.request, Request::CopyData | Request::Sync)
}
