//! Clients that give up because they wait too long, here or at their servers.

use super::facts::{Facts, LISTENER_OVERLOAD, POOL_OVERLOAD, SERVICES, label};
use super::finding::{DiagnosisKind as Kind, Finding};
use crate::operations::words::counted;

pub(super) fn findings(facts: &Facts) -> Vec<Finding> {
    let queues = [(POOL_OVERLOAD, "backend"), (LISTENER_OVERLOAD, "listener")];
    let own = queues.into_iter().flat_map(|(metric, part)| of_queues(facts, metric, part));
    own.chain(of_servers(facts)).collect()
}

/// A few clients leave any backend early, so it takes half of them.
fn of_servers(facts: &Facts) -> impl Iterator<Item = Finding> {
    let samples = facts.latest.samples(POOL_OVERLOAD);
    let losses = samples.filter(|(labels, _)| label(labels, "reason") == "wasted_unqueued");
    losses.filter_map(|(labels, lost)| {
        let own @ [(_, protocol), (_, backend)] =
            ["protocol", "backend"].map(|name| (name, label(labels, name)));
        let ended = facts.latest.sum(SERVICES, &own).max(lost);
        let (noun, key) = match protocol {
            "tcp" => ("connections", "max_connections_per_server"),
            _ => ("requests", "max_requests_per_server"),
        };
        let subject = format!("{protocol} backend {backend}");
        (lost > 1 && 2 * lost >= ended).then(|| {
            Kind::QueueInServer.of(
                &subject,
                format!(
                    "clients of {subject} give up while its servers keep them waiting: {lost} of \
                     {ended} {noun} in the last second, which no limit had held back"
                ),
                format!(
                    "set {key} to about what one server works on at a time, so that the queue is \
                     in Stillwell, which can serve those who still wait"
                ),
            )
        })
    })
}

fn of_queues(facts: &Facts, metric: &str, part: &str) -> Vec<Finding> {
    let samples = facts.latest.samples(metric);
    let passes = samples.filter(|(labels, _)| label(labels, "reason") == "passed_over");
    let findings = passes.map(|(labels, count)| {
        let subject = format!("{} {part} {}", label(labels, "protocol"), label(labels, part));
        let newcomers = counted(count as usize, "new client");
        Kind::Overload.of(
            &subject,
            format!(
                "clients of {subject} wait so long that they give up before their answers, so \
                 {newcomers} went before older ones in the last second"
            ),
            "lower the load or add capacity; the order of arrival returns by itself",
        )
    });
    findings.collect()
}
