//! How often Stillwell's workers have to do with each other, for each request.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::{Sample, each};
use crate::kernel;
use crate::load::Clients;
use crate::proxy::{Program, Proxy, Setup};
use crate::rig::{Rig, output, program};

pub(super) fn counts(
    rig: &Rig,
    programs: &[Program],
    setup: Setup,
    clients: Clients,
) -> Result<Vec<Sample>> {
    each(programs, |program| {
        let proxy = Proxy::start(rig, program, Setup { has_admin: true, ..setup })?;
        // Sockets are written with `send`, so under load a `write` is to a worker's eventfd.
        let read = || Ok([takeovers(&proxy)?, kernel::writes(proxy.process.id())?]);
        let [takeovers, wake_ups] = per_request(rig, &proxy, clients, read)?;
        drop(proxy);
        // Tracing slows the calls that it sees, so it has a run of its own.
        let proxy = Proxy::start(rig, program, Setup { traced: Some("futex,prctl"), ..setup })?;
        let [waits] = per_request(rig, &proxy, clients, || Ok([waits(&proxy.process.log()?)?]))?;
        Ok(vec![takeovers, wake_ups, waits])
    })
}

fn per_request<const N: usize>(
    rig: &Rig,
    proxy: &Proxy,
    clients: Clients,
    read: impl Fn() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let mut driver = clients.warm_up(rig, proxy)?;
    let before = read()?;
    let [requests, _] = driver.ask(&format!("run {} 0", rig.options.seconds))?;
    let after = read()?;
    Ok(std::array::from_fn(|index| (after[index] - before[index]) / requests))
}

fn takeovers(proxy: &Proxy) -> Result<f64> {
    let url = format!("http://127.0.0.1:{}/metrics", proxy.admin_port);
    let metrics = output(program("curl")?.args(["-qfsS", "--noproxy", "*", &url]))?;
    let lines = metrics.lines().filter(|line| line.starts_with("stillwell_pool_takeovers_total"));
    let values: Vec<f64> = lines.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect();
    ensure!(!values.is_empty(), "the metrics have no count of takeovers");
    Ok(values.iter().sum())
}

/// The futex waits of workers in strace's output, where each thread is seen to name itself.
/// A worker sleeps in epoll, so it waits on a futex only for a lock.
fn waits(trace: &str) -> Result<f64> {
    let calls = |part: &'static str| {
        let lines = trace.lines().filter(move |line| line.contains(part));
        lines.filter_map(|line| line.split(' ').next())
    };
    let workers: HashSet<_> = calls("PR_SET_NAME, \"worker").collect();
    ensure!(!workers.is_empty(), "strace has seen no worker start");
    Ok(calls(", FUTEX_WAIT").filter(|thread| workers.contains(thread)).count() as f64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_waits_of_workers_count() {
        let trace = "\
            71    prctl(PR_SET_NAME, \"worker-0\") = 0\n\
            72    prctl(PR_SET_NAME, \"log\") = 0\n\
            71    futex(0x5600, FUTEX_WAIT_BITSET_PRIVATE, 2, NULL, FUTEX_BITSET_MATCH_ANY <unfinished ...>\n\
            72    futex(0x5700, FUTEX_WAIT_BITSET_PRIVATE, 0, NULL, FUTEX_BITSET_MATCH_ANY) = 0\n\
            71    <... futex resumed>) = 0\n\
            71    futex(0x5600, FUTEX_WAKE_PRIVATE, 1) = 0\n";
        assert_eq!(super::waits(trace).unwrap(), 1.0);
        assert!(super::waits("").is_err());
    }
}
