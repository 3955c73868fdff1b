//! The p99. A load that was stopped would count the pause, so contenders alternate in short runs.

use anyhow::{Context, Result};

use super::Sample;
use crate::load::Clients;
use crate::proxy::{Program, Proxy, Setup};
use crate::rig::Rig;
use crate::statistics::median;

/// A machine's own stall of a few milliseconds decides the p99 of any burst that it falls in, so
/// bursts are short enough for most to have none. Long rounds could also keep step with a periodic
/// stall, and give it to the same contender each time.
const PACED_BURST_SECONDS: f64 = 0.05;
/// Clients that queue must each have several turns, and wait longer than such a stall anyway.
const FULL_BURST_SECONDS: f64 = 0.25;

/// With a `share`, all get the same rate: that share of what the slowest can reach.
pub(super) fn p99(
    rig: &Rig,
    programs: &[Program],
    setup: Setup,
    clients: Clients,
    share: Option<f64>,
) -> Result<Vec<Sample>> {
    let (mut lanes, mut capacity) = (Vec::new(), f64::INFINITY);
    for &program in programs {
        let proxy = Proxy::start(rig, program, setup)?;
        let mut driver = clients.warm_up(rig, &proxy).context(program.name())?;
        if share.is_some() {
            let [requests, _] = driver.ask("run 1 0").context(program.name())?;
            capacity = capacity.min(requests);
        }
        lanes.push((driver, proxy, Vec::new()));
    }
    let (seconds, rate) =
        share.map_or((FULL_BURST_SECONDS, 0.0), |share| (PACED_BURST_SECONDS, share * capacity));
    let order = format!("run {seconds} {rate}");
    for _ in 0..(f64::from(rig.options.seconds) / seconds).round() as u32 {
        for (driver, proxy, tails) in &mut lanes {
            let [_, microseconds] = driver.ask(&order).context(proxy.program.name())?;
            tails.push(microseconds / 1000.0);
        }
    }
    let sample = |(_, proxy, tails): (_, Proxy, _)| Sample::new(proxy.program, &[median(tails)]);
    Ok(lanes.into_iter().map(sample).collect())
}
