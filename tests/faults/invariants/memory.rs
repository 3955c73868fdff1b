//! The proxy's memory is flat through a long run, and back at rest after any.

use std::time::Duration;

use super::Invariant;
use crate::run::Run;
use crate::support::Proxy;

/// In a shorter run the allocator is still finding its level.
const LONG: Duration = Duration::from_secs(900);
/// In KiB, as all sizes here: what the allocator and the threads' stocks may keep of their peak.
const KEPT: u64 = 64 * 1024;
const ROWS: usize = 10;

#[derive(Default)]
pub(crate) struct Memory {
    /// One a second, the first from before any traffic.
    samples: Vec<(Duration, u64)>,
}

impl Memory {
    pub(crate) fn sample(&mut self, run: &Run, proxy: &Proxy) {
        if self.samples.last().is_none_or(|(at, _)| (run.elapsed() - *at).as_secs() >= 1) {
            self.samples.push((run.elapsed(), resident(proxy)));
        }
    }

    /// Also prints a table. Flat is a last quarter within a tenth of the second.
    pub(crate) fn is_flat_and_back_at_rest(&self, run: &Run, proxy: &Proxy) {
        let (samples, at_rest) = (&self.samples, resident(proxy));
        eprintln!("| Up to | Least KiB | Median KiB | Most KiB |\n|--:|--:|--:|--:|");
        for part in samples.chunks(samples.len().div_ceil(ROWS).max(4)) {
            let ([least, median, most], end) = (spread(part), part[part.len() - 1].0.as_secs());
            eprintln!("| {end} s | {least} | {median} | {most} |");
        }
        eprintln!("| At rest | | {at_rest} | |");
        if at_rest > samples[0].1 + KEPT {
            run.breach(Invariant::Rest, format!("{at_rest} KiB, from {}", samples[0].1));
        }
        if run.duration >= LONG && run.is_sound() {
            let quarter = samples.len() / 4;
            let [_, early, _] = spread(&samples[quarter..2 * quarter]);
            let [_, late, _] = spread(&samples[3 * quarter..]);
            if late > early + early / 10 {
                run.breach(Invariant::Rest, format!("memory grew from {early} to {late} KiB"));
            }
        }
    }
}

fn spread(samples: &[(Duration, u64)]) -> [u64; 3] {
    let mut sizes: Vec<_> = samples.iter().map(|&(_, size)| size).collect();
    sizes.sort_unstable();
    [0, sizes.len() / 2, sizes.len() - 1].map(|place| sizes[place])
}

/// Without the program's own pages, which come and go as the kernel likes.
fn resident(proxy: &Proxy) -> u64 {
    proxy.memory("RssAnon")
}
