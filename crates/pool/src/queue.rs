//! One key's waiters, in order of arrival.

use std::task::Waker;
use std::time::{Duration, Instant};

use slab::Slab;

use crate::{Accept, Cargo, Lease, Want};

/// A waiter on the worker that has just freed a connection goes first, which saves moving the
/// socket and waking another thread, unless the oldest waiter is at least this much older.
pub(crate) const LOCAL_PREFERENCE: Duration = Duration::from_millis(5);

pub(crate) type Waiters<T> = Slab<Waiter<T>>;

pub(crate) struct Waiter<T: Cargo> {
    pub(crate) key: usize,
    pub(crate) worker: usize,
    pub(crate) want: Want,
    pub(crate) since: Instant,
    pub(crate) state: State<T>,
    /// Its neighbours among all of its lane, and among those of its own worker.
    links: [Links; 2],
}

pub(crate) enum State<T: Cargo> {
    /// Without a waker only during the call that brings it.
    Queued(Option<Waker>),
    Granted(Lease<T::Connection>),
    Failed(T::Error),
}

impl<T: Cargo> Waiter<T> {
    pub(crate) fn new(key: usize, worker: usize, want: Want, since: Instant) -> Self {
        Self { key, worker, want, since, state: State::Queued(None), links: Default::default() }
    }
}

/// Waiters stand in a lane for each kind of [`Accept`], so finding one that can use a given
/// connection never means walking past those that can't.
pub(crate) struct Queue {
    lanes: [Lane; Accept::KINDS],
    len: usize,
}

struct Lane {
    len: usize,
    everyone: Chain<0>,
    by_worker: Box<[Chain<1>]>,
}

impl Queue {
    pub(crate) fn new(workers: usize) -> Self {
        let lane = |_| Lane {
            len: 0,
            everyone: Chain::default(),
            by_worker: vec![Chain::default(); workers].into(),
        };
        Self { lanes: std::array::from_fn(lane), len: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn lane_len(&self, lane: usize) -> usize {
        self.lanes[lane].len
    }

    pub(crate) fn push<T: Cargo>(&mut self, waiters: &mut Waiters<T>, index: usize) {
        let lane = &mut self.lanes[waiters[index].want.accept.kind()];
        lane.everyone.push(waiters, index);
        lane.by_worker[waiters[index].worker].push(waiters, index);
        lane.len += 1;
        self.len += 1;
    }

    pub(crate) fn remove<T: Cargo>(&mut self, waiters: &mut Waiters<T>, index: usize) {
        let lane = &mut self.lanes[waiters[index].want.accept.kind()];
        lane.everyone.remove(waiters, index);
        lane.by_worker[waiters[index].worker].remove(waiters, index);
        lane.len -= 1;
        self.len -= 1;
    }

    /// The lanes that have waiters, each with its longest waiting, and the oldest of those first.
    pub(crate) fn heads<T: Cargo>(
        &self,
        waiters: &Waiters<T>,
    ) -> impl Iterator<Item = (usize, usize)> + use<T> {
        let mut heads: [_; Accept::KINDS] =
            std::array::from_fn(|lane| Some((lane, self.lanes[lane].everyone.first?)));
        heads.sort_unstable_by_key(|head| head.map(|(_, index)| waiters[index].since));
        heads.into_iter().flatten()
    }

    /// The last to have joined the lane of `head`.
    pub(crate) fn newest<T: Cargo>(&self, waiters: &Waiters<T>, head: usize) -> usize {
        self.lanes[waiters[head].want.accept.kind()].everyone.last.unwrap_or(head)
    }

    /// Whom to serve in place of `head`, when `worker` is the likeliest to have a connection.
    pub(crate) fn prefer_local<T: Cargo>(
        &self,
        waiters: &Waiters<T>,
        head: usize,
        worker: usize,
    ) -> usize {
        let oldest = &waiters[head];
        let local = self.lanes[oldest.want.accept.kind()].by_worker[worker].first;
        let is_close = |&local: &usize| {
            waiters[local].since.saturating_duration_since(oldest.since) < LOCAL_PREFERENCE
        };
        local.filter(is_close).unwrap_or(head)
    }

    pub(crate) fn iter<'a, T: Cargo>(
        &'a self,
        waiters: &'a Waiters<T>,
    ) -> impl Iterator<Item = usize> {
        let walk = |lane: &Lane| {
            std::iter::successors(lane.everyone.first, |&index| waiters[index].links[0].next)
        };
        self.lanes.iter().flat_map(walk)
    }
}

#[derive(Clone, Copy, Default)]
struct Links {
    previous: Option<usize>,
    next: Option<usize>,
}

/// A list threaded through the waiters' `links[N]`: joining and leaving cost no allocation or search.
#[derive(Clone, Copy, Default)]
struct Chain<const N: usize> {
    first: Option<usize>,
    last: Option<usize>,
}

impl<const N: usize> Chain<N> {
    fn push<T: Cargo>(&mut self, waiters: &mut Waiters<T>, index: usize) {
        waiters[index].links[N] = Links { previous: self.last, next: None };
        match self.last.replace(index) {
            Some(previous) => waiters[previous].links[N].next = Some(index),
            None => self.first = Some(index),
        }
    }

    fn remove<T: Cargo>(&mut self, waiters: &mut Waiters<T>, index: usize) {
        let Links { previous, next } = waiters[index].links[N];
        match previous {
            Some(previous) => waiters[previous].links[N].next = next,
            None => self.first = next,
        }
        match next {
            Some(next) => waiters[next].links[N].previous = previous,
            None => self.last = previous,
        }
    }
}
