//! What one look at a server shows.

/// A position in the WAL.
pub(super) type Lsn = u64;

/// Whatever is `None` is hidden from the role that looked, or does not apply.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sight {
    pub(super) is_standby: bool,
    pub(super) system: Option<i64>,
    /// When the server started, as a token to compare.
    pub(super) start: Option<String>,
    /// A primary's own. A standby has been shown to have come at least as far.
    pub(super) timeline: Option<u32>,
    /// A primary's.
    pub(super) written: Option<Written>,
    /// On a primary, where its recovery ended.
    pub(super) replayed: Option<Lsn>,
    pub(super) received: Option<Lsn>,
    pub(super) receiver: Receiver,
}

/// Positions that a standby's replay reaches, without any more being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Written {
    pub(super) inserted: Lsn,
    pub(super) flushed: Lsn,
}

/// A standby's WAL receiver.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Receiver {
    #[default]
    Hidden,
    Absent,
    /// There is one, and its details are hidden.
    Running,
    Streaming {
        host: String,
        port: u16,
    },
}

impl Sight {
    /// Whether both are of the same server, in one role and one run, as far as they show.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        self.is_standby == other.is_standby
            && !differ(&self.system, &other.system)
            && !differ(&self.start, &other.start)
            && (self.is_standby || !differ(&self.timeline, &other.timeline))
    }
}

pub(super) fn differ<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_some() && other.is_some() && one != other
}

impl Written {
    const PAGE_HEADER: u64 = 24;
    const SEGMENT_HEADER: u64 = 40;

    /// From what the server reports, and the sizes of its WAL's pages and segments.
    pub(super) fn new(insert: Lsn, flush: Lsn, page: u64, segment: u64) -> Option<Self> {
        // The insert position is where the next record begins, past any header. Replay reports
        // where the last one ended.
        let (in_page, in_segment) = (insert.checked_rem(page)?, insert.checked_rem(segment)?);
        let inserted = match () {
            () if in_segment <= Self::SEGMENT_HEADER => insert - in_segment,
            () if in_page <= Self::PAGE_HEADER => insert - in_page,
            () => insert,
        };
        // The WAL writer flushes whole pages, which may end inside a record. With a page's image
        // in it, that record began up to two pages earlier.
        let is_torn = flush < inserted && flush.is_multiple_of(page);
        let flushed = if is_torn { flush.saturating_sub(page.saturating_mul(2)) } else { flush };
        Some(Self { inserted, flushed: flushed.min(inserted) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEGMENT: u64 = 16 << 20;

    #[test]
    fn an_insert_position_just_past_a_header_is_moved_back_to_the_edge() {
        let inserted = |insert| Written::new(insert, 0, 8192, SEGMENT).unwrap().inserted;
        assert_eq!(inserted(SEGMENT + 40), SEGMENT);
        assert_eq!(inserted(SEGMENT + 8192 + 24), SEGMENT + 8192);
        for inside in [SEGMENT + 48, SEGMENT + 8192 + 32, SEGMENT + 8192 + 40] {
            assert_eq!(inserted(inside), inside);
        }
        assert_eq!(Written::new(1, 1, 0, 0), None);
    }

    #[test]
    fn a_flush_that_may_end_inside_a_record_is_not_expected_of_replay() {
        let flushed = |insert, flush| Written::new(insert, flush, 8192, SEGMENT).unwrap().flushed;
        assert_eq!(flushed(SEGMENT + 100, SEGMENT), SEGMENT - 2 * 8192);
        assert_eq!(flushed(SEGMENT + 40, SEGMENT), SEGMENT);
        assert_eq!(flushed(SEGMENT + 200, SEGMENT + 104), SEGMENT + 104);
    }
}
