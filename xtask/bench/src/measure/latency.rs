//! The p99. A load that was stopped would count the pause, so contenders alternate in short runs.

use anyhow::{Context, Result};

use super::Sample;
use crate::load::Clients;
use crate::proxy::{Program, Proxy, Setup};
use crate::rig::Rig;
use crate::statistics::percentile;

const BURST_SECONDS: f64 = 0.25;
/// A shared machine's own stalls spoil up to half of the bursts, so their median would be luck.
const QUARTILE: usize = 25;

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
    let order = format!("run {BURST_SECONDS} {}", share.map_or(0.0, |share| share * capacity));
    for _ in 0..(f64::from(rig.options.seconds) / BURST_SECONDS) as u32 {
        for (driver, proxy, tails) in &mut lanes {
            let [_, microseconds] = driver.ask(&order).context(proxy.program.name())?;
            tails.push(microseconds / 1000.0);
        }
    }
    let sample = |(_, proxy, tails): (_, Proxy, _)| {
        Sample::new(proxy.program, &[percentile(tails, QUARTILE)])
    };
    Ok(lanes.into_iter().map(sample).collect())
}
