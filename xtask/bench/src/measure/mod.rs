//! The ways of measuring.

mod cost;
mod counts;
mod latency;
mod memory;
mod reuse;
mod surge;

use anyhow::Result;

use crate::cases::Case;
use crate::load::{Clients, Load};
use crate::proxy::{Program, Setup};
use crate::rig::Rig;

pub(crate) enum Method {
    /// The proxy's CPU time for a request.
    Cost(Setup, Load),
    /// Requests a second, taken in the same way.
    Rate(Setup, Load),
    /// The cost of two sizes of a job.
    Growth([(Setup, Load); 2]),
    /// The p99 at half of the rate that the slowest contender can reach.
    HalfLoad(Setup, Clients),
    /// The p99 of clients that never pause.
    FullLoad(Setup, Clients),
    Surge(Setup),
    Reuse(Setup, Load),
    Memory(Setup, Clients),
    Counts(Setup, Clients),
}

/// One contender's figures from one run.
#[derive(Clone)]
pub(crate) struct Sample {
    pub(crate) program: Program,
    /// The setting by which it differs from the program's first sample.
    pub(crate) variant: Option<&'static str>,
    /// Contenders are compared by the first.
    pub(crate) figures: Vec<f64>,
    /// If not, it left work undone, and is not compared.
    pub(crate) is_complete: bool,
}

impl Sample {
    pub(crate) fn new(program: Program, figures: &[f64]) -> Self {
        Self { program, variant: None, figures: figures.into(), is_complete: true }
    }
}

/// The samples come in the same order in every run, with Stillwell's first.
pub(crate) fn run(rig: &Rig, case: &Case, number: u32) -> Result<Vec<Sample>> {
    let mut programs = vec![Program::Stillwell];
    programs.extend(rig.options.baseline.as_ref().map(|_| Program::Baseline));
    programs.extend(case.peers);
    // Whatever it is worth to go first, no contender has it each time.
    let mut order = programs.clone();
    order.rotate_left((number as usize - 1) % programs.len());
    let mut samples = match case.method {
        Method::Cost(setup, load) => cost::cost(rig, &order, setup, load),
        Method::Rate(setup, load) => cost::rate(rig, &order, setup, load),
        Method::Growth(sizes) => cost::growth(rig, &order, sizes),
        Method::HalfLoad(setup, clients) => latency::p99(rig, &order, setup, clients, Some(0.5)),
        Method::FullLoad(setup, clients) => latency::p99(rig, &order, setup, clients, None),
        Method::Surge(setup) => surge::surge(rig, &order, setup),
        Method::Reuse(setup, load) => reuse::reuse(rig, &order, setup, load),
        Method::Memory(setup, clients) => memory::idle(rig, &order, setup, clients),
        Method::Counts(setup, clients) => counts::counts(rig, &order, setup, clients),
    }?;
    samples.sort_by_key(|sample| programs.iter().position(|&program| program == sample.program));
    Ok(samples)
}

/// Measures one contender after another.
fn each(
    programs: &[Program],
    mut measure: impl FnMut(Program) -> Result<Vec<f64>>,
) -> Result<Vec<Sample>> {
    let sample = |&program: &Program| {
        let figures = measure(program).map_err(|error| error.context(program.name()))?;
        Ok(Sample::new(program, &figures))
    };
    programs.iter().map(sample).collect()
}
