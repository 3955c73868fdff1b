//! How often server connections are reused across many workers, as the servers count it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Sample;
use crate::load::Load;
use crate::process::wait_until;
use crate::proxy::{Program, Proxy, Setup};
use crate::rig::Rig;

const WARM_UP_SECONDS: u32 = 5;
/// Beside the default.
const MODES: [&str; 4] =
    ["reuse = \"always\"", "reuse = \"aggressive\"", "reuse = \"safe\"", "reuse = \"never\""];

/// Errors are a figure here, since some modes are meant to risk them. Whoever has any is not compared.
pub(super) fn reuse(rig: &Rig, who: &[Program], setup: Setup, load: Load) -> Result<Vec<Sample>> {
    let mut contenders: Vec<_> = who.iter().map(|&program| (program, None)).collect();
    // These come last, so that those which are compared run close together.
    contenders.extend(MODES.map(|mode| (Program::Stillwell, Some(mode))));
    let sample = |(program, variant): (Program, Option<&'static str>)| {
        let setup = Setup { backend: variant.unwrap_or_default(), ..setup };
        let figures = measure(rig, Proxy::start(rig, program, setup)?, load);
        let figures @ [.., errors] = figures.context(program.name())?;
        Ok(Sample { variant, is_complete: errors == 0.0, ..Sample::new(program, &figures) })
    };
    contenders.into_iter().map(sample).collect()
}

/// Requests a second, the percentage that were on a used connection, CPU for each, and errors.
fn measure(rig: &Rig, mut proxy: Proxy, load: Load) -> Result<[f64; 4]> {
    let seconds = rig.options.seconds;
    let mut origin = proxy.origin.take().context("there is no origin")?;
    let mut load =
        load.start(rig, &proxy, load.prepare(rig, &proxy)?, WARM_UP_SECONDS + seconds + 1)?;
    let mut reading = |seconds: u32| -> Result<_> {
        thread::sleep(Duration::from_secs(seconds.into()));
        Ok((origin.ask::<2>("")?, Instant::now(), proxy.cpu_seconds()?))
    };
    let ([old_connections, old_requests], start, old_cpu) = reading(WARM_UP_SECONDS)?;
    let ([connections, requests], end, cpu) = reading(seconds)?;
    let is_over = wait_until(Duration::from_secs(60), || load.is_over())?;
    ensure!(is_over, load.process.complaint("does not end"));
    let requests = requests - old_requests;
    ensure!(requests > 0.0, proxy.process.complaint("passed no request on"));
    Ok([
        requests / (end - start).as_secs_f64(),
        100.0 * (1.0 - (connections - old_connections) / requests),
        (cpu - old_cpu) * 1e6 / requests,
        load.report()?.errors as f64,
    ])
}
