//! CPU per request. All contenders run at once, and their loads take turns.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::Sample;
use crate::load::{Load, Running};
use crate::process::wait_until;
use crate::proxy::{Program, Proxy, Setup};
use crate::rig::Rig;

const SLICE: Duration = Duration::from_millis(100);
/// How long a load may take to end, once its time is up.
const GRACE: Duration = Duration::from_secs(90);

struct Outcome {
    microseconds: f64,
    rate: f64,
}

struct Lane<'a> {
    proxy: &'a Proxy,
    load: Running,
    cpu_before: f64,
    /// For how long its load has run.
    turns: Duration,
    /// Set when its load is over.
    cpu_after: Option<f64>,
}

pub(super) fn cost(rig: &Rig, who: &[Program], setup: Setup, load: Load) -> Result<Vec<Sample>> {
    samples(rig, who, &[(setup, load)], |own| vec![own[0].microseconds])
}

pub(super) fn rate(rig: &Rig, who: &[Program], setup: Setup, load: Load) -> Result<Vec<Sample>> {
    samples(rig, who, &[(setup, load)], |own| vec![own[0].rate])
}

pub(super) fn growth(rig: &Rig, who: &[Program], sizes: [(Setup, Load); 2]) -> Result<Vec<Sample>> {
    samples(rig, who, &sizes, |own| {
        let (small, large) = (own[0].microseconds, own[1].microseconds);
        vec![100.0 * (large / small - 1.0), small, large]
    })
}

/// Each program does each job, and `figures` is given its outcomes.
fn samples(
    rig: &Rig,
    programs: &[Program],
    jobs: &[(Setup, Load)],
    figures: impl Fn(&[Outcome]) -> Vec<f64>,
) -> Result<Vec<Sample>> {
    let (mut proxies, mut loads) = (Vec::new(), Vec::new());
    for &program in programs {
        for &(setup, load) in jobs {
            let proxy = Proxy::start(rig, program, setup)?;
            loads.push((load, load.prepare(rig, &proxy).context(program.name())?));
            proxies.push(proxy);
        }
    }
    let seconds = rig.options.seconds * proxies.len() as u32;
    let mut lanes = Vec::new();
    for (proxy, (load, prepared)) in proxies.iter().zip(loads) {
        let cpu_before = proxy.cpu_seconds()?;
        let load = load.start(rig, proxy, prepared, seconds)?;
        load.process.signal(Signal::STOP)?;
        lanes.push(Lane { proxy, load, cpu_before, turns: Duration::ZERO, cpu_after: None });
    }
    take_turns(&mut lanes, Duration::from_secs(seconds.into()) + GRACE)?;
    let outcomes = lanes.iter_mut().map(|lane| lane.outcome().context(lane.proxy.program.name()));
    let outcomes = outcomes.collect::<Result<Vec<_>>>()?;
    let own = programs.iter().zip(outcomes.chunks(jobs.len()));
    Ok(own.map(|(&program, outcomes)| Sample::new(program, &figures(outcomes))).collect())
}

fn take_turns(lanes: &mut [Lane], limit: Duration) -> Result<()> {
    let deadline = Instant::now() + limit;
    while lanes.iter().any(|lane| lane.cpu_after.is_none()) {
        for lane in lanes.iter_mut().filter(|lane| lane.cpu_after.is_none()) {
            let start = Instant::now();
            ensure!(start < deadline, lane.load.process.complaint("does not end"));
            lane.load.process.signal(Signal::CONT)?;
            let is_over = wait_until(SLICE, || lane.load.is_over())?;
            lane.load.process.signal(Signal::STOP)?;
            lane.turns += start.elapsed();
            if is_over {
                lane.cpu_after = Some(lane.proxy.cpu_seconds()?);
            }
        }
    }
    Ok(())
}

impl Lane<'_> {
    fn outcome(&mut self) -> Result<Outcome> {
        let requests = self.load.requests()?;
        if self.proxy.setup.has_access_log {
            // A proxy that drops lines would look cheap.
            let lines = || self.proxy.process.log().map(|log| log.lines().count() as f64);
            let is_whole = wait_until(Duration::from_secs(3), || Ok(lines()? >= 0.99 * requests))?;
            ensure!(is_whole, "it logged {} of {requests} requests", lines()?);
        }
        let spent = self.cpu_after.context("its load is not over")? - self.cpu_before;
        ensure!(spent > 0.0, "it used too little CPU to measure");
        let rate = requests / self.turns.as_secs_f64();
        Ok(Outcome { microseconds: spent * 1e6 / requests, rate })
    }
}
