//! Many clients that connect for each query, on very few server connections.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::Sample;
use crate::kernel::accept_queue_overflows;
use crate::process::wait_until;
use crate::proxy::{Program, Proxy, Setup};
use crate::rig::{Rig, database, program};

const CLIENTS: usize = 128;
/// Clients that have not finished by then have failed.
const LIMIT: Duration = Duration::from_secs(60);

/// The figures are means of rounds, of which every other one is in the opposite order.
pub(super) fn surge(rig: &Rig, programs: &[Program], setup: Setup) -> Result<Vec<Sample>> {
    let mut samples: Vec<_> = programs.iter().map(|&who| Sample::new(who, &[0.0; 3])).collect();
    let rounds = rig.options.seconds.div_ceil(2);
    for _ in 0..rounds {
        for sample in &mut samples {
            let figures @ [_, failed, _] = round(rig, &Proxy::start(rig, sample.program, setup)?)?;
            sample.is_complete &= failed == 0.0;
            for (mean, figure) in sample.figures.iter_mut().zip(figures) {
                *mean += figure / f64::from(rounds);
            }
        }
        samples.reverse();
    }
    Ok(samples)
}

/// Seconds, clients that failed, and overflows.
fn round(rig: &Rig, proxy: &Proxy) -> Result<[f64; 3]> {
    let mut commands = Vec::new();
    for _ in 0..CLIENTS {
        let mut pgbench = program("pgbench")?;
        pgbench.args(["-nS", "-C", "-c1", "-t100"]).arg(database(proxy.port));
        commands.push(pgbench);
    }
    let (overflows, start) = (accept_queue_overflows()?, Instant::now());
    let clients = commands.into_iter().map(|command| rig.spawn(command, proxy.setup.cores));
    let clients = clients.collect::<Result<Vec<_>>>()?;
    let mut failed = 0.0;
    for client in &clients {
        wait_until(LIMIT.saturating_sub(start.elapsed()), || Ok(client.outcome()?.is_some()))?;
        failed += f64::from(client.outcome()? != Some(true));
    }
    proxy.process.ensure_running()?;
    Ok([start.elapsed().as_secs_f64(), failed, accept_queue_overflows()? - overflows])
}
