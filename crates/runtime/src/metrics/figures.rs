//! What statistics count for a listener, a backend or a server.

use std::ops::{AddAssign, Index};
use std::sync::OnceLock;

use strum::VariantArray;

use super::counters::Cells;

/// Times are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, VariantArray)]
pub enum Figure {
    /// HTTP requests or TCP connections.
    Begun,
    Ended,
    BytesIn,
    BytesOut,
    Informational,
    Successful,
    Redirection,
    ClientError,
    ServerError,
    Connects,
    Reuses,
    /// Those that the next four are the sums of.
    Timed,
    QueueTime,
    ConnectTime,
    ResponseTime,
    TotalTime,
    Denied,
    Intercepted,
    RequestErrors,
    ConnectErrors,
    ResponseErrors,
    Retries,
    Redispatches,
    ClientAborts,
    ServerAborts,
    /// From here on they are maxima.
    LongestQueue,
    LongestConnect,
    LongestResponse,
    LongestTotal,
}

impl Figure {
    fn is_maximum(self) -> bool {
        self >= Self::LongestQueue
    }
}

/// It takes memory only once something has been counted.
pub struct Figures {
    workers: usize,
    cells: OnceLock<Cells>,
}

impl Figures {
    pub(crate) fn new(workers: usize) -> Self {
        Self { workers, cells: OnceLock::new() }
    }

    /// Only a worker may call it.
    pub fn note(&self, figure: Figure, amount: u64) {
        let cells = self.cells.get_or_init(|| Cells::new(self.workers, Figure::VARIANTS.len()));
        if figure.is_maximum() {
            cells.raise(figure as usize, amount);
        } else {
            cells.add(figure as usize, amount);
        }
    }

    pub fn get(&self, figure: Figure) -> u64 {
        match self.cells.get() {
            Some(cells) if figure.is_maximum() => cells.each(figure as usize).max().unwrap_or(0),
            Some(cells) => cells.each(figure as usize).sum(),
            None => 0,
        }
    }

    pub fn under_way(&self) -> u64 {
        let ended = self.get(Figure::Ended);
        self.get(Figure::Begun).saturating_sub(ended)
    }

    pub(crate) fn totals(&self) -> Totals {
        Totals(std::array::from_fn(|index| self.get(Figure::VARIANTS[index])))
    }
}

/// [`Figures`] at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals([u64; Figure::VARIANTS.len()]);

impl Index<Figure> for Totals {
    type Output = u64;

    fn index(&self, figure: Figure) -> &u64 {
        &self.0[figure as usize]
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        for (own, &figure) in self.0.iter_mut().zip(Figure::VARIANTS) {
            *own = if figure.is_maximum() { other[figure].max(*own) } else { *own + other[figure] };
        }
    }
}
