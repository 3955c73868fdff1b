//! The order in which a desk's waiters stand. No step looks at every line.

use std::collections::BTreeMap;

use smallvec::SmallVec;

/// In an arrival's number, puts it behind all that lack it.
pub(super) const ASIDE: u64 = 1 << 63;

/// The waiters of a line wait for the same thing, so if the first can't move, none can.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Line {
    /// For any member but these.
    Any(SmallVec<[u32; 4]>),
    Member(usize),
    Plan,
}

#[derive(Default)]
pub(super) struct Lines {
    /// Each has its waiters' indexes by the numbers of their arrivals. None is empty.
    all: BTreeMap<Line, BTreeMap<u64, usize>>,
    /// Those that may move, by the arrival of their first. Between calls on the desk, only the
    /// backend's own limit holds them up.
    hopeful: BTreeMap<u64, Line>,
    waiting: usize,
    aside: usize,
}

impl Lines {
    /// A line that was hopeful stays so.
    pub(super) fn join(&mut self, line: &Line, arrival: u64, index: usize, is_hopeful: bool) {
        let was_hopeful = self.despair(line);
        self.all.entry(line.clone()).or_default().insert(arrival, index);
        self.waiting += 1;
        self.aside += usize::from(arrival >= ASIDE);
        if was_hopeful || is_hopeful {
            self.hope(line);
        }
    }

    pub(super) fn leave(&mut self, line: &Line, arrival: u64) {
        let Some(waiters) = self.all.get_mut(line) else { return };
        if waiters.remove(&arrival).is_none() {
            return;
        } else if waiters.is_empty() {
            self.all.remove(line);
        }
        self.waiting -= 1;
        self.aside -= usize::from(arrival >= ASIDE);
        if self.hopeful.remove(&arrival).is_some() {
            self.hope(line);
        }
    }

    /// Makes hopeful the lines that a free seat at the member in `slot` may help.
    pub(super) fn hope_for(&mut self, slot: usize) {
        let helped = self.all.range(..Line::Member(0));
        let firsts = helped.filter_map(|(line, it)| Some((*it.keys().next()?, line.clone())));
        self.hopeful.extend(firsts);
        self.hope(&Line::Member(slot));
    }

    fn hope(&mut self, line: &Line) {
        self.hopeful.extend(self.first_in(line).map(|(arrival, _)| (arrival, line.clone())));
    }

    /// Tells whether it was hopeful.
    pub(super) fn despair(&mut self, line: &Line) -> bool {
        self.first_in(line).is_some_and(|(arrival, _)| self.hopeful.remove(&arrival).is_some())
    }

    /// Of the hopeful lines, that of the longest waiting, with its index.
    pub(super) fn most_hopeful(&self) -> Option<(Line, usize)> {
        let (_, line) = self.hopeful.first_key_value()?;
        Some((line.clone(), self.first_in(line)?.1))
    }

    /// Its arrival and its index.
    pub(super) fn first_in(&self, line: &Line) -> Option<(u64, usize)> {
        self.all.get(line)?.first_key_value().map(|(&arrival, &index)| (arrival, index))
    }

    /// The index of the last who doesn't stand aside.
    pub(super) fn newest_in(&self, line: &Line) -> Option<usize> {
        self.all.get(line)?.range(..ASIDE).next_back().map(|(_, &index)| index)
    }

    pub(super) fn all(&self) -> &BTreeMap<Line, BTreeMap<u64, usize>> {
        &self.all
    }

    /// With those who stand aside.
    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    pub(super) fn aside(&self) -> usize {
        self.aside
    }
}
