//! What the kernel has counted, from /proc.

use std::fs;

use anyhow::{Context, Result};
use rustix::process::Pid;

/// User and system time of a process group, with its threads and children that have ended.
pub(crate) fn cpu_seconds(group: Pid) -> Result<f64> {
    let ticks: u64 = members(group)?.iter().map(|(_, ticks)| ticks).sum();
    Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// The proportional set size of a process group.
pub(crate) fn memory_bytes(group: Pid) -> Result<f64> {
    Ok(total(group, "smaps_rollup", "Pss:")? * 1024.0)
}

/// Calls of `write` and its kin, among which `send` is not.
pub(crate) fn writes(group: Pid) -> Result<f64> {
    total(group, "io", "syscw:")
}

/// Of every listener in the network namespace.
pub(crate) fn accept_queue_overflows() -> Result<f64> {
    let text = fs::read_to_string("/proc/net/netstat")?;
    let mut lines = text.lines().filter(|line| line.starts_with("TcpExt:"));
    let (names, values) = lines.next().zip(lines.next()).context("netstat has no TcpExt")?;
    let found = names.split(' ').zip(values.split(' ')).find(|pair| pair.0 == "ListenOverflows");
    Ok(found.context("netstat has no ListenOverflows")?.1.parse()?)
}

fn total(group: Pid, file: &str, label: &str) -> Result<f64> {
    let read = |(id, _): &(u32, u64)| {
        let path = format!("/proc/{id}/{file}");
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        let mut words = text.split_whitespace().skip_while(|&word| word != label);
        Ok(words.nth(1).with_context(|| format!("{path} has no {label}"))?.parse::<f64>()?)
    };
    members(group)?.iter().map(read).sum()
}

/// The id and the ticks of each process.
fn members(group: Pid) -> Result<Vec<(u32, u64)>> {
    let member = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let (its_group, ticks) = parse_stat(&fs::read_to_string(entry.path().join("stat")).ok()?)?;
        (its_group == group.as_raw_pid()).then_some((id, ticks))
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(member).collect())
}

fn parse_stat(text: &str) -> Option<(i32, u64)> {
    let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
    let ticks = fields.get(11..15)?.iter().map(|field| field.parse::<u64>().ok());
    Some((fields[2].parse().ok()?, ticks.sum::<Option<_>>()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_process_is_charged_for_itself_and_its_children() {
        let stat = "812 (a) b) S 1 800 700 0 -1 4194560 90 91 92 93 1 20 300 4000 20 0 3 0 5";
        assert_eq!(super::parse_stat(stat), Some((800, 4321)));
    }
}
